"""Finding out under which check a script shows its bug, and after how many runs."""

from __future__ import annotations

import logging
import math
import re
import time
from dataclasses import dataclass, replace

from bindprobe import checks
from bindprobe.checks import Check, Plain
from bindprobe.checks.leaks import Leaks
from bindprobe.identity.refusals import CANNOT_START as CANNOT_START
from bindprobe.identity.refusals import DOES_NOT_COMPILE as DOES_NOT_COMPILE
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.languages import language_of
from bindprobe.running.runner import Runner

log = logging.getLogger(__name__)

RARE = 0.05
"""A script is not called healthy before this rate of failure is excluded, unless the time ends."""
_DOUBT = 0.05
RUNS_FOR_A_RARE_BUG = math.ceil(math.log(_DOUBT) / math.log(1 - RARE))
_SECONDS_FOR_A_RARE_BUG = 20.0
_FURTHER_RUNS_OF_A_CHECK = 2  # One that is not quick compares several runs.
_RUNS_BEFORE_CREDITING_A_CHECK, _SECONDS_BEFORE_CREDITING_A_CHECK = 20, 5.0


def shows_a_bug(outcome: Outcome) -> bool:
    """Any failure does, unless it is that the script could not start."""
    return outcome.verdict.is_finding and outcome.exception not in CANNOT_START


def excluded_rate(passes: int) -> float:
    """The lowest rate of failure that this many passes exclude, with 95% confidence."""
    return 1 - math.pow(_DOUBT, 1 / passes)


@dataclass(frozen=True, slots=True)
class Observation:
    check: Check
    outcome: Outcome
    """With the runs that it took to see it."""
    others: tuple[Observation, ...] = ()
    """What the other checks that were tried gave."""
    untried: tuple[Check, ...] = ()
    """The checks that there was no time for."""

    @property
    def is_bug(self) -> bool:
        return shows_a_bug(self.outcome)


def observe(case: Case, asked: Check | None, seconds: float | None = None) -> Observation:
    """The first failure under the check asked for or, with none, under any that suits. Raises CannotCheck.

    With `seconds`, no run but the first starts later than that. Without, only the search for a rare bug is limited.
    """
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    asked = able_to_run(case, asked)
    first = _once(case, asked or Plain())
    if first.outcome.verdict is Verdict.UNCHECKED:
        return _despite_a_failed_check(case, first)
    if first.outcome.verdict.is_finding:
        return _or_by_its_counterpart(case, first, deadline)

    to_try = _suited(case) if asked is None else list(filter(None, [asked.counterpart()]))
    others, untried = _other_checks(case, to_try, deadline, first.outcome.seconds or 0)
    found = next((each for each in others if each.is_bug), None)
    if found and _is_work_of_its_check(found.outcome):
        return replace(found, others=(first, *others[:-1]))

    # A crash under a check that says nothing about it may be a rare one, or one that comes of the run before it.
    left = _SECONDS_FOR_A_RARE_BUG if seconds is None else deadline - time.monotonic()
    if first.check.is_quick and left > 0:
        log.info("Running it again, in case the bug is rare")
        runs = _RUNS_BEFORE_CREDITING_A_CHECK if found else RUNS_FOR_A_RARE_BUG - 1
        left = min(left, _SECONDS_BEFORE_CREDITING_A_CHECK) if found else left
        again = Runner(case, first.check).until_failure(runs, left)
        last = first.outcome if again.verdict is Verdict.UNCHECKED else again
        first = Observation(first.check, replace(last, runs=(again.runs or 0) + 1))
    if found and not first.is_bug:
        return replace(found, others=(first, *others[:-1]))
    if not first.is_bug:
        _refuse_tests_that_never_run(case, first)
    return replace(first, others=tuple(each for each in others if each is not found), untried=tuple(untried))


def able_to_run(case: Case, asked: Check | None) -> Check | None:
    """Of a file without a `main`, only a check that calls a function runs anything. Any other would pass it."""
    if case.script and not (asked and asked.calls_a_function):
        try:
            language_of(case.script).require_main(case)
        except UsageError:
            if asked and not isinstance(asked, Plain):
                raise
            return Leaks()
    return asked


