"""The whole run of the language-model example on the reference engine, beside real MXNet."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchmarks.timing import BINDPROBE, ROOT, Ratio, compare, seconds_of


def measure() -> Iterator[Ratio]:
    run = [BINDPROBE, "run", ROOT / "examples/lstm_bucketing.py"]
    engine, real = [*run, "--reference"], [*run, "--with", "mxnet==1.9.1", "--with", "numpy<1.24", "--python", "3.11"]
    yield Ratio(
        "lstm_bucketing.py, to MXNet", *compare(partial(seconds_of, engine), partial(seconds_of, real)), at_most=1
    )
