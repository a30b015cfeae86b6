"""The part of a recorded native stack that belongs to one call from the script."""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import dropwhile, takewhile

from bindprobe.identity.blame import fold_recursion, is_evaluator
from bindprobe.identity.runtimes import is_runtime
from bindprobe.model.outcome import Frame, Script, marked_as_cut

STACK_DEPTH = 24
"""As native/common.h has it."""


def recorded(frames: Sequence[Frame], addresses: int) -> tuple[Frame, ...]:
    """Marked as cut if they come from as many addresses as there is room for, or from only the allocator's caller."""
    return marked_as_cut(frames) if addresses in (1, STACK_DEPTH) else tuple(frames)


def trimmed(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Up to the outermost frame of a library or, if there is none, up to the interpreter's loop.

    Java frames come last, and all stay.
    """
    if java := [frame for frame in frames if frame.kind == "java"]:
        native = trimmed([frame for frame in frames if frame.kind != "java"])
        return (*(replace(frame, is_cut=False) for frame in native), *fold_recursion(java))
    was_cut = any(frame.is_cut for frame in frames)
    frames = [frame for frame in frames if frame.library and not is_ours(frame)]
    kept = list(dropwhile(is_runtime, reversed(frames)))[::-1]
    kept = kept or list(takewhile(lambda frame: not (frame.function or "").startswith("_PyEval_"), frames))
    reaches_script = any(map(is_evaluator, frames[len(kept) :]))
    return marked_as_cut(kept) if was_cut and not reaches_script else tuple(kept)


def is_ours(frame: Frame) -> bool:
    return (frame.library or "").startswith("libbindprobe_")


def python_frame(file: str, line: int, script: Script | None) -> Frame:
    """Only the line is recorded. The function's name comes from the script, if that is the line's file."""
    scopes = _scopes(script.text) if script and script.path == file else []
    around = [(first, name) for name, first, last in scopes if first <= line <= last]
    return Frame("python", max(around)[1] if around else None, file=file, line=line)


@lru_cache(maxsize=8)
def _scopes(text: str) -> list[tuple[str, int, int]]:
    """The name and the first and last lines of each body. There are none if this Python cannot parse the text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return []
    named = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)]
    return [("<module>", 0, sys.maxsize), *((node.name, node.body[0].lineno, node.end_lineno or 0) for node in named)]
