"""Running a case on the guard allocator, which makes misused memory fail at once.

The allocator, in native/guard/, records where each block was allocated and freed. It shares those records through a
file, the ledger. When the case crashes, they name the block and give its history, which is the outcome's `story`.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from bindprobe.checks import Check
from bindprobe.checks.guard import gaps, ledger, pools
from bindprobe.checks.preload import not_loaded, preload
from bindprobe.model.case import Case
from bindprobe.model.messages import Ending, Examiner, Launch
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.session import import_while_waiting

BUDGET = "BINDPROBE_GUARD_ALL"
"""The variable that turns sampling off. It holds the bytes that pages may take."""
BEFORE = "BINDPROBE_GUARD_BEFORE"
"""The variable that puts each block at the start of its pages."""
_LEDGER = "ledger"
_COST = (
    "Each block of a library's costs `--guard-all` some microseconds, and a page of memory while it lives. "
    "If the case ends without it, raise `--timeout` or `--memory`."
)
_OBJECTS_UNPAGED = (
    "A free-threaded Python's objects cannot have pages of their own, so they were guarded by canary and quarantine "
    "only. A read of plain data from a freed object, or past the end of one, was not checked."
)
_OBJECTS_UNGUARDED = (
    "This free-threaded Python used its own debug allocator, as it does under `-X dev`. Its objects and the blocks "
    "from PyMem_Malloc were not guarded."
)


def totals(scratch: Path) -> ledger.Totals:
    return ledger.totals(scratch / _LEDGER)


def examiner(scratch: Path) -> Examiner:
    return partial(ledger.examine, os.path.realpath(scratch / _LEDGER))


@dataclass(frozen=True)
class Guard(Check):
    name = "guard"
    help = "Make a use after free, a bad free or an overflow fail where it happens."
    how = "on the guard"
    order = 10
    is_quick = True
    report_note = "with `bindprobe run --guard`, which makes misused memory fault"
    takes_commands = True
    samples: ClassVar[bool] = True
    unsampled: ClassVar[str] = "guard-all"
    """The name of the check that watches the same side of every block."""

    def stands_for(self, wanted: Check | None) -> bool:
        """Whether a run on this guard shows all that one under `wanted` would."""
        return isinstance(self, type(wanted))

    def suits(self, case: Case) -> bool:
        return True

    def counterpart(self) -> Check | None:
        from bindprobe.checks.guard_before import GuardBefore

        return GuardBefore()

    def prepare(self, launch: Launch, scratch: Path) -> None:
        preload(launch, "guard")
        ledger.create(scratch / _LEDGER)
        launch.variables["BINDPROBE_LEDGER"] = os.path.realpath(scratch / _LEDGER)
        launch.variables.pop(BUDGET, None)
        launch.variables.pop(BEFORE, None)
        for name, value in pools.variables().items():
            launch.variables.setdefault(name, value)
        launch.examiners.append(examiner(scratch))
        import_while_waiting("bindprobe.checks.guard.story")

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        counted = totals(scratch)
        if not counted.processes:
            return not_loaded(outcome)
        outcome = replace(outcome, guarded=gaps.counts(counted, sampled=self.samples))
        outcome = outcome.with_notes(*self._reservations(outcome.verdict, counted))
        if counted.free_threading and outcome.verdict is Verdict.OK:
            note = _OBJECTS_UNPAGED if counted.free_threading & ledger.OBJECTS_CHECKED else _OBJECTS_UNGUARDED
            outcome = outcome.with_notes(note)
        if ending.untraced and ending.signal:
            return outcome.with_notes("Without ptrace, the guard cannot name the block either.")
        from bindprobe.checks.guard.story import with_story

        return with_story(outcome, ending)

    def _reservations(self, verdict: Verdict, counted: ledger.Totals) -> list[str]:
        if verdict is Verdict.OK:
            sample = gaps.of_sample(counted.blocks, counted.paged)
            return [sample] if self.samples else gaps.of_full_run(counted)
        return [_COST] if verdict in (Verdict.HANG, Verdict.OUT_OF_MEMORY) and not self.samples else []
