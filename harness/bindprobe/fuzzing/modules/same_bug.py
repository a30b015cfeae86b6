"""The keys of a failure's symptom. Two failures that have a key in common are one bug."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable

from bindprobe.fuzzing.target.steps import Misuse
from bindprobe.identity.fingerprint import call_path
from bindprobe.identity.places import Stack
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.python.edits import syntax

_MOST_FRAMES_OF_AN_ENTRY = 2
_SHORTEST_CONTENT = 3
"""A shorter string may be there only because the call wants some string."""


def symptom_keys(outcomes: Iterable[Outcome], misuse: Misuse | None) -> frozenset[Hashable]:
    """Of a finding that dies in these ways, and has been shown to need this misuse."""
    found: set[Hashable] = set()
    for outcome in outcomes:
        found.add(call_path(outcome))
        if outcome.cause == "uncaught-exception":  # One `throw` kills every caller that has no `catch`.
            found.update(("thrown", outcome.exception, outcome.message, at.offset) for at in Stack(outcome).own[:1])
        if misuse and misuse[0] == "callback":  # Every entry point that leads to one careless loop fails with one.
            found.add(("callback", call_path(outcome, 1)))
        elif misuse:
            found.add(misuse)
        elif len(own := Stack(outcome).own) <= _MOST_FRAMES_OF_AN_ENTRY:
            found.update(entry_keys(outcome)[len(own) - 1 :])
    return frozenset(found)


def entry_keys(outcome: Outcome) -> list[Hashable]:
    """A member that dies of a null pointer when Python calls it dies of the same when another member calls it.

    These keys stand for the innermost frames as the whole stack of such a member, at the very same instruction.
    """
    own = Stack(outcome).own[:_MOST_FRAMES_OF_AN_ENTRY] if outcome.cause == "null-dereference" else []
    return [("entry", own[0].offset, call_path(outcome, depth)) for depth in range(1, len(own) + 1)]


def input_keys(outcome: Outcome) -> list[Hashable]:
    """Two members that fail alike on the same shrunk input have one fault, in code that they share.

    Shrinking has shown that the failure needs all of that input. So `parse('!!bin')` and `check('!!bin')` are one
    finding, while two members that each pass None to one helper are two. A hang has no one instruction, so its library
    stands in.
    """
    own = Stack(outcome).own
    if not (own and outcome.script):
        return []
    try:
        tree = syntax.parse(outcome.script.text)
    except (SyntaxError, ValueError, RecursionError):  # A saved script may have been edited.
        return []
    values = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    constants = frozenset(each.encode(errors="surrogatepass") if isinstance(each, str) else each for each in values)
    if None in constants or not any(isinstance(each, bytes) and len(each) >= _SHORTEST_CONTENT for each in constants):
        return []
    place = None if outcome.verdict is Verdict.HANG else own[0].offset
    return [("input", outcome.verdict, own[0].library, place, constants)]
