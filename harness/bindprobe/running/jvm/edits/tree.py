"""A Java or Scala case for the reducer, and the order in which rewrites are tried on it.

Most candidates that are wrong do not compile, which a warm compiler says in far less time than a run takes. So the
rewrites know no types, and guess.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome
from bindprobe.running.edits.tree import Edit, Pass, SyntaxTree
from bindprobe.running.jvm.edits import (
    dependence,
    expressions,
    layout,
    methods,
    randomness,
    scala_unwrapping,
    unwrapping,
    variables,
)
from bindprobe.running.jvm.edits.grammar import Grammar
from bindprobe.running.jvm.edits.removal import Remover
from bindprobe.running.jvm.edits.syntax import Node, Rewrite, Source, parse

Rewrites = Callable[[Source], Iterator[Rewrite]]


class JvmTree(SyntaxTree):
    def __init__(self, text: str, name: str, grammar: Grammar) -> None:
        self._grammar = grammar
        self._errors = (source := parse(text, grammar)).errors
        if source.root.kind == "ERROR":
            raise UsageError(f"{name} cannot be parsed. Check that it compiles, with `bindprobe run`.")
        self.make_text: Callable[[], str | None] = cache(partial(layout.laid_out, source))
        """The one field that edits change."""
        self._running: set[str] = set()

    def text(self) -> str:
        text = self.make_text()
        assert text is not None
        return text

    def setup(self) -> None:
        """A JVM cannot fork, and one that has run a case is no longer fresh. What stays warm is the compiler."""

    def first_pass(self, outcome: Outcome) -> Pass:
        start = self._source()
        running = dependence.running_items(start, outcome, outcome.allocated_line, outcome.freed_line)
        self._running = {each.label for item in running for each in (item, *item.ancestors()) if start.is_item(each)}

        def guesses(source: Source) -> Iterator[Rewrite]:
            labels = {each.label for each in running}
            same: list[Node] = running if source is start else [each for each in source.items if each.label in labels]
            yield from Remover(source, self._running).slices(same)
            if source.is_java:
                yield from expressions.plainer_declarations(source)

        return partial(self._edits, guesses)

    def passes(self) -> Sequence[Pass]:
        def unused(source: Source) -> Iterator[Rewrite]:
            return Remover(source, self._running).unused()

        def deletions(source: Source) -> Iterator[Rewrite]:
            return Remover(source, self._running).deletions()

        java: Sequence[Rewrites] = (
            unused,
            methods.inlined_methods,
            unwrapping.unwrappings,
            deletions,
            methods.dissolved_classes,
            variables.localised_variables,
            unwrapping.inner_calls,
            expressions.constants,
            unused,
            variables.inlined_variables,
            expressions.simpler_expressions,
            expressions.fewer_parameters,
            expressions.smaller_literals,
            unwrapping.without_braces,
            variables.plain_names,
            expressions.plainer_declarations,
        )
        scala = (unused, scala_unwrapping.inlined_methods, scala_unwrapping.unwrappings, deletions, unused)
        return [partial(self._edits, each) for each in (java if self._source().is_java else scala)]

    def text_with(self, edit: Edit) -> str | None:
        text: str | None = edit.changes[0][2]()
        return text

    def can_replace(self, before: str, after: str) -> bool:
        return randomness.unseeded_count(after) <= randomness.unseeded_count(before)

    def _source(self) -> Source:
        return parse(self.text(), self._grammar)

    def _edits(self, rewrites: Rewrites) -> Iterator[Edit]:
        source = self._source()
        seen: Counter[object] = Counter()  # Two statements may read the same.
        for rewrite in rewrites(source):
            seen[rewrite.key] += 1
            change = (self, "make_text", cache(partial(self._finished, source, rewrite)))
            yield Edit((*rewrite.key, seen[rewrite.key]), (change,), rewrite.flattens, rewrite.changes_values)

    def _finished(self, before: Source, rewrite: Rewrite) -> str | None:
        if (text := rewrite.text()) == before.text:
            return None
        source = parse(text, self._grammar)
        return layout.laid_out(source) if source.errors <= self._errors else None
