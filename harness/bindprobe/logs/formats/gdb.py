"""gdb's transcripts, and its backtraces on their own."""

from __future__ import annotations

import re

from bindprobe.logs.causes import signal_named
from bindprobe.logs.cursor import Log
from bindprobe.logs.formats.debuggers import Transcript
from bindprobe.logs.formats.frames import HEX, native, numbered_frame, python_frame
from bindprobe.logs.formats.jvm_handler import first_fault
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, noting_gap, take_stack

_STOP = (
    r"""(?:Program|Thread (?P<thread>[\d.]+)(?: ".{0,40}")?) (?:received|terminated with) signal """
    r"(?P<signal>SIG\w+|\d+), (?P<words>[\w /-]+)\.?$"
)
_PAUSE = r"(?:Breakpoint|Catchpoint|Temporary breakpoint) \d+(?:\.\d+)?(?:,| \(exception)"
_OPENER = re.compile(
    rf"{_STOP}|(?P<pause>(?:^|hit ){_PAUSE})|(?<!\S)(?P<frame>#\d+ (?:{HEX} in \S|\S+ \(.*\) at \S+:\d+$))"
)
_FRAME = re.compile(rf"(?:#(?P<number>\d{{1,9}}) )?(?:(?P<at>{HEX}) in )?(?P<rest>.+)")
_FRAME_START = re.compile(rf"#\d{{1,9}} (?!Frame 0x)(?:{HEX} |<signal|.* \()")
_PLACE = re.compile(r" (?:at (?P<file>[^()]{1,500}):(?P<line>\d{1,9})|from (?P<library>[^()]{1,500}))$")
_BRACKET = re.compile(r"operator ?(?:\(\)|[<>=-]+)|->| \((?!anonymous namespace)|[<>]")
_THREAD = re.compile(r"Thread (?P<label>[\d.]+) \((?:Thread|LWP|process)|\[Current thread is (?P<current>[\d.]+)")
_PYTHON = "Traceback (most recent call first)"
_PATIENCE = 150  # `bt full` lists each frame's locals
_WRAPPED_LINES = 12


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    transcript, thread = Transcript(), opening["thread"]
    python: list[LogFrame] = []
    stop = None
    if opening["frame"]:
        if heading := log.match_before(_THREAD, 2):
            transcript.start_thread(heading["label"])
        text = _whole(opening.string[opening.start() :], log)
        transcript.add(*_frame(text), text)
    else:
        stop = _stopped_in(log)

    def read(text: str) -> str | None:
        if _FRAME_START.match(text):
            return None if transcript.is_another_crash(*_frame(text)) and _PLACE.search(text) else text
        return text if _THREAD.match(text) or text.startswith(_PYTHON) else None

    for text in log.take(read, _PATIENCE):
        if heading := _THREAD.match(text):
            thread = thread or heading["current"]
            transcript.start_thread(heading["label"])
        elif text.startswith(_PYTHON):
            stack = take_stack(log, python_frame, 3)
            python = python or stack
        else:
            whole = _whole(text, log)
            number, entry = _frame(whole)
            transcript.add(number, noting_gap(entry, log), whole)

    signal = signal_named(f"{opening['signal']} {opening['words']}") if opening["signal"] else None
    if not (signal or opening["frame"]):  # a breakpoint, or Ctrl-C
        return None
    found = transcript.crashed(thread)
    stack = found.stack if found else []
    if found and (fault := first_fault(stack, found.handler_calls, signal)):
        return crash("gdb", Stage.DEBUGGER, fault.stack, signal=fault.signal, notes=fault.notes)
    has_top = bool(found and found.first == 0)
    if stop and not has_top:
        stack = [stop, *stack]
    partial = bool(found) and not (has_top or stop)
    return crash("gdb", Stage.DEBUGGER, stack, partial=partial, signal=signal, managed=[each.frame for each in python])


def _stopped_in(log: Log) -> LogFrame | None:
    """The innermost frame, which gdb prints without a number as the program stops."""
    text = log.text(1 if log.text().startswith("[Switching") else 0)
    is_frame = not text.startswith(("#", "(gdb)", "[")) and " (" in text and _PLACE.search(text)
    return _frame(text)[1] if is_frame else None


def _whole(text: str, log: Log) -> str:
    """A frame with the lines that gdb wrapped it onto."""
    for _ in range(_WRAPPED_LINES):
        following = log.text()
        is_open = text.endswith((",", "(", "=")) or text.count("(") > text.count(")")
        goes_on = following.startswith(("at ", "from ", "() ")) or (is_open and not following.startswith("#"))
        if _PLACE.search(text) or not (following and goes_on) or log.opens(following):
            break
        text += f" {following}"
        log.advance()
    return text


def _frame(text: str) -> tuple[int, LogFrame]:
    match = _FRAME.fullmatch(text)
    assert match
    number, rest = int(match["number"] or 0), match["rest"]
    name = _name_in(rest)
    place = _PLACE.search(rest[-600:])
    # Sanitizers and LLVM number their frames likewise, without gdb's spaced argument list.
    if not place and (name == rest or (rest.endswith(")") and "+0x" in rest)) and (other := numbered_frame(text)):
        return number, other
    library, file, line = place.group("library", "file", "line") if place else (None, None, None)
    return number, native(name, library, address=match["at"], file=file, line=line)


def _name_in(rest: str) -> str:
    depth = 0
    for bracket in _BRACKET.finditer(rest):
        depth += {"<": 1, ">": -1}.get(bracket[0], 0)
        if bracket[0] == " (" and depth <= 0:
            return rest[: bracket.start()]
    return rest


FORMAT = Format((" signal ", "reakpoint ", "Catchpoint ", *(f"#{digit}" for digit in range(10))), _OPENER, _parse)
