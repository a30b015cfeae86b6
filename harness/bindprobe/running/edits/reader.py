"""What a reduction and a diagnosis need to read in a script's text, in any language."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bindprobe.model.outcome import Outcome

VISITS_MARK = "bindprobe visits:"


@dataclass(frozen=True, slots=True)
class Slice:
    """The statements that were running when a script failed, and those that they depend on."""

    terms: Counter[str]
    """Its literals, operators and outside names. Renaming, inlining and flattening leave these as they are."""
    library_calls: frozenset[str]
    """The functions and methods that it calls, other than the language's own and the script's."""
    is_own_verdict: bool
    """True if the script itself declared the failure, as with an assertion, an exception or an exit."""


@dataclass(frozen=True, slots=True)
class Variation:
    """A script that differs from a failing one in a single value."""

    text: str
    line: int
    old: str
    new: str | None
    """None if an argument was left out."""
    added_lines: int = 0
    is_last_resort: bool = False
    """True if any other variation that passes would say more."""


class Value(ABC):
    """A literal or an argument that the failing statement depends on."""

    __slots__ = ()

    @property
    @abstractmethod
    def number(self) -> int | float | None: ...

    @abstractmethod
    def variations(self) -> Iterator[Variation]:
        """The nearest first."""

    @abstractmethod
    def replaced_by(self, code: str) -> Variation: ...


class ScriptReader(ABC):
    has_hash_seed = False
    """Whether the order of a set depends on a seed that each process draws."""

    @abstractmethod
    def uses_threads(self, text: str) -> bool:
        """Or processes."""

    @abstractmethod
    def statement_at(self, text: str, line: int | None) -> list[str]:
        """Equal for the same statement, however it is laid out."""

    @abstractmethod
    def terms_of(self, text: str) -> Counter[str]:
        """The terms of a whole script. No slice of it has more."""

    @abstractmethod
    def slice_of(self, outcome: Outcome) -> Slice: ...

    @abstractmethod
    def is_unseeded(self, text: str) -> bool:
        """Whether it draws random numbers without a seed."""

    @abstractmethod
    def seeded(self, text: str, functions: Sequence[str], seed: int) -> str:
        """With a seed wherever it left one out, and with a call of each of these functions that it lacks."""

    def packages_to_seed(self, text: str) -> list[str]:
        """Those that it imports, and that may have a global generator."""
        return []

    def seed_count(self, text: str) -> int:
        """How many global generators it seeds."""
        return 0

    def drops_a_release(self, before: str, after: str) -> bool:
        """Whether `after` leaves an object open that `before` closed, where nothing else would close it."""
        return False

    @abstractmethod
    def values_behind(self, outcome: Outcome) -> Sequence[Value]:
        """Those that look unusual first. There are none unless a call of a library failed, on its own judgement."""

    @abstractmethod
    def counting_visits(self, text: str, line: int) -> str:
        """The script, made to report what `visits` reads."""


def visits(outcome: Outcome) -> list[int]:
    """How often a statement started and ended, then how often each call in it ended. Large counts are rounded."""
    reports = re.findall(rf"^{VISITS_MARK} ([\d ]+)$", outcome.stderr or "", re.MULTILINE)
    return list(map(int, reports[-1].split())) if reports else []


def neighbours(number: int | float) -> Iterator[int | float]:
    """Never zero, which often passes only because it leaves nothing to do."""
    near: list[int | float] = [number + 1, number - 1] if number <= 0 else [number - 1, number + 1]
    if math.isfinite(number):
        near += [number // by if isinstance(number, int) else number / by for by in (2, 10, 1000)]
    near += [type(number)(1), type(number)(2), number * 2, number * 16]
    return (each for each in near if each not in (0, number))


def plainer_texts(text: str) -> Iterator[str]:
    others = (re.sub(r"[^ -~]", "a", text), text[:-1], f"{text}a", text[: len(text) // 2], "a")
    return (each for each in others if each and each != text)
