"""Failed checks of dmlc and glog, whether they end the process or reach Python or Java as an exception."""

from __future__ import annotations

import re

from bindprobe.logs.cursor import Log
from bindprobe.logs.formats.frames import python_frame
from bindprobe.logs.formats.runtimes import backtrace
from bindprobe.logs.java import java_frame
from bindprobe.logs.reports import Format, Report, Stage, crash
from bindprobe.model.outcome import Frame, innermost, marked_as_cut

_PLACE = r"(?<![^\s\]])(?P<place>[^\s:\[\]]{1,300}\.\w{1,4}:\d+)[:\]] "
_OPENER = re.compile(
    r"^(?!.*what\(\):)(?!.*terminating (?:with|due to) ).*?"
    rf"(?P<start>)(?:{_PLACE}|Error: )(?P<words>Check failed:.*)"
    rf"|Error: (?:Error in operator \S+ )?\[\d\d:\d\d:\d\d\] {_PLACE.replace('place', 'logged')}(?P<said>.*)"
)
_NATIVE_PLACE = re.compile(r'File "([^"]+\.(?:h|hh|hpp|cc|cpp|cu|cuh))", line (\d+)$')
_TRACEBACK_LINES = _JAVA_FRAMES = 200


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    before = log.before(_TRACEBACK_LINES)
    place = opening["place"] or opening["logged"]
    if not place and before and (source := _NATIVE_PLACE.search(before[0])):
        place = f"{source[1]}:{source[2]}"
    stack = backtrace(log, patience=8)
    if not (stack or (place and opening["words"])):
        return None
    java = list(log.take(java_frame, 1))
    message = ": ".join(filter(None, [place, opening["words"] or opening["said"]]))
    managed = innermost(java, _JAVA_FRAMES) or (_traceback(before) if "Error" in opening.string else [])
    return crash("dmlc", Stage.LAST_WORDS, stack, cause="assertion", message=message, managed=managed)


def _traceback(before: list[str]) -> list[Frame]:
    """The Python traceback that ends just above, innermost first."""
    frames: list[Frame] = []
    others = 0
    for text in before:
        entry = python_frame(text)
        others = 0 if entry else others + 1
        if others > 5 or text.startswith("Traceback (most"):
            return frames
        frames += [entry.frame] if entry else []
    return list(marked_as_cut(frames)) if len(before) > _TRACEBACK_LINES // 2 else frames  # It began further up.


FORMAT = Format(("Check failed", "Error: [", "Error in operator"), _OPENER, _parse)
