"""Scripts that differ from a failing one in a single value, and a way to see that the failing call still runs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bindprobe.model.outcome import Outcome
from bindprobe.running.edits import reader
from bindprobe.running.edits.reader import VISITS_MARK, Variation, neighbours, plainer_texts
from bindprobe.running.edits.tree import Change, Edit
from bindprobe.running.python.edits import dependence, imports, syntax
from bindprobe.running.python.edits.imports import last_name

# Their arguments say how often, how long or from where, and so move time and memory, whatever the library is given.
_NOT_INPUTS = re.compile(
    r"range|repeat|sleep|print|seed|\w+_seed|default_rng|Random\w*|open|CDLL|PyDLL|LoadLibrary|dlopen|import_module"
    r"|__import__|getattr|setrecursionlimit|collect"
)
_TYPE_NAME = re.compile(r"(u?int|float|complex)(\d+)")
_WIDER = {"int": "int64", "uint": "int64", "float": "float64", "complex": "complex128"}
_ORDINARY = ("1", "'a'", "b'a'", "[1]", "[[1]]", "['a']", "{'a': 1}")
_MAX_ITEMS = 4
_COUNTER = f"""
import os as _os
_visits = [0] * SIZE
def _visited(number, value=None):
    _visits[number] += 1
    if _visits[number] < 64 or _visits[number] % (1 << _visits[number].bit_length() - 4) == 0:
        _os.write(2, ('\\n{VISITS_MARK} ' + ' '.join(map(str, _visits)) + '\\n').encode())
    return value
"""


@dataclass(frozen=True, slots=True)
class Value(reader.Value):
    tree: ast.Module
    parent: ast.AST
    field: str
    node: ast.expr
    owner: ast.Call | None
    """For a keyword's value, the call."""

    @property
    def number(self) -> int | float | None:
        value = _literal(self.node)
        return value if isinstance(value, int | float) and not isinstance(value, bool) else None

    def variations(self) -> Iterator[Variation]:
        """The nearest first."""
        yield from map(self.replaced_by, dict.fromkeys(self._siblings()))
        if isinstance(self.node, ast.List):
            yield from map(self.replaced_by, _uniform_lists(self.node))
        if self.owner and isinstance(self.parent, ast.keyword) and self.parent.arg:
            without = syntax.in_place_of(self.owner, "keywords", self.parent)
            yield Variation(self._text_with(without), self.node.lineno, ast.unparse(self.parent), None)
            if _literal(self.node) is None:
                yield from self._namesakes(self.parent.arg)

    def replaced_by(self, code: str) -> Variation:
        new = ast.parse(code, mode="eval").body
        text = self._text_with(syntax.in_place_of(self.parent, self.field, self.node, new))
        keyword = f"{self.parent.arg}=" if isinstance(self.parent, ast.keyword) and self.parent.arg else ""
        return Variation(text, self.node.lineno, keyword + ast.unparse(self.node), keyword + ast.unparse(new))

    def _text_with(self, change: Change) -> str:
        undoing = Edit((), (change,)).apply()
        try:
            return syntax.text_of(self.tree)
        finally:
            undoing.apply()

    def _namesakes(self, keyword: str) -> Iterator[Variation]:
        """For an argument of None: what a function of the library with the argument's name makes."""
        packages = map(imports.package_of, imports.aliases(self.tree).values())
        for package in dict.fromkeys(each for each in packages if not imports.is_standard(each)):
            for call in (f"{keyword}([])", f"{keyword}()", f"{keyword.title().replace('_', '')}()"):
                each = self.replaced_by(f"{package}.{call}")
                yield Variation(f"import {package}\n{each.text}", each.line, each.old, each.new, added_lines=1)

    def _siblings(self) -> Iterator[str]:
        code, value = ast.unparse(self.node), _literal(self.node)
        if (number := self.number) is not None:
            yield from map(repr, neighbours(number))
        elif isinstance(value, bool):
            yield repr(not value)
        elif kind := _TYPE_NAME.fullmatch(value if isinstance(value, str) else last_name(self.node)):
            other = _WIDER[kind[1]] if kind[0] != _WIDER[kind[1]] else f"{kind[1]}{int(kind[2]) // 2}"
            yield other.join(code.rsplit(kind[0], 1))
        elif isinstance(value, str | bytes):
            yield from map(repr, _plainer_texts(value))
        elif value is None or value in ([], (), {}):
            yield from _ORDINARY
        elif re.search(r"(?i)\b(?:nan|inf)\b", code) and _is_leaf(self.node):
            yield "1.0"
        elif isinstance(self.node, ast.Attribute | ast.BinOp):
            yield from (f"{code} + 1", f"{code} - 1")


@dataclass(frozen=True, slots=True)
class OmittedArgument(Value):
    """The argument that a call does not give. A binding may forget to fill in its default."""

    def variations(self) -> Iterator[Variation]:
        assert isinstance(self.node, ast.Call)
        longer = ast.Call(self.node.func, [*self.node.args, ast.Constant(1)], self.node.keywords)
        yield replace(self.replaced_by(ast.unparse(longer)), is_last_resort=True)


