"""`oom` on an extension with one fault on each error path, on its correct twin, and on a real wheel."""

import json
import shlex
import subprocess
import sys
import zipfile

import nbformat
import pytest

import bindprobe
from support import DATA, cli, cli_json, need, need_python, variables_for_pytest, write

FAULTS = {
    "unchecked_malloc": ("crash", "null-dereference", "malloc"),
    "unchecked_list": ("crash", "null-dereference", "PyList_New"),
    "frees_twice": ("crash", "double-free", "malloc"),
    "releases_twice": ("crash", "double-free", "malloc"),
    "lets_bad_alloc_out": ("crash", "uncaught-exception", "operator new"),
    "sets_no_error": ("error", None, "malloc"),
    "clears_the_error": ("error", None, "PyBytes_FromStringAndSize"),
    "exits": ("error", "exit", "malloc"),
    "leaks_a_block": ("leak", "native-heap", "realloc"),
    "leaks_a_list": ("leak", "python-heap", "malloc"),
}
INNOCENT = ["aborts_as_rust_does", "keeps_a_cache", "always_leaks"]


def build(folder, *flags, python=None):
    asked = bindprobe.run(
        args=["python", "-c", "import sysconfig; print(sysconfig.get_path('include'))"], python=python
    )
    command = [need("g++"), "-g", "-w", "-fno-builtin", "-shared", "-fPIC", "-pthread", f"-I{asked.stdout.strip()}"]
    subprocess.run([*command, *flags, DATA / "parcels.cpp", "-o", folder / "parcels.so"], check=True)
    return folder


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return build(tmp_path_factory.mktemp("faulty"))


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    return build(tmp_path_factory.mktemp("twin"), "-DCORRECT")


def calling(folder, *functions):
    return write(folder / "case.py", "import parcels\n" + "".join(f"parcels.{name}()\n" for name in functions))


def seen(outcome):
    return outcome.verdict, outcome.cause, outcome.failed_allocation.allocator


def test_each_fault_is_found_once_with_its_allocation_and_line(faulty):
    result = bindprobe.oom(calling(faulty, *FAULTS, *INNOCENT))
    assert {each.failed_allocation.caller.function: seen(each) for each in result.outcomes} == FAULTS
    assert sorted(each.line for each in result.outcomes) == list(range(2, 2 + len(FAULTS)))
    assert all(each.culprit.function == each.failed_allocation.caller.function for each in result.outcomes)
    assert (result.exit_code, result.allocations.rerun, result.allocations.untried) == (1, 0, 0)


def test_the_twin_is_clean_and_rusts_abort_is_a_note(twin):
    result = bindprobe.oom(
        calling(twin, *FAULTS, *INNOCENT, "unchecked_domains", "spins", "leaks_earlier_rows"), visits=3
    )
    assert [each.verdict for each in result.outcomes] == ["ok"]
    assert result.allocations.forked > 20
    assert "Rust aborts" in result.notes[0]


def test_pythons_three_allocators_give_three_findings_that_rerun_save_and_show(faulty, tmp_path):
    script = calling(faulty, "unchecked_domains")
    code, document = cli_json("oom", script, "--save", tmp_path / "saved", "--report", tmp_path)
    assert (code, len({each["signature"] for each in document["outcomes"]})) == (1, 3)
    last = document["outcomes"][-1]
    _, again = cli_json(*shlex.split(last["rerun"])[1:])
    assert [each["signature"] for each in again["outcomes"]] == [last["signature"]]
    assert "Allocation failed at line 2" in (tmp_path / "index.html").read_text()
    cli("report", write(tmp_path / "result.json", json.dumps(document)), "-o", tmp_path / "again")
    assert "3 distinct failures" in (tmp_path / "again/index.html").read_text()
    first, _, _ = (tmp_path / "saved").iterdir()
    assert [each.expectation.holds for each in bindprobe.replay(first)] == [True]


