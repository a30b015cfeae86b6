"""From a program that ran out of time to a finding, if it is stuck and not merely slow or waiting.

Its numbers and strings are first shrunk to the least that still take a tenth of a second. Work that grows with its
input then ends well within the time limit, and a loop that never ends still does not.
"""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence

from bindprobe.fuzzing.findings import Finding, Symptom
from bindprobe.fuzzing.modules.causes import Experiments
from bindprobe.fuzzing.modules.crashes import (
    CrashedProgram,
    empty_constructor,
    name_of_call,
    object_in_state,
    script_of,
    symptom_of,
)
from bindprobe.fuzzing.modules.description import ModuleDescription
from bindprobe.fuzzing.modules.same_bug import input_keys
from bindprobe.fuzzing.modules.shrinking import shrink_literals
from bindprobe.fuzzing.modules.small_inputs import is_small
from bindprobe.fuzzing.modules.worker import PLAIN, ModuleWorker
from bindprobe.fuzzing.target.literals import literals_in, with_value
from bindprobe.fuzzing.target.steps import MISUSES, Misuse, Recipe, Step, code, without_step
from bindprobe.identity.places import Stack
from bindprobe.identity.signature import format_signature
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.python.edits import syntax

HANG_SECONDS = 5.0
_SLOW_SECONDS, _FIRST_CHECK_SECONDS, _WAITING_SECONDS = 0.1, 1.0, 0.5
_WALL_SECONDS_PER_CPU_SECOND = 30
_ENDLESS = 10_000
"""An iterator that gives this many items may rightly never end."""
_EXHAUSTING = """for each in [{0}]:
    if hasattr(each, '__next__') and len(list(zip(range({1}), each))) == {1}:
        raise SystemExit(99)"""


