"""A full disk is an error that names its path. It is never a finding, and never a pass that was not earned."""

import functools
import subprocess
import sys

import pytest

from jobs import JOBS, prepare
from support import BINDPROBE, missing, write

_IN_A_NAMESPACE = ["unshare", "--map-root-user", "--mount"]
# The disk has a page of a file on it, since a size of nothing would mean no limit.
_MOUNT = 'mount -t tmpfs -o "size=$(($1 + 4))k" small "$2" && echo > "$2/.filler" && shift 2 && exec "$@"'


@functools.cache
def _can_mount():
    return not subprocess.run([*_IN_A_NAMESPACE, "true"], capture_output=True).returncode


def with_small_disk(folder, kilobytes, command, **options):
    if not _can_mount():
        missing("no mount namespace can be made")
    folder.mkdir(exist_ok=True)
    command = [*_IN_A_NAMESPACE, "sh", "-c", _MOUNT, "sh", str(kilobytes), folder, *command]
    return subprocess.run(command, capture_output=True, text=True, **options)


def assert_is_named(done, folder, statuses=(3,)):
    said = done.stdout + done.stderr
    assert done.returncode in statuses and "Traceback" not in said and "INTERNALERROR" not in said, said
    assert "No space left on device" in " ".join(said.split()) and str(folder) in said, said


_CATCHES = """
import bindprobe
for call in (bindprobe.ForkServer, lambda: bindprobe.run(None, ["true"])):
    try:
        call()
    except bindprobe.CannotCheck as error:
        print(isinstance(error, bindprobe.DiskFull))
"""


def test_a_caller_of_the_api_catches_a_full_disk_as_cannot_check(tmp_path):
    command = ["env", f"TMPDIR={tmp_path}", sys.executable, "-c", _CATCHES]
    done = with_small_disk(tmp_path, 4, command)
    assert done.stdout.split() == ["True", "True"], done.stderr


ROWS = [
    *((name, "tmp", 4) for name in JOBS if name not in ("pytest", "pytest-leaks")),
    *((name, "tmp", 300) for name in ("guard-all", "reduce-project")),
    *((name, "cache", room) for name in ("bisect-package", "bisect-repo", "fuzz") for room in (0, 60)),
    *((name, "project/out", 0) for name in JOBS if "out" in JOBS[name].line),
]


@pytest.mark.slow
@pytest.mark.wide(but=[0, 7])
@pytest.mark.parametrize(("name", "place", "kilobytes"), ROWS)
def test_a_command_on_a_full_disk(tmp_path, name, place, kilobytes):
    job = JOBS[name]
    variables = prepare(job, tmp_path)
    done = with_small_disk(tmp_path / place, kilobytes, job.command, cwd=tmp_path / "project", env=variables)
    named = "out" if place == "project/out" else tmp_path / place
    if (name, place) == ("core", "project/out"):  # The crash is real, and is shown without its core.
        assert_is_named(done, "Cannot write out/core", [1])
    else:  # The plugin has pytest's exit codes.
        assert_is_named(done, named, [{"pytest-guard": 4, "pytest-oom": 1}.get(name, 3)])


@pytest.mark.wide(but=[0])
@pytest.mark.parametrize(
    "code",
    [
        "file.truncate(2**22); mmap.mmap(file.fileno(), 0).write(bytes(2**22))",
        "with tempfile.TemporaryFile(dir='.') as gone: gone.write(bytes(2**22))",
        "import ctypes; ctypes.CDLL(None).posix_fallocate(file.fileno(), 0, 2**22) and sys.exit(os.strerror(28))",
    ],
)
def test_a_case_that_fills_its_own_disk(tmp_path, code):
    case = write(tmp_path / "case.py", f"import mmap, os, sys, tempfile\nfile = open('big', 'w+b')\n{code}")
    done = with_small_disk(tmp_path / "work", 1024, [*BINDPROBE, "run", case, "--cwd", tmp_path / "work"])
    assert_is_named(done, tmp_path / "work")


@pytest.mark.wide
def test_a_case_that_asks_for_the_error_is_judged(tmp_path):
    case = write(tmp_path / "case.py", "open('/dev/full', 'wb', 0).write(b'x')")
    assert subprocess.run([*BINDPROBE, "run", case], capture_output=True).returncode == 1


@pytest.mark.wide
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_results_that_cannot_be_printed(tmp_path, options):
    case, out = write(tmp_path / "case.py", "pass"), tmp_path / "out"
    command = ["sh", "-c", 'exec "$@" > "$0"', out / "results", *BINDPROBE, "run", case, *options]
    assert_is_named(with_small_disk(out, 0, command), out / "results")
    command[2] += " 2>&1"
    assert with_small_disk(out, 0, command).returncode == 3
