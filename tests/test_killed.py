"""SIGKILL at any moment leaves no process and no damage, and the next run clears what else it left.

The clock only chooses the moments: what is asserted must hold at every one. KILLS says how many there are.
"""

import os
import random
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from bindprobe.environments import cache
from bindprobe.files import outputs
from bindprobe.files.temporary import TemporaryFolder, clear_abandoned
from bindprobe.reproducers import manifest
from jobs import JOBS, prepare
from support import BINDPROBE, eventually, is_running, reproducer, write

KILLS = int(os.environ.get("KILLS", 2))


def files_of(project):
    """Bytecode is Python's own doing, and so is a JVM's report of the crash that it was having."""
    paths = (path for path in project.rglob("*") if path.is_file() and not path.match("__pycache__/*"))
    paths = (path for path in paths if not path.match("hs_err_pid*.log"))
    return {path: path.read_bytes() for path in paths if not path.is_relative_to(project / "out")}


def survivors(variables):
    """Every process of a run inherits its cache's name."""
    mark = variables["BINDPROBE_CACHE"]
    found = psutil.process_iter(["environ", "cmdline"])
    marked = (each for each in found if (each.info["environ"] or {}).get("BINDPROBE_CACHE") == mark)
    return [each.info["cmdline"] for each in marked if is_running(each.pid)]


def kill_after(seconds, command, home, variables, *, with_monitors):
    """Returns what it had printed."""
    with (home / "said").open("w") as said:
        process = subprocess.Popen(command, cwd=home / "project", env=variables, stdout=said, stderr=said)
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    if process.returncode is None:
        command = psutil.Process(process.pid)
        for victim in [command, *(command.children() if with_monitors else ())]:
            with suppress(psutil.NoSuchProcess):
                victim.kill()
    process.wait()
    with suppress(AssertionError):  # One look can miss a process, which shows no variables in the middle of an exec.
        eventually(lambda: not any(survivors(variables) for _ in range(2)))
    assert survivors(variables) == []
    return (home / "said").read_text()


@pytest.mark.slow
@pytest.mark.wide(but=[1])
@pytest.mark.parametrize("name", JOBS)
def test_a_killed_command(tmp_path, name):
    job, project, draw = JOBS[name], tmp_path / "project", random.Random(name)
    variables = prepare(job, tmp_path)
    before, mine = files_of(project), write(tmp_path / "tmp/bindprobe-0123456789abcdef/notes", "mine")

    def run_to_the_end():
        done = subprocess.run(job.command, cwd=project, env=variables, capture_output=True, text=True)
        assert "Traceback (most recent call last)" not in done.stderr and "Kept your" not in done.stderr
        assert sorted((tmp_path / "tmp").iterdir()) == [mine.parent]
        return done

    start = time.monotonic()
    done = run_to_the_end()
    seconds = time.monotonic() - start
    assert done.returncode == job.status, done.stdout + done.stderr
    for made in (project / "out", tmp_path / "cache"):
        shutil.rmtree(made, ignore_errors=True)

    for number in range(KILLS):  # One in each part of the run, since each may save work for the next.
        moment = seconds * (number + draw.random()) / KILLS
        said = kill_after(moment, job.command, tmp_path, variables, with_monitors=number % 2)
        assert not re.search("(?m)^Traceback", said)
        assert files_of(project) == before
        for folder in re.findall(r"New finding: .* \((.+)\)", said):
            assert all((project / folder / each).read_text() for each in ("finding.json", "repro.py"))
            assert manifest.load(project / folder).title

    done = run_to_the_end()
    is_known = name.startswith("fuzz") and done.returncode == 0 and any(project.glob("out/*/finding.json"))
    assert done.returncode == job.status or is_known, done.stdout + done.stderr
    assert files_of(project) == before and mine.exists()
    assert [*project.rglob(".bindprobe-*/"), *project.rglob("*.kept*"), *tmp_path.glob("cache/envs/*.draft-*")] == []


