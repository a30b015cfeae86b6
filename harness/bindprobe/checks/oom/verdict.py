"""The verdict on a run in which one allocation was failed. An exception, or success, is right."""

from __future__ import annotations

import mmap
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import dropwhile

from bindprobe.checks.oom.naming import allocator_of, caller_of, described, frames_of, own_frames
from bindprobe.checks.oom.plan import Lost, Misuse, Record, Result, Site
from bindprobe.checks.recorded_stacks import is_ours, python_frame
from bindprobe.identity.blame import culprit, is_in_target
from bindprobe.identity.fingerprint import signed
from bindprobe.identity.runtimes import is_runtime
from bindprobe.identity.signature import format_signature, masked, place_of, without_mark
from bindprobe.model.outcome import Event, Frame, Leak, Outcome, Verdict
from bindprobe.sizes import in_bytes

RUST_ABORT = "rust-abort"
"""The `cause` of an outcome that is `ok` although its process ended."""
ENDS_ABRUPTLY = "the process ends through `_exit` or `exec`, before leaks and SystemErrors can be looked for"
_RUST_WORDS = re.compile(r"memory allocation of \d+ bytes failed")

SystemErrors = Sequence[tuple[str, Sequence[tuple[str, str, int]]]]
"""The message of each, and its traceback, innermost first."""


def judged(outcome: Outcome, record: Record, lost: Sequence[Lost], errors: SystemErrors, file: str) -> Outcome:
    """`lost` and `errors` are those that a run with no failure lacks. `file` is the one whose lines were followed."""
    site = record.failed
    assert site
    outcome = replace(outcome, failed_allocation=described(site), allocated_line=site.line)
    called_at = (python_frame(file, site.line, outcome.script),) if site.line else ()
    if _is_rusts_abort(outcome, site):
        return replace(_passed(outcome), cause=RUST_ABORT)
    if outcome.verdict is Verdict.HANG and record.has_raised and not _is_in_a_library(outcome):
        return _unchecked(outcome, "the library raises MemoryError, and Python code then hangs by itself")
    if outcome.signal or outcome.verdict is Verdict.HANG:
        return _died(outcome, record, site)
    if outcome.verdict is Verdict.OUT_OF_MEMORY and not outcome.exception:  # It used up real memory.
        return _blamed(outcome, caller_of(site), "out-of-memory")
    if site.result is Result.EXITED:
        message = f"The library called `exit`, and ended the process with status {outcome.exit_code}."
        frames = (*frames_of(site.death), *called_at)
        exited = replace(outcome, verdict=Verdict.ERROR, cause="exit", exception=None, message=message, frames=frames)
        return _blamed(replace(exited, line=site.line), culprit(frames) or caller_of(site), "exit")
    if not record.has_concluded:
        return _unchecked(outcome, ENDS_ABRUPTLY)
    if errors:
        return _raised(outcome, site, *errors[0])
    if lost:
        return _leaked(replace(_passed(outcome), frames=called_at, line=site.line), lost)
    return _passed(outcome)


def lost_by_library(site: Site, leaking_anyway: Collection[int]) -> list[Lost]:
    """Nothing, if the runtime's function that failed has lost blocks of its own. Those may be what holds the rest."""
    lost = [each for each in site.lost if each.site.key not in leaking_anyway]
    is_runtimes = any(each.site.key != site.key and each.site.own_places == site.own_places for each in lost)
    return [] if is_runtimes else lost


def _is_in_a_library(hang: Outcome) -> bool:
    """True too if there is no stack to tell by."""
    frames = [*hang.frames, *(frame for thread in hang.threads for frame in thread.frames)]
    return not frames or bool(own_frames(frames))


def _is_rusts_abort(outcome: Outcome, site: Site) -> bool:
    """A build with `immediate-abort` has no last words, and ends at an instruction that traps."""
    if outcome.signal == "SIGABRT":
        return bool(_RUST_WORDS.search(outcome.stderr or ""))
    is_trap = outcome.signal in ("SIGILL", "SIGTRAP") and not site.through_python
    return is_trap and _is_built_by_rustc(site.own_places[0][0])


