"""Finding, by running them again, the tests without which a crash does not happen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from bindprobe.pytest_plugin.journal import BegunTest
from bindprobe.shortening import listed

Crashes = Callable[[tuple[int, ...]], bool]
"""Whether the crash comes back after the tests at these positions, in a new pytest. Raises Inconclusive."""

_MAX_NAMED = 5
_MAX_RERUNS = 100


class Inconclusive(Exception):
    """A rerun ended in some third way, such as a hang. That is no evidence that the crash has gone."""


def of_crash_in_test(
    crashes_alone: Callable[[], bool], crashes: Crashes, earlier: Sequence[BegunTest]
) -> tuple[bool, str]:
    """Whether the test crashes by itself, and what to say of that."""
    alone = "It does not crash when it is run alone."
    try:
        if crashes_alone():
            return True, "It crashes when it is run alone, too."
    except Inconclusive as reason:
        return False, f"It is not known whether it crashes when it is run alone: {reason}."
    try:
        needed = _needed(crashes, earlier)
    except Inconclusive as reason:
        return False, f"{alone} The tests that it needs were not found: {reason}."
    if needed is None:
        return False, f"{alone} Nor did it again after the tests before it, so the crash is intermittent."
    if not needed:
        return False, f"{alone} It does when the other test files have been imported."
    return False, f"It passes alone. To crash, it needs to run after {_names(needed)}."


def of_crash_at_exit(crashes: Crashes, tests: Sequence[BegunTest]) -> tuple[BegunTest | None, str]:
    """The last of the tests that it needs, and what to say of them."""
    try:
        needed = _needed(crashes, tests)
    except Inconclusive as reason:
        return None, f"The test that causes it was not found: {reason}."
    if needed is None:
        return None, "It did not happen again when the same tests were rerun, so no test can be blamed."
    if not needed:
        return None, "It needs no test: importing the conftest and test files is enough."
    return needed[-1], f"It is caused by {_names(needed)}: without that there is no crash, and with only that there is."


def _names(tests: Sequence[BegunTest]) -> str:
    return listed([test.nodeid for test in tests], _MAX_NAMED)


def _needed(run: Crashes, tests: Sequence[BegunTest]) -> list[BegunTest] | None:
    """The fewest of the tests that bring the crash back, or None if all of them do not."""

    @cache
    def crashes(positions: tuple[int, ...]) -> bool:
        if crashes.cache_info().currsize >= _MAX_RERUNS:
            raise Inconclusive(f"{_MAX_RERUNS} reruns were not enough")
        return run(positions)

    everything = tuple(range(len(tests)))
    if crashes(()):
        return []
    if not crashes(everything):
        return None
    needed = _by_halving(crashes, (), everything)
    if not crashes(needed):
        raise Inconclusive("the crash comes and goes")
    return [tests[position] for position in needed]


def _by_halving(crashes: Crashes, kept: tuple[int, ...], suspects: tuple[int, ...]) -> tuple[int, ...]:
    """Those of `suspects` that the crash needs beside `kept`."""
    if len(suspects) == 1:
        return suspects
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    for half in (second, first):
        if crashes(tuple(sorted(kept + half))):
            return _by_halving(crashes, kept, half)
    from_first = _by_halving(crashes, kept + second, first)
    return from_first + _by_halving(crashes, kept + from_first, second)
