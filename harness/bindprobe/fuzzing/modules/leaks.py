"""Looking for leaks among the pool's programs: a cheap screen for all, and the `leaks` check for the suspects."""

from __future__ import annotations

import ast
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bindprobe.fuzzing.findings import Finding, Symptom
from bindprobe.fuzzing.loop import PROGRAMS_PER_RUN, Budget
from bindprobe.fuzzing.modules.causes import without_arguments
from bindprobe.fuzzing.modules.crashes import CrashedProgram, name_of_call, script_of, symptom_of
from bindprobe.fuzzing.modules.pool import PooledProgram
from bindprobe.fuzzing.modules.same_bug import input_keys
from bindprobe.fuzzing.modules.shrinking import shrink_literals
from bindprobe.fuzzing.modules.small_inputs import is_small, may_be_small
from bindprobe.fuzzing.modules.worker import LEAKS, ModuleWorker
from bindprobe.fuzzing.target.steps import Step, without_step
from bindprobe.identity.fingerprint import call_path
from bindprobe.identity.places import Stack
from bindprobe.identity.signature import format_signature
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.python.edits import syntax

_SHARE, _FREE_SECONDS, _FREE_PROGRAMS = 0.05, 1.0, 2500
"""The screen's part of the effort, and what it may cost besides."""
_BATCH_SECONDS = 0.5
_FEWEST_FOR_A_BATCH, _MOST_FOR_A_BATCH, _BATCHES_BETWEEN = 20, 60, 6
_PROGRAMS_PER_SCRIPT = 10
_SUSPECTS_OF_A_MEMBER = 2
_LEAST_CHECK_SECONDS, CHECK_SECONDS = 10.0, 60.0
_LOST = {"reference-loss": "Lost reference", "reference-gain": "Leaked reference", "descriptors": "Leaked descriptor"}


def repeating(steps: Sequence[Step], modules: Sequence[str], imports: Sequence[str], *, for_screen: bool) -> str:
    """A script in which the steps are the function `step`, so that each call makes and drops its own objects."""
    statements = syntax.parse(script_of(steps, modules, imports) or "").body
    heading: list[ast.stmt] = [each for each in statements if isinstance(each, syntax.Import)]
    tree = syntax.parse("def step(): return locals()" if for_screen else "def step(): pass")
    function = tree.body[0]
    assert isinstance(function, ast.FunctionDef)
    body = [each for each in statements if each not in heading]
    function.body = [*body, *function.body] if for_screen or not body else body
    tree.body[:0] = heading
    return syntax.text_of(tree)


@dataclass
class ScreenBatch:
    programs: list[PooledProgram]
    scripts: list[str]
    seconds: float
    scores: list[float] = field(init=False)
    size = 0

    def run(self, worker: ModuleWorker) -> None:
        self.scores = worker.growth(self.scripts, self.seconds)


class LeakScreen:
    """Each pooled program is tried once. The members that have been tried least come first."""

    def __init__(self, budget: Budget, imports: Sequence[str]) -> None:
        self._budget, self._imports = budget, imports
        self._seen: set[PooledProgram] = set()
        self._waiting: list[tuple[int, PooledProgram]] = []
        self._turns: Counter[tuple[str, str]] = Counter()
        self._suspects: Counter[str] = Counter()
        self._spent = 0.0
        self._batches_since = self.screened = 0

    def next_batch(
        self, pool: Sequence[PooledProgram], modules: Sequence[str], effort: float, *, is_last: bool
    ) -> ScreenBatch | None:
        """`effort` is what the search's other batches have cost."""
        self._batches_since += 1
        if self._spent > _SHARE * effort + self._budget.cost(_FREE_SECONDS, _FREE_PROGRAMS):
            return None
        self._take_in(pool)
        is_due = is_last or self._batches_since > _BATCHES_BETWEEN or len(self._waiting) >= _FEWEST_FOR_A_BATCH
        if not (self._waiting and is_due and (is_last or self._batches_since > 1)):
            return None
        self._waiting.sort(key=lambda entry: entry[0])
        programs = [program for _, program in self._waiting[:_MOST_FOR_A_BATCH]]
        del self._waiting[:_MOST_FOR_A_BATCH]
        self._batches_since = 0
        scripts = [repeating(each.steps, modules, self._imports, for_screen=True) for each in programs]
        return ScreenBatch(programs, scripts, math.inf if self._budget.programs else _BATCH_SECONDS)

    def _take_in(self, pool: Sequence[PooledProgram]) -> None:
        for program in pool:
            if program not in self._seen and not program.misuse and may_be_small(program.steps):
                self._turns[kind := (program.member, program.steps[-1].caught)] += 1
                self._waiting.append((self._turns[kind], program))
        self._seen = set(pool)

    def digest(self, batch: ScreenBatch, seconds: float) -> Iterator[CrashedProgram]:
        self._spent += self._budget.cost(seconds, _PROGRAMS_PER_SCRIPT * len(batch.scores) + PROGRAMS_PER_RUN)
        self.screened += len(batch.scores)
        self._waiting += [(0, program) for program in batch.programs[len(batch.scores) :]]
        for program, score in zip(batch.programs, batch.scores, strict=False):
            if score and self._suspects[program.member] < _SUSPECTS_OF_A_MEMBER:
                self._suspects[program.member] += 1
                yield CrashedProgram(program.steps, imports=list(self._imports), verdict=Verdict.LEAK)


