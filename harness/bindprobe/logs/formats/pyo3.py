"""The exception that PyO3 makes of a panic. It is often all that a notebook or a service's log has."""

from __future__ import annotations

import re
from itertools import takewhile

from bindprobe.logs.cursor import Log
from bindprobe.logs.last_words import LastWords
from bindprobe.logs.panics import traceback_frames
from bindprobe.logs.reports import Format, Report, Stage, crash

PANIC_EXCEPTION = "panic_exception"
_OPENER = re.compile(r"^(?:pyo3_runtime\.)?PanicException: (.+)")
_TRACEBACK_LINES = 60


def _parse(opening: re.Match[str], log: Log) -> Report:
    own = takewhile(lambda text: "Traceback (most recent" not in text, log.before(_TRACEBACK_LINES))
    frames = traceback_frames("\n".join(reversed(list(own))))
    return crash(PANIC_EXCEPTION, Stage.LAST_WORDS, words=LastWords("panic", None, opening[1]), managed=frames)


FORMAT = Format(("PanicException",), _OPENER, _parse)
