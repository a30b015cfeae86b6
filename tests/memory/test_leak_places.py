"""How the places of a leak are listed."""

from bindprobe.checks.leaks.verdict import _merged
from bindprobe.model.outcome import Frame, Leak


def test_places_that_read_alike_are_added_up():
    def leak(function, count, size):
        return Leak("python-heap", "bytes objects", count, size, 7, (Frame("native", function),))

    parts = [leak("dump", 0.75, 750), leak("load", 2, 64), leak("dump", 0.25, 250)]
    assert _merged(parts) == [leak("dump", 1, 1000), leak("load", 2, 64)]
