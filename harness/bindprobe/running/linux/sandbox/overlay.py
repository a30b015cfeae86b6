"""Laying a private, writable layer over folders, so that nothing which is written to them reaches the disk's own.

Run as a script, this file tries that out, so it imports only the standard library and its neighbour.
"""

from __future__ import annotations

import ctypes
import os
import sys

_BIND = 0x1000
# Without `volatile` (Linux 5.10), each run would end by flushing the whole disk. A user namespace needs `userxattr`.
_OPTIONS = ("volatile,redirect_dir=on", "volatile,userxattr", "")
_libc = ctypes.CDLL(None, use_errno=True)


def can_cover(folders: list[str]) -> bool:
    """Whether `cover` works for these folders. It is tried in a spare process, as namespaces are."""
    import subprocess

    from bindprobe.files.temporary import TemporaryFolder

    with open("/proc/self/mountinfo", errors="surrogateescape") as mounts:
        points = [line.split()[4].replace("\\040", " ") for line in mounts]
    if any(point.startswith(f"{folder}/") for point in points for folder in folders):  # An overlay would hide it.
        return False
    with TemporaryFolder() as scratch:
        command = [sys.executable, "-I", "-S", __file__, str(scratch), *folders]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def cover(folders: list[str], layers: str, uncovered: list[str]) -> None:
    """In this process's own mount namespace, send what is written to each folder to a new one in `layers`.

    The folders in `uncovered` stay as they really are.
    """
    places = []
    for number, folder in enumerate(folders):  # All are opened first, since they may lie in a folder to be covered.
        upper, work = f"{layers}/upper{number}", f"{layers}/work{number}"
        os.makedirs(upper)
        os.makedirs(work)
        places.append([_handle(path) for path in (folder, upper, work)])
    kept = {path: handle for path in uncovered if (handle := _handle_if_there(path))}
    for folder, (lower, upper, work) in zip(folders, places, strict=True):
        layout = f"lowerdir={lower},upperdir={upper},workdir={work}"
        if all(_mount("overlay", folder, "overlay", 0, f"{layout},{options}".rstrip(",")) for options in _OPTIONS):
            raise OSError(ctypes.get_errno(), f"no overlay can be mounted on {folder}")
        os.chmod(f"{work}/work", 0o700)  # The kernel leaves it so that its owner could not remove it.
    for path, handle in kept.items():
        _mount(handle, path, "", _BIND, "")


def _handle(path: str) -> str:
    """A name that needs no quoting in a mount's options, and still leads to the same folder once that is covered."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _handle_if_there(path: str) -> str | None:
    try:
        return _handle(path)
    except OSError:
        return None


def _mount(source: str, target: str, kind: str, flags: int, options: str) -> int:
    return int(
        _libc.mount(source.encode(), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode())
    )


if __name__ == "__main__":
    sys.path.append(os.path.dirname(__file__))
    namespaces = __import__("namespaces")
    if not (namespaces.leave() and namespaces.make_mounts_private()):
        sys.exit(1)
    cover(sys.argv[2:], sys.argv[1], [])
