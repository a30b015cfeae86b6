"""What one thread did while it was watched."""

from __future__ import annotations

import linecache
import re
import struct
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from bindprobe.attaching import tasks
from bindprobe.attaching.sampling import Sample, WatchedThread
from bindprobe.running.linux.waits import SystemCall

_SLEEPS = ("nanosleep", "clock_nanosleep", "restart_syscall")
_SIGNAL_WAITS = ("pause", "rt_sigsuspend", "rt_sigtimedwait")
_SELECTS = ("select", "pselect6")
_CHILD_WAITS = ("wait4", "waitid")
_TRANSFERS = ("read", "readv", "write", "writev")
_MEANS_OF_WAITING = re.compile(r"/(?:selectors|connection|threading|_base)\.py$|^Object\.java$")
_PROCESS_MODULES = re.compile(
    r"/(?:subprocess|concurrent/futures/process|multiprocessing/(?:pool|queues|popen_\w+))\.py$"
)
_STANDARD_WAITS = re.compile(r"/(?:threading|queue|concurrent/futures/\w+|multiprocessing/\w+)\.py$")
_JAVA_PROCESS_WAIT = re.compile(r"java\.lang\.(?:ProcessImpl|UNIXProcess)\.waitFor$")
_EMPTY_LOOP = re.compile(r"\s*while [^(:]*:\s*(?:pass|continue|\.\.\.)\s*(?:#.*)?$")
_MUTEX_OWNER = struct.Struct("8xi")  # glibc's pthread_mutex_t


class Kind(Enum):
    ADVANCES = auto()
    SPINS = auto()
    """In one native call, or an empty loop, all the time."""
    LOCKED = auto()
    """Waits for a lock that something else holds."""
    IDLE = auto()
    """Waits, with no time limit, for another thread or process of the same program."""
    WAITS = auto()
    """For the clock, or for something from outside the program."""
    STOPPED = auto()


@dataclass(frozen=True, slots=True)
class Activity:
    kind: Kind
    text: str
    """Completes "The thread ..."."""
    owner: int | None = None
    """The thread that holds the mutex that this one waits for."""


WAITS_FOR_THE_GIL = Activity(Kind.IDLE, "waits for the GIL")


def waits_for_a_process(sample: Sample) -> bool:
    wait = sample.task.wait
    return bool(wait and wait.name in (*_CHILD_WAITS, *_TRANSFERS)) or _is_in_process_module(sample)


def _is_in_process_module(sample: Sample) -> bool:
    """Whether the innermost frame, past the standard means of waiting, is in a module that starts processes."""
    for frame in sample.managed:
        if not _MEANS_OF_WAITING.search(frame.file or ""):
            return bool(_PROCESS_MODULES.search(frame.file or "") or _JAVA_PROCESS_WAIT.match(frame.function or ""))
    return False


def activity(thread: WatchedThread, pipes: Collection[tuple[str, bool]], *, has_children: bool) -> Activity:
    """`pipes` are the ends of pipes that the watched processes hold."""
    samples, last = thread.samples, thread.last
    if all(sample.task.state in "Tt" for sample in samples):
        return Activity(Kind.STOPPED, "is stopped")
    is_busy = 2 * sum(sample.task.wait is None for sample in samples) > len(samples)
    if is_busy and _is_in_empty_loop(thread):
        return Activity(Kind.SPINS, "spins in an empty loop")
    if _advances(thread, is_busy=is_busy):
        return Activity(Kind.ADVANCES, "is at work" if is_busy else "sleeps and wakes")
    wait = None if is_busy else next((sample.task.wait for sample in reversed(samples) if sample.task.wait), None)
    is_for_a_child = has_children and wait and (wait.name in _CHILD_WAITS or _is_in_process_module(last))
    if _is_kept_from_the_gil(thread, is_in_futex=bool(wait and wait.name == "futex" and not is_for_a_child)):
        return WAITS_FOR_THE_GIL
    if not wait:
        return Activity(Kind.SPINS, "spins in a native call")
    if is_for_a_child:
        return Activity(Kind.IDLE, "waits for a child process")
    if wait.name == "futex":
        return _waiting_in_futex(thread, wait)
    return _waiting(thread, wait, pipes)


def has_woken(thread: WatchedThread) -> bool:
    return thread.samples[0].task.sleeps != thread.last.task.sleeps


