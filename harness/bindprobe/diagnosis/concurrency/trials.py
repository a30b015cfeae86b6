"""Running controls for a bug that may be a hang, without waiting out the whole time limit again and again."""

from __future__ import annotations

import math
import time
from dataclasses import replace

from bindprobe.diagnosis.concurrency.instruments import hooked
from bindprobe.diagnosis.concurrency.survey import Survey, surveyed
from bindprobe.diagnosis.contrast import Contrast, contrast
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Outcome, RunCount, Verdict
from bindprobe.reduction.controls import Control
from bindprobe.running.languages import language_of
from bindprobe.running.linux.time_limit import crowding
from bindprobe.running.runner import runs_to_rule_out

TURNS = Control("when threads take turns", hooked("turns"), can_fork=False)
FAILURES = (Verdict.CRASH, Verdict.ERROR, Verdict.HANG, Verdict.MISMATCH)
# A control that runs out of time explains nothing, so a limit that is too short can cost an answer but not falsify one.
_LEAST_SECONDS, _TIMES_A_FAILURE = 15.0, 10
# The limit for the case itself, once a control has shown how long a healthy run takes.
_LEAST_LIMIT, _TIMES_A_PASS = 5.0, 5
_SECONDS_FOR_A_PLACEBO = 15.0


def why_not_applicable(diagnosis: Diagnosis) -> str | None:
    if not (diagnosis.case.script and language_of(diagnosis.case.script).name == "python"):
        return "It is for Python."
    return why_not_a_failure(diagnosis)


def why_not_a_failure(diagnosis: Diagnosis) -> str | None:
    if diagnosis.outcome.verdict not in FAILURES or diagnosis.check.calls_a_function:
        return "It is for crashes, hangs, errors and wrong results."
    return None


def survey_of(diagnosis: Diagnosis) -> Survey:
    if not diagnosis.survey:
        diagnosis.survey = surveyed(diagnosis.case, diagnosis.check, seconds_for_a_run(diagnosis))
    return diagnosis.survey


def seconds_for_a_run(diagnosis: Diagnosis) -> float:
    own = diagnosis.outcome
    has_run_out = own.verdict is Verdict.HANG and (own.seconds or 0) >= diagnosis.case.timeout
    seconds = max(_LEAST_SECONDS, 0 if has_run_out else _TIMES_A_FAILURE * (own.seconds or 0))
    if own.verdict is not Verdict.HANG:  # It may fail early in a long run.
        seconds = max(seconds, diagnosis.case.timeout / 2)
    return max(1.0, min(seconds, diagnosis.seconds_left))


def run_once(diagnosis: Diagnosis, control: Control) -> Outcome:
    return control.runner(diagnosis.case, diagnosis.check).fresh(seconds=seconds_for_a_run(diagnosis))


def compare(diagnosis: Diagnosis, control: Control, seconds: float | None = None) -> Contrast:
    """`contrast`, after one run with a shorter limit. If that passes, a hang's own limit is cut to a multiple of it.

    The hang has been seen under the full limit, and a control is no faster than a healthy run unless it cures it.
    """
    if diagnosis.seconds_left <= 0:
        return Contrast(control)
    first = run_once(diagnosis, control)
    if first.verdict is not Verdict.OK:
        return Contrast(control, stopped_by=first)
    full = diagnosis.case.timeout
    if diagnosis.outcome.verdict is not Verdict.HANG:
        return contrast(diagnosis, control, seconds)
    limit = float(math.ceil(max(_LEAST_LIMIT, _TIMES_A_PASS * (first.seconds or 0))))
    diagnosis.case = replace(diagnosis.case, timeout=min(full, limit))
    found = contrast(
        diagnosis, replace(control, alter=lambda case: control.alter(replace(case, timeout=full))), seconds
    )
    if not found.is_significant:
        diagnosis.case = replace(diagnosis.case, timeout=full)
    found.control = control
    return found


def count_until_failure(diagnosis: Diagnosis, control: Control, *, ample: bool = True) -> RunCount:
    """As many runs as the bug needs to show itself or, if `ample`, enough for a change that makes it rarer.

    Raises CannotCheck if the time runs out first, since the runs that were not made would be taken for passes.
    """
    own = diagnosis.count()
    deadline = time.monotonic() + _SECONDS_FOR_A_PLACEBO * crowding()
    runs, needed = 0, runs_to_rule_out(own.failures, own.runs)
    while runs < (max(5, 2 * needed) if ample else needed):
        if diagnosis.seconds_left <= 0 or (runs and time.monotonic() > deadline):
            break
        verdict = run_once(diagnosis, control).verdict
        if any(verdict is each.verdict for each in diagnosis.failures):
            return RunCount(control.change, runs + 1, 1)
        runs += verdict not in (Verdict.HANG, Verdict.UNCHECKED) or diagnosis.seconds_left > 0
    if runs < needed and diagnosis.seconds_left <= 0:
        raise CannotCheck(f"The time ran out before it had been tried often enough {control.change}.")
    return RunCount(control.change, runs, 0)
