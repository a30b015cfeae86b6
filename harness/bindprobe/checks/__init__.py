"""The ways of checking a case, such as a plain run, the guard allocator, or a comparison of two sides.

To add one, write `checks/NAME.py` with a subclass of `Check` whose `name` is NAME. Nothing lists the checks, so that
file alone gives the flag `--NAME`, the keyword `NAME=True`, `mode = "NAME"` in a manifest, and the pytest marker's
keyword. A hyphen in NAME is an underscore in the file and the keywords. A larger check is a package, with the subclass
in its `__init__.py`. A check is imported only when it is needed, since a short run consists mostly of imports.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from bindprobe.model.case import Case, Instrument
from bindprobe.model.errors import UsageError
from bindprobe.options import Option, flag_for, options_of, values_for

if TYPE_CHECKING:
    from bindprobe.model.outcome import Outcome
    from bindprobe.running.runner import Side

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Check(Instrument):
    """Prepares a run and judges it.

    Most checks need one process. They override an Instrument's `prepare`, to change how it starts, and `refine`, to
    change its outcome. A check that compares several processes overrides `sides` and `judge` instead.

    The fields are the check's settings, and each needs a default. Each is a key in a manifest, and one that is declared
    with `option` is a flag and a keyword too.
    """

    name: ClassVar[str]
    help: ClassVar[str]
    """For its flag."""
    how: ClassVar[str]
    """Completes "It crashed when run ...", as "on the guard" does."""
    order: ClassVar[int] = 100
    """Checks are listed, and tried on a script that passes, from the lowest number up."""
    is_quick: ClassVar[bool] = False
    """True if a run is cheap enough to repeat many times, in search of a rare bug."""
    can_fork: ClassVar[bool] = True
    """False if it needs whole processes, so that quick runs are fresh ones too."""
    calls_a_function: ClassVar[bool] = False
    """True if the check itself calls a function of the script, for as long as the time limit allows."""
    takes_commands: ClassVar[bool] = False
    """True if it starts a command as it is, even one that starts Python, whose script another check would look for."""
    report_note: ClassVar[str | None] = None
    """Tells the reader of a bug report, who may see no failure in a plain run, how this one was seen."""
    tuning_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that only adjust the check, and do not ask for it as the others do."""

    def when_unasked(self, outcome: Outcome) -> Outcome:
        """What its outcome counts for where the check was tried only because it suits the case."""
        return outcome

    def suits(self, case: Case) -> bool:
        """Whether to try this check, unasked, on a case that passes a plain run."""
        return False

    def counterpart(self) -> Check | None:
        """The check that sees what this one cannot of the same kind of bug. It is tried where this one names none."""
        return None

    def added_to(self, case: Case) -> Case:
        """The check goes before the other instruments, so that they can see what it has prepared."""
        return replace(case, instruments=(self, *case.instruments))

    def sides(self, case: Case) -> Sequence[Case]:
        """The case of each process that one verdict needs. Raises UsageError if the check cannot take this case."""
        return [self.added_to(case)]

    def judge(self, sides: Sequence[Side]) -> Outcome:
        """Run the sides, as often as it takes, and give one outcome."""
        return sides[0].run()

    def run(self, case: Case, repeat: int = 1, prefer: Callable[[Outcome], bool] = lambda _: False) -> Outcome:
        """Check a case in fresh processes, `repeat` times. Of several failures, describe one that `prefer` accepts."""
        from bindprobe.running.supervisor import Tally, require_valid_repeat, run_case

        if type(self).judge is Check.judge:  # One process says it all, so the repeats can share a monitor.
            outcome = run_case(self.sides(case)[0], repeat, prefer)
        else:
            from bindprobe.running.runner import Runner

            require_valid_repeat(repeat)
            tally = Tally(prefer)
            for each in Runner(case, self).repeat(repeat):
                tally.add(each)
            outcome = tally.summary()
        if repeat == 1:
            return replace(outcome, rerun=self.command_line(case))
        return replace(outcome, rerun=case.command_line("run", [*self.flags, "--repeat", str(repeat)]))

    def run_as_given(self, case: Case, repeat: int = 1, *, finds_tests: bool = False) -> Outcome:
        """As `run`, for whatever the user may name as a case, and with lines in the user's own file or cell."""
        from bindprobe import cases
        from bindprobe.running.languages import language_of

        needs_script = not self.takes_commands or case.environment.reference
        case = cases.accepted(case, finds_tests=finds_tests, opens_commands=needs_script)
        if case.script and not self.calls_a_function:
            language_of(case.script).require_main(case)
        return cases.as_given(case, self.run(case, repeat))

    def run_in_full(self, case: Case, repeat: int = 1) -> Outcome:
        """What `bindprobe run` does: `run_as_given`, and whatever else the user means by the check."""
        return self.run_as_given(case, repeat)

    def command_line(self, case: Case) -> str:
        """A shell command that checks the case in this way."""
        return case.command_line("run", self.flags)

    @classmethod
    def keyword(cls) -> str:
        return cls.name.replace("-", "_")

    @classmethod
    def options(cls) -> dict[str, Option]:
        """By keyword: the option that asks for the check, then those of its settings."""
        return {cls.keyword(): Option(flag_for(cls.name), False, None, cls.help, bool)} | options_of(cls)

    @cached_property
    def flags(self) -> tuple[str, ...]:  # type: ignore[override]
        return flag_for(self.name), *self.setting_flags()

    def setting_flags(self) -> list[str]:
        words, changed = [], self._changed_settings()
        for name, option in options_of(self).items():
            if name not in changed:
                continue
            if option.kind is bool:
                words.append(option.flag)
                continue
            for value in changed[name] if option.kind is tuple else [changed[name]]:
                words += [option.flag, str(value)]
        return words

    def manifest_keys(self) -> dict[str, Any]:
        return {"mode": self.name} | self._changed_settings()

    def in_folder(self, folder: Path) -> Self:
        """The check as a manifest in this folder means it: with its relative paths resolved. Raises UsageError."""
        return self

    def _changed_settings(self) -> dict[str, Any]:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}


