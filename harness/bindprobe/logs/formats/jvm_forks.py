"""What Maven's surefire and failsafe, and Gradle, say of a JVM that they started and that died."""

from __future__ import annotations

import re
from dataclasses import replace

from bindprobe.logs.causes import exit_meaning
from bindprobe.logs.cursor import Log
from bindprobe.logs.reports import Format, Report, Stage, crash
from bindprobe.shortening import listed

_OPENER = re.compile(
    r"Process Exit Code: (?P<code>-?\d{1,12})\b"
    r"|Process '(?P<process>.{1,500})' finished with non-zero exit value (?P<value>-?\d{1,12})\b"
)
_BOOTER = re.compile(r".*Command was .*?(surefirebooter[\w-]+)(?:.*?[ '\"]([\w-]+-jvmRun\d+)\b)?")
_TEST = re.compile(r"(?:[\w$]+\.)*[\w$]*[A-Z][\w$]*")
_TESTS_NAMED = 5
_REPEATED_WITHIN = 20


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    """Other statuses are no sign of a crash: a test that calls `System.exit` gets the same words."""
    status = int(opening["code"] or opening["value"])
    signal, cause = exit_meaning(status)
    if not signal:
        return None
    dump_file = None
    if opening["process"]:
        name, mark = "gradle", opening["process"]
        message = f"{opening['process']} ended with status {status}"
    else:
        name, (mark, dump_file) = "surefire", _fork(log)
        tests = _crashed_tests(log)
        message = f"A forked JVM ended with status {status}"
        message += f" while running {listed(tests, _TESTS_NAMED)}" if tests else ""
    report = crash(name, Stage.SUMMARY, mark=mark, signal=signal, cause=cause, message=message)
    return replace(report, dump_file=dump_file)


def _fork(log: Log) -> tuple[str | None, str | None]:
    """A jar that is the fork's own, and its dump file.

    Maven prints each failure several times, with the fork's command. A paste may start after the first.
    """
    ahead = (_BOOTER.match(log.text(index)) for index in range(_REPEATED_WITHIN))
    booter = log.match_before(_BOOTER, 4) or next(filter(None, ahead), None)
    return (booter[1], booter[2] and f"{booter[2]}.dumpstream") if booter else (None, None)


def _crashed_tests(log: Log) -> list[str]:
    if not log.text().endswith("Crashed tests:"):
        return []
    margin = log.text().removesuffix("Crashed tests:")
    log.advance()
    return [test[0] for test in log.take(lambda text: _TEST.fullmatch(text.removeprefix(margin)))]


FORMAT = Format(("Process Exit Code", "non-zero exit value"), _OPENER, _parse, is_sentence=True)
