"""What lies one small change from a program that has just joined the pool. Each is tried once, and not left to chance.

A branch that needs one more key, keyword or call gives no sign until it is taken, and chance seldom finds that one.
"""

from __future__ import annotations

import functools
import re
from typing import Any, Callable, Iterator, Sequence

from .arguments import is_keyword_name
from .calls import Caller
from .pooling import Program
from .program import DeadEnd, RunningProgram
from .steps import Arguments
from .surface import Member

Mutation = Callable[[Program, RunningProgram], None]

_MAX_MEMBERS, _MAX_KEYWORDS, _MAX_OPTIONS = 16, 16, 12
_MAX_ITEMS, _MAX_DEPTH, _MAX_FIELDS = 4, 5, 24
_OF_EACH_KIND: list[Any] = [None, True, -1, 0, 0.5, "", "a", b"a", [], [1], [{}], {}]
_FOR_A_KEYWORD = ("1", "-1", "0", "None", "'a'", "[1]")


def values_near(value: Any, words: Sequence[str], depth: int = 0) -> Iterator[Any]:
    """With each word as one more key of each mapping, and with a value of each kind in the place of each item."""
    if isinstance(value, (list, tuple)) and depth < _MAX_DEPTH:
        for place, item in enumerate(value[:_MAX_ITEMS]):
            for other in values_near(item, words, depth + 1):
                yield type(value)((*value[:place], other, *value[place + 1 :]))
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        yield from ({**value, word: None} for word in words if word not in value)
        for key, item in list(value.items())[-_MAX_ITEMS:]:
            yield from ({**value, key: other} for other in values_near(item, words, depth + 1))
    if depth:
        yield from _OF_EACH_KIND
    elif isinstance(value, int):
        yield from (each for each in (0, -1, value + 1) if each != value)
    elif isinstance(value, (str, bytes)):
        yield from _with_long_numbers(value)


def _with_long_numbers(string: Any) -> Iterator[Any]:
    """One more digit takes no new branch until there are too many."""
    digit: Any = r"\d\b" if isinstance(string, str) else rb"\d\b"
    for _, found in zip(range(_MAX_ITEMS), re.finditer(digit, string)):
        yield from (string[: found.end()] + found[0] * count + string[found.end() :] for count in (40, 400))


def extremes_of(value: Any) -> Iterator[Any]:
    """A size that is too large for its buffer takes the same branches as one that fits, so only the guard can tell."""
    if isinstance(value, bytes):
        yield from (value[:at] + b"\xff" + value[at + 1 :] for at in range(min(len(value), _MAX_FIELDS)))
    if type(value) in (str, bytes) and value:
        yield from (value[:-1], value + value[-1:] * 300)


class NearbyCalls:
    """What can be called is known only once the program has run, so one mutation gives `queue` the next."""

    def __init__(self, caller: Caller, queue: Callable[[Mutation], None]) -> None:
        self._caller, self._queue = caller, queue

    def survey(self, parent: Program, program: RunningProgram) -> None:
        """Each member is to be called next, and each of its own words is to be a keyword of the last call."""
        caller, last = self._caller, parent.steps[-1]
        parent.replay(program)
        if parent.misuse or program.trace[-1].caught == "TypeError":
            return
        member, receiver = caller.member_in(program, last)
        if receiver:
            members = [each for each in caller.surface.members(type(program[receiver])) if each.is_listed]
            for each in caller.draw.sample(members, min(len(members), _MAX_MEMBERS)):
                self._queue(functools.partial(self._call_next, each, receiver))
        if member and member.is_call:
            caller.data.turn_to(member.key)
            taken = {name for name, _ in last.arguments}
            words = [each for each in caller.data.own_words if is_keyword_name(each) and each not in taken]
            self._add_keywords(words[:_MAX_KEYWORDS])

    def _call_next(self, member: Member, receiver: int, parent: Program, program: RunningProgram) -> None:
        parent.replay(program)
        self._caller.call(program, member, receiver, self._caller.chooser.arguments(member, 0))

    def _add_keywords(self, words: Sequence[str]) -> None:
        if words:
            self._queue(functools.partial(self._try_keyword, words))

    def _try_keyword(self, words: Sequence[str], parent: Program, program: RunningProgram) -> None:
        """The first word gets more values unless it is refused by name. If 1 will not do, those include its words.

        The other words follow, unless the member takes no keywords at all.
        """
        error = self._with_keyword(words[0], _FOR_A_KEYWORD[0], parent, program)
        complaint = " ".join(each for each in error.args if type(each) is str) if type(error) is TypeError else ""
        if "no keyword" not in complaint:
            self._add_keywords(words[1:])
        if "keyword" not in complaint:
            options = list(filter(self._caller.data.is_allowed, self._caller.data.own_words)) if error else []
            for source in (*_FOR_A_KEYWORD[1:], *map(ascii, options[:_MAX_OPTIONS])):
                self._queue(functools.partial(self._give_keyword, words[0], source))

    def _give_keyword(self, word: str, source: str, parent: Program, program: RunningProgram) -> None:
        self._with_keyword(word, source, parent, program)

    def _with_keyword(self, word: str, source: str, parent: Program, program: RunningProgram) -> BaseException | None:
        *before, last = parent.steps
        parent.begin(program)
        program.run_all(before)
        member, receiver = self._caller.member_in(program, last)
        if not member:
            raise DeadEnd
        self._caller.data.turn_to(member.key)
        arguments: Arguments = (*last.arguments, (word, ("literal", source)))
        expression = self._caller.expression(program, member, receiver, arguments)
        return program.run(last._replace(code=expression, arguments=arguments))
