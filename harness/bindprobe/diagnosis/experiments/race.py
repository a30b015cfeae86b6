"""Make threads take turns, or give a library's own pool one thread. If the bug then goes, it is a race."""

from __future__ import annotations

import os

from bindprobe.diagnosis.concurrency import jvm_turns, trials
from bindprobe.diagnosis.concurrency.instruments import OneCpu, hooked
from bindprobe.diagnosis.concurrency.naming import call_in_progress, counts
from bindprobe.diagnosis.concurrency.survey import surveyed
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.environments.builds import build_of
from bindprobe.environments.python import interpreter
from bindprobe.identity.blame import suspects
from bindprobe.model.outcome import Explanation, Outcome, RunCount, Thread, Verdict
from bindprobe.reduction.controls import Control, adding
from bindprobe.running.python import gil

_PLACEBO = Control("when threads are traced alike but run freely", hooked("turns", is_placebo=True), can_fork=False)
_ONE_THREAD = Control("with one thread in each pool, on one CPU", adding(OneCpu()), can_fork=False)
_WITH_GIL = Control("with PYTHON_GIL=1", lambda case: case.with_variables({"PYTHON_GIL": "1"}), can_fork=False)
_NUMBERS = {2: "Two", 3: "Three", 4: "Four"}


class TakeTurns(Experiment):
    name = "race"
    explains = "race"

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        if diagnosis.is_on_jvm:
            if reason := trials.why_not_a_failure(diagnosis):
                return reason
            return None if jvm_turns.may_have_threads(diagnosis) else "There is no sign that the case starts threads."
        if reason := trials.why_not_applicable(diagnosis):
            return reason
        if diagnosis.outcome.verdict is Verdict.HANG and len(diagnosis.outcome.threads) < 2:
            return "The script has one thread."
        if _starts_threads(diagnosis) or _may_be_in_pool(diagnosis):
            return None
        return "The script starts no threads, and no library's own had a part."

    def run(self, diagnosis: Diagnosis) -> str:
        if diagnosis.is_on_jvm:
            return _take_turns(diagnosis, jvm_turns.TURNS, jvm_turns.PLACEBO)
        results = []
        if _starts_threads(diagnosis) and _runs_without_gil(diagnosis):
            results.append(_keep_the_gil(diagnosis))
        if _starts_threads(diagnosis) and (not results or diagnosis.is_open_to("race")):
            results.append(_take_turns(diagnosis, trials.TURNS, _PLACEBO))
        if diagnosis.is_open_to("race") and _may_be_in_pool(diagnosis):
            results.append(_shrink_pools(diagnosis))
        return "; ".join(results)


def _starts_threads(diagnosis: Diagnosis) -> bool:
    """A hang's stacks may save the survey, which would hang too."""
    stacks = (thread.frames for thread in diagnosis.outcome.threads if not thread.child_process)
    is_on_stack = any(frame.function == "_bootstrap_inner" for frames in stacks for frame in frames)
    return is_on_stack or bool(trials.survey_of(diagnosis).threads_started)


def _take_turns(diagnosis: Diagnosis, turns: Control, freely: Control) -> str:
    found = trials.compare(diagnosis, turns)
    if not found.is_significant:
        return found.summary()
    own = diagnosis.count("with threads")
    # Tracing moves the heap about, which alone can hide a misuse of memory. So threads must have been seen to meet,
    # or the bug must outlast the tracing.
    overlap = _overlap(diagnosis)
    placebo = None if overlap else trials.count_until_failure(diagnosis, freely)
    if placebo and not placebo.failures:
        return f"{found.summary()}, but also {placebo.runs} {placebo.change}, so that shows nothing"
    text = f"A race: {counts(own, RunCount('when they take turns', found.count.runs, 0))}. {overlap}".strip()
    shown = (own, found.count, placebo) if placebo else (own, found.count)
    diagnosis.explain(Explanation("race", text, shown), turns)
    return found.summary()


