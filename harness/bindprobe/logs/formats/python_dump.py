"""Python's dump of its threads on a fatal signal or error, with the C stack that 3.14 adds."""

from __future__ import annotations

import re
from dataclasses import replace

from bindprobe.logs.causes import signal_named, windows_cause
from bindprobe.logs.cursor import Log
from bindprobe.logs.formats.frames import HEX, below_handler, python_frame, symbol_or_offset
from bindprobe.logs.last_words import LastWords, passage_at
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, stack_of, take_stack
from bindprobe.model.outcome import Frame

_CURRENT = rf"Current thread (?P<thread>{HEX})(?: \[.{{0,100}}\])? \(most recent call first\)"
_FRAME = r'File ".{1,1000}", line \d{1,9} in \S+$'
_OPENER = re.compile(
    rf"Fatal Python error: (?P<error>.+)|Windows fatal exception: (?P<windows>.+)|{_CURRENT}|^{_FRAME}"
)
_HEADING = re.compile(
    rf"""{_CURRENT.replace(" ", "[ ]")} | (?P<only>Stack\ \(most\ recent) | (?P<native>Current\ thread's\ C\ stack)
      | (?P<other>Thread\ {HEX}) | (?P<end>Extension\ modules:)""",
    re.VERBOSE,
)
_C_FRAME = re.compile(rf"""Binary file ["'](.+?)["'](?:, at (.*?)[+-]({HEX}))? \[({HEX})\]""")
_SIGNAL = re.compile(r"(?:Segmentation fault|Aborted|Bus error|Illegal instruction|Floating[- ]point exception)\b")
_WIDE_ESCAPE = re.compile(r"\\u[0-9a-f]{4}|\\U000[0-9a-f]{5}")
_ESCAPE = re.compile(rf"\\x[0-9a-f]{{2}}|{_WIDE_ESCAPE.pattern}")
# A backslash itself is not escaped, so in such a path `\xfe` may well be the start of a folder's name.
_WINDOWS_PATH = re.compile(r"[A-Za-z]:\\|\.*\\(?![xuU])")
_COLLECTING = LogFrame(Frame("native", "gc_collect_main"))
_OTHER_DUMPS = ("Thread 0x", "Traceback (most recent call first")
_NATIVE_THREAD = "No Python thread is the current one, so it was a native thread that crashed."
_PATIENCE = 6


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    error, windows = opening["error"], opening["windows"]
    signal = signal_named(windows or error) if windows or _SIGNAL.match(error or "") else None
    thread, python, native = opening["thread"], [], []
    is_cut = not (error or windows or thread)
    is_hang = is_cut and any(text.startswith(_OTHER_DUMPS) for text in log.before(3))
    if is_hang or (windows and not signal):  # Windows tells Python of exceptions that are then handled, too.
        take_stack(log, lambda text: _frame(text) or (_COLLECTING if _HEADING.search(text) else None), 2)
        return None
    if thread or is_cut:
        python = stack_of([*filter(None, [_python_frame(opening[0])]), *take_stack(log, _frame, 2, _HEADING)])

    def heading(text: str) -> re.Match[str] | None:
        found = _HEADING.search(text)
        return None if found and found["thread"] and python and not is_cut else found

    has_threads = False
    for section in log.take(heading, _PATIENCE):
        if section["end"]:
            break
        has_threads = True
        stack = take_stack(log, _c_frame if section["native"] else _frame, 2, _HEADING)
        if section["native"]:
            native = below_handler(stack)
        elif not section["other"]:
            thread, python, is_cut = section["thread"], stack, False
    if is_cut and len(python) < 2:
        return None

    said = None if signal or not error else passage_at([opening[0]], 0)
    is_native_thread = has_threads and not (python or native or thread)
    return crash(
        "faulthandler",
        Stage.HANDLER,
        native,
        managed=[entry.frame for entry in python],
        mark=thread and f"thread {thread}",
        partial=is_cut,
        signal=signal,
        words=said.words if said else LastWords(windows_cause(windows or "")),
        notes=(_NATIVE_THREAD,) if is_native_thread else (),
    )


def _frame(text: str) -> LogFrame | None:
    if text == "Garbage-collecting":
        return _COLLECTING
    return _python_frame(text) if re.match(r"File .*\d in ", text) else None


def _python_frame(text: str) -> LogFrame | None:
    """The dump escapes every character beyond ASCII."""
    entry = python_frame(text)
    if not entry or "\\" not in text:
        return entry
    file, function = entry.frame.file or "", entry.frame.function or ""
    in_path = _WIDE_ESCAPE if _WINDOWS_PATH.match(file) else _ESCAPE
    return LogFrame(
        replace(entry.frame, file=in_path.sub(_unescaped, file), function=_ESCAPE.sub(_unescaped, function))
    )


def _unescaped(escape: re.Match[str]) -> str:
    character = chr(int(escape[0][2:], 16))
    return character if character.isprintable() and not character.isascii() else escape[0]


def _c_frame(text: str) -> LogFrame | None:
    if not (match := _C_FRAME.match(text)):
        return None
    library, symbol, distance, address = match.groups()
    return symbol_or_offset(symbol, "???" if library == "<unknown>" else library.strip("<>"), distance, address)


FORMAT = Format(("Fatal Python", "Windows fatal", "Current thread", '", line '), _OPENER, _parse)
