"""The file through which one run gets its orders and says what happened. native/oom/oom.h declares it."""

from __future__ import annotations

import os
import struct
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, NamedTuple

_MAX_FRAMES, _MAX_LEAKS, _MAX_SITES, _MAX_FREED, _MAX_STACKS = 48, 16, 65536, 65536, 2048
_MAX_LIBRARIES = _MAX_PATH = 1024
_TRAP_SIZE = 4096
_FUNCTIONS = ("malloc", "calloc", "realloc", "memalign")
_ORDERS = struct.Struct("7Q")
_REPORT = struct.Struct("13Q")
_FREED = struct.Struct("2Q4I")
_PLACES = struct.Struct(f"{_MAX_FRAMES}Q")
_LEAK = struct.Struct("3Q")
_SITE_HEAD = struct.Struct("2Q8I")
_SITE_SIZE = _SITE_HEAD.size + 2 * _PLACES.size + _MAX_LEAKS * _LEAK.size
_PATHS_AT = _ORDERS.size + _REPORT.size + 8 * _MAX_SITES
_FREED_AT = _PATHS_AT + _MAX_LIBRARIES * _MAX_PATH
_STACKS_AT = _FREED_AT + _MAX_FREED * _FREED.size
_SITES_AT = _STACKS_AT + _MAX_STACKS * _PLACES.size

Place = tuple[str, int]
"""A library's path, and an offset from its load address."""


class Mode(IntEnum):
    SWEEP = 0
    FAIL = 1
    PROBE = 2


class Result(IntEnum):
    NOT_A_TRIAL = 0
    UNTRIED = 1
    STARTED = 2
    NEEDS_RERUN = 3
    CLEAN = 4
    DIED = 5
    TIMED_OUT = 6
    SYSTEM_ERROR = 7
    LEAKED = 8
    EXITED = 9
    RUST_ABORT = 10
    RETURNED_WITH_ERROR = 11
    RETURNED_WITHOUT_ERROR = 12


class Misuse(IntEnum):
    NONE = 0
    FREED_TWICE = 1
    FREED_THROUGH_FREED = 2


class Gap(IntFlag):
    """What a run could not observe."""

    BLOCKS = 1
    OBJECTS = 2
    MEMORY = 4
    SITES = 8


@dataclass(frozen=True, slots=True)
class Orders:
    """By default, a run that fails nothing and only lists where libraries allocate."""

    mode: Mode = Mode.SWEEP
    key: int = 0
    visit: int = 1
    """Which allocation of that stack to fail or, in a sweep, how many of each stack."""
    takes_imports: bool = False
    forking_seconds: float = 0
    """How long a sweep may wait for its forks in all."""
    test_seconds: float = 0
    """In a sweep, how long one test may take, if that has a limit of its own."""
    done: frozenset[tuple[int, int]] = frozenset()
    """The keys and visits that a sweep leaves alone."""
    seconds: float | None = None
    """The time limit, in the place of the case's."""
    leaking_anyway: frozenset[int] = frozenset()
    raising_anyway: frozenset[str] = frozenset()
    """The keys of the stacks that leak, and the SystemErrors that are raised, even when nothing fails."""


class Lost(NamedTuple):
    """Blocks from one stack that nothing points to."""

    site: Site
    blocks: int
    bytes: int


@dataclass(eq=False, slots=True)
class Site:
    """One visit of a call stack that allocates."""

    key: int
    size: int
    visit: int
    line: int | None
    test: str | None
    result: Result
    library_frame: int
    """The index in `places` of the innermost that is not the interpreter's or the system's."""
    through_python: bool
    leaks_anyway: bool
    function: str
    """Of the malloc family."""
    places: tuple[Place, ...]
    death: tuple[Place, ...]
    """Where a fork died, or where the library called `exit`."""
    lost: list[Lost] = field(default_factory=list)

    @property
    def identity(self) -> tuple[int, int]:
        return self.key, self.visit

    @property
    def own_places(self) -> tuple[Place, ...]:
        return self.places[self.library_frame :]


class Freed(NamedTuple):
    """A block that was freed after the failure, and then freed or used again."""

    size: int
    line: int | None
    places: tuple[Place, ...]


