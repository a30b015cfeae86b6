"""What leaks, and where it is made."""

from __future__ import annotations

import os
import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any, Callable, Dict

from . import native
from .meters import Meter, descriptors
from .native import Record
from .references import all_types, type_name

Site = Dict[str, Any]
"""The fields of a Leak, with `places` for its frames."""

LARGE = 32768
"""Blocks of this size are recorded all along, since a container that doubles seldom does so while it is watched."""
_HEAPS = {native.NATIVE: "native-heap", native.PYTHON: "python-heap"}
_RECORDED_AS = {"descriptors": native.DESCRIPTOR, "threads": native.THREAD, "mappings": native.MAPPING}
_MAX_SITES = 8
_MAX_SUSPECTS = 5000
_MAX_SCANNED = 2**32


class Window:
    """A run of calls during which everything that is made is recorded. `call` makes some, and then collects garbage."""

    def __init__(self, call: Callable[[int], None], count: int, calls_so_far: int) -> None:
        meter, open_before = native.meter, set(descriptors())
        meter.period = period = calls_so_far + 1
        meter.smallest_recorded = 0
        call(count)
        meter.period = 0
        call(max(2, count // 8))  # What a call keeps only until the next is gone after these.
        self._count, self._calls_of_large = count, count + calls_so_far * 3 / 4
        records = native.records()
        self._made = [record for record in records if record.period == period]
        self._large = [
            record for record in records if calls_so_far / 4 < record.period < period and record.size >= LARGE
        ]
        self._opened = {int(name) for name in set(descriptors()) - open_before}
        self.lost_per_call = _unreached_bytes([record for record in self._made if record.kind in _HEAPS]) / count
        meter.smallest_recorded = LARGE

    def heap_sites(self) -> list[Site]:
        types = all_types()
        groups: dict[tuple[int, int, int, str | None], list[Record]] = defaultdict(list)
        for record in self._made + self._large:
            if record.kind in _HEAPS:
                groups[record.kind, record.line, record.stack, _type_of(record, types)].append(record)
        sites = []
        for (kind, line, stack, name), records in groups.items():
            sizes = [record.size for record in records]
            calls = self._calls_of_large if min(sizes) >= LARGE else self._count
            size = f"{min(sizes):,}" + (f" to {max(sizes):,}" if max(sizes) > min(sizes) else "")
            what = f"{name} objects" if name else f"blocks of {size} bytes"
            sites.append((sum(sizes) / calls, len(sizes) / calls, _HEAPS[kind], what, line, stack))
        return [
            _site(meter, what, per_call, line, stack, bytes_per_call)
            for bytes_per_call, per_call, meter, what, line, stack in sorted(sites, reverse=True)[:_MAX_SITES]
        ]

    def site_of(self, meter: Meter, line: int) -> Site:
        """For any meter but the heap's, given the line on which it grows."""
        records = [record for record in self._made if record.kind == _RECORDED_AS.get(meter.name)]
        what = meter.subject or {"mappings": "mapped memory", "resident-memory": "resident memory"}.get(meter.name)
        if meter.name == "descriptors":
            records = list({record.key: record for record in records if record.key in self._opened}.values())
            what = _commonest_target(self._opened)
        elif meter.name == "mappings":
            spans = _spans(".")
            records = [record for record in records if any(start <= record.key < end for start, end in spans)]
            # A thread that ends without being joined leaves its stack behind.
            records = records or [record for record in self._made if record.kind == native.THREAD]
            if records:
                what = f"mappings of {records[-1].size:,} bytes" if records[-1].size else "stacks of unjoined threads"
        stacks = Counter(record.stack for record in records if record.line == line or not line)
        stack = max(stacks, key=stacks.__getitem__, default=0)
        rate = meter.trend.per_call
        is_bytes = meter.unit == "bytes"
        per_call = stacks[stack] / self._count if is_bytes else rate
        return _site(meter.name, what or meter.name, per_call, line, stack, rate if is_bytes else None)


def _site(meter: str, what: str, per_call: float, line: int, stack: int, bytes_per_call: float | None) -> Site:
    rates = {"per_call": per_call, "bytes_per_call": bytes_per_call}
    return {"meter": meter, "what": what, "line": line or None, "places": native.places(stack), **rates}


def growing_lines(meters: list[Meter], call: Callable[[int], None], count: int, seconds: float) -> list[int]:
    """For each meter, the line of the script over which it grows most; 0 if none ran."""
    readings = [meter.read() for meter in meters]
    changes: list[Counter[int]] = [Counter() for _ in meters]
    deadline = time.monotonic() + seconds

    def on_line_ended(line: int) -> None:
        for index, meter in enumerate(meters if time.monotonic() < deadline else ()):
            before, readings[index] = readings[index], meter.read()
            changes[index][line] += readings[index] - before

    native.meter.on_line_ended = native.LineCallback(on_line_ended)
    call(count)
    native.meter.on_line_ended = native.LineCallback()
    # A function's last line makes the None that it returns, which hides a loss there. So a tie goes to the later line.
    return [max(((change, line) for line, change in each.items() if line), default=(0, 0))[1] for each in changes]


def _type_of(record: Record, types: dict[int, type]) -> str | None:
    if record.kind != native.PYTHON:
        return None
    # Another thread may have freed the block by now, so the kernel does the reading.
    with suppress(OSError), open("/proc/self/mem", "rb", 0) as memory:
        words = memoryview(os.pread(memory.fileno(), min(record.size, 48) // 8 * 8, record.key)).cast("q")
        for references, kind in zip(words[::2], words[1::2]):  # The collector's links may come before the object.
            if kind in types and 0 < references < 2**40:
                return type_name(types[kind])
    return None


def _commonest_target(opened: set[int]) -> str:
    targets: Counter[str] = Counter()
    for descriptor in opened:
        with suppress(OSError):  # the one that listed the folder
            targets[re.sub(r":\[\d+\]$", "s", os.readlink(f"/proc/self/fd/{descriptor}"))] += 1
    return max(targets, key=targets.__getitem__, default="an unknown kind")


def _spans(permissions: str) -> list[tuple[int, int]]:
    with open("/proc/self/maps", errors="replace") as maps:
        found = re.findall(rf"(?m)^(\w+)-(\w+) {permissions}", maps.read())
    return [(int(start, 16), int(end, 16)) for start, end in found]


def _unreached_bytes(records: list[Record]) -> int:
    """Of these blocks, those that nothing points to. If that cannot be told, none."""
    blocks = sorted((record.key, record.size) for record in records[:_MAX_SUSPECTS] if record.size)
    suspects = (native.Suspect * len(blocks))(*[native.Suspect(~start, size) for start, size in blocks])
    native.library.malloc_trim(0)  # which wipes the stale pointers out of large freed blocks
    waiting, unmarked = _spans("rw"), set(range(len(blocks)))
    if not blocks or sum(end - start for start, end in waiting) > _MAX_SCANNED:
        return 0
    while waiting:
        if not all(native.mark(suspects, len(blocks), start, end) for start, end in waiting):
            return 0
        reached = {index for index in unmarked if suspects[index].is_reached}
        waiting, unmarked = [(blocks[index][0], sum(blocks[index])) for index in reached], unmarked - reached
    return sum(blocks[index][1] for index in unmarked)
