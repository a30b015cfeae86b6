"""Reading what a search has learnt from a file with `"format": 1`, as the first release wrote it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec

from bindprobe.fuzzing.modules.crashes import CrashedProgram
from bindprobe.fuzzing.modules.examples import step_of
from bindprobe.fuzzing.target.steps import MISUSES, Arguments, Recipe, Step, Value


class _FirstFormatCrash(msgspec.Struct):
    script: str
    key: str
    abuse: str
    hits: int = 1


class _FirstFormat(msgspec.Struct):
    """It held steps as source text, with variables from `v0` up."""

    format: Literal[1]
    recipes: dict[str, list[list[str]]] = {}
    good: dict[str, list[list[tuple[str, str]]]] = {}
    near: dict[str, list[list[tuple[str, str]]]] = {}
    said: dict[str, list[str]] = {}
    reached: dict[str, int] = {}
    waiting: list[_FirstFormatCrash] = []


def migrated(saved: object) -> dict[str, Any]:
    """The fields of a Learnt. Raises msgspec.ValidationError."""
    old = msgspec.convert(saved, _FirstFormat)
    return {
        "recipes": {key: recipes for key, texts in old.recipes.items() if (recipes := list(_recipes(texts)))},
        "accepted_arguments": _arguments(old.good),
        "near_misses": _arguments(old.near),
        "error_messages": old.said,
        "reached": old.reached,
        "listed": {key: 1 for key in old.reached if not key.endswith(("=", "-", ">"))},
        "waiting": list(filter(None, map(_crashed_program, old.waiting))),
    }


def _recipes(recipes: list[list[str]]) -> Iterator[Recipe]:
    for texts in recipes:  # The last text is the variable that holds the object.
        if steps := _old_steps(_statements("\n".join(texts))):
            yield tuple(step[:5] for step in steps[:-1]), steps[-1].variables[0]


def _arguments(table: dict[str, list[list[tuple[str, str]]]]) -> dict[str, list[Arguments]]:
    return {
        key: [tuple((keyword, _old_value(text)) for keyword, text in call) for call in calls]
        for key, calls in table.items()
    }


def _crashed_program(crash: _FirstFormatCrash) -> CrashedProgram | None:
    statements = _statements(crash.script)
    imports = [each for each in statements if isinstance(each, ast.Import | ast.ImportFrom)]
    if not (steps := _old_steps([each for each in statements if each not in imports])):
        return None
    kind, _, subject = crash.abuse.partition(" ")
    misuse = (kind, subject) if kind in MISUSES else None
    steps[-1] = steps[-1]._replace(member=crash.key)
    return CrashedProgram(steps, misuse, hits=crash.hits, imports=list(map(ast.unparse, imports)))


def _old_value(text: str) -> Value:
    if text.startswith("[@"):
        return "list", text[2:]
    return ("object", text[1:]) if text.startswith("@") else ("literal", text)


def _statements(text: str) -> list[ast.stmt]:
    try:
        return ast.parse(text).body
    except (SyntaxError, ValueError):  # A stray write had damaged it, so it could never have run.
        return []


def _old_steps(statements: Iterable[ast.stmt]) -> list[Step]:
    def variable(name: str) -> int | None:
        return int(name[1:]) + 1 if name.startswith("v") and name[1:].isdecimal() else None

    return [step_of(statement, variable) for statement in statements]
