"""The file that a case's processes share with bindprobe. It starts with the totals of native/guard/guard.h."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import NamedTuple

PART = 65536
OBJECTS_CHECKED = 2
_TOTALS = struct.Struct("QQQII5Q")


class Totals(NamedTuple):
    """How many blocks were guarded, how many of them on pages of their own, and in how many processes."""

    blocks: int
    paged: int
    processes: int
    has_markers: int
    free_threading: int
    """0 unless a process was a free-threaded Python. Then it has OBJECTS_CHECKED, if its objects were."""
    of_libraries: int
    """This and the rest are counted for `--guard-all`. native/guard/guard.h explains them."""
    no_memory: int
    no_slot: int
    opened: int
    reused: int


def create(path: Path) -> None:
    path.write_bytes(bytes(2 * PART))


def totals(path: Path) -> Totals:
    with path.open("rb") as file:
        return Totals(*_TOTALS.unpack(file.read(_TOTALS.size)))


def examine(path: str, tid: int, address: int | None) -> object:
    from bindprobe.checks.guard import records  # Nothing that reads a crash should delay the start of a run.

    return records.examine(path, tid, address)
