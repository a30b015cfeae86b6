"""A Python script for the reducer, and the order in which edits are tried on it."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import lru_cache, partial

from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome
from bindprobe.running.edits.tree import Edit, Pass, SyntaxTree
from bindprobe.running.python.edits import expressions, inlining, randomness, statements, syntax
from bindprobe.shortening import around

PASSES = (
    statements.dead_names,
    statements.with_dependents,
    statements.deletions,
    statements.unwrappings,
    inlining.functions,
    statements.hoistings,
    statements.deletions,
    expressions.stored_literals,
    expressions.parts,
    statements.deletions,
    expressions.operands,
    inlining.names,
    expressions.constants,
    statements.deletions,
    expressions.literals,
)
_BUILT_INS_THAT_EDITS_ADD = {"next", "iter"}


class PythonTree(SyntaxTree):
    def __init__(self, source: bytes | str, name: str) -> None:
        try:
            self._module = syntax.parse(source)
            self.text()  # A tree can parse, and still be too deep to write.
        except SyntaxError as error:
            line = around((error.text or "").rstrip(), error.offset or 0, 100)
            problem = f"line {error.lineno}, `{line.strip()}`: {error.msg}"
            advice = "Remove any pasted prompts and output or, for newer syntax, run bindprobe on a newer Python."
            raise UsageError(f"{name} is not valid Python, at {problem}. {advice}") from error
        except (RecursionError, MemoryError) as error:
            raise UsageError(f"{name} is nested too deeply to be reduced.") from error
        self._may_be_unbound = syntax.unbound(self._module) | _BUILT_INS_THAT_EDITS_ADD

    def text(self) -> str:
        return syntax.text_of(self._module)

    def setup(self) -> str:
        """The script's imports, wherever they stand. One that fails does not stop the others."""
        imports = [
            ast.unparse(node)
            for node in ast.walk(self._module)
            if isinstance(node, syntax.Import) and getattr(node, "module", "") != "__future__"
        ]
        return "".join(f"try: {line}\nexcept Exception: pass\n" for line in dict.fromkeys(imports))

    def first_pass(self, outcome: Outcome) -> Pass:
        path = outcome.script.path if outcome.script else None
        lines = {outcome.line, outcome.allocated_line, outcome.freed_line}
        lines |= {frame.line for frame in outcome.frames if frame.file == path}
        running = {node for node in ast.walk(self._module) if isinstance(node, ast.stmt) and node.lineno in lines}
        return partial(statements.slices, self._module, running)

    def passes(self) -> Sequence[Pass]:
        return [partial(edits, self._module) for edits in PASSES]

    def text_with(self, edit: Edit) -> str | None:
        undoing = edit.apply()
        try:
            return self.text() if syntax.unbound(self._module) <= self._may_be_unbound else None
        except (ValueError, RecursionError, IndexError):  # a tree that no text parses to
            return None
        finally:
            undoing.apply()

    def can_replace(self, before: str, after: str) -> bool:
        return syntax.compiles(after) and not _loses_import(before, after) and not _loses_seed(before, after)


def _loses_seed(before: str, after: str) -> bool:
    return "rand" in after and not _unseeded(after) <= _unseeded(before)


@lru_cache(maxsize=2)
def _unseeded(text: str) -> set[str]:
    return randomness.unseeded(syntax.parse(text))


def _loses_import(before: str, after: str) -> bool:
    """`import a.b` is done already in a fork server, where `a.b` would go on working without it."""
    gone = {line.strip() for line in before.split("\n")} - {line.strip() for line in after.split("\n")}
    imports = [line.removeprefix("import ") for line in gone if line.startswith("import ")]
    submodules = [name for names in imports for name in names.split(", ") if "." in name]
    return any(f"{module}." in after and f"import {module}" not in after for module in submodules)