def _keep_the_gil(diagnosis: Diagnosis) -> str:
    """The GIL also moves the heap about, so threads must have been seen to meet."""
    found = trials.compare(diagnosis, _WITH_GIL)
    if found.is_significant and (overlap := _overlap(diagnosis)):
        own = diagnosis.count("with the GIL off")
        text = f"A race that needs the GIL off: {counts(own, found.count)}. {overlap}"
        diagnosis.explain(Explanation("race", text, (own, found.count)), _WITH_GIL)
    return found.summary()


def _runs_without_gil(diagnosis: Diagnosis) -> bool:
    is_free_threaded = build_of(interpreter(diagnosis.case.environment)).is_free_threaded
    return is_free_threaded and not any(map(gil.is_note, diagnosis.outcome.notes))


def _may_be_in_pool(diagnosis: Diagnosis) -> bool:
    """Many a library starts a pool on import and leaves it idle."""
    own = diagnosis.outcome
    if not trials.survey_of(diagnosis).has_native_threads or own.cause == "stack-overflow":
        return False
    if own.verdict is Verdict.CRASH:
        return _varies(diagnosis) or any(each.threads or _is_on_native_thread(each) for each in diagnosis.failures)
    return True


def _shrink_pools(diagnosis: Diagnosis) -> str:
    found = trials.compare(diagnosis, _ONE_THREAD)
    if not found.is_significant:
        return found.summary()
    own = diagnosis.count("with the library's own threads")
    is_crash = diagnosis.outcome.verdict is Verdict.CRASH
    if is_crash and not any(each.threads or _is_on_native_thread(each) for each in diagnosis.failures):
        return f"{found.summary()}, but no thread of the library's was at work in any crash"
    # Code that splits its work wrongly also needs several threads, but fails alike however they are scheduled.
    if not (_varies(diagnosis) or _passes_when_sharing_a_cpu(diagnosis)):
        return f"{found.summary()}, but fails alike however they are scheduled: it needs threads, yet no race"
    text = f"A race: {counts(own, found.count)}. {_overlap(diagnosis)}".strip()
    diagnosis.explain(Explanation("race", text, (own, found.count)), _ONE_THREAD)
    return found.summary()


def _passes_when_sharing_a_cpu(diagnosis: Diagnosis) -> bool:
    survey = trials.survey_of(diagnosis)
    shared = Control("on one CPU", adding(OneCpu(pool_size=max(2, len(os.sched_getaffinity(0))))))
    for _ in range(3):
        if diagnosis.seconds_left <= 0:
            break
        seen = surveyed(shared.alter(diagnosis.case), diagnosis.check, trials.seconds_for_a_run(diagnosis))
        if not seen.has_failed and seen.left.native and seen.left.native >= survey.left.native:
            return True
    return False


def _varies(diagnosis: Diagnosis) -> bool:
    own = diagnosis.count()
    ways = {
        (each.signature, each.message if each.verdict is Verdict.ERROR else None, each.culprit and each.culprit.offset)
        for each in diagnosis.failures
    }
    return own.failures < own.runs or len(ways) > 1


def _is_on_native_thread(outcome: Outcome) -> bool:
    return bool(outcome.frames) and not outcome.phase and all(frame.kind == "native" for frame in outcome.frames)


def _overlap(diagnosis: Diagnosis) -> str:
    """A sentence on the failure that caught the most threads in the library, if any caught two."""
    inside = max((_threads_inside(each) for each in diagnosis.failures), key=len, default=[])
    if len(inside) < 2:
        return ""
    script = diagnosis.outcome.script
    calls = list(dict.fromkeys(filter(None, (call_in_progress(thread.frames, script) for thread in inside))))
    return f"{_NUMBERS.get(len(inside), len(inside))} threads were inside {' and '.join(calls[:2])}."


def _threads_inside(outcome: Outcome) -> list[Thread]:
    """A hang lists every thread, and so those that idle in a pool too."""
    threads = [thread for thread in outcome.threads if suspects(thread.frames)]
    if outcome.verdict is Verdict.HANG:
        return [thread for thread in threads if any(frame.kind == "python" for frame in thread.frames)]
    return threads
