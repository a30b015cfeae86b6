"""Change what new memory holds. If the failure follows one block's fill, that block is read before it is written."""

from __future__ import annotations

import math
import time

from bindprobe.checks.uninit import Uninit, Zeroed
from bindprobe.checks.uninit.fills import Pattern
from bindprobe.checks.uninit.report import CAUSE
from bindprobe.checks.uninit.runs import STDERR, STDOUT
from bindprobe.checks.uninit.search import Dependence
from bindprobe.diagnosis.contrast import contrast
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.identity.cython import shown_name
from bindprobe.identity.fingerprint import is_same_bug
from bindprobe.model.errors import BindprobeError
from bindprobe.model.outcome import Explanation, Outcome, RunCount, Verdict
from bindprobe.reduction.controls import Control
from bindprobe.running.languages import language_of
from bindprobe.running.runner import Runner
from bindprobe.running.sanitizers import NO_OTHER_ALLOCATOR

_SHARE_OF_THE_TIME = 0.6
_STEADY_RUNS = 8
_LEAST_SECONDS, _SLACK = 10.0, 20  # A fill can turn a count into an endless loop.


class FillNewMemory(Experiment):
    name = "uninitialised memory"
    explains = "uninitialised-memory"

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        outcome = diagnosis.outcome
        if outcome.cause == CAUSE:
            return None
        if outcome.verdict not in (Verdict.CRASH, Verdict.ERROR, Verdict.MISMATCH):
            return "It looks for a wrong result or a crash, and this is another kind of bug."
        if outcome.sanitizer:
            return NO_OTHER_ALLOCATOR
        if outcome.story or diagnosis.guarded:
            return "The guard has found a misuse of memory."
        if diagnosis.case.environment.reference:
            return "The reference engine has no native code."
        if outcome.verdict is Verdict.CRASH:
            zeroed = Runner(diagnosis.case, Zeroed()).fresh(seconds=diagnosis.seconds_left)
            if is_same_bug(outcome, zeroed) and zeroed.cause == outcome.cause:
                return "It crashes alike when new memory is zeroed."
        return None

    def run(self, diagnosis: Diagnosis) -> str:
        own, check = diagnosis.outcome, diagnosis.check
        if isinstance(check, Uninit) and own.cause == CAUSE:
            outcome = own
        else:
            # Only a change in how it fails bears on a failure. What it prints on the way may be another matter.
            check = Uninit(ignore_output=own.verdict is not Verdict.MISMATCH)
            check.learnt.deadline = time.monotonic() + diagnosis.seconds_left * _SHARE_OF_THE_TIME
            outcome = Runner(diagnosis.case, check).fresh(seconds=_LEAST_SECONDS + _SLACK * (own.seconds or 0))
            check.learnt.deadline = math.inf
        if outcome.verdict is Verdict.UNCHECKED:
            raise BindprobeError(outcome.message)
        found = check.learnt.dependence
        if outcome.cause != CAUSE or not found:
            return "the result was not seen to depend on what new memory holds"
        if outcome is not own and not (_accounts_for(own, outcome, found) and _is_cured(diagnosis, check, found)):
            diagnosis.add_finding(outcome)
            return "a result depends on what new memory holds, but not this failure"

        explanation = _explanation(outcome, found)
        diagnosis.explain(explanation, _control(check, found))
        if outcome is not own:  # Under this check the bug shows every time, and not just when the heap is unlucky.
            diagnosis.check, diagnosis.outcome, diagnosis.failures = check, outcome, [outcome]
        if not diagnosis.package:
            diagnosis.package = language_of(diagnosis.case.script).packages_used(diagnosis.case, outcome).to_blame
        return f"the result follows the fill of {_block(outcome, found)}"


def _accounts_for(own: Outcome, outcome: Outcome, found: Dependence) -> bool:
    """Whether the failure that was reported is the one that follows the fill."""
    if own.verdict is Verdict.MISMATCH:
        return outcome.line == own.line
    failed = [each.ending for each in (found.zeroed, found.filled) if each.ending.verdict is not Verdict.OK]
    if len(failed) == 1 and Verdict.CRASH in (own.verdict, failed[0].verdict):
        return True  # Where a wild value leads to a crash depends on the value.
    return all(each.line == own.line for each in failed)


def _is_cured(diagnosis: Diagnosis, check: Uninit, found: Dependence) -> bool:
    """A few runs that pass with zeros say little of a failure that comes and goes by itself."""
    own, control = diagnosis.count(), _control(check, found)
    is_steady = own.failures == own.runs >= _STEADY_RUNS
    return not control or is_steady or not contrast(diagnosis, control).stopped_by


def _passing_pattern(found: Dependence) -> Pattern | None:
    """None unless it passes with one fill and fails with the other."""
    verdicts = {Pattern.ZEROS: found.zeroed.ending.verdict, found.fill.pattern: found.filled.ending.verdict}
    passing = [pattern for pattern, verdict in verdicts.items() if verdict is Verdict.OK]
    return passing[0] if len(passing) == 1 else None


def _control(check: Uninit, found: Dependence) -> Control | None:
    if _passing_pattern(found) is not Pattern.ZEROS:
        return None
    return Control("when new memory is zeroed", check=Zeroed(check.learnt.pools))


def _block(outcome: Outcome, found: Dependence) -> str:
    if not found.block:
        return "new memory"
    culprit = outcome.culprit
    name = culprit and (f"`{shown_name(culprit)}`" if culprit.function else culprit.library)
    size = f" of {found.block.size:,} bytes" if (found.block.size or 0) > 1 else ""
    place = (f" by {name}" if name else "") + (f" at line {outcome.allocated_line}" if outcome.allocated_line else "")
    return f"a block{size}, allocated{place}" if place else f"a block{size}"


def _explanation(outcome: Outcome, found: Dependence) -> Explanation:
    runs, pattern, passing = found.runs, found.fill.pattern, _passing_pattern(found)
    changed, kept = (Pattern.ZEROS, pattern) if passing is pattern else (pattern, Pattern.ZEROS)
    if passing:
        verb = "fails"
    else:
        verb = "prints something else in" if found.part.stream in (STDOUT, STDERR) else "fails in another way in"
    text = (
        f"Uninitialised memory: {verb} {runs} of {runs} when new memory holds {changed}, "
        f"0 of {runs} when it holds {kept}."
    )
    if found.block:
        text += f" It is enough to fill {_block(outcome, found)}."
    counts = RunCount(f"when new memory holds {changed}", runs, runs), RunCount(f"when it holds {kept}", runs, 0)
    return Explanation("uninitialised-memory", text, counts)
