"""Recording what two runs of a script print, and saying where they differ."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bindprobe.checks.printed import DEFAULT, Divergence, Tolerance, first_difference, lines_of
from bindprobe.identity.signature import format_signature, masked
from bindprobe.model.case import Case, Instrument
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Difference, Outcome, Verdict
from bindprobe.running.languages import language_of
from bindprobe.shortening import CUT, around, start_of, unmarked, window

if TYPE_CHECKING:
    from bindprobe.running.runner import Side

RERUNS = 3
_CONTEXT_LINES = 3
_MAX_WIDTH = 2000
_LONGEST_QUOTED_WHOLE, _QUOTED_WIDTH = 200, 80
_NOT_INSTALLED = ("ModuleNotFoundError", "ImportError", "CompileError")
# The engine refuses a script with other types. Where the real library gets past the same line, these are its own gaps.
_GAPS = ("AttributeError", "KeyError", "NameError", "NotImplementedError", "TypeError")


class Printing(Instrument):
    """Keeps what the script itself printed in the last run, in pieces, each with the script's line."""

    def __init__(self, *, masks_errors: bool) -> None:
        self._masks_errors = masks_errors
        self.pieces: list[tuple[bytes, int | None]] = []

    def prepare(self, launch: Launch, scratch: Path) -> None:
        assert launch.script
        self._language = language_of(launch.script.path)
        self._language.record_printing(launch, scratch, masks_errors=self._masks_errors)

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        self.pieces = self._language.printed(ending, scratch)
        if ending.recorded("overflow") and outcome.verdict in (Verdict.OK, Verdict.ERROR):
            return unchecked(outcome, "The script printed more than can be compared: about 40 MB, or a million writes.")
        return outcome


@dataclass(frozen=True)
class PrintedRun:
    """How a run ended, and what the script printed in it."""

    outcome: Outcome
    pieces: Sequence[tuple[bytes, int | None]]

    @cached_property
    def text(self) -> str:
        return b"".join(data for data, _ in self.pieces).decode(errors="backslashreplace")

    @property
    def ending(self) -> tuple[object, ...]:
        return self.outcome.verdict, self.outcome.line

    @property
    def progress(self) -> float:
        """The top-level line at which the script stopped."""
        if not self.outcome.verdict.is_finding:
            return math.inf
        return next((frame.line or 0 for frame in reversed(self.outcome.frames) if frame.kind != "native"), 0)

    def line_that_printed(self, printed_line: int) -> int | None:
        for data, line in self.pieces:
            printed_line -= data.count(b"\n")
            if printed_line < 0:
                return line
        return self.pieces[-1][1] if self.pieces and not self.pieces[-1][0].endswith(b"\n") else None


class ComparedSide(NamedTuple):
    case: Case
    run: Callable[[], PrintedRun]


def printed_run(side: Side) -> PrintedRun:
    """Run a side that has a Printing among its instruments."""
    (printing,) = (each for each in side.case.instruments if isinstance(each, Printing))
    return PrintedRun(side.run(), printing.pieces)


