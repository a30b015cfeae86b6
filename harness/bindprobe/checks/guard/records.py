"""Reading the guard's records out of a process that has just crashed. native/guard/guard.h declares them."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal, NamedTuple

from bindprobe.checks.guard.ledger import PART
from bindprobe.checks.java_stacks import MAX_TEXT_BYTES, java_frames
from bindprobe.checks.recorded_stacks import STACK_DEPTH, recorded
from bindprobe.model.outcome import Event, Frame
from bindprobe.running.linux import maps

_DIRECTORY = struct.Struct("10Q4IQ")
_BLOCK_RECORD = struct.Struct("QQ6I")
_STACK = struct.Struct(f"{STACK_DEPTH}Q")
_CULPRIT = struct.Struct("QQ")
_POINTER = struct.Struct("Q")
_MAX_CULPRITS = 64
_MAX_FILES = 1024
_WITH_JAVA = 1
_CLASSES = 18
_JUST_BEFORE = 256
_UNUSED, _LIVE, _FREED = range(3)
_CAUSES = (None, "use-after-free", "double-free", "invalid-free", "buffer-overflow", "buffer-underflow")

Moment = Literal["at once", "after line", "later"]
_MOMENTS: tuple[Moment, ...] = ("at once", "after line", "later")


@dataclass(frozen=True, slots=True)
class Misuse:
    """What the program did wrong with a block of memory, and where that block came from."""

    cause: str
    moment: Moment = "at once"
    line: int | None = None
    """The script's line at that moment, if the guard itself stopped the process."""
    size: int | None = None
    offset: int | None = None
    """From the block's start to the byte concerned. None if it was a pointer from the block that was used."""
    allocated: Event | None = None
    freed: Event | None = None
    java: tuple[Frame, ...] = ()
    """In a JVM, the Java stack of the thread that made the mistake."""
    awaits_handler: bool = False
    """True if the guard's handler has yet to read that stack."""
    is_mapped_file: bool = False


class _Directory(NamedTuple):
    """Where the guard keeps its tables in the process, and the misuse that it has reported, if any."""

    pages: int
    page_size: int
    class_size: int
    class_slots: int
    paged: int
    traps: int
    trap_size: int
    trap_count: int
    quarantined: int
    stacks: int
    cause: int
    moment: int
    line: int
    notes_faults: int
    address: int


class _BlockRecord(NamedTuple):
    start: int
    size: int
    allocated_line: int
    allocated_stack: int
    freed_line: int
    freed_stack: int
    state: int
    next: int


def examine(path: str, tid: int, address: int | None) -> Misuse | None:
    """What the guard found, or what it knows of the address at which a thread faulted."""
    if (place := maps.address_of(tid, path, PART)) is None:
        return None
    # The program may have scribbled on the records.
    with suppress(OSError, OverflowError, IndexError, ZeroDivisionError), open(f"/proc/{tid}/mem", "rb", 0) as memory:
        return _GuardedHeap(tid, memory.fileno(), place).misuse(address)
    return None


