"""What "the build in hand" is on the JVM, where no active environment holds the libraries."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from bindprobe.cases.jvm_project import is_build, is_build_output
from bindprobe.files import outputs
from bindprobe.model.case import Case
from bindprobe.reproducers import manifest
from bindprobe.reproducers.manifest import Recipe
from bindprobe.running.shield import shielded
from bindprobe.shortening import listed

_BUILT = (".jar", ".war", ".class")


def lack_of_class_path(recipe: Recipe, case: Case) -> str | None:
    """Without its library, a file that loads it by name still compiles, and never reaches the bug."""
    if not (case.script and case.script.suffix in (".java", ".scala")):
        return None
    if case.environment.maven or case.environment.classpath:
        return None
    if not (recipe.maven or recipe.classpath):
        return None
    return (
        "The gate does not know where your build is. Give `bindprobe replay --current` its `--classpath`, or "
        f"`--maven GROUP:ARTIFACT:VERSION`. The bug was seen with {', '.join(recipe.maven) or recipe.classpath}."
    )


def in_current_project(case: Case, folder: Path) -> tuple[Case, tuple[str, ...]]:
    """A command's reproducer holds the project as it was, bug and all. The one in hand is in the working folder.

    Returns the case, and notes on where it runs. Another project would pass without ever running the failing test.
    """
    if case.script or folder.samefile("."):
        return case, ()
    files = _files_in(folder)
    if not (is_build(folder) or any(file.suffix in _BUILT for file in files)):
        return case, ()
    if case.cwd:
        return shielded(case), ()
    if missing := [os.fspath(file) for file in _essential(files) if not file.is_file()]:
        return case, (
            f"It ran on the reproducer's old copy of the project, since the working folder lacks {listed(missing, 3)}. "
            "To test your own, run the gate in its folder, or name that with `--cwd`.",
        )
    here = replace(case, cwd=Path.cwd())
    return shielded(here), ("It ran on the project in the working folder, not on the reproducer's copy.",)


def _files_in(folder: Path) -> list[Path]:
    """Relative to it. A reader may have built the copy of a project in place."""
    built = [path for path in folder.rglob("*") if is_build_output(path)]
    files = (path for path in folder.rglob("*") if path.is_file() and not any(map(path.is_relative_to, built)))
    return sorted(path.relative_to(folder) for path in files if path.name not in (manifest.NAME, outputs.CHECKSUMS))


def _essential(files: list[Path]) -> list[Path]:
    """A fix may rename or remove any of the code under test, so long as the tests are still there."""
    others = [file for file in files if "/src/main/" not in f"/{file.as_posix()}"]
    return others if any("src" in file.parts for file in others) else files
