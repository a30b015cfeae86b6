"""The arguments of a call that takes arrays: mending them by each error until it returns, and then varying them."""

from __future__ import annotations

import random
import re
from typing import Sequence

from . import array_hints
from .array_hints import ArrayHint
from .arrays import Array, ArrayMaker, array_in
from .parameters import Parameter
from .steps import Arguments, Value, replaced

_OTHER_LENGTHS = (0, 0, 1, 1, 2, 3, 5, 17, 100)
_MAX_MENDS = 40
_NUMBER = re.compile(r"\d+")


def arrays_among(arguments: Arguments) -> dict[int, Array]:
    """By their places."""
    literals = ((place, str(content)) for place, (_, (form, content)) in enumerate(arguments) if form == "literal")
    return {place: array for place, source in literals if (array := array_in(source))}


def maker_for(arguments: Arguments, draw: random.Random) -> ArrayMaker | None:
    """One whose arrays agree with those among the arguments, if there are any."""
    arrays = arrays_among(arguments)
    return ArrayMaker(draw, _length_of(arrays)) if arrays else None


def varied(arguments: Arguments, draw: random.Random) -> Arguments:
    """With one of their arrays made odd, or with another length on which they all still agree."""
    arrays = arrays_among(arguments)
    length = _length_of(arrays)
    if draw.random() < 0.7:
        place = draw.choice(list(arrays))
        return replaced(arguments, place, ("literal", ArrayMaker(draw, length).odd(arrays[place])))
    maker = ArrayMaker(draw, draw.choice(_OTHER_LENGTHS))
    for place, (_, value) in enumerate(arguments):
        if place in arrays:
            arguments = replaced(arguments, place, _value(maker.resized(arrays[place], length)))
        elif value == ("literal", str(length)):
            arguments = replaced(arguments, place, ("literal", str(maker.length)))
    return arguments


class Mending:
    """One member's way from a refused call to one that returns.

    A message seldom says which argument it means. So each that it could mean is changed in turn, from the left.
    """

    def __init__(self, draw: random.Random, arguments: Arguments, message: str) -> None:
        self._draw = draw
        self.arguments, self.message = arguments, message
        """Those of the last call that was refused."""
        self._tried: set[tuple[str, int]] = set()
        self._last_place = self._mends = 0

    @property
    def is_stuck(self) -> bool:
        return self._mends >= _MAX_MENDS

    def mended(self, parameters: Sequence[Parameter]) -> Arguments | None:
        """None if it is probably not an array that has to change."""
        self._mends += 1
        arguments, arrays = self.arguments, arrays_among(self.arguments)
        maker = maker_for(arguments, self._draw) or ArrayMaker(self._draw)
        wanted, named = array_hints.in_error(self.message), self._named(parameters)
        suspects = [place for place, array in arrays.items() if not array.fits(wanted)]
        if array_hints.asks_for_an_array(self.message):
            suspects += [place for place in range(len(arguments)) if place not in arrays]
        if suspects:
            place = self._next_of([each for each in suspects if each in named] or suspects)
            if place in arrays:
                had = arrays[place]
                wanted = ArrayHint(wanted.dtypes or (had.dtype,), wanted.shape or had.shape)
            return replaced(arguments, place, _value(maker.made(wanted)))
        return self._guessed(arrays, named, maker) if arrays and self._draw.random() < 0.75 else None

    def _named(self, parameters: Sequence[Parameter]) -> list[int]:
        """The places of the arguments that the message names. A name such as `a` counts only in quotes."""
        names = [each.name for each in parameters] + [""] * len(self.arguments)
        words = re.findall(r"\w{2,}|(?<=['`])\w(?=['`])|\b[b-zB-Z]\b", self.message)
        return [place for place, (keyword, _) in enumerate(self.arguments) if (keyword or names[place]) in words]

    def _next_of(self, suspects: list[int]) -> int:
        """The one that was changed last comes first, since that change may be what is now refused."""
        in_order = sorted(suspects, key=lambda place: place != self._last_place)
        untried = [place for place in in_order if (self.message, place) not in self._tried]
        self._last_place = untried[0] if untried else self._draw.choice(suspects)
        self._tried.add((self.message, self._last_place))
        return self._last_place

    def _guessed(self, arrays: dict[int, Array], named: list[int], maker: ArrayMaker) -> Arguments:
        """The message is about lengths or values, or says nothing of use."""
        draw, arguments = self._draw, self.arguments
        numbers = [place for place, (_, (_, content)) in enumerate(arguments) if _NUMBER.fullmatch(str(content))]
        places = [*arrays, *numbers]
        place = draw.choice([each for each in places if each in named and draw.random() < 0.8] or places)
        if place in numbers:
            return replaced(arguments, place, ("literal", str(maker.integer())))
        had, roll = arrays[place], draw.random()
        shape: array_hints.Shape | None = (None, *had.shape[1:])
        if roll < 0.4:
            shape = None if roll < 0.25 else (None,) * len(had.shape)
        return replaced(arguments, place, _value(maker.made(ArrayHint(() if roll > 0.9 else (had.dtype,), shape))))


def _length_of(arrays: dict[int, Array]) -> int:
    """That of the array with the most items, which the others most likely describe."""
    return min(max(arrays.values(), key=lambda each: len(each.items)).shape[0], max(_OTHER_LENGTHS))


def _value(array: Array) -> Value:
    return "literal", array.source
