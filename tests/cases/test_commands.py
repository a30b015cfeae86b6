"""Commands as cases."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bindprobe
from bindprobe import Case, Environment, UsageError, cases
from bindprobe.checks import Plain
from bindprobe.report.headlines import headline
from support import CRASH, cli, cli_json, write

MAIN = "import sys\nfrom . import reading\n\nreading.read(int(sys.argv[1]))\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    write(folder / "app/__init__.py", "")
    write(folder / "app/__main__.py", MAIN)
    write(folder / "app/reading.py", "import ctypes\ndef read(address):\n    ctypes.string_at(address)\n")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    return folder


def taken(command, **fields):
    return cases.accepted(Case(None, tuple(shlex.split(command)), **fields))


def shown(case):
    return cases.as_given(case, Plain().run(case))


def test_a_module_fails_at_its_own_line_and_the_rerun_line_works(project):
    outcome = shown(taken("python -m app 8"))
    assert (outcome.verdict, outcome.line, outcome.script.path) == ("crash", 4, str(project / "app/__main__.py"))
    assert outcome.rerun == "bindprobe run -- python -m app 8"
    assert not list(project.rglob("__pycache__"))
    _, again = cli_json(*shlex.split(outcome.rerun)[1:])
    assert again["outcomes"][0]["signature"] == outcome.signature


def test_a_command_that_runs_as_given_has_the_users_innermost_line_and_no_values_of_runpy(project):
    outcome = bindprobe.run(None, ["python", "-m", "app", "8"])
    assert headline(outcome).endswith("at reading.py:3") and "ctypes.string_at(address)" in outcome.script.text
    assert [frame.function for frame in outcome.frames if frame.variables] == ["string_at", "read"]


def test_flags_and_variables_reach_the_interpreter(project):
    code = "import os, sys; f = sys.flags; print(f.optimize, f.dev_mode, f.bytes_warning, os.getenv('A'), sys.argv[1:])"
    case = taken(f"env A=1 python3 -uOO -X dev -bb -c {shlex.quote(code)} -m x")
    assert case.variables == {"A": "1", "PYTHONOPTIMIZE": "2", "PYTHONDEVMODE": "1"}
    assert shown(case).stdout == "2 True 2 1 ['-m', 'x']\n"


def test_the_interpreter_and_the_console_script_that_a_command_names_are_used(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "other env"], check=True)
    python = project / "other env/bin/python"
    launcher = f"#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''\nimport sys\nprint(sys.prefix, sys.argv)\n"
    write(python.with_name("tool"), launcher).chmod(0o755)
    write(project / "main.py", "import sys\nprint(sys.prefix)\n")
    assert shown(taken("'other env/bin/python' main.py")).stdout == f"{project}/other env\n"
    case = taken("'other env/bin/tool' -v")
    assert case.environment == Environment(python=str(python))
    assert shown(case).stdout == f"{project}/other env ['tool', '-v']\n"


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("pytest -k read tests", "tests"),
        ("python -m pytest", "tests"),
        ("python -mapp", "module"),
        ("python app", "module"),
        ("python -W error main.py -c", "script"),
        ("./tool", "script"),
        ("sh run.sh", None),
        ("python --version", None),
        ("python -i main.py", None),
    ],
)
def test_a_command_that_starts_python_runs_under_the_worker(project, command, kind):
    write(project / "tool", f"#!/usr/bin/env python3\n{CRASH}").chmod(0o755)
    case = taken(command)
    assert (case.origin and case.origin.kind, case.source) == (kind, command)


@pytest.mark.parametrize("command", ["no-such-program", "absent/python3 main.py"])
def test_a_program_that_is_missing_is_refused(project, command):
    with pytest.raises(UsageError, match="There is no"):
        taken(command)


@pytest.mark.wide(but=[0])
@pytest.mark.slow
@pytest.mark.parametrize("command", ["python -m app 8", "sh run.sh"])
def test_the_reproducer_of_a_command_stands_alone(project, monkeypatch, command):
    write(project / "run.sh", 'python -m app "$(cat address.txt)"\n')
    write(project / "address.txt", "8")
    write(project / "private.txt", "nothing that the command reads")
    out = project.parent / "out"
    assert bindprobe.diagnose(None, out, command.split()).verdict == "crash"
    monkeypatch.chdir(out)
    shutil.rmtree(project)
    assert not (out / "reproducer/private.txt").exists()
    (replayed,) = bindprobe.replay(out / "reproducer")
    assert replayed.verdict == "crash" and replayed.expectation.holds


@pytest.mark.slow
@pytest.mark.parametrize("command", ["python -m app", "sh run.sh"])
def test_a_command_is_bisected(project, publish, command):
    publish("reader", {"1": "def read(): pass", "2": "import ctypes\ndef read(): ctypes.string_at(8)"})
    write(project / "app/__main__.py", "import reader\nreader.read()\n")
    write(project / "run.sh", "python -m app\n")
    found = bindprobe.bisect(None, "reader", command.split(), requirements=["reader==2"])
    assert found["first_bad"] == "2"


@pytest.mark.wide
def test_pythons_own_option_gets_the_way_to_give_it():
    done = cli("run", "-m", "app")
    assert done.returncode == 2
    assert "`-- python -m ...`" in done.stderr
