"""Temporary folders that do not outlast a killed bindprobe for long.

Their maker holds a lock on each, which the kernel drops however it dies. The next process that makes one in the same
place removes those that nobody holds. A name ends in a checksum, so that no folder of the user's is taken for one.
"""

from __future__ import annotations

import atexit
import os
import shutil
import socket
import tempfile
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from bindprobe.files import space

try:
    import fcntl

    _HAS_LOCKS = True
except ImportError:  # as on Windows
    _HAS_LOCKS = False

PREFIX = "bindprobe-"
_DIGITS = 8
_open: set[TemporaryFolder] = set()


class TemporaryFolder:
    """A private folder in TMPDIR, or a hidden one `inside` a folder of the user's, for drafts that will move there.

    It is removed when it is closed or this process exits. A fork shares the lock, and removes nothing. Raises OSError.
    """

    def __init__(self, inside: Path | None = None) -> None:
        parent = inside.absolute() if inside else Path(tempfile.gettempdir())
        _clear_once(parent)
        stem = f"{'.' if inside else ''}{PREFIX}{os.urandom(_DIGITS // 2).hex()}"
        self.path = parent / (_signed(stem) if _HAS_LOCKS else stem)  # With no lock, it would look abandoned.
        self._is_draft, self._maker = bool(inside), os.getpid()
        self._lock = _make(self.path)
        _open.add(self)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if not self._is_draft:  # Whoever writes a draft knows a better name for it.
            space.raise_if_full(error, self.path.parent)

    def restore(self) -> None:
        """Make it again, if it has been removed."""
        if not self.path.exists():
            self._unlock()
            self._lock = _make(self.path)

    def keep_across_exec(self) -> None:
        """For a process that is about to replace its program. The new one then has to `remove` it."""
        if self._lock is not None:
            os.set_inheritable(self._lock, True)

    def close(self) -> None:
        if self._maker == os.getpid():
            remove(self.path)
            self._unlock()
        _open.discard(self)

    def _unlock(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            with suppress(OSError):  # A test in this process may have closed it.
                os.close(lock)


def clear_abandoned(parent: Path) -> None:
    """Remove the temporary folders in `parent` whose makers, run by this user on this machine, have died."""
    if not _HAS_LOCKS:
        return
    with suppress(OSError):
        for path in [parent / name for name in os.listdir(parent) if _is_signed(name)]:
            with suppress(OSError):
                folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if os.fstat(folder).st_uid == os.geteuid() and _is_still(folder, path):
                        remove(path)
                finally:
                    os.close(folder)


_clear_once = lru_cache(maxsize=32)(clear_abandoned)


def remove(folder: Path) -> None:
    """As much of it as can be removed, even if a case has left read-only folders in it."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_symlink() or not folder.exists():
        return
    for parent, names, _ in os.walk(folder):
        for path in (parent, *(os.path.join(parent, name) for name in names)):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _signed(stem: str) -> str:
    """The machine's name counts, since a lock on a shared disk's folder may not be seen from another machine."""
    return f"{stem}{zlib.crc32(os.fsencode(stem + socket.gethostname())):0{_DIGITS}x}"


def _is_signed(name: str) -> bool:
    return name.startswith((PREFIX, f".{PREFIX}")) and name == _signed(name[:-_DIGITS])


def _make(path: Path) -> int | None:
    """Returns the descriptor that holds its lock."""
    if not _HAS_LOCKS:
        path.mkdir(mode=0o700)
        return None
    while True:  # Until it is locked, another process may take it for abandoned.
        path.mkdir(mode=0o700)
        with suppress(FileNotFoundError):
            folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            with suppress(OSError):  # On a file system without locks, nothing is cleared either.
                fcntl.flock(folder, fcntl.LOCK_SH)
            if _is_still(folder, path):
                return folder
            os.close(folder)


def _is_still(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.lstat())
    except FileNotFoundError:
        return False


@atexit.register
def _close_all() -> None:
    """Those of other threads, which Ctrl-C does not unwind."""
    for folder in list(_open):
        folder.close()
