"""The last words of glibc, libstdc++, libc++abi and other runtimes, with the backtrace that may follow them."""

from __future__ import annotations

import re

from bindprobe.logs import last_words
from bindprobe.logs.cursor import Log
from bindprobe.logs.formats.frames import backtrace_frame
from bindprobe.logs.last_words import Passage
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, take_stack

_NAMES = {
    "libstdcxx_terminate": r"terminate called|pure virtual",
    "libcxxabi": r"libc\+\+abi",
    "rust_panic": r"fatal runtime error|memory allocation of",
    "glibc": r"\(\): |double free|corrupted |fastbin|detected \*\*\*|Assertion `|glibc",
}
_BACKTRACE = re.compile(
    r"[=#]{3,} ?Backtrace:|Stack trace(?: returned \d+ entries)?:|Exception raised from|\*{3} Check failure stack"
)


def passage(text: str, log: Log) -> Passage | None:
    """The last words that start on the line just taken. The rest of them are taken too."""
    lines, previous = [text], log.taken
    # One line more than is kept tells whether the message goes on.
    while len(lines) <= last_words.MAX_MESSAGE_LINES + 1 and (line := log.peek(len(lines) - 1)):
        goes_on = line.number - previous.number - line.others <= 1 and not log.opens(line.text)
        if not (goes_on or line.text.startswith("what():")):
            break
        lines.append(line.text)
        previous = line
    said = last_words.passage_at(lines, 0)
    log.advance(said.length - 1 if said else 0)
    return said


def backtrace(log: Log, patience: int = 1) -> list[LogFrame]:
    """The stack that a process printed of itself next, if it did."""
    for index in range(patience + 1):
        if _BACKTRACE.match(log.text(index)):
            log.advance(index + 1)
            return printed_stack(log)
        if backtrace_frame(log.text(index)) and log.text(index).startswith(("[bt]", "@", "frame #")):
            log.advance(index)
            return printed_stack(log)
        if log.opens(log.text(index)):
            break
    return []


def printed_stack(log: Log) -> list[LogFrame]:
    is_numbered = log.text().startswith("#")  # Otherwise a numbered frame starts a debugger's backtrace.
    return take_stack(log, lambda text: backtrace_frame(text) if is_numbered or text[0] != "#" else None, 1)


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    said = passage(opening.string, log)
    if said is None:
        return None
    name = next((name for name, pattern in _NAMES.items() if re.search(pattern, opening.string)), "last_words")
    return crash(name, Stage.ECHO if said.echo else Stage.LAST_WORDS, backtrace(log), words=said.words)


FORMAT = Format(last_words.CUES, re.compile(last_words.OPENER), _parse)
