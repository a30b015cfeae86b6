"""What a contained process gives up, for itself and all that it starts. Importing this needs libseccomp."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import resource
import socket
import struct
from collections.abc import Sequence
from pathlib import Path

import pyseccomp as seccomp
from py_landlock import AccessFs, Landlock, get_abi_version

MAX_FILE_BYTES = 2**30

_READ = AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE
_CHANGE_FILE = AccessFs.WRITE_FILE | AccessFs.TRUNCATE
_CHANGE_FOLDER = ~(AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK | AccessFs.IOCTL_DEV)
# Landlock knows neither UDP nor Unix sockets that have a path, nor any of these ways to reach another process.
_REFUSED = "socket connect io_uring_setup add_key request_key keyctl"
_IPC = "shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open mq_unlink"
# Nor does it know a file's attributes. A filter cannot see paths, so these succeed everywhere and do nothing.
_IGNORED = (
    "chmod fchmod fchmodat chown fchown lchown fchownat utime utimes futimesat utimensat "
    "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
)
_IGNORED_NEWER = (452, 463, 466, 469)  # fchmodat2, setxattrat, removexattrat and file_setattr, on every architecture
_ATTRIBUTE_IOCTLS = (0x40086602, 0x401C5820)  # FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR
_ONLY_ON_ITSELF = {"prlimit64": 0, "setpriority": 1, "ioprio_set": 1, "sched_setscheduler": 0, "sched_setattr": 0}
_CAPABILITIES_V3, _CAP_DAC_READ_SEARCH = 0x20080522, 1 << 2
_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _RECURSIVE_PRIVATE = 0x20000, 0x8000000, 0x10000000, 0x44000
_SHARED_MEMORY = Path("/dev/shm")
_libc = ctypes.CDLL(None, use_errno=True)

# The first call starts a program to find libc, which a traced process cannot do while the monitor waits for its `exec`.
get_abi_version()


def enter(folders: Sequence[Path], files: Sequence[Path]) -> None:
    """From here on, only these can be written."""
    has_own_ipc = _leave_namespaces()
    if has_own_ipc and not folders[0].is_relative_to(_SHARED_MEMORY) and _mount_shared_memory():
        folders = [*folders, _SHARED_MEMORY]
    rules = Landlock().add_path_rule("/", access=_READ).add_path_rule(*folders, access=_CHANGE_FOLDER)
    rules.add_path_rule("/dev/null", *files, access=_CHANGE_FILE).apply()
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES if soft == resource.RLIM_INFINITY else soft, hard))
    _drop_capabilities()
    _filter(has_own_ipc).load()


def _leave_namespaces() -> bool:
    """Some libraries do not load without shared memory. Where the system allows, they get some of their own."""
    user, group = os.geteuid(), os.getegid()
    if not _libc.unshare(_NEW_IPC | _NEW_MOUNTS):
        return True
    if _libc.unshare(_NEW_USER | _NEW_IPC | _NEW_MOUNTS):
        return False
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)
    return True


def _mount_shared_memory() -> bool:
    is_private = not _libc.mount(None, b"/", None, ctypes.c_ulong(_RECURSIVE_PRIVATE), None)
    return is_private and not _libc.mount(b"tmpfs", bytes(_SHARED_MEMORY), b"tmpfs", ctypes.c_ulong(0), b"size=256m")


def _filter(has_own_ipc: bool) -> seccomp.SyscallFilter:
    calls, refuse = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EPERM)
    for name in _REFUSED.split() + ([] if has_own_ipc else _IPC.split()):
        calls.add_rule(refuse, name)
    for call in list[int | str]([*_IGNORED.split(), *_IGNORED_NEWER]):
        calls.add_rule(seccomp.ERRNO(0), call)
    for name, argument in _ONLY_ON_ITSELF.items():
        calls.add_rule(refuse, name, seccomp.Arg(argument, seccomp.NE, 0))
    for request in _ATTRIBUTE_IOCTLS:
        calls.add_rule(refuse, "ioctl", seccomp.Arg(1, seccomp.MASKED_EQ, 0xFFFFFFFF, request))
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # One of such a pair could send to any address.
        calls.add_rule(refuse, "socketpair", seccomp.Arg(1, seccomp.MASKED_EQ, 0xF, kind))
    calls.add_rule(refuse, "fcntl", seccomp.Arg(1, seccomp.MASKED_EQ, 0xFFFFFFFF, fcntl.F_SETLEASE))
    return calls


def _drop_capabilities() -> None:
    """Root keeps only its right to read everything. Landlock has made sure that `exec` gives nothing back."""
    header = struct.pack("Ii", _CAPABILITIES_V3, 0)
    sets = ctypes.create_string_buffer(24)
    _libc.capget(header, sets)
    kept = struct.unpack_from("I", sets)[0] & _CAP_DAC_READ_SEARCH
    if _libc.capset(header, struct.pack("6I", kept, kept, 0, 0, 0, 0)):
        raise OSError(ctypes.get_errno(), "capabilities cannot be dropped")
