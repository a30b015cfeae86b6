"""New programs from those of the pool. To add a way, write a method and give it a weight in `Mutations.choices`."""

from __future__ import annotations

from contextlib import suppress
from typing import Callable

from .calls import Caller
from .pooling import ForkPool, Program
from .program import DeadEnd, RunningProgram
from .steps import last_variable, name_of
from .tactics import Tactics


class Mutations:
    def __init__(self, caller: Caller, tactics: Tactics, pool: ForkPool) -> None:
        self._caller, self._tactics, self._pool, self._draw = caller, tactics, pool, caller.draw
        weights = {
            self.go_on: 6, self.insert: 2, self.splice: 2, self.reorder: 2, self.change_literal: 5,
            self.change_arguments: 5,
        }  # fmt: skip
        self.choices: list[Callable[[Program, RunningProgram], None]] = [
            mutation for mutation, weight in weights.items() for _ in range(weight)
        ]

    def go_on(self, parent: Program, program: RunningProgram) -> None:
        """More calls, from the state in which it ends."""
        if not (parent.steps[-1].variables or parent.steps[-1].result):
            return self.change_arguments(parent, program)
        parent.replay(program)
        return self._call_something(program, self._draw.randint(1, 3))

    def insert(self, parent: Program, program: RunningProgram) -> None:
        place = self._draw.randrange(len(parent.steps))
        parent.begin(program)
        program.run_all(parent.steps[:place])
        self._call_something(program, 1)
        program.run_all(parent.steps[place:])

    def _call_something(self, program: RunningProgram, count: int) -> None:
        objects = self._objects(program)
        hostility = self._draw.choice((0, 0.001, 0.15))
        with suppress(DeadEnd):
            if objects and self._draw.random() < 0.85:
                self._tactics.use(program, self._draw.choice(objects), count, hostility)
            else:
                self._tactics.functions(program)

    def _objects(self, program: RunningProgram) -> list[int]:
        return [each for each in program.live() if self._caller.surface.is_ours(type(program[each]))]

    def splice(self, parent: Program, program: RunningProgram) -> None:
        """Another program follows, and mostly works on this one's objects instead of its own of the same type."""
        other = self._pool.programs[self._pool.choose()]
        if other.misuse:
            return self.change_literal(parent, program)
        parent.replay(program)
        own = {type(program[each]): each for each in self._objects(program)}
        numbers = {each: program.new_variable() for each in range(1, last_variable(other.steps) + 1)}
        for step in other.steps:
            program.run(step.renumbered(numbers))
            if step.result and self._draw.random() < 0.8:
                made = program.names.get(name_of(numbers[step.result]))
                numbers[step.result] = own.get(type(made), numbers[step.result])
        return None

    def reorder(self, parent: Program, program: RunningProgram) -> None:
        """A step moves, or is repeated. The first step makes what the others need, so it stays."""
        steps, draw = list(parent.steps), self._draw
        first = min(1, len(steps) - 1)
        place, roll = draw.randrange(first, len(steps)), draw.random()
        if roll < 0.5 and len(steps) > 2:
            steps.insert(draw.randrange(1, len(steps)), steps.pop(place))
        elif roll < 0.75:
            steps.insert(draw.randint(first, len(steps)), steps[place])
        else:
            steps[place:place] = steps[place : place + draw.randint(1, 2)] * draw.choice((1, 2, 4, 9, 17))
        parent._replace(steps=steps).replay(program)

    def change_literal(self, parent: Program, program: RunningProgram) -> None:
        literals = parent.literals()
        if not literals:
            return self.go_on(parent, program)
        place, literal = self._draw.choice(literals)
        self._caller.data.turn_to(parent.member_from(place))
        parent.with_value(place, literal, self._caller.data.changed(literal.value)).replay(program)
        return self._call_something(program, 1) if self._draw.random() < 0.2 else None

    def change_arguments(self, parent: Program, program: RunningProgram) -> None:
        """One call gets another argument or keyword, or another value for one."""
        steps = parent.steps
        place = len(steps) - 1 if self._draw.random() < 0.6 else self._draw.randrange(len(steps))
        parent.begin(program)
        program.run_all(steps[:place])
        step = steps[place]
        member, receiver = self._caller.member_in(program, step)
        if member and step.role != "misuse":
            arguments = self._caller.chooser.changed(step.arguments, member, self._draw.choice((0, 0.15)))
            expression = self._caller.expression(program, member, receiver, arguments)
            step = step._replace(
                code=expression, arguments=arguments, result=None if member.is_statement else step.result
            )
        program.run_all([step, *steps[place + 1 :]])
