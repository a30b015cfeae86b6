"""The error that JNA throws in place of a crash when it catches a fault, as it does by default on Windows."""

from __future__ import annotations

import re
from dataclasses import replace

from bindprobe.identity.runtimes import is_java_proxy
from bindprobe.logs.cursor import Log
from bindprobe.logs.java import logged_java_frame
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, take_stack

_OPENER = re.compile(r"java\.lang\.Error: Invalid memory access\b")
_WORDS = "Invalid memory access"
_PATIENCE = 60
_NOTE = "JNA caught the fault and threw an error, so there are no native frames. The process may have gone on, damaged."


def _parse(opening: re.Match[str], log: Log) -> Report:
    # An exception that wraps the error repeats its words, over a stack of its own, and so do people.
    while not _is_native_call(log.text()):
        take_stack(log, _frame, 1)
        if not next(log.take(_OPENER.search, _PATIENCE), None):
            break
    stack = take_stack(log, _frame) if _is_native_call(log.text()) else []
    return crash("jna_protected", Stage.HANDLER, stack, signal="SIGSEGV", message=_WORDS, notes=(_NOTE,))


def _is_native_call(text: str) -> bool:
    return bool(logged_java_frame(text)) and ("(native method)" in text.lower() or "com.sun.jna." in text)


def _frame(text: str) -> LogFrame | None:
    frame = logged_java_frame(text)
    if frame and is_java_proxy(frame):
        # Only this frame names the C function. Without the JDK's package and number, it counts as the library's.
        frame = replace(frame, function=f"$Proxy.{(frame.function or '').rpartition('.')[2]}")
    return LogFrame(frame) if frame else None


FORMAT = Format((_WORDS,), _OPENER, _parse)
