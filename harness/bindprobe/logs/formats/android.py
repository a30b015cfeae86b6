"""Android's reports of a native crash, in a tombstone file, in logcat or in the Play Console.

One death leaves several parts, always in one order, and a paste has any of them. Logcat puts other processes' lines
between them and one of many prefixes on each line, so every pattern here is searched for.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import takewhile

from bindprobe.logs.causes import accessed_address
from bindprobe.logs.cursor import Log, named_groups
from bindprobe.logs.formats.android_frames import NUMBERED, android_frame
from bindprobe.logs.java import logged_java_frame
from bindprobe.logs.last_words import LastWords, passage_at
from bindprobe.logs.reports import MAX_FRAMES, Format, LogFrame, Report, Stage, crash, take_stack
from bindprobe.model.outcome import Frame


class _Part(IntEnum):
    JNI_MISTAKE = 1
    JNI_ERROR = 2
    RUNTIME_ABORT = 3
    FATAL_SIGNAL = 4
    PROCESS = 5
    SIGNAL = 6
    ABORT_MESSAGE = 7
    BACKTRACE = 8


_SIGNAL = r"signal \d+ \((?P<signal>SIG[A-Z]+)\)"
_CODE = (
    r", code (?P<code>-?\d+)(?: \((?P<code_name>[A-Z_]+)?[^)]*\))?"
    r"(?:, fault addr (?:0x)?(?P<address>[0-9a-f]{1,16})\b)?"
)
# Of two that one line has, the earlier counts.
_PARTS = {
    _Part.ABORT_MESSAGE: re.compile(r"Abort message: '(?P<abort>.*?)'?$"),
    _Part.JNI_ERROR: re.compile(r"(?P<jni>JNI DETECTED ERROR IN APPLICATION: .*)"),
    _Part.JNI_MISTAKE: re.compile(r"(?P<mistake>JNI ERROR \(app bug\): .*)"),
    _Part.RUNTIME_ABORT: re.compile(r"Runtime aborting\.\.\."),
    _Part.FATAL_SIGNAL: re.compile(
        rf"Fatal {_SIGNAL}(?:{_CODE}| at 0x(?P<old_address>[0-9a-f]{{1,16}}))?(?:.*?(?: in tid|, thread) (?P<tid>\d+))?"
    ),
    _Part.PROCESS: re.compile(r"pid: \d+, tid: (?P<tid>\d+)\b.* >>> "),
    _Part.SIGNAL: re.compile(_SIGNAL + _CODE),
    _Part.BACKTRACE: re.compile(rf"(?<!native: ){NUMBERED}"),
}
_OPENER = re.compile(
    "|".join(re.sub(r"\(\?P<\w+>", "(?:", each.pattern) for part, each in _PARTS.items() if part is not _Part.PROCESS)
)
_THREAD = re.compile(r'" (?:daemon )?prio=\d+ ')
_THREAD_DUMP = re.compile(
    rf"{_THREAD.pattern}|\bnative: #\d|\| (?:group|sysTid|state|stack|held)\b|\bruntime\.cc:\d+\]"
)
_CAUSE = re.compile(r"\bCause: (?P<cause>.*)")
_CALLER = re.compile(r"(?<!\S)from \S+ (?P<method>[\w$]+(?:\.[\w$<>-]+)+)\(")
# Stacks that are printed alike: a tombstone's other threads, a block's history, and the dump of a hang.
_NOT_THE_CRASH = re.compile(r".*(?:--- --- ---|allocated by thread|\" (?:daemon )?(?:prio|tid|sysTid)=\d)")
_NEW_TOMBSTONE = "*** *** ***"
_ABORTING = ("art::Runtime::Abort", "art::JavaVMExt::JniAbort", "art::JniAbort")
_CODES = {"0": "SI_USER", "-1": "SI_QUEUE", "-6": "SI_TKILL", "128": "SI_KERNEL"}
_CAUSES = {
    "stack overflow": "stack-overflow",
    "use after free": "use-after-free",
    "buffer overflow": "buffer-overflow",
    "buffer underflow": "buffer-underflow",
    "double free": "double-free",
    "invalid (wild) free": "invalid-free",
    "scudo error: invalid chunk state": "double-free",
    "scudo error: corrupted chunk header": "heap-corruption",
    "scudo error: misaligned pointer": "invalid-free",
    "stack corruption detected": "buffer-overflow",
}
_MAX_THREADS = 2000
_PATIENCE = 200
_STACK_PATIENCE = 8
_HEADING_LINES = 30


@dataclass(slots=True)
class _Death:
    part: _Part
    """The last that was read."""
    facts: dict[str, str] = field(default_factory=dict)
    threads: list[list[LogFrame]] = field(default_factory=list)
    """Those that the runtime dumped as it aborted."""
    is_first_thread_guilty: bool = False

    def accepts(self, text: str, is_next: bool) -> bool:
        """Whether a line is of this death. `is_next` says that no line of anything else lies before it."""
        if not (found := _part_in(text)):
            if _Part.FATAL_SIGNAL <= self.part <= _Part.SIGNAL:
                return bool(_CAUSE.search(text))
            is_frame = is_next and self.threads and logged_java_frame(text)
            return bool(is_frame or _THREAD_DUMP.search(text) or _CALLER.search(text) or _CAUSE.search(text))
        part, match = found
        facts = named_groups(match)
        if any(self.facts.get(name, facts[name]) != facts[name] for name in facts.keys() & {"tid", "signal"}):
            return False
        if (
            part is _Part.JNI_ERROR and self.part is _Part.RUNTIME_ABORT
        ):  # The dump of all threads ends by repeating it.
            return "runtime.cc" in text
        if part is _Part.JNI_ERROR and self.facts == facts and not self.threads:  # The first was a report's title.
            return True
        is_aborting = self.part <= _Part.RUNTIME_ABORT and "deadd00d" not in text  # Dalvik aborts by faulting there.
        return part > self.part and not (is_aborting and facts.get("signal", "SIGABRT") != "SIGABRT")

    def add(self, text: str) -> None:
        if found := _part_in(text):
            self.part = max(self.part, found[0])
            self.facts = named_groups(found[1]) | self.facts
        elif _THREAD.search(text):
            self._start_thread()
        elif entry := android_frame(text) or _java_entry(text):
            if not self.threads:
                self._start_thread()
            is_listed_again = entry.frame.kind == "java" and "native: #" in text
            if len(self.threads[-1]) < MAX_FRAMES and not is_listed_again:
                self.threads[-1].append(entry)
        elif detail := _CAUSE.search(text) or _CALLER.search(text):
            self.facts = named_groups(detail) | self.facts

    def _start_thread(self) -> None:
        self.is_first_thread_guilty |= not self.threads and self.part is not _Part.RUNTIME_ABORT
        self.threads[_MAX_THREADS:] = []
        self.threads.append([])

    def aborting_thread(self) -> list[LogFrame]:
        if self.is_first_thread_guilty:
            return self.threads[0]
        aborting = (each for each in self.threads if any(entry.frame.function in _ABORTING for entry in each))
        return next(aborting, [])


def _part_in(text: str) -> tuple[_Part, re.Match[str]] | None:
    return next(((part, match) for part, pattern in _PARTS.items() if (match := pattern.search(text))), None)


def _java_entry(text: str) -> LogFrame | None:
    return LogFrame(frame) if (frame := logged_java_frame(text)) else None


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    found = _part_in(opening.string)
    assert found
    death, text = _Death(found[0]), opening.string
    heading = list(takewhile(lambda line: _NEW_TOMBSTONE not in line, log.before(_HEADING_LINES)))
    if death.part > _Part.PROCESS and (process := next(filter(None, map(_PARTS[_Part.PROCESS].search, heading)), None)):
        death.facts = named_groups(process)
    is_bare = death.part is _Part.BACKTRACE
    death.add(text)
    lines = log.take(lambda line: line if death.accepts(line, line == log.text()) else None, _PATIENCE)
    while death.part is not _Part.BACKTRACE and (text := next(lines, "")):
        death.add(text)
    backtrace = _backtrace(text, log) if death.part is _Part.BACKTRACE else []
    if is_bare and (any(map(_NOT_THE_CRASH.match, heading)) or not _is_whole_paste(backtrace, heading)):
        return None
    if death.part is _Part.JNI_MISTAKE and "overflow" not in death.facts["mistake"]:  # The runtime may carry on.
        return None
    return _report(death, backtrace)


def _is_whole_paste(backtrace: list[LogFrame], heading: list[str]) -> bool:
    """Whether frames with no signal before them are more than a line that someone quotes."""
    return len(backtrace) > 1 or any(line.endswith("backtrace:") for line in heading[:1])


def _backtrace(first: str, log: Log) -> list[LogFrame]:
    def read(text: str) -> LogFrame | None:
        match = _PARTS[_Part.BACKTRACE].search(text)
        # The Play Console has numbered every frame 00, so only a 00 after other lines starts another stack.
        return android_frame(text) if match and (int(match["number"]) or text == log.text()) else None

    return [*filter(None, [android_frame(first)]), *take_stack(log, read, _STACK_PATIENCE)]


def _report(death: _Death, backtrace: list[LogFrame]) -> Report:
    facts, dumped = death.facts, death.aborting_thread()
    stack = backtrace or dumped
    # The runtime knows its Java frames, of which an unwinder misses some.
    java = [entry for entry in dumped if entry.frame.kind == "java"]
    natives = list(takewhile(lambda entry: entry.frame.kind == "native", stack))
    java = java or stack[len(natives) :]
    if "method" in facts and [entry.frame.function for entry in java[:1]] != [facts["method"]]:
        java = [LogFrame(Frame("java", facts["method"])), *java]
    signal = facts.get("signal")
    words = _last_words(facts)
    thread = facts["tid"] if int(facts.get("tid", "0")[:9]) else None  # The Play Console hides it.
    return crash(
        "android_jni" if death.part <= _Part.FATAL_SIGNAL and facts.keys() & {"jni", "mistake"} else "tombstone",
        Stage.HANDLER,
        natives + java,
        process=thread,
        mark=thread,
        partial=int(facts.get("number", "0")) > 0 and not dumped,
        words=words,
        signal=signal,
        signal_code=facts.get("code_name") or _CODES.get(facts.get("code", "")),
        address=accessed_address(signal, facts.get("address") or facts.get("old_address")),
    )


def _last_words(facts: dict[str, str]) -> LastWords | None:
    said = facts.get("jni") or facts.get("abort") or facts.get("mistake")
    stated = f"{facts.get('cause', '')} {said if said and 'JNI' not in said else ''}".lower()
    if cause := next((cause for words, cause in _CAUSES.items() if words in stated), None):
        return LastWords(cause, None, said or facts["cause"])
    if not said:
        return None
    if jni := re.search(r"JNI (?:DETECTED )?ERROR .*", said):  # without the runtime's own source file before it
        return LastWords("fatal-error", None, jni[0].removesuffix("'"))
    if thrown := re.search(r"terminating (?:with|due to) uncaught .*?(?=\" failed$|$)", said):
        said = f"libc++abi: {thrown[0]}"
    if passage := passage_at([said], 0):
        return passage.words
    return LastWords("assertion" if re.search(r'assertion ".*" failed', said) else "fatal-error", None, said)


_CUES = ("Abort message:", "JNI ", "Runtime aborting", " (SIG", " pc ")
FORMAT = Format(_CUES, _OPENER, _parse, spans_processes=True)
