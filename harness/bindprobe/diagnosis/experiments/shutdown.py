"""Leave with `os._exit` at the script's end. If the bug then goes, find the thread or object that shutdown trips on."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bindprobe.checks.guard import Guard
from bindprobe.diagnosis.concurrency import trials
from bindprobe.diagnosis.concurrency.instruments import hooked
from bindprobe.diagnosis.concurrency.naming import call_in_progress, counts, quoted
from bindprobe.diagnosis.concurrency.survey import Survey
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.forgiving import FORGIVING
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.identity.blame import suspects
from bindprobe.model.outcome import Explanation, Outcome, RunCount, Verdict
from bindprobe.reduction.controls import Control
from bindprobe.running.runner import Runner

_SECONDS_FOR_NAMING, _SECONDS_FOR_A_NAME = 20.0, 10.0
_MAX_OBJECTS = 12
_LOST_REFERENCE = re.compile(r"deallocating (?:None|True|False|NotImplemented|Ellipsis|the empty tuple)")
_PAUSED = Control("when its daemon threads are stopped first", hooked("pausing", moment="exit"), can_fork=False)
_HANDLERS = Control("when only exit handlers run", hooked("leaving", only_handlers=True), can_fork=False)
_COLLECTING = Control("when only garbage is collected", hooked("leaving", only_collecting=True), can_fork=False)


class Suspect(NamedTuple):
    control: Control
    finding: str
    """What it means if the control passes."""


def _ending(change: str, **options: object) -> Control:
    return Control(change, hooked("leaving", **options), can_fork=False)


class SkipShutdown(Experiment):
    name = "shutdown"
    needs_python = True
    explains = "shutdown"

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        own = diagnosis.outcome
        if reason := trials.why_not_applicable(diagnosis):
            return reason
        if not all(each.phase for each in (own, *diagnosis.failures)):
            return "The failure comes before the script's end."
        if own.phase == "joining-threads" and (own.verdict is not Verdict.HANG or _is_script_at_work(own)):
            return "The script's own threads were still at work."
        return None

    def run(self, diagnosis: Diagnosis) -> str:
        survey, phase = trials.survey_of(diagnosis), diagnosis.outcome.phase
        if phase == "exit" and (reason := _other_cause(diagnosis, survey)):
            return reason
        control = _ending("when it leaves with `os._exit` at its end", leave_at=phase)
        found = trials.compare(diagnosis, control)
        if not found.is_significant:
            return found.summary()
        finding, more = _name_by_experiment(diagnosis, survey) if phase == "exit" else ("", ())
        own = diagnosis.count("after the script's end")
        text = f"Shutdown: {counts(own, found.count)}. {finding or _name_from_stacks(diagnosis.outcome, survey)}"
        diagnosis.explain(Explanation("shutdown", text.strip(), (own, found.count, *more)), control)
        return found.summary()


def _is_script_at_work(hang: Outcome) -> bool:
    """Whether the thread that is waited for is busy or stuck in the script's work, and not just never told to stop."""
    path = hang.script.path if hang.script else None
    return any(
        thread.state == "running" or suspects(thread.frames)
        for thread in hang.threads
        if any(frame.file == path for frame in thread.frames)
    )


