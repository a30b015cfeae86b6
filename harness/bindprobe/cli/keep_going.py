"""Running a case to its end, past the crashes of its child processes, as a build tool goes on to its next test."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from bindprobe import cases
from bindprobe.checks import Check
from bindprobe.model.case import Case, Instrument
from bindprobe.model.errors import UsageError
from bindprobe.model.messages import MAX_CRASHES, Launch
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.values.shown import run_shown


@dataclass(eq=False)
class KeepGoing(Instrument):
    flags = ("--keep-going",)
    crashes: list[Outcome] = field(default_factory=list)

    def prepare(self, launch: Launch, scratch: Path) -> None:
        launch.keeps_going = True

    def note_earlier_crash(self, outcome: Outcome) -> None:
        self.crashes.append(outcome)


def run_to_the_end(check: Check, case: Case, repeat: int, core: Path | None) -> tuple[list[Outcome], list[str]]:
    """Each crash, then the case's own ending unless it only exited after them; and notes. Raises UsageError."""
    if repeat != 1 or core or not check.takes_commands:
        raise UsageError("--keep-going is for one run, plain or on the guard, and without --repeat or --core.")
    collector = KeepGoing()
    case = cases.accepted(case, finds_tests=False, opens_commands=case.environment.reference)
    last = run_shown(check.run_as_given, case.with_instruments(collector))
    crashes = [replace(cases.as_given(case, each), rerun=last.rerun) for each in collector.crashes]
    if crashes and last.verdict in (Verdict.OK, Verdict.ERROR) and not last.exception:
        return crashes, [f"The case went on to its end, and exited with status {last.exit_code}."]
    is_cut_short = len(crashes) + 1 == MAX_CRASHES and last.verdict is Verdict.CRASH
    return [*crashes, last], [f"The case was ended at its {MAX_CRASHES}th crash."] if is_cut_short else []
