"""Choosing a call's arguments, from its signature, from what it has accepted, and from the library's dictionary."""

from __future__ import annotations

import keyword as reserved
import random
import re
import sys
from typing import Sequence

from . import array_calls, array_hints, values
from .array_hints import ArrayHint
from .arrays import ArrayMaker
from .coverage import Words, pick
from .data import DataMutator
from .knowledge import Knowledge
from .literals import source_for
from .outputs import subject_of
from .parameters import Parameter, quoted
from .steps import Arguments, Value, replaced
from .surface import Member

_ARITY = re.compile(r"(?:exactly|at least|expected|takes|missing|requires) (\d|one|two|no)\b")
_NUMBERS = {"no": 0, "one": 1, "two": 2}
_UNKNOWN = Parameter("", "")
_CHANCE_OF_NEW_DATA = {"str": 0.4, "bytes": 0.4, "file": 0.3, "dict": 0.4, "list": 0.15, "int": 0.05}

_KINDS_OF_OUTPUTS = ("str", "bytes", "file", "dict", "list")
_KINDS_THAT_MAY_BE_ARRAYS = {"list", "bytes", "float"}


class ArgumentChooser:
    """`hostility` is the chance that an argument is one of those that break bindings."""

    def __init__(
        self,
        known: Knowledge,
        draw: random.Random,
        data: DataMutator,
        words: Words,
        literals: Sequence[str],
        samples: Sequence[bytes],
        has_numpy: bool = False,
    ) -> None:
        self._has_numpy = has_numpy
        self._library_uses_numpy = "numpy" in sys.modules
        self._mendings: dict[str, array_calls.Mending] = {}
        self._array_maker: ArrayMaker | None = None
        """That of the call whose arguments are being chosen, once it has an array."""
        self.known, self.draw, self.data = known, draw, data
        self._keywords, self._literals, self._samples = words.keywords, literals, samples
        self.types = list(known.recipes)
        self._types_by_name = {key.rpartition(".")[2].lower(): key for key in self.types}

    def add_type(self, key: str) -> None:
        self.types.append(key)
        self._types_by_name[key.rpartition(".")[2].lower()] = key

    def arguments(self, member: Member, hostility: float) -> Arguments:
        """Those that worked or nearly did, with one changed, or new ones."""
        draw = self.draw
        accepted = self.known.accepted_arguments.get(member.key)
        near_misses = self.known.near_misses.get(member.key)
        if not accepted and (mended := self._mended(member)):
            return mended
        if accepted and not hostility:
            return draw.choice(accepted)
        if accepted and draw.random() < 0.7:
            return self.changed(draw.choice(accepted), member, hostility)
        if near_misses and draw.random() < 0.4:
            return self.changed(draw.choice(near_misses), member, hostility)
        return self._fresh(member, hostility)

    def plausible(self, member: Member) -> Arguments:
        """The fewest that have worked, or else the likeliest value for each required parameter."""
        if accepted := self.known.accepted_arguments.get(member.key):
            return min(accepted, key=len)
        if mended := self._mended(member):
            return mended
        self.data.turn_to(member.key)
        self._array_maker = None
        required = [each for each in self.parameters(member) if each.is_required]
        return tuple((each.name if each.is_keyword_only else "", self._likeliest(member, each)) for each in required)

    def _likeliest(self, member: Member, parameter: Parameter) -> Value:
        if array := self._array_for(member, parameter):
            return array
        if named := self._types_named(parameter.hint, parameter.name):
            is_list = "list" in values.kinds_in(parameter.hint) and self.draw.random() < 0.6
            return ("list" if is_list else "object"), self.draw.choice(named)
        if kinds := values.kinds_in(parameter.hint) or values.kinds_in(parameter.name):
            return "literal", self.draw.choice(values.ORDINARY[self.draw.choice(kinds)])
        return self._value(member, parameter, 0)

    def _types_named(self, hint: str, name: str) -> list[str]:
        words = values.names_in(f"{hint} {name}".lower())
        return [self._types_by_name[word] for word in words if word in self._types_by_name]

    def note_refusal(self, member: Member, arguments: Arguments, error: BaseException) -> None:
        """Until a member that takes arrays has returned, each of its calls mends the one before."""
        if not (self._has_numpy and arguments) or member.key in self.known.accepted_arguments:
            return
        message = " ".join(each[:300].partition("\n")[0] for each in error.args if type(each) is str)
        if mending := self._mendings.get(member.key):
            mending.arguments, mending.message = arguments, message
        elif array_hints.is_about_arrays(message) or array_calls.arrays_among(arguments):
            self._mendings[member.key] = array_calls.Mending(self.draw, arguments, message)

    def _mended(self, member: Member) -> Arguments | None:
        mending = self._mendings.get(member.key)
        if not mending:
            return None
        if mending.is_stuck or _ARITY.search(mending.message) or "incompatible" in mending.message:
            del self._mendings[member.key]
            return None
        return mending.mended(self.parameters(member)) or self.changed(mending.arguments, member, 0)

    def _array_for(self, member: Member, parameter: Parameter) -> Value | None:
        """Mostly, if its hint names one. With no such hint, at times, if the library or the member deals in arrays."""
        if not self._has_numpy:
            return None
        chance, hint = 0.9, array_hints.in_signature(parameter.hint)
        if not hint:
            kinds = values.kinds_in(parameter.hint) or values.kinds_in(parameter.name)
            if kinds and not _KINDS_THAT_MAY_BE_ARRAYS.intersection(kinds):
                is_length = "int" in kinds and self._array_maker and self.draw.random() < 0.5
                return ("literal", str(self._array_maker.integer())) if self._array_maker and is_length else None
            is_asked_for = array_hints.is_about_arrays(self._errors(member))
            chance, hint = 0.6 if is_asked_for else 0.15 if self._library_uses_numpy else 0, ArrayHint()
        if not chance or self.draw.random() >= chance:
            return None
        self._array_maker = self._array_maker or ArrayMaker(self.draw)
        return "literal", self._array_maker.made(hint).source

    def parameters(self, member: Member) -> list[Parameter]:
        """With no signature to go by, the number of them is taken from error messages, or guessed."""
        if member.overloads:
            return self.draw.choice(member.overloads)
        counts = [_NUMBERS[word] if word in _NUMBERS else int(word) for word in _ARITY.findall(self._errors(member))]
        if not (counts and self.draw.random() < 0.8):
            counts = [0, 1, 1, 2, 2, 3]
        return [_UNKNOWN] * self.draw.choice(counts) + [Parameter("", "", is_required=False)]

    def _errors(self, member: Member) -> str:
        return " ".join(self.known.error_messages.get(member.key, ()))

    def _fresh(self, member: Member, hostility: float) -> Arguments:
        self.data.turn_to(member.key)
        self._array_maker = None
        parameters = self.parameters(member)
        arguments, is_in_order = [], True
        chance = self.draw.choice((0, 0, 0.5, 1.5)) / max(1, len(parameters))
        for each in parameters:
            is_in_order &= not each.is_keyword_only
            if (each.is_required or self.draw.random() < chance) and (is_in_order or each.name):
                arguments.append(("" if is_in_order else each.name, self._value(member, each, hostility)))
            else:
                is_in_order = False
        return tuple(arguments)

    def changed(self, arguments: Arguments, member: Member, hostility: float) -> Arguments:
        """With one more argument, or with another value for one."""
        draw, parameters = self.draw, self.parameters(member)
        self._array_maker = array_calls.maker_for(arguments, draw)
        if self._array_maker and member.key in self.known.accepted_arguments and draw.random() < 0.6:
            return array_calls.varied(arguments, draw)
        keywords = [keyword for keyword, _ in arguments]
        self.data.turn_to(member.key)
        if self._keywords and draw.random() < (0.05 if member.overloads else 0.25) and member.is_call:
            own = self.data.own_words  # Native code often takes keywords that nothing else mentions.
            word = draw.choice(own) if own and draw.random() < 0.7 else pick(draw, self._keywords)
            if is_keyword_name(word) and word not in keywords:
                return (*arguments, (word, self._value(member, Parameter(word, ""), hostility)))
        spare = [each for each in parameters[keywords.count("") :] if each.name not in keywords]
        if spare and (not arguments or draw.random() < 0.35):
            added = draw.choice(spare) if draw.random() < 0.7 else spare[0]
            is_next = added is spare[0] and not added.is_keyword_only and not any(keywords)
            if is_next or added.name:
                return (*arguments, ("" if is_next else added.name, self._value(member, added, hostility)))
        elif arguments:
            place = draw.randrange(len(arguments))
            keyword = keywords[place]
            named = [each for each in parameters if each.name == keyword] if keyword else parameters[place : place + 1]
            return replaced(arguments, place, self._value(member, named[0] if named else _UNKNOWN, hostility * 2))
        return arguments

    def _value(self, member: Member, parameter: Parameter, hostility: float) -> Value:
        draw, hint = self.draw, parameter.hint
        if not hint.strip() and draw.random() < 0.25:  # An error message often names the type that was wanted.
            hint = self._errors(member)
        kinds = values.kinds_in(hint) or values.kinds_in(parameter.name)
        kind = draw.choice(kinds if kinds and draw.random() < 0.9 else values.KINDS)
        if draw.random() < hostility:
            return self._hostile_value(kind)
        if array := self._array_for(member, parameter):
            return array
        if output := self._output_for(member, kind, bool(kinds)):
            return output
        named = self._types_named(hint, parameter.name)
        chance_of_an_object = 0.05 if kinds else 0.35
        if self.types and draw.random() < (0.8 if named else chance_of_an_object):
            own = member.key.rpartition(".")[0]
            chosen = draw.choice(named or ([own] if own in self.known.recipes and draw.random() < 0.4 else self.types))
            return ("list" if "list" in kinds and draw.random() < 0.6 else "object"), chosen
        if self._samples and kind in ("bytes", "file", "str") and draw.random() < (0.2 if kind == "str" else 0.5):
            return self._carrying(draw.choice(self._samples), kind)
        if self._literals and draw.random() < 0.15:
            return "literal", draw.choice(self._literals)
        if kind == "str" and draw.random() < 0.5:
            strings = quoted(hint) or member.strings or quoted(self._errors(member))
            if strings:
                return "literal", ascii(draw.choice(strings))
        if kind == "int" and self.data.own_numbers and draw.random() < 0.15:
            return "literal", str(draw.choice(self.data.own_numbers))
        if draw.random() >= _CHANCE_OF_NEW_DATA.get(kind, 0):
            return "literal", draw.choice(values.ORDINARY[kind])
        if kind in ("bytes", "file"):
            return self._carrying(self.data.made("bytes"), kind)
        return "literal", source_for(self.data.made(kind))

    def _output_for(self, member: Member, kind: str, is_hinted: bool) -> Value | None:
        """Now and then, what another call has given. Most often, one whose name suggests that it is the inverse."""
        draw, outputs = self.draw, self.known.outputs
        if not outputs or (is_hinted and kind not in _KINDS_OF_OUTPUTS):
            return None
        roll, related = draw.random(), outputs.get(subject_of(member.key))
        if related and roll < 0.2:
            source = draw.choice(related)
        elif roll > 0.92 and kind in _KINDS_OF_OUTPUTS:
            subjects = list(outputs)
            source = max((draw.choice(outputs[draw.choice(subjects)]) for _ in range(2)), key=len)
        else:
            return None
        if source[0] in "[({" or draw.random() > (0.8 if kind == "file" else 0.15):
            return "literal", source
        return ("file", source) if source[0] == "b" and draw.random() < 0.5 else _stream_of(source)

    def _carrying(self, content: bytes, kind: str) -> Value:
        """An argument of that kind with this content."""
        roll = self.draw.random()
        if kind == "bytes":
            return "literal", repr(content) if roll < 0.9 else f"bytearray({content!r})"
        if roll < (0.45 if kind == "file" else 0.15):
            return "file", repr(content)
        if kind == "file" and roll < 0.85:
            return _stream_of(repr(content))
        text = ascii(content.decode("utf-8-sig", "replace"))
        return _stream_of(text) if kind == "file" else ("literal", text)

    def _hostile_value(self, kind: str) -> Value:
        roll = self.draw.random()
        if roll >= 0.85 and self.types:
            return "object", self.draw.choice(self.types)
        if 0.35 <= roll < 0.85:
            return "literal", self.draw.choice(values.HOSTILE[kind] if roll < 0.8 else values.WRONG)
        return "literal", "None"


def _stream_of(source: str) -> Value:
    """A file in memory that holds this literal of bytes or text."""
    return "literal", f"io.BytesIO({source})" if source[0] == "b" else f"io.StringIO({source})"


def is_keyword_name(word: str) -> bool:
    return word.isidentifier() and not reserved.iskeyword(word) and word != "__debug__"
