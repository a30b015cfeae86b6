"""What the C that Cython generates was in the `.pyx` file: the names of functions and variables, and the lines."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile

from bindprobe.identity.symbols import library_stem
from bindprobe.model.outcome import CythonSource, Frame, Variable

_SYMBOL = re.compile(
    r"""(?:__pyx_fuse_\d+(?:_\d+)*|__pyx_specialmethod_)?
        __pyx_(?P<kind>pw|pf|gb|f|getprop|setprop|(?:tp|sq|mp|nb)_[a-z_]+)_(?P<path>\d\w+)""",
    re.VERBOSE,
)
_NUMBERED = ("pw", "pf", "gb")
_WRITTEN = (*_NUMBERED, "f")  # The others fill a type's slots, and stand for no line.
_ACCESSORS = {"getprop": "__get__", "setprop": "__set__"}
_HELPER, _VARIABLE = "__Pyx_", "__pyx_v_"
_DEFINITION = re.compile(r"\w.*?\b(__pyx_\w+)\(")
_COMMENT = re.compile(r'\s*/\* "(.+)":(\d{1,9})$')
_ARROW = "# <<<<<<<<<<<<<<"
_QUOTED_LINES = 5


@lru_cache(maxsize=1024)
def written_name(function: str, library: str | None = None) -> str:
    """`a.B.c` for `__pyx_pw_1a_1B_7c`, in which a scope follows its length, and a `def` follows a serial number.

    Any other function keeps its name.
    """
    if not (symbol := _SYMBOL.fullmatch(function)):
        return function
    kind, rest = symbol["kind"], symbol["path"]
    scopes: list[str] = []
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        scope, after = rest[length.end() : end], rest[end:]
        if not re.match(r"_\d*[^\W\d]", after):
            break
        if scopes and kind in _NUMBERED and not after[1].isdecimal() and not _is_scope(kind, scope, after[1:], library):
            break
        scopes.append(scope)
        rest = after[1:]
    slot = [] if kind in _WRITTEN else [_ACCESSORS.get(kind, kind)]
    return ".".join([*scopes, rest.lstrip("0123456789"), *slot]) if scopes else function


def _is_scope(kind: str, scope: str, name: str, library: str | None) -> bool:
    """The first `def` of a scope has no number, so `4read_all` may be `read.all`, or `read_all` with the number 4."""
    is_class = scope.lstrip("_")[:1].isupper() or re.fullmatch(r"__\w+__", name)
    return kind != "pw" and bool(is_class or library_stem(scope) == library_stem(library or ""))


def shown_name(frame: Frame) -> str:
    return written_name(frame.function or "", frame.library)


def is_cythons(frame: Frame) -> bool:
    """Whether a frame is that of something in the `.pyx` file."""
    return bool(_SYMBOL.fullmatch(frame.function or ""))


def past_helpers(culprit: Frame, frames: Sequence[Frame]) -> Frame:
    """If the culprit is one of Cython's own helpers, the function of the `.pyx` file that used it."""
    if not (culprit.function or "").startswith(_HELPER):
        return culprit
    outwards = dropwhile(lambda frame: frame.function != culprit.function, frames)
    caller = next(dropwhile(lambda frame: (frame.function or "").startswith(_HELPER), outwards), culprit)
    return caller if is_cythons(caller) else culprit


def written_variables(variables: Sequence[Variable]) -> tuple[Variable, ...]:
    """Those that the author declared, under their own names. A closure keeps its variables in `__pyx_cur_scope`."""
    own = [each for each in variables if each.name.startswith(_VARIABLE) or each.name == "__pyx_cur_scope"]
    return tuple(Variable(each.name.removeprefix(_VARIABLE), each.value) for each in own)


def source_of(frame: Frame, generated: Sequence[str]) -> CythonSource | None:
    """The lines that Cython quotes in a comment before the C of each statement.

    None unless the frame's line lies in the frame's function, as it may not in a file that was generated anew.
    """
    symbol = _SYMBOL.fullmatch(frame.function or "")
    if not (symbol and symbol["kind"] in _WRITTEN and frame.line and frame.line <= len(generated)):
        return None
    above = range(frame.line - 1, -1, -1)
    defined = next((found[1] for at in above if (found := _DEFINITION.match(generated[at]))), None)
    comments = ((at, found) for at in above if (found := _COMMENT.match(generated[at].rstrip())))
    if defined != frame.function or not (comment := next(comments, None)):
        return None
    at, place = comment
    quoted = []
    for text in generated[at + 1 : at + 1 + _QUOTED_LINES]:
        if not text.startswith(" *") or text.startswith(" */"):
            break
        quoted.append(text[3:].rstrip())
    marked = next((index for index, text in enumerate(quoted) if text.endswith(_ARROW)), None)
    if marked is None or "." not in place[1]:  # Cython's own code has a name such as `(tree fragment)`.
        return None
    line = int(place[2])
    return CythonSource(place[1], line - marked, tuple(text.removesuffix(_ARROW).rstrip() for text in quoted), line)
