"""macOS crash reports as text: .crash files, and the translated part of a newer report."""

from __future__ import annotations

import re

from bindprobe.logs.causes import signal_named
from bindprobe.logs.cursor import Log, named_groups
from bindprobe.logs.formats.frames import HEX, darwin_frame
from bindprobe.logs.last_words import LastWords, last_words
from bindprobe.logs.reports import Format, Report, Stage, crash, stack_of

_CRASHED = r"(?P<crashed>Thread \d+ Crashed:)"
_OPENER = re.compile(rf"Exception Type: (?P<type>EXC_.+)|{_CRASHED}")
_PART = re.compile(
    rf"{_CRASHED}|Exception (?:Codes|Subtype): \w+ at (?P<address>{HEX})|(?P<words>Application Specific Information:)"
    r"|(?P<end>Binary Images:)|Thread \d+:"
)
_PATIENCE = 600


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    pid = log.match_before(r"Process: .*\[(\d+)\]", 60)
    facts: dict[str, str] = {}
    words = None
    is_at_stack = bool(opening["crashed"])
    for part in () if is_at_stack else log.take(_PART.match, _PATIENCE):
        facts = named_groups(part) | facts
        if part["words"]:
            said = list(log.take(lambda text: None if re.match(r"Thread \d|Application Spec", text) else text))
            words = said_on_darwin(said[:20])
        is_at_stack = bool(part["crashed"])
        if is_at_stack or part["end"]:
            break
    stack = stack_of(log.take(darwin_frame, 1)) if is_at_stack else []
    if not (stack or opening["type"]):
        return None
    process, signal = pid[1] if pid else None, mach_signal(opening["type"] or "")
    address = facts.get("address")
    return crash("macos_crash", Stage.DEBUGGER, stack, process=process, signal=signal, address=address, words=words)


def mach_signal(exception: str) -> str | None:
    """The POSIX signal in words such as `EXC_BAD_ACCESS (SIGBUS)`."""
    named = re.search(r"SIG[A-Z]+", exception)
    return named[0] if named else signal_named(exception)


def said_on_darwin(lines: list[str]) -> LastWords | None:
    """The system's copy of a process's last words leaves out who said them."""
    return last_words("\n\n".join(f"libc++abi: {line}" if line.startswith("terminating") else line for line in lines))


FORMAT = Format(("Exception Type:", " Crashed:"), _OPENER, _parse)
