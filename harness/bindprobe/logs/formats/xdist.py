"""What pytest-xdist, and the plugins that fork for each test, say of a test whose process died."""

from __future__ import annotations

import re
from dataclasses import replace

from bindprobe.logs.causes import signal_numbered
from bindprobe.logs.cursor import Log
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash
from bindprobe.model.outcome import Frame

_OPENER = re.compile(
    r"""[Ww]orker '?(?P<worker>gw\d+)'? crashed while running ['"](?P<file>[^:]{1,300})::(?P<test>.{1,1000})['"]"""
    r"|^(?:\S+\.py:\d+|:-1): running the test CRASHED with signal (?P<signal>\d{1,2})$"
)


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    if opening["signal"]:
        signal = signal_numbered(int(opening["signal"]))
        return crash("xdist", Stage.SUMMARY, signal=signal, mark=f"line {log.taken.number}") if signal else None
    test = opening["test"].partition("[")[0].rpartition("::")[2]
    stack = [LogFrame(Frame("python", test, file=opening["file"]))]
    mark = f"{opening['worker']} {opening['file']}::{opening['test']}"
    message = f"A worker died while running {opening['file']}::{opening['test']}"
    return replace(crash("xdist", Stage.SUMMARY, stack, mark=mark, partial=True, message=message), test=test)


FORMAT = Format(("crashed while running", "CRASHED with"), _OPENER, _parse)