def _once(case: Case, check: Check) -> Observation:
    return Observation(check, Runner(case, check).until_failure(1))


def _despite_a_failed_check(case: Case, failed: Observation) -> Observation:
    """A comparison cannot judge a script whose output varies, and the variation may be the very bug."""
    if failed.outcome.cause == "varying-output":
        plain = _once(case, Plain())
        for seen in [plain] if plain.is_bug else _other_checks(case, _suited(case), math.inf)[0]:
            if seen.is_bug:
                return replace(seen, others=(failed,))
    raise CannotCheck(failed.outcome.message)


def _suited(case: Case) -> list[Check]:
    return [check for kind in checks.every() if (check := kind()).suits(case)]


def _or_by_its_counterpart(case: Case, seen: Observation, deadline: float) -> Observation:
    """A check may upset a script without naming the bug, as the guard does when its canary is read."""
    other = seen.check.counterpart()
    is_unexplained = seen.is_bug and seen.outcome.verdict in (Verdict.CRASH, Verdict.ERROR) and not seen.outcome.story
    if not (other and is_unexplained and time.monotonic() < deadline):
        return seen
    second = _once(case, other)
    return second if second.outcome.story else seen


def _other_checks(
    case: Case, suited: list[Check], deadline: float, run_seconds: float = 0
) -> tuple[list[Observation], list[Check]]:
    """One run under each check, until one shows a bug; and the checks that time left out."""
    seen: list[Observation] = []
    for number, check in enumerate(suited):
        if time.monotonic() + (0 if check.is_quick else _FURTHER_RUNS_OF_A_CHECK * run_seconds) >= deadline:
            return seen, suited[number:]
        log.info("It passes so far. Running it %s", check.how)
        outcome = _once(within(case, check, deadline - time.monotonic()), check).outcome
        seen.append(_not_for_slowness(Observation(check, check.when_unasked(outcome))))
        if seen[-1].is_bug:
            seen[-1] = _or_by_its_counterpart(case, seen[-1], deadline)
            break
    return seen, []


def within(case: Case, check: Check, seconds: float) -> Case:
    """A check that calls a function goes on for as long as the case's limit allows, so it must be told of less."""
    return replace(case, timeout=max(1.0, min(case.timeout, seconds))) if check.calls_a_function else case


def _not_for_slowness(seen: Observation) -> Observation:
    """A check costs time and memory. A script that passes without it is not at fault for running out of them."""
    if seen.outcome.verdict not in (Verdict.HANG, Verdict.OUT_OF_MEMORY) or seen.check.calls_a_function:
        return seen
    return replace(seen, outcome=replace(seen.outcome, verdict=Verdict.UNCHECKED))


def _is_work_of_its_check(outcome: Outcome) -> bool:
    return bool(outcome.story) or outcome.verdict in (Verdict.LEAK, Verdict.MISMATCH)


def _refuse_tests_that_never_run(case: Case, seen: Observation) -> None:
    script = seen.outcome.script
    if script and not seen.check.calls_a_function and (unused := _test_that_never_runs(script.text)):
        name, line = unused
        raise CannotCheck(f"{case.source} never runs `{name}`. End it with the line: {line}")


def _test_that_never_runs(text: str) -> tuple[str, str] | None:
    """The name of a test that nothing runs, as when it is pasted from a suite, and a line that would run it."""
    if re.search(r"\b(?:unittest|pytest)\.main\(|^main\(", text, re.MULTILINE):
        return None
    for name, bases in re.findall(r"^class (\w+)\((.*)\)", text, re.MULTILINE):
        if "TestCase" in bases and text.count(name) == 1:
            return name, "import unittest; unittest.main()"
    for name in re.findall(r"^def (test\w*|main)\(\)", text, re.MULTILINE):
        if len(re.findall(rf"\b{name}\b", text)) == 1:
            return name, f"{name}()"
    return None
