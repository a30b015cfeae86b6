"""A cheap copy of a folder of any size: what is small is copied, and the rest is linked."""

from __future__ import annotations

import os
import re
import shutil
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_MAX_BYTES = 64 * 2**20
_ENTRIES_IN_NAMED_FOLDERS, _ENTRIES_IN_OTHERS = 2000, 200
_MAX_NEIGHBOURS = 200
_LEVELS_UP = 2


@dataclass(slots=True)
class _Room:
    entries: int
    bytes: int = _MAX_BYTES


def copy_folder(source: Path, copy: Path, text: str, is_left_out: Callable[[Path], bool]) -> None:
    """The entries that `text` names have the first claim to a real copy. Bytecode folders are always left out."""
    words = set(re.findall(r"[\w.-]+", text)) | set(re.findall(r"\w+", text))
    entries = [each for each in _entries(source) if not is_left_out(each)]
    copy.mkdir(parents=True, exist_ok=True)
    for is_named, room in ((True, _ENTRIES_IN_NAMED_FOLDERS), (False, _ENTRIES_IN_OTHERS)):
        chosen = [each for each in entries if (each.name in words or each.suffix == ".py") is is_named]
        _fill(copy, chosen, _Room(room), is_left_out)


def link_folder(source: Path, copy: Path) -> None:
    """Every file is a link, so nothing private is copied. New files in the upper folders stay in the copy."""
    _fill(copy, _entries(source), _Room(_ENTRIES_IN_NAMED_FOLDERS, bytes=-1), lambda _: False)


def link_neighbours(source: Path, copy: Path) -> None:
    """Let a path such as `../data` lead from the copy to where it leads from the source."""
    for folder, twin in zip(source.parents[:_LEVELS_UP], copy.parents, strict=False):
        entries = _entries(folder)
        for entry in entries if len(entries) <= _MAX_NEIGHBOURS else ():
            with suppress(OSError):
                (twin / entry.name).symlink_to(entry)


def caches_in_packages(site: Path) -> list[Path]:
    """The files other than bytecode in the `__pycache__` folders of installed packages, as a JIT leaves them."""
    return [
        Path(folder, name)
        for folder, _, names in os.walk(site)
        if folder.endswith("__pycache__")
        for name in names
        if ".pyc" not in name
    ]


def link_packages(site: Path, copy: Path, caches: list[Path]) -> None:
    """A site-packages of links, without these caches. Only the folders that lead to them are real."""
    real = {folder for cache in caches for folder in cache.parents if folder.is_relative_to(site)}
    hidden = set(caches)
    for folder in sorted(real):
        (twin := copy / folder.relative_to(site)).mkdir(parents=True, exist_ok=True)
        for entry in _entries(folder):
            if entry not in real and entry not in hidden:
                (twin / entry.name).symlink_to(entry)


def _fill(copy: Path, entries: list[Path], room: _Room, is_left_out: Callable[[Path], bool]) -> None:
    """Breadth first, so that it is the deep folders that are linked when the room runs out."""
    waiting = deque((entry, copy / entry.name) for entry in entries)
    while waiting:
        entry, twin = waiting.popleft()
        if entry.name == "__pycache__" or is_left_out(entry):
            continue
        with suppress(OSError):  # What cannot be read here cannot be read by the script either.
            if (inside := _worth_entering(entry)) is not None and len(inside) <= room.entries:
                room.entries -= len(inside)
                twin.mkdir(exist_ok=True)
                waiting += [(each, twin / each.name) for each in inside]
            elif entry.is_file() and (size := entry.stat().st_size) <= room.bytes:
                room.bytes -= size
                shutil.copy2(entry, twin)  # With its date, by which caches tell whether they are current.
            else:
                twin.symlink_to(entry)


def _worth_entering(entry: Path) -> list[Path] | None:
    if not entry.is_dir() or entry.is_symlink() or entry.name == ".git" or entry.name.startswith("bindprobe-"):
        return None
    inside = _entries(entry)
    return None if any(each.name in ("pyvenv.cfg", "conda-meta") for each in inside) else inside


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []
