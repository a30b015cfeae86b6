"""Lines for a terminal, laid out so that they can be copied: no path is broken, and no line ends in padding."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, RenderableType
from rich.text import Text

from bindprobe.report.wording import printable

_MARGIN = "  "
_LEAST_WIDTH = 20


@dataclass(frozen=True, slots=True)
class Labelled:
    """Texts, each wrapped beside its label. A word that is too long for a line runs over."""

    rows: Sequence[tuple[str, str]]
    gap: int = 2
    label_style: str = ""

    def lines(self, width: int) -> Iterator[Text]:
        indent = max((len(label) for label, _ in self.rows), default=0) + self.gap
        room = max(width - len(_MARGIN) - indent, _LEAST_WIDTH)
        wrapper = textwrap.TextWrapper(room, break_long_words=False, break_on_hyphens=False)
        for label, words in self.rows:
            wrapped = [line for each in printable(words).split("\n") for line in wrapper.wrap(each) or [""]]
            for number, line in enumerate(wrapped):
                start = ("" if number else label).ljust(indent)
                yield _trimmed(Text.assemble(_MARGIN, (start, self.label_style), line))


Part = RenderableType | Labelled


def lines_of(part: Part, console: Console) -> Iterator[Text]:
    """To be printed with no further wrapping. Plain text stays as it is, since it may be a command or output."""
    if isinstance(part, Text):
        yield part
    elif isinstance(part, Labelled):
        yield from part.lines(console.width)
    else:
        for line in console.render_lines(part, pad=False):
            yield _trimmed(Text.assemble(*((each.text, each.style or "") for each in line)))


def _trimmed(line: Text) -> Text:
    line.rstrip()
    return line
