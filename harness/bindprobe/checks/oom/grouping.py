"""Which failed allocations show one and the same failure. Two do if they have any mark in common."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence

from bindprobe.checks.oom.naming import frames_of, own_frames
from bindprobe.checks.oom.plan import Result, Site
from bindprobe.checks.oom.verdict import lost_by_library
from bindprobe.identity.signature import masked
from bindprobe.model.outcome import Frame, Outcome, Verdict

_CALLERS = 3


def marks_of_fork(site: Site, leaking_anyway: Collection[int]) -> list[Hashable]:
    """From what a fork showed. They spare fresh runs, so they may tell apart what those would find to be alike."""
    failed = own_frames(frames_of(site.places))
    if site.result is Result.LEAKED:
        return _of_leak(frames_of(lost_by_library(site, leaking_anyway)[0].site.places))
    if site.result is Result.NEEDS_RERUN:
        return []
    died = own_frames(frames_of(site.death))
    marks = _of_death(failed, died) if died else [(_places(failed[:1]), _places(failed[-1:]))]
    return [("fork", site.result, mark) for mark in marks]


def marks_of_system_error(site: Site, sites: Iterable[Site]) -> list[Hashable]:
    """The function that allocates is at fault, whoever calls it, unless some caller shows that it is only a helper."""
    is_helper = any(each.result is Result.CLEAN and each.own_places[0] == site.own_places[0] for each in sites)
    return [("SystemError", _places(own_frames(frames_of(site.places))[: 2 if is_helper else 1]))]


def marks_of_finding(outcome: Outcome) -> list[Hashable]:
    assert outcome.failed_allocation
    failed, died = own_frames(outcome.failed_allocation.frames), own_frames(outcome.frames)
    if outcome.verdict is Verdict.LEAK:
        return _of_leak(outcome.leaks[0].frames)
    if died and outcome.verdict is not Verdict.HANG:  # A loop is caught at any of its instructions.
        return [(outcome.verdict, mark) for mark in _of_death(failed, died)]
    return [(outcome.verdict, _places(failed[:1]), outcome.exception and masked(outcome.message))]


def _of_leak(frames: Sequence[Frame]) -> list[Hashable]:
    """By the first block that was lost and two frames, since the innermost may be a wrapper of malloc."""
    return [("leak", _places(own_frames(frames)[:2]))]


def _of_death(failed: Sequence[Frame], died: Sequence[Frame]) -> list[Hashable]:
    """One unchecked allocation, whoever calls its function; or one bad way out, whichever allocation led there."""
    marks: list[Hashable] = [(_places(failed[:1]), _places(died[:1])), _places(died[:_CALLERS])]
    if _places(failed[:1]) == _places(died[:1]):  # An exception left the allocation, and the entry lacks a `catch`.
        marks.append(("uncaught", died[-1].function or _places(died[-1:])))
    return marks


def _places(frames: Sequence[Frame]) -> tuple[Hashable, ...]:
    """By line where there is one, since a compiler may copy a function into each of its callers."""
    return tuple((frame.library, frame.file, frame.line or frame.offset) for frame in frames)
