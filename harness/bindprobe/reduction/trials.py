"""Running texts in the place of a script, within limits that follow the machine's load."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from bindprobe.model.case import MAX_TIMEOUT, Case, Instrument
from bindprobe.model.errors import UsageError
from bindprobe.model.messages import Launch
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.python import target
from bindprobe.running.runner import Runner

_LEAST_SECONDS, _SLACK = 1.0, 4
_WORST_SLOWDOWN = 16
_CLEARLY_SLOWER = 1.5


class Trials:
    """A runner for each job, all alike. `usual_seconds` is what a fresh run of the whole script has taken.

    A candidate may loop for ever, so it gets little more time than the best script so far needs. That script is known
    to end, so it gets far more, and how long it takes now tells a slow candidate from a slow machine.
    """

    def __init__(self, make_runner: Callable[[Case], Runner], case: Case, jobs: int, usual_seconds: float) -> None:
        case = case.with_instruments(_OwnSource())
        self.runners = [make_runner(case) for _ in range(jobs)]
        self.timeout = self.patience = self.limit = case.timeout
        self.deadline = math.inf
        """No quick run goes on past it."""
        self._is_paced = not getattr(self.runners[0].check, "calls_a_function", False)
        if self._is_paced:
            self.patience = min(MAX_TIMEOUT, max(case.timeout, _WORST_SLOWDOWN * usual_seconds))
            self.pace(usual_seconds)
        for runner in self.runners:
            runner.case = replace(runner.case, timeout=self.patience)

    @property
    def runs(self) -> int:
        return sum(runner.runs for runner in self.runners)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def close(self) -> None:
        for runner in self.runners:
            runner.close()

    def restart(self, setup: str | None) -> None:
        for runner in self.runners:
            runner.restart(setup)

    def set_variables(self, variables: Mapping[str, str]) -> None:
        for runner in self.runners:
            runner.close()
            runner.case = replace(runner.case, variables=variables)

    def pace(self, seconds: float) -> bool:
        """Fit the limit to a script that ends after `seconds`. Says whether the limit was clearly too short."""
        before = self.limit
        if self._is_paced:
            self.limit = min(self.patience, _LEAST_SECONDS + _SLACK * seconds)
        return self.limit > before * _CLEARLY_SLOWER

    def fresh(self, text: str, seconds: float, job: int = 0) -> Outcome:
        return _attempt(self.runners[job].fresh, text, seconds)

    def quick(self, text: str, seconds: float, job: int = 0) -> Outcome:
        if (left := self.seconds_left) <= 0:
            return Outcome(Verdict.UNCHECKED, message="The time had run out.")
        runner = self.runners[job]
        case, runner.case = runner.case, replace(runner.case, deadline=self.deadline)
        try:
            outcome = _attempt(runner.quick, text, min(seconds, left))
        finally:
            runner.case = case
        if outcome.verdict is Verdict.HANG and left < seconds:
            return Outcome(Verdict.UNCHECKED, message="The time ran out.")
        return outcome

    def candidate(self, text: str, best: str, job: int = 0) -> Outcome:
        """A quick run of a text that should end. If it does not, and `best` has slowed down too, it gets more time."""
        while True:
            limit = self.limit
            outcome = self.quick(text, limit, job)
            if outcome.verdict is not Verdict.HANG or not self._is_paced:
                return outcome
            if self.limit <= limit * _CLEARLY_SLOWER:  # Another job may have found out meanwhile.
                known = self.quick(best, min(self.patience, limit * _WORST_SLOWDOWN), job)
                self.pace(known.seconds or 0)
            if self.limit <= limit * _CLEARLY_SLOWER:
                return outcome


def _attempt(run: Callable[..., Outcome], text: str, seconds: float) -> Outcome:
    try:
        return run(text, seconds=seconds)
    except UsageError as error:  # such as a candidate without the function to measure
        return Outcome(Verdict.ERROR, message=str(error))


class _OwnSource(Instrument):
    """A library that compiles the script's functions from their source would otherwise read the original's file."""

    def prepare(self, launch: Launch, scratch: Path) -> None:
        launch.add_hook(Path(target.__file__).with_name("own_source.py"))
