"""What the supervisor knows of a module. The fork server finds it out, in target/batch.py."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from bindprobe.fuzzing.target.steps import Misuse


class Base(NamedTuple):
    """One of the library's classes that another inherits from."""

    expression: str
    key: str
    probes: list[str]
    """The forms of the members that it defines itself, and that take no arguments."""

    def state(self, kind: str) -> Misuse:
        """A class that is made with no arguments is known by its path, if it has one."""
        return kind, self.expression if kind == "empty" and "[" not in self.expression else self.key


@dataclass(frozen=True, slots=True)
class ModuleDescription:
    modules: list[str]
    classes: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    """By the path of each: the key of its type, and the forms of some members that take no arguments."""
    skipped: dict[str, str] = field(default_factory=dict)
    bases: dict[str, list[tuple[str, str, list[str]]]] = field(default_factory=dict)
    """By the path of each class, the fields of each `Base`, from the most general on."""
    lacks_numpy: bool = False
    """Whether its signatures ask for arrays that cannot be made."""

    def bases_of(self, path: str) -> list[Base]:
        return list(map(Base._make, self.bases.get(path, ())))

    def states_like(self, kind: str, path: str) -> list[Misuse]:
        """Those of a known finding that may explain a crash of this class when it is `empty` or `uninitialised`.

        A constructor that is not called does no better than one that is given nothing, and leaves the bases bare too.
        """
        if path not in self.classes:
            return []
        if kind == "empty":
            return [(kind, path)]
        family = [Base(path, self.classes[path][0], []), *self.bases_of(path)]
        return [each.state(either) for each in family for either in ("empty", "uninitialised")]

    def heirs_of(self, key: str) -> list[str]:
        """The keys of the classes that inherit from this one."""
        return [self.classes[path][0] for path, bases in self.bases.items() if any(each[1] == key for each in bases)]

    def probes_for(self, member: str) -> list[str]:
        """Those of the class that defines this member."""
        owner = member.rpartition(".")[0]
        return next((probes for key, probes in self.classes.values() if key == owner), [])
