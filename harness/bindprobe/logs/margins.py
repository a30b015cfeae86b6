"""Learns what a logger or a launcher put before each line, and which of several processes a line is from.

A margin is the fields before a report's first words that the lines around it start with too. Their numbers may change
from line to line. A number that changes and comes back, as in `0: `, `1: `, `0: `, tells processes apart.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

MAX_WIDTH = 300
MAX_RANKS = 1000
_MAX_FIELDS = 24
_NEIGHBOURS = 60
# A plain word may be the program's own, so more lines must start with it.
_LINES_FOR_A_WORD = 3

_GROUP = r"\[[^\[\]]*\]|\([^()]*\)|<[^<>]*>|\{[^{}]*\}"
_DIFF_MARK = r"^[-+](?![-+ ])"  # No space sets it off from the line.
_FIELD = re.compile(rf"{_DIFF_MARK}|(?:{_GROUP}|\S)+?(?: |(?<=[:|>\]])(?=[^\s:<>|,])(?<!\w:(?=\d)))")
_PROGRAMS_OWN = re.compile(r"[*#@] |\[bt\]|\S*(?:Error|Exception): ")
_LEVEL = r"(?:(?i:trace|debug|info|notice|warn(?:ing)?|error|severe|critical|fatal)|[VDIWEFA])\b"
_ID = r"[0-9a-f]{8,}(?:-[0-9a-f]{4,}\b)*\b"
_TOKEN = re.compile(
    rf"(?P<id>\b(?=[a-f]*\d)(?=\d*[a-f]){_ID}) |"
    r"""(?P<clock>\ ?(?:\d{4}[-/]\d\d[-/]\d\d | (?<![\d.])\d\d[-/]\d\d(?:[-/]\d\d)?(?=\ |$)
          | (?<![\d.])\d\d?:\d\d(?::\d\d)?(?:[.,:]\d+)?(?!\d) | (?<![\d.])\d+\.\d+(?![\d.]) | \d{9,} | \d+(?=m?s\b|%))
          | \.(?:py|c|cc|cpp|h|go|rs|java|scala|js):\d+)
      | (?P<stream>(?i:std(?:out|err))|(?<=\d)[OE]\b|\b(?:out|err)\b) | (?P<number>\ ?\d+)"""
    rf"| (?P<level>\b{_LEVEL}) | .",
    re.VERBOSE,
)
_NAME = re.compile(rf"{_GROUP}|[\w./-]*\w|.")
_ENDS_A_LABEL = re.compile(r"(?:[|\])}>]:?|^[:-])$")


class _Field(NamedTuple):
    pattern: re.Pattern[str]
    """Matches the field whatever its numbers, and captures those that are no clock's."""
    any_name: re.Pattern[str]
    """Matches it whatever its words too."""
    words: str
    """Without what one process may change: numbers, levels and streams."""
    is_label: bool
    """Whether it is set off plainly enough that a line with other words in its place is another process's."""
    is_word: bool


class Source(NamedTuple):
    """What a margin says of who wrote its lines: the words of each field, and its numbers where they stay the same."""

    words: tuple[str, ...] = ()
    numbers: tuple[str | None, ...] = ()

    def is_other_rank(self, other: Source) -> bool:
        """Whether both are numbered alike, with different numbers."""
        if self.words[: len(other.words)] != other.words[: len(self.words)]:
            return False
        return any(
            ours and theirs and ours != theirs for ours, theirs in zip(self.numbers, other.numbers, strict=False)
        )

    def is_other_name(self, other: Source) -> bool:
        names = zip(self.words, other.words, strict=False)
        return any(ours != theirs for ours, theirs in names if ours.strip("#") and theirs.strip("#"))


@dataclass(frozen=True, slots=True)
class Margin:
    fields: Sequence[_Field]
    ranks: Sequence[Mapping[int, str]]
    """For each field, the groups of its pattern that tell processes apart, with this process's values."""
    source: Source

    def removed_from(self, line: str) -> str | None:
        """The line without as much of the margin as it has. None if it is another process's."""
        position = 0
        for depth, field in enumerate(self.fields):
            if not (match := field.pattern.match(line, position)):
                return None if _has_other_label(line, position, self.fields[depth:]) else line[position:]
            for group, value in self.ranks[depth].items():
                if match[group] != value:
                    return None
            position = match.end()
        # A launcher may tag each piece of a line that it was given in several.
        tag = line[: line.find(":") + 1]
        return line[position:].replace(tag, "") if tag.endswith(">:") and len(tag) <= position else line[position:]


def cuts(line: str) -> Iterator[int]:
    """The places at which a margin could end, from the left."""
    position = 0
    for _ in range(_MAX_FIELDS):
        if not (field := _FIELD.match(line, position, MAX_WIDTH)) or _PROGRAMS_OWN.match(field[0]):
            return
        position = field.end()
        yield position


