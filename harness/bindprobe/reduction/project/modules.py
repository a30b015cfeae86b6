"""The user's own modules in a bundle: what each is called, and what the names in each of its scopes stand for."""

from __future__ import annotations

import ast
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from bindprobe.running.opened import is_library
from bindprobe.running.python.edits import syntax

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(eq=False, slots=True)
class Module:
    name: str
    file: str | None
    """None for the script, and for a package that has no `__init__.py`."""
    tree: ast.Module = field(default_factory=lambda: ast.Module([], []))
    is_package: bool = False
    is_compiled: bool = False

    @property
    def package(self) -> str:
        return self.name if self.is_package else self.name.rpartition(".")[0]

    def absolute(self, node: ast.ImportFrom) -> str:
        """The module that one of this module's imports takes its names from."""
        above = self.package.rsplit(".", node.level - 1)[0] if node.level else ""
        return ".".join(filter(None, [above, node.module]))


def importable_names(file: str, files: Collection[str]) -> Iterator[str]:
    """The names under which a file may have been imported, from the top of the copy or from a folder in it."""
    path = PurePosixPath(file)
    parts = [*path.parent.parts, path.name.partition(".")[0]]
    parts = parts[:-1] if parts[-1] == "__init__" else parts
    for start in range(len(parts)):
        is_in_package = "/".join([*parts[:start], "__init__.py"]) in files and start > 0
        is_standard = parts[start] in sys.stdlib_module_names and start > 0
        if not (is_in_package or is_standard) and all(map(str.isidentifier, parts[start:])):
            yield ".".join(parts[start:])


def modules_in(files: dict[str, bytes]) -> dict[str, Module]:
    """By every name that each may have. Raises SyntaxError."""
    found: dict[str, Module] = {}
    for file in sorted(files, key=lambda file: file.count("/")):
        if file.endswith(".py") or is_library(file):
            for name in importable_names(file, files):
                if name not in found:
                    tree = syntax.parse(files[file]) if file.endswith(".py") else ast.Module([], [])
                    found[name] = Module(name, file, tree, file.endswith("__init__.py"), is_library(file))
    for name in list(found):
        while name := name.rpartition(".")[0]:
            found.setdefault(name, Module(name, None, is_package=True))
    return found


def in_scope(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all in them, except what belongs to the scope of a function, a class or a comprehension."""
    for node in nodes:
        yield node
        if isinstance(node, Comprehension):
            yield from (each.target for each in ast.walk(node) if isinstance(each, ast.NamedExpr))
        elif not isinstance(node, Function | ast.ClassDef):
            yield from in_scope(list(ast.iter_child_nodes(node)))


def times_bound(nodes: Sequence[ast.AST]) -> Counter[str]:
    """How often each name is bound in a scope. Imports of one package, such as `import a.b, a.c`, count as one."""
    inside = list(in_scope(nodes))
    plain = [node for each in inside if isinstance(each, ast.Import) for node in each.names if not node.asname]
    return Counter(syntax.bindings(node for node in inside if node not in plain)) + Counter(syntax.bound(*plain))


def declared_global(nodes: Iterator[ast.AST]) -> set[str]:
    return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
