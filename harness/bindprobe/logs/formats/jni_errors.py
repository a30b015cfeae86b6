"""A JVM's last words on a misuse of JNI, from `-Xcheck:jni` or `FatalError`, with the Java frames under them."""

from __future__ import annotations

import re

from bindprobe.logs.cursor import Log
from bindprobe.logs.java import dotted, logged_java_frame
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, stack_of
from bindprobe.model.outcome import Frame

_OPENER = re.compile(r"FATAL ERROR in native method: .*|JVMJNCK\d{3}E (?P<openj9>JNI error in .*)")
_OPENJ9_SEQUEL = re.compile(r"JVMJNCK\d{3}[EI] (?:Error detected in (?P<method>[^\s(]+)\(|(?!JNI error in ))")
_MONITOR = re.compile(r"- (?:locked|eliminated|waiting|parking) ")


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    if opening["openj9"]:
        return _of_openj9(opening["openj9"], log)

    def read(text: str) -> list[LogFrame] | None:
        if frame := logged_java_frame(text):
            return [LogFrame(frame)]
        return [] if _MONITOR.search(text) else None

    stack = stack_of(entry for entries in log.take(read) for entry in entries)
    # Many bugs share these words, so with a stack they are a whole report, and never the echo of the one before.
    stage = Stage.HANDLER if stack else Stage.LAST_WORDS
    return crash("last_words", stage, stack, cause="fatal-error", message=opening[0].strip(" *"))


def _of_openj9(words: str, log: Log) -> Report | None:
    lines = list(log.take(_OPENJ9_SEQUEL.search, 1))
    if any("Continuing" in line.string for line in lines):  # -Xcheck:jni:nonfatal
        return None
    stack = [LogFrame(Frame("java", dotted(line["method"]))) for line in lines if line["method"]]
    return crash("openj9", Stage.HANDLER, stack[:1], cause="fatal-error", message=words)


FORMAT = Format(("FATAL ERROR in native", "JNI error in"), _OPENER, _parse)
