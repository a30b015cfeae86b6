"""Native stacks of a process that keeps running, unwound from copies.

A sleeping thread is never stopped, since that would cut short some system calls. The kernel gives its stack pointer and
program counter, which is enough unless its code keeps a frame pointer. That is then looked for on the stack.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_int, c_uint, c_uint64, c_void_p
from dataclasses import dataclass

from bindprobe.attaching import registers, tasks
from bindprobe.model.outcome import Frame
from bindprobe.running.linux import libdw, maps
from bindprobe.running.linux.native_stacks import MAX_DEPTH, Unwinder
from bindprobe.running.linux.waits import SystemCall, system_call

_MAX_STACK_BYTES = 8 * 2**20
_RED_ZONE = 128
_MAX_GUESSES = 32
# DWARF's numbers for the frame pointer and the stack pointer, and ptrace's index for each register in DWARF's order.
_FP, _SP = (6, 7) if registers.IS_X86 else (29, 31)
_FROM_PTRACE = (10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0) if registers.IS_X86 else range(32)

_NextThread = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
_GetThread = CFUNCTYPE(c_bool, c_void_p, c_int, c_void_p, c_void_p)
_ReadWord = CFUNCTYPE(c_bool, c_void_p, c_uint64, POINTER(c_uint64), c_void_p)
_SetRegisters = CFUNCTYPE(c_bool, c_void_p, c_void_p)
_attach_state = libdw.function("dwfl_attach_state", c_bool, c_void_p, c_void_p, c_int, c_void_p, c_void_p)
_set_registers = libdw.function("dwfl_thread_state_registers", c_bool, c_void_p, c_int, c_uint, c_void_p)
_set_pc = libdw.function("dwfl_thread_state_register_pc", None, c_void_p, c_uint64)

Stack = list[tuple[int, Frame]]
"""Innermost first, each frame with the address at which it goes on."""


@dataclass(slots=True)
class _Copy:
    pc: int
    registers: dict[int, int]
    start: int
    data: bytes

    def word(self, address: int) -> int | None:
        at = address - self.start
        return int.from_bytes(self.data[at : at + 8], "little") if 0 <= at <= len(self.data) - 8 else None


class LiveUnwinder(Unwinder):
    """For one look at a process: it does not notice libraries and threads that come later."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self.space = maps.mappings(pid)
        self._copy = _Copy(0, {}, 0, b"")
        self._session = libdw.begin(libdw.CALLBACKS)
        libdw.report_process(self._session, pid)
        libdw.report_end(self._session, None, None)
        self._functions = (
            _NextThread(lambda *_: 0),
            _GetThread(lambda *_: True),
            _ReadWord(self._read_word),
            _SetRegisters(self._set_registers),
        )
        self._callbacks = (c_void_p * 6)(*(ctypes.cast(each, c_void_p) for each in self._functions))
        self._attached = _attach_state(self._session, None, pid, self._callbacks, None)

    def of_running(self, tid: int) -> Stack:
        """Raises OSError if the thread cannot be stopped."""
        with registers.paused(tid) as found:
            known = {number: found.values[index] for number, index in enumerate(_FROM_PTRACE)}
            self._take_copy(tid, found.pc, known)
        return self._unwind()

    def of_sleeping(self, tid: int, wait: SystemCall) -> Stack:
        """Empty if the thread has moved meanwhile."""
        self._take_copy(tid, wait.pc, {_SP: wait.sp})
        if system_call(tid) != wait:
            return []
        plain = self._unwind()
        if self._is_whole(plain):
            return plain
        for guess in itertools.islice(self._frame_pointers(wait.sp), _MAX_GUESSES):
            self._copy.registers[_FP] = guess
            if self._is_whole(stack := self._unwind()) and len(stack) > len(plain):
                return stack
        return plain

    def _take_copy(self, tid: int, pc: int, known: dict[int, int]) -> None:
        stack = maps.holding(self.space, known[_SP], "r")
        start = max(known[_SP] - _RED_ZONE, stack.start if stack else 0)
        size = min(stack.end - start, _MAX_STACK_BYTES) if stack else _MAX_STACK_BYTES
        self._copy = _Copy(pc, known, start, tasks.memory(tid, start, size))

    def _frame_pointers(self, sp: int) -> Iterator[int]:
        """Places that look like a saved frame pointer below a return address."""
        copy = self._copy
        for address in range(sp, min(sp + 2**16, copy.start + len(copy.data) - 15), 8):
            saved, returning = copy.word(address) or 0, copy.word(address + 8) or 0
            if address < saved < copy.start + len(copy.data) and maps.holding(self.space, returning, "x"):
                yield address

    def _is_whole(self, stack: Stack) -> bool:
        """Whether it reaches the start of its thread, or a JVM's generated code."""
        for address, frame in stack:
            if not frame.library:
                return bool(maps.holding(self.space, address, "x"))
        # Both `_start` and `clone` are called by nothing, and call the C library.
        return len(stack) > 3 and (stack[-2][1].library or "").startswith(("libc.", "libc-", "libpthread", "ld-musl"))

    def _unwind(self) -> Stack:
        addresses: list[tuple[int, int]] = []
        pc, interrupted = c_uint64(), c_bool()

        def visit(state: int, _: None) -> int:
            if not libdw.frame_pc(state, byref(pc), byref(interrupted)):
                return 1
            addresses.append((pc.value, pc.value if interrupted else pc.value - 1))
            return len(addresses) >= MAX_DEPTH

        if self._attached:
            libdw.thread_frames(self._session, 1, libdw.FrameCallback(visit), None)
        described = {inside: self.describe(inside) for _, inside in set(addresses)}
        return [(address, frame) for address, inside in addresses for frame in described[inside]]

    def _read_word(self, _session: int, address: int, result: ctypes._Pointer[c_uint64], _: None) -> bool:
        if (word := self._copy.word(address)) is not None:
            result[0] = word
        return word is not None

    def _set_registers(self, thread: int, _: None) -> bool:
        for number, value in self._copy.registers.items():
            _set_registers(thread, number, 1, byref(c_uint64(value)))
        _set_pc(thread, self._copy.pc)
        return True
