"""Telling when a disk is full, so that what fails for that reason is not blamed on the code under test."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bindprobe.model.errors import CannotCheckOnFullDisk, DiskFull

_NO_SPACE, _OVER_QUOTA = "No space left on device", "Disk quota exceeded"
_REASONS = {errno.ENOSPC: _NO_SPACE, errno.EDQUOT: _OVER_QUOTA}
# A disk that has just refused a write may have a little room again, since many programs remove a half-written file.
_LEAST_BYTES = 2**18
_PLENTY_OF_BYTES = 2**28


def raise_if_full(error: BaseException | None, folder: Path) -> None:
    """Raises DiskFull if that is what an OSError says. Most failed writes name no file, so it names `folder`."""
    if not isinstance(error, OSError):
        return
    for number, reason in _REASONS.items():
        if error.errno == number or (isinstance(error, shutil.Error) and f"[Errno {number}]" in str(error)):
            raise DiskFull(folder, reason) from error


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise_if_full(error, folder)
        raise


@contextmanager
def for_callers() -> Iterator[None]:
    """Makes a DiskFull a CannotCheck too. Only for the edge of the API, past which no search can swallow it."""
    try:
        yield
    except DiskFull as error:
        raise CannotCheckOnFullDisk(*error.args) from error


def require_room(folder: Path, *, is_suspect: bool = False) -> None:
    """Raises DiskFull. A quota shows only in a write, which is tried if there is little room or it `is_suspect`."""
    if sys.platform != "linux" or not (is_suspect or _room(folder) < _LEAST_BYTES):
        return
    with suppress(OSError), writing_in(folder), tempfile.TemporaryFile(dir=folder) as file:
        os.posix_fallocate(file.fileno(), 0, _LEAST_BYTES)


def heed_tool(output: str, *folders: Path) -> None:
    """Raises DiskFull if a tool that writes in these folders says that it ran out of room."""
    for reason in _REASONS.values():
        if reason in output:
            for folder in folders:
                require_room(folder, is_suspect=True)
            tight = [folder for folder in folders if _room(folder) < _PLENTY_OF_BYTES]
            said = next(line.strip() for line in output.splitlines() if reason in line)
            raise DiskFull(min(tight, key=_room), reason) if tight else DiskFull(None, said)


def heed_case(output: str, *folders: Path) -> None:
    """Likewise for a case. It may provoke that error on purpose, so it is believed only of a disk with little room."""
    if _OVER_QUOTA in output:
        for folder in folders:
            require_room(folder, is_suspect=True)
    if _NO_SPACE in output and _room(fullest := min(folders, key=_room)) < _PLENTY_OF_BYTES:
        raise DiskFull(fullest, _NO_SPACE)


def _room(folder: Path) -> int:
    """In bytes. Some file systems have no size, or no limit to the number of files."""
    if sys.platform != "win32":
        with suppress(OSError):
            disk = os.statvfs(folder)
            if disk.f_files and not disk.f_favail:
                return 0
            if disk.f_blocks:
                return disk.f_bavail * disk.f_frsize
    return sys.maxsize
