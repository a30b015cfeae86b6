"""Which runs of twelve repeats make a test a suspect."""

from itertools import accumulate

import pytest

from bindprobe.checks.target.trend import Scale, Trend


@pytest.mark.parametrize(
    ("steps", "is_suspect"),
    [
        ([1] * 11 + [-1103], True),  # as measured, when the interpreter freed a block of its own
        ([40] * 7 + [-5000] + [40] * 4, True),
        ([64, -64] * 6, False),
        ([64, 64, -128] * 4, False),
    ],
)
def test_a_block_that_is_freed_once_hides_no_leak(steps, is_suspect):
    trend = Trend(Scale(64, 0.02, 1024, 2**30))
    for count, value in enumerate(accumulate(steps, initial=10**6)):
        trend.add(count, value)
    assert trend.is_rising == is_suspect
