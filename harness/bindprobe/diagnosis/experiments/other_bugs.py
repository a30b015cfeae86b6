"""Leave out the statement that fails, and check the rest. One bug ends a run, and so hides any that come after it."""

from __future__ import annotations

import time
from dataclasses import replace

from bindprobe import cases, checks
from bindprobe.checks import Check, Plain
from bindprobe.checks.guard import Guard
from bindprobe.checks.guard_all import GuardAll
from bindprobe.checks.leaks import Leaks
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.omission import Remainder, run_without
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.identity.fingerprint import is_same_bug
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction.controls import Control
from bindprobe.reduction.observation import within
from bindprobe.running.runner import Runner
from bindprobe.shortening import listed

# Such a bug belongs to no one statement, so it would only show again at another.
_OF_THE_WHOLE_RUN = ("fork", "shutdown", "library-clash", "stale-state", "race")
_NOT_FROM_AN_OMISSION = (Verdict.CRASH, Verdict.LEAK, Verdict.MISMATCH)
_MAX_BUGS = 4
_RUNS_FOR_A_RARE_CRASH, _SECONDS_FOR_A_RARE_CRASH = 15, 2.0
_SHARE_OF_THE_TIME = 0.5


class LookForOtherBugs(Experiment):
    name = "other bugs"
    names_lines = True

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        if _is_of_the_whole_run(diagnosis):
            return None if _cure(diagnosis) else "This bug belongs to no statement that could be left out."
        if cases.only_starts_code(diagnosis.case):
            return "Statements can be left out of a script, but not of a test or a module."
        return None if _lines_of(diagnosis) else "The failure has no line that could be left out."

    def run(self, diagnosis: Diagnosis) -> str:
        deadline = time.monotonic() + diagnosis.seconds_left * _SHARE_OF_THE_TIME
        if _is_of_the_whole_run(diagnosis):
            return _look_under_cure(diagnosis, deadline)
        for failure in diagnosis.failures:  # Of two bugs that come and go, each has ended some of the runs.
            if _is_elsewhere(diagnosis, failure) and not _is_known(diagnosis, failure):
                diagnosis.add_finding(failure)
        lines = _lines_of(diagnosis)
        for _ in range(_MAX_BUGS):
            rest = run_without(diagnosis, lines, Plain())
            if not rest:
                return f"{_summary(diagnosis)}; what follows line {lines[-1]} could not be run without it"
            found = _first_finding(diagnosis, rest, deadline)
            if not (found and found.line) or found.line in lines or time.monotonic() >= deadline:
                break
            lines.append(found.line)
        return _summary(diagnosis)


def _is_of_the_whole_run(diagnosis: Diagnosis) -> bool:
    return bool(diagnosis.explanation and diagnosis.explanation.kind in _OF_THE_WHOLE_RUN)


def _cure(diagnosis: Diagnosis) -> Control | None:
    """The change under which the whole script passed. An experiment's comes before any other release."""
    is_plain = diagnosis.check == Plain() and not diagnosis.outcome.sanitizer
    return diagnosis.controls[0] if diagnosis.controls and is_plain else None


def _look_under_cure(diagnosis: Diagnosis, deadline: float) -> str:
    """No crash can be hidden where the whole script passes, but a silent bug can."""
    cure = _cure(diagnosis)
    assert cure
    for check in (Guard(), GuardAll(), Leaks()):
        if (seconds := deadline - time.monotonic()) <= 0:
            return f"{_summary(diagnosis)}, when its time ran out"
        if check.suits(diagnosis.case):
            outcome = cure.runner(within(diagnosis.case, check, seconds), check).fresh(seconds=seconds)
            outcome = check.when_unasked(outcome)
            if (outcome.story or outcome.verdict is Verdict.LEAK) and not _is_known(diagnosis, outcome):
                note = f"Seen when run {check.how}, {cure.change}."
                diagnosis.add_finding(replace(outcome, notes=(note, *outcome.notes), rerun=None))
    return _summary(diagnosis)


def _lines_of(diagnosis: Diagnosis) -> list[int]:
    """Where each bug that is known so far happens."""
    main = diagnosis.misuse_in_original or diagnosis.outcome
    lines = [main.line, *(each.line for each in diagnosis.other_findings)]
    return list(dict.fromkeys(filter(None, lines))) if main.line else []


def _first_finding(diagnosis: Diagnosis, rest: Remainder, deadline: float) -> Outcome | None:
    """It is recorded too, if it is new and a second run confirms it."""
    suited: list[Check] = [check for kind in checks.every() if (check := kind()).suits(rest.case)]
    for check in [Plain(), *suited]:
        if (seconds := deadline - time.monotonic()) <= 0:
            return None
        runner = Runner(within(rest.case, check, seconds), check)
        runs, seconds = (_RUNS_FOR_A_RARE_CRASH if check == Plain() else 1), min(seconds, _SECONDS_FOR_A_RARE_CRASH)
        has_failed = check == Plain() and rest.outcome.verdict is not Verdict.OK
        outcome = rest.outcome if has_failed else runner.until_failure(runs, seconds)
        if check.calls_a_function:
            outcome = check.when_unasked(outcome)
        if outcome.verdict not in _NOT_FROM_AN_OMISSION:
            if check == Plain() and outcome.verdict is not Verdict.OK:
                return None
            continue
        if not _is_known(diagnosis, outcome) and any(
            is_same_bug(outcome, each) for each in runner.repeat(runs, seconds)
        ):
            note = f"Seen when run {check.how} without line {listed(list(map(str, sorted(rest.left_out))), 12)}."
            notes = (diagnosis.with_given_lines(note), *outcome.notes)
            diagnosis.add_finding(replace(outcome, runs=runner.runs + has_failed, failures=2, notes=notes, rerun=None))
        return outcome
    return None


def _is_elsewhere(diagnosis: Diagnosis, failure: Outcome) -> bool:
    """Damaged memory kills a script at a different place in each run, so only a crash of another sort counts."""
    is_plain_crash = failure.verdict is Verdict.CRASH and not (diagnosis.guarded or _looks_like_damage(failure))
    return is_plain_crash and failure.line != diagnosis.outcome.line


def _looks_like_damage(outcome: Outcome) -> bool:
    """A wild pointer, the allocator's complaint, or a crash in the interpreter itself."""
    is_wild = outcome.cause in ("invalid-address", "heap-corruption", "double-free", "invalid-free")
    return is_wild or not outcome.culprit or not outcome.line


def _is_known(diagnosis: Diagnosis, outcome: Outcome) -> bool:
    """One bug may show at several lines, and otherwise under another check."""
    function = outcome.culprit and outcome.culprit.function
    alike = [each for each in diagnosis.failures if not _is_elsewhere(diagnosis, each)]
    return any(
        is_same_bug(known, outcome)
        or (function and known.culprit and known.culprit.function == function)
        or (outcome.story and known.story and outcome.story[0] == known.story[0])
        for known in filter(None, [*alike, diagnosis.misuse_in_original, *diagnosis.other_findings])
    )


def _summary(diagnosis: Diagnosis) -> str:
    found = [
        f"{each.cause or each.verdict}" + (f" at line {each.line}" if each.line else "")
        for each in diagnosis.other_findings
    ]
    return "; ".join(found) or "none found"
