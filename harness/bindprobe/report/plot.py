"""The geometry of a growth chart."""

from __future__ import annotations

from dataclasses import dataclass

from bindprobe.outcome import Growth

WIDTH, HEIGHT = 300, 90


@dataclass(frozen=True, slots=True)
class Plot:
    points: str
    """For an SVG polyline in a box of WIDTH by HEIGHT."""
    low: int
    high: int
    calls: int


def plot(growth: Growth) -> Plot:
    sign = -1 if growth.meter == "reference-loss" else 1
    samples = [(calls, sign * change) for calls, change in growth.samples] or [(0, 0)]
    low, high = (bound(change for _, change in samples) for bound in (min, max))
    most_calls = max(calls for calls, _ in samples)
    points = " ".join(
        f"{WIDTH * calls / (most_calls or 1):.1f},{HEIGHT * (1 - (change - low) / (high - low or 1)):.1f}"
        for calls, change in samples
    )
    return Plot(points, low, high, most_calls)
