"""Memcheck's reports of invalid accesses and frees, and of a fatal signal."""

from __future__ import annotations

import re

from bindprobe.identity.blame import culprit
from bindprobe.identity.signature import place_of
from bindprobe.logs.causes import signal_named
from bindprobe.logs.cursor import Log, named_groups
from bindprobe.logs.formats.frames import HEX, native
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, stack_of, story_of, take_stack

_MARGIN = r"==(?:[\d:.]+ )?(?P<pid>\d+)== ?"
_OPENER = re.compile(
    rf"""(?:{_MARGIN.replace(" ", "[ ]")}|^)(?:
        (?P<words>Invalid\ (?:read|write)\ of\ size\ \d+$ | Invalid\ free\(\).* | Mismatched\ free\(\).*
          | Jump\ to\ the\ invalid\ address)
      | Process\ terminating\ with\ default\ action\ of\ signal\ \d+\ \((?P<signal>SIG\w+)\))""",
    re.VERBOSE,
)
_FRAME = re.compile(
    rf"(?:{_MARGIN})?(?:at|by) (?P<at>{HEX}): (?P<symbol>.+?)"
    r"(?: \((?:in (?P<library>[^()]+)|(?P<file>[^():]+):(?P<line>\d{1,9}))\))?"
)
_DETAIL = re.compile(
    rf"""(?:{_MARGIN.replace(" ", "[ ]")})?(?:
        Address\ (?P<address>{HEX})\ is
          \ (?:[\d,]+\ bytes\ (?P<side>inside|after|before)\ .*?(?P<state>free'd|alloc'd)$)?
      | (?P<origin>Block\ was\ alloc'd) | (?:Access\ not|Bad\ permissions).*\ at\ address\ (?P<fault>{HEX})
      | (?P<overflow>Stack\ overflow\ in\ thread)
      | General\ Protection | Integer\ divide | Illegal\ opcode | Non-existent\ physical)""",
    re.VERBOSE,
)
# Reads that Python's allocator and the dynamic loader make on purpose.
_HARMLESS = re.compile(r"address_in_range|_?PyObject_(?:Free|Realloc)$|pymalloc_(?:free|realloc)|is_dst")


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    words, signal = opening["words"], signal_named(opening["signal"] or "")
    stack, stacks = stack_of(log.take(_frame)), {}
    facts: dict[str, str] = {}
    for detail in log.take(_DETAIL.match):
        facts |= named_groups(detail)
        following = take_stack(log, _frame)
        stack = stack or following
        stacks["alloc'd" if detail["origin"] else detail["state"]] = following
    is_harmless = any(_HARMLESS.match(entry.frame.function or "") for entry in stack[:2]) and "read" in (words or "")
    if not (signal or (words and stack)) or is_harmless:
        return None

    is_freed = facts.get("state") == "free'd"
    address = facts.get("fault") or (None if "state" in facts else facts.get("address"))
    cause = "stack-overflow" if signal and "overflow" in facts else None
    if "free()" in (words or ""):
        cause = "double-free" if is_freed else "invalid-free"
    elif is_freed:
        cause = "use-after-free"
    elif "state" in facts:
        cause = "buffer-underflow" if facts["side"] == "before" else "buffer-overflow"
    # One mistake often touches memory several times in a row, and is reported again if it then kills the process.
    blamed = culprit([entry.frame for entry in stack])
    return crash(
        "valgrind",
        Stage.HANDLER,
        stack,
        process=opening["pid"],
        mark=f"{opening['pid']} {place_of(blamed)}" if blamed else None,
        signal=signal,
        cause=cause,
        address=None if cause else address,
        message=words,
        story=story_of(stacks.get("alloc'd"), stacks.get("free'd"), stack, cause),
    )


def _frame(text: str) -> LogFrame | None:
    if not (match := _FRAME.fullmatch(text)):
        return None
    symbol = match["symbol"].removeprefix("UnknownInlinedFun").replace("(below main)", "__libc_start_main")
    return native(symbol, match["library"], address=match["at"], file=match["file"], line=match["line"])


FORMAT = Format(("Invalid ", "Mismatched free", "Jump to the", "Process terminating"), _OPENER, _parse)
