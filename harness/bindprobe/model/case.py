"""What to run, where, and within which limits."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bindprobe.model.environment import Environment
from bindprobe.model.errors import UsageError
from bindprobe.model.messages import Ending, Launch, Limits
from bindprobe.model.outcome import Outcome

DEFAULT_TIMEOUT = 60.0
MAX_TIMEOUT = 30 * 86400


class Instrument:
    """Something that takes part in a run, such as a recorder of what is printed. By default it does nothing."""

    flags: tuple[str, ...] = ()
    """The command-line options that ask for it."""

    def prepare(self, launch: Launch, scratch: Path) -> None:
        """Change how a fresh process or a fork server is started."""

    def renew(self, scratch: Path) -> None:
        """Get ready for the next case in a fork server."""

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        """Add what was learnt to the outcome, which has no culprit or signature yet."""
        return outcome

    def note_earlier_crash(self, outcome: Outcome) -> None:
        """Take the crash of a child process that the case has outlived, under `Launch.keeps_going`."""


@dataclass(frozen=True, slots=True)
class Notebook:
    cells: tuple[str, ...]
    """The code cells, as they were written."""
    places: tuple[tuple[int, int] | None, ...]
    """For each line of the script that was made of them, the cell and the line in it. Both count from 1."""

    def place_of(self, line: int | None) -> tuple[int, int] | None:
        return self.places[line - 1] if line and 0 < line <= len(self.places) else None


@dataclass(frozen=True, slots=True)
class Origin:
    """What the user gave, where that was not a plain script, and the Python that stands for it."""

    kind: Literal["pasted", "notebook", "tests", "module", "code", "script"]
    """The last three are commands: `python -m` or a console script, `python -c`, and `python FILE`."""
    script: Path
    """The path under which the text runs. For `tests`, `module` and `code`, there is no such file."""
    text: str | None
    """None if the file runs as it is."""
    name: str | None = None
    """The CASE of the command line, such as a node id. None for a command."""
    words: tuple[str, ...] = ()
    """What followed `--`."""
    file: Path | None = None
    """The user's own file that the text starts, if one is known: that of the tests, or the module."""
    notes: tuple[str, ...] = ()
    """What was left out, such as a magic."""
    notebook: Notebook | None = None


@dataclass(frozen=True, slots=True)
class Case:
    script: Path | None = None
    args: tuple[str, ...] = ()
    """The script's arguments or, with no script, the whole command."""
    environment: Environment = field(default_factory=Environment)
    variables: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    timeout: float = DEFAULT_TIMEOUT
    memory: int | None = None
    instruments: tuple[Instrument, ...] = ()
    text: str | None = None
    """Code to run in the place of the script's file. It keeps that path, and so finds what lies beside it."""
    origin: Origin | None = None
    interpreter_flags: tuple[str, ...] = ()
    no_values: bool = False
    """Whether even a run that is shown must leave out the values of variables."""
    deadline: float = field(default=math.inf, compare=False)
    """When the search that runs it must end, by `time.monotonic`. After that, a busy machine extends no time limit."""

    def __post_init__(self) -> None:
        if not 0 < self.timeout <= MAX_TIMEOUT:
            raise UsageError(f"The timeout must be more than 0 and at most {MAX_TIMEOUT} seconds, not {self.timeout}.")
        if self.cwd and not self.cwd.is_dir():
            raise UsageError(f"The working directory {self.cwd} is not a folder.")
        for name, value in self.variables.items():
            if not name or "=" in name or "\0" in name + value:
                raise UsageError(f"{name!r} cannot be set as an environment variable.")

    @property
    def limits(self) -> Limits:
        return Limits(self.timeout, self.memory, self.deadline)

    @property
    def given(self) -> Origin | None:
        """The origin, unless another script has been put in the place of the one that was made from it."""
        return self.origin if self.origin and self.origin.script == self.script else None

    @property
    def source(self) -> str:
        if self.given:
            return self.given.name or shlex.join(self.given.words)
        return os.fspath(self.script) if self.script else shlex.join(self.args)

    def with_variables(self, variables: Mapping[str, str]) -> Case:
        return replace(self, variables={**self.variables, **variables})

    def with_instruments(self, *instruments: Instrument) -> Case:
        """They come after those that it has."""
        return replace(self, instruments=(*self.instruments, *instruments))

    def flags(self) -> list[str]:
        """The command-line options that ask for this environment and these limits."""
        words = self.environment.flags()
        words += [word for name, value in self.variables.items() for word in ("--env", f"{name}={value}")]
        words += ["--cwd", os.fspath(self.cwd)] if self.cwd else []
        words += ["--timeout", f"{self.timeout:g}"] if self.timeout != DEFAULT_TIMEOUT else []
        words += ["--memory", str(self.memory)] if self.memory else []
        return words + [flag for instrument in self.instruments for flag in instrument.flags]

    def command_line(self, command: str = "run", options: Sequence[str] = ()) -> str:
        """A shell command that runs this case through one of bindprobe's commands."""
        name, words = (self.given.name, self.given.words) if self.given else (self.script, self.args)
        script = [as_argument(name)] if name else []
        args = ["--", *words] if words else []
        return shlex.join(["bindprobe", command, *script, *self.flags(), *options, *args])


def as_argument(path: Path | str) -> str:
    """A path that cannot be mistaken for an option."""
    return os.path.join(".", path) if os.fspath(path).startswith("-") else os.fspath(path)
