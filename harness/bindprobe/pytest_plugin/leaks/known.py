"""Recognising a leak that this process has measured already. One missing DECREF often shows in dozens of tests."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
import time
import tokenize
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import pytest

from bindprobe.checks.leaks.verdict import leak_at
from bindprobe.checks.target import native, origins
from bindprobe.identity.blame import culprit
from bindprobe.model.outcome import Frame, Outcome, Script
from bindprobe.pytest_plugin.leaks.screen import settle_and_refill
from bindprobe.sizes import in_bytes

_RECORDED_REPEATS = 8
_FEWEST_LOST = 0.5
"""Blocks a repeat. Stale pointers make some lost blocks seem kept."""
_RECORDS_NOTHING = 2**64 - 1


class KnownLeaks:
    def __init__(self) -> None:
        self._by_culprit: dict[Frame, tuple[str, Outcome]] = {}
        self._windows = 0

    def add(self, item: pytest.Item, outcome: Outcome) -> None:
        if outcome.culprit and outcome.culprit.kind == "native" and outcome.cause in ("native-heap", "python-heap"):
            self._by_culprit.setdefault(outcome.culprit, (item.nodeid, outcome))

    def find(self, item: pytest.Item, repeat: Callable[[], None]) -> Outcome | None:
        """A finding, if repeats lose blocks, to which nothing points, that were allocated where a known leak's were."""
        if not (self._by_culprit and item.path.suffix == ".py"):
            return None
        sites = self._lost_by(item, repeat)
        with tokenize.open(item.path) as file:
            script = Script(os.fspath(item.path), file.read())
        for site in sites:
            leak = leak_at(site, replace(next(iter(self._by_culprit.values()))[1], script=script))
            blamed = culprit(leak.frames)
            if blamed is None or blamed not in self._by_culprit or leak.per_call < _FEWEST_LOST:
                continue
            nodeid, known = self._by_culprit[blamed]
            size = in_bytes(round(leak.bytes_per_call or 0))
            return Outcome(
                known.verdict,
                cause=leak.meter,
                message=f"Each call loses {size} ({leak.what}), to which nothing points.",
                line=leak.line,
                allocated_line=leak.line,
                frames=leak.frames,
                culprit=blamed,
                signature=known.signature,
                bytes_per_call=leak.bytes_per_call,
                environment=known.environment,
                script=script,
                notes=(f"This test was not measured at length: it is the leak that was measured in {nodeid}.",),
                leaks=(leak,),
            )
        return None

    def _lost_by(self, item: pytest.Item, repeat: Callable[[], None]) -> list[origins.Site]:
        def call(count: int) -> float:
            start = time.thread_time()
            with _following_lines(item):
                for _ in range(count):
                    repeat()
            settle_and_refill()
            return time.thread_time() - start

        self._windows += 1  # which tells its records from those of earlier tests
        gc.freeze()
        try:
            return origins.RecordingWindow(call, _RECORDED_REPEATS, self._windows).heap_sites(only_lost=True)
        finally:
            native.meter.period, native.meter.smallest_recorded = 0, _RECORDS_NOTHING
            gc.unfreeze()


@contextmanager
def _following_lines(item: pytest.Item) -> Iterator[None]:
    tracer = sys.gettrace()  # such as coverage's, which has seen the first run
    native.library.bindprobe_follow(ctypes.py_object(os.fspath(item.path)), None)
    try:
        yield
    finally:
        sys.settrace(tracer)
