"""Edits within a statement: arguments, elements, literals and imported names."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator

from bindprobe.running.edits.tree import Edit
from bindprobe.running.python.edits import syntax
from bindprobe.running.python.edits.syntax import in_place_of, with_block

_SEQUENCES = (
    "args",
    "keywords",
    "elts",
    "names",
    "decorator_list",
    "bases",
    "ifs",
    "handlers",
    "items",
    "values",
    "targets",
)
_OPTIONAL = ("annotation", "returns", "msg", "format_spec")
_MAX_PIECES = 16
_MAX_USES = 4


def parts(tree: ast.Module) -> Iterator[Edit]:
    for node in list(ast.walk(tree)):
        for field in _OPTIONAL:
            if getattr(node, field, None) and not isinstance(node, ast.AnnAssign):
                yield Edit(("without", node, field), ((node, field, None),))
        for field in _SEQUENCES:
            if isinstance(members := getattr(node, field, None), list):
                for start, end in _pieces(len(members)):
                    fields = ("keys", "values") if isinstance(node, ast.Dict) else (field,)
                    changes = [(node, each, getattr(node, each)[:start] + getattr(node, each)[end:]) for each in fields]
                    if not (isinstance(node, ast.arguments) and node.defaults):
                        key = ("without", node, *members[start:end])
                        yield Edit(key, tuple(changes), changes_values=not isinstance(node, syntax.Import))
        if isinstance(node, ast.arguments) and node.defaults and node.args:
            shorter = (node, "args", node.args[:-1]), (node, "defaults", node.defaults[:-1])
            yield Edit(("without", node.args[-1]), shorter, changes_values=True)


def _pieces(count: int) -> Iterator[tuple[int, int]]:
    length = count
    while length and count <= length * _MAX_PIECES:
        yield from ((max(0, end - length), end) for end in range(count, 0, -length))
        length //= 2


def operands(tree: ast.Module) -> Iterator[Edit]:
    """An expression gives way to one of its own parts, as `print(x)` does to `x`."""
    for parent, field, node in list(syntax.places(tree)):
        if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and field != "func":
            for part in _parts(node)[:_MAX_PIECES]:
                change = in_place_of(parent, field, node, part)
                yield Edit(("operand", node, part), (change,), changes_values=not isinstance(parent, ast.Expr))


def _parts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        return [*node.args, *(each.value for each in node.keywords), *owner]
    if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
        return []  # A sign is part of its number. `literals` makes that smaller.
    if isinstance(node, ast.JoinedStr):
        return [each.value for each in node.values if isinstance(each, ast.FormattedValue)]
    sources = [each.iter for each in getattr(node, "generators", ())]
    return [*sources, *(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))]


def stored_literals(tree: ast.Module) -> Iterator[Edit]:
    """`items[0] = 7` goes, and the 7 takes the place of `items` in one calculation or call."""
    inputs = [each for each in syntax.places(tree) if each[1] == "args" or isinstance(each[0], ast.BinOp)]
    for owner, field, statement in list(syntax.places(tree)):
        match statement:
            case ast.Assign([ast.Subscript(ast.Name(name))], ast.Constant() | ast.UnaryOp(_, ast.Constant()) as value):
                rest = with_block(owner, field, [each for each in getattr(owner, field) if each is not statement])
                uses = [each for each in inputs if isinstance(each[2], ast.Name) and each[2].id == name]
                for use in uses[-_MAX_USES:]:
                    yield Edit(("stored", statement, use[2]), (rest, in_place_of(*use, value)), changes_values=True)


def constants(tree: ast.Module) -> Iterator[Edit]:
    """A value that the bug does not need, such as an array, may free all the lines that made it."""
    for parent, field, node in list(syntax.places(tree)):
        is_value = field in ("args", "elts", "values") or isinstance(parent, ast.keyword | ast.Assign | ast.BinOp)
        if (
            is_value
            and isinstance(node, ast.expr)
            and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            and syntax.used(node)
        ):
            for number, simple in enumerate([ast.Constant(1), ast.Constant(""), ast.List([], ast.Load())]):
                yield Edit(("constant", node, number), (in_place_of(parent, field, node, simple),), changes_values=True)


def literals(tree: ast.Module) -> Iterator[Edit]:
    for parent, field, node in list(syntax.places(tree)):
        if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
            for number in (1, 0):
                change = in_place_of(parent, field, node, ast.Constant(number))
                yield Edit(("unsigned", node, number), (change,), changes_values=True)
        if isinstance(node, ast.Constant):
            for value in _smaller(node.value):
                yield Edit(("literal", node, repr(value)), ((node, "value", value),), changes_values=True)


def _smaller(value: object) -> Iterator[object]:
    if isinstance(value, str | bytes) and value:
        if os.path.isabs(value) and os.path.exists(value):  # A piece of it may name the file too, from one folder.
            return
        yield from (value[:0], value[:1])
        yield from (value[: len(value) // 2], value[len(value) // 2 :]) if len(value) > 16 else ()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield from (1, 0, value // 10)
