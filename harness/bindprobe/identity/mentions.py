"""The names that a paste shares with a reproducer. They suggest a bug where the log's own evidence is too thin."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bindprobe.files import decoded, read_bytes
from bindprobe.model.errors import UsageError
from bindprobe.reproducers.manifest import MAX_BYTES, Reproducer

_WORD = re.compile(r"(?<![\w.])\d+(?:\.\d+){2,}|[^\W\d]\w+")
_COMPOUND = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]|[a-z]_[a-z]")
_COMMENT = re.compile(r'(?s:""".*?"""|/\*.*?\*/)|(?:#|//).*')
_USED = re.compile(r"(?<=\.)[A-Za-z]\w+|\b[A-Za-z]\w+(?=[(=]|\.[A-Za-z])")
_IN_TITLE = re.compile(r"(?<=[\w:,] )[A-Z][a-z]{3,}\b|\blib[a-z]\w{3,}")
_ORDINARY = frozenset({"library", "libraries", "Python", "Java", "Scala"})
_VERSION = re.compile(r"\d+(?:\.\d+){2,}")


@dataclass(frozen=True, slots=True)
class Names:
    """What a report of one bug is likely to mention."""

    subject: frozenset[str]
    """Those in the reproducer's title."""
    used: frozenset[str]
    """The compound names, such as `BucketSentenceIter`, that its script uses."""
    packages: frozenset[str]
    releases: frozenset[str]
    """Those that have the bug."""

    def __and__(self, words: frozenset[str]) -> Names:
        return Names(self.subject & words, self.used & words, self.packages & words, self.releases & words)

    @property
    def all(self) -> list[str]:
        """The most telling first."""
        parts = self.subject, self.used, self.packages, self.releases
        return list(dict.fromkeys(name for part in parts for name in sorted(part)))

    @property
    def is_telling(self) -> bool:
        """Whether so many shared names suggest the bug even with nothing else in common."""
        if not self.subject:
            return False
        return len(self.all) >= (3 if len(self.subject) + bool(self.releases) > 1 else 5)


def words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(" ".join(set(text.split()))))  # A log repeats most of its words.


def names_of(reproducers: Mapping[str, Reproducer]) -> dict[str, Names]:
    """A name that the scripts for unrelated packages use is the language's, and is left out."""
    packages = {name: _packages(reproducer) for name, reproducer in reproducers.items()}
    used = {name: _used_by(reproducer) for name, reproducer in reproducers.items()}
    users: dict[str, list[frozenset[str]]] = defaultdict(list)
    for name, words in used.items():
        for word in words if packages[name] else ():
            users[word].append(packages[name])
    general = {word for word, sets in users.items() if not frozenset.intersection(*sets)}
    return {
        name: Names(_subject(each.title) - packages[name], used[name] - general, packages[name], _releases(each))
        for name, each in reproducers.items()
    }


def _subject(title: str) -> frozenset[str]:
    compound = {word for word in words_in(title) if _COMPOUND.search(word)}
    return frozenset(compound.union(_IN_TITLE.findall(title)) - _ORDINARY)


def _used_by(reproducer: Reproducer) -> frozenset[str]:
    names: set[str] = set()
    for script in {expect.recipe.script for expect in reproducer.expectations}:
        with suppress(UsageError, OSError):
            if (reproducer.folder / script).is_file():
                code = _COMMENT.sub("", decoded(read_bytes(reproducer.folder / script, MAX_BYTES))[0])
                names.update(filter(_COMPOUND.search, _USED.findall(code)))
    return frozenset(names)


def _pins(reproducer: Reproducer, *, failing_only: bool) -> Sequence[str]:
    recipes = [each.recipe for each in reproducer.expectations if not (failing_only and each.fields["verdict"] == "ok")]
    return [pin for recipe in recipes for pin in (*recipe.requirements, *recipe.maven)]


def _packages(reproducer: Reproducer) -> frozenset[str]:
    """The first word of each requirement, or of each Maven artifact."""
    names = (pin.split(":")[1] if pin.count(":") > 1 else pin for pin in _pins(reproducer, failing_only=False))
    return frozenset(match[0] for name in names if (match := re.match(r"[A-Za-z][A-Za-z\d]+", name)))


def _releases(reproducer: Reproducer) -> frozenset[str]:
    return frozenset(version for pin in _pins(reproducer, failing_only=True) for version in _VERSION.findall(pin))
