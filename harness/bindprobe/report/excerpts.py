"""The parts of a stack or a script that are worth a reader's attention."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, zip_longest
from typing import NamedTuple

from bindprobe.identity import cython
from bindprobe.identity.runtimes import is_java_platform, is_java_plumbing, is_module_runner, is_runtime, is_test_runner
from bindprobe.identity.symbols import abridged
from bindprobe.model.outcome import Difference, Frame, Outcome, Variable
from bindprobe.model.results import BisectedRelease
from bindprobe.report.wording import counted, frame_name, frame_place, joined, one_line
from bindprobe.shortening import MARK, more, shared_length, start_of, window

FRAMES_LEFT_OUT = f"{MARK} frames left out"
_NOTHING = "(nothing)"
_SHORTEST_FOLD = 3
_JVM_BANNER = re.compile(
    r"(?:^#\n)?^# (?:A fatal error has been detected by|There is insufficient memory for) the Java Runtime Env.*\n"
    r"(?:(?:#.*|\[thread \d+ also had an error\])(?:\n|\Z))*",
    re.MULTILINE,
)
_WORD = re.compile(r"[\w.+-]+|.")


@dataclass(frozen=True, slots=True)
class FrameGroup:
    """Neighbouring frames that are shown alike: folded if they belong to a runtime, and marked if they recurse."""

    frames: tuple[Frame, ...]
    repeats: int | None
    is_runtime: bool

    @property
    def is_folded(self) -> bool:
        return self.is_runtime and len(self.frames) >= _SHORTEST_FOLD

    @property
    def is_cut(self) -> bool:
        return self.frames[-1].is_cut

    @property
    def recursion(self) -> str:
        return f"↻ recursion: the {counted(len(self.frames), 'frame')} above, {self.repeats:,} times"

    @property
    def summary(self) -> str:
        if any(map(is_test_runner, self.frames)):
            return f"{len(self.frames)} frames of the test runner"
        libraries = ", ".join(dict.fromkeys(frame.library for frame in self.frames if frame.library))
        return f"{len(self.frames)} runtime frames" + (f" in {libraries}" if libraries else "")


def frame_groups(frames: Sequence[Frame]) -> list[FrameGroup]:
    """A stack in groups. The innermost frame says where the thread was, so it is never folded away."""
    starts = [0, *(index for index, frame in enumerate(frames, 1) if frame.is_cut)]
    return [group for start, end in pairwise([*starts, len(frames)]) for group in _unbroken(frames[start:end])]


def _unbroken(frames: Sequence[Frame]) -> list[FrameGroup]:
    """A test runner is folded as one, with the frames of the JDK or of runpy through which it calls."""
    groups: list[FrameGroup] = []
    shown: list[Frame] = []
    for _, members in groupby(frames, _may_run_tests):
        alike = tuple(members)
        if (groups or shown) and any(map(is_test_runner, alike)):
            groups += [*_by_origin(shown), FrameGroup(alike, None, is_runtime=True)]
            shown = []
        else:
            shown += alike
    return groups + _by_origin(shown)


def _may_run_tests(frame: Frame) -> bool:
    is_of_the_jdk = is_java_platform(frame) or is_java_plumbing(frame)
    return is_test_runner(frame) or is_of_the_jdk or is_module_runner(frame.file or "")


def _by_origin(frames: Sequence[Frame]) -> list[FrameGroup]:
    groups: list[FrameGroup] = []
    for (repeats, runtime), members in groupby(frames, lambda frame: (frame.repeats, is_runtime(frame))):
        alike = tuple(members)
        if runtime and not groups:
            groups.append(FrameGroup(alike[:1], repeats, runtime))
            alike = alike[1:]
        if alike:
            groups.append(FrameGroup(alike, repeats, runtime))
    return groups


def stack_lines(frames: Sequence[Frame]) -> Iterator[str]:
    """A stack as plain text, with runtime frames folded."""
    for group in frame_groups(frames):
        if group.is_folded:
            yield f"       … {group.summary}"
        else:
            yield from (
                f"{it.kind:<6} {one_line(abridged(frame_name(it)))}  {frame_place(it)}".rstrip() for it in group.frames
            )
        if group.repeats:
            yield f"       {group.recursion}"
        if group.is_cut:
            yield f"       {FRAMES_LEFT_OUT}"


def outputs(outcome: Outcome) -> list[tuple[str, str]]:
    """The name and text of each stream that was written to.

    A JVM's banner is left out: the stack says more, and the hs_err file that it names has been read and removed.
    """
    stdout = outcome.stdout or ""
    if outcome.jdk and outcome.frames:
        stdout = _JVM_BANNER.sub(f"{MARK} the JVM's crash banner\n", stdout)
    return [(name, stream) for name, stream in (("stdout", stdout), ("stderr", outcome.stderr)) if stream]


class PrintedLine(NamedTuple):
    """A printed line, in three parts. The middle one is the word or number that differs, if this line has it."""

    before: str
    differing: str = ""
    after: str = ""


def side_by_side(difference: Difference, width: int) -> list[tuple[int, PrintedLine, PrintedLine]]:
    """The number of each printed line, with what either side printed there in at most `width` characters."""
    rows = []
    pairs = zip_longest(difference.target_lines, difference.reference_lines, fillvalue=_NOTHING)
    for number, (target, reference) in enumerate(pairs, difference.start):
        columns = (difference.target_column, difference.reference_column) if number == difference.at else (None, None)
        if number == difference.at and not any(columns) and _NOTHING not in (target, reference):
            columns = (shared_length(target, reference) + 1,) * 2  # It was saved without them.
        rows.append((number, _printed(target, columns[0], width), _printed(reference, columns[1], width)))
    return rows


def _printed(line: str, column: int | None, width: int) -> PrintedLine:
    if column is None:
        return PrintedLine(start_of(line, width))
    text, place = window(line, column - 1, width)
    word = next((word for word in _WORD.finditer(text) if word.end() > place), None)
    return PrintedLine(text[: word.start()], word[0], text[word.end() :]) if word else PrintedLine(text)


def script_lines(outcome: Outcome, context: int) -> list[tuple[int, str]]:
    """Numbered lines of the script, as far as `context` on either side of the failing one."""
    if outcome.script is None:
        return []
    centre = outcome.line or 1
    lines = outcome.script.text.removesuffix("\n").split("\n")
    first = max(1, centre - context)
    return list(enumerate(lines[first - 1 : centre + context], first))


def lines_outside(outcome: Outcome, shown: Sequence[tuple[int, str]]) -> tuple[str | None, str | None]:
    """The marks for the script's lines that come before and after those that are shown."""
    if not (outcome.script and shown):
        return None, None
    before, after = shown[0][0] - 1, outcome.script.text.removesuffix("\n").count("\n") + 1 - shown[-1][0]
    return more(before, "line") if before else None, more(after, "line") if after else None


