"""What a search learns from a project's tests, from docstrings and from sample files."""

import hashlib
import subprocess
import sys

import pytest

import bindprobe
from bindprobe.fuzzing.modules.crashes import script_of
from bindprobe.fuzzing.modules.docstrings import programs_in
from bindprobe.fuzzing.modules.project_tests import record_tests
from bindprobe.fuzzing.modules.sources import SourcePaths, Sources
from bindprobe.fuzzing.target.steps import Step
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from fuzz.fuzzed import fuzz, titles
from support import cli, need_python, write

KEY = "open sesame"
# Nothing in the library gives the key away, so only what is learnt from elsewhere can open a safe.
LIBRARY = f"""
import ctypes, hashlib, os

def _check(key):
    if hashlib.sha256(key.encode()).hexdigest() != {hashlib.sha256(KEY.encode()).hexdigest()!r}:
        raise ValueError("wrong key")

class Safe:
    "DOCSTRING"
    def __init__(self, key):
        _check(key)
        self.is_open = True
    def put(self, item, when=None): return self
    def __getitem__(self, place): return [][place]
    def __add__(self, other): return self
    def __enter__(self): return self
    def __exit__(self, *_): pass
    def shelf(self, n):
        if self.is_open and n < 100:
            ctypes.string_at(8)

def load(path):
    with open(os.fspath(path)) as file:
        return Safe(file.read())
"""
CONFTEST = """
import pytest, safes
from helpers import key

@pytest.fixture(scope="session")
def safe():
    return safes.Safe(key())
"""
TESTS = """
import ctypes, datetime, pathlib, random, pytest, safes

HERE = pathlib.Path(__file__).parent

@pytest.mark.parametrize("item", [1.5, {"a": [None]}])
def test_put(safe, item):
    assert safe.put(item, when=datetime.date(2020, 1, 2))

def test_that_writes_and_dies():
    (HERE / "key.txt").unlink()
    (HERE / "litter.txt").write_text("litter")
    ctypes.string_at(8)

def test_load():
    with safes.load(HERE / "key.txt") as loaded:
        loaded.shelf(random.randrange(10**6))
"""
UNITTESTS = f"""
import unittest, safes

class Base(unittest.TestCase):
    def setUp(self):
        self.safe = safes.Safe({KEY!r})

class TestSafe(Base):
    def test_errors(self):
        self.assertRaises(TypeError, self.safe.put)
        self.safe += 3
        with self.assertRaises(IndexError):
            self.safe[2]

    def test_for_ever(self):
        while True:
            self.safe.put(lambda x: x + 1)
"""


@pytest.fixture
def library(tmp_path):
    write(tmp_path / "lib/safes.py", LIBRARY)
    return tmp_path / "lib"


@pytest.fixture
def tests(tmp_path):
    project = tmp_path / "my project"
    write(project / "pytest.ini", "[pytest]\naddopts = --no-such-option\n")
    write(project / "safes.py", "raise ImportError('These are the sources, not the build.')")
    write(project / "tests/helpers.py", f"def key(): return ' '.join({KEY.split()})")
    write(project / "tests/conftest.py", CONFTEST)
    write(project / "tests/test_safes.py", TESTS)
    write(project / "tests/test_lacking.py", "import no_such_package")
    (project / "tests/key.txt").write_text(KEY)
    return project / "tests"


def scripts(programs):
    return [script_of(map(Step._make, steps), ["safes"], []) for _, steps in programs]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("is_sandboxed", [True, False])
def test_a_pytest_suite_gives_programs_that_stand_alone_and_its_folder_is_untouched(library, tests, is_sandboxed):
    before = contents(tests.parent)
    case = Case(variables={"PYTHONPATH": str(library)})
    recorded = record_tests([tests], "safes", case, 300, is_sandboxed=is_sandboxed)
    assert contents(tests.parent) == before
    assert recorded.tests == 4
    assert "No module named 'no_such_package'" in recorded.notes[0]
    assert recorded.notes[1].endswith("that ended their process: 1.")

    first, loading, second = scripts(recorded.programs)
    assert f"safes.Safe({KEY!r})" in first and ".put(1.5, when=v" in first and ".put({'a': [None]}, when=v" in second
    assert f".write_bytes({KEY.encode()!r})" in loading and ".shelf(885440)" in loading
    for script in (first, loading):
        subprocess.run([sys.executable, "-c", script], cwd=library, check=True)


