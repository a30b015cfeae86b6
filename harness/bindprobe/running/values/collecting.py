"""In the monitor: the variables of the failing thread's top frames, read while its process is stopped."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice

from bindprobe.identity.runtimes import is_module_runner, is_runtime
from bindprobe.model.outcome import Frame, Variable
from bindprobe.running.linux import ptrace
from bindprobe.running.linux.native_stacks import Activation, Unwinder
from bindprobe.running.python.python_frames import python_threads
from bindprobe.running.values.limits import bounded

_NATIVE_FRAMES, _PYTHON_FRAMES = 8, 8
_NO_GDB = "The values of native variables are missing, since gdb reads them and is not on the PATH. Install gdb."
_GDB_FAILED = "The values of some native variables are missing: gdb failed on them, or took more than {} s."

Found = list[tuple[Frame, tuple[Variable, ...]]]


def with_values(tid: int, frames: Sequence[Frame]) -> tuple[tuple[Frame, ...], list[str]]:
    """The same frames with their variables, and notes on what is missing."""
    top = list(_unbroken(frames))
    wanted = [frame for frame in top if frame.kind == "native" and frame.line and not is_runtime(frame)]
    program = shutil.which("gdb") if wanted else None
    if program:
        native, python, notes = _native_and_python(program, tid, top, set(wanted[:_NATIVE_FRAMES]))
    else:
        native, python, notes = [], _python(tid, top), [_NO_GDB] if wanted else []
    return (*_assigned(_assigned(top, native), python), *frames[len(top) :]), notes


def _unbroken(frames: Sequence[Frame]) -> Iterator[Frame]:
    """Up to the first gap. Beyond folded recursion, a frame cannot be told from the turns that were left out."""
    repeats = None
    for frame in frames:
        if repeats and frame.repeats != repeats:
            return
        yield frame
        repeats = frame.repeats
        if frame.is_cut:
            return


def _assigned(frames: Iterable[Frame], found: Found) -> Iterator[Frame]:
    """Both are innermost first."""
    start = 0
    for frame in frames:
        unfolded = replace(frame, repeats=None)
        index = next((index for index in range(start, len(found)) if found[index][0] == unfolded), None)
        if index is not None:
            frame, start = replace(frame, variables=found[index][1]), index + 1
        yield frame


def _python(tid: int, frames: Sequence[Frame]) -> Found:
    shown = [frame for frame in frames if frame.kind == "python" and not is_module_runner(frame.file or "")]
    shown = shown[:_PYTHON_FRAMES]
    if all(frame.function == "<module>" for frame in shown):  # which has only globals
        return []
    threads = python_threads(tid, is_stopped=ptrace.is_stopped(tid), with_locals=True)
    calls = [call for thread in threads if thread.tid == tid for call in thread.frames]
    found = (
        (place, bounded([*reversed(call.arguments.items()), *reversed(call.locals.items())]))
        for call in reversed(calls)
        if (place := Frame("python", call.code.scope, file=call.code.filename, line=call.code.location.lineno or None))
        in {replace(frame, repeats=None) for frame in shown}
    )
    return list(islice(found, _PYTHON_FRAMES))


def _native_and_python(
    program: str, tid: int, frames: Sequence[Frame], wanted: set[Frame]
) -> tuple[Found, Found, list[str]]:
    from bindprobe.running.values import gdb, objects, remote  # A library without symbols needs none of it.

    wanted = {replace(frame, repeats=None) for frame in wanted}
    with Unwinder(tid) as unwinder:
        calls = list(islice((each for each in unwinder.activations(tid) if wanted & set(each.frames)), _NATIVE_FRAMES))
    if not calls:
        return [], _python(tid, frames), []
    floating = ptrace.register_set(tid, ptrace.NT_FPREGSET)
    registers = [remote.register_packet(each.pc, each.registers, floating if each.is_top else b"") for each in calls]
    with ExitStack() as stack:
        memory = stack.enter_context(closing(objects.Memory(tid)))
        try:
            biases = {each.path: each.bias for each in calls}
            debugger = stack.enter_context(gdb.Gdb(program, biases, [len(each.frames) for each in calls]))
        except OSError as error:
            return [], _python(tid, frames), [f"The values of native variables are missing: {error}."]
        from bindprobe.running.values import printing  # while gdb starts

        python = _python(tid, frames)
        answers = debugger.scopes(remote.Stub(memory, registers))
        native = [
            (frame, printing.printed(scopes[level].variables, memory))
            for call, scopes in zip(calls, answers, strict=True)
            for frame, level in _levels(call, [scope.line for scope in scopes])
        ]
    return native, python, [] if all(answers) else [_GDB_FAILED.format(gdb.SECONDS)]


def _levels(call: Activation, lines: Sequence[int | None]) -> Iterator[tuple[Frame, int]]:
    """gdb's level for each function of a call. Where the two disagree on what is inlined, the lines decide."""
    start = 0
    for level, frame in enumerate(call.frames):
        if len(lines) == len(call.frames) and (level == 0 or lines[level] == frame.line):
            yield frame, level
        elif frame.line in lines[start:]:
            start = lines.index(frame.line, start) + 1
            yield frame, start - 1
