"""A few repeats, to tell the tests that leave nothing behind from those that need the long measurement."""

from __future__ import annotations

import gc
from collections.abc import Callable
from itertools import pairwise

from bindprobe.checks.target.meters import Meter, settle, standard_meters
from bindprobe.pytest_plugin.leaks import type_cache
from bindprobe.pytest_plugin.leaks.references import References

_QUIET_REPEATS = 3
"""So many in a row in which nothing grows clear a test. Failing that, the last half of `_MOST_REPEATS` must be flat."""
_MOST_REPEATS = 12
_JITTER = {"mappings": 2048, "resident-memory": 2048}
"""Bytes a repeat. These meters move with the heap's own overhead, and a leak in them is of whole pages."""
_SHARE_OF_CEILING = 1 / 4


def is_suspect(repeat: Callable[[], None], references: References, memory_limit: int | None) -> bool:
    meters = standard_meters(memory_limit)
    gc.freeze()  # which makes each collection cheap
    try:
        settle_and_refill()
        _sample(meters, references, 0)
        for count in range(1, _MOST_REPEATS + 1):
            for meter in meters:
                meter.resume()
            repeat()
            settle_and_refill()
            for meter in meters:
                meter.suspend()
            _sample(meters, references, count)
            if count < _QUIET_REPEATS:
                continue
            if not (any(map(_has_grown_lately, meters)) or references.drift(_QUIET_REPEATS)):
                return False
            if references.are_being_lost or any(map(_is_running_out, meters)):
                return True  # The tests that follow need this process.
        return any(map(_is_still_rising, meters)) or references.drift(_MOST_REPEATS // 2)
    finally:
        gc.unfreeze()


def settle_and_refill() -> None:
    settle()
    type_cache.refill()


def _sample(meters: list[Meter], references: References, count: int) -> None:
    references.sample()
    for meter in meters:
        meter.trend.add(count, meter.value())


def _grew(meter: Meter, repeats: int) -> list[bool]:
    """For each of the last few repeats."""
    values = meter.trend.values[-repeats - 1 :]
    return [after - before > _JITTER.get(meter.name, 0) for before, after in pairwise(values)]


def _has_grown_lately(meter: Meter) -> bool:
    return any(_grew(meter, _QUIET_REPEATS))


def _is_still_rising(meter: Meter) -> bool:
    if meter.name in _JITTER:  # A heap that fragments, or a thread's new arena, makes them rise now and then.
        return all(_grew(meter, _MOST_REPEATS // 2))
    return meter.trend.is_rising


def _is_running_out(meter: Meter) -> bool:
    growth = meter.value() - meter.trend.values[0]
    return all(_grew(meter, _QUIET_REPEATS)) and growth >= meter.trend.scale.ceiling * _SHARE_OF_CEILING
