"""One run whose new memory is filled with a chosen pattern. native/fill/fill.h declares the file that says how."""

from __future__ import annotations

import hashlib
import os
import struct
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import NamedTuple

from bindprobe.checks.preload import CONNECTION, not_loaded, preload
from bindprobe.model.case import Instrument
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome

_FILE = "fill-plan"
_MAX_SITES = 65536
_ORDERS = struct.Struct("5Q")
_COUNTS = struct.Struct("4Q")
_SITE = struct.Struct("QQII")
_REPORTERS_AT = _ORDERS.size + _COUNTS.size
_PATTERN_AT = _REPORTERS_AT + 64 * 16
_PATTERN_SIZE = 4096
_CHOSEN_AT = _PATTERN_AT + _PATTERN_SIZE
_SITES_AT = _CHOSEN_AT + 8 * _MAX_SITES
_NO_BLOCKS, _ALL_BLOCKS, _CHOSEN_SITES, _STACKS_OF_SITE = range(4)


class Pattern(StrEnum):
    """What new memory is filled with. Any but zeros makes each bool true and each pointer invalid."""

    ZEROS = "zeros"
    ONES = "0xff bytes"
    """-1 as an integer, and as a float NaN, which spreads through arithmetic."""
    MIXED = "mixed bytes"
    """Huge numbers of both signs, each unlike its neighbours. An even fill hides a sort or a subtraction."""

    @property
    def data(self) -> bytes:
        if self is not Pattern.MIXED:
            return (b"\xff" if self is Pattern.ONES else b"\0") * _PATTERN_SIZE
        # Bytes from 0x70 to 0x7b, with or without the sign bit, make a float of any width large but finite.
        huge = bytes(byte & 0x80 | 0x70 + byte % 12 for byte in range(256))
        return b"\x7b" * 8 + hashlib.shake_128().digest(_PATTERN_SIZE - 8).translate(huge)


class Origin(IntEnum):
    LIBRARY = 0
    INTERPRETER = 1
    IMPORT = 2


class Site(NamedTuple):
    """A line of the script with a caller of the allocator or, within one of those, a native stack."""

    key: int
    caller: int
    """Like the key of a stack, this is the same on any line of any script."""
    line: int
    origin: int


@dataclass(frozen=True, slots=True)
class Fill:
    """Which new blocks get the pattern. All others get zeros."""

    pattern: Pattern = Pattern.ZEROS
    site: int | None = None
    """Only this site's blocks, whose stacks are then listed."""
    chosen: tuple[int, ...] = ()
    """Only the blocks of these sites or, with `site`, of these stacks."""
    limit: int = 0
    """With `site`, only the first so many."""
    stop_at: int = 0
    """With `site`, abort at this block, counted from 1, so that its stack is read as that of a crash is."""

    @property
    def scope(self) -> int:
        if self.site:
            return _STACKS_OF_SITE
        if self.chosen:
            return _CHOSEN_SITES
        return _NO_BLOCKS if self.pattern is Pattern.ZEROS else _ALL_BLOCKS


class Allocations(NamedTuple):
    sites: tuple[Site, ...] = ()
    blocks: int = 0
    """How many the fill's site and stacks made."""
    size: int = 0
    """Of the block at which the run was stopped."""


class FailedTest(NamedTuple):
    message: str
    line: int | None


@dataclass(slots=True)
class Pools:
    """What runs have learnt of the libraries that recycle blocks. Only the allocator reads it."""

    reporters: bytes = b""


class Filler(Instrument):
    """Runs with `fill`, which may be changed between runs, and keeps what the last run allocated."""

    def __init__(self, pools: Pools, fill: Fill | None = None) -> None:
        self.pools, self.fill = pools, fill or Fill()
        self.follows_lines = True
        """Lines tell sites apart. Following them makes Python code several times slower."""
        self.allocations = Allocations()
        self.failed_test: FailedTest | None = None
        """Under the pytest plugin, a test fails without ending its process."""
        self._launch: Launch | None = None

    @property
    def has_run_script(self) -> bool:
        """False for a command, and for a test that a hook ran in the script's place."""
        return bool(self._launch and self._launch.job and self._launch.job["source"])

    def prepare(self, launch: Launch, scratch: Path) -> None:
        self._launch = launch
        preload(launch, "fill", follows_lines=self.follows_lines)
        launch.hooks_for_each_case.append(str(CONNECTION))
        with (scratch / _FILE).open("wb") as file:
            file.truncate(_SITES_AT + _SITE.size * _MAX_SITES)
        self._write(scratch, processes=0)
        launch.variables["BINDPROBE_FILL_PLAN"] = os.path.realpath(scratch / _FILE)
        launch.variables.setdefault("PYTHONHASHSEED", "0")  # so that sets keep their order from run to run

    def renew(self, scratch: Path) -> None:
        with (scratch / _FILE).open("rb") as file:
            processes = _COUNTS.unpack_from(file.read(_REPORTERS_AT), _ORDERS.size)[0]
        self._write(scratch, processes)

    def _write(self, scratch: Path, processes: int) -> None:
        fill, chosen = self.fill, sorted(self.fill.chosen)
        with (scratch / _FILE).open("r+b") as file:
            file.write(_ORDERS.pack(fill.scope, fill.site or 0, len(chosen), fill.limit, fill.stop_at))
            file.write(_COUNTS.pack(processes, 0, 0, 0) + self.pools.reporters)
            file.seek(_PATTERN_AT)
            file.write(fill.pattern.data + struct.pack(f"{len(chosen)}Q", *chosen))

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        with (scratch / _FILE).open("rb") as file:
            head = file.read(_PATTERN_AT)
            processes, blocks, site_count, size = _COUNTS.unpack_from(head, _ORDERS.size)
            file.seek(_SITES_AT)
            rows = _SITE.iter_unpack(file.read(_SITE.size * min(site_count, _MAX_SITES)))
        self.allocations = Allocations(tuple({row[0]: Site(*row) for row in rows if row[0]}.values()), blocks, size)
        self.pools.reporters = head[_REPORTERS_AT:]
        self.failed_test = next((FailedTest(*each) for each in ending.recorded("failed test")), None)
        return outcome if processes else not_loaded(outcome)