@dataclass(frozen=True, slots=True)
class Record:
    has_started: bool = False
    sites: tuple[Site, ...] = ()
    tests: tuple[str, ...] = ()
    """Those that were begun, by node id."""
    waited_seconds: float = 0
    gaps: Gap = Gap(0)  # noqa: RUF009
    failed: Site | None = None
    """Not in a sweep, where only forks have failures."""
    misuse: Misuse = Misuse.NONE
    freed: Freed | None = None
    has_raised: bool = False
    """Whether a MemoryError reached Python code after the failure."""
    has_concluded: bool = False
    """Whether the run got as far as the look for leaks and SystemErrors, which `_exit` skips."""


class _Report(NamedTuple):
    started: int
    site_count: int
    library_count: int
    waited_ms: int
    gaps: int
    failed_site: int
    traps: int
    misuse: int
    misused: int
    freed_count: int
    stack_count: int
    has_raised: int
    has_concluded: int


def write(path: Path, orders: Orders) -> None:
    done = sorted(key + visit for key, visit in orders.done)[:_MAX_SITES]
    times = round(orders.forking_seconds * 1000), round(orders.test_seconds * 1000)
    with path.open("wb") as file:
        file.write(_ORDERS.pack(orders.mode, orders.key, orders.visit, orders.takes_imports, *times, len(done)))
        file.write(bytes(_REPORT.size) + struct.pack(f"{len(done)}Q", *done))
        file.truncate(_SITES_AT + _MAX_SITES * _SITE_SIZE)


def read(path: Path, orders: Orders, tests: tuple[str, ...], fault_address: int | None) -> Record:
    """The case may have scribbled on the file, so no number in it is trusted as an index."""
    with path.open("rb") as file:
        reader = _Reader(file)
        report, sites = reader.report, reader.sites(tests)
        failed = None if orders.mode is Mode.SWEEP else sites.get(report.failed_site)
        number = report.misused or ((fault_address or 0) - report.traps) // _TRAP_SIZE + 1
        freed = reader.freed(number) if failed and 0 < number <= min(report.freed_count, _MAX_FREED) else None
    misuse = Misuse(report.misuse) if failed and report.misuse < len(Misuse) else Misuse.NONE
    waited, gaps = report.waited_ms / 1000, Gap(report.gaps & sum(Gap))
    ending = bool(report.has_raised), bool(report.has_concluded)
    return Record(bool(report.started), tuple(sites.values()), tests, waited, gaps, failed, misuse, freed, *ending)


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.report = _Report(*_REPORT.unpack(self._read(_ORDERS.size, _REPORT.size)))
        self._paths = {
            number + 1: os.fsdecode(self._read(_PATHS_AT + number * _MAX_PATH, _MAX_PATH).partition(b"\0")[0])
            for number in range(min(self.report.library_count, _MAX_LIBRARIES))
        }

    def _read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset).ljust(size, b"\0")

    def _places(self, data: bytes, offset: int = 0) -> tuple[Place, ...]:
        words = takewhile(bool, _PLACES.unpack_from(data, offset))
        return tuple((self._paths.get(word >> 48, ""), word % 2**48) for word in words)

    def sites(self, tests: tuple[str, ...]) -> dict[int, Site]:
        """By their numbers, from 1."""
        sites, leaks, nodeids = {}, {}, dict(enumerate(tests, 1))
        for number in range(1, min(self.report.site_count, _MAX_SITES) + 1):
            data = self._read(_SITES_AT + (number - 1) * _SITE_SIZE, _SITE_SIZE)
            key, size, visit, line, test, result, own, in_python, leaks_anyway, function = _SITE_HEAD.unpack_from(data)
            places, death = (self._places(data, _SITE_HEAD.size + each) for each in (0, _PLACES.size))
            if own < len(places) and result < len(Result):
                sites[number] = Site(
                    key, size, visit, line or None, nodeids.get(test), Result(result), own, bool(in_python),
                    bool(leaks_anyway), _FUNCTIONS[function % len(_FUNCTIONS)], places, death,
                )  # fmt: skip
                leaks[number] = _LEAK.iter_unpack(data[_SITE_HEAD.size + 2 * _PLACES.size :])
        for number, site in sites.items():
            site.lost = [Lost(sites[source], *amount) for source, *amount in leaks[number] if source in sites]
        return sites

    def freed(self, number: int) -> Freed:
        _, size, _, line, stack, _ = _FREED.unpack(self._read(_FREED_AT + (number - 1) * _FREED.size, _FREED.size))
        data = self._read(_STACKS_AT + (stack - 1) * _PLACES.size, _PLACES.size) if stack else bytes(_PLACES.size)
        return Freed(size, line or None, self._places(data))
