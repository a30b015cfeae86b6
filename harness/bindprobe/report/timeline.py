"""The releases of a bisection, as the views draw them."""

from __future__ import annotations

from itertools import groupby
from typing import Literal

import msgspec

from bindprobe.report.document import Document


class Point(msgspec.Struct):
    version: str
    state: Literal["bad", "good", "skipped", "untested"]
    date: str | None = None
    reason: str | None = None


def stretches(document: Document) -> list[Point]:
    """A long run of releases of which the same is known becomes one point."""
    found = []
    points = msgspec.convert(document.extras.get("releases", []), list[Point])
    for (state, reason), members in groupby(points, lambda point: (point.state, point.reason)):
        run = list(members)
        is_long = len(run) > 2 and state in ("skipped", "untested")
        found += [Point(f"{run[0].version} to {run[-1].version}", state, run[0].date, reason)] if is_long else run
    return found
