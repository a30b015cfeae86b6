"""How the places of a leak are listed."""

from bindprobe.checks.leaks.verdict import _merged
from bindprobe.model.outcome import Frame, Leak


def test_places_that_read_alike_are_added_up():
    def leak(function, count, size):
        return Leak("python-heap", "bytes objects", count, size, 7, (Frame("native", function),))

    rest = Leak("python-heap", "blocks from 9 other places", 90, 9000)
    parts = [leak("load", 2, 800), leak("dump", 0.75, 750), leak("dump", 0.25, 250)]
    assert _merged([*parts, rest]) == [leak("dump", 1, 1000), leak("load", 2, 800), rest]
