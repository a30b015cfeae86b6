"""A script with the files that it needs, held in memory, and the way to run it away from the originals."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from bindprobe.model.case import Case
from bindprobe.running import shield
from bindprobe.running.opened import is_library
from bindprobe.running.shield.copied import Copied
from bindprobe.running.shield.denial import Denial

SCRIPT = "repro.py"


@dataclass(frozen=True, slots=True)
class Included:
    """Data of the user's that a reproducer gives away."""

    name: str
    size: int
    whole: int
    """The size of the user's own file."""
    is_in_script: bool = False

    def __str__(self) -> str:
        amount = (
            f"{self.size:,} of its {self.whole:,} bytes" if self.size < self.whole else f"all its {self.size:,} bytes"
        )
        return f"{amount}, {'in the script' if self.is_in_script else 'as a file'}"


@dataclass(frozen=True, slots=True)
class Bundle:
    """It runs as `python repro.py` in a folder that holds `files`."""

    text: str
    files: Mapping[str, bytes]
    """By relative path. One that ends in a slash is a folder."""
    original: Case
    """With the arguments and variables that the text still needs."""
    base: Path
    """The user's folder that the copy stands for."""
    cwd: str
    """Where the text goes to before it does anything else."""
    hidden: Denial
    """Keeps a run from the user's own files."""

    @property
    def modules(self) -> list[str]:
        return [name for name in self.files if name.endswith(".py")]

    @property
    def libraries(self) -> list[str]:
        return list(filter(is_library, self.files))

    @property
    def data(self) -> list[str]:
        return [name for name in self.files if not (name.endswith((".py", "/")) or is_library(name))]

    @property
    def lines_of_modules(self) -> int:
        return sum(len(self.files[name].splitlines()) for name in self.modules)

    def is_of_a_binding(self, name: str) -> bool:
        """Whether it lies in a package with compiled parts, which the gate replaces whole by the build in hand."""
        packages = [f"{each}/" for each in Path(name).parents if f"{each}/__init__.py" in self.files]
        return any(library.startswith(package) for library in self.libraries for package in packages)

    def from_cwd(self, name: str) -> str:
        return os.path.relpath(f"/{name}", f"/{self.cwd}")

    def with_file(self, name: str, content: bytes) -> Bundle:
        return replace(self, files={**self.files, name: content})

    def without(self, *names: str) -> Bundle:
        gone = set(names)
        return replace(self, files={name: content for name, content in self.files.items() if name not in gone})

    def copy(self) -> Copied:
        return Copied(self.base, self.files, ".", SCRIPT)

    def case(self, copy: Copied | None = None) -> Case:
        """Not contained. It keeps the original script's path as its name."""
        case = shield.unshielded(self.original)
        return replace(case, text=self.text, instruments=(copy or self.copy(), self.hidden, *case.instruments))
