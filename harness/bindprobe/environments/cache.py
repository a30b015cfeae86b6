"""The folder of built environments, safe under parallel runs and interrupted builds.

An entry is built in a draft folder and renamed into place, so one that exists is complete. Locks are advisory file
locks, which the kernel drops when their holder dies: one makes builders take turns, the other marks an entry in use.
They must stay `flock` locks on these file names, since other releases of bindprobe may share the folder.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import platformdirs

from bindprobe.files import space, temporary
from bindprobe.model.errors import CannotCheck

_LABEL = "bindprobe-label.txt"
_SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "env/pyvenv.cfg", "classpath.txt")
_DIGITS = 20
_ENTRY_OR_DRAFT = re.compile(rf"([0-9a-f]{{{_DIGITS}}})(?:\.draft-\w+)?")
_in_use: dict[Path, IO[bytes]] = {}


@dataclass(frozen=True, slots=True)
class CacheEntry:
    path: Path
    label: str
    last_used: float
    is_environment: bool
    """Whether cases run in it. The cache also holds bindprobe's own work, such as the analysis of a library."""

    def size(self) -> int:
        total, waiting = 0, [os.fspath(self.path)]
        while waiting:
            with suppress(OSError), os.scandir(waiting.pop()) as listing:  # Another run may be removing it.
                for each in listing:
                    if each.is_dir(follow_symlinks=False):
                        waiting.append(each.path)
                    else:
                        total += each.stat(follow_symlinks=False).st_size
        return total


def root() -> Path:
    return Path(os.environ.get("BINDPROBE_CACHE") or platformdirs.user_cache_dir("bindprobe")).absolute() / "envs"


def obtain(
    identity: object, label: str, build: Callable[[Path], None], proof: str = _LABEL, *, is_movable: bool = True
) -> Path:
    """The entry for `identity` (JSON data), which `build` fills if it is missing or has lost the file `proof`.

    One that is not movable, as when a compiler has put paths into it, is built where it stays. Its label comes last.
    """
    path = root() / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:_DIGITS]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path not in _in_use:
            _in_use[path] = _locked(path.with_suffix(".use"), shared=True)
        if not (path / proof).exists():
            with _locked(path.with_suffix(".build")):
                if not (path / proof).exists():
                    _discard_unfinished()
                    _build(path, label, build, is_movable=is_movable)
        os.utime(path)
    except OSError as error:
        space.raise_if_full(error, root())
        raise CannotCheck(f"Cannot use the cache: {error}. Set BINDPROBE_CACHE to a writable folder.") from error
    return path


def entries() -> list[CacheEntry]:
    labels = (label for label in root().glob(f"*/{_LABEL}") if not label.parent.suffix)
    return sorted((_entry(label.parent) for label in labels), key=lambda entry: entry.label)


def _entry(path: Path) -> CacheEntry:
    is_environment = any((path / name).exists() for name in _SIGNS_OF_AN_ENVIRONMENT)
    return CacheEntry(path, (path / _LABEL).read_text("utf-8"), path.stat().st_mtime, is_environment)


def clean() -> list[CacheEntry]:
    """Remove every entry and abandoned draft that no running bindprobe uses, and return the entries removed."""
    before = entries()
    for lock in root().glob("[0-9a-f]" * _DIGITS + ".use"):  # Any other name is the user's.
        try:
            with _locked(lock, wait=False):
                _discard(lock.with_suffix(""))
        except BlockingIOError:
            continue
    return [entry for entry in before if not entry.path.exists()]


def _locked(path: Path, *, shared: bool = False, wait: bool = True) -> IO[bytes]:
    """A file that holds the lock until it is closed. Raises BlockingIOError if the lock is taken and not waited for."""
    with ExitStack() as on_failure:
        handle = on_failure.enter_context(path.open("ab"))
        _lock(handle, shared, wait)
        on_failure.pop_all()
    return handle


def _lock(handle: IO[bytes], shared: bool, wait: bool) -> None:
    if sys.platform != "win32":  # Importing portalocker would add a tenth to a short run.
        import fcntl

        fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        return
    import portalocker

    mode = portalocker.LOCK_SH if shared else portalocker.LOCK_EX
    try:
        portalocker.lock(handle, mode if wait else mode | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked as error:
        raise BlockingIOError(f"{handle.name} is locked") from error
    except portalocker.LockException as error:
        raise OSError(f"{handle.name} cannot be locked: {error}") from error


def _build(path: Path, label: str, build: Callable[[Path], None], *, is_movable: bool) -> None:
    _discard(path)
    folder = _draft(path) if is_movable else path
    folder.mkdir(exist_ok=True)
    try:
        build(folder)
        (folder / _LABEL).write_text(label, "utf-8")
        folder.rename(path)
    except BaseException as error:
        try:
            if isinstance(error, CannotCheck):  # Not every tool says why it failed.
                space.require_room(folder.parent)
        finally:
            _discard(path)
        raise


def _discard_unfinished() -> None:
    """Remove what killed builds have left of other entries."""
    names = set(os.listdir(root()))
    for name in {match[1] for match in map(_ENTRY_OR_DRAFT.fullmatch, names) if match}:
        path = root() / name
        if f"{name}.build" in names and not (path / _LABEL).exists():
            with suppress(BlockingIOError), _locked(path.with_suffix(".build"), wait=False):
                if not (path / _LABEL).exists():
                    _discard(path)


def _draft(path: Path) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{path.name}.draft-", dir=path.parent))


def _discard(path: Path) -> None:
    if path.exists():
        path.rename(_draft(path))  # An interrupted removal must not leave half an entry under the real name.
    for draft in path.parent.glob(f"{path.name}.draft-*"):
        temporary.remove(draft)
