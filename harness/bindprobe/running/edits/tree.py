"""A parsed script, as the reducer sees it in any language."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bindprobe.model.outcome import Outcome

Change = tuple[object, str, Any]
"""A node of the tree, one of its fields, and the new value."""


@dataclass(frozen=True, slots=True)
class Edit:
    key: tuple[object, ...]
    """Equal for the same idea, whatever has changed around it since, so that a refused edit is not tried again."""
    changes: tuple[Change, ...]
    flattens: bool = False
    """True if the edit takes code out of a block, which is worth having even if the script gets no shorter."""
    changes_values: bool = False
    """True if what is left of the script may compute something else, though it takes its inputs from the same lines."""

    def apply(self) -> Edit:
        """Returns the edit that undoes it."""
        undoing = [(node, field, getattr(node, field)) for node, field, _ in reversed(self.changes)]
        for node, field, value in self.changes:
            setattr(node, field, value)
        return Edit((), tuple(undoing))


Pass = Callable[[], Iterator[Edit]]
"""Proposes edits of one kind, for the tree as it is when it is called."""


class SyntaxTree(ABC):
    @abstractmethod
    def text(self) -> str:
        """The script as it now is, in a standard layout."""

    @abstractmethod
    def setup(self) -> str | None:
        """What quick runs of this script can share, such as its imports. None if each needs a fresh process."""

    @abstractmethod
    def first_pass(self, outcome: Outcome) -> Pass:
        """Bold guesses, from the lines that were running when this script failed."""

    @abstractmethod
    def passes(self) -> Sequence[Pass]:
        """One round of passes, in order. Rounds are repeated until one gains nothing."""

    @abstractmethod
    def text_with(self, edit: Edit) -> str | None:
        """The text that an edit would give, or None if that is sure to be broken. The tree is left as it was."""

    @abstractmethod
    def can_replace(self, before: str, after: str) -> bool:
        """A slower test, made just before a run: whether `after` compiles, and a quick run of it can be trusted."""
