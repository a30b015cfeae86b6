"""Two runs in one clean folder and home. A failure of the second comes of what the first left behind."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bindprobe.checks import Check, python_text
from bindprobe.model.case import Case
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.options import option
from bindprobe.running.languages import language_of
from bindprobe.shortening import listed, start_of

if TYPE_CHECKING:
    from bindprobe.running.runner import Side

_EXISTS = re.compile(
    r"(?i)FileExistsError|AlreadyExists|\bEEXIST\b|\b(?:file|folder|directory|path|name) exists\b|\balready exists?\b"
    r"|\bexists already\b|\b(?:directory|folder) (?:is )?not empty|\b(?:refus\w+ to|will not|won't) overwrite"
)


@dataclass(frozen=True)
class Twice(Check):
    name = "twice"
    help = "Run the script twice in a clean copy of its folder, with a clean home, to find a bug in a cache."
    how = "twice in a clean folder and home"
    order = 5
    can_fork = False
    report_note = "on a second run. The first, in a clean folder and home, leaves the files that it needs"
    tuning_settings = ("leave_out",)

    leave_out: tuple[str, ...] = option((), "FILE", "Do not copy this file or folder, which an earlier run has made.")

    def suits(self, case: Case) -> bool:
        return bool(python_text(case))

    def when_unasked(self, outcome: Outcome) -> Outcome:
        """Many healthy scripts are not written to run twice."""
        said = f"{outcome.exception}: {outcome.message}" if outcome.exception else (outcome.stderr or "")[-500:].strip()
        if outcome.verdict is not Verdict.ERROR or outcome.cause == "panic" or not _EXISTS.search(said):
            return outcome
        words = start_of(" ".join(said.split()), 200)
        message = f"A second run stops because the first run's output exists, which is taken for no bug. {words}"
        return replace(outcome, verdict=Verdict.UNCHECKED, message=message, signature=None)

    def sides(self, case: Case) -> Sequence[Case]:
        if not (case.script and language_of(case.script).has_worker):
            raise UsageError("--twice needs a case that is written in Python.")
        return [case]

    def judge(self, sides: Sequence[Side]) -> Outcome:
        from bindprobe.running.supervisor import unchecked
        from bindprobe.running.workplace.leftovers import WatchedWorkplace

        with WatchedWorkplace(self.leave_out) as place:
            first = place.run(sides[0].case)
            if first.verdict in (Verdict.CRASH, Verdict.UNCHECKED):
                return first.with_notes(FIRST_RUN)
            if first.verdict is not Verdict.OK:  # It may only need something that the real home has.
                how = ": ".join(filter(None, [first.exception or first.verdict, first.message]))
                return unchecked(sides[0].case, f"The first run, in a clean folder and home, did not pass. {how}")
            written = place.leftovers()
            return as_second(place.run(sides[0].case), written)


@dataclass(frozen=True)
class FirstRun(Twice):
    """Only the first of the two runs, as a control."""

    def judge(self, sides: Sequence[Side]) -> Outcome:
        from bindprobe.running.workplace import Workplace

        with Workplace(self.leave_out) as place:
            return place.run(sides[0].case)


FIRST_RUN = "This was the first run, in a clean folder and home."


def as_second(outcome: Outcome, written: Sequence[str]) -> Outcome:
    note = f"This was the second run. The first passed, and left {listed(written, 6) if written else 'no files'}."
    return outcome.with_notes(note)
