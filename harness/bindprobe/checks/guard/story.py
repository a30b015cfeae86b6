"""From the guard's record of a misused block to an outcome that tells the block's story."""

from __future__ import annotations

from dataclasses import replace
from itertools import dropwhile

from bindprobe.checks.guard.java import freed_by, with_java
from bindprobe.checks.guard.records import Misuse
from bindprobe.checks.recorded_stacks import is_ours, trimmed
from bindprobe.identity.blame import culprit, fold_recursion
from bindprobe.identity.runtimes import is_runtime
from bindprobe.identity.signature import format_signature, place_of
from bindprobe.model.messages import Ending
from bindprobe.model.outcome import Event, Frame, Outcome, Verdict

_LAST_EVENT = {  # By cause: what happened to the block at the end of its story.
    "use-after-free": "used",
    "double-free": "freed again",
    "invalid-free": "wrongly freed",
    "buffer-overflow": "overrun",
    "buffer-underflow": "underrun",
}


def with_story(outcome: Outcome, ending: Ending) -> Outcome:
    """Unchanged if no block was misused."""
    misuse = next((each for each in ending.examined if isinstance(each, Misuse)), None)
    if misuse is None and outcome.cause != "stack-overflow" and ending.signal and _faulted_in_free(outcome.frames):
        misuse = Misuse("invalid-free")
    return _with_misuse(outcome, misuse) if misuse else outcome


def _faulted_in_free(frames: tuple[Frame, ...]) -> bool:
    """The guard looks for a header in front of each pointer that is freed, and a wild one has not even a page there."""
    caller = next(dropwhile(is_ours, frames), None)
    return bool(frames and is_ours(frames[0]) and caller and not (caller.function or "").startswith("_PyEval_"))


def _with_misuse(outcome: Outcome, misuse: Misuse) -> Outcome:
    past = [replace(event, frames=trimmed(event.frames)) for event in (misuse.allocated, misuse.freed) if event]
    message, frames = _message(misuse), _without_guard(outcome.frames)
    if misuse.freed and (by := freed_by(misuse.freed.frames)):
        past[-1] = replace(past[-1], by=by)
        message += f" A {by} freed it, after the garbage collector found its Java owner unreachable."
    if misuse.java:
        frames = with_java(frames, fold_recursion(misuse.java))
    outcome = replace(
        outcome,
        verdict=Verdict.CRASH,
        cause=misuse.cause,
        exception=None,
        message=message,
        frames=frames,
        allocated_line=misuse.allocated.line if misuse.allocated else None,
        freed_line=misuse.freed.line if misuse.freed else None,
    )
    if misuse.moment == "at once":
        return replace(outcome, story=(*past, Event(_LAST_EVENT[misuse.cause], outcome.line, outcome.frames)))

    # The stack shows only who noticed, so the block's own history has to identify the bug.
    line = misuse.line if misuse.moment == "after line" else None
    blamed = next(filter(None, (culprit(event.frames) for event in reversed(past))), None)
    place = place_of(blamed) if blamed else None
    if line:
        noticed = "as the line ended"
    elif misuse.line:
        noticed = f"at line {misuse.line}"
    else:
        noticed = "outside the script"
    note = f"The write did not fault. It was noticed {noticed}, so there is no stack for it."
    return replace(
        outcome,
        line=misuse.line,
        frames=(),
        culprit=blamed,
        signature=format_signature(misuse.cause, place, [place, None if place else str(misuse.size)]),
        story=(*past, Event(_LAST_EVENT[misuse.cause], line)),
        notes=(*outcome.notes, note),
    )


def _without_guard(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """From the guard's caller on, if it was the guard that stopped the thread."""
    rest = list(dropwhile(lambda frame: is_runtime(frame) and not is_ours(frame), frames))
    return tuple(dropwhile(is_ours, rest)) if rest and is_ours(rest[0]) else frames


def _message(misuse: Misuse) -> str:
    size, offset = misuse.size, misuse.offset
    block = "a block" if size is None else f"a block of {_bytes(size)}"
    if misuse.cause == "double-free":
        return f"{block.capitalize()} was freed twice."
    if misuse.cause == "invalid-free":
        where = "that malloc never returned" if offset is None else f"{_bytes(offset)} from the start of {block}"
        return f"A pointer {where} was freed."
    if offset is None or size is None:
        return f"A pointer that was read from {block}, after it was freed, was used."
    if misuse.is_mapped_file:
        return f"A mapped file of {_bytes(size)} was used, at offset {offset:,}, after it was unmapped."
    if misuse.cause == "use-after-free":
        return f"{block.capitalize()} was used, at offset {offset:,}, after it was freed."
    if offset < 0:
        return f"Memory was touched {_bytes(-offset)} before the start of {block}."
    return f"Memory was touched at offset {offset:,}, past the end of {block}."


def _bytes(count: int) -> str:
    return f"{count:,} byte{'' if count == 1 else 's'}"
