"""The experiments which show that crashes at different places come of one broken object."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from bindprobe.fuzzing.modules.crashes import CrashedProgram, empty_constructor, is_empty_constructor
from bindprobe.fuzzing.modules.description import ModuleDescription
from bindprobe.fuzzing.modules.worker import is_real_crash
from bindprobe.fuzzing.target.steps import Misuse, Recipe, Step, code, last_variable, steps_of
from bindprobe.model.outcome import Outcome, Verdict

_MAX_CONTROLS = 3
_LEAST_DEAD_PROBES = 3


def bare_maker(crash: CrashedProgram) -> tuple[str, Step] | None:
    """The step that made an object without giving it anything, and the kind of state that this may leave it in."""
    if crash.misuse and crash.misuse[0] == "uninitialised":
        return next((("uninitialised", step) for step in crash.steps if step.role == "misuse"), None)
    empty = empty_constructor(crash.steps)
    return ("empty", empty) if empty else None


def without_arguments(maker: Step) -> Step:
    return Step((f"{maker.member}()",), maker.result, maker.member, role="construct")


class Experiments:
    def __init__(
        self, module: ModuleDescription, recipes: Mapping[str, list[Recipe]], run: Callable[[list[Step]], Outcome]
    ) -> None:
        self._module, self._recipes, self._run = module, recipes, run
        self.ignores_arguments = cache(self._ignores_arguments)

    def _ignores_arguments(self, path: str) -> bool:
        """A class that only the library is meant to make often has a constructor which takes anything."""
        return self._run([Step((f"{path}(*[object()] * 9, unheard_of=object())",))]).verdict is Verdict.OK

    def without_ignored_arguments(self, steps: list[Step]) -> list[Step]:
        """Those of the constructors that make the last step's objects."""

        def is_needless(step: Step) -> bool:
            is_maker = step.role == "construct" and step.result in steps[-1].variables and not step.caught
            return is_maker and bool(step.arguments) and self.ignores_arguments(step.member)

        return [without_arguments(step) if is_needless(step) else step for step in steps]

    def runs_to_its_end(self, steps: Sequence[Step]) -> bool:
        """Whatever its steps raise."""
        return self._run([step._replace(caught="BaseException") for step in steps]).verdict is Verdict.OK

    def controls(self, steps: list[Step], maker: Step) -> list[list[Step]]:
        """The program with the object made in other ways that have been learnt."""
        place, taken, controls = steps.index(maker), last_variable(steps), []
        for recipe in self._recipes.get(self._module.classes[maker.member][0], ()):
            making, made, _ = steps_of(recipe, taken)
            alike = [step for step in making if step.role == "construct" and step.member == maker.member]
            is_empty = any(not step.arguments or self.ignores_arguments(step.member) for step in alike)
            if not (is_empty and is_empty_constructor(maker)):
                controls.append([*steps[:place], *making, Step((made,), maker.result), *steps[place + 1 :]])
        return controls[:_MAX_CONTROLS]

    def kills_most(self, making: Sequence[Step], variable: int, probes: Sequence[str]) -> bool:
        """Whether the object that these steps leave kills most of its members at a touch."""
        needed, dead = max(_LEAST_DEAD_PROBES, len(probes) // 2 + 1), 0
        for tried, form in enumerate(probes):
            if dead >= needed or dead + len(probes) - tried < needed:
                break
            dead += is_real_crash(self._run([*making, Step(code(form, variable, args=()))]))
        return dead >= needed

    def broken_base(self, kind: str, maker: Step, fatal: Step) -> Misuse | None:
        """The most general base whose own members die both on this object and on one of its own that is made alike."""
        variable = maker.result or 0
        for base in self._module.bases_of(maker.member):
            touches = [Step(code(form, variable, args=())) for form in base.probes]
            if fatal.member.startswith(f"{base.key}.") and set(fatal.variables) == {variable}:
                touches.insert(0, fatal)
            touches = [step._replace(caught="BaseException") for step in touches]
            making = "{0}()" if kind == "empty" else "{0}.__new__({0})"
            makers = Step(code(making, base.expression), variable), maker
            if touches and all(is_real_crash(self._run([each, *touches])) for each in makers):
                return base.state(kind)
        return None

    def cleared_attribute(self, steps: list[Step]) -> Misuse | None:
        """One that an earlier step deletes or sets to None, if the program runs to its end without that step."""
        for step in steps[:-1]:
            is_none = step.member.endswith("=") and step.code[-1] == "None"
            is_clearing = (is_none or step.role == "delete") and not step.caught
            if is_clearing and self.runs_to_its_end([each for each in steps if each is not step]):
                return "cleared", step.member[:-1]
        return None

    def spoiler(self, steps: list[Step]) -> Step | None:
        """The first call to leave the last step's receiver unusable. Each of these steps is needed for the crash."""
        *before, fatal = steps
        if not fatal.variables:
            return None
        receiver = fatal.variables[0]
        last = next((step for step in reversed(before) if receiver in (step.result, *step.variables)), None)
        if not last or not last.member or is_empty_constructor(last):
            return None
        probes = self._module.classes.get(last.member, ("", []))[1] if last.result == receiver else []
        probes = probes or self._module.probes_for(fatal.member)
        if not self.kills_most(before, receiver, probes):
            return None
        for place, step in enumerate(before[: before.index(last)], 1):  # A copy of a broken object is broken too.
            is_maker = any(step.result in later.variables for later in steps[place:])
            subject = step.result if is_maker else next(iter(step.variables), None)
            if step.member and subject and self.kills_most(before[:place], subject, probes):
                return step
        return last
