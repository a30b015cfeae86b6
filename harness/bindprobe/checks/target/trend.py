"""Whether a resource's growth lasts."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

_SLOWING = 0.75
_SUDDEN = 0.25
_FEWEST_CALLS = 8
_CHANCE_FALLS = 2


class Scale(NamedTuple):
    """What counts as a little and as a lot of one resource."""

    noise: float
    noise_per_call: float
    significant: float
    """Less growth than this is never a leak."""
    ceiling: float
    """Steady growth by this much is a leak without more ado, because going on would exhaust the resource."""
    calls_to_ceiling: int = _FEWEST_CALLS


class Trend:
    """Samples of one quantity. They are kept in arrays, so that they add to the reference count of no object."""

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        self.calls, self.values = array("q"), array("q")

    def add(self, calls: int, value: int) -> None:
        self.calls.append(calls)
        self.values.append(value)

    @property
    def span(self) -> int:
        return self.calls[-1] - self.calls[0]

    def _index_at(self, share: float) -> int:
        return bisect_right(self.calls, self.calls[0] + self.span * share) - 1

    def _low_at(self, share: float) -> tuple[int, int]:
        """The lower of the two latest samples at a share of the run. Buffers and other threads only ever add."""
        last = self._index_at(share)
        index = min(last, max(last - 1, 0), key=self.values.__getitem__)
        return self.calls[index], self.values[index]

    def _rate(self, start: float, end: float) -> float:
        (first_calls, first), (last_calls, last) = self._low_at(start), self._low_at(end)
        return (last - first) / max(last_calls - first_calls, 1)

    @property
    def per_call(self) -> float:
        return self._rate(1 / 4, 1)

    @property
    def typical_per_call(self) -> float:
        """A run tends to end just after a container has doubled, which `per_call` takes for twice the rate."""
        middle = sorted(self._rate(1 / 4, end) for end in (0.6, 0.7, 0.8, 0.9, 1))[2]
        return middle if self.per_call / 3 < middle < 0.9 * self.per_call else self.per_call

    def rise(self, since: float) -> int:
        """How far the present low lies above the high that had been reached at a share of the run."""
        last = self._index_at(since)
        return self._low_at(1)[1] - max(self.values[min(self._index_at(since / 2) + 1, last) : last + 1])

    @property
    def is_rising(self) -> bool:
        """For a dozen samples, in which one block that is freed by chance can outweigh all that a small leak adds."""
        falls = sum(after <= before for before, after in zip(self.values, self.values[1:]))
        return self.rise(1 / 2) > 0 or falls <= _CHANCE_FALLS

    def is_flat(self, since: float) -> bool:
        return self.rise(since) <= self.scale.noise + self.scale.noise_per_call * self.span

    @property
    def swing(self) -> int:
        """The deepest fall in the last 3/4 of the run, as when a list is pruned now and then. 0 if it is slight."""
        values = self.values[self._index_at(1 / 4) :]
        fall = max(high - value for high, value in zip(accumulate(values, max), values))
        return fall if fall >= self.scale.significant else 0

    def has_doubled(self, samples_ago: int) -> bool:
        """Whether one step made a third or more of all the growth, as when a container takes more room."""
        if len(self.values) < samples_ago + 2:
            return False
        before, after = self.values[-samples_ago - 2], self.values[-samples_ago - 1]
        return after - before >= max(self.scale.significant, (after - self.values[0]) / 3)

    @property
    def is_significant(self) -> bool:
        return self.rise(1 / 4) >= self.scale.significant

    @property
    def is_fading(self) -> bool:
        """Little growth of late, and ever less of it, as when a heap fragments."""
        return self.rise(1 / 8) < self.scale.significant and self._rate(1 / 2, 1) < self._rate(1 / 8, 1 / 2) / 2

    def has_stopped(self, is_late: bool, is_count: bool = False) -> bool:
        """Late in a run, a shorter flat stretch will do."""
        if self.has_doubled(samples_ago=0) and not self.is_flat(1 / 8):  # It takes two samples for that to show.
            return False
        if is_late and (self.is_flat(1 / 2) or not (self.is_significant or is_count or self.span < 1000)):
            return True
        if is_late and self.swing and self.rise(1 / 4) <= self.swing:
            return True
        return self.is_fading or (self.is_flat(1 / 8) and self.is_flat(1 / 2))

    @property
    def is_steady(self) -> bool:
        """Still growing, and about as fast as over the quarter of the run before the last half."""
        if self.span < _FEWEST_CALLS or self.is_flat(1 / 2) or self.rise(1 / 4) < 2 * self.swing:
            return False
        if self.values[-1] <= self.values[self._index_at(0.9)] and not self.has_doubled(samples_ago=1):
            return False
        earlier, later = self._rate(1 / 4, 1 / 2), self._rate(1 / 2, 1)
        return self.is_significant and later >= _SLOWING * earlier and earlier >= _SUDDEN * later

    @property
    def is_at_ceiling(self) -> bool:
        return self.span >= self.scale.calls_to_ceiling and self.per_call * self.span >= self.scale.ceiling
