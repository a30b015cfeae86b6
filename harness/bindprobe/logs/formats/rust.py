"""Rust's panics, with their short or full backtraces."""

from __future__ import annotations

import re

from bindprobe.logs.cursor import Log
from bindprobe.logs.formats.frames import HEX, native
from bindprobe.logs.formats.runtimes import passage
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, stack_of

_OPENER = re.compile(r"thread '.{0,200}?'(?: \(\d+\))? (?:panicked at |has overflowed its stack)")
_FRAME = re.compile(rf"\d+: (?:(?P<at>{HEX}) - )?(?P<symbol>[<\w].*)")
_PLACE = re.compile(r"at (.+?):(\d{1,9})(?::\d+)?$")


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    said = passage(opening.string, log)
    if said is None:
        return None

    def placed(match: re.Match[str]) -> LogFrame:
        place = _PLACE.match(log.text())
        log.advance(bool(place))
        return native(match["symbol"], address=match["at"], file=place and place[1], line=place and place[2])

    has_stack = next(log.take(re.compile("stack backtrace:").match, 2), None)
    stack = stack_of(map(placed, log.take(_FRAME.fullmatch, 1))) if has_stack else []
    stage = Stage.ECHO if said.echo else Stage.LAST_WORDS
    return crash("rust_panic", stage, stack, words=said.words)


FORMAT = Format(("panicked at", "overflowed its"), _OPENER, _parse)
