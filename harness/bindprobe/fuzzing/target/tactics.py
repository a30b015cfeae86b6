"""The things that break bindings. To add one, write a method and give it a weight in `Tactics.choices`."""

from __future__ import annotations

from contextlib import suppress
from typing import Callable

from . import threads, values
from .calls import Caller
from .knowledge import CALLED, RETURNED
from .program import DeadEnd, RunningProgram
from .steps import Arguments, Code, Step, Value, code, replaced, with_commas
from .surface import Member, type_key

_HOOKS = {
    "__index__": "1", "__float__": "1.0", "__bool__": "True", "__len__": "3", "__hash__": "1", "__eq__": "False",
    "__lt__": "True", "__str__": "'a'", "__repr__": "'a'", "__iter__": "iter([1, 2])", "__getitem__": "[1, 2][a[1]]",
    "__call__": "1", "__fspath__": "'file.bin'", "__del__": "None", "read": "b'a'", "write": "1", "keys": "['a']",
}  # fmt: skip


class Tactics:
    def __init__(self, caller: Caller) -> None:
        self._caller, self._chooser, self._surface, self._draw = caller, caller.chooser, caller.surface, caller.draw
        nearest = min((member.key.count(".") for member in self._surface.functions), default=0)
        self._functions: list[Member] = []
        for member in self._surface.functions:  # Native ones count double, and so do those of the top module.
            weight = (2 if member.is_native else 1) * (2 if member.key.count(".") == nearest else 1)
            self._functions += [member] * weight
        self._untried = [each for each in self._surface.functions if caller.known.reached.get(each.key, 0) < CALLED]
        self._classes = list(self._surface.classes)
        # An object's variable is numbered after those of the objects that it was made from.
        recipes = ([recipe for recipe in caller.known.recipes.get(key, ()) if recipe[1] > 1] for key in caller.types)
        self._derived = list(filter(None, recipes))
        weights = {
            self.functions: 8, self.methods: 8, self.after_close: 2, self.orphan: 3, self.owner_changes: 2,
            self.callback: 4, self.uninitialised: 1, self.initialised_twice: 1, self.subclass: 1, self.threads: 0.3,
        }  # fmt: skip
        if threads.run_in_parallel():
            weights[self.threads] = weights[self.threads_in_function] = 1.5
        self.choices: list[Callable[[RunningProgram], None]] = [
            tactic for tactic, weight in weights.items() for _ in range(int(weight * 4))
        ]

    def _some_function(self) -> Member:
        if not self._functions:
            raise DeadEnd
        return self._draw.choice(self._functions)

    def _some_object(self, program: RunningProgram) -> int:
        """Types with more recipes are drawn more often, and one that is new at once."""
        caller = self._caller
        if not caller.types:
            raise DeadEnd
        if caller.new_types:
            return caller.make(program, caller.new_types.pop() if self._draw.random() < 0.2 else caller.new_types[-1])
        keys = self._draw.choice(caller.types), self._draw.choice(caller.types)
        return caller.make(program, max(keys, key=lambda key: len(caller.known.recipes[key])))

    def _members(self, program: RunningProgram, variable: int) -> list[Member]:
        return self._surface.members(type(program[variable]))

    def _some_member(self, program: RunningProgram, variable: int) -> Member:
        members, reached = self._members(program, variable), self._caller.known.reached
        first, second = self._draw.choice(members), self._draw.choice(members)
        if program.misuse:  # What works on a sound object gets furthest into a broken one.
            return max(
                first,
                second,
                key=lambda each: sum([reached.get(each.key) == RETURNED, each.is_native, each.thing is not None]),
            )
        is_untried = reached.get(first.key, 0) < CALLED
        return first if is_untried or (first.is_native and not first.is_statement) else second

    def _try(
        self, program: RunningProgram, member: Member, receiver: int | None = None, hostility: float = 0.0
    ) -> int | None:
        """Call it, with other arguments if it refuses. Gives the variable of a result that is worth going on with."""
        for _ in range(3):
            with suppress(DeadEnd):
                arguments = self._chooser.arguments(member, hostility)
                has_returned, result = self._caller.call(program, member, receiver, arguments)
                if has_returned or not (arguments or member.is_call):
                    return result
        return None

    def use(self, program: RunningProgram, variable: int, count: int, hostility: float = 0.0) -> None:
        for _ in range(count):
            result = self._try(program, self._some_member(program, variable), variable, hostility)
            if result and self._draw.random() < 0.4:
                self._try(program, self._some_member(program, result), result, hostility)

    def _begin_misuse(self, program: RunningProgram, what: str, kind: type) -> None:
        misuse = what, type_key(kind)
        if (misuse, "", None) in self._caller.known.avoided:
            raise DeadEnd
        program.begin_misuse(misuse)

    def _hostility(self) -> float:
        return self._draw.choice((0.001, 0.15, 0.4))

    def functions(self, program: RunningProgram) -> None:
        """Those that have never been called come first, so that even a short search leaves none out by chance."""
        untried = self._untried
        member = untried.pop(self._draw.randrange(len(untried))) if untried else self._some_function()
        for _ in range(2):
            if result := self._try(program, member, None, self._hostility()):
                self.use(program, result, 1)

    def methods(self, program: RunningProgram) -> None:
        """Setting and deleting attributes, copying and pickling are members like any other."""
        self.use(program, self._some_object(program), self._draw.randint(2, 6), self._hostility())

    def after_close(self, program: RunningProgram) -> None:
        thing = self._some_object(program)
        closers = [
            (each, member)
            for each in program.live()
            for member in self._members(program, each)
            if member.role == "close"
        ]
        if closers:
            owner, closer = self._draw.choice(closers)
            self._begin_misuse(program, "closed", type(program[owner]))
            self._try(program, closer, owner)
            self.use(program, thing, 6)

    def _child(self, program: RunningProgram) -> int:
        """An object that has probably come from another. Every such type has its turn, however few its recipes."""
        if self._derived and self._draw.random() < 0.5:
            return program.follow(self._draw.choice(self._draw.choice(self._derived)))
        thing = self._some_object(program)
        if self._draw.random() < 0.6 or len(program.live()) == 1:
            for _ in range(4):
                if result := self._try(program, self._some_member(program, thing), thing):
                    return result
        return thing

    def orphan(self, program: RunningProgram) -> None:
        child = self._child(program)
        if owners := [each for each in program.live() if each != child]:
            self._begin_misuse(program, "orphaned", type(program[child]))
            for owner in owners:
                program.run(Step(("del ", owner), role="misuse"))
            program.run(Step(("gc.collect()",)))
            self.use(program, child, 4)

    def owner_changes(self, program: RunningProgram) -> None:
        child = self._child(program)
        if owners := [each for each in program.live() if each != child]:
            self._begin_misuse(program, "outdated", type(program[child]))
            self.use(program, self._draw.choice(owners), 3)
            self.use(program, child, 3)

    def uninitialised(self, program: RunningProgram) -> None:
        if self._classes:
            kind = self._draw.choice(self._classes)
            self._begin_misuse(program, "uninitialised", kind)
            path = self._surface.classes[kind].key
            self.use(program, program.assign((f"{path}.__new__({path})",), member=path, role="misuse"), 6)

    def initialised_twice(self, program: RunningProgram) -> None:
        thing = self._some_object(program)
        kind = type(program[thing])
        if constructor := self._surface.classes.get(kind):
            child = self._try(program, self._some_member(program, thing), thing)
            self._begin_misuse(program, "reinitialised", kind)
            arguments = self._chooser.arguments(constructor, self._draw.choice((0, 0.4)))
            self._caller.call(program, Member(constructor.key, "{0}.__init__({args})", role="misuse"), thing, arguments)
            for each in filter(None, (child, thing)):
                self.use(program, each, 3)

    def subclass(self, program: RunningProgram) -> None:
        if not self._classes:
            return
        draw = self._draw
        kind = draw.choice(self._classes)
        constructor, members = self._surface.classes[kind], self._surface.members(kind)
        self._begin_misuse(program, "subclassed", kind)
        names = {member.name for member in draw.choices(members, k=draw.randint(0, 2)) if member.is_listed}
        overrides = values.HOSTILE["callable"] + values.ORDINARY["callable"][:2]
        body = ", ".join(f"{name!r}: {draw.choice(overrides)}" for name in sorted(names))
        definition = f"type('Derived', ({constructor.key},), {{{body}}})"
        derived = program.assign((definition,), role="misuse", control=(constructor.key,))
        arguments = self._chooser.arguments(constructor, 0)
        _, thing = self._caller.call(program, Member(constructor.key, "{0}({args})"), derived, arguments)
        if thing:
            for member in draw.choices(members, k=5):
                self._try(program, member, thing)

    def threads(self, program: RunningProgram) -> None:
        thing = self._some_object(program)
        twin = program.follow(program.recipe(thing, True)) if threads.run_in_parallel() else None
        self._begin_misuse(program, "shared", type(program[thing]))
        members = [self._some_member(program, thing) for _ in range(2)]
        if twin and self._draw.random() < 0.4:  # Without the GIL, a member most often races with itself.
            members[1] = members[0]
        calls = [(each, self._chooser.arguments(each, 0)) for each in members]

        def made_on(receiver: int) -> list[Code]:
            return [self._caller.expression(program, each, receiver, arguments) for each, arguments in calls]

        # It is the twin that is timed, since some races are over once an object has been used.
        rounds = threads.rounds_to_overlap(program, members[0].key, *made_on(twin)) if twin else threads.ROUNDS
        ours, theirs = made_on(thing)
        program.run(threads.sharing(program, members[0].key, ours, theirs, rounds))

    def threads_in_function(self, program: RunningProgram) -> None:
        """Without the GIL, nothing protects a library's globals, or an argument that another thread changes."""
        member = self._some_function()
        if (("racing", member.key), "", None) in self._caller.known.avoided:
            raise DeadEnd
        program.begin_misuse(("racing", member.key))
        arguments, other = self._chooser.arguments(member, 0), self._chooser.arguments(member, 0)
        if arguments and self._draw.random() < 0.3:
            is_mapping = self._draw.random() < 0.25
            items = "{str(n): str(n) for n in range(10, 30)}" if is_mapping else "[str(n) for n in range(10, 30)]"
            victim = program.assign((items,))
            arguments = replaced(arguments, self._draw.randrange(len(arguments)), ("code", (victim,)))
            theirs = code("{0}.clear(), {0}.{1}({2})", victim, "update" if is_mapping else "extend", items)
        else:
            theirs = self._caller.expression(program, member, None, other)
        ours = self._caller.expression(program, member, None, arguments)
        rounds = threads.rounds_to_overlap(program, member.key, ours, theirs)
        program.run(threads.sharing(program, member.key, ours, theirs, rounds))

    def callback(self, program: RunningProgram) -> None:
        """Python code runs in the middle of a call, and empties an argument, changes the receiver or raises."""
        draw = self._draw
        receiver = self._some_object(program) if self._caller.types and draw.random() < 0.6 else None
        member = self._some_member(program, receiver) if receiver else self._some_function()
        parameters, arguments = self._chooser.parameters(member), self._chooser.arguments(member, 0)
        wanted = [each for each in parameters if "callable" in values.kinds_in(f"{each.hint} {each.name}")]
        if not (arguments or wanted):
            return
        program.begin_misuse(("callback", ""))
        is_mapping = draw.random() < 0.25
        victim = program.assign(("{}" if is_mapping else "[]",))
        action = self._action(program, receiver, victim)
        item = self._hooked(action) if draw.random() < 1 / 3 else draw.choice(["object()", "object()", "str(n)", "[n]"])
        filling = "{0}.update((str(n), {1}) for n in range(50))" if is_mapping else "{0}.extend({1} for n in range(50))"
        program.run(Step(code(filling, victim, item)))
        callback = code("lambda *a, **k: ({0}, {1})[1]", action, draw.choice(["1", "1", "'a'", "None"]))
        if arguments:
            trap: Code = (victim,)
            if draw.random() >= 0.65:
                trap = draw.choice([self._hooked(action), code("map({0}, range(9))", callback), callback])
            arguments = replaced(arguments, draw.randrange(len(arguments)), ("code", trap))
        if wanted:
            chosen = draw.choice(wanted)
            arguments = _with_argument(arguments, parameters.index(chosen), chosen.name, ("code", callback))
        self._caller.call(program, member, receiver, arguments)
        if receiver:
            self.use(program, receiver, 1)

    def _action(self, program: RunningProgram, receiver: int | None, victim: int) -> Code:
        """What a callback does."""
        roll = self._draw.random()
        if receiver and roll < 0.6:
            members = [each for each in self._members(program, receiver) if each.is_call]
            closers = [each for each in members if each.role == "close"]
            if members:
                member = self._draw.choice(closers if closers and roll < 0.35 else members)
                return self._caller.expression(program, member, receiver, self._chooser.arguments(member, 0))
        return ("1 / 0",) if roll > 0.88 else (victim, ".clear()")

    def _hooked(self, action: Code) -> Code:
        """An object, some of whose special methods perform the action."""
        hooks = self._draw.sample(sorted(_HOOKS), 6)
        body = with_commas((f"{name!r}: lambda *a: (", *action, f", {_HOOKS[name]})[1]") for name in hooks)
        base = self._draw.choice(["", "", "", "str,", "int,", "list,", "dict,"])
        return code("type('Hooked', ({0}), {{{1}}})()", base, body)


def _with_argument(arguments: Arguments, place: int, name: str, value: Value) -> Arguments:
    """By position if the call already reaches that far, and otherwise by name."""
    if place < sum(not keyword for keyword, _ in arguments):
        return replaced(arguments, place, value)
    if name:
        return (*(pair for pair in arguments if pair[0] != name), (name, value))
    return arguments