class _GuardedHeap:
    def __init__(self, tid: int, memory: int, place: int) -> None:
        self._tid, self._memory = tid, memory
        self._directory = _Directory(*self._read(_DIRECTORY, place))
        self._reported = _BlockRecord(*self._read(_BLOCK_RECORD, place + _DIRECTORY.size))
        self._culprits = place + _DIRECTORY.size + _BLOCK_RECORD.size

    def _read(self, record: struct.Struct, table: int, index: int = 0) -> tuple[int, ...]:
        return record.unpack(os.pread(self._memory, record.size, table + index * record.size).ljust(record.size, b"\0"))

    def misuse(self, address: int | None) -> Misuse | None:
        if not (misuse := self._misuse_at(address)):
            return None
        stacks = dict(_CULPRIT.iter_unpack(os.pread(self._memory, _MAX_CULPRITS * _CULPRIT.size, self._culprits)))
        awaits_handler = self._directory.notes_faults and not self._directory.cause and self._tid not in stacks
        java = java_frames(self._text(stacks.get(self._tid, 0)), with_plumbing=True)  # as a thread dump has it
        return replace(misuse, java=java, awaits_handler=bool(awaits_handler))

    def _misuse_at(self, address: int | None) -> Misuse | None:
        layout = self._directory
        if cause := _CAUSES[layout.cause]:
            return self._misuse_of(
                cause, self._reported, layout.address or None, _MOMENTS[layout.moment], layout.line or None
            )
        if address and layout.traps and 0 <= address - layout.traps < layout.trap_size * layout.trap_count:
            block = _BlockRecord(
                *self._read(_BLOCK_RECORD, layout.quarantined, (address - layout.traps) // layout.trap_size)
            )
            return self._misuse_of("use-after-free", block, None) if block.state else None
        if address and layout.pages and 0 <= address - layout.pages < _CLASSES * layout.class_size:
            return self._near(address)
        return self._in_closed_file(address) if address else None

    def _in_closed_file(self, address: int) -> Misuse | None:
        (table,) = self._read(_POINTER, self._culprits + _MAX_CULPRITS * _CULPRIT.size)
        records = os.pread(self._memory, _MAX_FILES * _BLOCK_RECORD.size, table) if table else b""
        for file in map(_BlockRecord._make, _BLOCK_RECORD.iter_unpack(records)):
            if file.state == _FREED and 0 <= address - file.start < file.size:
                return replace(self._misuse_of("use-after-free", file, address), is_mapped_file=True)
        return None

    def _near(self, address: int) -> Misuse | None:
        def distance(block: _BlockRecord) -> int:
            return max(block.start - address, address - block.start - block.size + 1, 0)

        block = min(self._neighbours(address), key=distance, default=None)
        if block is None or (block.state == _LIVE and not distance(block)):  # a page that the program itself closed
            return None
        outside = "buffer-underflow" if address < block.start else "buffer-overflow"
        return self._misuse_of("use-after-free" if block.state == _FREED else outside, block, address)

    def _neighbours(self, address: int) -> Iterator[_BlockRecord]:
        """The block in an address's slot, the live ones beside it, and a freed one that starts just after it."""
        layout = self._directory
        size_class, offset = divmod(address - layout.pages, layout.class_size)
        slot = offset // (layout.page_size << (size_class + 1))
        for each in range(max(slot - 1, 0), min(slot + 2, layout.class_slots)):
            block = _BlockRecord(*self._read(_BLOCK_RECORD, layout.paged, size_class * layout.class_slots + each))
            is_close = each == slot or 0 < block.start - address <= _JUST_BEFORE
            if block.state == _LIVE or (block.state == _FREED and is_close):
                yield block

    def _misuse_of(
        self, cause: str, block: _BlockRecord, address: int | None, moment: Moment = "at once", line: int | None = None
    ) -> Misuse:
        if block.state == _UNUSED:
            return Misuse(cause, moment, line)
        allocated = Event("allocated", block.allocated_line or None, self._frames(block.allocated_stack))
        freed = Event("freed", block.freed_line or None, self._frames(block.freed_stack))
        offset = address - block.start if address else None
        return Misuse(cause, moment, line, block.size, offset, allocated, freed if block.state == _FREED else None)

    def _text(self, address: int) -> bytes:
        return os.pread(self._memory, MAX_TEXT_BYTES, address) if address else b""

    def _frames(self, stack: int) -> tuple[Frame, ...]:
        from bindprobe.running.linux.native_stacks import Unwinder  # which the supervisor never needs

        if not stack:
            return ()
        words = self._read(_STACK, self._directory.stacks, stack)
        if words[0] == _WITH_JAVA:
            native = [frame for frame in self._frames(words[2]) if frame.library]
            return (*native, *java_frames(self._text(words[1])))
        addresses = list(takewhile(bool, words))
        with Unwinder(self._tid) as unwinder:
            frames = [frame for address in addresses for frame in unwinder.describe(address - 1)]
        return recorded(frames, len(addresses))
