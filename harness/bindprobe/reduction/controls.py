"""A control: the same case with one thing changed, which is suspected of causing its bug."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from bindprobe.checks import Check
from bindprobe.model.case import Case, Instrument
from bindprobe.model.environment import Environment
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction.failure import merges_lines
from bindprobe.running.runner import Runner


@dataclass(frozen=True, slots=True)
class Control:
    """The change applies to any text of the script, so a short script can be held to it as the original was."""

    change: str
    """Completes "It passes ...", as "when threads take turns" or "on release 2.2.1" do."""
    alter: Callable[[Case], Case] = lambda case: case
    check: Check | None = None
    """The check to run under, if it is not the one that shows the bug."""
    can_fork: bool = True
    """False if only a fresh process can be changed in this way, as when the change concerns the imports."""
    raises: str | None = None
    """An exception that counts as passing, since the fix is to raise it."""
    shows: Outcome | None = None
    """A misuse of memory that `check` found in the original. A short script must then show it too, and not pass."""

    def is_passed_by(self, outcome: Outcome) -> bool:
        if self.shows:
            return outcome.cause == self.shows.cause and not merges_lines(self.shows, outcome)
        if outcome.verdict is Verdict.ERROR:
            return self.raises is not None and outcome.exception == self.raises
        return outcome.verdict is Verdict.OK and "verdict" not in outcome.unseen

    def runner(self, case: Case, check: Check, setup: str | None = None) -> Runner:
        return Runner(self.alter(case), self.check or check, setup if self.can_fork else None)


def adding(instrument: Instrument) -> Callable[[Case], Case]:
    return lambda case: case.with_instruments(instrument)


def moving_to(environment: Environment) -> Callable[[Case], Case]:
    return lambda case: replace(case, environment=environment)
