"""From a crashed program to a finding: what the crash needs, a short script, and a fresh process that confirms it.

Crashes at different places are one finding only on evidence that they come of one broken object. The evidence is a
control: the same program, with a sound object in the place of the broken one, runs to its end.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping, Sequence

from bindprobe.checks import Check
from bindprobe.fuzzing.findings import Finding, Symptom
from bindprobe.fuzzing.modules import addresses
from bindprobe.fuzzing.modules.causes import Experiments, bare_maker, without_arguments
from bindprobe.fuzzing.modules.crashes import (
    CrashedProgram,
    empty_constructor,
    name_of_call,
    name_of_member,
    object_in_state,
    script_of,
)
from bindprobe.fuzzing.modules.description import ModuleDescription
from bindprobe.fuzzing.modules.same_bug import entry_keys, input_keys, symptom_keys
from bindprobe.fuzzing.modules.shrinking import shrink_literals
from bindprobe.fuzzing.modules.worker import GUARD, PLAIN, ModuleWorker, is_real_crash
from bindprobe.fuzzing.target import threads
from bindprobe.fuzzing.target.steps import MISUSES, Misuse, Recipe, Step, without_step
from bindprobe.identity.fingerprint import call_path
from bindprobe.identity.signature import format_signature
from bindprobe.model.outcome import Outcome
from bindprobe.reduction.shrinker import Shrinker
from bindprobe.running.python.edits import syntax

RANK_WORDS = (
    "ordinary use",
    "a callback, a deleted attribute or an object made with no arguments",
    "a subclass or two threads",
    "`__new__`, `__init__` or `__setstate__` by hand",
    "a number that is taken for an address",
)
_MAX_SHRINKING_RUNS, _MAX_SHRINKING_RUNS_FOR_A_STATE = 200, 30
_TRIES_FOR_A_RACE, _TIMES_LONGER = 4, 20
_ROUNDS_OF_A_THREAD = re.compile(r"in range\((\d+)\):$", re.MULTILINE)


def _rounds_in(script: str) -> int:
    return max(map(int, _ROUNDS_OF_A_THREAD.findall(script)), default=0)


def _racing_longer(shrunk: str, script: str) -> str:
    """Threads that run in parallel meet by chance, so the script that is kept gives them many more chances."""
    rounds = _rounds_in(script)
    if rounds <= threads.ROUNDS or "threading.Thread" not in shrunk:
        return shrunk
    return _ROUNDS_OF_A_THREAD.sub(f"in range({rounds * _TIMES_LONGER}):", shrunk)


class CrashExamination:
    jobs = 1  # for the shrinker

    def __init__(
        self,
        crash: CrashedProgram,
        module: ModuleDescription,
        recipes: Mapping[str, list[Recipe]],
        known: Sequence[Symptom],
        deadline: float,
    ) -> None:
        self._crash, self._module = crash, module
        self._check: Check = PLAIN
        self._experiments = Experiments(module, recipes, self._run_steps)
        self._known, self._deadline = known, deadline
        self._steps = crash.steps
        self._kind = crash.misuse[0] if crash.misuse else None
        self._tries = _TRIES_FOR_A_RACE if self._kind in ("shared", "racing") else 1

    def __call__(self, worker: ModuleWorker) -> Finding | None:
        """None if the crash does not come again. A finding that is known has only its symptom."""
        self._worker = worker
        if self._crash.symptom.is_among(self._known):
            return Finding(self._crash.symptom)
        if known := self._known_state():
            return Finding(known)
        deaths = self._reproduce()
        if not deaths:
            return None
        entries = [key for outcome in deaths.values() for key in entry_keys(outcome)]
        if (symptom := Symptom("", symptom_keys(deaths.values(), None).union(entries))).is_among(self._known):
            return Finding(symptom)
        # What a stray pointer hits is a matter of luck, so it is the guard that must keep such a script on its bug.
        self._check = GUARD if GUARD in deaths and deaths[GUARD].story else next(iter(deaths))
        self._death = deaths[self._check]
        state = self._broken_state()
        if (symptom := Symptom("", symptom_keys(deaths.values(), state))).is_among(self._known):
            return Finding(symptom)
        self._drop_needless_steps()
        state = state or self._experiments.cleared_attribute(self._steps) or self._spoilt_state()
        if state and (symptom := Symptom("", frozenset([state]))).is_among(self._known):
            return Finding(symptom)
        return self._shrunk_and_confirmed(deaths, state)

    def _shrunk_and_confirmed(self, deaths: dict[Check, Outcome], state: Misuse | None) -> Finding | None:
        shrink_literals(self._steps, self._adopt_if_it_dies, self._deadline)
        script = syntax.text_of(syntax.parse(self._script(self._steps)))
        is_bare = state and state[0] in ("empty", "uninitialised")  # Such a script is short already.
        is_costly = _rounds_in(script) > threads.ROUNDS
        max_runs = _MAX_SHRINKING_RUNS_FOR_A_STATE if is_bare or is_costly else _MAX_SHRINKING_RUNS
        shrinker = Shrinker(script, self._death, self, self._deadline, max_runs=max_runs)
        shrinker.run()
        for text in dict.fromkeys([_racing_longer(shrinker.history[-1], script), shrinker.history[-1], script]):
            for check in list(dict.fromkeys([PLAIN, self._check])) * self._tries:
                if is_real_crash(outcome := self._worker.fresh(text, check)):
                    return self._finding(outcome, check, deaths.values(), state)
        return None

    def _script(self, steps: Iterable[Step]) -> str:
        return script_of(steps, self._module.modules, self._crash.imports) or ""

    def _run(self, script: str) -> Outcome:
        return self._worker.quick(script, self._check)

    def _run_steps(self, steps: list[Step]) -> Outcome:
        return self._run(self._script(steps))

    def _known_state(self) -> Symptom | None:
        """That of a finding which has shown such an object to be broken. One control will then do, and no new death."""
        if not (bare := bare_maker(self._crash)):
            return None
        kind, maker = bare
        symptom = Symptom("", frozenset(self._module.states_like(kind, maker.member)))
        if not symptom.is_among(self._known):
            return None
        if controls := self._experiments.controls(self._steps, maker):
            return symptom if self._experiments.runs_to_its_end(controls[0]) else None
        return symptom if maker.result in self._steps[-1].variables else None

    def _reproduce(self) -> dict[Check, Outcome]:
        """First without the calls that raised, which seldom matter."""
        shorter = [step for step in self._steps if not step.caught]
        for steps in ([shorter] if shorter == self._steps else [shorter, self._steps]) * self._tries:
            if deaths := self._worker.deaths(self._script(steps)):
                self._steps = steps
                return deaths
        return {}

    def judge(self, texts: Sequence[str]) -> list[Outcome | None]:
        """For the shrinker: the outcome of its one text, if that dies in the same way."""
        for _ in range(self._tries):
            outcome = self._run(texts[0])
            if is_real_crash(outcome) and call_path(outcome) == call_path(self._death):
                return [outcome]
        return [None]

    def _adopt_if_it_dies(self, steps: list[Step]) -> bool:
        if outcome := self.judge([self._script(steps)])[0]:
            self._steps, self._death = steps, outcome
        return bool(outcome)

    def _drop_needless_steps(self) -> None:
        for place in reversed(range(len(self._steps))):
            if shorter := without_step(self._steps, place):
                self._adopt_if_it_dies(shorter)

    def _broken_state(self) -> Misuse | None:
        """The state of an object without which, as an experiment shows, there is no crash."""
        misuses = [step for step in self._steps if step.role == "misuse"]
        if self._kind == "uninitialised" and misuses:
            maker = misuses[0]  # The constructor may leave the object just as broken, and needs no trick.
            self._adopt_if_it_dies([without_arguments(maker) if step is maker else step for step in self._steps])
            if maker in self._steps and (state := self._bare_state("uninitialised", maker)):
                return state
        elif self._kind and MISUSES[self._kind].state and misuses:
            control = [step._replace(code=step.control, role="") if step in misuses else step for step in self._steps]
            if self._is_harmless([step for step in control if step.code]):
                return self._crash.misuse
        if (simpler := self._experiments.without_ignored_arguments(self._steps)) != self._steps:
            self._adopt_if_it_dies(simpler)
        empty = empty_constructor(self._steps)
        return self._bare_state("empty", empty) if empty and self._death.cause == "null-dereference" else None

    def _spoilt_state(self) -> Misuse | None:
        """If some call leaves the object unusable. That may be a constructor which ignores its arguments."""
        if self._rank(None) or not (spoiler := self._experiments.spoiler(self._steps)):
            return None
        if spoiler.member in self._module.classes:
            empty = without_arguments(spoiler)
            if self._adopt_if_it_dies([empty if step is spoiler else step for step in self._steps]):
                self._drop_needless_steps()
                return self._experiments.broken_base("empty", empty, self._steps[-1]) or ("empty", empty.member)
        return "spoilt", spoiler.member

    def _bare_state(self, kind: str, maker: Step) -> Misuse | None:
        """If the crash needs the object to be made by this step. A base class that is as broken takes the blame."""
        if maker.member not in self._module.classes:
            return None
        (key, probes), experiments = self._module.classes[maker.member], self._experiments
        controls = experiments.controls(self._steps, maker)
        if not all(map(self._is_harmless, controls)):
            return None
        fatal = self._steps[-1]
        base = experiments.broken_base(kind, maker, fatal)
        # With no sound object to compare with, the evidence is that this one dies in other members too, or that the
        # fatal call is given nothing but an object which the library has never seen.
        is_only_suspect = kind == "uninitialised" and (
            base or (fatal.variables == [maker.result] and not fatal.arguments)
        )
        if controls or is_only_suspect or experiments.kills_most([maker], maker.result or 0, probes):
            return base or (kind, maker.member if kind == "empty" else key)
        return None

    def _is_harmless(self, control: list[Step]) -> bool:
        """If instead it dies in the same way, it is the more ordinary program, and the examination goes on with it."""
        if all(self._experiments.runs_to_its_end(control) for _ in range(self._tries)):
            return bool(self._script(control))
        self._adopt_if_it_dies(control)
        return False

    def _finding(self, outcome: Outcome, check: Check, deaths: Iterable[Outcome], state: Misuse | None) -> Finding:
        assert outcome.script
        misuse = state
        if self._kind == "callback" and not state:
            nodes = ast.walk(syntax.parse(outcome.script.text))
            misuse = self._crash.misuse if any(isinstance(node, ast.Lambda) for node in nodes) else None
        words = " ".join(state) if state else call_path(outcome)
        kind, _, place = (outcome.signature or "").rpartition(":")[0].partition(":")
        is_address = addresses.follows_a_number(self._steps, self._death, self._run_steps)
        return Finding(
            Symptom(words, symptom_keys([*deaths, outcome], misuse).union(input_keys(outcome))),
            format_signature(kind, place, [words]),
            self._title(outcome, misuse),
            outcome,
            check,
            rank=len(RANK_WORDS) - 1 if is_address else self._rank(misuse),
            misuse=misuse,
        )

    def _title(self, outcome: Outcome, misuse: Misuse | None) -> str:
        death = (outcome.cause if outcome.story else None) or outcome.exception or outcome.signal or outcome.cause
        if misuse and misuse[0] == "cleared":
            return f"{death} after {name_of_member(misuse[1])} is deleted or set to None"
        if misuse and misuse[0] == "spoilt":
            return f"{death} on an object that {name_of_member(misuse[1])} left broken"
        if misuse and misuse[0] == "racing":
            return f"{death} in {name_of_member(misuse[1])} beside a second thread"
        if misuse and MISUSES[misuse[0]].state:
            return f"{death} on {object_in_state(misuse)}"
        name = name_of_call(self._steps)
        if misuse:
            return f"{death} in {name} with a callback"
        is_closed = any(step.role == "close" for step in self._steps[:-1])
        return f"{death} in {name} after a close" if is_closed else f"{death} in {name}"

    def _rank(self, misuse: Misuse | None) -> int:
        if addresses.is_passed_in(self._steps, self._death):
            return len(RANK_WORDS) - 1
        roles = {step.role for step in self._steps}
        return max(
            MISUSES[misuse[0]].rank if misuse else 0,
            self._crash.rank if "misuse" in roles else 0,
            1 if "delete" in roles else 0,
            MISUSES["reinitialised"].rank if any(step.member.endswith(".__setstate__") for step in self._steps) else 0,
        )
