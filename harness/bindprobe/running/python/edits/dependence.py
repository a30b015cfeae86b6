"""The backward slice of a failure: the statements that were running, and those that they depend on.

It is read from the text alone, so it is an estimate. A call whose result is dropped is taken to change the objects that
it names, and one whose result is kept to change nothing.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.edits import reader
from bindprobe.running.python.edits import imports, syntax
from bindprobe.running.python.edits.imports import last_name, root_name
from bindprobe.running.python.edits.syntax import Definition

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Variable = tuple[str, int]
"""A name, and how often it had been given a wholly new value."""

_PRINTS = frozenset({"print", "pprint", "debug", "info", "warning"})
_EXITS = frozenset({"exit", "_exit", "quit", "fail"})
_LOADS_A_LIBRARY = frozenset({"CDLL", "PyDLL", "LoadLibrary", "dlopen", "load_library", "import_module"})
_PLAIN_METHODS = frozenset(name for kind in (list, dict, set, str, bytes) for name in dir(kind))
_FILE_NAME = re.compile(r"[\w./-]*(?:/[\w.-]+|\w\.[A-Za-z]\w*)")
_SHAPES = (ast.operator, ast.unaryop, ast.cmpop, ast.boolop, ast.Subscript, ast.Starred, ast.IfExp, ast.comprehension)
_JUMPS = (ast.Break, ast.Continue, ast.Return)


@dataclass(frozen=True, slots=True)
class Slice(reader.Slice):
    nodes: tuple[ast.AST, ...]
    """Simple statements, definitions, and the heads of blocks."""


@dataclass(eq=False, slots=True)
class _Unit:
    statement: ast.stmt
    nodes: list[ast.AST]
    guards: tuple[_Unit, ...]
    """What decides whether it runs."""
    reads: set[_Variable] = field(default_factory=set)
    binds: set[_Variable] = field(default_factory=set)
    changes: set[_Variable] = field(default_factory=set)


def slice_of(tree: ast.Module, outcome: Outcome) -> Slice:
    """`tree` is the script that gave `outcome`."""
    return _Slicer(tree, outcome).slice()


def terms_of(tree: ast.Module) -> Counter[str]:
    """The terms of a whole script. No slice of it has more."""
    return Counter(_terms(tree, _own_names(tree)))


def statement_at(tree: ast.AST, line: int | None) -> ast.stmt | None:
    """The innermost statement that spans a line."""
    spanning = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and _spans(node, [line or 0])]
    return spanning[-1] if spanning else None


def head_of(statement: ast.AST) -> list[ast.AST]:
    """A simple statement whole, or a compound one without its blocks."""
    children = list(ast.iter_child_nodes(statement))
    own = [each for each in children if not isinstance(each, ast.stmt | ast.ExceptHandler | ast.match_case)]
    return [statement] if len(own) == len(children) else own


class _Slicer:
    def __init__(self, tree: ast.Module, outcome: Outcome) -> None:
        self._tree, self._outcome = tree, outcome
        self._aliases, self._own = imports.aliases(tree), _own_names(tree)
        path = outcome.script.path if outcome.script else None
        stacks = [each.frames for each in outcome.threads] or [outcome.frames]
        lines = [[frame.line for frame in reversed(stack) if frame.file == path] for stack in stacks]
        self._is_one_thread = sum(map(bool, lines)) <= 1
        running = (statement_at(tree, line) for line in dict.fromkeys(chain(*lines, [outcome.line])))
        self._running = [each for each in running if each]
        homes = (self._function_around(each) for each in self._running)
        self._entered = list(dict.fromkeys(each for each in homes if each))
        self._definitions = {node.name: node for node in ast.walk(tree) if isinstance(node, Definition)}
        self._modules = self._aliases.keys() | _assigned(tree, _is_library)
        self._numbers = _assigned(tree, _is_number)
        self._versions: Counter[str] = Counter()
        self._last_calls: dict[str, _Unit] = {}

    def slice(self) -> Slice:
        units = list(self._units(self._until_failure(self._tree.body), ()))
        for function in self._entered:
            units += self._units(self._until_failure(function.body), ())
        failing = statement_at(self._tree, self._outcome.line)
        is_own_verdict = failing is not None and (isinstance(failing, ast.Assert | ast.Raise) or _is_exit(failing))
        follows_flow = is_own_verdict or self._outcome.verdict in (Verdict.HANG, Verdict.OUT_OF_MEMORY)
        kept = _closure(units, [unit for unit in units if self._is_root(unit)], follows_flow=follows_flow)
        nodes = tuple(node for unit in units if unit in kept for node in unit.nodes)
        terms = Counter(term for node in nodes for term in _terms(node, self._own))
        return Slice(terms, frozenset(self._library_calls(nodes)), is_own_verdict, nodes)

    def _is_root(self, unit: _Unit) -> bool:
        statement, outcome = unit.statement, self._outcome
        if not self._running or statement in self._running:
            return True
        if isinstance(statement, Definition):
            # A test runner that only exits with a status does not say which of the script's functions failed.
            is_status = outcome.verdict is Verdict.ERROR and not outcome.exception
            has_runner = is_status and not any(map(_is_exit, self._running))
            return has_runner or (isinstance(statement, ast.ClassDef) and any(map(self._is_entered, statement.body)))
        is_in_failed_with = any(
            isinstance(guard.statement, ast.With) and guard.statement in self._running for guard in unit.guards
        )
        return is_in_failed_with or any(self._is_entered(self._definitions.get(name)) for name, _ in unit.reads)

    def _is_entered(self, node: ast.AST | None) -> bool:
        return node in self._entered

    def _function_around(self, statement: ast.stmt) -> _Function | None:
        functions = (node for node in ast.walk(self._tree) if isinstance(node, _Function) and node is not statement)
        return next((each for each in reversed(list(functions)) if _spans(each, [statement.lineno])), None)

    def _until_failure(self, block: list[ast.stmt]) -> list[ast.stmt]:
        """Another thread may be waiting for what comes later, so then all of it counts."""
        lines = [each.lineno for each in self._running]
        ends = [end for end, each in enumerate(block, 1) if _spans(each, lines) and not isinstance(each, Definition)]
        return block[: ends[-1]] if ends and self._is_one_thread else block

    def _units(self, block: Sequence[ast.stmt], guards: tuple[_Unit, ...]) -> Iterator[_Unit]:
        for statement in block:
            if isinstance(statement, ast.If) and "__name__" in syntax.used(statement.test):
                yield from self._units(self._until_failure(statement.body), guards)
                continue
            yield (head := self._unit(statement, guards))
            if isinstance(statement, Definition):
                continue
            body = list(self._units(getattr(statement, "body", []), (*guards, head)))
            yield from body
            deciding = (*guards, head, *(body if isinstance(statement, ast.Try) else ()))
            for branch in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
                yield from self._units(branch.body, deciding)
            yield from self._units(getattr(statement, "orelse", []), deciding)
            yield from self._units(getattr(statement, "finalbody", []), guards)

    def _unit(self, statement: ast.stmt, guards: tuple[_Unit, ...]) -> _Unit:
        if isinstance(statement, Definition):
            nodes: list[ast.AST] = head_of(statement) if self._is_entered(statement) else [statement]
            reads, binds, changes = syntax.used(*head_of(statement)), {statement.name}, set[str]()
        else:
            nodes = head_of(statement)
            reads, binds, changes = self._reads(nodes), syntax.bound(*nodes), self._changes(statement)
            for definition in self._reached(reads):
                local = syntax.bound(definition) - _globals(definition) - self._definitions.keys()
                inner = (each for each in ast.walk(definition) if isinstance(each, ast.stmt))
                reads |= self._reads([definition]) - local
                changes |= _globals(definition) | {name for each in inner for name in self._changes(each)} - local
        unit = _Unit(statement, nodes, guards, self._now(reads), changes=self._now(changes))
        if self._is_one_thread and not guards and isinstance(statement, ast.Assign | ast.For | ast.With):
            self._versions.update(binds)
        unit.binds = self._now(binds)
        self._note_setting(unit)
        return unit

    def _now(self, names: Iterable[str]) -> set[_Variable]:
        return {(name, self._versions[name]) for name in names}

    def _note_setting(self, unit: _Unit) -> None:
        """A library has state of its own. Of the calls of one function that may set it, the last is taken to count."""
        match unit.statement:
            case ast.Expr(ast.Call(function)) if root_name(function) in self._modules and _is_setting(function):
                module = self._now([root_name(function)])
                if (earlier := self._last_calls.get(name := ast.unparse(function))) is not None:
                    earlier.changes -= module
                unit.changes |= module
                self._last_calls[name] = unit

    def _reached(self, names: set[str]) -> set[Definition]:
        """The script's functions and classes that these names lead to, except those that are sliced in parts."""
        found: set[Definition] = set()
        while new := {self._definitions[name] for name in names & self._definitions.keys()} - {*found, *self._entered}:
            found |= new
            names = syntax.used(*new)
        return found

    def _reads(self, nodes: Sequence[ast.AST]) -> set[str]:
        """Names; a module's members, as `lib.open`; and the names of files, which statements share values through."""
        reads = syntax.used(*nodes)
        for node in (each for top in nodes for each in ast.walk(top)):
            match node:
                case ast.Attribute(ast.Name(module), member) if module in self._modules:
                    reads.add(f"{module}.{member}")
                case ast.Constant(str(text)) if len(text) < 300 and _FILE_NAME.fullmatch(text):
                    reads.add(repr(text))
                case ast.AugAssign(ast.Name(name)):
                    reads.add(name)
        return reads

    def _changes(self, statement: ast.stmt) -> set[str]:
        if isinstance(statement, ast.Assign | ast.AugAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            owners = {root_name(each) for each in targets if isinstance(each, ast.Attribute | ast.Subscript)}
            members = {name for name in self._reads(targets) if "." in name}
            return members | owners - self._modules
        if not isinstance(statement, ast.Expr | ast.With | ast.Delete) or _is_only_output(statement):
            return set()
        named = self._reads(head_of(statement)) - self._modules - self._numbers - self._definitions.keys()
        return {name for name in named if name in self._own or name.startswith("'")}

    def _library_calls(self, nodes: Iterable[ast.AST]) -> Iterator[str]:
        for call in (each for top in nodes for each in ast.walk(top) if isinstance(each, ast.Call)):
            name, imported = last_name(call.func), imports.full_name(call.func, self._aliases)
            if imported:
                is_library = not imports.is_standard(imported) or imported.startswith("ctypes.")
            elif isinstance(call.func, ast.Attribute):
                is_library = root_name(call.func) in self._modules or name not in _PLAIN_METHODS
            else:
                is_library = name not in self._own and not hasattr(builtins, name)
            if name and is_library and name not in self._definitions:
                yield name


def _closure(units: Sequence[_Unit], roots: Sequence[_Unit], *, follows_flow: bool) -> set[_Unit]:
    """With `follows_flow`, what led to the roots counts too, and not only the values that they use."""
    kept: set[_Unit] = set()
    needed: set[_Variable] = set()
    new = {*roots, *(guard for root in roots for guard in root.guards if follows_flow)}
    while new:
        kept |= new
        needed.update(*(unit.reads | unit.binds for unit in new))
        new = {unit for unit in units if unit not in kept and (unit.binds | unit.changes) & needed}
        for unit in units:
            is_jump = isinstance(unit.statement, _JUMPS) or _is_exit(unit.statement)
            if is_jump and unit.guards and (follows_flow or not kept.isdisjoint(unit.guards)):
                new.add(unit)
        new = {each for unit in new - kept for each in (unit, *unit.guards)} - kept
    return kept


def _terms(node: ast.AST, own: Collection[str]) -> Iterator[str]:
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
            return
        case ast.Call(function, arguments) if _is_print(function):
            children = [each for each in arguments if not isinstance(each, ast.Constant)]
        case ast.Call(ast.Name(name), arguments, keywords) if name in own:
            children = [*arguments, *(each.value for each in keywords)]
        case ast.Call(_, arguments, keywords):
            yield f"call of {len(arguments)} with {[each.arg for each in keywords]}"
        case ast.FunctionDef():
            yield from (type(each).__name__ for each in ast.walk(node) if isinstance(each, ast.Assign | ast.Return))
        case ast.Constant(value):
            yield repr(value)
        case ast.Attribute(_, name):
            yield f".{name}"
        case ast.Name(name) if name not in own:
            yield name
        case ast.List(members) | ast.Tuple(members) | ast.Set(members) | ast.Dict(_, members):
            yield f"{type(node).__name__} of {len(members)}"
        case _ if isinstance(node, (*_SHAPES, ast.Break, ast.Continue, ast.Delete)):
            yield type(node).__name__
    for child in children:
        yield from _terms(child, own)


def _own_names(tree: ast.Module) -> set[str]:
    return syntax.bound(tree) - imports.aliases(tree).keys()


def _assigned(tree: ast.Module, accepts: Callable[[ast.expr], bool]) -> set[str]:
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign) and accepts(node.value))
    return {target.id for node in assignments for target in node.targets if isinstance(target, ast.Name)}


def _is_library(value: ast.expr) -> bool:
    return isinstance(value, ast.Call) and last_name(value.func) in _LOADS_A_LIBRARY


def _is_number(value: ast.expr) -> bool:
    return isinstance(value, ast.Constant) and isinstance(value.value, int | float)


def _is_print(function: ast.expr) -> bool:
    return last_name(function) in _PRINTS


def _is_setting(function: ast.expr) -> bool:
    """Whether a seed is needed is found by running the script."""
    return not (_is_print(function) or last_name(function).endswith("seed"))


def _is_only_output(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call) and _is_print(call.func)


def _is_exit(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(function)):
            return last_name(function) in _EXITS
    return False


def _globals(definition: ast.AST) -> set[str]:
    declarations = (node for node in ast.walk(definition) if isinstance(node, ast.Global | ast.Nonlocal))
    return {name for node in declarations for name in node.names}


def _spans(statement: ast.stmt, lines: Iterable[int]) -> bool:
    first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
    return any(first <= line <= (statement.end_lineno or 0) for line in lines)
