"""Swap the allocator for the guard. If it stops the script, memory is misused, and it names the block."""

from __future__ import annotations

from bindprobe import cases
from bindprobe.checks import Plain
from bindprobe.checks.guard import Guard
from bindprobe.checks.guard_all import GuardAll
from bindprobe.checks.guard_before import GuardBefore
from bindprobe.diagnosis.contrast import contrast
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.forgiving import FORGIVING
from bindprobe.diagnosis.omission import Remainder, run_without
from bindprobe.diagnosis.state import AS_IT_IS, Diagnosis
from bindprobe.identity.places import Stack
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.outcome import Explanation, ExplanationKind, Outcome, RunCount, Verdict
from bindprobe.reduction.controls import Control
from bindprobe.running.languages import language_of
from bindprobe.running.runner import Runner, runs_to_rule_out
from bindprobe.running.sanitizers import NO_OTHER_ALLOCATOR
from bindprobe.shortening import listed

KIND_OF_MISUSE: dict[str | None, ExplanationKind] = {
    "use-after-free": "freed-memory",
    "double-free": "freed-memory",
    "buffer-overflow": "overflow",
    "buffer-underflow": "overflow",
}
NAME_OF_MISUSE = {"freed-memory": "Freed memory", "overflow": "An overflow"}
_SHARE_OF_THE_TIME = 0.1
_RUNS, _SECONDS_FOR_MORE_RUNS = 3, 2.0


class RunOnGuard(Experiment):
    name = "guard"
    explains = "freed-memory"
    needs_time = False  # A script that fails only on the guard has already been run there.

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        if diagnosis.seconds_left <= 0 and not isinstance(diagnosis.check, Guard):
            return "The time had run out."
        if diagnosis.outcome.sanitizer and not isinstance(diagnosis.check, Guard):
            return NO_OTHER_ALLOCATOR
        if diagnosis.outcome.verdict in (Verdict.CRASH, Verdict.ERROR, Verdict.MISMATCH):
            return None
        if _was_refused_memory(diagnosis):
            return None
        return "It looks for misused memory, and this is another kind of bug."

    def run(self, diagnosis: Diagnosis) -> str:
        if isinstance(diagnosis.check, Guard):
            diagnosis.guard = diagnosis.check
            if not diagnosis.outcome.story:
                return "it fails only on the guard, which names no misused block"
            stopped = sum(bool(each.story) for each in diagnosis.failures)
            passes = [each.outcome for each in diagnosis.passes if each.check == Plain()]
            plainly = [RunCount(AS_IT_IS, each.runs or 0, 0) for each in passes]
            guarded = RunCount(diagnosis.guard.how, diagnosis.count().runs, stopped)
            _explain(diagnosis, diagnosis.outcome, [*plainly, guarded])
            return diagnosis.outcome.message or ""

        misuse, count = _on_guard(diagnosis, diagnosis.case, Guard())
        for guard, so_far in ((GuardAll(), " in a sample of them"), (GuardBefore(), ", unless by a read before one")):
            if misuse:
                break
            try:
                misuse, count = _on_guard(diagnosis, diagnosis.case, guard)
            except CannotCheck as error:
                return f"no misuse of a block{so_far}. {error}".removesuffix(".")
            if misuse:
                diagnosis.guard = guard
        if not misuse:
            return "no misuse of a block"
        if _is_at_the_failure(diagnosis, misuse):
            return _credit(diagnosis, misuse, [count])
        return self._elsewhere(diagnosis, misuse, count)

    def _elsewhere(self, diagnosis: Diagnosis, misuse: Outcome, count: RunCount) -> str:
        """The guard stops at the first misuse. That may do the damage that fails later, or be a bug of its own."""
        line = None if cases.only_starts_code(diagnosis.case) else misuse.line
        try:
            rest = run_without(diagnosis, [line], diagnosis.guard) if line else None
        except (UsageError, CannotCheck):
            rest = None
        is_another_block = rest and rest.outcome.story and rest.outcome.story[0] != misuse.story[0]
        if rest and is_another_block and _is_at_the_failure(diagnosis, rest.outcome):
            diagnosis.add_finding(misuse)
            without = RunCount(f"{diagnosis.guard.how}, without line {misuse.line}", 1, 1)
            _explain(diagnosis, rest.outcome, [diagnosis.count(), without])
            return f"{rest.outcome.message} Before that, line {misuse.line} misuses another block."
        forgiven = contrast(diagnosis, FORGIVING)
        if forgiven.is_significant:
            return _credit(diagnosis, misuse, [count, forgiven.count])
        if rest and (without_line := _passes_without(diagnosis, rest)):
            return _credit(diagnosis, misuse, [count, without_line])
        diagnosis.add_finding(misuse)
        return f"{misuse.message} Nothing ties that to the failure: {forgiven.summary()}."


def _was_refused_memory(diagnosis: Diagnosis) -> bool:
    """Whether one allocation failed, as it does when its size is read from a freed block or from past a block's end."""
    own = diagnosis.outcome
    return own.verdict is Verdict.OUT_OF_MEMORY and bool(own.exception or own.cause) and not diagnosis.is_on_jvm


