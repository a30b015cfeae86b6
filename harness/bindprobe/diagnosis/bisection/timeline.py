"""What is known of each release, and the conclusion."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

from bindprobe.diagnosis.bisection.trials import Trial

State = Literal["bad", "good", "skipped", "untested"]


@dataclass(frozen=True, slots=True)
class Point:
    version: str
    state: State
    date: str | None = None
    reason: str | None = None
    """Why it was skipped or, for a good release, the exception that it raises instead."""


@dataclass(frozen=True, slots=True)
class Timeline:
    package: str
    points: tuple[Point, ...]
    trials: dict[str, Trial]
    """By version, in order."""
    anchor: str
    """The bad release from which the search went both ways."""
    is_finished: bool

    def _edge(self, step: int) -> tuple[Point, list[Point], Point | None]:
        """The last bad release in one direction, those after it that are in doubt, and the good one after them."""
        points = self.points[::step]
        last, doubtful = points[0], list[Point]()
        for point in points[[each.version for each in points].index(self.anchor) :]:
            if point.state == "good":
                return last, doubtful, point
            last, doubtful = (point, []) if point.state == "bad" else (last, [*doubtful, point])
        return last, doubtful, None

    @property
    def first_bad(self) -> str:
        return self._edge(-1)[0].version

    @property
    def first_fixed(self) -> str | None:
        good = self._edge(1)[2]
        return good.version if good else None

    def conclusions(self) -> list[str]:
        (first, earlier, before), (last, later, fixed) = self._edge(-1), self._edge(1)
        start = f"First bad: {self.package} {first.version}"
        if earlier:
            start += f", or a release before it: {_span(earlier[::-1])} could not be judged"
        start += f". {before.version} is good." if before else "." if earlier else ", the oldest release considered."
        end = f"First fixed: {self.package} {fixed.version}" if fixed else f"No fix was found after {last.version}"
        if later:
            end += f"{', or a release before it' if fixed else ''}: {_span(later)} could not be judged"
        end += f". {last.version} is bad." if fixed else "." if later else ", the newest release considered."
        raises = (
            [f"{fixed.version} raises {fixed.reason} instead, which is taken for the fix."]
            if fixed and fixed.reason
            else []
        )
        return [start, end, *raises, *([] if self.is_finished else ["The time ran out before the search ended."])]

    def as_fields(self) -> dict[str, Any]:
        (_, earlier, before), (last, later, _) = self._edge(-1), self._edge(1)
        return {
            "package": self.package,
            "first_bad": self.first_bad,
            "first_fixed": self.first_fixed,
            "skipped": [point.version for point in self.points if point.state == "skipped"],
            "last_good": before and before.version,
            "last_bad": last.version,
            "in_doubt": [point.version for point in (*earlier[::-1], *later)],
            "releases": [asdict(point) for point in self.points],
        }


def _span(points: list[Point]) -> str:
    return points[0].version + (f" to {points[-1].version}" if points[1:] else "")
