import json
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

import bindprobe
from bindprobe.cli import COMMANDS
from support import BINDPROBE, CRASH, ROOT, cli, cli_json, write

CONTRACT = """verdict source signal cause exception message line allocated_line freed_line frames culprit signature
    runs failures stdout stderr bytes_per_call"""


def test_json_keeps_the_contract(script):
    path = script("print(sys.argv[1:], os.environ['A'], os.getcwd())\nlib.write_null()")
    code, document = cli_json("run", path, "--env", "A=b=c", "--cwd", "/", "--repeat", "2", "--", "--json", "--")
    (outcome,) = document["outcomes"]
    assert (code, document["schema"], document["command"]) == (1, 1, "run")
    assert set(outcome) >= set(CONTRACT.split())
    assert set(outcome["culprit"]) >= {"kind", "function", "library", "file", "line", "offset"}
    assert (outcome["source"], outcome["stdout"]) == (str(path), "['--json', '--'] b=c /\n")
    assert (outcome["runs"], outcome["failures"], outcome["freed_line"]) == (2, 2, None)


def test_the_terminal_says_what_died_where_and_what_to_try(script):
    path = script("print('[bold]\\x1b]0;title\\x07')\nlib.throw_range()", "it's here.py")
    shown = cli("run", path).stdout
    assert f"The script crashes with an uncaught std::out_of_range (SIGABRT) in throw_range, at {path}:3." in shown
    for part in ("no layer named fc7", ">    3 | lib.throw_range()", "> native throw_range", "What to try next"):
        assert part in shown
    assert "| [bold]\\x1b]0;title\\x07" in shown
    assert "\x1b" not in shown
    assert shlex.split(shown.splitlines()[-1]) == ["bindprobe", "run", str(path)]


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_reader_that_leaves_early_changes_nothing(tmp_path, options):
    command = [*BINDPROBE, "run", write(tmp_path / "case.py", "print('x')"), "--report", tmp_path, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (process.returncode, (tmp_path / "index.html").exists()) == (0, True)


def test_a_command_follows_the_dashes():
    assert cli("run", "--", "true").returncode == 0
    assert cli_json("run", "--", sys.executable, "-c", CRASH)[1]["outcomes"][0]["signal"] == "SIGSEGV"


def test_a_terminal_without_unicode_still_gets_the_diagnosis(script):
    done = cli("run", script("os.write(1, 'é'.encode())\nlib.ping(0)"), env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "stack overflow" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a script"),
        (["case.py", "extra"], "after `--`"),
        (["gone.py"], "Cannot read gone.py"),
        (["."], "is a folder"),
        (["/bin/sh"], "run -- COMMAND"),
        (["/dev/zero"], "limit of 8 MiB"),
        (["--", "no-such-program"], "Cannot run no-such-program"),
        (["case.py", "--memory", "lots"], "500MB"),
        (["case.py", "--memory", "500"], "unit"),
        (["case.py", "--timeout", "0"], "timeout"),
        (["case.py", "--timeout", "nan"], "timeout"),
        (["case.py", "--repeat", "0"], "--repeat must be"),
        (["case.py", "--env", "NAME"], "NAME=VALUE"),
        (["case.py", "--cwd", "gone"], "not a folder"),
        (["case.py", "--with", "a b"], "not a requirement"),
        (["case.py", "--with", "gone.whl"], "gone.whl"),
        (["case.py", "--python", "2.7"], "too old"),
        (["case.py", "--report", "case.py"], "not a folder"),
    ],
)
def test_bad_input_gets_a_clear_error(tmp_path, arguments, words):
    write(tmp_path / "case.py", "pass")
    done = cli("run", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("command", ["reduce case.py -o out", "diagnose case.py -o out", "fuzz json"])
def test_bad_limits_are_refused_alike_before_anything_runs(tmp_path, command):
    write(tmp_path / "case.py", "pass")
    done = cli(*command.split(), "-j", "0", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "Error: -j (--jobs) must be from 1 to 256, not 0.\n")


@pytest.mark.parametrize(
    "call",
    [
        lambda out: bindprobe.reduce("case.py", out),
        lambda out: bindprobe.diagnose("case.py", out),
        lambda out: bindprobe.oom("case.py", output=out),
        lambda out: bindprobe.fuzz("json", corpus=out),
    ],
    ids=["reduce", "diagnose", "oom", "fuzz"],
)
def test_the_api_too_refuses_an_output_that_cannot_be_written_before_anything_runs(tmp_path, call):
    with pytest.raises(bindprobe.UsageError, match="taken is not a folder"):
        call(write(tmp_path / "taken", "") / "out")


def run_main(prelude, *arguments):
    code = f"import atexit, sys\n{prelude}\nfrom bindprobe.cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def imported_by(*arguments):
    done = run_main("atexit.register(lambda: print(*sys.modules, file=sys.stderr))", *arguments)
    return set(done.stderr.split())


def test_help_imports_neither_numpy_nor_hypothesis():
    assert imported_by("--help") & {"click", "numpy", "hypothesis"} == {"click"}


def test_help_groups_every_command_by_its_job():
    sections = re.findall(r"(?m)^(\w[\w ]+):\n((?:  .*\n)+)", cli("--help", env={"COLUMNS": "80"}).stdout)
    jobs = {job: re.findall(r"(?m)^  (\w+) ", rows) for job, rows in sections if job != "Options"}
    assert jobs["Find the cause"] == ["diagnose", "reduce", "bisect"]
    assert [name for names in jobs.values() for name in names] == list(COMMANDS)
    assert not any("..." in rows for _, rows in sections)


def test_the_library_under_test_stays_out_of_the_supervisor(tmp_path):
    path = write(tmp_path / "case.py", f"import multiprocessing, sqlite3\n{CRASH}")
    assert imported_by("run", path) & {"click", "sqlite3", "faulthandler"} == {"click"}


def test_another_system_is_told_plainly(tmp_path):
    pretend = (
        "import click, rich.console\nsys.platform = 'darwin'\nsys.modules['pystack'] = sys.modules['fcntl'] = None"
    )
    done = run_main(pretend, "run", write(tmp_path / "case.py", "pass"), "--json")
    (outcome,) = json.loads(done.stdout)["outcomes"]
    assert (done.returncode, outcome["verdict"], "needs Linux" in outcome["message"]) == (3, "unchecked", True)


def test_hints_advise_only_commands_that_exist():
    hints = tomllib.loads((ROOT / "harness/bindprobe/diagnosis/hints.toml").read_text())["hint"]
    assert {name for hint in hints for name in re.findall(r"`bindprobe (\w+)", hint["text"])} <= set(COMMANDS)


def test_input_that_the_case_will_not_get_is_pointed_out(tmp_path):
    script = write(tmp_path / "case.py", "import sys\nsys.stdin.read()")
    with write(tmp_path / "input.txt", "data").open() as data:
        assert "standard input is empty" in cli("run", script, stdin=data).stderr
    assert not cli("run", script, input="").stderr
