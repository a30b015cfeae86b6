"""What a reduction and a diagnosis read in the text of a Java or Scala case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from bindprobe.model.outcome import Outcome
from bindprobe.running.edits.reader import ScriptReader, Slice, Value
from bindprobe.running.jvm.edits import closing, dependence, omission, randomness, variations
from bindprobe.running.jvm.edits.grammar import BY_LANGUAGE
from bindprobe.running.jvm.edits.syntax import Source, parse


class JvmReader(ScriptReader):
    def __init__(self, language: str) -> None:
        self.grammar = BY_LANGUAGE[language]

    def _parse(self, text: str) -> Source:
        return parse(text, self.grammar)

    def uses_threads(self, text: str) -> bool:
        return dependence.uses_threads(self._parse(text))

    def statement_at(self, text: str, line: int | None) -> list[str]:
        source = self._parse(text)
        item = source.item_at(line)
        return [node.text for node in source.head_of(item) if not node.children] if item else []

    def terms_of(self, text: str) -> Counter[str]:
        source = self._parse(text)
        return dependence.terms_of(source, source.nodes)

    def slice_of(self, outcome: Outcome) -> Slice:
        assert outcome.script
        return dependence.slice_of(self._parse(outcome.script.text), outcome)[0]

    def is_unseeded(self, text: str) -> bool:
        return bool(randomness.unseeded_count(text))

    def seeded(self, text: str, functions: Sequence[str], seed: int) -> str:
        return randomness.seeded(text, seed)

    def drops_a_release(self, before: str, after: str) -> bool:
        return closing.drops_a_release(self._parse(before), self._parse(after))

    def values_behind(self, outcome: Outcome) -> Sequence[Value]:
        assert outcome.script
        source = self._parse(outcome.script.text)
        return variations.values_behind(source, outcome) if source.is_java else []

    def counting_visits(self, text: str, line: int) -> str:
        return variations.counting_visits(self._parse(text), line)

    def without_statement(self, text: str, line: int) -> str | None:
        return omission.without_statement(self._parse(text), line)

    def catching(self, text: str, error: Outcome) -> str | None:
        return omission.catching(self._parse(text), error)
