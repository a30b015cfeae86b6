"""The pool as one fork sees it: the programs that it was given, and those that it adds, cut down to what they need."""

from __future__ import annotations

import functools
import time
from typing import Any, Callable, NamedTuple, Sequence

from .calls import Caller
from .coverage import Guidance
from .literals import Literal, literals_in, shrunk, with_value
from .program import RunningProgram
from .steps import Misuse, Step, last_variable, without_step

MAX_STEPS = 60
_MAX_WATCHED = 3
_FIRST_TRIALS, _TRIALS_PER_PROGRAM = 12, 0.25
"""A batch's allowance of runs for cutting down. While nearly every program is new, most are kept without a trial."""
_TRIAL_SECONDS, _MOST_TRIALS_OWED = 0.005, 40
"""In a search by the clock, a slower run counts as several. Cutting down is then broken off at this debt."""
_TRIES_FOR_STEPS, _TRIES_FOR_A_LITERAL = 16, 14
_SHORT_LITERAL = 32
_NEWEST = 6

Run = Callable[[Callable[[RunningProgram], Any]], RunningProgram]
"""Runs a tactic as a program of its own, and gives that program when it has ended."""


class Program(NamedTuple):
    steps: Sequence[Step]
    misuse: Misuse | None = None

    def replay(self, program: RunningProgram) -> None:
        """Whatever its steps raise."""
        self.begin(program)
        program.run_all(self.steps)

    def begin(self, program: RunningProgram) -> None:
        program.last_variable = last_variable(self.steps)
        if self.misuse:
            program.begin_misuse(self.misuse)

    def with_value(self, place: int, literal: Literal, value: Any) -> Program:
        steps = list(self.steps)
        steps[place] = with_value(steps[place], literal, value)
        return self._replace(steps=steps)

    def member_from(self, place: int) -> str:
        """The first that is called from this step on, which is the one to be given the step's literals."""
        return next((step.member for step in self.steps[place:] if step.member), "")

    def literals(self) -> list[tuple[int, Literal]]:
        """Each after the place of its step."""
        return [(place, literal) for place, step in enumerate(self.steps) for literal in literals_in(step)]

    def inputs(self) -> list[tuple[int, Literal]]:
        """The strings and containers that are worth varying many times, which a string of the wrong type is not."""
        return [
            (place, literal)
            for place, literal in self.literals()
            if isinstance(literal.value, (list, tuple, dict))
            or (isinstance(literal.value, (str, bytes)) and self.steps[place].caught != "TypeError")
        ]


def program_of(steps: Sequence[Sequence[Any]], misuse: Misuse | None) -> Program:
    return Program([Step(*fields) for fields in steps], misuse)


def leading_to(steps: Sequence[Step]) -> list[Step]:
    """The last step, and those before it that make or use its objects."""
    needed, kept = set(steps[-1].variables), [steps[-1]]
    for step in reversed(steps[:-1]):
        if step.caught != "TypeError" and (step.result in needed or needed.intersection(step.variables)):
            needed.update(step.variables)
            kept.insert(0, step)
    return kept


