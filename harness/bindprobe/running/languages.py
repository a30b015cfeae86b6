"""What differs between the languages that a case can be written in.

Each language is a folder beside this file, whose `language.py` has a `LANGUAGE`. A language that cannot do something
yet leaves the method as it is here, and the command that needs it is refused.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Frame, Outcome, Script

if TYPE_CHECKING:  # A plain run needs none of these, and its time goes mostly on imports.
    from bindprobe.environments.releases import Release
    from bindprobe.model.environment import Environment
    from bindprobe.running.edits.reader import ScriptReader
    from bindprobe.running.edits.tree import SyntaxTree

CANNOT_BISECT = "`bisect` runs a case on the releases of a Python package or of a Maven artifact."
CANNOT_REDUCE = "Only a Python, Java or Scala source file can be reduced."
_FOLDER_BY_SUFFIX = {".java": "jvm", ".scala": "jvm.scala"}
_DEFAULT_FOLDER = "python"


class PackagesUsed(NamedTuple):
    versions: dict[str, str]
    """Of the runtime, and of each package that the script uses."""
    to_blame: str | None = None
    suspects: tuple[str, ...] = ()
    """The packages that it uses, the likeliest cause first."""


class PackageReleases(ABC):
    """The releases of one package that a bisection may try."""

    package: str
    releases: Sequence[Release]
    """The oldest first."""
    installed: Release | None
    """The one in the case's own environment."""

    @abstractmethod
    def environments(self, release: Release) -> Iterator[Environment]:
        """The case's environment with this release in it. Any more are fallbacks, for when the script cannot run."""


class Language(ABC):
    name: str
    """As a Markdown code block names it."""
    setup_name = "<set-up>"
    """What stacks call the set-up of a server."""
    has_worker = False
    """Whether scripts run under bindprobe's worker, which installs hooks and reports that the script has started."""
    handles_faults = False
    """Whether the runtime has signal handlers of its own, which hide a crash where ptrace is not available."""
    depends_on_file_name = True
    """Whether a script must keep its name when it is copied."""
    entry_point: str | None = None
    """The function in which a program starts, if it does not start at the top of its file."""

    @abstractmethod
    def launch(self, case: Case, script: Script, source: bytes | str, scratch: Path) -> Launch:
        """The process that runs a script. `source` is the script as it was stored. May raise DoesNotCompile."""

    def launch_server(self, case: Case, setup: Script, scratch: Path) -> Launch:
        """The process that runs `setup`, and then waits for scripts."""
        raise CannotCheck(f"Each {self.name} script needs a fresh process.")

    def send_to_server(self, case: Case, script: Script, scratch: Path) -> dict[str, Any]:
        """Put the next script where the server finds it, or return it in a job for the worker."""
        return {}

    def record_printing(self, launch: Launch, scratch: Path, *, masks_errors: bool) -> None:
        """Change a launch so that what the script itself prints is kept apart from what its libraries print."""
        raise UsageError(f"What a {self.name} script prints cannot be compared.")

    def printed(self, ending: Ending, scratch: Path) -> list[tuple[bytes, int | None]]:
        """Each piece that was recorded in that way, with the line of the script that printed it."""
        return []

    def defines(self, script: Script, function: str) -> bool:
        """Whether the script seems to have such a function, which takes no arguments."""
        return False

    def require_main(self, case: Case) -> None:
        """Raises UsageError if a run would pass only because it runs none of the script."""
        return

    def declaration(self, function: str) -> str:
        """How to begin such a function, for advice."""
        return f"{function}()"

    def start_through(self, launch: Launch, scratch: Path, driver: Path, arguments: Sequence[str]) -> None:
        """Change a launch so that a program of bindprobe's runs the script. This is for languages without hooks."""
        raise UsageError(f"The functions of a {self.name} script cannot be called from outside.")

    def for_building(self, environment: Environment) -> Environment:
        """The environment in which a reproducer's `setup` command runs."""
        return environment

    def locate(self, frames: Sequence[Frame], case: Case, script: Script, scratch: Path) -> tuple[Frame, ...]:
        """A stack in which the script's own frames have its path and lines."""
        return tuple(frames)

    def requote(self, outcome: Outcome, script: Script) -> Outcome:
        """Correct what the runtime quoted from the script's file, after another text ran in the place of that file."""
        return outcome

    def parse(self, source: bytes | str, name: str) -> SyntaxTree:
        """For the reducer. Raises UsageError, which calls the script `name`, if it cannot be reduced."""
        raise UsageError(CANNOT_REDUCE)

    def reader(self) -> ScriptReader:
        """A language that has `parse` needs this too."""
        raise UsageError(CANNOT_REDUCE)

    def sources_beside(self, script: Script) -> list[Path]:
        """The files in and below the script's folder that are compiled with it."""
        return []

    def catching(self, text: str, error: Outcome) -> str | None:
        """The script with a handler for the exception that ended it, if one can be written."""
        return None

    def without_statement(self, text: str, line: int) -> str | None:
        """The script without the statement at `line`, and with every other line where it was."""
        return None

    def packages_used(self, case: Case, outcome: Outcome) -> PackagesUsed:
        return PackagesUsed({})

    def releases(self, case: Case, package: str, oldest: str | None, newest: str | None) -> PackageReleases:
        """Raises UsageError for a name or bound that is not valid, and CannotCheck if the package cannot be found."""
        raise UsageError(CANNOT_BISECT)


def language_of(script: Path | str | None) -> Language:
    """A script of any other name is taken for Python. Only the language that is asked for is imported."""
    folder = _FOLDER_BY_SUFFIX.get(os.path.splitext(script or "")[1], _DEFAULT_FOLDER)
    language: Language = import_module(f"bindprobe.running.{folder}.language").LANGUAGE
    return language
