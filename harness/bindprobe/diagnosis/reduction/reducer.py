"""The search for the smallest script."""

from __future__ import annotations

import ast
import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

from bindprobe.diagnosis.reduction import expressions, inlining, statements, syntax
from bindprobe.diagnosis.reduction.oracle import Oracle
from bindprobe.diagnosis.reduction.syntax import Edit
from bindprobe.diagnosis.symptoms import Sighting
from bindprobe.errors import CannotCheck, UsageError
from bindprobe.isolation.case import Case, is_java
from bindprobe.isolation.containment import contained
from bindprobe.isolation.launching import read_script
from bindprobe.outcome import Outcome
from bindprobe.reproducers.gate import MAX_JOBS

log = logging.getLogger(__name__)

MAX_LINES = 20_000
Pass = Callable[[ast.Module], Iterator[Edit]]
_PASSES: tuple[Pass, ...] = (
    statements.strands,
    statements.deletions,
    statements.unwrappings,
    inlining.functions,
    statements.deletions,
    expressions.parts,
    expressions.operands,
    inlining.names,
    expressions.constants,
    expressions.literals,
)
_MAX_WIDTH = 240


@dataclass(frozen=True, slots=True)
class Reduction:
    text: str
    outcome: Outcome
    """Of `text`, in a fresh process."""
    executions: int
    is_finished: bool
    """False if the time ran out."""


def prepared(case: Case, *, is_enforced: bool = True) -> Case:
    """The case as its candidates run. Raises UsageError for a script that cannot be reduced."""
    if case.script is None or is_java(case.script):
        raise UsageError("Only a Python script can be reduced.")
    return contained(case, is_enforced=is_enforced, mentions=f"{syntax.text_of(_tree(case))} {case.args}")


def _tree(case: Case) -> ast.Module:
    assert case.script
    script, source = read_script(case.script)
    if script.text.count("\n") > MAX_LINES:
        raise UsageError(f"{case.script} is longer than the limit of {MAX_LINES:,} lines.")
    try:
        tree = syntax.parse(source)
        syntax.text_of(tree)
    except SyntaxError as error:
        problem = f"line {error.lineno}: {error.msg}. If that is newer syntax, run bindprobe on a newer Python"
        raise UsageError(f"{case.script} is not valid Python, at {problem}.") from error
    except (RecursionError, MemoryError) as error:
        raise UsageError(f"{case.script} is nested too deeply to be reduced.") from error
    return tree


def reduce_case(
    case: Case,
    sighting: Sighting,
    jobs: int | None = None,
    seconds: float = math.inf,
    keep: Callable[[str], None] = lambda _: None,
) -> Reduction:
    """`case` is `prepared`. `keep` is given each text that is the best so far."""
    jobs = min(len(os.sched_getaffinity(0)), 8) if jobs is None else jobs
    if not (1 <= jobs <= MAX_JOBS and seconds > 0):
        raise UsageError(f"--time must be more than 0, and -j from 1 to {MAX_JOBS}.")
    deadline, original = time.monotonic() + seconds, syntax.text_of(_tree(case))
    with closing(Oracle(case, sighting, jobs)) as oracle:
        text, outcome = original, oracle.start(syntax.parse(original), original)
        if outcome is None:
            raise CannotCheck("The bug did not show again, so it is too rare, or too changeable, to be reduced.")
        confirmed = None
        while outcome:
            search = _Search(text, outcome, oracle, deadline, keep)
            is_finished = search.run()
            if confirmed := oracle.confirm(search.history[-1]):
                text = search.history[-1]
                break
            log.info("A fresh process does not confirm that. Going back, to go on in a slower way")
            text, confirmed = _last_confirmed(search.history, oracle)
            keep(text)
            outcome = oracle.slow_down(text) if is_finished else None
        if not (confirmed := confirmed or oracle.confirm(text)):
            raise CannotCheck("No fresh process showed the bug again, so nothing can be confirmed.")
        keep(text)
        return Reduction(text, replace(confirmed, runs=1, failures=1), oracle.runs, is_finished)


