"""Edits that drop or flatten statements, and one that wraps them in a handler."""

from __future__ import annotations

import ast
import builtins
import textwrap
from collections.abc import Collection, Iterator

from bindprobe.running.edits.tree import Change, Edit
from bindprobe.running.python.edits import syntax
from bindprobe.running.python.edits.syntax import Definition, Import, with_block


def slices(tree: ast.Module, suspects: Collection[ast.AST]) -> Iterator[Edit]:
    """Guesses at the whole answer: the statements that were running, with what they take their names from."""
    running = {
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt) and any(each in suspects for each in ast.walk(node))
    }
    for follows_uses in (False, True):
        kept = _slice(tree, running, follows_uses)
        yield Edit(("slice", follows_uses), tuple(_keeping(tree, kept)))
    for owner, field, block in list(syntax.blocks(tree)):
        if last := [place for place, statement in enumerate(block, 1) if statement in running]:
            yield Edit(("cut", block[last[-1] - 1]), (with_block(owner, field, block[: last[-1]]),))


def _slice(tree: ast.Module, running: set[ast.stmt], follows_uses: bool) -> set[ast.stmt]:
    """With `follows_uses`, also what may change those names' values, such as a call of a method."""
    imported = syntax.bound(*(node for node in ast.walk(tree) if isinstance(node, Import)))
    facts = {}
    for statement in _units(tree, running):
        reads = syntax.used(*_own_parts(statement, running))
        writes = (
            {statement.name} if isinstance(statement, Definition) else syntax.bound(*_own_parts(statement, running))
        )
        may_change = reads - imported if follows_uses and not isinstance(statement, Definition) else set()
        facts[statement] = reads, writes | may_change
    kept, needed = running & facts.keys(), set[str]()
    while True:
        needed.update(*(facts[statement][0] for statement in kept))
        more = {statement for statement, (_, writes) in facts.items() if writes & needed or "*" in writes} - kept
        if not more:
            return kept
        kept |= more


def _units(node: ast.AST, running: set[ast.stmt]) -> Iterator[ast.stmt]:
    """A statement is kept or dropped whole, unless it was running, in which case its parts are looked at too."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
            if child in running and not isinstance(child, ast.ClassDef):
                yield from _units(child, running)


def _own_parts(statement: ast.stmt, running: set[ast.stmt]) -> list[ast.AST]:
    if statement not in running or isinstance(statement, ast.ClassDef):
        return [statement]
    return [child for child in ast.iter_child_nodes(statement) if not isinstance(child, ast.stmt)]


def _keeping(node: ast.AST, kept: set[ast.stmt]) -> Iterator[Change]:
    for owner, field, block in syntax.blocks(node):
        if left := [statement for statement in block if statement in kept]:
            yield with_block(owner, field, left)


def deletions(tree: ast.Module) -> Iterator[Edit]:
    """Halves, then quarters and so on, from the end, so that a use goes before what it uses."""
    for owner, field, block in list(syntax.blocks(tree)):
        length = 1 << (len(block).bit_length() - 1)
        while length:
            for end in range(len(block), 0, -length):
                start = max(0, end - length)
                yield Edit(("drop", *block[start:end]), (with_block(owner, field, block[:start] + block[end:]),))
            length //= 2


def dead_names(tree: ast.Module) -> Iterator[Edit]:
    """All at once: the assignments to names that nothing reads, and the mention of such names in a `del`."""
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}

    def is_dead(target: ast.expr) -> bool:
        return isinstance(target, ast.Name) and target.id not in read

    changes: list[Change] = []
    kept = []
    for statement in tree.body[:-1]:
        if isinstance(statement, ast.Delete):
            changes.append((statement, "targets", [each for each in statement.targets if not is_dead(each)]))
        if not (isinstance(statement, ast.Assign | ast.Delete) and all(map(is_dead, statement.targets))):
            kept.append(statement)
    yield Edit(("dead", *kept), (*changes, (tree, "body", [*kept, *tree.body[-1:]])))


def with_dependents(tree: ast.Module) -> Iterator[Edit]:
    """A statement together with all later ones that need it, which need not lie together."""
    for owner, field, block in list(syntax.blocks(tree)):
        for place, first in enumerate(block):
            gone, names = {first}, {first.name} if isinstance(first, Definition) else syntax.bound(first)
            for statement in block[place + 1 :] if names else ():
                if names & syntax.used(statement):
                    gone.add(statement)
                    names |= {statement.name} if isinstance(statement, Definition) else syntax.bound(statement)
            if len(gone) > 1:
                kept = [each for each in block if each not in gone]
                yield Edit(("dependents", first), (with_block(owner, field, kept),))


def unwrappings(tree: ast.Module) -> Iterator[Edit]:
    used = syntax.used(tree)
    for owner, field, block in list(syntax.blocks(tree)):
        for statement in block:
            is_store = isinstance(statement, ast.Assign | ast.AugAssign)
            is_needed = isinstance(statement, ast.Return) or (is_store and not syntax.bound(statement).isdisjoint(used))
            for number, inner in enumerate(_contents(statement)):
                change = syntax.in_place_of(owner, field, statement, *inner)
                yield Edit(("unwrap", statement, number), (change,), flattens=True, changes_values=is_needed)


def hoistings(tree: ast.Module) -> Iterator[Edit]:
    """A function's body in place of whatever calls it, for one that a framework calls, such as a test."""
    for place, outer in enumerate(tree.body):
        earlier = tree.body[:place]
        later = [each for each in tree.body[place + 1 :] if isinstance(each, Import | Definition)]
        for inner in ast.walk(outer) if isinstance(outer, Definition) else ():
            if isinstance(inner, ast.FunctionDef):
                yield Edit(("hoist", inner), ((tree, "body", [*earlier, *later, *inner.body]),))


