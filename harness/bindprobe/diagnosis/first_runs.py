"""What the search for a failure did, in words. Where it found none, they say how much that excludes."""

from __future__ import annotations

from bindprobe.model.outcome import Verdict
from bindprobe.model.results import DiagnosisStep
from bindprobe.reduction.observation import RARE, RUNS_FOR_A_RARE_BUG, Observation, excluded_rate
from bindprobe.running.sanitizers import NO_OTHER_ALLOCATOR


def steps_of(seen: Observation) -> list[DiagnosisStep]:
    steps = [DiagnosisStep("run", "done", f"{seen.outcome.verdict}, when run {seen.check.how}")]
    if seen.outcome.verdict is Verdict.OK:
        steps += map(_step, seen.others)
        steps += [DiagnosisStep(check.name, "skipped", "The time had run out.") for check in seen.untried]
    return steps


def _step(other: Observation) -> DiagnosisStep:
    if other.outcome.verdict is Verdict.OK:
        return DiagnosisStep(other.check.name, "done", "nothing found")
    if other.outcome.message == NO_OTHER_ALLOCATOR:
        return DiagnosisStep(other.check.name, "skipped", NO_OTHER_ALLOCATOR)
    return DiagnosisStep(other.check.name, "failed", other.outcome.message or other.outcome.verdict)


def limits_of_a_pass(seen: Observation, *, was_asked: bool, is_on_jvm: bool, is_of_tests: bool = False) -> list[str]:
    """The notes of an `ok`."""
    notes = [_rate(seen)] if seen.check.is_quick else []
    if passed := [each.check.how for each in seen.others if each.outcome.verdict is Verdict.OK]:
        notes.append(f"It also passed when run {', and '.join(passed)}.")
    guarded = [each.outcome for each in seen.others if each.outcome.guarded and each.outcome.verdict is Verdict.OK]
    notes += guarded[-1].notes if guarded else ()  # What the most thorough guard could not see.
    for each in seen.others:
        if each.outcome.verdict is not Verdict.OK:
            notes.append(f"It could not be checked {each.check.how}: {each.outcome.message}")
    notes += [f"There was no time to run it {check.how}." for check in seen.untried]
    if was_asked:
        return [
            *notes,
            "No other kind of bug was looked for." if passed else f"It was run only {seen.check.how}, as asked.",
        ]
    if seen.check.calls_a_function:
        return [*notes, f"It has no `main`, so it was run only {seen.check.how}."]
    tried = [*(each.check for each in seen.others), *seen.untried]
    if not any(check.calls_a_function for check in tried):
        function = "a case's `public static void step()`" if is_on_jvm else "`def step():`"
        way = "run `pytest --bindprobe-leaks`" if is_of_tests else f"put the work to repeat in {function}"
        notes.append(f"Leaks were not looked for. For that, {way}.")
    test = "an exception that the case throws" if is_on_jvm else "an `assert`"
    return [*notes, f"A wrong result shows only in {test}, or with `--against` a good release."]


def _rate(seen: Observation) -> str:
    runs = seen.outcome.runs or 1
    passed = f"It passed {runs} of {runs} runs"
    if runs >= RUNS_FOR_A_RARE_BUG:
        return f"{passed}, which excludes a failure rate of {RARE:.0%}, with 95% confidence."
    return (
        f"{passed} before the time ended. That excludes only a failure rate of {excluded_rate(runs):.0%} or more; "
        f"{RARE:.0%} takes {RUNS_FOR_A_RARE_BUG} runs, so raise --time."
    )