class Margins:
    """Learns the margins of one log."""

    def __init__(self, around: Callable[[int], tuple[list[str], list[str]]]) -> None:
        """`around` gives so many lines before the one in hand and after it, in order."""
        self._around = around
        self._ranks: set[tuple[re.Pattern[str], int]] = set()
        self._seen_widely: set[re.Pattern[str]] = set()

    def of(self, line: str, ends: Sequence[int]) -> Margin | None:
        """The margin of `line`, which stops at one of `ends`."""
        fields = [_field(line[start:end].rstrip(), not start) for start, end in zip([0, *ends], ends, strict=False)]
        if not fields:
            return None
        before, after = self._around(_NEIGHBOURS)
        # Hundreds of ranks may each print this line before the first of them goes on.
        if fields[-1].pattern not in self._seen_widely and any(each.endswith(line[ends[-1] :]) for each in after):
            self._seen_widely.add(fields[-1].pattern)
            before, after = self._around(MAX_RANKS)
        return self._shared(fields, [*before, line, *after], len(before))

    def _shared(self, fields: Sequence[_Field], lines: Sequence[str], own: int) -> Margin | None:
        positions = dict.fromkeys(range(len(lines)), 0)
        ranks: list[dict[int, str]] = []
        numbers: list[str | None] = []
        margin = None
        for width, field in enumerate(fields, 1):
            matches = {at: found for at, start in positions.items() if (found := field.pattern.match(lines[at], start))}
            if own not in matches or len(matches) < 2:
                break
            ranks.append({})
            for group, value in enumerate(matches[own].groups(), 1):
                values = [match[group] for match in matches.values()]
                if _comes_back(values) or (field.pattern, group) in self._ranks:
                    self._ranks.add((field.pattern, group))
                    ranks[-1][group] = value
                numbers.append(value if group in ranks[-1] or _is_steady(field, value, values) else None)
            positions = {at: match.end() for at, match in matches.items()}
            if not field.is_word or len(matches) > _LINES_FOR_A_WORD:
                source = Source(tuple(each.words for each in fields[:width]), tuple(numbers))
                margin = Margin(fields[:width], tuple(ranks), source)
        return margin


def _is_steady(field: _Field, value: str, values: Sequence[str]) -> bool:
    """Whether a number may name one of several processes that wrote in turn. A bare one may as well be a time."""
    is_bare = field.words == "#" and (len(value) > 2 or not field.is_label)
    return values.count(value) > 1 and not is_bare


def _comes_back(values: Sequence[str]) -> bool:
    """A counter or a clock never returns to an earlier value."""
    runs = [value for value, _ in groupby(values)]
    return len(runs) > len(set(runs))


def _has_other_label(line: str, position: int, fields: Sequence[_Field]) -> bool:
    for field in fields:
        if not (match := field.any_name.match(line, position)):
            return False
        if field.is_label:
            return True
        position = match.end()
    return False


@lru_cache(maxsize=1024)
def _field(text: str, is_first: bool) -> _Field:
    pattern = words = ""
    kinds = set()
    for token in _TOKEN.finditer(text):
        kinds.add(token.lastgroup)
        if token.lastgroup == "clock":
            pattern += " ?" + re.sub(r"\d+", r"\\d++", re.escape(token[0].lstrip()))
        elif token.lastgroup == "number":
            pattern += r" ?(\d++)"
            words += "#"
        else:
            pattern += {"id": _ID, "level": _LEVEL}.get(token.lastgroup or "", re.escape(token[0]))
            words += token[0] if token.lastgroup is None and token[0].isalpha() else ""
    ending = "(?: |$)" if text[-1].isalnum() or (text == "-" and not is_first) else " ?"
    is_clock = "clock" in kinds and not words.strip("TZUC")
    is_numbered = "number" in kinds and not text.isdecimal()
    is_label = not is_clock and (is_numbered or bool(_ENDS_A_LABEL.search(text)))
    any_name = pattern if is_clock else "".join(map(_any_name, _NAME.findall(text)))
    is_word = kinds == {None} and text[-1].isalpha()
    return _Field(re.compile(pattern + ending), re.compile(any_name + ending), words, is_label, is_word)


def _any_name(part: str) -> str:
    if len(part) > 1 and part[0] in "[(<{":
        return rf"(?!\[bt\]){re.escape(part[0])}[^{re.escape(part[-1])}]{{0,200}}{re.escape(part[-1])}"
    if part.isdecimal():
        return r"\d++"
    if not re.search(r"\w", part):
        return re.escape(part)
    is_numbered = any(map(str.isdecimal, part))
    return (r"(?=[\w./-]*\d)(?=[\w./-]*[^\W\d])" if is_numbered else "") + r"[\w./-]++"
