"""A diagnosis with no explanation opens with the mistake that was seen, but never with a mere symptom."""

import pytest

from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.report import wording


@pytest.mark.parametrize(
    ("verdict", "cause", "message", "opening"),
    [
        (Verdict.CRASH, "double-free", None, "A block of memory was freed twice."),
        (Verdict.CRASH, "stack-overflow", None, "A thread ran out of stack."),
        (Verdict.HANG, "blocked", "Deadlocked after 1.5 s", "It is a deadlock"),
        (Verdict.HANG, "blocked", "Still blocked at the time limit", "The cause was not found"),
        (Verdict.CRASH, "null-dereference", None, "The cause was not found"),
    ],
)
def test_the_opening(verdict, cause, message, opening):
    text = wording.cause(Outcome(verdict, "case.py", cause=cause, message=message))
    assert text.startswith(opening) and "no experiment" in text
