"""What a sleeping thread waits for, going by the system call that it is in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from bindprobe.running.linux import maps

# The calls in which threads wait for long, with their numbers on x86-64 and on aarch64.
_CALLS = {
    "read": (0, 63),
    "readv": (19, 65),
    "write": (1, 64),
    "writev": (20, 66),
    "futex": (202, 98),
    "flock": (73, 32),
    "fcntl": (72, 25),
    "wait4": (61, 260),
    "waitid": (247, 95),
    "nanosleep": (35, 101),
    "clock_nanosleep": (230, 115),
    "restart_syscall": (219, 128),
    "pause": (34, None),
    "rt_sigsuspend": (130, 133),
    "rt_sigtimedwait": (128, 137),
    "poll": (7, None),
    "ppoll": (271, 73),
    "select": (23, None),
    "pselect6": (270, 72),
    "epoll_wait": (232, None),
    "epoll_pwait": (281, 22),
}
_NAMES = {numbers[os.uname().machine == "aarch64"]: name for name, numbers in _CALLS.items()}
_FUTEX_PRIVATE, _FUTEX_COMMAND, _FUTEX_WAITS = 0x80, 0x7F, (0, 9)
_P_PID = 1
_SWITCHES = re.compile(rb"\nvoluntary_ctxt_switches:\s*(\d+)")
_INTERPRETER = re.compile(r"(?:lib)?python[\d.]*[a-z]?(?:\.so.*)?")
_PROCESS_MODULE = re.compile(r"/(?:multiprocess(?:ing)?/|concurrent/futures/(?:_base|process)\.py$|subprocess\.py$)")


class SystemCall(NamedTuple):
    name: str
    """Empty if the thread is in none, or in one that is not listed above."""
    arguments: tuple[int, ...]
    sp: int
    pc: int


@dataclass(frozen=True, slots=True)
class Wait:
    on: Literal["lock", "gil", "child", "pipe", "other"]
    """A `lock` is private to the process. Nothing but `gil` has a time-out."""
    child: int | None = None
    """The process, if the call names one."""
    sleeps: int = 0
    """How often the thread has gone to sleep. While it stays the same, so does the wait."""


def system_call(tid: int) -> SystemCall | None:
    """Where a thread sleeps in the kernel. None if it is running, ready to, or cannot be read."""
    with suppress(OSError, ValueError):
        words = Path(f"/proc/{tid}/task/{tid}/syscall").read_text().split()
        number, *arguments, sp, pc = (int(word, 0) for word in words)
        return SystemCall(_NAMES.get(number, ""), tuple(arguments), sp, pc)
    return None


def wait_of(tid: int) -> Wait | None:
    """None if the thread runs, will wake by itself, or cannot be read."""
    if not ((found := system_call(tid)) and found.name):
        return None
    with suppress(OSError, ValueError):
        call, (first, second, third, fourth) = found.name, found.arguments[:4]
        sleeps = int(_SWITCHES.findall(Path(f"/proc/{tid}/task/{tid}/status").read_bytes())[0])
        if call == "futex" and second & _FUTEX_COMMAND in _FUTEX_WAITS:
            if fourth:
                return Wait("gil") if _is_in_interpreter(tid, first) else None
            return Wait("lock" if second & _FUTEX_PRIVATE else "other", None, sleeps)
        if call == "wait4":
            return Wait("child", first if _as_int(first) > 0 else None, sleeps)
        if call == "waitid":
            return Wait("child", second if first == _P_PID else None, sleeps)
        if call == "read":
            return Wait("pipe" if os.readlink(f"/proc/{tid}/fd/{first}").startswith("pipe:") else "other", None, sleeps)
        if call in ("epoll_wait", "epoll_pwait") and _as_int(fourth) < 0:
            return Wait("lock" if _watches_only_wakeups(tid, first) else "other", None, sleeps)
        if (call == "poll" and _as_int(third) < 0) or (call == "ppoll" and not third):
            return Wait("other", None, sleeps)
    return None


def is_deadlocked(waits: Iterable[Wait | None]) -> bool:
    """Whether the threads of one process all wait for each other, so that only a signal could wake one."""
    kinds = {wait and wait.on for wait in waits}
    return "lock" in kinds and kinds <= {"lock", "gil"}


def is_waiting_for_process(wait: Wait | None, python_files: Iterable[str]) -> bool:
    """Whether a sleeping thread, whose Python frames are in these files, expects something of another process."""
    return bool(wait and wait.on in ("child", "pipe")) or any(map(_PROCESS_MODULE.search, python_files))


def _watches_only_wakeups(tid: int, epoll: int) -> bool:
    """As an idle event loop does: nothing but the descriptors with which the process's other threads wake it."""
    watched = re.findall(r"^tfd:\s*(\d+)", Path(f"/proc/{tid}/fdinfo/{epoll}").read_text(), re.MULTILINE)
    return all(os.readlink(f"/proc/{tid}/fd/{each}") == "anon_inode:[eventfd]" for each in watched)


def _as_int(register: int) -> int:
    return int.from_bytes(register.to_bytes(8, "little")[:4], "little", signed=True)


def _is_in_interpreter(tid: int, address: int) -> bool:
    """Whether an address is in CPython's static data, where the GIL is the one thing that has timed waits."""
    before = ""
    for mapping in maps.mappings(tid):
        if mapping.start <= address < mapping.end:  # Data that starts as zeros is a nameless mapping after the file's.
            return bool(_INTERPRETER.fullmatch(os.path.basename(mapping.path or before)))
        before = mapping.path
    return False
