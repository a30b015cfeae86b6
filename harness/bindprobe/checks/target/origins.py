"""What leaks, and where it is made."""

from __future__ import annotations

import os
import re
import struct
import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any, Callable, Dict, NamedTuple

from . import native
from .meters import Meter, clear_type_cache, descriptors
from .native import Record
from .references import all_types, type_name

Site = Dict[str, Any]
"""The fields of a Leak, with `places` for its frames."""

LARGE = 32768
"""Blocks of this size are recorded all along, since a container that doubles seldom does so while it is watched."""
_HEAPS = {native.NATIVE: "native-heap", native.PYTHON: "python-heap"}
_RECORDED_AS = {"descriptors": native.DESCRIPTOR, "threads": native.THREAD, "mappings": native.MAPPING}
_MAX_SITES = 8
_LEAST_SHARE = 0.02
_MAX_SUSPECTS = 20_000
_RECORDING_SECONDS = 1
_FEWEST_RECORDED = 8
_MAX_SCANNED = 2**32
_OBJECT = struct.Struct("IHHQ")
_FREE_THREADED_OBJECT = struct.Struct("24xQ")
_HAS_GC = 1 << 14


class _Object(NamedTuple):
    kind: type
    links: int
    """The bytes in front of it, with the garbage collector's links. 0 if it has none, or might not be an object."""


