"""The parts of a stack or a script that are worth a reader's attention."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest

from bindprobe.blame import is_runtime
from bindprobe.outcome import Difference, Frame, Outcome, Thread
from bindprobe.report.wording import frame_name, frame_place, one_line

_SHORTEST_FOLD = 3


@dataclass(frozen=True, slots=True)
class Stretch:
    """Neighbouring frames that are shown alike."""

    frames: tuple[Frame, ...]
    repeats: int | None
    is_runtime: bool

    @property
    def is_folded(self) -> bool:
        return self.is_runtime and len(self.frames) >= _SHORTEST_FOLD

    @property
    def summary(self) -> str:
        libraries = ", ".join(dict.fromkeys(frame.library for frame in self.frames if frame.library))
        return f"{len(self.frames)} runtime frames" + (f" in {libraries}" if libraries else "")


def stretches(frames: Sequence[Frame]) -> list[Stretch]:
    """A stack in stretches. The innermost frame says where the thread was, so it is never folded away."""
    groups = groupby(enumerate(frames), lambda pair: (pair[1].repeats, is_runtime(pair[1]), pair[0] == 0))
    found: list[Stretch] = []
    for (repeats, runtime, _), pairs in groups:
        stretch = Stretch(tuple(frame for _, frame in pairs), repeats, runtime)
        if found and not runtime and not found[-1].is_runtime and found[-1].repeats == repeats:
            stretch = replace(stretch, frames=found.pop().frames + stretch.frames)
        found.append(stretch)
    return found


def stack_lines(frames: Sequence[Frame]) -> Iterator[str]:
    """A stack as plain text, with runtime frames folded."""
    for stretch in stretches(frames):
        if stretch.is_folded:
            yield f"       … {stretch.summary}"
        else:
            yield from (f"{it.kind:<6} {one_line(frame_name(it))}  {frame_place(it)}".rstrip() for it in stretch.frames)


def stacks(outcome: Outcome) -> list[tuple[str, tuple[Frame, ...]]]:
    """The stacks to show, with their headings. A block's story and a list of leaks bring their own."""
    own = [] if outcome.story or outcome.leaks else [("Stack, innermost first", outcome.frames)]
    return [(heading, frames) for heading, frames in thread_groups(outcome.threads) or own if frames]


def thread_groups(threads: Sequence[Thread]) -> list[tuple[str, tuple[Frame, ...]]]:
    """A heading and a stack for each thread, with those of a pool that all wait alike as one."""
    alike: dict[tuple[object, ...], list[Thread]] = {}
    for thread in threads:
        alike.setdefault((thread.frames, thread.state, thread.holds_gil), []).append(thread)
    groups = []
    for first, *others in alike.values():
        name = f"{len(others) + 1} threads like {first.id}" if others else f"Thread {first.id}"
        facts = [first.name and f"“{first.name}”", first.state, "holds the GIL" if first.holds_gil else None]
        groups.append((", ".join(filter(None, [name, *facts])), first.frames))
    return groups


def side_by_side(difference: Difference) -> list[tuple[int, str, str]]:
    """The number of each printed line, with what either side printed there."""
    pairs = zip_longest(difference.target_lines, difference.reference_lines, fillvalue="(nothing)")
    return [(number, *pair) for number, pair in enumerate(pairs, difference.start)]


def script_lines(outcome: Outcome, context: int) -> list[tuple[int, str]]:
    """Numbered lines of the script, as far as `context` on either side of the failing one."""
    if outcome.script is None:
        return []
    centre = outcome.line or 1
    lines = outcome.script.text.removesuffix("\n").split("\n")
    first = max(1, centre - context)
    return list(enumerate(lines[first - 1 : centre + context], first))


def line_text(outcome: Outcome, number: int | None) -> str:
    lines = outcome.script.text.split("\n") if outcome.script and number else []
    return lines[number - 1].strip() if number and 0 < number <= len(lines) else ""