class HangExamination:
    def __init__(
        self,
        program: CrashedProgram,
        module: ModuleDescription,
        recipes: Mapping[str, list[Recipe]],
        known: Sequence[Symptom],
        deadline: float,
        *,
        may_be_waiting: bool,
    ) -> None:
        self._program, self._module, self._known, self._deadline = program, module, known, deadline
        self._experiments = Experiments(module, recipes, lambda steps: self._worker.quick(self._script(steps), PLAIN))
        self._steps, self._may_be_waiting = program.steps, may_be_waiting

    def __call__(self, worker: ModuleWorker) -> Finding | None:
        """None if it is no hang."""
        self._worker, limit = worker, min(HANG_SECONDS, worker.timeout)
        if self._program.symptom.is_among(self._known):
            return Finding(self._program.symptom)
        if self._may_be_waiting and not _is_spinning(worker.quick(self._script(self._steps), PLAIN, _WAITING_SECONDS)):
            return None
        if not self._spins(self._steps, min(_FIRST_CHECK_SECONDS, limit)):
            return None
        state = self._empty_state()
        if state and (symptom := Symptom("", frozenset([state]))).is_among(self._known):
            return Finding(symptom)
        for place in reversed(range(len(self._steps) - 1)):
            if shorter := without_step(self._steps, place):
                self._adopt_if_slow(shorter)
        shrink_literals(self._steps, self._adopt_if_slow, self._deadline)
        self._shrink_numbers()
        if not is_small(self._steps) or self._is_given_no_end() or not self._spins(self._steps, limit):
            return None
        return self._confirmed(state)

    def _empty_state(self) -> Misuse | None:
        """If it is stuck on an object that was given nothing, and ends on those that are made in other ways."""
        if (simpler := self._experiments.without_ignored_arguments(self._steps)) != self._steps:
            self._adopt_if_slow(simpler)
        maker = empty_constructor(self._steps)
        if not maker or maker.member not in self._module.classes:
            return None
        controls = self._experiments.controls(self._steps, maker)
        return ("empty", maker.member) if controls and all(map(self._experiments.runs_to_its_end, controls)) else None

    def _confirmed(self, state: Misuse | None) -> Finding | None:
        script = self._script([*self._steps[:-1], self._steps[-1]._replace(result=None)])
        if not (hang := still_hangs(syntax.text_of(syntax.parse(script)), self._worker)):
            return None
        words, name = symptom_of(Verdict.HANG, self._steps).words, name_of_call(self._steps)
        outcome, timeout = hang
        symptom, signature = symptom_of_hang(words, outcome, state), format_signature("hang", name, [words])
        if state:
            title, rank = f"Hang on {object_in_state(state)}", MISUSES[state[0]].rank
            return Finding(symptom, signature, title, outcome, PLAIN, rank=rank, misuse=state, timeout=timeout)
        rank = self._program.rank if any(step.role == "misuse" for step in self._steps) else 0
        return Finding(symptom, signature, f"Hang in {name}", outcome, PLAIN, rank=rank, timeout=timeout)

    def _script(self, steps: Sequence[Step]) -> str:
        return script_of(steps, self._module.modules, self._program.imports) or ""

    def _spins(self, steps: Sequence[Step], seconds: float) -> bool:
        """Whether the last step uses this much CPU time, which a busy machine does not change."""
        timer = Step((f"import signal; signal.setitimer(signal.ITIMER_PROF, {seconds})",))
        script = self._script([*steps[:-1], timer, steps[-1]])
        outcome = self._worker.quick(script, PLAIN, _WALL_SECONDS_PER_CPU_SECOND * seconds)
        return outcome.signal == "SIGPROF" or _is_spinning(outcome)

    def _adopt_if_slow(self, steps: list[Step]) -> bool:
        if is_slow := time.monotonic() < self._deadline and self._spins(steps, _SLOW_SECONDS):
            self._steps = steps
        return is_slow

    def _shrink_numbers(self) -> None:
        """Each by bisection, towards zero."""
        for place in range(len(self._steps)):
            for number in range(len(literals_in(self._steps[place]))):
                step = self._steps[place]
                literal = literals_in(step)[number]
                if type(literal.value) not in (int, float) or not 1 < abs(literal.value) < math.inf:
                    continue
                quick, slow = 0, int(literal.value)
                while abs(slow - quick) > max(1, abs(slow) // 50):
                    middle = (slow + quick) // 2
                    changed = with_value(step, literal, type(literal.value)(middle))
                    if self._adopt_if_slow([*self._steps[:place], changed, *self._steps[place + 1 :]]):
                        slow = middle
                    else:
                        quick = middle

    def _is_given_no_end(self) -> bool:
        """Whether an iterator that the last step uses never runs out."""
        if not (variables := self._steps[-1].variables):
            return False
        names = tuple(piece for variable in variables for piece in (variable, ", "))
        script = self._script([*self._steps[:-1], Step(code(_EXHAUSTING, names, str(_ENDLESS)))])
        return self._worker.quick(script, PLAIN).exit_code == 99


def _is_spinning(outcome: Outcome) -> bool:
    return outcome.verdict is Verdict.HANG and outcome.cause == "spinning"


def still_hangs(script: str, worker: ModuleWorker) -> tuple[Outcome, float] | None:
    """The verdict of a fresh run, and its time limit. That is longer if the imports used up the first."""
    limit = min(HANG_SECONDS, worker.timeout)
    for seconds in (limit, 4 * limit):
        outcome = worker.fresh(script, PLAIN, seconds)
        if outcome.verdict is not Verdict.HANG:
            return None
        if outcome.line and not script.split("\n")[outcome.line - 1].startswith(("import ", "from ")):
            return (outcome, min(seconds, worker.timeout)) if _is_spinning(outcome) else None
    return None


def symptom_of_hang(words: str, outcome: Outcome, state: Misuse | None) -> Symptom:
    """Two members hang alike in the same named function, on the same input, or on the same broken object."""
    if state:
        return Symptom(" ".join(state), frozenset([state]))
    own = Stack(outcome).own
    named = [outcome.signature] if own and own[-1].function else []
    return Symptom(words, frozenset([words, *named, *input_keys(outcome)]))
