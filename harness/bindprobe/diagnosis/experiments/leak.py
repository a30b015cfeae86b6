"""Measure an empty function in the place of the script's. If nothing grows then, the growth comes of the calls."""

from __future__ import annotations

from dataclasses import replace

from bindprobe.checks.leaks import Leaks
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.identity.cython import shown_name
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Explanation, Outcome, RunCount, Verdict
from bindprobe.reduction.observation import within
from bindprobe.running.languages import language_of
from bindprobe.running.runner import Runner

_EMPTY = "do_nothing_for_bindprobe"


class _IdleLeaks(Leaks):
    is_idle = True


class MeasureEmptyFunction(Experiment):
    name = "leak"
    explains = "leak"

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        return None if diagnosis.outcome.verdict is Verdict.LEAK else "What was found is not a leak."

    def run(self, diagnosis: Diagnosis) -> str:
        leak, check = diagnosis.outcome, diagnosis.check
        assert leak.script and isinstance(check, Leaks)
        function, case = check.function_in(leak.script), diagnosis.case
        control: Leaks = _IdleLeaks(check.function)
        if language_of(leak.script.path).has_worker:
            case, control = replace(case, text=f"{leak.script.text}\ndef {_EMPTY}(): pass\n"), Leaks(_EMPTY)
        idle = Runner(within(case, check, diagnosis.seconds_left), control).fresh()
        if idle.verdict is Verdict.UNCHECKED:
            raise CannotCheck(idle.message)
        if idle.verdict is Verdict.LEAK and idle.cause == leak.cause:
            return f"it grows even when `{function}` is not called"
        if idle.verdict is not Verdict.OK:
            raise CannotCheck(f"With an empty function, the verdict is {idle.verdict}.")
        own = diagnosis.count(f"when `{function}` is called")
        text = (
            f"A leak: grows in {own.failures} of {own.runs} measurements of `{function}`, "
            f"0 of 1 of an empty function. {leak.message}{_origin(leak, diagnosis.case_name)}"
        )
        diagnosis.explain(Explanation("leak", text, (own, RunCount("when an empty function is called", 1, 0))))
        return "nothing grows when an empty function is called"


def _origin(leak: Outcome, name: str) -> str:
    function = leak.culprit and shown_name(leak.culprit)
    places = [f"`{function}`" if function else "", f"line {leak.line} of {name}" if leak.line else ""]
    return f" It comes from {', at '.join(filter(None, places))}." if any(places) else ""