def _advances(thread: WatchedThread, *, is_busy: bool) -> bool:
    samples, last = thread.samples, thread.last
    addresses = {sample.return_address for sample in samples} - {None}
    places = {sample.managed for sample in samples if sample.managed}
    if thread.has_returned or thread.is_new or len(places) > 1 or len(addresses) > 1 or 0 in addresses:
        return True
    if last.task.transferred != samples[0].task.transferred:
        return True
    if thread.has_returned is not None:
        return False
    if not thread.is_program_thread:
        return is_busy or has_woken(thread)
    # Returns could not be counted. A wait of the runtime's own returns when it wakes, unless it is for the GIL.
    if is_busy:
        return not addresses and not last.is_in_library
    is_blocked = last.java.state == "BLOCKED" if last.java else _waits_for_gil(last)
    return has_woken(thread) and not last.is_in_library and not is_blocked


def _is_kept_from_the_gil(thread: WatchedThread, *, is_in_futex: bool) -> bool:
    """Such a thread wakes every few milliseconds to ask again, so on a busy machine it is often seen ready to run.

    For one that sleeps in a futex, a single sighting is enough.
    """
    if thread.last.java:
        return False
    sightings = sum(map(_waits_for_gil, thread.samples))
    if is_in_futex:
        return sightings > 0
    return 2 * sightings > len(thread.samples)


def _waits_for_gil(sample: Sample) -> bool:
    """The GIL is waited for on a condition variable, in short spells. Python's own locks are semaphores."""
    names = [frame.function or "" for frame in sample.frames[:6]]
    if any("take_gil" in name for name in names):
        return True
    return any("pthread_cond_timedwait" in name for name in names) and bool(sample.managed) and not sample.is_in_library


def _is_in_empty_loop(thread: WatchedThread) -> bool:
    """Such as `while not done: pass`. Python runs, and can change nothing."""
    tops = {sample.managed[0] for sample in thread.samples if sample.managed}
    if not tops or len({frame.file for frame in tops}) > 1 or any(frame.kind != "python" for frame in tops):
        return False
    file, lines = next(iter(tops)).file or "", {frame.line or 0 for frame in tops}
    return any(
        lines <= set(range(first, first + length))
        and _EMPTY_LOOP.match(" ".join(_source_line(thread, file, first + more) for more in range(length)))
        for first, length in ((min(lines), 1), (min(lines), 2), (min(lines) - 1, 2))
    )


def _source_line(thread: WatchedThread, file: str, line: int) -> str:
    return linecache.getline(tasks.path_in(thread.pid, file), line).rstrip()


def _waiting_in_futex(thread: WatchedThread, wait: SystemCall) -> Activity:
    last = thread.last
    if last.java and last.java.state == "BLOCKED":
        return Activity(Kind.LOCKED, "waits for a monitor")
    has_time_limit = last.java.state == "TIMED_WAITING" if last.java else bool(wait.arguments[3])
    if has_time_limit:
        return Activity(Kind.WAITS, "waits with a time limit")
    if any("pthread_mutex_lock" in (frame.function or "") for frame in last.frames[:4]):
        data = tasks.memory(thread.tid, wait.arguments[0], _MUTEX_OWNER.size)
        owner = _MUTEX_OWNER.unpack(data)[0] if len(data) == _MUTEX_OWNER.size else None
        return Activity(
            Kind.LOCKED, f"waits for a mutex that thread {owner} holds" if owner else "waits for a mutex", owner
        )
    if last.managed and not last.java and not last.is_in_library:
        top = last.managed[0]
        is_queue = ".get(" in _source_line(thread, top.file or "", top.line or 0)
        if not (is_queue or _STANDARD_WAITS.search(top.file or "")):
            return Activity(Kind.LOCKED, "waits for a lock")
    return Activity(Kind.IDLE, "waits for another thread")


def _waiting(thread: WatchedThread, wait: SystemCall, pipes: Collection[tuple[str, bool]]) -> Activity:
    if thread.last.task.state == "D":
        return Activity(Kind.WAITS, "waits for a disk or a device")
    if wait.name in _SLEEPS or (wait.name in _SELECTS and not wait.arguments[0]):
        if has_woken(thread) and thread.has_returned is False:
            return Activity(Kind.SPINS, "sleeps and wakes inside a native call")
        return Activity(Kind.WAITS, "sleeps")
    if wait.name in _SIGNAL_WAITS:
        return Activity(Kind.WAITS, "waits for a signal")
    if wait.name in ("flock", "fcntl"):
        return Activity(Kind.WAITS, "waits for a lock on a file")
    if wait.name in _CHILD_WAITS:
        return Activity(Kind.WAITS, "waits for a child process")
    if wait.name in _TRANSFERS:
        is_reading, name = wait.name.startswith("read"), tasks.descriptor(thread.tid, wait.arguments[0])
        if (name, is_reading) in pipes:
            return Activity(
                Kind.IDLE, f"waits to {'read from' if is_reading else 'write to'} a pipe of its own program"
            )
        return Activity(Kind.WAITS, f"waits for input from {name}" if is_reading else f"waits to write to {name}")
    return Activity(Kind.WAITS, "waits for input")
