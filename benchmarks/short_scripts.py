"""`reduce` on a 136-line training script with random data: how short the result is, and how surely it fails."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import BINDPROBE, ROOT, Ratio, seconds_of
from bindprobe.environments.python import interpreter
from bindprobe.reproducers import plan

SCRIPT = ROOT / "benchmarks/scripts/unnamed_layer.py"
RUNS = 20


def measure() -> Iterator[Ratio]:
    environment = plan.replays([ROOT / "reproducers/mxnet-unnamed-layer"])[0].case.environment
    python = interpreter(environment)
    with tempfile.TemporaryDirectory() as scratch:
        ours = seconds_of([BINDPROBE, "reduce", SCRIPT, "-o", scratch, *environment.flags()])
        short = Path(scratch, "repro.py")  # It may have saved values beside it.
        runs = (subprocess.run([python, short], cwd=scratch, capture_output=True) for _ in range(RUNS))
        aborts = sum(run.returncode < 0 for run in runs)
        lines, before = (each.read_text().count("\n") for each in (short, SCRIPT))
    yield Ratio("lines, to the original's", lines, before, "lines", at_most=0.12)
    yield Ratio("plain runs of the result that abort", aborts, RUNS, "runs", at_least=1)
    yield Ratio("time, to a plain run", ours, seconds_of([python, SCRIPT], None))
