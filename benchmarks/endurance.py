"""What a long run holds near its end, beside what it held early on."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil

from benchmarks.timing import BINDPROBE, Ratio

FORKED, FRESH = 100_000, 2_000
UNITS = ("MB", "descriptors", "processes", "kB of temporary files")
CRASH = "import ctypes; ctypes.string_at(8)"
SERVED = f"""
import bindprobe
with bindprobe.ForkServer("import ctypes") as server:
    assert all(server.run({CRASH!r}).verdict == "crash" for _ in range({FORKED}))
"""


def growth(what: str, command: Sequence[str | Path], exit_code: int) -> Iterator[Ratio]:
    """Of the whole process tree: the last tenth of the run to its second. Lower quartiles leave out passing cases."""
    samples = []
    with (
        tempfile.TemporaryDirectory() as temporary,
        subprocess.Popen(["env", f"TMPDIR={temporary}", *command], stdout=DEVNULL, stderr=DEVNULL) as running,
    ):
        while running.poll() is None:
            with suppress(psutil.Error, FileNotFoundError):
                family = [top := psutil.Process(running.pid), *top.children(recursive=True)]
                megabytes = sum(each.memory_info().rss for each in family) / 1e6
                on_disk = sum(path.lstat().st_size for path in Path(temporary).rglob("*"))
                samples.append((megabytes, sum(each.num_fds() for each in family), len(family), on_disk / 1e3))
            time.sleep(1)
    if running.returncode != exit_code:
        raise RuntimeError(f"{command} exited with {running.returncode}.")
    tenth = len(samples) // 10
    for unit, series in zip(UNITS, zip(*samples, strict=True), strict=True):
        early, late = (statistics.quantiles(part)[0] for part in (series[tenth : 2 * tenth], series[-tenth:]))
        yield Ratio(f"{what}, late to early", late, early, unit, at_most=1.1)


def measure() -> Iterator[Ratio]:
    yield from growth(f"{FORKED:,} crashes in a fork server", [sys.executable, "-c", SERVED], 0)
    with tempfile.TemporaryDirectory() as scratch:
        (script := Path(scratch, "case.py")).write_text(CRASH)
        yield from growth(f"{FRESH:,} crashes in fresh processes", [BINDPROBE, "run", script, f"--repeat={FRESH}"], 1)
