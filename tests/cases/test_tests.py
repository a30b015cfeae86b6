"""Node ids and files of tests, under the target's own pytest."""

import os
import shlex
import subprocess
import sys

import pytest

import bindprobe
from bindprobe import Case, UsageError, cases
from bindprobe.cases.tests import steady
from bindprobe.checks import Plain
from bindprobe.running.languages import language_of
from support import CRASH, cli_json, write

QUICK = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
TESTS = """
    import ctypes
    import pytest

    class TestIt:
        @pytest.mark.parametrize("size", [0, 1], ids=["none", "a/b::c"])
        def test_read(self, address, size):
            ctypes.string_at(address, size)

    def test_wrong(address):
        assert address == 9

    @pytest.mark.skip
    def test_skipped():
        pass
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path / "tests/conftest.py", "import pytest\n@pytest.fixture\ndef address():\n    yield 8\n")
    write(tmp_path / "tests/test_it.py", TESTS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_node_id_runs_with_its_fixtures_and_its_rerun_line_works(project):
    outcome = bindprobe.run("tests/test_it.py::TestIt::test_read[a/b::c]", env=QUICK)
    assert (outcome.verdict, outcome.line, outcome.script.path) == ("crash", 7, str(project / "tests/test_it.py"))
    assert outcome.frames[-1].function == "test_read"
    assert "Fatal Python error" not in outcome.stderr
    code, again = cli_json(*shlex.split(outcome.rerun)[1:])
    assert (code, again["outcomes"][0]["signature"]) == (1, outcome.signature)


def test_a_failing_test_is_an_error_and_the_project_is_left_alone(project):
    options = "-n 2 --lf --strict-config --junitxml=out.xml --cov=."
    write(project / "pytest.ini", f"[pytest]\naddopts = {options}\nfaulthandler_timeout = 5\nlog_file = out.log\n")
    before = sorted(project.rglob("*"))
    env = QUICK | {"PYTEST_ADDOPTS": "-p xdist.plugin -p pytest_cov.plugin"}
    outcome = bindprobe.run("tests/test_it.py::test_wrong", env=env)
    assert (outcome.exception, outcome.message, outcome.line) == ("AssertionError", "assert 8 == 9", 10)
    assert sorted(project.rglob("*")) == before


@pytest.mark.parametrize(
    ("name", "verdict", "message"),
    [
        ("TestIt::test_read[none]", "ok", ""),
        ("test_skipped", "unchecked", "each was skipped"),
        ("test_absent", "unchecked", "not found"),
    ],
)
def test_only_a_test_that_passed_is_ok(project, name, verdict, message):
    outcome = bindprobe.run(f"tests/test_it.py::{name}", env=QUICK)
    assert outcome.verdict == verdict and message in (outcome.message or "")


@pytest.mark.parametrize("file", ["conftest.py", "test_it.py"])
def test_an_import_that_fails_is_reported_as_such(project, file):
    write(project / "tests" / file, "x = 1\nimport absent_module\n")
    outcome = bindprobe.run("tests/test_it.py::", env=QUICK)
    assert (outcome.exception, outcome.line, os.path.basename(outcome.script.path)) == ("ModuleNotFoundError", 2, file)


def test_a_target_without_pytest_is_told_what_to_add(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    outcome = bindprobe.run("tests/test_it.py::test_wrong", python="bare")
    assert outcome.verdict == "unchecked" and "--with pytest" in outcome.message


def test_the_guard_follows_the_tests_own_lines(project):
    write(
        project / "test_freed.py",
        """
        import ctypes
        def test_freed():
            libc = ctypes.CDLL(None)
            libc.malloc.restype = ctypes.c_void_p
            block = libc.malloc(64)
            libc.free(ctypes.c_void_p(block))
            ctypes.string_at(block, 8)
        """,
    )
    outcome = bindprobe.run("test_freed.py::test_freed", guard=True, env=QUICK)
    assert (outcome.cause, outcome.allocated_line, outcome.freed_line, outcome.line) == ("use-after-free", 5, 6, 7)


@pytest.mark.parametrize(
    ("name", "text", "are_tests"),
    [
        ("test_it.py", "import x\nx.prepare()\ndef test_a(fixture): pass\n", True),
        ("bug.py", "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n", True),
        ("test_it.py", "def test_a(): pass\ntest_a()\n", False),
        ("test_it.py", "def test_a(): pass\nif __name__ == '__main__':\n    run()\n", False),
        ("bug.py", "def test_a(): pass\n" + CRASH, False),
        ("test_it.py", CRASH, False),
    ],
)
def test_a_file_that_only_defines_tests_is_taken_as_tests_except_by_run(tmp_path, name, text, are_tests):
    case = Case(write(tmp_path / name, text))
    assert bool(cases.accepted(case).origin) is are_tests
    assert cases.accepted(case, finds_tests=False).origin is None


def test_pytest_is_not_blamed_for_the_crash_of_a_test(project):
    case = cases.accepted(Case(project / "tests/test_it.py", variables=QUICK))
    used = language_of(case.script).packages_used(case, Plain().run(case))
    assert "pytest" in used.versions and (used.to_blame, used.suspects) == (None, ())


def test_a_node_id_of_no_file_is_refused(project):
    with pytest.raises(UsageError, match="no Python file"):
        bindprobe.run("absent.py::test_it")


@pytest.mark.wide
def test_what_pytest_prints_of_a_run_does_not_keep_new_memory_from_being_judged(tmp_path):
    file = write(tmp_path / "test_it.py", "import random, time\ndef test_it():\n    time.sleep(random.random() / 5)\n")
    assert bindprobe.run(f"{file}::", uninit=True, env=QUICK, timeout=900).verdict == "ok"


def test_only_pytests_own_changing_lines_are_left_out():
    own = ["cachedir: /tmp/x", "=== 4 passed, 1 skipped in 0.02s ===", "1 failed in 61.20s (0:01:01)"]
    others = ["test_it.py ..", "4 values in 0.02s", "3 errors, checksum 0x41 in 0.52s", "[0.0, 3e-310]"]
    assert [steady(line) for line in own + others] == ["", "", "", *others]
