"""`reduce` and `diagnose` on a project: its modules become one script, and the result stands alone."""

import json
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import bindprobe
from bindprobe.model.case import Case
from bindprobe.reduction.project.bundle import Bundle
from support import cli, need, write

DIES = "ctypes.string_at(8)"


def write_app(folder):
    write(folder / "app/__init__.py", "from .loading import load\nLIMIT = 3")
    write(
        folder / "app/loading.py",
        """
        import glob, json, os
        from . import checks
        def load():
            for path in sorted(glob.glob(os.path.join(os.path.dirname(__file__), "..", "data", "*.json"))):
                for record in json.load(open(path))["records"]:
                    checks.load(record)
        """,
    )
    write(folder / "app/checks.py", "import ctypes\ndef load(record):\n    ctypes.string_at(record.get('at', b''), 1)")
    write(folder / "app/unused.py", "secret = 1")
    for name in "abc":
        records = [{"id": number, "name": "private"} for number in range(200)]
        if name == "b":
            records[77]["at"] = 8
        write(folder / f"data/{name}.json", json.dumps({"records": records}))


def dies_alone(path, project):
    """Runs a result with plain Python, once the project is gone."""
    shutil.rmtree(project)
    project.mkdir()
    script = path / "repro.py" if path.is_dir() else path
    return subprocess.run([sys.executable, script], cwd=script.parent).returncode == -signal.SIGSEGV


