"""systemd-coredump's record of a process, as the journal or `coredumpctl info` shows it."""

from __future__ import annotations

import re

from bindprobe.logs.causes import signal_numbered
from bindprobe.logs.cursor import Log, named_groups
from bindprobe.logs.formats.frames import HEX, native
from bindprobe.logs.formats.jvm_handler import Fault, first_fault
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, take_stack

_PROCESS = r"Process (?P<pid>\d+) \(.{1,100}\) of user \d+ "
_THREAD = re.compile(r"Stack trace of thread (?P<thread>\d+):$")
_OPENER = re.compile(
    rf"{_PROCESS}(?:dumped core|failed to dump core|terminated abnormally(?: with signal (?P<signal>\d+))?)"
    rf"|{_THREAD.pattern}|^Signal: (?P<heading>\d+) \([A-Z]+\)$"
)
_FIELD = re.compile(rf"(?:Message: )?{_PROCESS}|(?!Signal|PID)[A-Z][A-Za-z ]{{1,20}}: ")
# Between the message and the stacks, systemd 249 and later list every module.
_MODULE = re.compile(r"(?:Found m|M)odule \S|Metadata for module|ELF object binary|[{}\"]|--(?: |$)|░░")
# The offset came with systemd 245.
_FRAME = re.compile(rf"#\d+ (?P<at>{HEX}) (?P<symbol>.+?)(?: \((?P<library>[^()]+?)(?: \+ (?P<offset>{HEX}))?\))?$")
_WAITING = re.compile(r"_*(?:(?:do_)?futex_|pthread_cond_|p?poll$|epoll_p?wait|select$|(?:clock_)?nanosleep)")
_OTHER_THREADS = "The log starts after the stack of the thread that crashed, which comes first in systemd's record."
_PATIENCE = 8


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    facts = named_groups(opening)
    if "heading" in facts:
        if not (heading := log.match_before(r"PID: (?P<pid>\d+) \(", 6)):
            return None
        facts |= named_groups(heading)
        for field in log.take(_FIELD.match, 2):
            if field["pid"]:
                break
    number = facts.get("signal") or facts.get("heading")
    signal = signal_numbered(int(number)) if number else None

    follows_a_stack = "thread" in facts and bool(log.match_before(_FRAME, 2))
    stack = take_stack(log, _frame, 1, _THREAD) if "thread" in facts else None
    for part in log.take(lambda text: _THREAD.search(text) or _MODULE.match(text), 0 if stack else _PATIENCE):
        if part.re is _THREAD:
            frames = take_stack(log, _frame, 1, _THREAD)
            if stack is None:  # The thread that crashed comes first.
                stack, facts["thread"] = frames, part["thread"]
    if (number and not signal) or not (stack or "pid" in facts):  # SIGQUIT dumps a core too.
        return None
    if "pid" not in facts and stack and (follows_a_stack or _WAITING.match(stack[0].frame.function or "")):
        return crash("systemd_coredump", Stage.SUMMARY, notes=(_OTHER_THREADS,))
    process, thread = facts.get("pid"), facts.get("thread")
    signal, stack, notes = first_fault(stack or [], (), signal) or Fault(signal, stack or [], ())
    return crash("systemd_coredump", Stage.SUMMARY, stack, process=process, mark=thread, signal=signal, notes=notes)


def _frame(text: str) -> LogFrame | None:
    if not (match := _FRAME.match(text)):
        return None
    symbol = None if match["symbol"] == "n/a" else match["symbol"]
    offset = None if match["library"] == "n/a" else match["offset"]
    return native(symbol, match["library"], address=match["at"], offset=offset)


FORMAT = Format((") of user ", "trace of thread", "Signal: "), _OPENER, _parse)
