"""Telling the user's own files from what is installed, among all that a run has opened."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import gettempdir

from bindprobe.model.case import Case
from bindprobe.model.errors import UsageError
from bindprobe.running.languages import language_of
from bindprobe.running.opened import OpenRecorder, is_library, source_file
from bindprobe.running.shield import roots

MAX_FILES = 10_000
MAX_BYTES = 256 * 2**20

_SYSTEM = re.compile(r"/(?:usr|lib\w*|s?bin|etc|proc|sys|dev|run|var|opt|nix|snap|boot)(?:/|$)")


@dataclass(frozen=True, slots=True)
class Ownership:
    files: frozenset[Path]
    """Without the script."""
    folders: frozenset[Path]
    """Those that were listed or written to, and so must exist."""
    uses_cwd: bool
    roots: tuple[Path, ...]
    """Where they lie, apart from single files elsewhere."""
    installed: frozenset[Path]
    """What lies in the roots and is not the user's own."""


def owned(case: Case, opened: OpenRecorder) -> Ownership | None:
    """None for a case that is not in Python. Raises UsageError if they are past the limit."""
    if not (case.script and language_of(case.script).name == "python"):
        return None
    read = {source_file(path): path in opened.relative for path in opened.read}
    # An editable install that has compiled parts is a library under development, and stays installed.
    built = [
        folder
        for folder in roots.editable_folders(case)
        if any(is_library(path.name) and path.is_relative_to(folder) and path.is_file() for path in read)
    ]
    homes = roots.home_folders(case)
    built = [folder for folder in built if not any(map(folder.is_relative_to, homes))]
    sorter = _Sorter([root for root in roots.project_roots(case) if root not in built], built)
    own = {path: place for path, is_relative in read.items() if (place := sorter.place_of(path, is_relative))}
    files = {place for place in own.values() if os.path.isfile(place) and os.access(place, os.R_OK)}
    files.discard(Path(os.path.realpath(case.script)))
    _refuse_past_the_limit(case, files)
    places = [*own.values(), *(sorter.place_of(path, False) for path in {each.parent for each in opened.written})]
    folders = {place for place in places if place and os.path.isdir(place) and sorter.root_of(place)}
    folders.discard(roots.working_folder(case))  # Any folder will do for what is written there.
    by_cwd = [place for path, place in own.items() if read[path] and (place in files or place in folders)]
    uses_cwd = bool(by_cwd) or any(path.parent in folders for path in opened.written & opened.relative)
    return Ownership(frozenset(files), frozenset(folders), uses_cwd, tuple(sorter.roots), frozenset(sorter.installed))


def _refuse_past_the_limit(case: Case, files: set[Path]) -> None:
    sizes = {path: path.stat().st_size for path in files}
    if len(files) > MAX_FILES or sum(sizes.values()) > MAX_BYTES:
        raise UsageError(
            f"{case.source} opens {len(files):,} files of your own, with {sum(sizes.values()) / 2**20:,.0f} MiB, "
            f"and the limit is {MAX_FILES:,} files and {MAX_BYTES // 2**20} MiB. The largest is "
            f"{max(sorted(files), key=sizes.__getitem__)}. Give it less input; `bindprobe run` has no such limit."
        )


class _Sorter:
    def __init__(self, folders: list[Path], libraries: list[Path]) -> None:
        self.roots, self._libraries = folders, libraries
        self.installed: set[Path] = set()
        self._installation_around = cache(partial(roots.installation_around, test=cache(roots.is_installation)))
        self._temporary = Path(gettempdir()).resolve()

    def root_of(self, path: Path) -> Path | None:
        return next(filter(path.is_relative_to, self.roots), None)

    def place_of(self, path: Path, is_relative: bool) -> Path | None:
        """Its path in the project, or None if it is not the user's own."""
        if not os.path.exists(path) or "__pycache__" in path.parts or ".git" in path.parts:
            return None
        if not self.root_of(path):
            path = Path(os.path.realpath(path))
        if any(part.startswith("bindprobe-") for part in path.parts[len(self._temporary.parts) :][:1]):
            return None
        folder, root = path if path.is_dir() else path.parent, self.root_of(path)
        if installation := self._installation_around(folder, root or Path("/")) or self._settings_around(path):
            if root:
                self.installed.add(installation)
            return None
        if root:
            return None if path == root / "pyvenv.cfg" else path
        if any(map(path.is_relative_to, self._libraries)) or any(part.startswith(".") for part in path.parts):
            return None
        is_system = _SYSTEM.match(os.fspath(path)) and not path.is_relative_to(self._temporary)
        return path if is_relative or not (is_system or is_library(path.name)) else None

    def _settings_around(self, path: Path) -> Path | None:
        """A hidden entry of the home folder holds the caches and settings of other programs."""
        home = Path.home()
        if not path.is_relative_to(home) or path == home:
            return None
        top = home / path.relative_to(home).parts[0]
        return top if top.name.startswith(".") and not any(root.is_relative_to(top) for root in self.roots) else None