@pytest.mark.slow
@pytest.mark.wide
@pytest.mark.parametrize("line", ["run case.py", "replay bug"])
def test_a_killed_monitor_takes_its_case_along_and_is_no_finding(tmp_path, line):
    daemon = "import os, time\nos.fork() or os.setsid() or open(os.environ['READY'], 'w')\ntime.sleep(600)\n"
    write(tmp_path / "case.py", daemon)
    reproducer(tmp_path / "bug", '[[expect]]\nverdict = "crash"', daemon)
    variables = os.environ | {"BINDPROBE_CACHE": str(tmp_path / "cache"), "READY": str(tmp_path / "ready")}
    with subprocess.Popen([*BINDPROBE, *line.split()], cwd=tmp_path, env=variables) as process:
        eventually((tmp_path / "ready").exists)
        for monitor in psutil.Process(process.pid).children():
            monitor.kill()
    assert process.returncode == 3
    eventually(lambda: not survivors(variables))


@pytest.mark.slow
@pytest.mark.wide
def test_a_process_goes_on_after_a_killed_attach(tmp_path):
    (tmp_path / "project").mkdir()
    variables, draw = os.environ | {"BINDPROBE_CACHE": str(tmp_path / "cache")}, random.Random(1)
    echo = [sys.executable, "-uc", "while True: print(input())"]
    with subprocess.Popen(echo, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as target:
        try:
            command, start = [*BINDPROBE, "attach", str(target.pid)], time.monotonic()
            assert subprocess.run(command, env=variables, capture_output=True).returncode in (0, 1)
            seconds = time.monotonic() - start
            for number in range(KILLS):
                kill_after(draw.uniform(0, seconds), command, tmp_path, variables, with_monitors=number % 2)
                target.stdin.write(b"alive\n")
                assert target.stdout.readline() == b"alive\n"
        finally:
            target.kill()


@pytest.mark.parametrize("is_movable", [True, False])
def test_a_killed_build_is_cleared_by_the_next_build_of_anything(tmp_path, monkeypatch, is_movable):
    monkeypatch.setenv("BINDPROBE_CACHE", str(tmp_path))
    code = "from bindprobe.environments import cache\n"
    code += f"cache.obtain('slow', 'slow', lambda folder: input(f'{{folder}}\\n'), is_movable={is_movable})"
    with subprocess.Popen([sys.executable, "-uc", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        half_built = other.stdout.readline().strip()
        first = cache.obtain("first", "first", lambda folder: None)
        assert os.path.exists(half_built)
        other.kill()
    second = cache.obtain("second", "second", lambda folder: None)
    assert set(tmp_path.glob("envs/*/")) == {first, second}
    assert not any(entry.is_environment for entry in cache.entries())


def test_only_the_folders_of_the_dead_are_cleared(tmp_path):
    code = """if True:
        import os, pathlib, sys
        from bindprobe.files.temporary import TemporaryFolder
        folder = TemporaryFolder(pathlib.Path(sys.argv[1])).path
        (folder / "closed/inner").mkdir(parents=True)
        (folder / "link").symlink_to(sys.argv[2])
        (folder / "closed").chmod(0)
        print(folder, flush=True)
        input()
    """
    mine = write(tmp_path / ".bindprobe-0123456789abcdef/notes", "mine")
    command = [sys.executable, "-c", code, tmp_path, mine.parent]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        theirs = other.stdout.readline().strip()
        clear_abandoned(tmp_path)
        assert os.path.exists(theirs)
        other.kill()
    with TemporaryFolder(tmp_path) as ours:
        clear_abandoned(tmp_path)
        assert set(tmp_path.iterdir()) == {ours, mine.parent}
    os.symlink(mine.parent, theirs)
    clear_abandoned(tmp_path)
    assert mine.read_text() == "mine" and not ours.exists()


@pytest.mark.parametrize("renames", range(7))
def test_a_reproducer_that_was_cut_off_between_two_renames(tmp_path, monkeypatch, renames):
    """It is never half there with a manifest, and the next run does not take its pieces for the user's."""
    folder, names = tmp_path / "bug", ["data/table", "repro.py", "reproducer.toml"]

    def install(text):
        with outputs.draft_folder(folder) as draft:
            for name in names:
                write(draft / name, text)
            outputs.install(draft, folder, {}, ())

    def counted(real):
        return lambda *paths: real(*paths) if next(allowed, False) else sys.exit()

    install("old")
    allowed = iter([True] * renames)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "rename", counted(os.rename))
        patch.setattr(os, "replace", counted(os.replace))
        install("cut off")
    if (folder / "reproducer.toml").exists():
        assert len({(folder / name).read_text() for name in names}) == 1
    install("new")
    assert [(folder / name).read_text() for name in names] == ["new"] * 3 and not any(folder.glob("*.kept*"))
