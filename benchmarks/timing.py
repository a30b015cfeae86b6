"""What every benchmark shares."""

from __future__ import annotations

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
BINDPROBE = str(Path(sys.executable).with_name("bindprobe"))
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


@dataclass(frozen=True)
class Ratio:
    """Our figure over the peer's, with the bound that it should keep."""

    what: str
    ours: float
    peer: float
    unit: str = "s"
    at_most: float | None = None
    at_least: float | None = None

    @property
    def value(self) -> float:
        return self.ours / self.peer

    @property
    def met(self) -> bool:
        return (self.at_least or 0) <= self.value <= (self.at_most or float("inf"))


def seconds_of(command: Sequence[object], exit_code: int | None = 0) -> float:
    """Wall time of a whole command, which must end as expected for the figure to mean anything."""
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, stdin=subprocess.DEVNULL)
    elapsed = time.perf_counter() - start
    if exit_code is not None and done.returncode != exit_code:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return elapsed


def cpu_seconds() -> float:
    """Used so far, by this process and by the descendants that have been waited for."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def cpu_seconds_of(command: Sequence[object], exit_code: int | None = 0) -> float:
    before = cpu_seconds()
    seconds_of(command, exit_code)
    return cpu_seconds() - before


@dataclass(frozen=True)
class Spent:
    """By a command and its descendants."""

    cpu_seconds: float
    megabytes: float
    """The peak of the largest process."""


def spent_by(command: Sequence[object], exit_code: int, folder: Path | None = None) -> Spent:
    words = list(map(str, command))
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != exit_code:
            output.seek(0)
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{output.read().decode()[-2000:]}")
    return Spent(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 10**6)


def need(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise RuntimeError(f"This benchmark needs {' and '.join(missing)}.")


def unpack_source(requirement: str, scratch: Path) -> Path:
    """The folder of a release's source distribution, in an empty `scratch`."""
    name = requirement.partition("==")[0]
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", name, requirement]
    subprocess.run(download, cwd=scratch, check=True, capture_output=True)
    shutil.unpack_archive(next(scratch.glob("*.tar.gz")), scratch, filter="data")
    return next(path for path in scratch.iterdir() if path.is_dir())


def compare(ours: Callable[[], float], peer: Callable[[], float], rounds: int = 5) -> tuple[float, float]:
    """The median of each measurement after one warm-up, taken in turns so that both meet the same noise."""
    pairs = [(ours(), peer()) for _ in range(rounds + 1)][1:]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def compare_with_slow(ours: Callable[[], float], peer: Callable[[], float]) -> tuple[float, float]:
    """The median of three after one warm-up, and one measurement of a peer that is slow enough to be steady."""
    return statistics.median([ours() for _ in range(4)][1:]), peer()
