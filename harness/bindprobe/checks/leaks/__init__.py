"""Measuring what repeated calls of a function leave behind. target/ does the calling, and decides when to stop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from bindprobe.checks import Check
from bindprobe.checks.leaks import jvm
from bindprobe.checks.leaks.verdict import judged
from bindprobe.checks.preload import NOT_LOADED, TARGET, preload
from bindprobe.model.case import Case
from bindprobe.model.errors import UsageError
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome, Script, Verdict
from bindprobe.options import option
from bindprobe.running.languages import language_of
from bindprobe.running.launching import script_of

DEFAULT_FUNCTION = "step"

_SHARE_OF_TIMEOUT = 0.75  # The rest is for finding where a leak comes from.
_MUCH_FOR_A_PROGRAM = {"bytes": 2**25, "references": 10_000, "descriptors": 64, "threads": 64}


def split_target(target: Path) -> tuple[Path, str]:
    """SCRIPT[:FUNCTION]. A file whose own name holds a colon is taken whole."""
    script, colon, function = str(target).rpartition(":")
    if not colon or "::" in str(target) or target.exists() or "/" in function:
        return target, DEFAULT_FUNCTION
    return Path(script), function


@dataclass(frozen=True)
class Leaks(Check):
    name = "leaks"
    help = "Call the script's function `step` again and again, and say what it leaks."
    how = "for leaks"
    order = 20
    calls_a_function = True
    is_idle: ClassVar[bool] = False
    """True if a JVM is to set the case up and then call an empty method, as a control."""

    function: str = option(DEFAULT_FUNCTION, "NAME", "Look for leaks in this function.")

    def suits(self, case: Case) -> bool:
        if case.script is None:
            return False
        script = script_of(case)[0]
        return language_of(script.path).defines(script, self.function) or self.function_in(script) != self.function

    def function_in(self, script: Script) -> str:
        """The one to call. Where a program has no `step`, that is its `main`."""
        language = language_of(script.path)
        if self.function == DEFAULT_FUNCTION and language.entry_point and not language.defines(script, self.function):
            return language.entry_point
        return self.function

    def when_unasked(self, outcome: Outcome) -> Outcome:
        """A `main` is written to run once: it may fail a second time, and may leave a little for the exit to free."""
        if not outcome.script or (function := self.function_in(outcome.script)) == self.function:
            return outcome
        lasting = [each for each in outcome.growth if each.state == "lasting" and each.meter != "java-heap"]
        if not outcome.verdict.is_finding or any(each.per_call >= _MUCH_FOR_A_PROGRAM[each.unit] for each in lasting):
            return outcome
        if outcome.verdict is Verdict.LEAK:
            reason = f"`{function}` keeps no more than a program may leave for its exit to free. {outcome.message}"
        else:
            reason = f"`{function}` ends with the verdict {outcome.verdict} when it is called again."
        advice = language_of(outcome.script.path).declaration(DEFAULT_FUNCTION)
        message = f"{reason} Put the work to repeat in `{advice}`."
        return Outcome(Verdict.UNCHECKED, outcome.source, message=message, script=outcome.script)

    def sides(self, case: Case) -> Sequence[Case]:
        if case.script is None:
            raise UsageError("Name the script that defines the function to call.")
        if case.given and case.given.kind == "tests":
            raise UsageError("To find what a test leaks, run `pytest --bindprobe-leaks` on it.")
        if not self.function.isidentifier():
            raise UsageError(
                f"{self.function!r} is not the name of a function. Write SCRIPT:FUNCTION, such as case.py:step."
            )
        if self.function_in(script_of(case)[0]) != self.function:
            language_of(case.script).require_main(case)
        return super().sides(case)

    def command_line(self, case: Case) -> str:
        if self.function != DEFAULT_FUNCTION:
            case = replace(case, script=Path(f"{case.script}:{self.function}"))
        return case.command_line("leaks")

    def prepare(self, launch: Launch, scratch: Path) -> None:
        preload(launch, "meter")
        seconds, memory = launch.limits.seconds * _SHARE_OF_TIMEOUT, launch.limits.memory
        if launch.script and not language_of(launch.script.path).has_worker:
            jvm.prepare(launch, scratch, self.function_in(launch.script), seconds, is_idle=self.is_idle)
            return
        launch.add_hook(TARGET / "calling.py", function=self.function, seconds=seconds, memory_limit=memory)
        launch.hooks_for_each_case.append(str(TARGET / "calling.py"))

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        language = language_of(outcome.script.path if outcome.script else None)
        function = self.function_in(outcome.script) if outcome.script else self.function
        if not language.has_worker:
            ending = replace(ending, records=jvm.records(outcome, function, scratch))
        for problem in ending.recorded("bad-function"):
            raise UsageError(
                f"{outcome.source} {problem}. Put the work to repeat in `{language.declaration(DEFAULT_FUNCTION)}`, "
                "or name another function as SCRIPT:FUNCTION."
            )
        for result in ending.recorded("measured"):
            if function != self.function:
                note = f"There is no `{language.declaration(self.function)}`, so each call is one of `{function}`."
                outcome = outcome.with_notes(note)
            return judged(outcome, result)
        if outcome.verdict is not Verdict.OK:
            return outcome
        early = f"The script exited before `{function}` could be measured."
        return replace(outcome, verdict=Verdict.UNCHECKED, message=NOT_LOADED if ending.recorded("no-meter") else early)