def _contents(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    if isinstance(statement, ast.If | ast.While | ast.For):
        yield from filter(None, (statement.body, statement.orelse))
    if isinstance(statement, ast.For):
        values = statement.iter.elts[:8] if isinstance(statement.iter, ast.List | ast.Tuple) else []
        first = ast.Call(
            ast.Name("next", ast.Load()), [ast.Call(ast.Name("iter", ast.Load()), [statement.iter], [])], []
        )
        for value in (*values, ast.Constant(0), first):
            yield [assignment(statement.target, value), *statement.body]
    elif isinstance(statement, ast.With):
        yield statement.body
        entered = [assignment(item.optional_vars, item.context_expr) for item in statement.items if item.optional_vars]
        yield [*entered, *statement.body]
    elif isinstance(statement, ast.Try):
        yield statement.body
        yield [*statement.body, *statement.orelse, *statement.finalbody]
        yield from (handler.body for handler in statement.handlers)
    elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return) and statement.value:
        yield [ast.Expr(statement.value)]
        if isinstance(statement, ast.AnnAssign):
            yield [assignment(statement.target, statement.value)]
    elif isinstance(statement, ast.Assert):
        yield [ast.Expr(statement.test)]
    if isinstance(statement, ast.If | ast.While):
        yield [ast.Expr(statement.test)]
    elif isinstance(statement, ast.For):
        yield [ast.Expr(statement.iter)]


def assignment(target: ast.expr, value: ast.expr) -> ast.stmt:
    return ast.Assign([target], value, lineno=0)


def catching(text: str, line: int, exception: str | None) -> str:
    """The script with a handler around its top-level statements, from the one at `line` on.

    Any other exception gets past it, or a missing library would pass for a fixed one.
    """
    body = syntax.parse(text).body
    first = next((place for place, each in enumerate(body) if (each.end_lineno or 0) >= line), 0)
    if hasattr(builtins, exception or ""):
        handler = f"except {exception} as error:\n"
    else:  # By its name, since the bad release may not have the class.
        name = (exception or "").rpartition(".")[2]
        handler = f"except Exception as error:\n    if type(error).__name__ != {name!r}:\n        raise\n"
    before, inside = (syntax.text_of(ast.Module(part, [])) for part in (body[:first], body[first:]))
    return f'{before}try:\n{textwrap.indent(inside, "    ")}{handler}    print("refused:", error)\n'
