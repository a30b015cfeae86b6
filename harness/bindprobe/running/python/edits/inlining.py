"""Edits that put a name's value, or a function's body, where it is used."""

from __future__ import annotations

import ast
import copy
from collections import Counter, defaultdict
from collections.abc import Iterator

from bindprobe.running.edits.tree import Change, Edit
from bindprobe.running.python.edits import syntax
from bindprobe.running.python.edits.statements import assignment
from bindprobe.running.python.edits.syntax import in_place_of, with_block

Place = tuple[ast.AST, str, ast.AST]
_REPEATING = (ast.comprehension, ast.Lambda)


def _uses(tree: ast.AST) -> dict[str, list[Place]]:
    uses: dict[str, list[Place]] = defaultdict(list)
    for parent, field, node in syntax.places(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            uses[node.id].append((parent, field, node))
    return uses


def names(tree: ast.Module) -> Iterator[Edit]:
    """A name that is used once, or that stands for a constant or another name."""
    uses, counts = _uses(tree), Counter(syntax.bindings(ast.walk(tree)))
    for owner, field, block in list(syntax.blocks(tree)):
        for place, statement in reversed(list(enumerate(block))):
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    sites = uses[name] if counts[name] == 1 else _until_rebound(name, block[place + 1 :])
                    if len(sites) == 1 or (sites and isinstance(value, ast.Constant | ast.Name)):
                        rest = with_block(owner, field, block[:place] + block[place + 1 :])
                        is_exact = counts[name] == 1 and _is_same_there(value, sites, block[place + 1 : place + 2])
                        changes = (*_substituted(sites, value), rest)
                        yield Edit(("inline", statement), changes, changes_values=not is_exact)


def _is_same_there(value: ast.expr, sites: list[Place], following: list[ast.stmt]) -> bool:
    """A constant is. Anything else must still be worked out once, with no other statement before it."""
    nodes = [node for statement in following for node in ast.walk(statement)]
    is_repeated = any(isinstance(node, (ast.stmt, *_REPEATING)) for node in nodes[1:])
    return isinstance(value, ast.Constant) or (not is_repeated and all(site in nodes for _, _, site in sites))


def _until_rebound(name: str, statements: list[ast.stmt]) -> list[Place]:
    sites = []
    for statement in statements:
        sites += _uses(statement)[name]
        if name in syntax.bound(statement):
            break
    return sites


def _substituted(sites: list[Place], value: ast.expr) -> Iterator[Change]:
    gone = {node for _, _, node in sites}
    for parent, field in dict.fromkeys((parent, field) for parent, field, _ in sites):
        old = getattr(parent, field)
        new = [copy.deepcopy(value) if each in gone else each for each in (old if isinstance(old, list) else [old])]
        yield parent, field, new if isinstance(old, list) else new[0]


def functions(tree: ast.Module) -> Iterator[Edit]:
    """A function that is named once: its body in the place of its call, or as a lambda."""
    uses = _uses(tree)
    homes = {node: (parent, field) for parent, field, node in syntax.places(tree)}
    for function in [node for node in homes if isinstance(node, ast.FunctionDef) and len(uses[node.name]) == 1]:
        parent, field, name = uses[function.name][0]
        if name in set(ast.walk(function)):
            continue
        owner, owner_field = homes[function]
        without = with_block(owner, owner_field, [each for each in getattr(owner, owner_field) if each is not function])
        match function.body:
            case [ast.Return(ast.expr() as value) | ast.Expr(value)] if field != "func":
                yield Edit(
                    ("lambda", function), (in_place_of(parent, field, name, ast.Lambda(function.args, value)), without)
                )
        if (
            isinstance(parent, ast.Call)
            and field == "func"
            and (arguments := _arguments(function.args, parent)) is not None
        ):
            caller: ast.AST = parent
            while not isinstance(caller, ast.stmt):
                caller = homes[caller][0]
            *body, last = function.body
            result = (last.value if isinstance(last, ast.Return) else None) or ast.Constant(None)
            body = [
                *arguments,
                *(each for each in body if not isinstance(each, ast.Global)),
                *([] if isinstance(last, ast.Return) else [last]),
            ]
            is_void = isinstance(caller, ast.Expr) and caller.value is parent and isinstance(result, ast.Constant)
            home, home_field = homes[caller]
            _, _, block = in_place_of(home, home_field, caller, *body, *([] if is_void else [caller]))
            inlined = home, home_field, [each for each in block if each is not function]
            yield Edit(
                ("body", function), (in_place_of(*homes[parent], parent, result), without, inlined), flattens=True
            )


def _arguments(parameters: ast.arguments, call: ast.Call) -> list[ast.stmt] | None:
    positional = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
    if parameters.vararg or parameters.kwarg or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    values = dict(zip(reversed(positional), reversed(parameters.defaults), strict=False))
    values |= {
        each.arg: value for each, value in zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True) if value
    }
    values |= dict(zip(positional, call.args, strict=False)) | {
        each.arg: each.value for each in call.keywords if each.arg
    }
    changed = {name: value for name, value in values.items() if not (isinstance(value, ast.Name) and value.id == name)}
    return [assignment(ast.Name(name, ast.Store()), value) for name, value in changed.items()]
