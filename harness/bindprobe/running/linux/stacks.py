"""One stack for each thread, with Python's frames in place of the interpreter's."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from pystack.types import NativeFrame, PyThread, frame_type

from bindprobe.identity.blame import fold_recursion, is_in_target
from bindprobe.identity.runtimes import is_runtime
from bindprobe.model.outcome import Frame, Thread, marked_as_cut
from bindprobe.running.linux.native_stacks import Unwinder
from bindprobe.running.python.python_frames import python_threads

MAX_BYSTANDERS = 32
_INNERMOST, _OUTERMOST = 400, 100


def threads_of(tids: Sequence[int], stopped: Collection[int], *, and_python: bool = False) -> list[Thread]:
    """The stacks of some threads of one process. Only those that are stopped have native frames.

    With `and_python`, those of its other stopped threads that run Python code follow.
    """
    pid = tids[0]  # Any living thread's id gives access to the process, whose first thread may have exited.
    python = {thread.tid: thread for thread in python_threads(pid, is_stopped=bool(stopped))}
    if and_python:
        tids = [*tids, *sorted(tid for tid in python if tid in stopped and tid not in tids)[:MAX_BYSTANDERS]]
    with Unwinder(pid) as unwinder:
        return [
            Thread(
                id=tid,
                name=_name(tid),
                holds_gil=_holds_gil(python.get(tid)),
                frames=merged(unwinder.stack(tid) if tid in stopped else [], python.get(tid)),
            )
            for tid in tids
        ]


def _holds_gil(thread: PyThread | None) -> bool | None:
    """pystack gives -1 if it cannot tell."""
    return thread.holds_the_gil > 0 if thread and thread.holds_the_gil >= 0 else None


def _name(tid: int) -> str | None:
    with suppress(OSError):
        return Path(f"/proc/{tid}/comm").read_text("utf-8", "replace").strip()
    return None


def merged(native: Sequence[Frame], thread: PyThread | None) -> tuple[Frame, ...]:
    evaluations = _evaluations(thread) if thread else []
    version = thread.python_version if thread else None
    kinds = {frame: _kind(frame, version) for frame in set(native)}
    frames: list[Frame] = []
    for frame in native:
        kind = kinds[frame]
        # Plumbing is kept at the very top, where it is the place of the fault, and wherever Python has no frames.
        if kind is NativeFrame.FrameType.OTHER or not frames or not thread:
            frames.append(frame)
        if kind is NativeFrame.FrameType.EVAL and evaluations:
            frames += evaluations.pop()
    if native and native[-1].is_cut:
        frames = list(marked_as_cut(frames))
    frames += [frame for evaluation in reversed(evaluations) for frame in evaluation]
    folded = fold_recursion(_without_worker(frames))
    if len(folded) <= _INNERMOST + _OUTERMOST:
        return folded
    return marked_as_cut(folded[:_INNERMOST]) + folded[-_OUTERMOST:]


def _kind(frame: Frame, version: tuple[int, int] | None) -> NativeFrame.FrameType:
    if not is_runtime(frame):
        return NativeFrame.FrameType.OTHER
    return frame_type(NativeFrame(0, frame.function or "", "", 0, 0, ""), version)


def _evaluations(thread: PyThread) -> list[list[Frame]]:
    """The Python frames that each native call of the interpreter is running: outermost call first."""
    evaluations: list[list[Frame]] = []
    for frame in thread.all_frames:
        if frame.is_entry or not evaluations:
            evaluations.append([])
        if not frame.is_shim:
            code = frame.code
            evaluations[-1].append(Frame("python", code.scope, file=code.filename, line=code.location.lineno or None))
    return [evaluation[::-1] for evaluation in evaluations]


def _without_worker(frames: list[Frame]) -> list[Frame]:
    """The stack as it would be without bindprobe's code in the target, and without the start-up that led there."""
    kept = [frame for frame in frames if not is_in_target(frame.file or "")]
    if len(kept) < len(frames) and any(not is_runtime(frame) for frame in kept):
        while is_runtime(kept[-1]):
            kept.pop()
    return kept
