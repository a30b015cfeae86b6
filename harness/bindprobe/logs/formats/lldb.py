"""lldb's transcripts."""

from __future__ import annotations

import re

from bindprobe.logs.causes import signal_named
from bindprobe.logs.cursor import Log
from bindprobe.logs.formats.debuggers import Transcript
from bindprobe.logs.formats.frames import HEX, native
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash

_THREAD = r"thread #(?P<thread>\d+)\b(?:.{0,1000}?stop reason = (?P<reason>.+))?"
_FRAME = rf"frame #(?P<number>\d{{1,9}}): (?P<at>{HEX})(?: (?P<library>[^`]{{1,200}})`(?P<rest>.*))?"
_OPENER = re.compile(rf"(?=thread #.*stop reason = ){_THREAD}|(?=frame #\d+: {HEX} \S+`){_FRAME}")
_LINE = re.compile(rf"(?:[*-] )?(?:{_THREAD}|{_FRAME})|(?P<again>Process \d+ resuming|\(lldb\) (?:r|run)\b)")
_TAIL = re.compile(
    r"(?: \+ \d+)?(?: at (?P<file>\S+?):(?P<line>\d{1,9})(?::\d+)?)?(?: \[(?:opt|artificial|inlined)\])*$"
)
_PATIENCE = 40


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    reason, thread, transcript = opening["reason"], opening["thread"], Transcript()
    pid = log.match_before(r"Process (\d+) stopped", 2)
    if opening["number"]:
        transcript.add(int(opening["number"]), _frame(opening))

    def read(text: str) -> re.Match[str] | None:
        line = _LINE.match(text)
        if line and line["number"] and transcript.is_another_crash(int(line["number"]), _frame(line)):
            return None
        is_new_stop = line and text.startswith("* thread") and line["reason"] not in (None, reason)
        return None if is_new_stop else line

    for line in log.take(read, _PATIENCE):
        if line["again"]:
            break
        if line["thread"]:
            transcript.start_thread(line["thread"])
        else:
            transcript.add(int(line["number"]), _frame(line))

    signal = signal_named(reason or "")
    if reason and not signal:  # a breakpoint, or an interruption
        return None
    found = transcript.crashed(thread)
    address = re.search(rf"address[=:] ?({HEX})", reason or "")
    return crash(
        "lldb",
        Stage.DEBUGGER,
        found.stack if found else [],
        process=pid[1] if pid else None,
        partial=bool(found and found.first),
        signal=signal,
        address=address[1] if address else None,
    )


def _frame(line: re.Match[str]) -> LogFrame:
    rest = line["rest"] or ""
    tail = _TAIL.search(rest, max(0, len(rest) - 600))
    assert tail
    # `outer [inlined] inner`: the frame is the inner function.
    symbol = rest[: tail.start()].rpartition(" [inlined] ")[2]
    return native(symbol, line["library"], address=line["at"], file=tail["file"], line=tail["line"])


FORMAT = Format(("stop reason", "frame #"), _OPENER, _parse)