def values_behind(outcome: Outcome) -> list[Value]:
    """Those that look unusual first. There are none unless a call of a library failed, on its own judgement."""
    assert outcome.script
    tree = syntax.parse(outcome.script.text)
    found = dependence.slice_of(tree, outcome)
    if found.is_own_verdict or not found.library_calls:
        return []
    within = {node for top in found.nodes for node in ast.walk(top)} - _steering(tree)
    owners = {each: node for node in ast.walk(tree) if isinstance(node, ast.Call) for each in node.keywords}
    values = [
        Value(tree, parent, field, node, owners.get(parent) if isinstance(parent, ast.keyword) else None)
        for parent, field, node in syntax.places(tree)
        if isinstance(node, ast.expr) and node in within and _is_value(parent, field, node)
    ]
    values.sort(key=lambda value: (not _is_unusual(value), abs(value.node.lineno - (outcome.line or 0))))
    match dependence.statement_at(tree, outcome.line or 0):
        case ast.Expr(ast.Call() as call) | ast.Assign(_, ast.Call() as call) as statement if values:
            values.append(OmittedArgument(tree, statement, "value", call, None))
    return values


def _is_value(parent: ast.AST, field: str, node: ast.expr) -> bool:
    if isinstance(parent, ast.UnaryOp | ast.JoinedStr | ast.Expr) or isinstance(node, ast.Starred):
        return False
    return field == "args" or isinstance(parent, ast.keyword) or isinstance(node, ast.List) or _is_plain(node)


def _is_plain(node: ast.expr) -> bool:
    is_empty = isinstance(node, ast.List | ast.Tuple | ast.Dict) and not _literal(node)
    is_signed = isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)
    return isinstance(node, ast.Constant) or is_empty or is_signed


def _is_leaf(node: ast.expr) -> bool:
    return not isinstance(node, ast.Call | ast.List | ast.Tuple) or last_name(getattr(node, "func", node)) == "float"


def _is_unusual(value: Value) -> bool:
    if (number := value.number) is not None:
        return not 0 < number < 100
    literal = _literal(value.node)
    is_extreme = re.search(r"(?i)\b(?:min|max|maxsize|nan|inf)\b", ast.unparse(value.node)) and _is_leaf(value.node)
    return not literal or bool(is_extreme)


def _steering(tree: ast.Module) -> set[ast.AST]:
    """Whatever decides which statements run, and how often, with the assignments that it reads."""
    tops: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
            tops.append(node.test)
        elif isinstance(node, ast.comprehension):
            tops += node.ifs
        elif isinstance(node, ast.Call) and _NOT_INPUTS.fullmatch(last_name(node.func)):
            is_print = last_name(node.func) == "print"
            tops += [each for each in (*node.args, *node.keywords) if not is_print or isinstance(each, ast.Constant)]
    assignments = [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AugAssign)]
    while read := [each for each in assignments if syntax.bound(each) & syntax.used(*tops) and each not in tops]:
        tops += read
    return {node for top in tops for node in ast.walk(top)}


def _literal(node: ast.expr) -> object:
    """Ellipsis if it is no literal."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return ...


def _uniform_lists(node: ast.List) -> list[str]:
    """A short list with one of its items in every place, which shows whether it is another item that matters."""
    items = list(map(ast.unparse, node.elts))
    kinds = list(dict.fromkeys(items)) if len(items) <= _MAX_ITEMS else []
    return [f"[{', '.join([item] * len(items))}]" for item in kinds] if len(kinds) > 1 else []


def _plainer_texts(value: str | bytes) -> Iterator[str | bytes]:
    text = value if isinstance(value, str) else value.decode("latin-1")
    return (each if isinstance(value, str) else each.encode("latin-1") for each in plainer_texts(text))


def counting_visits(text: str, line: int) -> str:
    """The script, made to report how often it starts the statement at `line`, ends it, and ends each call in it."""
    tree = syntax.parse(text)
    statement = dependence.statement_at(tree, line)
    assert statement
    head = {node for top in dependence.head_of(statement) for node in ast.walk(top)}
    places = list(syntax.places(tree))
    calls = [place for place in places if isinstance(place[2], ast.Call) and place[2] in head]
    for number, (parent, field, call) in enumerate(calls, 2):
        assert isinstance(call, ast.Call)
        counted = ast.Call(ast.Name("_visited", ast.Load()), [ast.Constant(number), call], [])
        setattr(*syntax.in_place_of(parent, field, call, counted))
    parent, field, _ = next(place for place in places if place[2] is statement)
    start, end = (syntax.parse(f"_visited({number})").body[0] for number in (0, 1))
    # What follows a `return` never runs, so there the calls alone tell whether it got through.
    around = (start, end, statement) if isinstance(statement, ast.Return) else (start, statement, end)
    setattr(*syntax.in_place_of(parent, field, statement, *around))
    futures = sum(isinstance(each, ast.ImportFrom) and each.module == "__future__" for each in tree.body)
    place = futures + bool(futures and ast.get_docstring(tree))
    tree.body[place:place] = syntax.parse(_COUNTER.replace("SIZE", str(len(calls) + 2))).body
    return syntax.text_of(tree)
