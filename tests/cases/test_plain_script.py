"""From tests to a plain script that fails alike."""

import math
import shutil
from pathlib import Path

import pytest

import bindprobe
from bindprobe import Case, cases
from bindprobe.checks import Plain
from bindprobe.reduction.observation import observe
from bindprobe.reduction.plain_test import as_plain_script
from bindprobe.reduction.task import Task
from support import write

QUICK = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
CONFTEST = """
    import os
    import pytest

    @pytest.fixture(scope="session", autouse=True)
    def mode():
        os.environ["BASE"] = "4"

    @pytest.fixture(params=[bytearray(0), bytearray(1)])
    def address(request, tmp_path):
        file = tmp_path / "address"
        file.write_text(os.environ["BASE"])
        yield file, len(request.param)
        file.unlink()
"""
FIXTURES = """
    import ctypes, os
    import pytest
    from .helper import double

    pytestmark = pytest.mark.filterwarnings("error")

    @pytest.fixture
    def address(address):
        file, size = address
        if size:
            return int(file.read_text()), size
        return 0, 0

    class TestIt:
        @pytest.fixture(autouse=True)
        def prepare(self):
            self.extra = 0

        @pytest.mark.parametrize("name, kind", [("a", int), pytest.param("b", float, id="second")])
        def test_read(self, address, monkeypatch, capsys, name, kind):
            monkeypatch.setenv("NAME", name)
            with pytest.raises(KeyError):
                {}[0]
            if os.environ["NAME"] == "b" and kind is float:
                ctypes.string_at(double(address[0]) + self.extra, address[1])
"""
UNITTEST = """
    import ctypes, unittest

    class TestIt(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            cls.address = 8
        def setUp(self):
            self.size = 1
        def test_read(self):
            self.assertEqual(self.size, 1)
            ctypes.CDLL(None).strlen(self.address)
"""
ORDER_AND_TEARDOWN = """
    import ctypes, pytest
    addresses = []

    @pytest.fixture
    def reader():
        yield
        for address in addresses:
            ctypes.string_at(address)

    def test_first():
        addresses.append(8)

    def test_second(reader):
        pass
"""
ASSERTION = "def test_a(): pass\ndef test_b():\n    size = 1\n    assert size == (\n2)\ndef test_c(): pass\n"
AT_IMPORT = "import ctypes\nctypes.string_at(8)\ndef test_a(): pass\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path / "project/tests/__init__.py", "")
    write(tmp_path / "project/tests/helper.py", "def double(value):\n    return 2 * value\n")
    write(tmp_path / "project/tests/conftest.py", CONFTEST)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def simplified(project, text):
    write(project / "tests/test_it.py", text)
    case = cases.accepted(Case(Path("tests/test_it.py"), variables=QUICK))
    return as_plain_script(Task(case, observe(case, Plain()), is_sandboxed=True, deadline=math.inf))


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", [FIXTURES, UNITTEST, ORDER_AND_TEARDOWN, ASSERTION, AT_IMPORT], ids=lambda text: str(len(text))
)
def test_tests_become_a_script_without_pytest(project, text):
    simpler = simplified(project, text)
    assert not isinstance(simpler, str), simpler
    assert "pytest" not in simpler.case.text
    assert simpler.outcome.verdict == ("error" if text is ASSERTION else "crash")


@pytest.mark.slow
def test_a_file_of_tests_is_reduced_to_a_plain_script(project):
    write(project / "tests/test_it.py", "import ctypes\ndef test_it(tmp_path):\n    ctypes.string_at(8)\n")
    short = project.parent / "short.py"
    assert bindprobe.reduce("tests/test_it.py", short, env=QUICK).verdict == "crash"
    assert "pytest" not in short.read_text() and len(short.read_text().splitlines()) == 2


@pytest.mark.slow
@pytest.mark.downloads
def test_a_reproducer_that_runs_pytest_stands_alone(project, monkeypatch):
    write(project / "tests/test_it.py", "import ctypes\ndef test_it(address):\n    ctypes.string_at(8, address[1])\n")
    out = project.parent / "out"
    # The time ends during the first run, so nothing is reduced.
    assert bindprobe.diagnose("tests/test_it.py", out, env=QUICK, seconds=1e-6).verdict == "crash"
    monkeypatch.chdir(out)
    shutil.rmtree(project)
    assert "pytest.main" in (out / "reproducer/repro.py").read_text()
    (replayed,) = bindprobe.replay(out / "reproducer")
    assert replayed.verdict == "crash" and replayed.expectation.holds