def line_text(outcome: Outcome, number: int | None, cell: int | None = None) -> str:
    text = outcome.cells[cell - 1] if cell and cell <= len(outcome.cells) else outcome.script and outcome.script.text
    lines = text.split("\n") if text and number else []
    return lines[number - 1].strip() if number and 0 < number <= len(lines) else ""


def release_spans(releases: Sequence[BisectedRelease]) -> list[BisectedRelease]:
    """The releases of a bisection, with a long run of those that were skipped for one reason, or not tried, as one."""
    marked = [replace(each, reason=joined(each.yanked and "yanked", each.reason, separator="; ")) for each in releases]
    spans = []
    for (state, reason), members in groupby(marked, lambda release: (release.state, release.reason)):
        run = list(members)
        if len(run) > 2 and state in ("skipped", "untested"):
            spans.append(BisectedRelease(f"{run[0].version} to {run[-1].version}", state, run[0].date, reason))
        else:
            spans += run
    return spans


class CulpritSource(NamedTuple):
    path: str
    line: int | None
    lines: list[tuple[int, str]]


def culprit_source(outcome: Outcome) -> CulpritSource | None:
    """Numbered lines around the culprit's. For C that Cython generated, they are those of the `.pyx` file."""
    if not (outcome.culprit and outcome.culprit_source):
        return None
    blamed = cython.past_helpers(outcome.culprit, outcome.frames)
    frames = [*outcome.frames, *(frame for leak in outcome.leaks for frame in leak.frames)]
    written = next((frame.cython_source for frame in frames if frame == blamed), None)
    source = written or outcome.culprit_source
    lines = [(number, line.expandtabs(4)) for number, line in enumerate(source.lines, source.start)]
    return CulpritSource(source.path, (written or outcome.culprit).line, lines)


def as_written(frame: Frame) -> Frame:
    """With the author's own statement and variables, in place of those that Cython or pytest made of them."""
    if source := frame.cython_source:
        text = "".join(source.lines[source.line - source.start :][:1]).strip()
        frame = replace(frame, source_text=text)
    # Where the C is what is quoted, its temporaries are needed to read it.
    if cython.is_cythons(frame) and "__pyx_" not in (frame.source_text or ""):
        return replace(frame, variables=cython.written_variables(frame.variables))
    return replace(frame, variables=tuple(each for each in frame.variables if not each.name.startswith("@py_")))


def detailed(frames: Sequence[Frame], most: int) -> list[Frame]:
    """The innermost frames that have variables: at most this many native ones, and as many of Python's."""
    chosen: list[Frame] = []
    for frame in map(as_written, frames):
        if frame.variables and not is_runtime(frame) and sum(each.kind == frame.kind for each in chosen) < most:
            chosen.append(frame)
    return chosen


def assignment(variable: Variable) -> str:
    """On one line, whatever the value holds."""
    return f"{variable.name} = {variable.value}".replace("\n", "\\n").replace("\r", "\\r")


def value_lines(outcome: Outcome, most: int) -> Iterator[str]:
    """The source around the culprit and the values of the top frames, as plain text."""
    if source := culprit_source(outcome):
        yield from (f"{'>' if number == source.line else ' '} {number:>4} | {line}" for number, line in source.lines)
    for frame in detailed(outcome.frames, most):
        yield f"{one_line(frame_name(frame))}  {frame_place(frame)}"
        yield from (f"    {assignment(each)}" for each in frame.variables)


def holds_values(outcomes: Sequence[Outcome]) -> bool:
    return any(frame.variables for outcome in outcomes for frame in outcome.frames)
