"""Making a call, and learning from what it does."""

from __future__ import annotations

from . import values
from .arguments import ArgumentChooser
from .knowledge import CALLED, KNOWN, RETURNED
from .outputs import outputs_of, subject_of
from .program import DeadEnd, RunningProgram
from .steps import Arguments, Code, Step, Value, code, name_of, with_commas
from .surface import Member, Surface, type_key

_SCALARS = (type(None), bool, int, float, complex, str, bytes, bytearray, type)
_CONTAINERS = (list, tuple, set, frozenset, dict)
_MAX_RECIPE_STEPS, _MAX_EXAMPLE_STEPS = 9, 200


class Caller:
    """Without coverage to guide it, a new error message is what shows that a call has got further."""

    def __init__(self, surface: Surface, chooser: ArgumentChooser, is_guided: bool) -> None:
        self.surface, self.chooser, self._is_guided = surface, chooser, is_guided
        self.known, self.draw, self.data, self.types = chooser.known, chooser.draw, chooser.data, chooser.types
        self.new_types: list[str] = []
        """Those that have just been made for the first time."""

    def make(self, program: RunningProgram, key: str) -> int:
        """A variable that holds a new object of this type."""
        if key not in self.known.recipes:
            raise DeadEnd
        return program.follow(self.draw.choice(self.known.recipes[key]))

    def _code_for(self, program: RunningProgram, value: Value) -> Code:
        form, content = value
        if isinstance(content, tuple):
            return content
        if form == "literal":  # What the callee may change or keep gets a variable, so that it can be used again.
            return (program.assign((content,)) if content.startswith(values.MUTABLE) else content,)
        if form == "file":
            path = program.assign((f"pathlib.Path({values.FILE!r})",))
            program.run(Step((path, ".write_bytes(", content, ")")))
            return "str(", path, ")"
        alike = [variable for variable in program.live() if type_key(type(program[variable])) == content]
        variable = self.draw.choice(alike) if alike and self.draw.random() < 0.4 else self.make(program, content)
        return ("[", variable, "]") if form == "list" else (variable,)

    def expression(self, program: RunningProgram, member: Member, receiver: int | None, arguments: Arguments) -> Code:
        """The code of a call. The objects that it takes are made first."""
        if self.known.is_avoided(program.misuse, member.key, arguments):
            raise DeadEnd
        parts = []
        for keyword, value in arguments:
            part = self._code_for(program, value)
            parts.append((keyword, "=", *part) if keyword else part)
        return code(member.form, receiver or "", *parts, "None", "None", args=with_commas(parts))

    def call(
        self, program: RunningProgram, member: Member, receiver: int | None, arguments: Arguments
    ) -> tuple[bool, int | None]:
        """Whether it returned, and the variable that holds the result if that is worth going on with."""
        expression = self.expression(program, member, receiver, arguments)
        result = None if member.is_statement else program.new_variable()
        self.known.reach(member, CALLED)
        if error := program.run(step := Step(expression, result, member.key, arguments, member.role)):
            if not program.misuse:
                self.chooser.note_refusal(member, arguments, error)
            if not program.misuse and self.known.note_error(member.key, error, arguments) and not self._is_guided:
                program.note_news()
            return False, None
        is_first = not program.misuse and self.known.reach(member, RETURNED)
        if is_first:
            program.note_news()
        if program.has_news and not program.misuse:
            self.learn_outputs(program, step)
        is_new = not program.misuse and self.known.keep(
            "accepted_arguments", member.key, arguments, self.draw.random() < 0.02
        )
        if result and program[result] is not None:
            return True, self._object_in(program, result, is_first or (is_new and self.draw.random() < 0.3))
        if result:
            program.forget_result(result)
        if is_first and receiver and member.role != "close":
            self.learn(program, receiver, True)
        return True, None

    def member_in(self, program: RunningProgram, step: Step) -> tuple[Member | None, int | None]:
        """What a step from another program calls, and on which variable."""
        if member := self.surface.functions_by_key.get(step.member):
            return member, None
        for variable in step.variables:
            for member in self.surface.members(type(program.names.get(name_of(variable)))):
                if member.key == step.member:
                    return member, variable
        return None, None

    def learn_call(self, program: RunningProgram, step: Step) -> None:
        """The program's last step has returned, and has shown something new."""
        member, _ = self.member_in(program, step)
        if member and all(form != "code" for _, (form, _) in step.arguments):
            self.known.reach(member, RETURNED)
            if step.arguments:
                self.known.keep("accepted_arguments", member.key, step.arguments)
        self.learn_outputs(program, step)
        if step.result:
            self.learn(program, step.result, True)

    def learn_outputs(self, program: RunningProgram, step: Step) -> None:
        """The step has just returned."""
        if not step.member.endswith(("<repr>", "__repr__", "<items>")):
            for source in outputs_of(program, step):
                if self.data.is_allowed(source):
                    self.known.keep("outputs", subject_of(step.member), source)

    def _object_in(self, program: RunningProgram, variable: int, is_news: bool) -> int | None:
        """The result, or the first item of a container, unless that is plain data."""
        result = program[variable]
        if type(result) in _CONTAINERS and result:
            is_dict = type(result) is dict
            if _is_plain(type(next(iter(result.values() if is_dict else result)))):
                return None
            variable = program.assign(code("next(iter({0}.values()))" if is_dict else "next(iter({0}))", variable))
        elif _is_plain(type(result)) or isinstance(result, type):
            return None
        if not program.misuse:
            self.learn(program, variable, is_news)
        return variable

    def learn(self, program: RunningProgram, variable: int, is_news: bool, is_example: bool = False) -> None:
        """Keep the recipe of an object, if it was made in a new way or is the first of its type."""
        kind = type(program[variable])
        key = type_key(kind)
        is_unknown = key not in self.known.recipes
        if not (is_news or is_unknown) or _is_plain(kind) or kind.__module__ in ("_io", "program"):
            return
        recipe = program.recipe(variable, with_every_use=is_example)
        if len(recipe[0]) > (_MAX_EXAMPLE_STEPS if is_example else _MAX_RECIPE_STEPS):
            return
        self.known.keep("recipes", key, recipe)
        if is_unknown:
            self.chooser.add_type(key)
            self.new_types.append(key)
            for member in self.surface.members(kind):
                self.known.reach(member, KNOWN)


def _is_plain(kind: type) -> bool:
    return kind in _SCALARS or kind in _CONTAINERS
