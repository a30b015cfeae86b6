"""What a parser gives back: an Outcome, and the marks that tell whether two reports are of one death."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

from bindprobe.identity.blame import fold_recursion, interrupted, is_evaluator
from bindprobe.identity.runtimes import is_runtime
from bindprobe.identity.signature import PAGE_SIZE
from bindprobe.logs.causes import fault_cause
from bindprobe.logs.cursor import Log
from bindprobe.logs.last_words import LastWords
from bindprobe.logs.margins import Source
from bindprobe.model.outcome import Event, Frame, Outcome, Verdict, innermost

MAX_FRAMES = 20_000
_KEPT_FRAMES = 200
_RUNAWAY, _SURELY_RUNAWAY = 10, 200
_PRINT_THE_CALL = frozenset({"asan", "ubsan", "tsan", "valgrind"})
"""Formats that give a caller's address as a run does, within the call. The others give the byte after it."""
# As Python, HotSpot and gdb say it, and as people do.
_GAP = re.compile(r"[\[(<]?(?:\.{3}|…)[\])>]?$|\.{3}<more frames>|\(More stack frames follow|<truncated rest of calls>")
_MISTAKES = {"use-after-free": "used", "double-free": "freed again", "invalid-free": "wrongly freed"}


class Stage(IntEnum):
    """Who reports on a dying process, in the order in which they print."""

    LAST_WORDS = 0
    ECHO = 1
    """Words that only follow from earlier ones, if there were any."""
    HANDLER = 2
    BACKTRACE = 3
    DEBUGGER = 4
    SHELL = 5
    SUMMARY = 6
    """A test runner or a CI service, any time later."""


class LogFrame(NamedTuple):
    """A frame, and its address in the process if the log gives one."""

    frame: Frame
    address: int | None = None


@dataclass(frozen=True, slots=True)
class Report:
    outcome: Outcome
    stage: Stage
    process: str | None = None
    mark: str | None = None
    """An address or a thread's id: equal in two printouts of one death, and seldom otherwise."""
    partial: bool = False
    """Whether the innermost frames were cut off."""
    first_line: int = 0
    last_line: int = 0
    between: int = 0
    """How many lines of other text lie between the report before and this one."""
    test: str | None = None
    """The test that a runner says was running."""
    source: Source = Source()  # noqa: RUF009
    """Who wrote it, as far as its lines' prefix says."""
    dump_file: str | None = None
    """The name of the file in which a test runner keeps what the process printed as it died."""


@dataclass(frozen=True, slots=True)
class Format:
    cues: tuple[str, ...]
    """Every line that `opener` is found in has one of these, as its tool prints it."""
    opener: re.Pattern[str]
    """Finds the first line of a report. The report's words begin at its group `start`, or else where it matches."""
    parse: Callable[[re.Match[str], Log], Report | None]
    """Takes the rest of the report from the log. Gives None for what turns out to be no crash."""
    is_sentence: bool = False
    """Whether the opener is part of a tool's own sentence, so that words before it do not make it a quotation."""
    spans_processes: bool = False
    """Whether several processes write one report, so that the parser gets every line, with its prefix."""


def crash(
    log_format: str,
    stage: Stage,
    stack: Sequence[LogFrame] = (),
    *,
    process: str | None = None,
    mark: str | None = None,
    partial: bool = False,
    words: LastWords | None = None,
    address: str | None = None,
    managed: Sequence[Frame] = (),
    **fields: Any,
) -> Report:
    """A report whose Outcome has these `fields`, and the cause that they imply if they state none.

    `address` is the fault's, in hexadecimal. `managed` are the Python or Java frames, if they were printed apart.
    """
    if words:
        fields |= {"cause": words.cause, "exception": words.exception, "message": words.message}
    if address:
        fields["fault_address"] = int(address, 16)
    frames = interrupted([entry.frame for entry in stack])
    stack = stack[len(stack) - len(frames) :]
    step_back = 0 if log_format in _PRINT_THE_CALL else 1
    frames = [_with_page_offset(entry, step_back if index else 0) for index, entry in enumerate(stack)]
    outcome = Outcome(Verdict.CRASH, frames=_kept(frames), log_format=log_format, **fields)
    cause = outcome.cause or fault_cause(outcome.signal, outcome.signal_code, outcome.fault_address)
    if outcome.signal == "SIGSEGV" and cause in (None, "invalid-address") and _is_runaway(outcome.frames):
        cause = "stack-overflow"
    verdict = Verdict.OUT_OF_MEMORY if cause == "out-of-memory" else Verdict.CRASH
    mark = mark or next((hex(entry.address) for entry in stack if entry.address), None)
    outcome = replace(outcome, verdict=verdict, cause=cause, frames=interleaved(outcome.frames, managed))
    return Report(outcome, stage, process, mark, partial)


def interleaved(native_frames: Sequence[Frame], python_frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """One stack from two of the same thread: Python's frames go where the interpreter first runs Python code."""
    split = next((index for index, frame in enumerate(native_frames) if is_evaluator(frame)), len(native_frames))
    return (*native_frames[:split], *python_frames, *native_frames[split:])


def stack_of(entries: Iterable[LogFrame]) -> list[LogFrame]:
    """Read a whole stack, and keep as much of its top as is of use."""
    entries = iter(entries)
    stack = list(islice(entries, MAX_FRAMES))
    return cut_short(stack) if deque(entries, maxlen=1) else stack


def take_stack(
    log: Log, read: Callable[[str], LogFrame | None], patience: int = 0, until: re.Pattern[str] | None = None
) -> list[LogFrame]:
    """The stack whose frames `read` makes of the coming lines."""
    return stack_of(noting_gap(entry, log) for entry in log.take(read, patience, until))


def noting_gap(entry: LogFrame, log: Log) -> LogFrame:
    """The entry that was just taken, marked if the log itself says next that frames were left out."""
    return cut_short([entry])[0] if _GAP.match(log.text()) else entry


def cut_short(stack: Sequence[LogFrame]) -> list[LogFrame]:
    """The entries that were kept of a longer stack."""
    return [*stack[:-1], *(LogFrame(replace(frame, is_cut=True), address) for frame, address in stack[-1:])]


def story_of(
    allocated: Sequence[LogFrame] | None, freed: Sequence[LogFrame] | None, stack: Sequence[LogFrame], cause: str | None
) -> tuple[Event, ...]:
    steps = {"allocated": allocated, "freed": freed, _MISTAKES.get(cause or "", "overrun"): stack}
    events = tuple(event_of(what, step) for what, step in steps.items() if step)
    return events if len(events) > 1 else ()


def event_of(what: str, stack: Sequence[LogFrame]) -> Event:
    return Event(what, None, _kept([entry.frame for entry in stack]))


def _with_page_offset(entry: LogFrame, step_back: int) -> Frame:
    frame = entry.frame
    place = entry.address if frame.offset is None else frame.offset
    if frame.function or not frame.library or place is None or is_runtime(frame):
        return frame
    return replace(frame, page_offset=(place - step_back) % PAGE_SIZE)


def _kept(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    return innermost(fold_recursion(frames), _KEPT_FRAMES)


def _is_runaway(frames: Sequence[Frame]) -> bool:
    """Whether a stack is in very deep recursion, or in recursion for as far as the log shows it."""
    turns = max((frame.repeats or 0 for frame in frames[:_KEPT_FRAMES]), default=0)
    cycle = {frame.function or frame.library for frame in frames if frame.repeats}
    return turns >= _SURELY_RUNAWAY or (turns >= _RUNAWAY and (frames[-1].function or frames[-1].library) in cycle)
