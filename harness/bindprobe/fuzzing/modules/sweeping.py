"""Which batches go to the sweep of a large API, and how far that has got. The calls are made in target/sweep.py."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from bindprobe.fuzzing.modules.worker import Records
from bindprobe.fuzzing.target.sweep import PLAUSIBLE, SweepOrder

_LARGE_API = 100
"""With fewer members, chance soon makes all the calls that a sweep would."""
_SHARE = 0.8
"""Of the effort, for as long as there is something to sweep."""
_DEATHS_OF_A_DEADLY_TYPE = 2
_GROWTH_TO_RESUME = 1.1
"""It goes on when this many times as many types can be made as when it last ended."""


class Sweeping:
    """One batch sweeps at a time. Nothing is saved, since the next search may be of another build."""

    def __init__(self) -> None:
        self._begun: list[tuple[str, int]] = []
        self._deaths: Counter[str] = Counter()
        self._types_at_end = -1
        self._spent = 0.0
        self._is_out = False

    def next_order(self, members: int, types: int, effort: float) -> SweepOrder | None:
        """None unless the next batch is to sweep."""
        has_work = members >= _LARGE_API and types > _GROWTH_TO_RESUME * self._types_at_end
        if self._is_out or not has_work or self._spent >= _SHARE * effort:
            return None
        self._is_out = True
        deadly = [key for key, deaths in self._deaths.items() if deaths >= _DEATHS_OF_A_DEADLY_TYPE]
        return SweepOrder(list(self._begun), deadly)

    def digest(self, records: Records, cost: float, *, has_died: bool) -> None:
        self._is_out = False
        self._spent += cost
        place, receiver = PLAUSIBLE, ""
        with suppress(TypeError, ValueError):  # A stray write can land in a record.
            for kind, value in records:
                if kind == "sweeping":
                    member, place, receiver = value
                    self._begun.append((str(member), int(place)))
                elif kind == "swept":
                    self._types_at_end = int(value)
        if has_died and receiver and place == PLAUSIBLE:
            self._deaths[receiver] += 1
