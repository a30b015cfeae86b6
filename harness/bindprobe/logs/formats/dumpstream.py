"""Surefire's `.dumpstream` file, which wraps each line that a forked JVM wrote to its real standard output."""

from __future__ import annotations

import re

from bindprobe.logs.cursor import Log
from bindprobe.logs.formats import hs_err, jni_errors
from bindprobe.logs.reports import Format, Report

_WRAPPED_FORMATS = (hs_err.FORMAT, jni_errors.FORMAT)
_LINE = r"in forked JVM (?P<fork>\d+)\. Stream '(?P<said>.*?)(?:'\.?)?$"
_WRAPPED = re.compile(_LINE)
# Some releases follow each line with an exception that quotes it again, and that exception's stack.
_QUOTED = r"Stream stdin corrupted\. .*"
# The shell's `Aborted` comes through another pipe, and may overtake the JVM's lines.
_PADDING = re.compile(rf"{_QUOTED}|^java\.lang\.\w+Exception|^at [\w.$/<>]+\(|(?:^|\d )Abort(?:ed| trap)")
_CUE = "|".join(re.escape(cue) for each in _WRAPPED_FORMATS for cue in each.cues)
_OPENER = re.compile(rf"(?=(?:in forked JVM \d|Stream stdin).*(?:{_CUE}))(?:{_LINE}|{_QUOTED})")
_FIRST_LINE = re.compile(r"has been detected by|There is insufficient memory|FATAL ERROR in native")
_MAX_LINES = 1000
_PATIENCE = 3


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    if not (opening["said"] and _opening(opening["said"])):
        return None

    def read(text: str) -> str | None:
        if not (line := _WRAPPED.search(text)):
            return "" if _PADDING.search(text) else None
        return None if line["fork"] != opening["fork"] or _FIRST_LINE.search(line["said"]) else line["said"]

    lines = [opening["said"]]
    for said in log.take(read, _PATIENCE):
        lines += [said] if said and len(lines) < _MAX_LINES else []
    unwrapped = Log(["\n".join(lines)], (), _opening)
    found = _opening(unwrapped.text())
    unwrapped.advance()
    return found[0].parse(found[1], unwrapped) if found else None


def _opening(text: str) -> tuple[Format, re.Match[str]] | None:
    return next(((each, match) for each in _WRAPPED_FORMATS if (match := each.opener.search(text))), None)


FORMAT = Format((" Stream ",), _OPENER, _parse)
