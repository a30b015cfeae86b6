"""What a reduction and a diagnosis read in the text of a Python script."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from bindprobe.model.outcome import Outcome
from bindprobe.running.edits.reader import ScriptReader, Slice, Value
from bindprobe.running.python.edits import dependence, imports, randomness, syntax, variations


class PythonReader(ScriptReader):
    has_hash_seed = True

    def uses_threads(self, text: str) -> bool:
        return _uses_threads(text)

    def statement_at(self, text: str, line: int | None) -> list[str]:
        statement = dependence.statement_at(syntax.parse(text), line)
        return [ast.dump(node) for node in dependence.head_of(statement)] if statement else []

    def terms_of(self, text: str) -> Counter[str]:
        return dependence.terms_of(syntax.parse(text))

    def slice_of(self, outcome: Outcome) -> Slice:
        assert outcome.script
        return dependence.slice_of(syntax.parse(outcome.script.text), outcome)

    def is_unseeded(self, text: str) -> bool:
        return bool(randomness.unseeded(syntax.parse(text)))

    def seeded(self, text: str, functions: Sequence[str], seed: int) -> str:
        return randomness.seeded(text, functions, seed)

    def packages_to_seed(self, text: str) -> list[str]:
        packages = {imports.package_of(name) for name in imports.aliases(syntax.parse(text)).values()}
        return sorted(name for name in packages if name == "random" or not imports.is_standard(name))

    def seed_count(self, text: str) -> int:
        return _seed_count(text)

    def values_behind(self, outcome: Outcome) -> Sequence[Value]:
        return variations.values_behind(outcome)

    def counting_visits(self, text: str, line: int) -> str:
        return variations.counting_visits(text, line)


@lru_cache(maxsize=16)
def _seed_count(text: str) -> int:
    return randomness.seed_count(syntax.parse(text)) if "seed" in text else 0


@lru_cache(maxsize=2)
def _uses_threads(text: str) -> bool:
    return imports.uses_threads(syntax.parse(text))
