"""The order of a notebook's cells: as the user lists them, as in `work.ipynb::1-3,5,4`, and as they last ran."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from bindprobe.model.case import as_argument
from bindprobe.model.errors import UsageError
from bindprobe.shortening import start_of

_SPAN = re.compile(r"([0-9]{1,6})(?:-([0-9]{1,6}))?")
_MAX_LISTED = 10_000


def parsed(listing: str, count: int) -> list[int]:
    """The numbers in a listing, for a notebook of `count` code cells. Raises UsageError."""
    numbers: list[int] = []
    for part in listing.split(","):
        span = _SPAN.fullmatch(part.strip())
        first, last = (int(span[1]), int(span[2] or span[1])) if span else (0, 0)
        if not 1 <= first <= last <= count:
            raise UsageError(
                f"{start_of(part, 40)!r} names no cells of this notebook, whose code cells are 1 to {count}. "
                "List them as in `work.ipynb::1-3,5,4`."
            )
        numbers += range(first, last + 1)
        if len(numbers) > _MAX_LISTED:
            raise UsageError(f"At most {_MAX_LISTED:,} cells can be listed.")
    return numbers


def note_on_saved_order(path: Path, cells: Sequence[Any]) -> str | None:
    """None if the saved counts agree with the page. Cells with no count go last, as one may have killed the kernel."""
    counts = {number: cell.get("execution_count") for number, cell in enumerate(cells, 1) if cell.source.strip()}
    ran = sorted((number for number in counts if isinstance(counts[number], int)), key=lambda number: counts[number])
    order = [*ran, *(number for number in counts if not isinstance(counts[number], int))]
    if order == sorted(order):
        return None
    case = shlex.quote(f"{as_argument(path)}::{_listing(order)}")
    return (
        "The cells were run from top to bottom, but the saved notebook shows that Jupyter ran them in another order. "
        f"For that order, name it as {case}"
    )


def _listing(numbers: Sequence[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