def _other_cause(diagnosis: Diagnosis, survey: Survey) -> str | None:
    """Shutdown frees everything, so it is also where earlier damage and a faulty destructor first show."""
    own = diagnosis.outcome
    if _LOST_REFERENCE.search(own.message or ""):
        return "shutdown only notices it: references to one of Python's constants were dropped before"
    if own.verdict is Verdict.CRASH and diagnosis.seconds_left > 0:
        seconds = trials.seconds_for_a_run(diagnosis)
        is_watched = own.sanitizer or isinstance(diagnosis.check, Guard)
        guarded = own if is_watched else Runner(diagnosis.case, Guard()).fresh(seconds=seconds)
        is_earlier = guarded.story and (not guarded.phase or guarded.cause in ("buffer-overflow", "buffer-underflow"))
        if guarded.story and not (is_earlier or own.sanitizer or survey.left.python):
            collected = _COLLECTING.runner(diagnosis.case, Guard()).fresh(seconds=seconds)
            is_earlier = collected.story and (collected.cause, collected.culprit) == (guarded.cause, guarded.culprit)
        if is_earlier and (guarded is own or not trials.count_until_failure(diagnosis, FORGIVING).failures):
            return "shutdown only notices it: the guard finds memory misused while the script runs, or collects garbage"
    if own.line and not survey.left.python and trials.count_until_failure(diagnosis, _HANDLERS, ample=False).failures:
        return "it needs no shutdown: the script's own exit handler fails when it is called before that too"
    if not survey.left.python and trials.count_until_failure(diagnosis, _COLLECTING, ample=False).failures:
        return "it needs no shutdown: a garbage collection before that fails too"
    have_threads_ended = survey.threads_started and not survey.left.python
    if have_threads_ended and not trials.count_until_failure(diagnosis, trials.TURNS, ample=False).failures:
        return f"shutdown only notices it: it passes {trials.TURNS.change}, and they have all ended by then"
    names = list(survey.objects)
    if not names or survey.left.python:  # Taking a global from a thread that uses it would be a bug of its own.
        return None
    for order in (names[::-1], names):
        if not trials.count_until_failure(diagnosis, _ending("", delete=order, leave_at="exit"), ample=False).failures:
            return None
    return "it needs no shutdown: deleting the script's objects fails too, newest or oldest first"


def _name_by_experiment(diagnosis: Diagnosis, survey: Survey) -> tuple[str, tuple[RunCount, ...]]:
    deadline = time.monotonic() + min(_SECONDS_FOR_NAMING, diagnosis.seconds_left / 4)
    for control, finding in _suspects(diagnosis, survey):
        if time.monotonic() > deadline:
            break
        found = trials.compare(diagnosis, control, _SECONDS_FOR_A_NAME)
        if found.is_significant:
            return f"{finding}: it fails 0 of {found.count.runs} {control.change}.", (found.count,)
    return "", ()


def _suspects(diagnosis: Diagnosis, survey: Survey) -> Iterator[Suspect]:
    if daemons := [name for name, is_daemon in survey.left.python if is_daemon]:
        yield Suspect(_PAUSED, f"Thread {quoted(daemons)} is still running then")
    names = list(survey.objects)[::-1]
    for option, change, finding in (
        ("delete", "deleted first", "is destroyed too late"),
        ("keep", "never destroyed", "is destroyed then"),
    ):
        if not names or diagnosis.seconds_left <= 0:
            return
        together = _ending(f"when the script's objects are {change}", **{option: names})
        if trials.run_once(diagnosis, together).verdict is not Verdict.OK:
            continue
        for name in names[:_MAX_OBJECTS]:
            control = _ending(f"when that is {change}", **{option: [name]})
            yield Suspect(control, f"`{name}` ({survey.objects[name]}) {finding}")
        yield Suspect(together, f"One of {quoted(names)} {finding}")


def _name_from_stacks(outcome: Outcome, survey: Survey) -> str:
    if outcome.phase == "joining-threads":
        names: Sequence[str] = [name for name, is_daemon in survey.left.python if not is_daemon]
        return f"Python waits for thread {quoted(names)}, which never ends." if names else ""
    verb = {Verdict.CRASH: "crashes", Verdict.HANG: "hangs"}.get(outcome.verdict, "fails")
    functions = {frame.function for frame in outcome.frames}
    place = f" in {call}" if (call := call_in_progress(outcome.frames, outcome.script)) else ""
    if functions & {"exit", "__run_exit_handlers", "__GI_exit"}:
        return f"It {verb}{place}, a static destructor or exit handler that runs after Python has gone."
    alive = f"Thread {quoted([name for name, _ in survey.left.python])} is" if survey.left.python else ""
    sentences = (f"It {verb}{place}." if place else "", f"{alive} still running then." if alive else "")
    return " ".join(filter(None, sentences))
