"""`--bindprobe-leaks` on a whole suite, and the fresh pytest behind the markers."""

import json
import subprocess
import sysconfig
from xml.etree import ElementTree

import pytest

from support import need, write

FLAG = "--bindprobe-leaks"
EXTENSION = """\
#include <Python.h>
static PyObject *parse(PyObject *module, PyObject *text) {
    PyObject *result = PyList_New(0);
    if (PyUnicode_GetLength(text)) return result;
    return PyErr_Format(PyExc_ValueError, "empty");
}
static PyObject *hold(PyObject *module, PyObject *value) { Py_INCREF(value); Py_RETURN_NONE; }
static PyObject *borrow(PyObject *module, PyObject *value) { return value; }
static PyMethodDef methods[] = {{"parse", parse, METH_O}, {"hold", hold, METH_O}, {"borrow", borrow, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "parsing", NULL, -1, methods};
PyMODINIT_FUNC PyInit_parsing(void) { return PyModule_Create(&definition); }
"""
CORRECT = '''
    """
    >>> double(2)
    4
    """
    import asyncio, logging, threading, unittest, warnings
    from unittest import mock
    from hypothesis import given, settings, strategies as st

    def double(number): return 2 * number
    @pytest.fixture(scope="module")
    def wide():
        with open("set-ups", "a") as file: file.write("once")
    @pytest.fixture(params=["some text"])
    def narrow(wide, request): yield [request.param]

    def test_monkeypatch(monkeypatch):
        assert "PATCHED" not in os.environ
        monkeypatch.setenv("PATCHED", "1")
        monkeypatch.setattr("os.listdir", None)
    def test_tmp_path(tmp_path): (tmp_path / "new").mkdir()
    def test_capsys(capsys): print("said"); assert capsys.readouterr().out == "said\\n"
    def test_capfd(capfd): os.write(1, b"said"); assert capfd.readouterr().out == "said"
    def test_caplog(caplog): logging.warning("logged"); assert len(caplog.records) == 1
    def test_recwarn(recwarn): warnings.warn("old"); assert len(recwarn) == 1
    def test_noisy(record_property): print("printed"); warnings.warn("old"); record_property("key", [1])
    def test_fixture(narrow): narrow.append(1); assert len(narrow) == 2
    def test_raises():
        with pytest.raises(ValueError) as caught: int("x")
    def test_mock():
        with mock.patch("os.getcwd") as patched: os.getcwd(); patched.assert_called_once()
    def test_none_is_not_released():
        before = sys.getrefcount(None)
        "".casefold()
        after = sys.getrefcount(None)
        assert before == after
    def test_subtests(subtests):
        with subtests.test(): pass
    @pytest.mark.asyncio
    async def test_async(): await asyncio.sleep(0)
    class TestPlain:
        def test_instance(self): assert not vars(self); self.used = True
        @settings(max_examples=5)
        @given(st.lists(st.integers()))
        def test_property(self, values): sorted(values)
    class Cases(unittest.TestCase):
        def setUp(self): self.items = []
        def test_unittest(self): self.items.append(1); self.assertEqual(self.items, [1])
'''
HOARDING_PLUGIN = """
import pytest
kept = []
def pytest_runtest_setup(item): kept.append(bytearray(1000))
def pytest_runtest_call(item): kept.append(bytearray(1000))
def pytest_runtest_teardown(item): kept.append(bytearray(1000))
def pytest_runtest_makereport(call): kept.append(call)
"""


