"""How a launcher says that a process ended: Slurm, MPI, torchrun, Spark, YARN, Kubernetes, Docker, systemd, CI."""

from __future__ import annotations

import re

from bindprobe.logs.causes import exit_meaning, signal_named, signal_numbered
from bindprobe.logs.cursor import Log
from bindprobe.logs.reports import Format, Report, Stage, crash
from bindprobe.logs.signs import STATUS, STATUS_CUES, is_mention, quoted

EXIT_STATUS = "exit_status"

_NAME = r"SIG(?:SEGV|ABRT|BUS|ILL|FPE)\b"
_WORDS = r"(?i:Segmentation\ fault|Aborted|Bus\ error|Illegal\ instruction|Floating\ point\ exception)"
_OPENER = re.compile(
    rf"""(?P<memory>(?:[Rr]eason|STATUS)\W{{1,4}}OOMKilled | OOMKilled"?:\ ?true | \d/\d\ OOMKilled
          | \d+\(SIGKILL,\ possible\ container\ OOM
          | Detected\ \d+\ oom[-_]kill\ event | tasks?\ [\d,-]+:\ Out\ Of\ Memory
          | \ OUT_OF_ME(?:MORY|\+)\ +\d+:\d+
          | [Oo]ut\ of\ memory:\ Kill(?:ed)?\ process\ \d+ | killed\ by\ the\ OOM\ killer\.?$ | result\ 'oom-kill'
          | killed\ by\ YARN\ for\ exceeding\ (?:physical\ )?memory | running\ beyond\ (?:the\ )?\S+\ memory\ limit
          | exceeded\ memory\ limit\ \(\d+\ >\ \d+\),\ being\ killed)
      | (?P<ranks>tasks?\ [\d,-]+):\ (?P<slurm>{_WORDS})(?!,?\ [a-z])
      | (?:\b(?i:exited|killed|terminated|died)(?:\ \w+)?\ (?i:on|by|with|from|due\ to)|exited\ prematurely:)
          \ (?i:signal):?\ \(?(?P<signal>(?:[46-8]|11)\b|{_NAME}|{_WORDS})
      | (?:code=(?:dumped|killed),\ status= | \(signal:\ | ^=\ EXIT\ CODE:\ | \ FAILED\ 0:)(?P<number>[46-8]|11)\b
      | (?:Signal\ \d+\ \((?={_NAME}\)\ received\ by\ PID) | was\ sent\ | exit\ codes\ of\ the\ workers\ are\ \{{
          | \b(?:terminated|killed)\ by\ | Negsignal\.)
          (?P<name>{_NAME})
      | {STATUS}
          (?P<status>13[24569]|-(?:[46-8]|11)|-107374\d{{4}}|322122\d{{4}}|0[xX][cC]0000[0-9a-fA-F]{{3}})(?![\w-]|[.,]\d)""",
    re.VERBOSE,
)
_PID = re.compile(r"(?i)\b(?:pid|process|process_id)\W{1,3}(\d{2,9})\b")
_MEMORY_NOTE = "It was killed for the memory that it used, which is no crash of native code."


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    text = opening.string
    if is_mention(text, opening.start()):
        return None
    said = f"The log says only how the process ended: {quoted(log.taken, opening[0])}"
    if opening["memory"]:
        return crash(EXIT_STATUS, Stage.SUMMARY, signal="SIGKILL", cause="out-of-memory", notes=(_MEMORY_NOTE, said))
    words = next(filter(None, opening.group("slurm", "signal", "number", "name", "status")))
    if opening["status"]:
        signal, cause = _meaning(int(words, 0))
    else:
        signal, cause = signal_numbered(int(words)) if words.isdecimal() else signal_named(words), None
    if not signal:
        return None
    pid = _PID.search(text)
    process = opening["ranks"] or (pid[1] if pid else None)
    return crash(EXIT_STATUS, Stage.SUMMARY, process=process, signal=signal, cause=cause, notes=(said,))


def _meaning(status: int) -> tuple[str | None, str | None]:
    """Python gives a signal's number negated."""
    return (signal_numbered(-status), None) if -256 < status < 0 else exit_meaning(status)


_CUES = (
    *STATUS_CUES, "] Error 13", " signal", "(signal", "Signal ", "SIG",
    "code=dumped", "code=killed", " FAILED 0:", ": Segmentation", ": Aborted", ": Bus error", ": Illegal", ": Floating",
    "OOM", "oom-kill", "oom_kill", "ut of memory", "Out Of Memory", "OUT_OF_ME", "memory limit",
)  # fmt: skip
FORMAT = Format(_CUES, _OPENER, _parse, is_sentence=True)