@cache
def _is_built_by_rustc(path: str) -> bool:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return content.find(b"rustc") >= 0
    return False


def _passed(outcome: Outcome) -> Outcome:
    outcome = replace(outcome, signal=None, signal_code=None, fault_address=None, cause=None, exception=None)
    return replace(outcome, verdict=Verdict.OK, message=None, line=None, frames=(), threads=(), phase=None)


def _unchecked(outcome: Outcome, reason: str) -> Outcome:
    return replace(_passed(outcome), verdict=Verdict.UNCHECKED, message=reason)


def _blamed(outcome: Outcome, frame: Frame, kind: str, *details: str | None) -> Outcome:
    """For a failure whose own stack does not show the library."""
    place = place_of(frame)
    signature = format_signature(kind, place, [outcome.verdict, place, str(frame.line or frame.offset), *details])
    return replace(outcome, culprit=frame, signature=signature)


def _died(outcome: Outcome, record: Record, site: Site) -> Outcome:
    rest = list(dropwhile(lambda frame: is_runtime(frame) and not is_ours(frame), outcome.frames))
    if rest and is_ours(rest[0]):
        outcome = replace(outcome, frames=tuple(dropwhile(is_ours, rest)))
    if outcome.signal:
        is_thrown = outcome.cause == "out-of-memory" and outcome.exception
        outcome = replace(outcome, verdict=Verdict.CRASH, cause="uncaught-exception" if is_thrown else outcome.cause)
    if freed := record.freed:
        is_released = outcome.frames and (outcome.frames[0].function or "").startswith("_Py_Dealloc")
        is_twice = record.misuse is Misuse.FREED_TWICE or is_released
        event = Event("freed", freed.line, frames_of(freed.places))
        outcome = replace(
            outcome,
            cause="double-free" if is_twice else "use-after-free",
            message=f"A block that was freed after the failure was {'freed again' if is_twice else 'then used'}.",
            freed_line=freed.line,
            failed_allocation=replace(described(site), freed=event),
        )
    elif record.misuse is Misuse.FREED_TWICE:
        outcome = replace(outcome, cause="double-free", message="A block that was already free was freed again.")
    if own_frames(outcome.frames):  # Two unchecked allocations in one function are two bugs.
        caller, died = caller_of(site), signed(outcome).signature or ""
        digest = format_signature("", None, [without_mark(died), place_of(caller), str(caller.line or caller.offset)])
        return replace(outcome, signature=f"{died.rpartition(':')[0]}:{digest}")
    kind = outcome.cause if record.freed else outcome.signal
    blamed = _blamed(outcome, caller_of(site), kind or outcome.verdict, allocator_of(site))
    return blamed if outcome.signal else replace(blamed, culprit=None)  # The hang is not in that function.


def _raised(outcome: Outcome, site: Site, message: str, places: Sequence[tuple[str, str, int]]) -> Outcome:
    frames = tuple(Frame("python", name, file=file, line=line) for name, file, line in places if not is_in_target(file))
    line = next((frame.line for frame in frames if outcome.script and frame.file == outcome.script.path), site.line)
    raised = replace(_passed(outcome), verdict=Verdict.ERROR, exception="SystemError", message=message)
    return _blamed(replace(raised, frames=frames, line=line), caller_of(site), "SystemError", masked(message))


def _leaked(outcome: Outcome, lost: Sequence[Lost]) -> Outcome:
    leaks = tuple(
        Leak(
            "python-heap" if site.through_python else "native-heap",
            f"blocks from {allocator_of(site)}",
            blocks,
            size,
            site.line,
            frames_of(site.places),
        )
        for site, blocks, size in lost
    )
    blocks, size = sum(each.blocks for each in lost), sum(each.bytes for each in lost)
    in_all = in_bytes(size)
    amount = f"1 block of {in_all}" if blocks == 1 else f"{blocks:,} blocks, with {in_all} in all,"
    message = f"The error path left {amount} that nothing points to."
    leaking = replace(outcome, verdict=Verdict.LEAK, cause=leaks[0].meter, message=message, leaks=leaks)
    first = lost[0].site
    return _blamed(replace(leaking, bytes_per_call=size), caller_of(first), "leak", allocator_of(first))
