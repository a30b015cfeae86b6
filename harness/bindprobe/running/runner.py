"""Running a case under a check, as often as a search needs: quickly, or in a fresh process.

A quick run is a fork of a process that has already done the imports, or a thread in a warm JVM. It can differ from a
real run, so a search tries its candidates quickly and confirms what it reports with a fresh run:

    with Runner(case, check, setup="import ctypes") as runner:
        if runner.quick(text).verdict is Verdict.CRASH:
            outcome = runner.fresh(text)

To run code that nobody has read, give it a case that is `contained`.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from bindprobe.model.case import Case
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.supervisor import run_case

if TYPE_CHECKING:
    from bindprobe.running.forkserver import ForkServer

T = TypeVar("T")

MAX_TRIES = 60
_RISK_OF_A_MISS = 0.02


@dataclass(frozen=True, slots=True)
class Side:
    """One of the processes that a check needs. A comparison has two sides, and most checks one."""

    case: Case
    run: Callable[[], Outcome]
    """May be called again. Different sides may run at the same time, in different threads."""
    is_fresh: bool = True


class Runnable(Protocol):
    """What the runner needs of a check."""

    def sides(self, case: Case) -> Sequence[Case]:
        """The case as each side runs it, with instruments that no other run shares."""

    def judge(self, sides: Sequence[Side]) -> Outcome:
        """Run the sides, and say what they showed."""


class Runner:
    """Runs one case, or other texts in the place of its script. Each thread needs a runner of its own.

    `setup` is the code that quick runs share, typically imports. Without it, they are fresh runs too. Wherever a text
    is taken, several may be given, one for each side; a side that has none gets the first.
    """

    def __init__(self, case: Case, check: Runnable, setup: str | Sequence[str] | None = None) -> None:
        self.case, self.check = case, check
        self.runs = 0
        self._setup, self._can_fork = setup, getattr(check, "can_fork", True)
        self._servers: list[tuple[Case, ForkServer]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Get ready for quick runs now, and not at the first. Raises CannotCheck, such as SetupFailed."""
        from bindprobe.running.forkserver import ForkServer  # A single fresh run should not wait for this import.

        if self._servers or self._setup is None or not self._can_fork:
            return
        setups = [self._setup] if isinstance(self._setup, str) else self._setup
        try:
            for side, setup in _paired(self.check.sides(self.case), setups):
                self._servers.append((side, ForkServer(setup, side)))
        except BaseException:
            self.close()
            raise

    def restart(self, setup: str | Sequence[str] | None) -> None:
        """Use another set-up from the next quick run on."""
        self.close()
        self._setup = setup

    def close(self) -> None:
        """End the processes that quick runs use. Fresh runs leave nothing to close."""
        while self._servers:
            self._servers.pop()[1].close()

    def fresh(self, *texts: str, seconds: float = math.inf) -> Outcome:
        """One run in a new process. It ends after `seconds` or at the case's own time limit, whichever is sooner.

        Time that a busy machine takes from the case counts towards neither, until the case's `deadline`.
        """
        cases = self.check.sides(replace(self.case, timeout=min(seconds, self.case.timeout)))
        if texts:
            cases = [replace(case, text=text) for case, text in _paired(cases, texts)]
        self.runs += 1
        return self.check.judge([Side(case, partial(run_case, case)) for case in cases])

    def quick(
        self, *texts: str, seconds: float = math.inf, hooks: Sequence[tuple[str, dict[str, object]]] = ()
    ) -> Outcome:
        """One run after the set-up. `hooks` do work of their own, so with them `seconds` may pass the case's limit."""
        if self._setup is None or not self._can_fork:
            return self.fresh(*texts, seconds=seconds)
        self.start()
        if not hooks or seconds == math.inf:
            seconds = min(seconds, self.case.timeout)
        deadline = self.case.deadline
        sides = [
            Side(case, partial(server.run, text, timeout=seconds, hooks=hooks, deadline=deadline), is_fresh=False)
            for (case, server), text in _paired(self._servers, texts)
        ]
        self.runs += 1
        return self.check.judge(sides)

    def repeat(self, runs: int, seconds: float = math.inf) -> Iterator[Outcome]:
        """Up to `runs` fresh runs, for as long as the caller asks. After the first, none starts past `seconds`."""
        deadline = time.monotonic() + seconds
        for _ in range(runs):
            yield self.fresh()
            if time.monotonic() >= deadline:
                return

    def until_failure(self, runs: int, seconds: float = math.inf) -> Outcome:
        """Repeat until a run does not pass. Returns the last outcome, with the number of runs that were judged."""
        judged = 0
        for outcome in self.repeat(runs, seconds):
            if outcome.verdict is not Verdict.UNCHECKED:
                judged += 1
            if outcome.verdict is not Verdict.OK:
                break
        return replace(outcome, runs=judged)


def runs_to_rule_out(failures: int, runs: int) -> int:
    """How many runs must pass before a bug that showed in `failures` of `runs` can be said to have gone."""
    if failures >= runs:
        return 1
    rate = max(failures, 1) / (runs + 1)
    return min(MAX_TRIES, math.ceil(math.log(_RISK_OF_A_MISS) / math.log(1 - rate)))


def runs_to_see_again(failure: Outcome) -> int:
    """How many runs it may take, going by the failure's own counts."""
    return runs_to_rule_out(failure.failures or 1, failure.runs or 1)


def _paired(sides: Sequence[T], texts: Sequence[str]) -> Iterator[tuple[T, str]]:
    for number, side in enumerate(sides):
        yield side, texts[number] if number < len(texts) else texts[0]