class ForkPool:
    def __init__(
        self, caller: Caller, guidance: Guidance, run: Run, record: Callable[[str, Any], None], is_counted: bool
    ) -> None:
        self._is_counted = is_counted
        self._caller, self._draw, self._guidance, self._run, self._record = caller, caller.draw, guidance, run, record
        self.programs: list[Program] = []
        """Those that were given, and then those on record as "pooled". The supervisor counts in the same way."""
        self.unsolved: list[int] = []
        """The places of those whose comparisons have not been tried."""
        self._given = 0
        self._solving: int | None = None
        self._trials: float = _FIRST_TRIALS
        self._claimed: set[int] = set()
        self._waiting: list[tuple[Program, list[int]]] = []

    def give(self, programs: Sequence[Program], unsolved: int) -> None:
        """The first `unsolved` have not been solved by a batch of this strategy."""
        self.programs, self._given, self.unsolved = list(programs), len(programs), list(range(unsolved))[::-1]
        for program in programs[:100]:
            self._remember(program)

    def take_unsolved(self) -> int:
        """One that this fork has added stays unsolved for a later one, which will know the words of its blocks."""
        if (place := self.unsolved.pop()) < self._given:
            self._record("solving", place)
            self._solving = place
        return place

    def end_solving(self) -> None:
        if self._solving is not None:
            self._record("solving", self._solving)
            self._solving = None

    def _remember(self, program: Program) -> None:
        for _, literal in program.inputs():
            self._caller.data.remember(literal.value)

    def choose(self) -> int:
        """What has only just been reached is the most likely to lead further."""
        count, draw = len(self.programs), self._draw
        if count > self._given and draw.random() < 0.4:
            return count - 1 - int(draw.random() ** 2 * min(_NEWEST, count - self._given))
        return int(draw.random() ** 1.5 * count)

    def notice(self, program: RunningProgram) -> None:
        """Each step that did something new ends a program that is worth keeping."""
        for length, blocks in program.news:
            new = [block for block in blocks if block not in self._claimed]
            if new or not blocks:
                self.propose(Program(program.trace[:length], program.misuse), new)

    def propose(self, program: Program, blocks: Sequence[int]) -> None:
        self._waiting.append((program, [block for block in blocks if block not in self._claimed]))
        self._claimed.update(blocks)

    def propose_midway(self, program: Program, blocks: Sequence[int]) -> None:
        """A running program's records stay only if it dies, so this one is pooled uncut if a later input kills."""
        self._put_on_record(program, blocks, False)
        self.propose(program, blocks)

    def keep_proposed(self, *, has_learnt: bool) -> None:
        """Called after each program. Cutting one down runs others, which may be proposed in their turn."""
        self._trials += _TRIALS_PER_PROGRAM
        while self._waiting:
            program, blocks = self._waiting.pop(0)
            if program.misuse and program.misuse[0] in ("shared", "racing"):  # A race does not repeat.
                continue
            short: Program | None = program._replace(steps=leading_to(program.steps))
            if blocks and self._trials > 0 and (len(program.steps) > 2 or _long_input(program)):
                short = self._cut_down(program, blocks)
            if short and len(short.steps) <= MAX_STEPS:
                short = _without_needless_misuse(short)
                if not has_learnt:
                    short = short._replace(steps=self._run(functools.partial(self._learn_from, short)).trace)
                self.add(short, blocks)

    def add(self, program: Program, blocks: Sequence[int], is_seed: bool = False) -> None:
        """A seed is kept even if it reached nothing new."""
        self._claimed.update(blocks)
        self._put_on_record(program, blocks, is_seed)
        self.unsolved.append(len(self.programs))
        self.programs.append(program)
        self._remember(program)

    def _put_on_record(self, program: Program, blocks: Sequence[int], is_seed: bool) -> None:
        has_input = bool(program.inputs())
        fields = {"steps": list(map(tuple, program.steps)), "misuse": program.misuse, "has_input": has_input}
        self._record("pooled", (fields, list(blocks), is_seed, self._guidance.guides))

    def _learn_from(self, short: Program, program: RunningProgram) -> None:
        """An input that gets further may be the first to make some object."""
        short.replay(program)
        if not (program.misuse or program.trace[-1].caught):
            self._caller.learn_call(program, program.trace[-1])

    def _reached(self, program: Program, watched: Sequence[int]) -> set[int]:
        def unguided(running: RunningProgram) -> None:
            running.guidance = Guidance()  # Taking blocks after a step would end the watch.
            program.replay(running)

        self._guidance.watch(watched)
        start = time.monotonic()
        self._run(unguided)
        self._trials -= 1 if self._is_counted else max(1, (time.monotonic() - start) / _TRIAL_SECONDS)
        blocks = self._guidance.take()
        if not self._claimed.issuperset(blocks):
            self.propose(program, blocks)
        return set(blocks).intersection(watched)

    def _cut_down(self, program: Program, blocks: list[int]) -> Program | None:
        """None if it does not reach its blocks a second time, as when they only set something up."""
        watched = blocks if len(blocks) <= _MAX_WATCHED else self._draw.sample(blocks, _MAX_WATCHED)
        steady = sorted(self._reached(program, watched))
        if not steady:
            return None

        def suffices(candidate: Program) -> bool:
            return self._trials > -_MOST_TRIALS_OWED and len(self._reached(candidate, steady)) == len(steady)

        shorter = program._replace(steps=leading_to(program.steps))
        if len(shorter.steps) < len(program.steps) and suffices(shorter):
            program = shorter
        for place in range(len(program.steps) - 1)[::-1][:_TRIES_FOR_STEPS]:
            if steps := without_step(program.steps, place):
                shorter = program._replace(steps=steps)
                program = shorter if suffices(shorter) else program
        return _with_shorter_input(program, suffices)


def _long_input(program: Program) -> tuple[int, Literal] | None:
    long = [each for each in program.inputs() if len(repr(each[1].value)) > _SHORT_LITERAL]
    return max(long, key=lambda each: len(repr(each[1].value)), default=None)


def _with_shorter_input(program: Program, suffices: Callable[[Program], bool]) -> Program:
    """A change to a short input is more likely to be to a part that matters."""
    if not (found := _long_input(program)):
        return program
    place, literal = found
    value = shrunk(literal.value, lambda less: suffices(program.with_value(place, literal, less)), _TRIES_FOR_A_LITERAL)
    return program.with_value(place, literal, value)


def _without_needless_misuse(program: Program) -> Program:
    """What is left of it may be ordinary use."""
    kind = program.misuse and program.misuse[0]
    for step in program.steps:
        has_callback = kind == "callback" and any("lambda" in str(piece) for piece in step.code)
        if step.role == "misuse" or has_callback or (kind == "closed" and step.role == "close") or kind == "outdated":
            return program
    return Program(program.steps)
