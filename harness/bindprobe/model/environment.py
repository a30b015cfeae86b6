"""A request for an environment, as the command line and manifests state it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from bindprobe.environments import activation
from bindprobe.model.errors import UsageError


@dataclass(frozen=True, slots=True)
class Environment:
    """With nothing set: the active virtual or conda environment, else bindprobe's own."""

    requirements: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    python: str | None = None
    """A version, or the path of an interpreter."""
    reference: bool = False
    maven: tuple[str, ...] = ()
    classpath: str | None = None
    jdk: str | None = None
    """A major version, or the folder of a JDK."""
    wheels_only: bool = field(default=False, compare=False)
    """Whether to fail rather than build anything from source."""
    import_path: tuple[str, ...] = ()
    """Folders with the user's own modules, for a built environment that stands in for the user's."""

    def __post_init__(self) -> None:
        if self.reference and (self.requirements or self.python):
            raise UsageError("The reference engine runs in bindprobe's own environment: drop `with` and `python`.")
        if self.overrides and not self.requirements:
            raise UsageError("`override` only changes what `with` installs: name the package to install with `with`.")

    @property
    def label(self) -> str:
        if self.reference:
            return "reference engine"
        names = [Path(name).name if name.endswith(".whl") else name for name in (*self._installed(), *self.maven)]
        if names:
            return " ".join(names)
        if self.classpath or self.jdk:
            return f"JDK {self.jdk}" if self.jdk else "class path"
        if self.python:
            return f"Python {self.python}"
        return "bindprobe's own environment" if activation.is_passed_over() else "active environment"

    def _installed(self) -> list[str]:
        """The requirements that apply to the interpreter, each replaced by the overrides that beat it."""
        if not self.overrides and not any(";" in each for each in self.requirements):
            return list(self.requirements)
        from bindprobe.environments.markers import applicable  # These are slow to import.
        from bindprobe.environments.requirements import name_of

        overrides = applicable(self.overrides, self.python)
        installed = []
        for each in applicable(self.requirements, self.python) or self.requirements:
            installed += [override for override in overrides if name_of(override) == name_of(each)] or [each]
        return list(dict.fromkeys(installed))

    def flags(self) -> list[str]:
        """The command-line options that ask for this environment."""
        repeated = {"--with": self.requirements, "--override": self.overrides, "--maven": self.maven}
        single = {"--python": self.python, "--classpath": self.classpath, "--jdk": self.jdk}
        flags = [word for flag, values in repeated.items() for value in values for word in (flag, value)]
        flags += [word for flag, value in single.items() if value for word in (flag, value)]
        if self.import_path:
            flags += ["--env", f"PYTHONPATH={os.pathsep.join(self.import_path)}"]
        return [*flags, "--reference"] if self.reference else flags
