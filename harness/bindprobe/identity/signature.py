"""The text of a signature, and the parts of messages and frames that are steady enough to go into one."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from bindprobe.identity.runtimes import is_runtime_source
from bindprobe.identity.symbols import base_name, library_stem
from bindprobe.model.outcome import Frame, Outcome
from bindprobe.shortening import MARK, unmarked

PAGE_SIZE = 0x1000
STATED_CAUSES = frozenset({"uncaught-exception", "assertion", "panic", "fatal-error", "undefined-behaviour"})
"""Causes that the program announced itself, in words that are the same whenever the bug strikes."""

_FEWEST_WORDS = 3
_LONGEST_WORD = 48
_SOURCE = re.compile(r"(?<![^\s(])(\S*?)([\w+-]+\.(?:c|cc|cpp|cxx|cu|cuh|h|hh|hpp|rs|pyx)):(\d+)(?::\d+)?[:\]]?")
_VARIABLE = re.compile(
    r"""(?P<source>(?<![\w.+-])[\w+-]+\.(?:c|cc|cpp|cxx|cu|cuh|h|hh|hpp|rs|pyx)\b(?::\d+)?)
      | (?P<folder>(?<![\w.+~@/\\-])(?:[A-Za-z]:)?[\w.+~@/\\-]*[/\\]
          (?=[\w+-]+\.(?:c|cc|cpp|cxx|cu|cuh|h|hh|hpp|rs|pyx)\b))
      | (?<![\w.+~@/\\-])(?:[A-Za-z]:\\|~?/|\.\.?/|[\w.-]+/(?=[\w./-]*\.\w))[\w.+~@/\\-]+
      | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b | \b0x[0-9a-fA-F]+ | \b(?=[a-f]*\d)[0-9a-f]{8,}\b
      | \btmp\w{6,8}\b | (?<![A-Za-z\d])-?\d+(?:\.\d+)?(?:e[-+]?\d+)? | \d{4,}""",
    re.VERBOSE,
)
_NUMBER_LIST = re.compile(r"#(?:, ?#)+,?|#,(?=\))")


class Statement(NamedTuple):
    """The line in which a dying program said why, without what changes between runs."""

    text: str
    source_line: str | None = None
    """Set if it names a source file, as a failed assertion does. It is not in `text`, since releases move lines."""
    is_from_runtime: bool = False
    """Whether that file is a runtime's. Many different bugs fail the bounds check of `std::vector`."""


def format_signature(kind: str, place: str | None, identity: Sequence[str | None]) -> str:
    """A signature such as `SIGSEGV:pk_blit_rows:3f9a61c2`: two words for people, and a hash of all that counts."""
    parts = [kind, *(part and unmarked(str(part)) for part in identity)]
    digest = hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]
    place = place and unmarked(place)
    words = [re.sub(r"[^\w:.+~-]+", "", re.sub(r"(?<=\w)<.*>", "", word)) for word in (kind, place) if word]
    return ":".join([*map(_shortened, filter(None, words)), digest])


def _shortened(word: str) -> str:
    return word if len(word) <= _LONGEST_WORD else MARK + word[-_LONGEST_WORD:]


def without_mark(signature: str) -> str:
    """A signature without the mark of a name that was cut. Stored ones may lack it, so it never counts."""
    return signature.replace(MARK, "")


@lru_cache(maxsize=4096)
def masked(message: str | None) -> str:
    """A message without its numbers, addresses and paths. A native source file keeps its name and line."""
    text = unmarked(message or "")[:1000]
    text = _VARIABLE.sub(lambda match: match["source"] or ("" if match["folder"] else "#"), text)
    return " ".join(_NUMBER_LIST.sub("#", text).split())


def place_of(frame: Frame) -> str:
    """What identifies a frame wherever its library is installed or loaded."""
    if frame.kind == "python":
        return f"{base_name(frame.file or '').removesuffix('.py')}.{frame.function}"
    if frame.function:
        return unmarked(frame.function).replace(" ", "")
    return library_stem(frame.library or "") + ("" if frame.offset is None else f"+{frame.offset:#x}")


def page_place(frame: Frame) -> str:
    """Like `place_of`, for any tool's frame: an address and an offset agree in their last twelve bits."""
    offset = frame.offset if frame.page_offset is None else frame.page_offset
    if frame.function or offset is None:
        return place_of(frame)
    return f"{library_stem(frame.library or '')}+{offset % PAGE_SIZE:#x}"


def masked_message(outcome: Outcome) -> str:
    """The whole message, masked, and without the script's name."""
    message = re.sub(r"(?m)^  File \".*\n(?:    .*\n)*", "", outcome.message or "")  # a traceback: how it was reached
    if outcome.script and (name := base_name(outcome.script.path)):
        message = re.sub(rf"(?<![\w.]){re.escape(name)}\b", "script", message.replace(outcome.script.path, name))
    return masked(message)


def failing_line(outcome: Outcome) -> str:
    """The text of the script's line that failed, if that is known."""
    if not (outcome.script and outcome.line):
        return ""
    return "".join(outcome.script.text.split("\n")[outcome.line - 1 : outcome.line])


def statement_of(outcome: Outcome) -> Statement | None:
    """None if the program said nothing, or too little to tell one failure from another."""
    if outcome.cause not in STATED_CAUSES or not outcome.message:
        return None
    lines = unmarked(outcome.message).split("\n")
    text = lines[-1 if lines[0].startswith("Traceback (") else 0][:1000]
    if not (source := _SOURCE.search(text)):
        words = masked(text)
        return Statement(words) if len(words.split()) >= _FEWEST_WORDS else None
    folder, file, line = source.groups()
    words = masked(text[source.end() :])
    if outcome.cause == "panic":  # Its words are much the same everywhere, so only its line tells it from others.
        return None if "/rustc/" in folder or "library/" in folder else Statement(f"{file}:{line} {words}", line)
    is_from_runtime = is_runtime_source(folder + file) or text.startswith("Internal Error")  # the JVM's
    return Statement(f"{file} {words.replace(') : ', ') ').rstrip(' :')}", line, is_from_runtime)