class LeakExamination:
    def __init__(
        self, program: CrashedProgram, modules: Sequence[str], known: Sequence[Symptom], deadline: float
    ) -> None:
        self._program, self._modules, self._known, self._deadline = program, modules, known, deadline
        self._steps = program.steps

    def __call__(self, worker: ModuleWorker) -> Finding | None:
        """None if it is no leak. One that is known has only its symptom."""
        self._worker = worker
        leaking = list(self._leaking_beginnings())
        new = [steps for steps in leaking if not symptom_of(Verdict.LEAK, steps).is_among(self._known)]
        if not new:
            return Finding(symptom_of(Verdict.LEAK, leaking[0])) if leaking else None
        self._steps = new[0]
        for place in reversed(range(len(self._steps) - 1)):
            if (step := self._steps[place]).role == "construct" and step.arguments and not step.caught:
                self._adopt_if_it_grows([*self._steps[:place], without_arguments(step), *self._steps[place + 1 :]])
            if shorter := without_step(self._steps, place):
                self._adopt_if_it_grows(shorter)
        shrink_literals(self._steps, self._adopt_if_it_grows, self._deadline)
        script = repeating(self._steps, self._modules, self._program.imports, for_screen=False)
        if not is_small(self._steps) or worker.keeps_within_reach(script):
            return None
        seconds = min(CHECK_SECONDS, max(_LEAST_CHECK_SECONDS, self._deadline - time.monotonic()))
        outcome = worker.fresh(script, LEAKS, seconds)
        return self._finding(outcome) if outcome.verdict is Verdict.LEAK else None

    def _scores(self, programs: Sequence[Sequence[Step]]) -> list[float]:
        imports = self._program.imports
        return self._worker.growth([repeating(steps, self._modules, imports, for_screen=True) for steps in programs])

    def _leaking_beginnings(self) -> Iterator[list[Step]]:
        """The program up to each step that adds to its growth. So a constructor's leak is not blamed on a method."""
        beginnings = [self._steps[:end] for end in range(1, len(self._steps) + 1)]
        scores = self._scores(beginnings)
        if len(scores) == len(beginnings) and scores[-1]:
            for place, steps in enumerate(beginnings):
                # What a later step gives back, as `free(handle)` does, has not leaked.
                if min(scores[place:]) >= 1 + 1.2 * max(scores[:place], default=0):
                    yield steps

    def _adopt_if_it_grows(self, steps: list[Step]) -> bool:
        """It must still be the last step that leaks."""
        before, after = [*self._scores([steps[:-1], steps]), 0, 0][:2]
        if grows := after >= 1 + 1.2 * before:
            self._steps = steps
        return grows

    def _finding(self, outcome: Outcome) -> Finding:
        words, name = symptom_of(Verdict.LEAK, self._steps).words, name_of_call(self._steps)
        title = f"{_LOST.get(outcome.cause or '', 'Leak')} in {name}"
        title += " when it raises" if self._steps[-1].caught else ""
        return Finding(symptom_of_leak(words, outcome), format_signature("leak", name, [words]), title, outcome, LEAKS)


def symptom_of_leak(words: str, outcome: Outcome) -> Symptom:
    """Two members leak alike if their blocks are made on the same call path, or at one place on one input."""
    paths = [("leak", call_path(outcome))] if Stack(outcome).own else []
    return Symptom(words, frozenset([words, *paths, *input_keys(outcome)]))
