"""A user's working scripts, as programs for the fuzzer to build on."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bindprobe.fuzzing.target.steps import Step
from bindprobe.model.errors import UsageError
from bindprobe.running.launching import read_script
from bindprobe.running.python.edits import syntax

_LONGEST_LITERAL = 2000
_MARK = "__bindprobe_variable__"

SeedProgram = tuple[int, list[tuple[Any, ...]]]
"""How many variables it has, and its steps."""


@dataclass(slots=True)
class Examples:
    imports: list[str] = field(default_factory=list)
    programs: list[SeedProgram] = field(default_factory=list)
    from_user: int = 0
    """How many of the programs, at the front, are the user's own examples, whose errors are reported."""
    literals: list[str] = field(default_factory=list)
    samples: list[bytes] = field(default_factory=list)


def read_examples(paths: Sequence[Path]) -> Examples:
    examples = Examples(from_user=len(paths))
    for path in paths:
        try:
            tree = syntax.parse(read_script(path)[1])
        except (SyntaxError, RecursionError) as error:
            raise UsageError(f"{path} is not valid Python: {error}.") from error
        imports = [each for each in tree.body if isinstance(each, syntax.Import)]
        body = opened([each for each in tree.body if each not in imports])
        own = [{each.name} if isinstance(each, syntax.Definition) else syntax.bound(each) for each in body]
        inner_imports = syntax.bound(*(node for node in ast.walk(tree) if isinstance(node, syntax.Import)))
        names = sorted(set[str]().union(*own) - inner_imports)
        variables = {name: number for number, name in enumerate(names, 1)}
        examples.imports += map(ast.unparse, imports)
        examples.programs.append((len(variables), [tuple(step_of(each, variables.get)) for each in body]))
        texts = (
            ascii(node.value)
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
        )
        examples.literals += [text for text in texts if len(text) <= _LONGEST_LITERAL]
    return examples


def opened(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Without `if __name__ == ...`, and with what a `with` opens left open."""
    flat: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, ast.If) and "__name__" in syntax.used(statement.test):
            flat += opened(statement.body)
        elif isinstance(statement, ast.With) and all(item.optional_vars for item in statement.items):
            for item in statement.items:
                flat += syntax.parse(
                    f"{ast.unparse(item.optional_vars or item)} = ({ast.unparse(item.context_expr)}).__enter__()"
                ).body
            flat += opened(statement.body)
        else:
            flat.append(statement)
    return flat


def step_of(statement: ast.stmt, variable: Callable[[str], int | None]) -> Step:
    """`variable` gives the number of each name that is a variable of the program. The statement is used up."""

    def marked(name: str) -> str:
        return f"{_MARK}{variable(name)}{_MARK}" if variable(name) else name

    node: ast.AST = statement
    result = None
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1 and isinstance(statement.targets[0], ast.Name):
        result = variable(statement.targets[0].id)
        node = statement.value if result else statement
    elif isinstance(statement, syntax.Definition):
        statement.name = marked(statement.name)
    parameters = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and not (isinstance(node, syntax.Definition) and each.id in parameters):
            each.id = marked(each.id)
    pieces = ast.unparse(node).split(_MARK)
    step = Step(tuple(int(piece) if place % 2 else piece for place, piece in enumerate(pieces) if piece), result)
    if result and isinstance(node, ast.Call) and not (node.args or node.keywords or step.variables):
        return step._replace(member=ast.unparse(node.func), role="construct")  # It may be a class.
    return step
