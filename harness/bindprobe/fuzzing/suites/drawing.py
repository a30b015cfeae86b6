"""Drawing programs with Hypothesis.

Only its generator is used. It tells failures apart by where they are raised, which is the same place for all of ours.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, configuration, given, seed, settings
from hypothesis import strategies as st

from bindprobe.files.temporary import TemporaryFolder
from bindprobe.fuzzing.suites.programs import Program

# After its first ten, Hypothesis mostly draws variations on one program, which meet the same bugs.
_BATCH = 10
_SETTINGS = settings(
    max_examples=_BATCH,
    phases=[Phase.generate],
    database=None,
    deadline=None,
    derandomize=False,
    suppress_health_check=list(HealthCheck),
    verbosity=Verbosity.quiet,
)


@contextmanager
def temporary_home() -> Iterator[None]:
    """Keep Hypothesis's caches out of the working directory."""
    with TemporaryFolder() as home:
        configuration.set_hypothesis_home_dir(home)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(None)


def programs(strategies: Sequence[st.SearchStrategy[Program]], first_seed: int) -> Iterator[Program]:
    """An endless stream, in which each strategy has an equal share."""
    for batch in itertools.count():
        for number, strategy in enumerate(strategies):
            yield from _batch(strategy, f"{first_seed}/{batch}/{number}")[1:]  # The first is always the simplest.


def _batch(strategy: st.SearchStrategy[Program], batch_seed: str) -> list[Program]:
    drawn: list[Program] = []

    @seed(batch_seed)
    @_SETTINGS
    @given(strategy)
    def keep(program: Program) -> None:
        drawn.append(program)

    keep()
    return drawn


def choice(*values: Any) -> st.SearchStrategy[Any]:
    return st.sampled_from(values)


def sometimes(*values: Any, one_in: int = 3) -> st.SearchStrategy[Any]:
    """One of the values, or more often None, which `record` leaves out."""
    return st.sampled_from([None] * (len(values) * (one_in - 1)) + list(values))


def record(do: str | None = None, /, **parts: st.SearchStrategy[Any]) -> st.SearchStrategy[Program]:
    drawn = st.tuples(st.just(do), *parts.values())
    return drawn.map(
        lambda row: {key: value for key, value in zip(["do", *parts], row, strict=True) if value is not None}
    )


def weighted(*choices: tuple[int, st.SearchStrategy[Any]]) -> st.SearchStrategy[Any]:
    return st.sampled_from([strategy for weight, strategy in choices for _ in range(weight)]).flatmap(lambda each: each)