def _passes_without(diagnosis: Diagnosis, rest: Remainder) -> RunCount | None:
    """For a destructor's work, which no allocator can undo. The statement that failed must still be there."""
    lines = {each.line for each in diagnosis.failures}
    if rest.outcome.verdict is not Verdict.OK or (None not in lines and lines & set(rest.left_out)):
        return None
    change = f"without line {listed(list(map(str, rest.left_out)), 5)}"
    if None in lines and len(rest.left_out) > 1:  # Any of them may be what fails at exit.
        return None
    found = contrast(diagnosis, Control(change, lambda _: rest.case))
    return found.count if found.is_significant else None


class GuardShortScript(Experiment):
    """The report shows the short script, so the block's story must have that script's lines."""

    name = "guard, on the short script"
    needs_time = False
    is_listed_when_skipped = False

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        return None if diagnosis.guarded and diagnosis.reduced else "There is no story to tell anew."

    def run(self, diagnosis: Diagnosis) -> str:
        short, reduced, known = diagnosis.short_case(), diagnosis.reduced, diagnosis.guarded
        assert short and reduced and known
        misuse = reduced if reduced.story else _on_guard(diagnosis, short, diagnosis.guard)[0]
        if not (misuse and misuse.cause == known.cause):
            diagnosis.reduced = None
            raise CannotCheck("The short script does not misuse memory as the whole does, so the whole is kept.")
        diagnosis.guarded = misuse
        return misuse.message or ""


def _on_guard(diagnosis: Diagnosis, case: Case, guard: Guard) -> tuple[Outcome | None, RunCount]:
    """The first misuse that the guard names, and how often it did."""
    runs, stopped = 0, []
    for outcome in Runner(case, guard).repeat(max(_RUNS, _tries(diagnosis)), _seconds(diagnosis)):
        if outcome.verdict is Verdict.UNCHECKED:
            raise CannotCheck(outcome.message)
        if outcome.verdict is Verdict.HANG:
            raise CannotCheck("On the guard, which is slower, it did not end in time. Raise --timeout.")
        is_new = outcome.verdict is not diagnosis.outcome.verdict or outcome.exception != diagnosis.outcome.exception
        if outcome.verdict is Verdict.OUT_OF_MEMORY and is_new and not guard.samples:
            raise CannotCheck("With pages for every block, it ran out of memory. Raise --memory.")
        runs += 1
        if outcome.story:
            stopped.append(outcome)
        is_ample = runs >= _RUNS or runs * (outcome.seconds or 0) > _SECONDS_FOR_MORE_RUNS
        if is_ample if stopped else runs >= _tries(diagnosis):
            break
    return next(iter(stopped), None), RunCount(guard.how, runs, len(stopped))


def _tries(diagnosis: Diagnosis) -> int:
    count = diagnosis.count()
    return runs_to_rule_out(count.failures, count.runs)


def _seconds(diagnosis: Diagnosis) -> float:
    return diagnosis.seconds_left * _SHARE_OF_THE_TIME


def _is_at_the_failure(diagnosis: Diagnosis, misuse: Outcome) -> bool:
    """Whether a plain run has crashed in the very function, or the very call, in which the guard stopped the script."""
    function, entry = misuse.culprit and misuse.culprit.function, _entry(misuse)
    return any(
        each.line == misuse.line
        and ((function and each.culprit and each.culprit.function == function) or (entry and _entry(each) == entry))
        for each in diagnosis.failures
    )


def _entry(outcome: Outcome) -> str | None:
    """The library's function that the script called."""
    frame = Stack(outcome).native_entry()
    return frame.function if frame else None


def _credit(diagnosis: Diagnosis, misuse: Outcome, counts: list[RunCount]) -> str:
    diagnosis.guarded = diagnosis.misuse_in_original = misuse
    # The package that stumbles on the damage is often not the one that did it.
    blamed = language_of(diagnosis.case.script).packages_used(diagnosis.case, misuse).to_blame
    diagnosis.package = diagnosis.named_package or blamed or diagnosis.package
    _explain(diagnosis, misuse, [diagnosis.count(), *counts])
    return misuse.message or ""


def _explain(diagnosis: Diagnosis, misuse: Outcome, counts: list[RunCount]) -> None:
    if not (kind := KIND_OF_MISUSE.get(misuse.cause)):
        return
    own = next((each for each in counts if each.change == AS_IT_IS), None)
    plainly = f"fails {own.failures} of {own.runs} {AS_IT_IS}, and " if own else ""
    guard = next(each for each in counts if each.change.startswith(Guard.how))
    name = "An underflow" if misuse.cause == "buffer-underflow" else NAME_OF_MISUSE[kind]
    sentences = [f"{name}: {plainly}the guard stops {guard.failures} of {guard.runs}.", misuse.message]
    file, given = diagnosis.in_named_file(misuse)
    if steps := [f"{event.what} at line {event.line}" for event in given.story if event.line]:
        sentences.append(f"In {file}, it was {', '.join(steps)}.")
    cures = [each for each in counts if each is not own and not each.failures]
    sentences += [f"The script fails 0 of {each.runs} {each.change}." for each in cures]
    diagnosis.explain(Explanation(kind, " ".join(filter(None, sentences)), tuple(counts)))
