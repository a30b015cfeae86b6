"""The steps that a program is made of, as both the target and the supervisor see them.

All of it is tuples, strings and numbers, so that it can be marshalled between two versions of Python.
"""

from __future__ import annotations

import functools
import string
from typing import Any, Iterable, Literal, NamedTuple, Optional, Sequence, Tuple, Union

Code = Tuple[Union[str, int], ...]
"""Source text in pieces, in which a number is a variable: `(2, ".view()")` is `v2.view()`. Variables start at 1."""
Value = Tuple[Literal["literal", "file", "object", "list", "code"], Union[str, Code]]
"""An argument: its source text, that of a file's bytes, the type of an object to make, the type of one to put in a
list, or some `Code`."""
Arguments = Tuple[Tuple[str, Value], ...]
"""Each value follows its keyword, which is empty for a positional argument."""
Role = Literal["", "construct", "close", "delete", "misuse"]
Misuse = Tuple[str, str]
"""What a program has done that careful code would not: a key of `MISUSES`, and the class that it was done to."""
Avoided = Tuple[Optional[Misuse], str, Optional[Tuple[Any, ...]]]
"""A misuse, a member and a `Value` that have killed a program together. The value `()` stands for no arguments."""
Strategy = Literal["invent", "mutate", "inputs"]
"""What a batch runs: new programs, changed ones from the pool, or those with many inputs each."""


class Step(NamedTuple):
    """One statement. `v3 = v2.item(-1)` is `Step((2, ".item(", "-1", ")"), 3, "boxes.Box.item", ...)`."""

    code: Code
    result: int | None = None
    member: str = ""
    """The key of the function or member that it calls."""
    arguments: Arguments = ()
    role: Role = ""
    control: Code = ()
    """For a misuse, harmless code to put in its place. Without any, the step is just left out."""
    caught: str = ""
    """If it raised, a class that a script can catch to get past it."""

    @property
    def variables(self) -> list[int]:
        """Those that its code mentions."""
        return [piece for piece in self.code if isinstance(piece, int)]

    def renumbered(self, numbers: dict[int, int]) -> Step:
        pieces = tuple(numbers[piece] if isinstance(piece, int) else piece for piece in self.code)
        return self._replace(code=pieces, result=self.result and numbers[self.result])


Recipe = Tuple[Tuple[Tuple[Code, Optional[int], str, Arguments, Role], ...], int]
"""How to make an object: the first five fields of some steps, and the variable that then holds it."""


class MisuseKind(NamedTuple):
    rank: int
    """How far it lies from ordinary use. Findings are listed in this order."""
    deaths_to_pause: int | None = None
    """After this many deaths, it is left alone for a while on that class."""
    state: str = ""
    """Set if it breaks the object itself, so that one fault can kill any member. It completes "a Table that ..."."""


MISUSES = {
    "closed": MisuseKind(0, 12),
    "outdated": MisuseKind(0, 5),
    "spoilt": MisuseKind(0, None, "a call left broken"),
    "cleared": MisuseKind(0, None, "had an attribute deleted or set to None"),
    "orphaned": MisuseKind(0, 2, "outlived its owner"),
    "callback": MisuseKind(1),
    "empty": MisuseKind(1, None, "was made with no arguments"),
    "subclassed": MisuseKind(2, 3, "was subclassed"),
    "shared": MisuseKind(2, 1, "two threads use"),
    "racing": MisuseKind(2, 1, "two threads call"),
    "reinitialised": MisuseKind(3, 2, "was initialised twice"),
    "uninitialised": MisuseKind(3, 1, "was never initialised"),
}


@functools.lru_cache(maxsize=20_000)
def code(template: str, *positional: str | int | Code, **named: str | int | Code) -> Code:
    """As `str.format`, but variables stay numbers: `code("del {0}", 2)` is `("del ", 2)`."""
    pieces: list[str | int] = []
    for text, field in _fields(template):
        if text:
            pieces.append(text)
        if field is not None:
            part = positional[field] if isinstance(field, int) else named[field]
            pieces += part if isinstance(part, tuple) else (part,)
    return tuple(pieces)


@functools.lru_cache(maxsize=20_000)
def _fields(template: str) -> list[tuple[str, str | int | None]]:
    parsed = string.Formatter().parse(template)
    return [(text, int(field) if field and field.isdigit() else field) for text, field, _, _ in parsed]


def with_commas(parts: Iterable[Code]) -> Code:
    pieces: Code = ()
    for part in parts:
        pieces += (", ", *part)
    return pieces[1:]


@functools.lru_cache(maxsize=None)
def name_of(variable: int) -> str:
    return f"v{variable}"


def source_of(pieces: Code, result: int | None = None) -> str:
    text = "".join([name_of(piece) if isinstance(piece, int) else piece for piece in pieces])
    return f"{name_of(result)} = {text}" if result else text


def replaced(arguments: Arguments, place: int, value: Value) -> Arguments:
    return (*arguments[:place], (arguments[place][0], value), *arguments[place + 1 :])


def without_step(steps: Sequence[Step], place: int) -> list[Step] | None:
    """None if a later step needs its result."""
    later = steps[place + 1 :]
    return None if any(steps[place].result in step.variables for step in later) else [*steps[:place], *later]


def last_variable(steps: Iterable[Step]) -> int:
    return max((variable for step in steps for variable in (step.result or 0, *step.variables)), default=0)


@functools.lru_cache(maxsize=20_000)
def steps_of(recipe: Recipe, taken: int) -> tuple[list[Step], int, int]:
    """A recipe for a program whose first `taken` variables are in use: its steps, its object, and its last variable."""
    steps = [Step(*fields) for fields in recipe[0]]
    last = max(recipe[1], last_variable(steps))
    numbers = {variable: variable + taken for variable in range(1, last + 1)}
    return [step.renumbered(numbers) for step in steps], recipe[1] + taken, last + taken
