"""Whether a bundle with other files, or another script, still has the bug."""

from __future__ import annotations

import ast
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from bindprobe.identity.fingerprint import signed
from bindprobe.model.case import Case
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction.controls import Control
from bindprobe.reduction.failure import Failure
from bindprobe.reduction.judge import SameBugJudge
from bindprobe.reduction.project.bundle import Bundle
from bindprobe.reduction.project.modules import importable_names
from bindprobe.reduction.task import Task
from bindprobe.reproducers.workspace import moved
from bindprobe.running.containment import contained
from bindprobe.running.python.edits import syntax
from bindprobe.running.runner import Runner, runs_to_see_again
from bindprobe.running.shield.copied import Copied

_FIRST_LOOK_AT_A_HANG = 3.0


class OutOfTime(Exception):
    pass


class QuickTrials:
    """Candidates that differ a little from the bundle that it was made for, each in a fork."""

    def __init__(self, judge: SameBugJudge, copy: Copied, known: Outcome) -> None:
        self._judge, self._copy, self._known = judge, copy, known

    def outcome(self, candidate: Bundle) -> Outcome | None:
        """None unless it fails alike. Raises OutOfTime."""
        if self._judge.trials.seconds_left <= 0:
            raise OutOfTime
        self._copy.entries = candidate.files
        outcome = self._judge.judge([candidate.text])[0]
        # A function that is given no file, or an empty one, may well die too: in the C library, and of something else.
        has_moved = outcome and not self._judge.failure.varies and _crash_site(outcome) != _crash_site(self._known)
        return None if has_moved else outcome


def _crash_site(outcome: Outcome) -> str | None:
    return outcome.frames[0].library if outcome.verdict is Verdict.CRASH and outcome.frames else None


class BundleTrials:
    def __init__(self, task: Task, controls: Sequence[Control], failures: Sequence[Outcome]) -> None:
        self._task, self._controls = task, controls
        self._failures = [Failure(task.seen.outcome, failures)]
        self.runs = 0

    def contained(self, bundle: Bundle, copy: Copied | None = None) -> Case:
        return contained(bundle.case(copy), is_sandboxed=self._task.is_sandboxed, mentions="")

    def allow_merging(self, bundle: Bundle, outcome: Outcome) -> None:
        """A signature may name the function that failed, unless that is in the script, where it is about to be."""
        assert outcome.script
        script, modules = outcome.script.path, {str(bundle.base / name) for name in bundle.modules}
        as_merged = moved(outcome, lambda path: script if path in modules else path)
        self._failures.append(Failure(signed(replace(as_merged, signature=None))))

    def fresh(self, candidate: Bundle, before: Bundle | None = None) -> Outcome | None:
        """Its failure in a fresh process. It must also pass under each control under which `before` does."""
        outcome = self._failure_of(candidate)
        for control in self._controls if outcome and before else ():
            if before and not self._passes(candidate, control) and self._passes(before, control):
                return None
        return outcome

    @contextmanager
    def quick(self, bundle: Bundle, outcome: Outcome, deadline: float) -> Iterator[QuickTrials]:
        """Raises OutOfTime, also if `bundle` itself does not fail again."""
        copy = bundle.copy()
        case, check = self.contained(bundle, copy), self._task.seen.check
        with closing(SameBugJudge(case, check, Failure(outcome), 1, _foreign_imports(bundle))) as judge:
            try:
                judge.stop_at(deadline)
                if not judge.measure(bundle.text, is_whole=True):
                    raise OutOfTime
                for control in self._controls:
                    judge.add_control(control, bundle.text)
                yield QuickTrials(judge, copy, outcome)
            finally:
                self.runs += judge.runs

    def _failure_of(self, candidate: Bundle) -> Outcome | None:
        first = self._task.seen.outcome
        runner = Runner(self.contained(candidate), self._task.seen.check)
        tries = 2 * runs_to_see_again(first)
        for attempt in range(tries):
            self.runs += 1
            is_first_look = first.verdict is Verdict.HANG and attempt < tries - 1
            outcome = runner.fresh(seconds=_FIRST_LOOK_AT_A_HANG) if is_first_look else runner.fresh()
            if any(failure.is_alike(outcome) for failure in self._failures):
                return replace(outcome, runs=first.runs, failures=first.failures)
            is_broken = outcome.verdict is Verdict.ERROR and self._failures[0].is_broken_by_edit(outcome)
            if is_broken or time.monotonic() >= self._task.deadline:
                break
        return None

    def _passes(self, bundle: Bundle, control: Control) -> bool:
        self.runs += 1
        return control.is_passed_by(control.runner(self.contained(bundle), self._task.seen.check).fresh())


def _foreign_imports(bundle: Bundle) -> str:
    """What quick runs can share. The user's own modules change from one to the next, so each imports them itself."""
    code = [*bundle.modules, *bundle.libraries]
    own = {name.partition(".")[0] for file in code for name in importable_names(file, bundle.files)} | {"__future__"}
    names: list[str] = []
    sources: list[str | bytes] = [bundle.text, *(bundle.files[name] for name in bundle.modules)]
    for source in sources:
        with suppress(SyntaxError, ValueError, RecursionError):
            for node in ast.walk(syntax.parse(source)):
                if isinstance(node, ast.Import):
                    names += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.append(node.module)
    foreign = (name for name in dict.fromkeys(names) if name.partition(".")[0] not in own)
    return "".join(f"try: import {name}\nexcept Exception: pass\n" for name in foreign)