@dataclass(frozen=True)
class Plain(Check):
    """Runs the case as it is. This is the default, so it has no flag and a manifest need not name it."""

    name = "run"
    how = "plainly"
    order = 0
    is_quick = True
    takes_commands = True
    flags = ()

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {}

    def manifest_keys(self) -> dict[str, Any]:
        return {}


def python_text(case: Case) -> str:
    """The text of the case's script, for `suits` to search. It is empty if the case is not a Python script."""
    from bindprobe.running.languages import language_of
    from bindprobe.running.launching import script_of

    return script_of(case)[0].text if case.script and language_of(case.script).has_worker else ""


def every() -> list[type[Check]]:
    """All the checks, in their order."""
    return _in_order([Plain, *map(_defined_in, _module_names())])


def named(name: str) -> type[Check]:
    """Raises UsageError."""
    if kind := _defined_in(name):
        return kind
    names = [kind.name for kind in every() if kind is not Plain]
    raise UsageError(f"There is no check {name!r}. Choose from: {', '.join(names)}.")


def all_options() -> dict[str, Option]:
    """The options of all the checks, by keyword."""
    return {name: option for kind in every() for name, option in kind.options().items()}


def options_for(keywords: Iterable[str]) -> dict[str, Option]:
    """Like `all_options`, but it may leave out the checks that these keywords do not concern."""
    return {name: option for kind in _needed_for(keywords) for name, option in kind.options().items()}


def _needed_for(keywords: Iterable[str]) -> list[type[Check]]:
    """If each keyword is the name of a check, the other checks need not be imported."""
    found = [_defined_in(keyword) for keyword in set(keywords)]
    return _in_order(found) if all(found) else every()


def _in_order(kinds: Iterable[type[Check] | None]) -> list[type[Check]]:
    return sorted(filter(None, kinds), key=lambda kind: (kind.order, kind.name))


@cache
def _module_names() -> list[str]:
    files, packages = _FOLDER.glob("[a-z]*.py"), _FOLDER.glob("*/__init__.py")
    return [file.stem for file in files] + [file.parent.name for file in packages]


@cache
def _defined_in(name: str) -> type[Check] | None:
    """None if there is no such module, or if it only holds code that checks use."""
    name = name.replace("-", "_")
    if name not in _module_names():
        return None
    for value in vars(import_module(f"{__name__}.{name}")).values():
        if isinstance(value, type) and issubclass(value, Check) and "name" in vars(value) and value.keyword() == name:
            return value
    return None


def asked_for(keywords: Mapping[str, Any]) -> list[Check]:
    """The checks that these keywords ask for, in their order.

    A setting implies its check, so `against=["x==1"]` asks for `diff`. A string in the place of True is the value of
    the check's first setting, so `leaks="train"` is `function="train"`. One of a check's
    `tuning_settings` with nothing that asks for the check raises UsageError, since it would have no effect.
    """
    given = {name: value for name, value in keywords.items() if value is not None and value is not False}
    asked = []
    for kind in _needed_for(given):
        settings = {name: value for name, value in values_for(kind, given).items() if value not in ("", ())}
        switch = given.get(kind.keyword())
        if switch and isinstance(switch, str) and (names := list(options_of(kind))):
            settings = values_for(kind, {names[0]: switch}) | settings
        if switch or settings:
            asked.append(kind(**settings))
            if not switch and settings.keys() <= set(kind.tuning_settings):
                setting = flag_for(next(iter(settings)))
                raise UsageError(f"{setting} only adjusts {flag_for(kind.name)}. Ask for that too, or leave it out.")
    return asked


def choose(keywords: Mapping[str, Any]) -> Check | None:
    """The one check that these keywords ask for, if any. One that extends another stands for both."""
    asked = asked_for(keywords)
    asked = [check for check in asked if not any(type(check) in type(other).__mro__[1:] for other in asked)]
    if len(asked) > 1:
        raise UsageError(f"Choose one check, not {' and '.join(check.name for check in asked)}.")
    return asked[0] if asked else None