def test_a_thread_means_a_rerun_and_later_visits_need_asking_for(faulty):
    script = calling(faulty, "leaks_earlier_rows", "unchecked_in_a_thread")
    result = bindprobe.oom(script, visits=2)
    assert [(each.verdict, each.culprit.function) for each in result.outcomes] == [
        ("crash", "work"),
        ("leak", "leaks_earlier_rows"),
    ]
    assert result.allocations.rerun
    assert result.outcomes[1].failed_allocation.at.endswith("#2")


def test_a_system_error_counts_although_it_is_caught_and_forks_leave_no_mark(faulty, tmp_path):
    write(tmp_path / "input", "one\ntwo\n")
    text = """
        import os, parcels, tempfile
        with tempfile.TemporaryDirectory() as folder, open("input", "rb", 0) as lines:
            try:
                parcels.keeps_a_cache()
            except MemoryError:
                print("failed", lines.read())
                raise
            assert os.path.isdir(folder) and lines.read() == b"one\\ntwo\\n"
        try:
            parcels.sets_no_error()
        except Exception:
            open("log", "a").write("caught\\n")
    """
    result = bindprobe.oom(write(faulty / "catching.py", text), cwd=tmp_path)
    assert [(each.exception, each.line, each.stdout) for each in result.outcomes] == [("SystemError", 10, "")]
    assert (result.allocations.forked, result.allocations.rerun) == (2, 1)
    assert (tmp_path / "log").read_text() == "caught\n"


def test_a_handle_that_the_script_never_gets_to_close_is_no_leak(faulty, twin):
    text = """
        import ctypes, os
        lib = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "parcels.so"))
        lib.parcel_open.restype = ctypes.c_void_p
        def main():
            parcel = ctypes.c_void_p(lib.parcel_open())
            assert parcel and lib.parcel_pack(parcel)
            lib.parcel_close(parcel)
        main()
    """
    (leak,) = bindprobe.oom(write(faulty / "handles.py", text)).outcomes
    assert (leak.verdict, leak.culprit.function, leak.bytes_per_call) == ("leak", "parcel_pack", 20)
    assert bindprobe.oom(write(twin / "handles.py", text)).exit_code == 0


def test_an_outer_call_leaks_when_a_call_from_its_callback_fails(faulty, twin):
    text = "import parcels\nparcels.leaks_if_its_callback_fails(lambda: parcels.keeps_a_cache())\n"
    leaks = bindprobe.oom(write(faulty / "nested.py", text)).outcomes
    found = {(each.verdict, each.culprit.function, each.bytes_per_call) for each in leaks}
    assert found == {("leak", "leaks_if_its_callback_fails", 88)}
    assert bindprobe.oom(write(twin / "nested.py", text)).exit_code == 0


def test_imports_callbacks_and_the_standard_library_are_left_alone(faulty):
    text = "import parcels, zlib, json\nparcels.calls(lambda: json.dumps([len(zlib.compress(b'x' * 999))]) and None)\n"
    script = write(faulty / "idle.py", text)
    assert not any(each.verdict.is_finding for each in bindprobe.oom(script).outcomes)
    nothing = bindprobe.oom(calling(faulty))
    assert (nothing.exit_code, "No library allocated" in nothing.outcomes[0].message) == (3, True)
    assert bindprobe.oom(calling(faulty), imports=True).outcomes[0].culprit.function == "PyInit_parcels"


