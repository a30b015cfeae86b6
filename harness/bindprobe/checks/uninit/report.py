"""The outcome of a result that depends on memory that was never written."""

from __future__ import annotations

from itertools import dropwhile

from bindprobe.checks.printed_runs import excerpt, how_it_ended, what_it_printed
from bindprobe.checks.recorded_stacks import is_ours
from bindprobe.checks.uninit.runs import STDERR, STDOUT, Part, Sample
from bindprobe.checks.uninit.search import Block, Dependence
from bindprobe.identity.blame import culprit, is_evaluator, suspects
from bindprobe.identity.signature import format_signature, place_of
from bindprobe.model.outcome import Difference, Event, Frame, Outcome, Verdict

CAUSE = "uninitialised-memory"
_CONTEXT_LINES = 3
_PLACES_IN_SIGNATURE = 4


def mismatch(found: Dependence) -> Outcome:
    zeroed, filled, part, block = found.zeroed, found.filled, found.part, found.block
    is_printed = part.stream in (STDOUT, STDERR)
    shown = zeroed if not is_printed and filled.ending.verdict is Verdict.OK else filled
    line = (filled.script_line_of(part) or zeroed.script_line_of(part)) if is_printed else shown.ending.line
    frames = () if is_printed else shown.ending.frames
    allocated = allocation(block) if block else None
    blamed = culprit(allocated.frames) if allocated else None
    places = list(map(place_of, _of_one_call(allocated.frames)[:_PLACES_IN_SIGNATURE])) if allocated else []
    size = f" of {block.size:,} byte{'' if block.size == 1 else 's'}" if block and block.size else ""
    subject = f"a block{size}" if block else "memory"
    message = (
        f"The result depends on what {subject} held before it was written.\n"
        f"With zeros there, it {_what_it_did(zeroed, part)}\n"
        f"With {found.fill.pattern} there, it {_what_it_did(filled, part)}"
    )
    notes = () if block else ("No single place of allocation was found that is enough to change the result.",)
    unseen = block.stopped.unseen if block and block.stopped else ()
    return Outcome(
        Verdict.MISMATCH,
        source=shown.outcome.source,
        cause=CAUSE,
        message=message,
        line=line,
        allocated_line=allocated.line if allocated else None,
        frames=frames,
        culprit=blamed,
        signature=format_signature(CAUSE, place_of(blamed) if blamed else None, places),
        runs=1,
        failures=1,
        stdout=shown.outcome.stdout,
        stderr=shown.outcome.stderr,
        seconds=found.seconds or shown.outcome.seconds,
        environment=shown.outcome.environment,
        script=shown.outcome.script,
        notes=(*shown.outcome.notes, *notes),
        difference=_difference(found) if part.stream == STDOUT else None,
        story=(allocated, Event("shown in the result", line, frames)) if allocated else (),
        unseen=tuple(name for name in unseen if name in ("frames", "culprit", "signature")),
    )


def allocation(block: Block) -> Event:
    stopped = block.stopped
    frames = stopped.frames if stopped else ()
    if any(map(is_ours, frames)):
        frames = tuple(dropwhile(is_ours, dropwhile(lambda frame: not is_ours(frame), frames)))
    return Event("allocated", block.site.line or (stopped.line if stopped else None), frames)


def _of_one_call(frames: tuple[Frame, ...]) -> list[Frame]:
    """The libraries' frames since the innermost Python or Java code."""
    end = next((index for index, frame in enumerate(frames) if frame.kind != "native" or is_evaluator(frame)), None)
    return suspects(frames[:end])


def _what_it_did(sample: Sample, part: Part) -> str:
    if part.stream not in (STDOUT, STDERR):
        return how_it_ended(sample.ending)
    line = sample.line_at(part)
    return what_it_printed([] if line is None else [line], sample.column_of(part))


def _difference(found: Dependence) -> Difference:
    part, before = found.part, min(_CONTEXT_LINES, found.part.line)
    (filled, filled_column), (zeroed, zeroed_column) = (
        excerpt(sample.streams[STDOUT], part.line, sample.column_of(part), before)
        for sample in (found.filled, found.zeroed)
    )
    names, at = (f"filled with {found.fill.pattern}", "filled with zeros"), part.line + 1
    return Difference(*names, filled, zeroed, at - before, at, filled_column, zeroed_column)