@pytest.mark.wide
@pytest.mark.slow
def test_a_package_that_globs_its_data_is_diagnosed_to_one_script(project, state_of, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    write_app(project)
    write(project / "main.py", "import app\nopen('log.txt', 'w').write('started')\napp.load()")
    before, bug = state_of(project), project.with_name("bug")
    assert "Reproducer, done" in cli("diagnose", "main.py", "-o", bug, "-j", "1", "--time", "3000").stdout
    assert state_of(project) == before
    assert sorted(path.name for path in (bug / "reproducer").glob("[!.]*")) == ["repro.py", "reproducer.toml"]
    text = (bug / "reproducer/repro.py").read_text()
    assert text.count("\n") <= 3 and "private" not in text
    assert dies_alone(bug / "reproducer", project) and cli("replay", bug, cwd=bug).returncode == 0


@pytest.mark.slow
def test_without_time_to_reduce_the_reproducer_has_all_that_was_opened(project, monkeypatch):
    monkeypatch.setattr("bindprobe.diagnosis.diagnoser.EXPERIMENTS", ())
    write_app(project / "src")
    write(project / "bin/main.py", f"import sys, app\nopen(sys.argv[1]); open({str(project / 'a.cfg')!r})\napp.load()")
    arguments = [write(project / "b.cfg", "b"), write(project / "a.cfg", "a")][:1]
    bug = project.with_name("bug")
    bindprobe.diagnose("bin/main.py", bug, arguments, env={"PYTHONPATH": str(project / "src")})
    names = {path.name for path in (bug / "reproducer").rglob("*")}
    assert {"a.cfg", "b.cfg", "loading.py", "b.json"} <= names and not {"unused.py", "c.json"} & names
    assert "`a.cfg`: all its 1 bytes" in (bug / "report.md").read_text()
    assert dies_alone(bug / "reproducer", project) and cli("replay", bug, cwd=bug).returncode == 0


def test_a_reproducer_cannot_pass_by_reading_the_original(project, monkeypatch):
    monkeypatch.setattr("bindprobe.diagnosis.diagnoser.EXPERIMENTS", ())
    path = str(write(project / "in.txt", "8"))
    write(project / "main.py", f"import ctypes\nctypes.string_at(int(open({path[::-1]!r}[::-1]).read()))")
    bindprobe.diagnose("main.py", bug := project.with_name("bug"))
    assert "does not hold when replayed" in (bug / "report.md").read_text()


@pytest.mark.slow
def test_what_native_code_reads_is_shrunk_and_the_users_library_comes_along(project):
    source = """
        #define _GNU_SOURCE
        #include <stdio.h>
        #include <string.h>
        int parse(char *path) {
            static char data[20000];
            FILE *file = fopen(path, "rb");
            size_t size = file ? fread(data, 1, sizeof data, file) : 0;
            return memmem(data, size, "\\xff\\xfe" "fifteen bytes", 15) ? *(volatile int *)8 : 0;
        }
    """
    subprocess.run([need("gcc"), "-shared", "-fPIC", write(project / "own.c", source), "-o", "libown.so"], check=True)
    noise = random.Random(1).randbytes(12_000)
    (project / "input.bin").write_bytes(noise[:5003] + b"\xff\xfefifteen bytes" + noise[5003:])
    write(project / "main.py", "import ctypes\nctypes.CDLL('./libown.so').parse(b'input.bin')")
    write((out := project.with_name("out")) / "input.bin", "mine")
    bindprobe.reduce("main.py", out, jobs=1)
    assert (out / "input.bin").read_bytes() == b"\xff\xfefifteen bytes"
    assert (out / "input.kept.bin").read_text() == "mine"
    assert dies_alone(out, project) and cli("replay", out, cwd=out).returncode == 0


@pytest.mark.slow
def test_an_editable_install_is_the_users_and_the_environment_is_not(project):
    write_app(library := project.with_name("library"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    (site,) = project.glob("env/lib/python*/site-packages")
    write(site / "app.pth", f"{library}\n")
    write(site / "installed.py", "def call(function): function()")
    write(project / "main.py", "import app, installed\ninstalled.call(app.load)")
    outcome = bindprobe.reduce("main.py", out := project.with_name("out"), python="env", jobs=1)
    assert outcome.signal == "SIGSEGV" and "app" not in out.read_text() and "def call" not in out.read_text()
    shutil.rmtree(library)
    assert bindprobe.run(out, python="env").signal == "SIGSEGV"


@pytest.mark.wide
@pytest.mark.slow
def test_a_module_that_a_child_process_runs_is_reduced_in_its_own_file(project):
    write(project / "child.py", f"import ctypes, json\nspare = json.dumps([1])\n{DIES}")
    write(project / "main.py", "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'])")
    bindprobe.reduce("main.py", out := project.with_name("out"), jobs=1)
    assert "spare" not in (out / "child.py").read_text()
    assert [each.expectation.holds for each in bindprobe.replay(out)] == [True]


@pytest.mark.wide
def test_the_limit_counts_only_what_is_opened(project):
    with (project / "huge.bin").open("wb") as file:
        file.truncate(2**33)
    write(project / "main.py", f"import ctypes\nopen('huge.bin')\n{DIES}")
    for command in ("reduce", "diagnose"):
        done = cli(command, "main.py", "-o", project.with_name("out"))
        assert done.returncode == 2 and "256 MiB" in done.stderr and not project.with_name("out").exists()
    write(project / "main.py", f"import ctypes\n{DIES}")
    assert bindprobe.reduce("main.py", project.with_name("out"), jobs=1).signal == "SIGSEGV"


def test_an_input_is_not_replaced_by_the_result(project):
    write(project / "helper.py", f"import ctypes\n{DIES}")
    with pytest.raises(bindprobe.UsageError, match="never changed"):
        bindprobe.reduce(write(project / "main.py", "import helper"), "helper.py")


@pytest.mark.slow
def test_a_crash_in_a_spawned_worker_keeps_what_the_worker_does(project):
    text = f"import ctypes, multiprocessing\ndef work(): {DIES}\nif __name__ == '__main__':\n"
    text += "    child = multiprocessing.get_context('spawn').Process(target=work); child.start(); child.join()"
    bindprobe.reduce(write(project / "main.py", text), out := project.with_name("out.py"), jobs=1)
    (project / "main.py").unlink()
    assert bindprobe.run(out).signal == "SIGSEGV"


def test_the_python_files_of_a_compiled_package_are_told_from_the_users_own():
    files = dict.fromkeys(["src/tiny/__init__.py", "src/tiny/_c.so", "src/tiny/util.py", "src/app/__init__.py"], b"")
    bundle = Bundle("", files, Case(), Path(), ".", None)
    assert list(filter(bundle.is_of_a_binding, bundle.modules)) == ["src/tiny/__init__.py", "src/tiny/util.py"]
