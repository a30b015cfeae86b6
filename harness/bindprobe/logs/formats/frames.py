"""The ways of printing one frame that several formats share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from bindprobe.identity.runtimes import SIGNAL_TRAMPOLINE, native_frame
from bindprobe.identity.symbols import library_stem
from bindprobe.logs.reports import LogFrame
from bindprobe.model.outcome import Frame

HEX = r"0x[0-9a-fA-F]{1,16}\b"
# In a stripped library, dladdr names the nearest exported symbol however far away it is.
_LARGEST_FUNCTION = 100_000
_HANDLER_DEPTH = 6

_COUNTER = re.compile(r"\[bt\] \(\d+\) ?|\[ ?\d+\] ")
_GLIBC = re.compile(
    rf"(?P<library>[^()\[\]]+?) ?(?:\((?P<symbol>.*?)(?:[+-](?P<offset>{HEX}|0))?\) ?)?\[(?P<at>{HEX})\]"
)
_DARWIN = re.compile(rf"\d+ (?P<library>\S.{{0,100}}?) (?P<at>{HEX})(?: (?P<symbol>.*))?")
_DARWIN_TAIL = re.compile(r" \+ (\d{1,20})(?: \(([^():]+):(\d{1,9})\))?(?: \[inlined\])?$")
_GLOG = re.compile(rf"@ (?P<at>{HEX})(?: (?:\d+|\(unknown\))(?= ))? (?P<symbol>.*)")
_C10 = re.compile(rf"frame #\d+: (?P<symbol>.*?)(?: \+ (?P<offset>{HEX}))? \((?P<at>{HEX}) in (?P<library>.+)\)")
_NUMBERED = re.compile(rf"#\d+ (?P<at>{HEX})(?: in\b)?(?P<rest>.*)")
_MODULE = re.compile(rf" \(([^()]+?)(?::\w+)? ?\+ ?({HEX})\)$| \((?:<unknown module>|([^() ]+\.so[.\d]*))\)$")
_SOURCE = re.compile(r" (?:([^\s()]+?):(\d{1,9})(?::\d+)?|([^\s()]*/[^\s()]+))$")
_PYTHON = re.compile(r'File "?(?P<file>.+?)"?, line (?P<line>\d{1,9}|\?+),? in (?P<function>\S+)')


# A log may repeat one stack thousands of times.
_shared_frame = lru_cache(maxsize=65_536)(Frame)
_shared_native_frame = lru_cache(maxsize=65_536)(native_frame)


def native(
    symbol: str | None,
    library: str | None = None,
    *,
    address: str | None = None,
    offset: str | None = None,
    file: str | None = None,
    line: str | None = None,
) -> LogFrame:
    """A native frame from its parts as printed; `address` and `offset` are hexadecimal."""
    path = None if library in ("???", "n/a") else library
    frame = _shared_native_frame(symbol, path, file, int(line) if line else None, int(offset, 16) if offset else None)
    return LogFrame(frame, int(address, 16) if address else None)


def python_frame(text: str) -> LogFrame | None:
    """`File "app.py", line 3 in main`, with or without the comma that a traceback adds."""
    if not (match := _PYTHON.match(text)):
        return None
    line = int(match["line"]) if match["line"].isdecimal() else None
    return LogFrame(_shared_frame("python", match["function"], None, match["file"], line))


def backtrace_frame(text: str) -> LogFrame | None:
    """A frame that a process printed of itself: by `backtrace_symbols` on Linux or macOS, glog, Abseil or LLVM."""
    if "0x" not in text:
        return None
    if counter := _COUNTER.match(text):
        text = text[counter.end() :]
    if match := _GLOG.fullmatch(text):
        return native(match["symbol"], address=match["at"])
    if match := _C10.fullmatch(text):
        symbol = None if match["symbol"] == "<unknown function>" else match["symbol"]
        return native(symbol, match["library"], address=match["at"], offset=None if symbol else match["offset"])
    if text.endswith("]") and (match := _GLIBC.fullmatch(text)):
        return symbol_or_offset(match["symbol"], match["library"], match["offset"], match["at"])
    return darwin_frame(text) or numbered_frame(text)


def symbol_or_offset(symbol: str | None, library: str, distance: str | None, address: str | None) -> LogFrame:
    """dladdr's answer: `distance` counts from the symbol or, without one, from the start of the library."""
    return native(symbol, library, address=address, offset=None if symbol else distance)


def darwin_frame(text: str) -> LogFrame | None:
    """`1 libz.dylib 0x1031a7d5c inflate + 92 (inflate.c:7)`; without a name, the load address stands for it."""
    if not (match := _DARWIN.fullmatch(text)):
        return None
    symbol, library = match["symbol"] or "", match["library"]
    if not (tail := _DARWIN_TAIL.search(symbol)):
        return native(symbol, library, address=match["at"])
    symbol, distance = symbol[: tail.start()], int(tail[1])
    if symbol.startswith("0x") or symbol == library:
        return native(None, library, address=match["at"], offset=None if library == "???" else hex(distance))
    named = symbol if distance < _LARGEST_FUNCTION else None
    return native(named, library, address=match["at"], file=tail[2], line=tail[3])


def numbered_frame(text: str) -> LogFrame | None:
    """`#1 0x7f64 in f file.c:29` or `#1 0x7f64 f (libz.so+0x6f)`, as sanitizers, LLVM and systemd print it."""
    if not (match := _NUMBERED.fullmatch(text)):
        return None
    rest = match["rest"].partition(" (BuildId:")[0]
    if module := _MODULE.search(rest):
        symbol = re.sub(rf"\+{HEX}$|^ n/a$", "", rest[: module.start()])
        return native(symbol, module[1] or module[3], address=match["at"], offset=module[2])
    if (source := _SOURCE.search(rest)) and source.start():
        return native(rest[: source.start()], address=match["at"], file=source[1] or source[3], line=source[2])
    return native(rest, address=match["at"])


def below_handler(stack: Sequence[LogFrame]) -> list[LogFrame]:
    """Mark where a signal handler's own frames end: it returns into the C library, at a place that has no name."""
    for index, (frame, _) in enumerate(stack[:_HANDLER_DEPTH]):
        in_libc = library_stem(frame.library or "") in ("c", "pthread", "linux-vdso")
        if index and in_libc and frame.function in (None, "killpg", "__sigaction"):
            return [LogFrame(Frame("native", SIGNAL_TRAMPOLINE)), *stack[index + 1 :]]
    return list(stack)