def test_unittest_will_do_where_there_is_no_pytest(library, tmp_path):
    write(tmp_path / "project/test_safes.py", UNITTESTS)
    case = Case(environment=Environment(python=str(need_python("3.8"))), variables={"PYTHONPATH": str(library)})
    recorded = record_tests([tmp_path / "project"], "safes", case, 300, is_sandboxed=True)
    errors, looping = scripts(recorded.programs)
    assert errors.splitlines()[1:] == [f"v1 = safes.Safe({KEY!r})", "v2 = v1.put()", "v3 = v1[2]"]
    assert Step(*recorded.programs[0][1][-1]).member == "safes.Safe.__getitem__"
    assert "v1.put(lambda x: x + 1)" in looping and recorded.notes == []


@pytest.mark.slow
def test_a_bug_behind_a_fixture_is_found_through_the_api(library, tests, tmp_path):
    variables = {"PYTHONPATH": str(library)}
    result = bindprobe.fuzz(
        "safes", tests=tests, programs=300, seconds=600, seed=1, corpus=tmp_path / "c", env=variables
    )
    assert [outcome.finding.title for outcome in result.outcomes] == ["SIGSEGV in Safe.shelf"]
    assert (result.sources.tests, result.sources.test_programs) == (4, 3)


def test_a_docstrings_example_is_used_unasked(library, tmp_path):
    write(library / "safes.py", LIBRARY.replace("DOCSTRING", f">>> safe = Safe({KEY!r})"))
    _, document = fuzz("safes", library, tmp_path / "corpus", 300)
    assert (titles(document), document["sources"]["docstrings"]) == (["SIGSEGV in Safe.shelf"], 1)


@pytest.mark.parametrize(("is_sandboxed", "used"), [(True, 2), (False, 1)])
def test_an_example_that_names_a_place_outside_needs_the_sandbox(is_sandboxed, used):
    sources = Sources(SourcePaths(), "safes", is_sandboxed=is_sandboxed)
    sources.add_docstrings([(f">>> safes.load({path!r})", {}) for path in ("key.txt", "/data/key.txt")])
    assert sources.totals.docstrings == used


def test_examples_are_read_as_docstrings_really_have_them():
    prompted = """Put things in.

        >>> import safes as s, shutil
        >>> from decimal import Decimal
        >>> box = s.Safe([1,
        ...               2])
      badly indented output
        >>> this is no Python
        >>> print(box.put(Decimal(1)))
        >>> shutil.rmtree(box)
    """
    fenced = "Or so:\n```python\ns.load(Safe)\n```\n"
    first, second = scripts(programs_in([(prompted, {}), (fenced, {"Safe": "safes.Safe"})], "safes"))
    assert first.splitlines()[1:4] == ["from decimal import Decimal as v1", "v2 = safes.Safe([1, 2])", "v2.put(v1(1))"]
    assert "import shutil" not in first
    assert second == "import safes\nsafes.load(safes.Safe)\n"


@pytest.mark.wide
@pytest.mark.slow
def test_a_campaign_takes_samples_and_its_finding_holds_the_one_it_needs(library, tmp_path):
    write(tmp_path / "campaign/in puts/.hidden", "not a sample")
    (tmp_path / "campaign/in puts/key").write_text(KEY)
    settings = f"module = 'safes'\nsamples = 'in puts'\nprograms = 800\ntime = 600\nenv.PYTHONPATH = '{library}'\n"
    write(tmp_path / "campaign/campaign.toml", settings)
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "campaign.toml"], cwd=tmp_path / "campaign", capture_output=True
    )
    (script,) = (tmp_path / "campaign/corpus").glob("*/repro.py")
    assert run.returncode == 1 and KEY in script.read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["json", "--tests", "absent"], "is neither"),
        (["json", "--samples", "absent"], "does not exist"),
        (["json", "--samples", "empty"], "holds no files"),
        (["--suite", "scopes", "--tests", "empty"], "or else a --suite"),
    ],
)
def test_a_wrong_path_is_refused(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    run = cli("fuzz", *options)
    assert run.returncode == 2 and words in run.stderr
