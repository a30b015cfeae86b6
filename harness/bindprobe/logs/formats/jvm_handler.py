"""The fault beneath a JVM's crash handler. HotSpot ends every crash by aborting, so that is all that its core says."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from bindprobe.identity.blame import interrupted, suspects
from bindprobe.logs.causes import signal_numbered
from bindprobe.logs.formats.frames import HEX, native
from bindprobe.logs.reports import LogFrame
from bindprobe.model.outcome import Frame

_REPORTER = "VMError::report_and_die"
_ENTRY = re.compile(r"JVM_handle_\w+_signal|javaSignalHandler|(?:main|master)SynchSignalHandler")
_SIGNAL = re.compile(r"[( ](?:sig|signal|id)=(?:\w+@entry=)? ?(\d{1,2})\b")
_PC = re.compile(rf"[( ]pc=(?:pc@entry=)? ?(?P<at>{HEX})(?: <(?P<symbol>.+?)(?:\+\d+)?>(?= \"|,|\)| <|$))?")


class Fault(NamedTuple):
    signal: str | None
    stack: list[LogFrame]
    notes: tuple[str, ...]


def is_handler(frame: Frame) -> bool:
    return frame.function == _REPORTER or bool(_ENTRY.fullmatch(frame.function or ""))


def first_fault(stack: Sequence[LogFrame], calls: Sequence[str], signal: str | None) -> Fault | None:
    """What the handler was called for, or None if the stack is not in a JVM's handler for a signal.

    `calls` are the handler's frames as printed, innermost first. `signal` is the one that ended the process.
    """
    handlers = [index for index, entry in enumerate(stack) if is_handler(entry.frame)]
    if not handlers:
        return None
    # A handler may fault too, so the outermost call is the one that counts.
    number = next(filter(None, map(_SIGNAL.search, reversed(calls))), None)
    callers = list(stack[handlers[-1] + 1 :])
    beneath = callers[len(callers) - len(interrupted([entry.frame for entry in callers])) :]
    is_whole = 0 < len(beneath) < len(callers)
    if callers and not (number or is_whole) and stack[handlers[-1]].frame.function == _REPORTER:
        return None  # One of the JVM's own checks failed, and the abort is all that happened.
    is_whole |= bool(suspects([entry.frame for entry in beneath]))  # Not every tool names the signal's frame.

    notes = []
    if number:
        signal = signal_numbered(int(number[1]))
    elif signal == "SIGABRT":
        signal = None
        notes.append("The JVM aborted after a fault that this backtrace does not name. Its hs_err file does.")
    if is_whole:
        return Fault(signal, beneath, tuple(notes))
    pc = next(filter(None, map(_PC.search, reversed(calls))), None)
    place = f", which was at {pc['at']}" if pc else ""
    notes.append(f"The backtrace stops in the JVM's crash handler. The frames after it show the fault{place}.")
    return Fault(signal, [native(pc["symbol"], address=pc["at"])] if pc and pc["symbol"] else [], tuple(notes))
