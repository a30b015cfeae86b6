"""An outcome in the user's terms: a notebook's cell and line, or a line of the test, and not of the text that ran."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from bindprobe.cases.scripts import read_script
from bindprobe.model.case import Notebook, Origin
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Event, Explanation, FailedAllocation, Frame, Leak, Outcome

_Placed = TypeVar("_Placed", Outcome, Event, Leak, FailedAllocation)
_QUOTED = r'`[^`]*`|"[^"]*"'  # Code, or a library's words, whose lines are others.
_LINES = re.compile(_QUOTED + r"|\bline (\d++(?>(?:, \d++(?! of ))*))(?! of (?:cell \d|the short script))")
_INSTALLED = re.compile(r"/(?:site|dist)-packages/|/lib/python[\d.]+t?/|^<|/bindprobe/.*/target/")


def with_cells(words: str, notebook: Notebook) -> str:
    """bindprobe's own words, with each line of the text that ran named as the user knows it."""

    def named(line: str) -> str:
        place = notebook.place_of(int(line))
        return f"line {place[1]} of cell {place[0]}" if place else "a line outside the cells"

    return _LINES.sub(lambda found: ", ".join(map(named, found[1].split(", "))) if found[1] else found[0], words)


def explained_with_cells(explanation: Explanation, notebook: Notebook) -> Explanation:
    if explanation.kind == "input":  # It quotes code, and a line of the short script.
        return explanation
    counts = tuple(replace(each, change=with_cells(each.change, notebook)) for each in explanation.experiments)
    return replace(explanation, text=with_cells(explanation.text, notebook), experiments=counts)


def in_notebook(outcome: Outcome, notebook: Notebook) -> Outcome:
    assert outcome.script
    path = outcome.script.path

    def frames(stack: Sequence[Frame]) -> tuple[Frame, ...]:
        """Without those of the code that stands in for IPython."""
        placed = []
        for frame in stack:
            if frame.file != path:
                placed.append(frame)
            elif place := notebook.place_of(frame.line):
                placed.append(replace(frame, file=f"{path}, cell {place[0]}", line=place[1]))
        return tuple(placed)

    def placed(item: _Placed) -> _Placed:
        lines = [item.line, *(frame.line for frame in item.frames if frame.file == path)]
        cell, line = next(filter(None, map(notebook.place_of, lines)), (None, None))
        return replace(item, cell=cell, line=line, frames=frames(item.frames))

    def line_in_cell(line: int | None) -> int | None:
        place = notebook.place_of(line)
        return place[1] if place else None

    def quoted(found: re.Match[str]) -> str:
        place = notebook.place_of(int(found[2]))
        return f"{path}, cell {place[0]}{found[1]}{place[1]}" if place else found[0]

    shown = placed(outcome)
    if failed := outcome.failed_allocation:
        shown = replace(shown, failed_allocation=replace(placed(failed), freed=failed.freed and placed(failed.freed)))
    message, explanation = outcome.message, outcome.explanation
    if message and (outcome.story or outcome.leaks):  # These are bindprobe's own words.
        message = with_cells(message, notebook)
    if explanation:
        explanation = explained_with_cells(explanation, notebook)
    return replace(
        shown,
        script=replace(outcome.script, text=notebook.cells[shown.cell - 1]) if shown.cell else None,
        cells=notebook.cells,
        message=message,
        explanation=explanation,
        stderr=outcome.stderr and re.sub(rf'{re.escape(path)}(", line |:)(\d+)', quoted, outcome.stderr),
        allocated_line=line_in_cell(outcome.allocated_line),
        freed_line=line_in_cell(outcome.freed_line),
        threads=tuple(replace(thread, frames=frames(thread.frames)) for thread in outcome.threads),
        story=tuple(map(placed, outcome.story)),
        leaks=tuple(map(placed, outcome.leaks)),
    )


def in_own_file(outcome: Outcome, origin: Origin) -> Outcome:
    """For text that only starts the user's code. The line is in the file that the user named, if the stack has it."""
    assert outcome.script
    entry = outcome.script.path
    stacks = [outcome.frames, *(thread.frames for thread in outcome.threads)]
    own = [frame for stack in stacks for frame in stack if _is_own(frame, entry)]
    named = origin.file and os.fspath(origin.file)
    failed = next((frame for frame in own if frame.file == named), None)
    if not failed and own and not (named and (outcome.story or outcome.leaks)):
        failed = next(frame for frame in own if frame.file == own[-1].file)
    file, line = (failed.file, failed.line) if failed else (named, None)
    if not any(frame.file == entry for stack in stacks for frame in stack) and not failed and outcome.story:
        line = outcome.line  # The guard follows the named file, and knew the line without a stack.
    try:
        script = read_script(Path(file))[0] if file else None
    except UsageError:
        script, line = None, None
    trimmed = _trimmer(entry)
    story = [replace(each, frames=trimmed(each.frames)) for each in outcome.story]
    if not named:  # Lines were followed in the text that ran.
        story = [replace(event, line=None) for event in story]
        failed_at = outcome.failed_allocation and replace(outcome.failed_allocation, line=None)
        outcome = replace(outcome, allocated_line=None, freed_line=None, failed_allocation=failed_at)
    if story:
        story[-1] = replace(story[-1], line=line)
    threads = tuple(replace(thread, frames=trimmed(thread.frames)) for thread in outcome.threads)
    return replace(
        outcome, script=script, line=line, frames=trimmed(outcome.frames), threads=threads, story=tuple(story)
    )


def is_users(frame: Frame) -> bool:
    return frame.kind == "python" and bool(frame.file and not _INSTALLED.search(frame.file))


def _is_own(frame: Frame, entry: str) -> bool:
    return is_users(frame) and frame.file != entry


def _trimmer(entry: str) -> Callable[[Sequence[Frame]], tuple[Frame, ...]]:
    """Drops what lies outside the user's outermost frame: pytest, runpy and the text that started them."""

    def trimmed(stack: Sequence[Frame]) -> tuple[Frame, ...]:
        own = [number for number, frame in enumerate(stack) if _is_own(frame, entry)]
        return tuple(stack[: own[-1] + 1] if own else (frame for frame in stack if frame.file != entry))

    return trimmed
