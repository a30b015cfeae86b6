"""What it takes for a candidate to fail as the original does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations

from bindprobe.identity.fingerprint import is_same_bug
from bindprobe.identity.places import Stack
from bindprobe.identity.refusals import NEVER_INTENDED
from bindprobe.identity.signature import masked_message, place_of
from bindprobe.identity.symbols import library_stem
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.edits.reader import ScriptReader, Slice
from bindprobe.running.languages import language_of


class Failure:
    """The bug that `first` shows, with the other ways in which it has been seen to strike."""

    def __init__(self, first: Outcome, others: Iterable[Outcome] = ()) -> None:
        self.first = first
        self.keeps_values = False
        """True if nothing but the script's own values tells this failure from a mistake that an edit makes."""
        self._ways = [first]
        self._other_bugs: set[str | None] = set()
        self._held: tuple[Outcome, Slice] | None = None
        for outcome in others:
            self.learn(outcome)

    @property
    def reader(self) -> ScriptReader:
        return _reader(self.first)

    @property
    def varies(self) -> bool:
        """Whether it crashes at different places."""
        return self.first.verdict is Verdict.CRASH and len({way.signature for way in self._ways}) > 1

    @property
    def is_hang(self) -> bool:
        return self.first.verdict is Verdict.HANG

    @property
    def is_measured(self) -> bool:
        """Whether one verdict is made of many calls or runs already, and so is both costly and steady."""
        return self.first.verdict in (Verdict.LEAK, Verdict.MISMATCH)

    def learn(self, outcome: Outcome) -> None:
        """From a run of the script before anything was taken out."""
        if not outcome.verdict.is_finding or self._is_known_way(outcome):
            return
        if is_same_bug(self.first, outcome) or _is_other_way(self.first, outcome):
            self._ways.append(outcome)
        else:
            self._other_bugs.add(outcome.signature)

    def forget_other_ways(self) -> None:
        """Once the random numbers are fixed. It may have been they that chose among several bugs."""
        self._ways = [self.first]

    def hold_to(self, outcome: Outcome, *, has_control: bool) -> None:
        """Take this run of the script that the search starts from as the measure of its candidates."""
        self._held = outcome, self.reader.slice_of(outcome)
        self.keeps_values = not has_control and not _is_bug_whatever_the_input(outcome)

    def is_first_way(self, outcome: Outcome) -> bool:
        return _is_same_way(self.first, outcome)

    def is_alike(self, outcome: Outcome) -> bool:
        """A way that is known or, for a bug that varies, any crash under the same function of the library."""
        if self._is_known_way(outcome):
            return True
        is_crash = self.varies and outcome.verdict is Verdict.CRASH
        return is_crash and any(_entry(way) == _entry(outcome) for way in self._ways)

    def is_shown_by(self, hits: Sequence[Outcome]) -> bool:
        """Runs that are all alike may still be another bug, if they settle on one place that is not the first."""
        if not self.varies or any(map(self.is_first_way, hits)):
            return bool(hits)
        return any(map(self._is_known_way, hits)) and len({hit.signature for hit in hits}) > 1

    def is_broken_by_edit(self, outcome: Outcome) -> bool:
        """Whether a run that is not alike shows that another run would not be either."""
        return outcome.verdict in (Verdict.ERROR, Verdict.HANG) and outcome.signature not in self._other_bugs

    def may_hold(self, text: str) -> bool:
        """False for a text that `holds` is sure to refuse, which spares its run."""
        return not (self._held and self.keeps_values) or self._held[1].terms <= self.reader.terms_of(text)

    def holds(self, outcome: Outcome) -> bool:
        """Whether a candidate that fails alike does so for the original's reason, and shows as much."""
        if self._held is None:
            return True
        original, needed = self._held
        if merges_lines(original, outcome):
            return False
        if self.keeps_values:
            return needed.terms <= self.reader.slice_of(outcome).terms
        if outcome.verdict in (Verdict.ERROR, Verdict.HANG, Verdict.MISMATCH) and needed.library_calls:
            calls = self.reader.slice_of(outcome).library_calls
            return bool(calls) and calls <= needed.library_calls
        return True

    def _is_known_way(self, outcome: Outcome) -> bool:
        return any(_is_same_way(way, outcome) for way in self._ways)


def _is_bug_whatever_the_input(outcome: Outcome) -> bool:
    """No input excuses a crash. An exception, a hang or a want of memory may be just what an edited script asks for."""
    if outcome.verdict is Verdict.ERROR:
        return outcome.cause == "panic" or outcome.exception in NEVER_INTENDED
    return outcome.verdict not in (Verdict.HANG, Verdict.OUT_OF_MEMORY)


def _is_same_way(known: Outcome, other: Outcome) -> bool:
    if known.verdict is other.verdict is Verdict.MISMATCH:  # Its signature has the text of the line that printed.
        return is_same_bug(known, other) or _difference(known) == _difference(other)
    if not is_same_bug(known, other):
        return False
    ours, theirs = _entry(known), _entry(other)  # Two functions that each lack a check may die in one helper.
    return known.verdict is not Verdict.CRASH or ours == theirs or not (ours and theirs)


def _difference(outcome: Outcome) -> tuple[str | None, ...]:
    blamed = place_of(outcome.culprit) if outcome.culprit else None
    return outcome.cause, outcome.exception, masked_message(outcome), blamed


def _is_other_way(first: Outcome, other: Outcome) -> bool:
    """For two runs of one script: whether the same call failed in both, or both met damage done earlier."""
    if first.verdict is not other.verdict or first.verdict is Verdict.LEAK:
        return False
    is_same_statement = _statement(first) == _statement(other)
    if first.verdict is not Verdict.CRASH:
        return is_same_statement and (first.exception, first.cause) == (other.exception, other.cause)
    ours, theirs = _entry(first), _entry(other)
    return (is_same_statement and (ours == theirs or not (ours and theirs))) or not (ours or theirs)


def _entry(outcome: Outcome) -> str | None:
    """The library's function that the binding called, if the stack reaches that far."""
    if outcome.cause == "stack-overflow":
        return None
    entry = Stack(outcome).native_entry()
    return (entry.function or library_stem(entry.library or "")) if entry else None


def _statement(outcome: Outcome) -> list[str]:
    """The statement that failed, however it is laid out."""
    return _reader(outcome).statement_at(outcome.script.text, outcome.line) if outcome.script else []


def _reader(outcome: Outcome) -> ScriptReader:
    return language_of(outcome.script.path if outcome.script else None).reader()


def merges_lines(original: Outcome, candidate: Outcome) -> bool:
    """Whether the allocation, the free or the use of a block has lost the line that it had to itself."""
    if not (original.allocated_line or original.freed_line):
        return False
    before, after = ((each.allocated_line, each.freed_line, each.line) for each in (original, candidate))
    pairs = [(old, new) for old, new in zip(before, after, strict=True) if old]
    return not all(new for _, new in pairs) or any(a[0] != b[0] and a[1] == b[1] for a, b in combinations(pairs, 2))
