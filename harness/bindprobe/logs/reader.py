"""From the bytes of a log to the deaths that it reports."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain
from typing import IO, NamedTuple

from bindprobe.logs import margins, signs
from bindprobe.logs.cursor import Line, Log
from bindprobe.logs.deaths import Deaths
from bindprobe.logs.formats import (
    android,
    dmlc,
    dumpstream,
    exits,
    gdb,
    handlers,
    hs_err,
    ips,
    jna,
    jni_errors,
    jvm_forks,
    lldb,
    macos,
    openj9,
    pyo3,
    python_dump,
    runtimes,
    rust,
    sanitizer,
    shell,
    systemd,
    valgrind,
    windows,
    xdist,
)
from bindprobe.logs.reports import Format, Report
from bindprobe.logs.text import blocks

MAX_DEATHS = 10_000
# Of two formats that could open on one line, the earlier does.
_MODULES = (
    dumpstream,
    hs_err,
    jni_errors,
    jna,
    openj9,
    android,
    jvm_forks,
    ips,
    macos,
    sanitizer,
    valgrind,
    lldb,
    gdb,
    python_dump,
    rust,
    pyo3,
    dmlc,
    systemd,
    windows,
    handlers,
    xdist,
    runtimes,
    shell,
    exits,
)
_FORMATS: tuple[Format, ...] = tuple(module.FORMAT for module in _MODULES)
_SIGN_CUES = frozenset(signs.CUES)
_CUES = tuple({cue for each in _FORMATS for cue in each.cues} | _SIGN_CUES)
_SHORTEST_CUES = tuple(cue for cue in _CUES if not any(other in cue for other in _CUES if other != cue))
_CUED_BY = {cue: [index for index, each in enumerate(_FORMATS) if cue in each.cues] for cue in _CUES}
# An opener's `^`, but for one that goes on with `(?!.*`, which already looks along the line.
_LINE_START = re.compile(r"(?<![\[\\])(?<!\(\?<[=!])\^(?!\(\?!\.\*)")
_ANY_MARGIN = rf"^(?:.{{0,{margins.MAX_WIDTH}}}?[ :|>\]]|[-+])??"
_JOB_OR_RANK = re.compile(r"\[\d+\] ")  # A shell numbers its jobs as some launchers do their ranks.
# pytest names a test by its parameters, which may be the text of a crash.
_TEST_NAME = re.compile(r"\.py::[\w:]+\[.*\](?: (?:PASSED|SKIPPED|XFAIL|XPASS)\b.*)?$")
_WIDTH = 4000
_FAR = 100
_PART_OF_A_REPORT = re.compile(
    r"\W*$|#|==\d+==|\[(?:Switching|Thread|New)|Process \d+ |\((?:gdb|lldb)\)|note: |\w+Sanitizer"
)
_PROSE = re.compile(
    r"""(?:^|\ )(?:[A-Za-z']{1,20},?\ ){2}[A-Za-z']{1,20}[,:]?\ [`"'*(]{0,3}$ | (?:^|\ )[`"]$""", re.VERBOSE
)


class Reading(NamedTuple):
    deaths: list[Report]
    """Each once, in order."""
    stopped_at: int | None
    """The line at which reading stopped, if there are more than MAX_DEATHS."""
    sign: signs.Sign | None
    """The line that says most of a death, of those that no parser read."""


def read_log(stream: IO[bytes]) -> tuple[list[Report], int | None]:
    """The distinct deaths in order, and the line at which reading stopped if there are more than MAX_DEATHS."""
    return read_text(blocks(stream))[:2]


def read_text(text: Iterable[str]) -> Reading:
    """`text` is as `blocks` gives it."""
    log, deaths, sign = Log(text, _SHORTEST_CUES, _opening), Deaths(), None
    learnt = margins.Margins(log.around)
    while line := log.take_candidate():
        cues = _cues_in(line.text)
        if not cues or _TEST_NAME.search(line.text):
            continue
        report = _report_at(line, log, learnt, deaths) if _may_open(line.text, cues) else None
        if report is None:
            sign = sign if _SIGN_CUES.isdisjoint(cues) else signs.stronger(sign, line)
        elif len(deaths) >= MAX_DEATHS:
            return Reading(deaths.distinct(), line.number, sign)
        else:
            deaths.add(report)
    return Reading(deaths.distinct(), None, sign)


def _report_at(line: Line, log: Log, learnt: margins.Margins, deaths: Deaths) -> Report | None:
    margin = learnt.of(line.raw, _margin_ends(line.raw[:_WIDTH]))
    log.follow(margin)
    if not (found := _opening(log.taken.text) or _opening(line.text)):
        return None
    log_format, opening = found
    if log_format.spans_processes:
        margin = None
        log.follow(None)
    source = margin.source if margin else margins.Source()
    between = _lines_since(deaths.last_line(source), log, margins.MAX_RANKS if margin else _FAR)
    if not (report := log_format.parse(opening, log)):
        return None
    # Words that a sentence quotes are no crash, unless the rest of a report follows them.
    is_quoted = not log_format.is_sentence and _PROSE.search(opening.string[: opening.start()][-100:])
    if is_quoted and log.taken.number == line.number:
        return None
    return replace(report, first_line=line.number, last_line=log.taken.number, between=between, source=source)


def _margin_ends(raw: str) -> list[int]:
    """The places at which a line's margin could end and leave the first words of its report whole."""
    ends: list[int] = []
    usable, words = 0, len(raw)
    for cut in chain([0], margins.cuts(raw)):
        if cut > words and not _JOB_OR_RANK.fullmatch(raw, 0, cut):
            break
        ends.append(cut)
        for _, opening in _openings(raw[cut:]):
            start = opening.start("start") if opening.groupdict().get("start") is not None else opening.start()
            usable, words = len(ends), min(words, cut + start)
    return ends[1:usable]


def _lines_since(number: int, log: Log, far: int) -> int:
    gap = log.taken.number - number - 1
    if not 0 < gap < far:
        return max(gap, 0)
    return sum(not _PART_OF_A_REPORT.match(text) for text in log.since(number))


def _may_open(text: str, cues: Iterable[str]) -> bool:
    """Whether a report opens on this line, or would if the line began later."""
    return any(_after_any_margin(index).search(text) for index in _cued(cues))


@cache
def _after_any_margin(index: int) -> re.Pattern[str]:
    """An opener whose anchors also hold after a margin. Trying the opener itself after each field is much slower."""
    opener = _FORMATS[index].opener
    pattern = _ANY_MARGIN.join(_LINE_START.split(opener.pattern))
    return re.compile(pattern.replace("(?<=^", "(?<=").replace(r"(?<!\S)", r"(?<![^-+\s:|>\]])"), opener.flags)


def _opening(text: str) -> tuple[Format, re.Match[str]] | None:
    return next(_openings(text), None)


def _openings(text: str) -> Iterator[tuple[Format, re.Match[str]]]:
    for index in _cued(_cues_in(text)):
        if opening := _FORMATS[index].opener.search(text):
            yield _FORMATS[index], opening


@lru_cache(maxsize=256)  # A line is asked about several times in a row.
def _cues_in(text: str) -> tuple[str, ...]:
    return tuple(filter(text.__contains__, _CUES))


def _cued(cues: Iterable[str]) -> list[int]:
    """The places in _FORMATS of those that have one of these cues."""
    return sorted({index for cue in cues for index in _CUED_BY[cue]})
