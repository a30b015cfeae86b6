"""Handing out what a search starts from: its examples, its samples, and the pool that the corpus holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import TypeVar

from bindprobe.fuzzing.modules.examples import Examples
from bindprobe.fuzzing.modules.pool import Pool
from bindprobe.fuzzing.modules.worker import Records
from bindprobe.fuzzing.target.batch import BatchOrder

T = TypeVar("T")

_SAMPLES_FOR_A_BATCH, _LITERALS_FOR_A_BATCH = 24, 500
_PROGRAMS_FOR_A_BATCH, _BYTES_FOR_A_BATCH = 1000, 4 * 2**20
_SEEDING_BATCHES_IN = 3
"""All but one batch in this many may run seeds, so that a slow test suite cannot take the whole search."""


class Seeding:
    """One batch at a time has seeds. Those that it did not get to go to a later one."""

    def __init__(self, examples: Examples, pool: Pool) -> None:
        self._examples, self._pool = examples, pool
        self._examples_run = self._batches = 0
        self._is_out = False

    def added_to(self, order: BatchOrder, *, is_guarded: bool) -> BatchOrder:
        """The guard is slow, and will get the pooled programs that come of the seeds."""
        examples, turn = self._examples, self._batches
        self._batches += 1
        order = order._replace(
            literals=_in_turn(examples.literals, _LITERALS_FOR_A_BATCH, turn),
            samples=_in_turn(examples.samples, _SAMPLES_FOR_A_BATCH, turn),
        )
        if self._is_out or is_guarded or self._batches % _SEEDING_BATCHES_IN == 0:
            return order
        unproven = [] if order.sweep else self._pool.unproven  # Only their blocks can prove them, and it sees none.
        order = order._replace(
            examples=_that_fit(examples.programs[self._examples_run :][:_PROGRAMS_FOR_A_BATCH]),
            from_user=examples.from_user - self._examples_run,
            unproven=_that_fit(each.for_a_fork() for each in unproven[:_PROGRAMS_FOR_A_BATCH]),
        )
        self._is_out = bool(order.examples or order.unproven)
        return order

    def digest(self, order: BatchOrder, records: Records) -> int:
        """Gives the number of seeds that the batch began."""
        if not (order.examples or order.unproven):
            return 0
        begun = Counter(kind for kind, _ in records)
        self._is_out = False
        self._examples_run += begun["example"]
        del self._pool.unproven[: begun["unproven"]]
        return begun["example"] + begun["unproven"]


def _in_turn(items: list[T], count: int, turn: int) -> list[T]:
    if len(items) <= count:
        return items
    return [items[(turn * count + place) % len(items)] for place in range(count)]


def _that_fit(programs: Iterable[T]) -> list[T]:
    """At least one."""
    programs = list(programs)
    sizes = accumulate((len(repr(each)) for each in programs), initial=0)
    return [each for each, before in zip(programs, sizes, strict=False) if before < _BYTES_FOR_A_BATCH]