def test_a_search_that_is_cut_short_or_has_no_passing_case_is_no_pass(twin):
    short = bindprobe.oom(calling(twin, *FAULTS), seconds=1e-6)
    assert (short.exit_code, short.allocations.untried > 0) == (3, True)
    (failing,) = bindprobe.oom(calling(twin, "keeps_a_cache", "missing")).outcomes
    assert (failing.exception, failing.failed_allocation) == ("AttributeError", None)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("os.mkdir('out')\nparcels.unchecked_malloc()", "run again (FileExistsError)"),
        ("try: parcels.leaks_a_block()\nfinally: os._exit(0)", "ends through `_exit`"),
        ("parcels.always_leaks()\nos._exit(0)", "ends through `_exit`"),
        (
            "try: parcels.keeps_a_cache()\nexcept MemoryError: open('x', 'w')\nos.path.exists('x') and os.abort()",
            "crashes or hangs when it is run again",
        ),
        pytest.param(
            "try: parcels.unchecked_malloc()\nexcept MemoryError: queue.Queue().get()",
            "Python code then hangs by itself",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["runs once", "hides a leak", "leaks anyway", "spoils later runs", "waits for ever"],
)
def test_what_the_script_itself_does_is_neither_a_finding_nor_a_pass(faulty, twin, tmp_path, text, reason):
    folder = twin if "Queue" in text else faulty
    result = bindprobe.oom(write(folder / "unruly.py", f"import os, parcels, queue\n{text}\n"), cwd=tmp_path)
    assert (result.exit_code, reason in result.outcomes[0].message) == (3, True), result.outcomes


def test_an_allocator_of_glibcs_has_its_public_name_and_answers_to_its_alias(tmp_path):
    source = write(tmp_path / "copy.c", "#include <string.h>\nchar first(const char *text) { return *strdup(text); }")
    subprocess.run([need("gcc"), "-fno-builtin", "-shared", "-fPIC", source, "-o", tmp_path / "copy.so"], check=True)
    case = write(tmp_path / "case.py", f"import ctypes\nctypes.CDLL({str(tmp_path / 'copy.so')!r}).first(b'text')")
    (outcome,) = cli_json("oom", case, "--at", "first/__strdup")[1]["outcomes"]
    assert outcome["failed_allocation"]["at"].startswith("first/strdup@")


def test_earlier_system_errors_do_not_hide_a_later_one(faulty):
    text = """
        import parcels
        earlier = [SystemError() for _ in range(100)]
        parcels.sets_no_error()
    """
    (found,) = bindprobe.oom(write(faulty / "many.py", text)).outcomes
    assert (found.exception, found.culprit.function) == ("SystemError", "sets_no_error")


@pytest.mark.parametrize(
    ("words", "reason"),
    [(["--", "true"], "only in the Python"), (["Case.java"], "A JVM"), (["case.py", "--at", "a@b"], "names no")],
)
def test_refusals(tmp_path, words, reason):
    write(tmp_path / "Case.java", "class Case { public static void main(String[] words) {} }")
    done = cli("oom", *words, cwd=tmp_path)
    assert (done.returncode, reason in done.stderr) == (2, True), done.stderr


def test_a_notebook_and_a_command(faulty):
    cells = [nbformat.v4.new_code_cell(text) for text in ("import parcels", "x = 1\nparcels.leaks_a_block()")]
    (leak,) = bindprobe.oom(write(faulty / "case.ipynb", json.dumps(nbformat.v4.new_notebook(cells=cells)))).outcomes
    assert (leak.cell, leak.line, leak.failed_allocation.cell, leak.failed_allocation.line) == (2, 2, 2, 2)
    command = ["python", "-c", "import parcels; parcels.unchecked_malloc()"]
    assert bindprobe.oom(args=command, cwd=faulty).outcomes[0].culprit.function == "unchecked_malloc"


@pytest.mark.wide
@pytest.mark.slow
def test_reduce_keeps_to_one_allocation(faulty, tmp_path):
    script = calling(faulty, "keeps_a_cache", "leaks_a_list", "frees_twice", "always_leaks")
    short = bindprobe.reduce(script, tmp_path / "short.py", oom=True, jobs=1, env={"PYTHONPATH": str(faulty)})
    assert (short.cause, "--oom-at frees_twice/malloc@" in short.rerun) == ("double-free", True)
    assert (tmp_path / "short.py").read_text().split() == ["import", "parcels", "parcels.frees_twice()"]


