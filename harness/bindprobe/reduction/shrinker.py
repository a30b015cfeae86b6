"""The greedy search for a smaller script: try an edit, and keep it if the bug is still there."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from bindprobe.model.outcome import Outcome
from bindprobe.running.edits.tree import Edit, Pass
from bindprobe.running.languages import language_of

_MAX_WIDTH = 240


class Judge(Protocol):
    jobs: int

    def judge(self, texts: Sequence[str]) -> list[Outcome | None]:
        """For each of at most `jobs` texts, its outcome if that is the same bug."""


class Shrinker:
    """Shrinks `text`, which failed with `outcome`, until the deadline or until `max_runs` texts have been judged.

    `keep` is called with each text that is the best so far, and `history` lists them. With `keeps_values`, the edits
    that change values are left out. It also stops once `patience` seconds, after as many at the start, have gained no
    line.
    """

    def __init__(
        self,
        text: str,
        outcome: Outcome,
        judge: Judge,
        deadline: float,
        keep: Callable[[str], None] = lambda _: None,
        max_runs: float = math.inf,
        *,
        keeps_values: bool = False,
        patience: float = math.inf,
    ) -> None:
        assert outcome.script
        self._judge, self._deadline, self._keep, self._runs_left = judge, deadline, keep, max_runs
        self._tree = language_of(outcome.script.path).parse(text, outcome.script.path)
        self._first_pass = self._tree.first_pass(outcome)
        self._keeps_values = keeps_values
        self._patience, self._gives_up_at = patience, time.monotonic() + 2 * patience
        self._refused: set[str] = set()
        self.history = [text]

    def run(self) -> bool:
        """Until a whole round gains nothing, or its patience ends. False if it ran out of time or runs before that."""
        self._exhaust(self._first_pass)
        before = 0
        while before < len(self.history) and self._has_budget():
            before = len(self.history)
            for edits in self._tree.passes():
                self._exhaust(edits)
        return self._runs_left > 0 and time.monotonic() < self._deadline

    def _has_budget(self) -> bool:
        return self._runs_left > 0 and time.monotonic() < min(self._deadline, self._gives_up_at)

    def _exhaust(self, edits: Pass) -> None:
        tried: set[object] = set()
        candidates = self._candidates(edits, tried)
        while self._has_budget() and (batch := list(islice(candidates, self._judge.jobs))):
            self._runs_left -= len(batch)
            outcomes = self._judge.judge([text for _, text in batch])
            kept = [candidate for candidate, outcome in zip(batch, outcomes, strict=True) if outcome]
            self._refused.update(text for (_, text), outcome in zip(batch, outcomes, strict=True) if not outcome)
            if kept:
                edit, text = min(kept, key=lambda candidate: _size(candidate[1]))
                tried.difference_update(other.key for other, _ in kept if other is not edit)
                edit.apply()
                if text.count("\n") < self.history[-1].count("\n"):
                    self._gives_up_at = max(self._gives_up_at, time.monotonic() + self._patience)
                self.history.append(text)
                self._keep(text)
                candidates = self._candidates(edits, tried)

    def _candidates(self, edits: Pass, tried: set[object]) -> Iterator[tuple[Edit, str]]:
        for edit in edits():
            if not self._has_budget():
                return
            if edit.key not in tried and not (self._keeps_values and edit.changes_values):
                tried.add(edit.key)
                text = self._tree.text_with(edit)
                if text is not None and self._is_worth_running(edit, text):
                    yield edit, text

    def _is_worth_running(self, edit: Edit, text: str) -> bool:
        best = self.history[-1]
        is_smaller = _size(text) < _size(best) or (edit.flattens and _depth(text) < _depth(best))
        is_legible = _width(text) <= max(_MAX_WIDTH, _width(best))
        is_new = text not in self._refused and text not in self.history
        return is_smaller and is_legible and is_new and self._tree.can_replace(best, text)


def _size(text: str) -> tuple[int, int]:
    return text.count("\n"), len(text)


def _depth(text: str) -> int:
    return sum(len(line) - len(line.lstrip()) for line in text.split("\n"))


def _width(text: str) -> int:
    return max(map(len, text.split("\n")))