@pytest.fixture
def extension(tmp_path):
    source = write(tmp_path / "parsing.c", EXTENSION)
    command = [need("gcc"), "-g", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    subprocess.run([*command, source, "-o", tmp_path / "parsing.so"], check=True)


def leak_results(tmp_path):
    """By test name, as JUnit XML has them."""
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    return {
        case.get("name"): each.get("value")
        for case in cases
        for each in case.iter("property")
        if each.get("name") == "bindprobe-leaks"
    }


@pytest.mark.slow
def test_correct_tests_are_clean_and_logged_once(run, tmp_path):
    write(
        tmp_path / "test_it.py",
        CORRECT.replace("\n    ", "\n").replace("import asyncio", "import os, sys, pytest, asyncio"),
    )
    write(tmp_path / "conftest.py", HOARDING_PLUGIN)
    ran = run(
        FLAG, "--doctest-modules", "-s", "--log-file=log", "--basetemp=temp", plugins=("asyncio", "hypothesispytest")
    )
    assert ran.code == 0, ran.output
    assert "0 leaking, 17 clean, 0 not checked" in ran.output and "17 passed" in ran.output, ran.output
    assert ran.output.count("printed\n") == 1
    assert (tmp_path / "log").read_text().count("logged") == 1
    assert (tmp_path / "junit.xml").read_text().count('name="key"') == 1
    assert (tmp_path / "set-ups").read_text() == "once"  # so no test was a suspect
    assert len(list(tmp_path.glob("temp/test_tmp_path[0-9]*"))) == 1


@pytest.mark.slow
def test_a_missing_decref_is_found_with_its_c_line(suite, run, extension, tmp_path):
    suite("""
        import collections, parsing
        recent = collections.deque(maxlen=100)
        def test_fine(): parsing.parse("x")
        @pytest.mark.parametrize("attempt", [1, 2])
        def test_error_path(attempt):
            with pytest.raises(ValueError):
                parsing.parse("")
        def test_bounded_cache(): recent.append(parsing.parse("x"))
    """)
    ran = run(FLAG, "--bindprobe-report", "out")
    assert list(ran.results.values()) == ["passed", "failure", "failure", "passed"], ran.output
    assert list(leak_results(tmp_path).values()) == ["no leak", "leak", "leak", "no leak"]
    for name in ("test_error_path[1]", "test_error_path[2]"):
        assert "parsing.c:3" in ran.texts[name] and 'parsing.parse("")' in ran.texts[name]
    assert "2 leaking, 2 clean, 0 not checked" in ran.output
    assert "test_error_path[1]" in (tmp_path / "out/index.html").read_text()


@pytest.mark.wide
@pytest.mark.slow
def test_drifting_counts_and_leaking_fixtures(suite, run, extension, heap):
    suite(
        """
        import parsing
        SHARED = bytearray(8)
        HOLDERS = [SHARED] * 4
        @pytest.fixture
        def closes_badly():
            yield
            lib.lose_descriptor()
        @pytest.mark.parametrize("value", [2.5])
        def test_gain(value): parsing.hold(value)
        def test_loss(): parsing.borrow(SHARED)
        def test_survivor(): assert len(SHARED) == 8
        def test_teardown(closes_badly): pass
        """,
        library=heap,
    )
    ran = run(FLAG)
    assert list(ran.results.values()) == ["failure", "failure", "passed", "failure"], ran.output
    assert "adds 1 reference to the float `value`" in ran.texts["test_gain[2.5]"]
    assert "drops 1 reference to the bytearray `SHARED`" in ran.texts["test_loss"]
    assert "lose_descriptor" in ran.texts["test_teardown"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-n2", "--dist=loadfile"]], ids=["alone", "xdist"])
def test_what_cannot_be_repeated_is_not_checked(suite, run, tmp_path, flags):
    suite("""
        from hypothesis import given, strategies as st
        runs, subtest_runs = [], []
        @pytest.fixture
        def broken():
            yield
            raise OSError("cannot close")
        def test_first(): runs.append(1); assert len(runs) == 1
        def test_second(): assert runs == [1]
        def test_subtest(subtests):
            subtest_runs.append(1)
            with subtests.test(): assert len(subtest_runs) == 1
        def test_recording(record_testsuite_property): record_testsuite_property("key", 1)
        @given(st.data())
        def test_draws(data): data.draw(st.booleans())
        def test_teardown(broken): pass
        @pytest.mark.bindprobe(leaks=False)
        def test_exempt(): pass
        @pytest.mark.skip
        def test_skipped(): pass
        @pytest.mark.xfail
        def test_expected(): assert False
        def test_wrong(): assert 1 == 2
        def test_fine(): pass
    """)
    ran = run(FLAG, *flags)
    others = {"test_teardown": "error", "test_skipped": "skipped", "test_expected": "skipped", "test_wrong": "failure"}
    assert {name: result for name, result in ran.results.items() if result != "passed"} == others, ran.output
    assert "cannot close" in ran.texts["test_teardown"]
    for name, reason in {
        "test_first": "it fails when repeated: assert 2 == 1",
        "test_second": "it passes in a plain pytest",
        "test_subtest": "a subtest fails when repeated",
        "test_recording": "its `record_testsuite_property` fixture would record each repeat",
        "test_draws": "it draws as it runs",
        "test_teardown": "its teardown fails",
        "test_exempt": "its marker says leaks=False",
    }.items():
        assert f"{name} - not checked: {reason}" in ran.output
        assert leak_results(tmp_path)[name].startswith(f"not checked: {reason}")
    assert "0 leaking, 1 clean, 10 not checked (3 skipped or failed)" in ran.output


@pytest.mark.slow
def test_a_repeat_that_waits_for_ever_is_interrupted(suite, run):
    suite("""
        import queue
        jobs = queue.Queue()
        jobs.put(1)
        def test_takes(): jobs.get()
    """)
    ran = run(FLAG, "--bindprobe-timeout=5")
    assert ran.code == 0 and "test_takes - not checked: a repeat had not ended" in ran.output, ran.output


@pytest.mark.wide(but=[0])
@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--bindprobe-isolation=each"]], ids=["shared", "each"])
def test_a_death_in_a_repeat_fails_the_call_and_the_check_goes_on(suite, run, heap, flags):
    suite(
        """
        runs = []
        @pytest.fixture
        def fragile():
            yield
            runs.append(1)
            if len(runs) == 3: ctypes.string_at(0)
        def test_before(): pass
        def test_dies(fragile): pass
        @pytest.mark.xfail
        def test_known_leak(): lib.lose_descriptor()
        """,
        library=heap,
    )
    ran = run(FLAG, *flags)
    assert list(ran.results.values()) == ["passed", "failure", "skipped"], ran.output
    assert "SIGSEGV" in ran.texts["test_dies"]
    assert "1 leaking, 1 clean, 1 not checked" in ran.output


@pytest.mark.wide
@pytest.mark.slow
def test_inside_another_program_each_test_gets_a_fresh_pytest(suite, run, heap):
    suite(
        """
        runs = []
        def test_leaks(): lib.lose_bytes(1000)
        def test_once(): runs.append(1); assert len(runs) == 1
        """,
        library=heap,
    )
    program = f"import pytest; print('started'); print('ended with', int(pytest.main([{FLAG!r}])))"
    output = run(launcher=("-uc", program)).output
    assert output.count("started") == 1 and "ended with 1" in output, output
    assert "lose_bytes" in output and "1 leaking, 0 clean, 1 not checked" in output


@pytest.mark.slow
def test_a_marker_renews_fixtures_and_demands_an_answer(suite, run):
    suite("""
        pytestmark = pytest.mark.bindprobe(leaks=True)
        runs = []
        def test_fixtures(tmp_path, capsys, monkeypatch):
            (tmp_path / "new").mkdir()
            monkeypatch.setenv("PATCHED", "1")
            print("said")
            assert capsys.readouterr().out == "said\\n"
        def test_once(): runs.append(1); assert len(runs) == 1
    """)
    ran = run()
    assert ran.results == {"test_fixtures": "passed", "test_once": "failure"}, ran.output
    assert "not checked: it fails when repeated" in ran.texts["test_once"]


@pytest.mark.slow
def test_a_fresh_pytest_leaves_the_runs_files_alone(suite, run, tmp_path):
    suite("""
        import logging
        def test_before(snapshot, tmp_path):
            logging.warning("logged before")
            (tmp_path / "kept").touch()
            assert snapshot == "before"
        @pytest.mark.bindprobe(guard=True)
        def test_guarded(snapshot, tmp_path): assert snapshot == "guarded"
        def test_wrong(): assert False
    """)
    for _ in range(2):
        ran = run(
            "--snapshot-update",
            "--cov=.",
            "--cov-report=json",
            "--log-file=log",
            "--basetemp=temp",
            "--",
            ".",
            plugins=["syrupy"],
        )
        assert list(ran.results.values()) == ["passed", "passed", "failure"], ran.output
        snapshots = (tmp_path / "__snapshots__/test_it.ambr").read_text()
        assert "'before'" in snapshots and "'guarded'" in snapshots
    assert "logged before" in (tmp_path / "log").read_text()
    assert (tmp_path / "temp/test_before0/kept").exists()
    assert "test_wrong" in (tmp_path / ".pytest_cache/v/cache/lastfailed").read_text()
    covered = json.loads((tmp_path / "coverage.json").read_text())["files"]["test_it.py"]["executed_lines"]
    assert {4, 5, 6} <= set(covered)


def test_a_failure_that_another_files_import_causes_stays_a_failure(suite, run):
    suite("import decimal\ndef test_precision(): assert decimal.getcontext().prec == 28", "test_a.py")
    suite("import decimal; decimal.getcontext().prec = 3\ndef test_other(): pass", "test_z.py")
    assert run("--bindprobe-leaks").results == {"test_precision": "failure", "test_other": "passed"}


def test_the_usual_recipes_are_clean(suite, run):
    suite(
        """
        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_makereport(item):
            report = yield
            setattr(item, "report_of_" + report.when, report)
            return report
        @pytest.fixture
        def dump_on_failure(request):
            yield
            assert request.node.report_of_call.passed
        """,
        "deep/unit/conftest.py",
    )
    suite(
        """
        def test_reads_its_report(dump_on_failure): pass
        def test_sets_a_variable(monkeypatch): monkeypatch.setenv("NAME", os.urandom(8).hex())
        """,
        "deep/unit/test_it.py",
    )
    ran = run("--bindprobe-leaks")
    assert ran.code == 0 and "2 clean" in ran.output, ran.output
