"""The part of a recorded native stack that belongs to one call from the script."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile, takewhile

from bindprobe.blame import is_runtime
from bindprobe.outcome import Frame


def trimmed(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Up to the outermost frame of a library or, if there is none, up to the interpreter's loop."""
    frames = [frame for frame in frames if frame.library and not is_ours(frame)]
    if kept := list(dropwhile(is_runtime, reversed(frames))):
        return tuple(reversed(kept))
    return tuple(takewhile(lambda frame: not (frame.function or "").startswith("_PyEval_"), frames))


def is_ours(frame: Frame) -> bool:
    return (frame.library or "").startswith("libbindprobe_")
