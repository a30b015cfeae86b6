"""Take parts out of the script. Whatever cannot go without losing the bug is needed for it."""

from __future__ import annotations

from bindprobe.checks.guard import Guard
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Verdict
from bindprobe.reduction.controls import Control
from bindprobe.reduction.observation import Observation
from bindprobe.reduction.reducer import Reduction
from bindprobe.reduction.stages import reduce_fully
from bindprobe.running.linux.time_limit import crowding

_SHARE_OF_THE_TIME = 0.7
_PATIENT_SECONDS, _PATIENT_RUNS = 7, 5


class ReduceScript(Experiment):
    name = "reduce"
    needs_jvm_source = True

    def run(self, diagnosis: Diagnosis) -> str:
        original = diagnosis.outcome
        if diagnosis.guarded and original.verdict is Verdict.OUT_OF_MEMORY:  # which a script's own edit could cause
            _go_on_with_guard(diagnosis)
        try:
            reduction = _reduce(diagnosis)
        except CannotCheck:
            if not diagnosis.guarded or isinstance(diagnosis.check, Guard) or diagnosis.seconds_left <= 0:
                raise
            _go_on_with_guard(diagnosis)
            reduction = _reduce(diagnosis)
        diagnosis.reduced, diagnosis.reduction = reduction.outcome, reduction
        diagnosis.case = diagnosis.case.with_variables(reduction.variables)
        before, after = reduction.lines_before_and_after(diagnosis.case, original)
        summary = _summary(before, after, is_finished=reduction.is_finished)
        return ". ".join([summary, *(note.rstrip(".") for note in reduction.notes)])


def _go_on_with_guard(diagnosis: Diagnosis) -> None:
    """What damaged memory leads to may be a matter of luck, where the guard stops every run."""
    assert diagnosis.guarded
    diagnosis.check, diagnosis.outcome = diagnosis.guard, diagnosis.guarded
    diagnosis.failures = [diagnosis.guarded]


def _summary(before: int, after: int, *, is_finished: bool) -> str:
    if after > before:  # A reduction may begin by adding lines, such as a seed.
        return "no shorter script was found" + ("" if is_finished else " before its time ran out")
    return f"{before} lines to {after}" + ("" if is_finished else ", when its time ran out")


def _reduce(diagnosis: Diagnosis) -> Reduction:
    controls = list(diagnosis.controls)
    if diagnosis.guarded and not isinstance(diagnosis.check, Guard):
        controls.append(Control(diagnosis.guard.how, check=diagnosis.guard, shows=diagnosis.guarded))
    return reduce_fully(
        diagnosis.case,
        Observation(diagnosis.check, diagnosis.outcome),
        diagnosis.jobs,
        max(diagnosis.seconds_left * _SHARE_OF_THE_TIME, 0.001),
        is_sandboxed=diagnosis.is_sandboxed,
        controls=controls,
        own=diagnosis.own,
        failures=diagnosis.failures,
        patience=_patience(diagnosis),
    )


def _patience(diagnosis: Diagnosis) -> float:
    """Most of a full reduction goes on its last few characters, which are not worth the wait for an answer."""
    own = diagnosis.outcome
    run = 0 if own.verdict is Verdict.HANG else own.seconds or 0
    return max(_PATIENT_SECONDS * crowding(), _PATIENT_RUNS * run)