def _last_confirmed(history: list[str], oracle: Oracle) -> tuple[str, Outcome | None]:
    good, bad, outcome = 0, len(history) - 1, None
    while bad - good > 1:
        middle = (good + bad) // 2
        if confirmed := oracle.confirm(history[middle]):
            good, outcome = middle, confirmed
        else:
            bad = middle
    return history[good], outcome


class _Search:
    def __init__(
        self, text: str, outcome: Outcome, oracle: Oracle, deadline: float, keep: Callable[[str], None]
    ) -> None:
        self._oracle, self._deadline, self._keep = oracle, deadline, keep
        self._tree = syntax.parse(text)
        self._running = _running(self._tree, outcome)
        self._unbound = syntax.unbound(self._tree) | {"next", "iter"}
        self._refused: set[str] = set()
        self.history = [text]

    def run(self) -> bool:
        """Until a whole round gains nothing. Says whether it got that far."""
        self._exhaust(lambda tree: statements.slices(tree, self._running))
        before = 0
        while before < len(self.history) and time.monotonic() < self._deadline:
            before = len(self.history)
            for edits in _PASSES:
                self._exhaust(edits)
            log.info("%d lines left, after %d runs", self.history[-1].count("\n"), self._oracle.runs)
        return time.monotonic() < self._deadline

    def _exhaust(self, edits: Pass) -> None:
        tried: set[object] = set()
        candidates = self._candidates(edits, tried)
        while time.monotonic() < self._deadline and (batch := list(islice(candidates, self._oracle.jobs))):
            shown = self._oracle.judge([text for _, text in batch])
            kept = [candidate for candidate, outcome in zip(batch, shown, strict=True) if outcome]
            self._refused.update(text for (_, text), outcome in zip(batch, shown, strict=True) if not outcome)
            if kept:
                edit, text = min(kept, key=lambda candidate: syntax.size(candidate[1]))
                tried.difference_update(other.key for other, _ in kept if other is not edit)
                edit.apply()
                self.history.append(text)
                self._keep(text)
                candidates = self._candidates(edits, tried)

    def _candidates(self, edits: Pass, tried: set[object]) -> Iterator[tuple[Edit, str]]:
        for edit in edits(self._tree):
            if edit.key not in tried and time.monotonic() < self._deadline:
                tried.add(edit.key)
                undoing = edit.apply()
                try:
                    text = syntax.text_of(self._tree) if syntax.unbound(self._tree) <= self._unbound else None
                except (ValueError, RecursionError, IndexError):  # a tree that no text parses to
                    text = None
                undoing.apply()
                if text is not None and self._is_worth_running(text, is_flattening=edit.key[0] in ("unwrap", "body")):
                    yield edit, text

    def _is_worth_running(self, text: str, *, is_flattening: bool) -> bool:
        best = self.history[-1]
        is_smaller = syntax.size(text) < syntax.size(best) or (is_flattening and _depth(text) < _depth(best))
        is_legible = _width(text) <= max(_MAX_WIDTH, _width(best))
        return (
            is_smaller
            and is_legible
            and text not in self._refused
            and text not in self.history
            and syntax.compiles(text)
            and not _loses_import(best, text)
        )


def _running(tree: ast.Module, outcome: Outcome) -> set[ast.AST]:
    """The simple statements on the lines that the outcome names."""
    path = outcome.script.path if outcome.script else None
    lines = {outcome.line, outcome.allocated_line, outcome.freed_line}
    lines |= {frame.line for frame in outcome.frames if frame.file == path}
    return {node for node in ast.walk(tree) if isinstance(node, ast.stmt) and node.lineno in lines}


def _depth(text: str) -> int:
    return sum(len(line) - len(line.lstrip()) for line in text.split("\n"))


def _width(text: str) -> int:
    return max(map(len, text.split("\n")))


def _loses_import(before: str, after: str) -> bool:
    """`import a.b` is done already in a fork server, where `a.b` would go on working without it."""
    gone = {line.strip() for line in before.split("\n")} - {line.strip() for line in after.split("\n")}
    modules = [name for line in gone if line.startswith("import ") for name in line[7:].split(", ") if "." in name]
    return any(f"{module}." in after and f"import {module}" not in after for module in modules)
