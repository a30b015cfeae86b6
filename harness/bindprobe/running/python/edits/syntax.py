"""What the edits share: reading and writing a script, the places in its tree, and the names that it uses."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterable, Iterator

from bindprobe.running.edits.tree import Change

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Import = ast.Import | ast.ImportFrom


def parse(text: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def text_of(tree: ast.Module) -> str:
    return "".join(f"{line}\n" for statement in tree.body for line in _lines(statement))


def _lines(statement: ast.stmt) -> list[str]:
    text = ast.unparse(statement)
    return text.split("\n") if '"""' in text or "'''" in text else list(filter(None, text.split("\n")))


def compiles(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "candidate", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


def blocks(tree: ast.AST) -> Iterator[tuple[ast.AST, str, list[ast.stmt]]]:
    """Every list of statements, the outermost first."""
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list) and block:
                yield node, field, block


def with_block(owner: ast.AST, field: str, statements: list[ast.stmt]) -> Change:
    may_be_empty = isinstance(owner, ast.Module) or field != "body"
    return owner, field, statements or ([] if may_be_empty else [ast.Pass()])


def places(tree: ast.AST) -> Iterator[tuple[ast.AST, str, ast.AST]]:
    """Every node but the root, with its parent and the field that holds it."""
    for parent in ast.walk(tree):
        for field, value in ast.iter_fields(parent):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield parent, field, child


def in_place_of(parent: ast.AST, field: str, old: ast.AST, *new: ast.AST) -> Change:
    value = getattr(parent, field)
    if not isinstance(value, list):
        return parent, field, new[0] if new else None
    return parent, field, [node for each in value for node in (new if each is old else [each])]


def used(*nodes: ast.AST) -> set[str]:
    names = (node for each in nodes for node in ast.walk(each) if isinstance(node, ast.Name))
    return {name.id for name in names if not isinstance(name.ctx, ast.Store)}


def bound(*nodes: ast.AST) -> set[str]:
    return set(bindings(node for each in nodes for node in ast.walk(each)))


def bindings(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
            yield node.name


def unbound(tree: ast.AST) -> set[str]:
    """Scopes are ignored: this only spares runs that are sure to end in a NameError."""
    return used(tree) - bound(tree)
