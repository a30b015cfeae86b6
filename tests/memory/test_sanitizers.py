"""An extension that was really built with each sanitizer, by gcc and by clang."""

import functools
import os
import resource
import subprocess
import sys
import sysconfig

import pytest

import bindprobe
from bindprobe.model.case import Case
from bindprobe.reproducers import writing
from bindprobe.running.containment import contained
from bindprobe.running.forkserver import ForkServer
from bindprobe.running.linux.maps import Mapping
from bindprobe.running.linux.stray_maps import strays
from bindprobe.running.sanitizers import NO_OTHER_ALLOCATOR
from bindprobe.running.sanitizers.preloading import make_room
from support import DATA, cli_json, need, variables_for_pytest, write

FREED = "import sanitized\nsanitized.make()\nsanitized.drop()\nsanitized.peek(1)\n"
OVERFLOW = "import sanitized\nsanitized.make()\nsanitized.peek(16)\n"
UNDEFINED = "import sanitized\nsanitized.add_one(2**31 - 1)\n"
RACE = """import sanitized, threading
def other():
    sanitized.set_counter({})
threading.Thread(target=other).start()
sanitized.get_counter({})
"""
CLANG = "clang++-14"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The folder that holds the extension, as one compiler builds it with some sanitizers."""

    @functools.cache
    def build(sanitizers, compiler="g++"):
        folder = tmp_path_factory.mktemp("sanitized") / "site-packages"
        folder.mkdir()
        flags = ["-g", "-shared", "-fPIC", f"-fsanitize={sanitizers}", "-I", sysconfig.get_path("include")]
        subprocess.run([need(compiler), *flags, DATA / "sanitized.cpp", "-o", folder / "sanitized.so"], check=True)
        return str(folder)

    return build


@pytest.fixture
def run(tmp_path, built):
    def run(text, sanitizers="address", compiler="g++", env=None, **options):
        variables = {"PYTHONPATH": built(sanitizers, compiler), **(env or {})}
        return bindprobe.run(write(tmp_path / "case.py", text), env=variables, **options)

    return run


def runtime(name):
    return subprocess.check_output([need("g++"), f"-print-file-name=lib{name}.so"], text=True).strip()


def triaged(tmp_path, text):
    (found,) = bindprobe.triage(write(tmp_path / "report.log", text))
    return found


def alone(tmp_path, folder, **variables):
    """What the last case prints without bindprobe."""
    command = [sys.executable, tmp_path / "case.py"]
    variables = {**os.environ, "PYTHONPATH": folder, **variables}
    return subprocess.run(command, env=variables, capture_output=True, text=True, preexec_fn=make_room).stderr


@pytest.mark.parametrize("compiler", ["g++", CLANG])
def test_a_use_after_free_has_its_whole_story(run, tmp_path, compiler):
    found = run(FREED, compiler=compiler)
    assert (found.verdict, found.cause, found.sanitizer) == ("crash", "use-after-free", "address")
    assert (found.allocated_line, found.freed_line, found.line, found.culprit.function) == (2, 3, 4, "peek")
    assert [event.what for event in found.story] == ["allocated", "freed", "used"]
    assert found.frames[-1].kind == "python"
    assert "heap-use-after-free" in found.stderr and "Shadow byte" not in found.stderr
    assert found.signature == triaged(tmp_path, found.stderr).signature
    assert any("LD_PRELOAD=" in note for note in found.notes)


def test_the_users_own_preload_and_options_change_nothing(run, built, tmp_path):
    own = {"LD_PRELOAD": runtime("asan"), "ASAN_OPTIONS": f"detect_leaks=1:exitcode=0:log_path={tmp_path}/own"}
    found = run(OVERFLOW, env=own)
    assert (found.cause, found.allocated_line, found.line) == ("buffer-overflow", 2, 3)
    report = alone(tmp_path, built("address"), LD_PRELOAD=runtime("asan"))
    assert found.signature == triaged(tmp_path, report).signature


def test_a_null_pointer_is_the_fault_and_not_the_abort(run, tmp_path):
    found = run("import sanitized\nsanitized.peek(0)\n")
    assert (found.signal, found.cause, found.line, found.culprit.function) == ("SIGSEGV", "null-dereference", 2, "peek")
    assert found.signature == triaged(tmp_path, found.stderr).signature


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_clean_run_is_ok_and_only_python_inherits_the_runtime(run, sanitizer):
    text = """
        import os, subprocess, sys
        import sanitized
        assert sanitized.catches() == "caught"
        assert os.system('test -z "$LD_PRELOAD"') == 0
        subprocess.run([sys.executable, "-c", "import sanitized"], check=True)
    """
    outcome = run(text, sanitizer, memory="1GB")
    assert (outcome.verdict, outcome.sanitizer) == ("ok", sanitizer), outcome.stderr


@pytest.mark.parametrize("compiler", ["g++", CLANG])
def test_undefined_behaviour_is_a_crash(run, tmp_path, compiler):
    found = run(UNDEFINED, "undefined", compiler, env={"UBSAN_OPTIONS": "halt_on_error=0"})
    assert (found.verdict, found.cause, found.line) == ("crash", "undefined-behaviour", 2)
    assert found.culprit.function == "add_one" and "signed integer overflow" in found.message
    first_line = found.stderr.partition("\n")[0]  # all that UBSan prints by default
    assert found.signature == triaged(tmp_path, found.stderr).signature == triaged(tmp_path, first_line).signature


def test_triage_keeps_a_report_apart_from_a_later_crash(built, tmp_path):
    write(tmp_path / "case.py", f"{UNDEFINED}sanitized.make()\nsanitized.peek(16)\n")
    log = alone(tmp_path, built("address,undefined"), LD_PRELOAD=runtime("asan"))
    found = bindprobe.triage(write(tmp_path / "report.log", log))
    assert [each.cause for each in found] == ["undefined-behaviour", "buffer-overflow"]


def test_a_report_amid_a_flood_from_a_process_that_exits_with_0(run):
    text = f"""
        import os, subprocess, sys
        noise = "noise\\n" * 100_000
        sys.stderr.write(noise)
        subprocess.run([sys.executable, "-c", {UNDEFINED!r}], env=dict(os.environ, UBSAN_OPTIONS=""), check=True)
        sys.stderr.write(noise)
    """
    found = run(text, "undefined")
    assert (found.verdict, found.cause, found.exit_code, found.line) == ("crash", "undefined-behaviour", 0, None)


def test_a_report_from_a_child_whose_output_is_thrown_away(run):
    text = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {FREED!r}], stderr=subprocess.DEVNULL)\n"
    found = run(f"import sanitized\n{text}")
    assert (found.cause, found.culprit.function, found.line, found.freed_line) == ("use-after-free", "peek", 3, None)


def test_a_race_has_both_accesses_and_one_signature_in_either_order(run, tmp_path):
    found, reverse = run(RACE.format(0, 1), "thread"), run(RACE.format(1, 0), "thread", CLANG)
    assert (found.verdict, found.cause, found.line, reverse.line) == ("crash", "data-race", 5, 3)
    steps = [(event.what, event.line) for event in found.story]
    assert steps == [("written by thread T1", 3), ("read by the main thread", 5)]
    assert found.signature == reverse.signature == triaged(tmp_path, found.stderr).signature


@pytest.mark.slow
def test_a_test_under_pytests_capture(built, tmp_path):
    write(tmp_path / "test_it.py", "import sanitized\ndef test_it():\n    sanitized.add_one(2**31 - 1)\n")
    folder = built("address,undefined")
    variables = ["--env", f"PYTHONPATH={folder}", "--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    _, result = cli_json("run", "test_it.py::test_it", *variables, cwd=tmp_path)
    (found,) = result["outcomes"]
    assert (found["cause"], found["line"]) == ("undefined-behaviour", 3)


@pytest.mark.parametrize("is_preloaded", [False, True])
def test_the_guard_is_not_loaded_beside_a_sanitizer(run, is_preloaded):
    outcome = run(FREED, guard=True, env={"LD_PRELOAD": runtime("asan")} if is_preloaded else {})
    assert (outcome.verdict, outcome.message) == ("unchecked", NO_OTHER_ALLOCATOR)


def test_a_runtime_that_cannot_be_found_is_named(run):
    outcome = run(FREED, compiler=CLANG, env={"PATH": "/nowhere"})
    assert outcome.verdict == "unchecked" and "clang -print-file-name=libclang_rt.asan" in outcome.message


def test_a_runtime_that_is_exported_for_bindprobe_too(built, tmp_path):
    variables = {"PYTHONPATH": built("address"), "LD_PRELOAD": runtime("asan")}
    code, result = cli_json("run", write(tmp_path / "case.py", "import sanitized"), env=variables, preexec_fn=make_room)
    assert (code, result["outcomes"][0]["sanitizer"]) == (0, "address")


def test_a_limit_on_address_space_is_no_crash(built, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36))

    case = write(tmp_path / "case.py", FREED)
    code, result = cli_json("run", case, "--env", f"PYTHONPATH={built('address')}", preexec_fn=limit)
    assert code == 3 and "ulimit -v" in result["outcomes"][0]["message"]


def test_a_contained_fork_server(built, tmp_path):
    case = contained(Case(tmp_path / "case.py", variables={"PYTHONPATH": built("address")}))
    with ForkServer("", case) as server:
        outcomes = [server.run(text) for text in (FREED, "import sanitized", OVERFLOW)]
    assert [(each.cause, each.line) for each in outcomes] == [
        ("use-after-free", 4),
        (None, None),
        ("buffer-overflow", 3),
    ]


@pytest.mark.parametrize(
    ("sanitizer", "text", "unsanitized"), [("address", OVERFLOW, "unchecked"), ("undefined", UNDEFINED, "ok")]
)
def test_the_gate_does_not_trust_a_pass_without_the_sanitizer(run, built, tmp_path, sanitizer, text, unsanitized):
    bug = run(text, sanitizer)
    heading = {"title": "A bug", **writing.gate_keys(bug)}
    manifest = writing.manifest_text(heading, [writing.expectation(bug, Case(tmp_path / "case.py"))])
    write(tmp_path / "reproducer.toml", manifest)

    def gate(script, sanitizers):
        write(tmp_path / "repro.py", script)
        code, result = cli_json("replay", ".", "--current", "--env", f"PYTHONPATH={built(sanitizers)}", cwd=tmp_path)
        return code, result["outcomes"][0]

    code, outcome = gate(text, "null")  # a check that has no bearing on either bug
    assert (code == 0, outcome["verdict"]) == (unsanitized == "ok", unsanitized)
    assert f"-fsanitize={sanitizer}" in f"{outcome['message']} {outcome['notes']}"
    assert gate(text, sanitizer)[0] == 1
    assert gate("import sanitized\n", sanitizer)[0] == 0


@pytest.mark.wide
@pytest.mark.slow
def test_diagnose_explains_reduces_and_writes_a_reproducer_that_replays(built, tmp_path):
    write(tmp_path / "case.py", f"print('needless')\n{FREED}")
    options = ["--env", f"PYTHONPATH={built('address')}", "--output", "out", "--time", "600"]
    options += ["--env", f"LD_PRELOAD={runtime('asan')}"]  # which spares each run a false start
    _, result = cli_json("diagnose", "case.py", *options, cwd=tmp_path, preexec_fn=make_room)
    (found,) = result["outcomes"]
    assert found["explanation"]["kind"] == "freed-memory"
    assert "freed in `drop` at line 4" in found["explanation"]["text"]
    assert "needless" not in found["script"]["text"]
    steps = {step["name"]: step for step in result["steps"]}
    assert (steps["guard"]["state"], steps["doctor"]["result"]) == ("skipped", "no conflict")
    assert cli_json("replay", "out", cwd=tmp_path)[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sanitizer", "is_preloaded", "call", "words"),
    [
        ("address", True, "make() or sanitized.peek(16)", ["buffer overflow", "test_it.py:3", "1 failed, 1 passed"]),
        ("undefined", False, "add_one(2**31 - 1)", ["undefined behaviour", "test_it.py:3", "1 failed, 1 passed"]),
        ("address", False, "make()", ["LD_PRELOAD=", "1 error"]),
        ("thread", False, "make()", ["LD_PRELOAD=", "1 error"]),
    ],
)
def test_the_plugin(built, tmp_path, sanitizer, is_preloaded, call, words):
    write(tmp_path / "test_it.py", f"import sanitized\ndef test_bad():\n    sanitized.{call}\ndef test_good(): pass\n")
    variables = variables_for_pytest() | {"PYTHONPATH": built(sanitizer), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    variables |= {"LD_PRELOAD": runtime("asan")} if is_preloaded else {}
    command = [sys.executable, "-m", "pytest", "-p", "bindprobe.pytest_plugin", "--bindprobe"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, preexec_fn=make_room)
    assert all(word in done.stdout for word in words), done.stdout + done.stderr
    assert "Shadow byte" not in done.stdout and "LeakSanitizer" not in done.stderr


@pytest.mark.parametrize("offsets", [(0, 1, 2, 3), (0, 0, 0, 0)], ids=["ld", "lld"])
def test_only_a_second_mapping_of_a_library_is_a_stray(offsets):
    kinds = ("r--p", "r-xp", "r--p", "rw-p")
    loaded = [Mapping(10 + at, 11 + at, kinds[at], offsets[at], "/lib.so") for at in range(4)]
    below, above = Mapping(9, 10, "r--p", 0, "/lib.so"), Mapping(20, 21, "r--p", 5, "/lib.so")
    assert list(strays([below, *loaded, above, Mapping(30, 31, "r--p", 0, "/data")])) == [below, above]