class Comparison:
    """Runs both sides, and finds a mismatch only if each side, run `reruns` more times, agrees with itself."""

    def __init__(
        self, target: ComparedSide, other: ComparedSide, tolerance: Tolerance = DEFAULT, reruns: int = RERUNS
    ) -> None:
        self._target, self._other, self._tolerance, self._reruns = target, other, tolerance, reruns
        self._names = target.case.environment.label, other.case.environment.label

    def outcome(self) -> Outcome:
        ours = self._target.run()
        outcome = ours.outcome
        if outcome.verdict is Verdict.UNCHECKED:
            return outcome
        if outcome.exception in _NOT_INSTALLED:
            return unchecked(outcome, f"The script cannot be run on {self._names[0]}: {outcome.message}.")
        theirs = self._other.run()
        if obstacle := self._obstacle(ours, theirs):
            return outcome.with_notes(obstacle) if outcome.verdict.is_finding else unchecked(outcome, obstacle)

        divergence = first_difference(ours.text, theirs.text, self._tolerance)
        outcome = replace(outcome, difference=divergence and self._excerpts(ours, theirs, divergence))
        died = outcome.verdict not in (Verdict.OK, Verdict.ERROR)
        if died or (divergence is None and self._end_alike(ours, theirs)):
            return outcome.with_notes(self._agreement(ours, theirs))
        if variation := self._variation(ours, theirs, divergence):
            return replace(unchecked(outcome, variation), cause="varying-output")
        return self._mismatch(outcome, ours, theirs, divergence)

    def _agreement(self, ours: PrintedRun, theirs: PrintedRun) -> str:
        """A note for an outcome that the comparison leaves as it is."""
        if ours.outcome.verdict is not Verdict.OK:
            return f"On {self._names[1]}, the script {how_it_ended(theirs.outcome)}"
        if not ours.text:
            return "The script printed nothing, so only how it ended was compared."
        return f"{self._names[0]} and {self._names[1]} printed the same {len(lines_of(ours.text))} lines."

    def _end_alike(self, ours: PrintedRun, theirs: PrintedRun) -> bool:
        if self._other.case.script != self._target.case.script:
            return ours.outcome.verdict is theirs.outcome.verdict
        # A library that computes in the background raises at a later line than one that does not.
        same_error = ours.outcome.exception and ours.outcome.exception == theirs.outcome.exception
        return ours.ending == theirs.ending or bool(same_error and theirs.outcome.verdict is Verdict.ERROR)

    def _obstacle(self, ours: PrintedRun, theirs: PrintedRun) -> str | None:
        """Why the other side's run says nothing about the target."""
        outcome = theirs.outcome
        if outcome.verdict is Verdict.UNCHECKED:
            return outcome.message
        is_gap = outcome.exception in _GAPS or outcome.verdict in (Verdict.HANG, Verdict.OUT_OF_MEMORY, Verdict.CRASH)
        is_engines = self._other.case.environment.reference and is_gap and ours.ending != theirs.ending
        if is_engines or outcome.exception in _NOT_INSTALLED:
            return f"The script cannot be run on {self._names[1]}, where it {how_it_ended(outcome)}"
        return None

    def _variation(self, ours: PrintedRun, theirs: PrintedRun, divergence: Divergence | None) -> str | None:
        """Run both again, to see whether either disagrees with itself no later than it disagrees with the other."""
        pairs = (self._other, theirs), (self._target, ours)
        places: dict[int, str] = {}  # where each side varies, by its index
        for index, (side, first) in list(enumerate(pairs)) * self._reruns:
            if index not in places and (place := self._where_it_varies(first, side.run(), divergence)):
                places[index] = place
        if not places:
            return None
        index, place = next(iter(places.items()))
        if len(places) == len(pairs):
            return (
                f"The script's own output varies between runs on both sides ({place}), so they cannot be compared. "
                "If it draws random numbers, seed them, and print no times, addresses or unordered sets."
            )
        varying, steady = (pairs[each][0].case for each in (index, 1 - index))
        said = (
            f"The output varies between runs on {varying.environment.label} ({place}), so the sides cannot be "
            f"compared. On {steady.environment.label} it was the same in all {self._reruns + 1} runs."
        )
        if varying.environment.reference:
            return said
        return f"{said} `bindprobe run --uninit` on the side that varies tests whether it reads unwritten memory."

    def _where_it_varies(self, first: PrintedRun, again: PrintedRun, divergence: Divergence | None) -> str | None:
        own = first_difference(first.text, again.text, self._tolerance)
        if own and (divergence is None or own.position <= divergence.position):
            line = first.line_that_printed(own.left_line)
            return f"printed line {own.left_line + 1}" + (f", from line {line} of the script" if line else "")
        return "how it ends" if divergence is None and again.ending != first.ending else None

    def _excerpts(self, ours: PrintedRun, theirs: PrintedRun, divergence: Divergence) -> Difference:
        before = min(_CONTEXT_LINES, divergence.left_line, divergence.right_line)
        target, target_column = excerpt(lines_of(ours.text), divergence.left_line, divergence.left_column, before)
        reference, reference_column = excerpt(
            lines_of(theirs.text), divergence.right_line, divergence.right_column, before
        )
        at = divergence.left_line + 1
        return Difference(*self._names, target, reference, at - before, at, target_column, reference_column)

    def _mismatch(
        self, outcome: Outcome, ours: PrintedRun, theirs: PrintedRun, divergence: Divergence | None
    ) -> Outcome:
        runs = ours, theirs
        printed = []  # For each side, the line that differs, or nothing if its output had ended.
        if divergence:
            printed = [
                lines_of(ours.text)[divergence.left_line :][:1],
                lines_of(theirs.text)[divergence.right_line :][:1],
            ]
        if divergence and all(
            line or run.outcome.verdict is Verdict.OK for line, run in zip(printed, runs, strict=True)
        ):
            cause, line = "different-output", ours.line_that_printed(divergence.left_line)
            line = line or theirs.line_that_printed(divergence.right_line)
            facts = list(map(what_it_printed, printed, (divergence.left_column, divergence.right_column)))
            # Signatures are stored, so they go by how a line starts, wherever in it the difference lies.
            identity = [f"printed {lines[0].strip()[:200]!r}." if lines else "printed no more." for lines in printed]
            outcome = replace(outcome, exception=None, frames=())
        else:
            failed = min(runs, key=lambda run: run.progress)
            cause, line = "different-ending", failed.outcome.line
            facts = identity = [how_it_ended(run.outcome) for run in runs]
            outcome = replace(outcome, exception=failed.outcome.exception, frames=failed.outcome.frames)
        code = lines_of(outcome.script.text)[line - 1 : line] if outcome.script and line else []
        return replace(
            outcome,
            verdict=Verdict.MISMATCH,
            cause=cause,
            line=line,
            message="\n".join(f"On {name}, the script {fact}" for name, fact in zip(self._names, facts, strict=True)),
            signature=format_signature(Verdict.MISMATCH, cause, [*map(masked, identity), *map(str.strip, code)]),
            failures=1,
        )


