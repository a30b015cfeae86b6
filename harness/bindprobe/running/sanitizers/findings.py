"""A sanitizer's report as a finding: what `triage` reads in it, with what was seen of the process that it stopped."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, takewhile
from pathlib import Path

from bindprobe.identity.blame import culprit, is_evaluator, suspects
from bindprobe.identity.fingerprint import fingerprint
from bindprobe.identity.runtimes import is_runtime
from bindprobe.logs.reader import read_log
from bindprobe.logs.reports import Report
from bindprobe.model.messages import Ending
from bindprobe.model.outcome import Event, Frame, Outcome, Verdict
from bindprobe.running.sanitizers import KINDS, block_lines, kind_of
from bindprobe.running.sanitizers.runtimes import need_in

_MAX_LOG = 256 * 1024
_SHADOW_MEMORY = re.compile(
    r"^(?:\x1b\[[\d;]*m)*Shadow byte(?:s around| legend).*\n(?:(?:\x1b\[[\d;]*m)*(?:  |=>).*\n)*", re.MULTILINE
)
_NO_ROOM = re.compile(
    r"ReserveShadowMemoryRange failed.*|Shadow memory range interleaves.*"
    r"|ThreadSanitizer:? (?:unexpected memory mapping"
    r"|(?:can ?not mmap|failed to (?:allocate|mmap)).*|setrlimit\(\) failed.*|.*incompatible memory layout.*)"
)
_BLOCK = re.compile(r"-byte region \[(0x[0-9a-f]+),")
_IN_SANITIZER = re.compile(r"__(?:asan|tsan|ubsan|sanitizer)(?:_|::)")
_NO_LINE = "The sanitizer's report was read after the event, so there is no line of the case for it."


def with_report(outcome: Outcome, ending: Ending, logs: Sequence[Path], scratch: Path) -> Outcome:
    diverted = "" if ending.diverted_stderr in ending.stderr else ending.diverted_stderr
    pieces = [ending.stderr, diverted, *map(_taken, logs)]
    text = _SHADOW_MEMORY.sub("", "".join(each if each.endswith("\n") else f"{each}\n" for each in pieces if each))
    shown = text if text.rstrip("\n") != ending.stderr.rstrip("\n") else outcome.stderr
    outcome = replace(outcome, stderr=shown)
    if obstacle := _why_it_could_not_start(text, ending):
        return Outcome(Verdict.UNCHECKED, outcome.source, message=obstacle, stderr=text, script=outcome.script)
    if report := first_report(text):
        return _finding(outcome, report, ending, text, scratch)
    if any((frame.function or "").startswith("__ubsan_handle_") for frame in outcome.frames):
        message = "UBSan stopped the process. Its report went where the program had sent standard error."
        frames = _from_the_caller(outcome.frames)
        return replace(outcome, cause="undefined-behaviour", sanitizer="undefined", message=message, frames=frames)
    return outcome


def first_report(text: str) -> Report | None:
    """Later ones may only follow from it."""
    reports = read_log(io.BytesIO(text.encode(errors="replace")))[0]
    return next((each for each in reports if each.outcome.log_format in KINDS), None)


def _taken(log: Path) -> str:
    """It is removed, since the next run may have the same folder."""
    with suppress(OSError), log.open("rb") as file:
        log.unlink()
        return file.read(_MAX_LOG).decode(errors="replace")
    return ""


def _why_it_could_not_start(text: str, ending: Ending) -> str | None:
    if ending.exit_code == 0:
        return None
    if no_room := _NO_ROOM.search(text):
        return (
            f"The sanitizer has no room for its shadow memory ({no_room[0].strip()}). Lift any limit on address space "
            "(`ulimit -v unlimited`), or run `sysctl vm.mmap_rnd_bits=28`."
        )
    if "ASan runtime" in text and (need := need_in(text, ending.sanitizer_runtime)):
        return need.instruction
    return None


def _finding(outcome: Outcome, report: Report, ending: Ending, text: str, scratch: Path) -> Outcome:
    read = report.outcome
    is_stopped_there = bool(outcome.frames) and _is_stopped_at(read, outcome, ending)
    frames, line = (_from_the_caller(outcome.frames), outcome.line) if is_stopped_there else (read.frames, None)
    if ending.untraced and ending.signal:
        line = outcome.line
    is_own_process = ending.signal and not ending.signal.child and (is_stopped_there or ending.untraced)
    block = _BLOCK.search(text) if is_own_process else None
    lines = block_lines.lines_of(scratch, int(block[1], 16)) if block and scratch.is_absolute() else {}
    story = [replace(event, line=lines.get(event.what), frames=_one_call(event.frames)) for event in read.story]
    if story:
        story[-1] = replace(story[-1], line=line, frames=frames)
    if read.cause == "data-race" and story[1:]:
        story[-2] = replace(story[-2], line=_line_of_other_thread(story[-2], outcome, ending, text, report))
    is_fault = bool(read.signal) and is_stopped_there and outcome.signal == read.signal
    return replace(
        outcome.with_story(story),
        verdict=read.verdict,
        sanitizer=KINDS[read.log_format or ""],
        signal=read.signal,
        signal_code=outcome.signal_code if is_fault else None,
        fault_address=read.fault_address,
        cause=read.cause or (outcome.cause if is_fault else re.split(r"[ :]", read.message or "")[0].lower() or None),
        exception=None,
        message=read.message,
        line=line,
        frames=frames,
        threads=() if story or not is_stopped_there else outcome.threads,
        phase=outcome.phase if is_stopped_there else None,
        culprit=culprit(frames) or culprit(read.frames),
        signature=fingerprint(read).signature,
        notes=outcome.notes if is_stopped_there or line else (*outcome.notes, _NO_LINE),
    )


def _is_stopped_at(read: Outcome, outcome: Outcome, ending: Ending) -> bool:
    """Whether the stack that was seen is the report's. A process that carries on may die elsewhere."""
    if not ending.signal:
        return False
    return outcome.signal == read.signal or any(map(_is_in_sanitizer, outcome.frames))


def _is_in_sanitizer(frame: Frame) -> bool:
    return bool(kind_of(frame.library or "") or _IN_SANITIZER.match(frame.function or ""))


def _from_the_caller(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Without the frames that report and abort. A wrapper such as that of `memcpy` says what was done, and stays."""
    top = list(takewhile(is_runtime, frames))
    last = max((index for index, frame in enumerate(top) if _is_in_sanitizer(frame)), default=-1)
    is_wrapper = last >= 0 and "interceptor" in (frames[last].function or "")
    return frames[last if is_wrapper else last + 1 :]


def _one_call(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Up to the outermost frame of a library in the innermost call from Python."""
    inner = list(takewhile(lambda frame: not is_evaluator(frame), frames))
    return tuple(list(dropwhile(is_runtime, reversed(inner)))[::-1] or inner)


def _line_of_other_thread(access: Event, outcome: Outcome, ending: Ending, text: str, report: Report) -> int | None:
    """TSan keeps no Python frames. The thread's present line will do while it is still in the same native call."""
    named = re.search(rf"Thread {access.what.rpartition(' ')[2]} .*\(tid=(\d+)", text)
    tid = named[1] if named else report.process if access.what.endswith("main thread") else None
    entry = [frame.function for frame in suspects(access.frames)[-1:]]
    for thread in ending.threads:
        if str(thread.id) == tid and any([frame.function] == entry for frame in suspects(thread.frames)):
            path = outcome.script.path if outcome.script else None
            return next((frame.line for frame in thread.frames if frame.kind == "python" and frame.file == path), None)
    return None
