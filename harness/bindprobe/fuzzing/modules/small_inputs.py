"""Which programs ask little enough of a library for a hang or a leak to be its fault."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from bindprobe.fuzzing.target.literals import literals_in
from bindprobe.fuzzing.target.steps import Step, source_of
from bindprobe.fuzzing.target.values import ORDINARY

_LARGEST_NUMBER, _LONGEST = 10_000, 1024
_HUGE_IN_TEXT = re.compile(r"\d{6}|\d[eE][-+]?\d{2}")
_BUILT_IN_CALLBACKS = "|".join(filter(str.isidentifier, ORDINARY["callable"]))
_OWN_CODE = re.compile(rf"\b(?:lambda|def|class|while)\b|\btype\(|\bthreading\.|[(= ](?:{_BUILT_IN_CALLBACKS})[,)]")


def may_be_small(steps: Sequence[Step]) -> bool:
    """Its strings and containers may yet be shrunk. A callback could keep a sound library busy for ever."""
    return not (any(map(_has_own_code, steps)) or any(map(_is_huge_number, _values_in(steps))))


def is_small(steps: Sequence[Step]) -> bool:
    return may_be_small(steps) and not any(map(_is_huge_data, _values_in(steps)))


def _has_own_code(step: Step) -> bool:
    """Words inside its strings do not count."""
    pieces = list(step.code)
    for literal in sorted(literals_in(step), key=lambda each: -each.start):
        text = str(pieces[literal.piece])
        pieces[literal.piece] = text[: literal.start] + text[literal.end :]
    return bool(_OWN_CODE.search(source_of(tuple(pieces))))


def _values_in(steps: Sequence[Step]) -> Iterator[Any]:
    waiting = [literal.value for step in steps for literal in literals_in(step)]
    while waiting:
        yield (value := waiting.pop())
        if isinstance(value, list | tuple | dict):
            waiting += [*value, *value.values()] if isinstance(value, dict) else value


def _is_huge_number(value: object) -> bool:
    """A tiny step or tolerance means as much work as a huge count."""
    return isinstance(value, int | float) and (abs(value) > _LARGEST_NUMBER or 0 < abs(value) < 1 / _LARGEST_NUMBER)


def _is_huge_data(value: object) -> bool:
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    if isinstance(text, str) and _HUGE_IN_TEXT.search(text):
        return True
    return isinstance(text, str | list | tuple | dict) and len(text) > _LONGEST
