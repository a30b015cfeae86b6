"""A pass over a large API: each member is called plausibly, and then with None for each required argument in turn.

Chance would take far longer to get round to them all.
"""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any, Callable, Iterator, NamedTuple, Sequence

from .calls import Caller
from .program import DeadEnd, RunningProgram
from .steps import Recipe, Step, replaced
from .surface import Member, type_key

PLAUSIBLE = -1
"""In the place of the number of the argument that is None."""
_TRIES = 3

Tactic = Callable[[RunningProgram], None]


class SweepOrder(NamedTuple):
    begun: Sequence[tuple[str, int]]
    """The calls of earlier batches: each a member, and the place of its None."""
    deadly_types: Sequence[str]
    """Their objects have died of plausible calls, and probably would of all others."""


class _Call(NamedTuple):
    member: Member
    receiver: str
    """The key of its type, or empty for a function."""
    place: int


class Sweep:
    def __init__(self, caller: Caller, order: SweepOrder, record: Callable[[str, Any], None]) -> None:
        self._caller, self._record = caller, record
        self._begun, self._deadly = set(map(tuple, order.begun)), set(order.deadly_types)
        self._types = {type_key(kind): kind for kind in caller.surface.classes}

    def tactics(self) -> Iterator[Tactic]:
        """Each is on record as begun, so that one which kills the fork is not made again."""
        while calls := self._plausible_calls() or self._calls_with_none():
            for call in calls:
                if (call.member.key, call.place) not in self._begun:  # Two types may inherit one member.
                    self._begun.add((call.member.key, call.place))
                    self._record("sweeping", (call.member.key, call.place, call.receiver))
                    yield functools.partial(self._make, call)
        self._record("swept", len(self._caller.known.recipes))

    def _members(self) -> Iterator[tuple[Member, str]]:
        """The functions, and the members of each type that can be made."""
        surface = self._caller.surface
        yield from ((member, "") for member in surface.functions)
        for key in self._caller.known.recipes:
            if key in self._types and key not in self._deadly:
                yield from ((member, key) for member in surface.members(self._types[key]) if member.is_listed)

    def _plausible_calls(self) -> list[_Call]:
        """Those with the fewest arguments come first, and give the objects that the others take."""
        calls = (_Call(*each, PLAUSIBLE) for each in self._members() if (each[0].key, PLAUSIBLE) not in self._begun)
        return sorted(calls, key=lambda call: self._required(call.member))

    def _calls_with_none(self) -> list[_Call]:
        return [
            _Call(member, receiver, place)
            for member, receiver in self._members()
            for place in range(self._required(member))
            if (member.key, place) not in self._begun
        ]

    def _required(self, member: Member) -> int:
        if member.overloads:
            return max(sum(each.is_required for each in parameters) for parameters in member.overloads)
        return min(map(len, self._caller.known.accepted_arguments.get(member.key, ())), default=1)

    def _make(self, call: _Call, program: RunningProgram) -> None:
        """Other values are tried if it is refused, unless they are known to be good."""
        caller, member = self._caller, call.member
        receiver = program.follow(self._soundest_recipe(call.receiver)) if call.receiver else None
        for _ in range(_TRIES):
            arguments = caller.chooser.plausible(member)
            if 0 <= call.place < len(arguments):
                arguments = replaced(arguments, call.place, ("literal", "None"))
            is_settled = member.key in caller.known.accepted_arguments or (
                member.overloads and self._required(member) == (call.place != PLAUSIBLE)
            )
            with suppress(DeadEnd):
                if caller.call(program, member, receiver, arguments)[0] or is_settled:
                    return

    def _soundest_recipe(self, key: str) -> Recipe:
        """An object that a constructor made of nothing, or of None, may hold a null pointer."""

        def is_doubtful(step: Step) -> bool:
            is_empty = step.role == "construct" and not step.arguments
            return is_empty or any(value == ("literal", "None") for _, value in step.arguments)

        recipes = self._caller.known.recipes[key]
        return min(recipes, key=lambda recipe: (any(is_doubtful(Step(*each)) for each in recipe[0]), len(recipe[0])))