class RecordingWindow:
    """Up to `count` calls, of which all that they make is recorded. `call` makes some and returns their seconds."""

    def __init__(self, call: Callable[[int], float], count: int, calls_so_far: int) -> None:
        meter, open_before = native.meter, set(descriptors())
        meter.period = period = calls_so_far + 1
        meter.smallest_recorded = 0
        count = _call_within_limits(call, count)
        meter.period, meter.smallest_recorded = 0, LARGE
        call(max(2, count // 8))  # What a call keeps only until the next is gone after these.
        self._count, self._calls_of_large = count, count + calls_so_far * 3 / 4
        records = native.records()
        self._made = [record for record in records if record.period == period]
        self._large = [
            record for record in records if calls_so_far / 4 < record.period < period and record.size >= LARGE
        ]
        self._opened = {int(name) for name in set(descriptors()) - open_before}
        types = all_types()
        self._objects = _objects_in(self._made + self._large, types)
        blocks = [record for record in self._made if record.kind in _HEAPS]
        self._lost = _unreached(blocks[:_MAX_SUSPECTS], self._objects)
        self._share_searched = min(1, _MAX_SUSPECTS / max(len(blocks), 1))

    @property
    def lost_per_call(self) -> float:
        """The bytes that nothing points to."""
        return sum(record.size for record in self._lost) / self._share_searched / self._count

    def kept_per_call(self, heap: str, only_lost: bool = False) -> tuple[float, float]:
        """The blocks of one heap that the window's calls made and that are still not freed, and their bytes."""
        sizes = [record.size for record in self._kept(only_lost) if _HEAPS[record.kind] == heap]
        return len(sizes) / self._count, sum(sizes) / self._count

    def _kept(self, only_lost: bool) -> list[Record]:
        alive = set(native.records())
        return [each for each in (self._lost if only_lost else self._made) if each.kind in _HEAPS and each in alive]

    def heap_sites(self, only_lost: bool = False) -> list[Site]:
        """The largest first. The first of each heap is always listed, and the smallest are summed up."""
        groups: dict[tuple[int, int, int, str | None], list[Record]] = defaultdict(list)
        for record in self._kept(only_lost) + ([] if only_lost else self._large):
            if record.kind in _HEAPS:
                found = self._objects.get(record)
                groups[record.kind, record.line, record.stack, type_name(found.kind) if found else None].append(record)
        ranked = []
        for (kind, line, stack, name), records in groups.items():
            sizes = [record.size for record in records]
            calls = self._calls_of_large if min(sizes) >= LARGE else self._count
            size = f"{min(sizes):,}" + (f" to {max(sizes):,}" if max(sizes) > min(sizes) else "")
            what = f"{name} objects" if name else f"blocks of {size} {'byte' if size == '1' else 'bytes'}"
            ranked.append((sum(sizes) / calls, len(sizes) / calls, _HEAPS[kind], what, line, stack))
        ranked.sort(reverse=True)
        least = _LEAST_SHARE * sum(each[0] for each in ranked)
        sites = []
        for heap in _HEAPS.values():
            own = [each for each in ranked if each[2] == heap]
            listed = own[:1] + [each for each in own[1:_MAX_SITES] if each[0] >= least]
            sites += [_site(heap, what, blocks, line, stack, size) for size, blocks, _, what, line, stack in listed]
            rest = own[len(listed) :]
            rest_size, rest_blocks = sum(each[0] for each in rest), sum(each[1] for each in rest)
            if rest and rest_size >= least:
                sites.append(_site(heap, f"blocks from {len(rest):,} other places", rest_blocks, 0, 0, rest_size))
        return sites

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
        places = Counter((record.line, record.stack) for record in records if record.line == line or not line)
        line, stack = max(places, key=places.__getitem__, default=(line, 0))
        rate = meter.trend.per_call
        is_bytes = meter.unit == "bytes"
        per_call = places[line, stack] / self._count if is_bytes else rate
        return _site(meter.name, what or meter.name, per_call, line, stack, rate if is_bytes else None)


def _call_within_limits(call: Callable[[int], float], count: int) -> int:
    """Make up to `count` calls, and say how many. Each block costs a stack trace, and each that stays a search."""
    meter, trial = native.meter, min(count, _FEWEST_RECORDED)
    blocks = meter.native_blocks + meter.python_blocks
    seconds = call(trial)
    blocks = meter.native_blocks + meter.python_blocks - blocks
    room = min(_RECORDING_SECONDS / max(seconds, 1e-9), _MAX_SUSPECTS / max(blocks, 1))
    rest = max(0, min(count, int(trial * room)) - trial)
    if rest:
        call(rest)
    return trial + rest


def _site(meter: str, what: str, per_call: float, line: int, stack: int, bytes_per_call: float | None) -> Site:
    rates = {"per_call": per_call, "bytes_per_call": bytes_per_call}
    return {"meter": meter, "what": what, "line": line or None, "places": native.places(stack), **rates}


def growing_lines(meters: list[Meter], call: Callable[[int], float], count: int, seconds: float) -> list[int]:
    """For each meter, the line of the script over which it grows most; 0 if it was not seen to grow."""
    clear_type_cache()
    readings = [meter.read() for meter in meters]
    changes: list[Counter[int]] = [Counter() for _ in meters]
    deadline = time.thread_time() + seconds

    def on_line_ended(line: int) -> None:
        if time.thread_time() > deadline:
            return
        clear_type_cache()
        for index, meter in enumerate(meters):
            before, readings[index] = readings[index], meter.read()
            changes[index][line] += readings[index] - before

    native.meter.on_line_ended = native.LineCallback(on_line_ended)
    call(count)
    native.meter.on_line_ended = native.LineCallback()
    lines = []
    for meter, by_line in zip(meters, changes):
        change, line = max(((change, line) for line, change in by_line.items() if line), default=(0, 0))
        # A function's last line makes the None that it returns, which hides a loss there. So that line wins a tie.
        lines.append(line if change > 0 or meter.subject else 0)
    return lines


def _objects_in(records: list[Record], types: dict[int, type]) -> dict[Record, _Object]:
    found = {}
    # Another thread may have freed a block by now, so the kernel does the reading.
    with suppress(OSError), open("/proc/self/mem", "rb", 0) as memory:
        for record in records:
            with suppress(OSError):
                size = min(record.size, 48) // 16 * 16 if record.kind == native.PYTHON else 0
                if held := _object_at(os.pread(memory.fileno(), size, record.key), types):
                    found[record] = held
    return found


def _object_at(start: bytes, types: dict[int, type]) -> _Object | None:
    """An object opens with its count and its type. The collector's links and a dictionary may come before."""
    if native.IS_FREE_THREADED:  # It has longer counts, and no links.
        addresses = (_FREE_THREADED_OBJECT.unpack_from(start, at)[0] for at in (0, 16) if at + 32 <= len(start))
        return next((_Object(types[address], 0) for address in addresses if address in types), None)
    for index, (references, overflow, _flags, address) in enumerate(_OBJECT.iter_unpack(start)):
        if address in types and references and not overflow:
            # An array of pointers may hold a type too, but no address is this low.
            has_links = type.__dict__["__flags__"].__get__(types[address]) & _HAS_GC and references < 2**16
            return _Object(types[address], index * _OBJECT.size if has_links else 0)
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


def _unreached(records: list[Record], objects: dict[Record, _Object]) -> list[Record]:
    """Of these blocks, those that nothing points to. If that cannot be told, none."""
    records = sorted(record for record in records if record.size)
    # The garbage collector chains all containers together, so only a pointer past its links keeps one in reach.
    skips = [found.links if found else 0 for found in map(objects.get, records)]
    blocks = [(record.key + skip, record.size - skip) for record, skip in zip(records, skips)]
    suspects = (native.SoughtBlock * len(blocks))(*[native.SoughtBlock(~start, size) for start, size in blocks])
    native.library.malloc_trim(0)  # which wipes the stale pointers out of large freed blocks
    waiting, unmarked = _spans("rw"), set(range(len(blocks)))
    if not blocks or sum(end - start for start, end in waiting) > _MAX_SCANNED:
        return []
    while waiting:
        if not all(native.mark(suspects, len(blocks), start, end) for start, end in waiting):
            return []
        reached = {index for index in unmarked if suspects[index].is_reached}
        waiting, unmarked = [(blocks[index][0], sum(blocks[index])) for index in reached], unmarked - reached
    return [records[index] for index in unmarked]
