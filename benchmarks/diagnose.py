"""A whole `diagnose` on the buried bugs of the `reduce` benchmark, once a first run has cached their environments."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.reduce import bugs
from benchmarks.timing import BINDPROBE, Ratio, seconds_of


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as scratch:
        for name, script, environment in bugs(Path(scratch)):
            command = [BINDPROBE, "diagnose", script, "-o", Path(scratch, name), *environment.flags()]
            seconds = [seconds_of(command, 1) for _ in range(2)][-1]
            seconds_of([BINDPROBE, "replay", Path(scratch, name)])
            yield Ratio(f"{name}, to the budget", seconds, 60, at_most=1)
