"""Finding the source files that a Scala case uses. Unlike javac, scalac must be given them all."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bindprobe.cases.scripts import read_script
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Script
from bindprobe.running.jvm.scala.source import code_of, declarations, package_of

_WORD = re.compile(r"[\w$]+")
_DOTTED = re.compile(r"[\w$]+(?:\.[\w$]+)*")


def sources_used(script: Script, folders: Sequence[str]) -> list[Path]:
    """The Java and Scala files under `folders` that declare a name which the script mentions, or which they do."""
    code = code_of(script.text)
    declared = declarations(code)
    used: list[Path] = []
    waiting = [code]
    while waiting:
        code = waiting.pop()
        words = set(_WORD.findall(code))
        packages = _packages_in(code)
        for path in _sources(folders, packages):
            if path in used or path == Path(script.path) or (path.suffix == ".java" and path.stem not in words):
                continue
            with suppress(UsageError):  # A file that cannot be read is none of the case's.
                other = code_of(read_script(path)[0].text)
                names = {(package_of(other), path.stem)} if path.suffix == ".java" else declarations(other)
                is_rival = bool(names & declared)  # such as another draft of the case
                if any(package in packages and name in words for package, name in names) and not is_rival:
                    declared |= names
                    used.append(path)
                    waiting.append(other)
    return used


def _packages_in(code: str) -> set[str]:
    """Its own packages, and whatever else in it could be one."""
    names = [name.split(".") for name in set(_DOTTED.findall(code))]
    own = {package_of(code), *(package for package, _ in declarations(code))}
    return {*own, *(".".join(parts[:end]) for parts in names for end in range(1, len(parts) + 1))}


def _sources(folders: Sequence[str], packages: set[str]) -> Iterator[Path]:
    for folder in folders:
        for package in sorted({"", *packages}):
            with suppress(OSError):
                paths = Path(folder, *package.split(".")).iterdir()
                yield from sorted(path for path in paths if path.suffix in (".java", ".scala") and path.is_file())
