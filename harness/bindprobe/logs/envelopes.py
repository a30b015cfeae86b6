"""Takes a program's line out of what encloses it on both sides: a box, a JSON or logfmt record, a row of CSV."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress

_BORDERS = "│┃║"
_TABLE_ROW = re.compile(r"\| (?:\d{10}|[\d/-]{0,10}[T ]?\d\d:\d\d).* \|")  # A log's rows start with a time.
_MESSAGE = re.compile(r"(?i)@?(?:message|msg|log|line|text|textPayload|body)")
_WRITER = re.compile(r"(?i)(?:.*[._])?(?:(?:pod|container|host)(?:_?name)?|pid|rank)")
# Such a field may itself tell of the death.
_TELLING = re.compile(r"(?i)signal|exit|^rc$|return_?code|reason|^err|^exc|stack|traceback")
_PAIR = re.compile(r'([\w.@-]+)=("(?>(?:[^"\\]++|\\.)*)"|[^\s"]*+)(?: |$)')
_PAIRS = re.compile(rf"(?>(?:{_PAIR.pattern})+)")
_ROW = re.compile(r'(?:\d{13}|"?\d{4}-\d\d-\d\d[T ][\d:.]{8,18}Z?"?),(?!\d{3})(?:"(?P<quoted>.*)"|(?P<bare>[^"]*))')
_LONGEST_RECORD = 20_000


def opened(line: str) -> str:
    """`line` has single spaces, and so has the result. A record's writer stays, as a prefix."""
    if not 1 < len(line) < _LONGEST_RECORD:
        return line
    if (line[0] in _BORDERS and line.endswith(f" {line[0]}")) or _TABLE_ROW.fullmatch(line):
        return line[1:-1].strip()
    if row := _ROW.fullmatch(line):
        return (row["quoted"] or row["bare"] or "").replace('""', '"').strip()
    with suppress(ValueError, RecursionError):
        if line[0] == "{" and line[-1] == "}":
            return _message_in(json.loads(line), line)
        if ("msg=" in line or "message=" in line) and _PAIRS.fullmatch(line):
            pairs = _PAIR.findall(line)
            return _message_in({key: json.loads(value) if '"' in value else value for key, value in pairs}, line)
    return line


def _message_in(record: Mapping[str, object], line: str) -> str:
    message = next((value for key, value in record.items() if isinstance(value, str) and _MESSAGE.fullmatch(key)), None)
    # Several lines in one record are unfolded later.
    if message is None or "\n" in message.strip() or any(map(_TELLING.search, record)):
        return line
    writer = "/".join(str(value) for key, value in record.items() if _WRITER.fullmatch(key))
    text = f"[{writer}] {message}" if writer else message
    return " ".join(text.encode(errors="replace").decode().split())  # JSON can spell half of a surrogate pair.
