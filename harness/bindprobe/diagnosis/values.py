"""One more run of the script that a diagnosis shows, for its source and values. No other run pays for them."""

from __future__ import annotations

import time
from dataclasses import replace
from itertools import takewhile

from bindprobe.diagnosis.state import Diagnosis
from bindprobe.identity.fingerprint import is_same_bug
from bindprobe.model.case import Case
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.runner import Runner, runs_to_see_again
from bindprobe.running.values.shown import shown, with_details_of

_SECONDS = 10.0
_FROM_ORIGINAL = "The values are from a run of the case as it was given."
_MISSING = "Values and native source are missing, since no further run failed alike in time. `run` gives them."


def with_values(diagnosis: Diagnosis, outcome: Outcome) -> Outcome:
    """`outcome` is that of the short script, if there is one."""
    if outcome.verdict not in (Verdict.CRASH, Verdict.HANG) or not outcome.frames:
        return outcome
    short = diagnosis.short_case()
    if again := _again(diagnosis, short or diagnosis.case, outcome):
        return with_details_of(again, outcome)
    if short and (again := _again(diagnosis, diagnosis.case, diagnosis.outcome)):
        native = tuple(takewhile(lambda frame: frame.kind == "native", again.frames))
        outcome = with_details_of(replace(again, frames=native), outcome)
        if any(frame.variables for frame in outcome.frames):
            return outcome.with_notes(_FROM_ORIGINAL)
        return outcome
    return outcome.with_notes(_MISSING)


def _again(diagnosis: Diagnosis, case: Case, known: Outcome) -> Outcome | None:
    takes = known.seconds or 0.0
    deadline = min(diagnosis.deadline, time.monotonic() + _SECONDS + takes)
    runner = Runner(shown(replace(case, no_values=diagnosis.case.no_values)), diagnosis.check)
    limit = max(takes, 1.0) if known.verdict is Verdict.HANG else 2 * takes + _SECONDS
    for _ in range(runs_to_see_again(known) + 1):
        if time.monotonic() + takes > deadline:
            break
        if is_same_bug(known, again := runner.fresh(seconds=limit)):
            return again
    return None