def excerpt(printed: Sequence[str], at: int, column: int, before: int) -> tuple[tuple[str, ...], int | None]:
    """The lines around line `at`, and where `column` of that line lies in what is kept of it, counted from 1."""
    lines = printed[at - before : at + _CONTEXT_LINES + 1]
    kept = [start_of(line, _MAX_WIDTH) for line in lines]
    if len(lines) <= before:
        return tuple(kept), None
    kept[before], column = window(lines[before], column, _MAX_WIDTH)
    return tuple(kept), column + 1


def what_it_printed(lines: Sequence[str], column: int) -> str:
    if not lines:
        return "printed no more."
    if len(lines[0].strip()) <= _LONGEST_QUOTED_WHOLE:
        return f"printed {lines[0].strip()!r}."
    return f"printed {around(lines[0], column, _QUOTED_WIDTH)!r}, parting at column {column + 1:,}."


def how_it_ended(outcome: Outcome) -> str:
    if outcome.verdict is Verdict.OK:
        return "ran to its end."
    earlier, _, last = unmarked(outcome.message or "").strip().rpartition("\n")
    message = last[:300].rstrip(".")
    if message and earlier:
        message = CUT + message
    if message and (len(last) > 300 or (outcome.message or "").endswith(CUT)):
        message += CUT
    what = outcome.exception or outcome.signal or outcome.verdict
    place = f" at line {outcome.line}" if outcome.line else ""
    return f"ended with {what}{place}: {message}." if message else f"ended with {what}{place}."


def unchecked(outcome: Outcome, reason: str) -> Outcome:
    blank = replace(outcome, exception=None, signature=None, line=None, frames=(), culprit=None, runs=0, failures=0)
    return replace(blank, verdict=Verdict.UNCHECKED, message=reason)
