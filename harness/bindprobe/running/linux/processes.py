"""The monitor's descendants: starting one, measuring them, and ending them."""

from __future__ import annotations

import os
import resource
import signal
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from bindprobe.model.errors import UsageError
from bindprobe.model.messages import Launch
from bindprobe.running.linux import ptrace
from bindprobe.running.linux.time_limit import threads_in

_SHARE_OF_FREE_MEMORY = 0.75
_SAMPLES, _SAMPLE_SECONDS = 12, 0.025
_SWEEP_SECONDS = 10


def spawn(launch: Launch, streams: Sequence[int], passed: Sequence[int], before_exec: Callable[[int], None]) -> int:
    """Start a command in a session of its own, with the descriptors `passed` named as its last arguments."""
    gate, opener = os.pipe()
    failure, reporter = os.pipe()
    monitor = os.getpid()
    pid = os.fork()
    if not pid:
        ptrace.die_with_parent(monitor)
        os.close(opener)
        _become(launch, streams, passed, gate, reporter)
    os.close(gate)
    os.close(reporter)
    before_exec(pid)
    os.close(opener)
    with open(failure, "rb") as report:
        if reason := report.read():
            raise UsageError(f"Cannot run {launch.command[0]}: {reason.decode()}.")
    return pid


def _become(launch: Launch, streams: Sequence[int], passed: Sequence[int], gate: int, reporter: int) -> NoReturn:
    try:
        os.setsid()
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        for standard, stream in enumerate([os.open(os.devnull, os.O_RDONLY), *streams]):
            os.dup2(stream, standard)
        for descriptor in passed:
            os.set_inheritable(descriptor, True)
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as preference:
            preference.write("1000")  # If the kernel must kill something, let it be the case.
        os.chdir(launch.cwd)
        os.read(gate, 1)
        if launch.confine:
            launch.confine()
        os.execvpe(launch.command[0], [*launch.command, *map(str, passed)], launch.variables)
    except Exception as error:
        os.write(reporter, str(getattr(error, "strerror", None) or error).encode())
    finally:
        os._exit(127)


def children() -> set[int]:
    try:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as listing:  # a hundred times as fast as psutil
            return set(map(int, listing.read().split()))
    except FileNotFoundError:
        return {child.pid for child in psutil.Process().children()}


def tree(root: int, spared: Collection[int]) -> list[psutil.Process]:
    """A case's process, first, with its descendants and the orphans that it left."""
    found = []
    for pid in [root, *children().difference(spared, [root])]:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            found += [process, *(process.children(recursive=True) if _may_have_children(pid) else ())]
    return found


def _may_have_children(pid: int) -> bool:
    """psutil would read the status of every process on the machine, even where there are none."""
    with suppress(OSError):
        return any(Path(f"/proc/{pid}/task/{tid}/children").read_bytes() for tid in os.listdir(f"/proc/{pid}/task"))
    return True


def threads(process: psutil.Process) -> list[int]:
    """The ids of a process's living threads."""
    return list(filter(is_alive, threads_in([process.pid])))


def is_alive(tid: int) -> bool:
    return state(tid) not in (psutil.STATUS_ZOMBIE, None)


def state(tid: int) -> str | None:
    with suppress(psutil.Error):
        return psutil.Process(tid).status()
    return None


def default_memory_limit() -> int:
    return int(psutil.virtual_memory().available * _SHARE_OF_FREE_MEMORY)


def exceeds(processes: Sequence[psutil.Process], limit: int) -> bool:
    # Forks share pages. The proportional measure allows for that, but is too slow to take at every tick.
    if _total(processes, lambda process: process.memory_info().rss) <= limit:
        return False
    return len(processes) == 1 or _total(processes, lambda process: process.memory_full_info().pss) > limit


def _total(processes: Sequence[psutil.Process], measure: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.Error):
            total += measure(process)
    return total


def spinning_threads(processes: Sequence[psutil.Process], wait: Callable[[float], None]) -> list[int]:
    """Watch for a moment, and return the threads that are busy, busiest first; none if the case is blocked."""

    def cpu_seconds() -> float:
        return _total(processes, lambda process: sum(process.cpu_times()[:2]))

    tids = [tid for process in processes for tid in threads(process)]
    running: Counter[int] = Counter()
    busy_samples = 0
    start, used = time.monotonic(), cpu_seconds()
    for _ in range(_SAMPLES):
        wait(_SAMPLE_SECONDS)
        sample = [tid for tid in tids if state(tid) == psutil.STATUS_RUNNING]
        running.update(sample)
        busy_samples += bool(sample)
    # On a loaded machine a spinning thread gets little CPU time, but is always ready to run.
    if busy_samples < _SAMPLES - 1 and cpu_seconds() - used < 0.3 * (time.monotonic() - start):
        return []
    return [tid for tid, count in running.most_common() if count * 4 >= max(running.values())] or tids[:1]


def kill(pid: int) -> None:
    """End a descendant that has not been reaped, with the process group that it leads, if any."""
    for send in (os.killpg, os.kill):
        with suppress(ProcessLookupError, PermissionError):
            send(pid, signal.SIGKILL)


def sweep(spared: Collection[int], wait: Callable[[float], None]) -> int:
    """End and count this process's children, and theirs, which it adopts as their parents die."""
    ended: set[int] = set()
    deadline = time.monotonic() + _SWEEP_SECONDS
    while (left := children().difference(spared)) and time.monotonic() < deadline:
        for pid in left:
            kill(pid)
        ended |= left
        wait(0.001)
    return len(ended)