@pytest.mark.wide
@pytest.mark.slow
def test_bisect_finds_the_allocation_in_other_builds(faulty, twin, tmp_path, publish):
    (tmp_path / "other").mkdir()
    publish("wrapping", dict.fromkeys(["1.0", "2.0", "3.0", "4.0"], ""))
    for version, folder in (("1.0", twin), ("2.0", build(tmp_path / "other", "-O1")), ("3.0", faulty), ("4.0", twin)):
        with zipfile.ZipFile(tmp_path / f"index/wrapping/wrapping-{version}-py3-none-any.whl", "a") as archive:
            archive.write(folder / "parcels.so", "parcels.so")
    script = calling(tmp_path / "case", "unchecked_malloc")
    found = bindprobe.bisect(script, "wrapping", oom=True, requirements=["wrapping==3.0"])
    assert (found["first_bad"], found["first_fixed"]) == ("2.0", "4.0")


@pytest.mark.slow
def test_the_plugin_tries_each_stack_once_for_a_suite(faulty, monkeypatch):
    text = """
        import parcels
        def test_first(): parcels.unchecked_malloc()
        def test_same_stack(): parcels.unchecked_malloc()
        def test_leak(tmp_path): assert parcels.leaks_a_list() == []
        def test_innocent(): parcels.keeps_a_cache(), parcels.always_leaks()
    """
    write(faulty / "test_parcels.py", text)
    variables = variables_for_pytest() | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "bindprobe.pytest_plugin", "--bindprobe-oom", "test_parcels.py"]
    done = subprocess.run(command, cwd=faulty, env=variables, capture_output=True, text=True)
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert failed == ["test_parcels.py::test_first", "test_parcels.py::test_leak"], done.stdout + done.stderr
    assert "call stacks: 7; distinct failures: 2" in done.stdout
    rerun = done.stdout.partition("Run it again: ")[2].partition("\n")[0]
    _, document = cli_json(*shlex.split(rerun)[1:], cwd=faulty, env=variables)
    assert [(each["verdict"], each["line"]) for each in document["outcomes"]] == [("crash", 2)]


def test_a_thread_of_a_pytest_plugin_does_not_rule_out_forks(twin):
    text = """
        import threading
        def serve(): threading.Event().wait()
        def pytest_configure(): threading.Thread(target=serve, daemon=True).start()
    """
    write(twin / "serving.py", text)
    test = write(twin / "test_served.py", "import parcels\ndef test_it(): parcels.frees_twice()\n")
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(twin)}
    result = bindprobe.oom(f"{test}::test_it", args=["-p", "serving"], env=variables)
    assert (result.exit_code, result.allocations.forked, result.allocations.rerun) == (0, 2, 0), result.outcomes


@pytest.mark.wide
@pytest.mark.slow
def test_a_hang_is_a_finding(faulty):
    (hang,) = bindprobe.oom(calling(faulty, "spins")).outcomes
    assert (hang.verdict, hang.culprit.function, "--timeout" in hang.rerun) == ("hang", "spins", True)


@pytest.mark.wide(but=[2])
@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.8", "3.15", "3.14t"])
def test_other_pythons(tmp_path, python):
    names = ["unchecked_list", "sets_no_error", "frees_twice", "leaks_a_block", "leaks_a_list", "releases_twice"]
    names = names[:4] if python.endswith("t") else names  # Its objects are not followed.
    script = calling(build(tmp_path, python=need_python(python)), *names, *INNOCENT)
    found = bindprobe.oom(script, python=python).outcomes
    assert {each.failed_allocation.caller.function: seen(each) for each in found} == {n: FAULTS[n] for n in names}


@pytest.mark.downloads
def test_ujsons_decoder_does_not_check_its_list(tmp_path):
    script = write(tmp_path / "case.py", "import ujson\nujson.loads('[1]')\n")
    found = bindprobe.oom(script, requirements=["ujson==6.1.0"], python="3.11").outcomes
    assert ("crash", "null-dereference", "PyList_New") in map(seen, found)
