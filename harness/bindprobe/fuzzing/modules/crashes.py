"""A program that killed its fork: its steps as they were recorded, and its script."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from bindprobe.fuzzing.findings import Symptom
from bindprobe.fuzzing.target.literals import Literal, source_for, with_source
from bindprobe.fuzzing.target.steps import MISUSES, Misuse, Step, source_of
from bindprobe.fuzzing.target.values import MODULES
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.python.edits import syntax

_TAKES_AN = re.compile(r"_*(?!one|eu)(?:[aeiox]|un(?!i)|u[lmp])", re.IGNORECASE)
"""Going by sound: an Unpacker and an XMLParser, but a Union."""
_LONGEST_CALL = 160


@dataclass(eq=False)
class CrashedProgram:
    steps: list[Step]
    misuse: Misuse | None = None
    """What the program did that careful code would not. Whether the crash needs it is not known yet."""
    call_path: str = ""
    hits: int = 1
    imports: list[str] = field(default_factory=list)
    """Those of the user's examples, whose statements may be among the steps."""
    verdict: Verdict = Verdict.CRASH
    """Or else what it is only suspected of: a hang, if it ran out of time, or a leak."""
    seen: str = ""
    """How its fork died, as `death_in_words` gives it."""

    @property
    def rank(self) -> int:
        return MISUSES[self.misuse[0]].rank if self.misuse else 0

    @property
    def circumstances(self) -> tuple[object, ...]:
        """Once this crash is explained, so is any other that happens at the same place after the same misuse."""
        empty = empty_constructor(self.steps)
        return self.call_path, self.misuse, empty and empty.member

    @property
    def symptom(self) -> Symptom:
        if self.verdict is not Verdict.CRASH:
            return symptom_of(self.verdict, self.steps)
        keys = {self.call_path, self.circumstances} if self.call_path else {id(self)}
        return Symptom(self.call_path, frozenset(keys))


@dataclass
class LastProgram:
    """What a fork had recorded of the program that it was running when it ended."""

    steps: list[Step] = field(default_factory=list)
    misuse: Misuse | None = None
    last_call: Step | None = None
    """The last call that the program chose, as opposed to those in recipes."""
    ended_in_recipe: bool = False
    inputs: int = 0
    """How many it had been given, if it was run with many."""


class _Varied(NamedTuple):
    """A program that is run with many inputs, each in the place of one literal."""

    steps: list[Step]
    misuse: Misuse | None
    place: int
    span: tuple[int, int, int]

    def steps_with(self, source: str | None) -> list[Step]:
        """As target/inputs.py runs them."""
        steps = [step._replace(caught=step.caught and "Exception") for step in self.steps]
        steps[-1] = steps[-1]._replace(caught="")
        if source:
            steps[self.place] = with_source(steps[self.place], Literal(*self.span, None), source)
        return steps


def last_program(records: Iterable[tuple[str, Any]]) -> LastProgram | None:
    """None if the records are damaged: a stray write can land in the very strings that describe a program."""
    program, varied = LastProgram(), None
    try:
        for kind, value in records:
            if kind in ("step", "recipe step"):
                program.steps.append(step := msgspec.convert(value, Step))
                program.ended_in_recipe = kind == "recipe step"
                if step.member and not program.ended_in_recipe:
                    program.last_call = step
            elif kind == "raised" and program.steps:
                program.steps[-1] = program.steps[-1]._replace(caught="Exception" if value else "BaseException")
            elif kind == "misuse":
                program.misuse = msgspec.convert(value, Misuse)
            elif kind == "inputs":
                varied = msgspec.convert(value, _Varied)
                program.steps, program.misuse = varied.steps_with(None), varied.misuse
            elif kind == "input" and varied:
                count, given = value
                program.steps = varied.steps_with(source_for(given))
                program.inputs = int(count)
    except (msgspec.ValidationError, ValueError, TypeError, IndexError):
        return None
    if program.misuse and not (program.misuse[0] in MISUSES and program.misuse[1].isprintable()):
        return None
    return program if all(step.member.isprintable() for step in program.steps) else None


def death_in_words(outcome: Outcome) -> str:
    death = (outcome.cause if outcome.story else None) or outcome.exception or outcome.signal or "a crash"
    return f"{death} in {outcome.culprit.function}" if outcome.culprit and outcome.culprit.function else death


def call_in_words(steps: Sequence[Step]) -> str:
    """The last statement, with the member that it calls if it does not show that."""
    last = steps[-1]
    source = ascii(source_of(last.code))[1:-1] if "\n" in source_of(last.code) else source_of(last.code)
    if len(source) > _LONGEST_CALL:
        source = source[: _LONGEST_CALL - 1] + "…"
    member = last_member(steps)
    if not member or source.startswith(member):
        return f"`{source}`"
    return f"`{source}`, {'a call of' if last.member else 'after'} {name_of_member(member)}"


def last_member(steps: Sequence[Step]) -> str:
    return next((step.member for step in reversed(steps) if step.member), "")


def symptom_of(verdict: Verdict, steps: Sequence[Step]) -> Symptom:
    """A hang or a leak is known by the member that is called last."""
    words = f"{verdict} {last_member(steps)}"
    return Symptom(words, frozenset([words]))


def name_of_call(steps: Sequence[Step]) -> str:
    """That of the last, for a title."""
    return name_of_member(last_member(steps))


def name_of_member(key: str) -> str:
    return ".".join(part.strip("<>=-") for part in key.split(".")[-2:]) or "a destructor"


def object_in_state(state: Misuse) -> str:
    """For a title, such as "a Table that was never initialised"."""
    name = state[1].rpartition(".")[2]
    return f"{'an' if _TAKES_AN.match(name) else 'a'} {name} that {MISUSES[state[0]].state}"


def is_empty_constructor(step: Step) -> bool:
    return step.role == "construct" and not step.arguments and not step.caught


def empty_constructor(steps: Sequence[Step]) -> Step | None:
    """The step that made, with no arguments, an object that the last step uses. Such an object may just hold NULL."""
    makers = {step.result: step for step in steps[:-1] if is_empty_constructor(step)}
    return next((makers[variable] for variable in steps[-1].variables if variable in makers), None)


def script_of(steps: Iterable[Step], modules: Collection[str], imports: Sequence[str]) -> str | None:
    """With the imports that it needs of `modules`, of which the library is the first. None if it is not Python."""
    body = ""
    for step in steps:
        text = source_of(step.code, step.result)
        if step.caught:
            text = f"try:\n{textwrap.indent(text, '    ')}\nexcept {step.caught}:\n    pass"
        body += text + "\n"
    try:
        tree = syntax.parse(body)
    except (SyntaxError, ValueError, RecursionError):
        return None
    named = {_dotted_name(node.value) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    named.add(next(iter(modules)))
    heading = [f"import {name}" for name in dict.fromkeys((*MODULES, "numpy", *modules)) if name in named]
    return "\n".join([*heading, *imports, body])


def _dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
