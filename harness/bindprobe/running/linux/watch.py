"""Waiting for a case to end, however it does."""

from __future__ import annotations

import math
import os
import resource
import select
import signal
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from bindprobe.model.messages import EarlyEnd, Ending, Limits, Signal
from bindprobe.running.linux import processes
from bindprobe.running.linux.deadlock import DeadlockDetector
from bindprobe.running.linux.time_limit import TimeLimit, threads_under
from bindprobe.running.linux.tracer import Tracer

_TICK = 0.02
_TICKS_BETWEEN_PROCESS_SCANS = 10


class Watch:
    """The monitor's event loop: it keeps tracees moving and pipes empty while it waits."""

    def __init__(self) -> None:
        self.tracer = Tracer()
        self.spared: Collection[int] = ()
        """Children that belong to no case, such as the fork server."""
        self.busy_threads: list[int] = []
        self.ends_early: EarlyEnd | None = None
        self.divert_output: Callable[[], bytearray] = bytearray
        """Takes what the case prints from now on."""
        self.is_overdue = False
        """Whether the supervisor, which may keep the time itself, has said that it is up."""
        self._poll = select.poll()
        self._readers: dict[int, Callable[[], object]] = {}
        self._backlog, self._events = False, 0
        self._default_memory = processes.default_memory_limit()
        self._oom_kills = _oom_kills()
        wakeups, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "is_overdue", True))
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        self.on_readable(wakeups, lambda: os.read(wakeups, 4096))

    def on_readable(self, descriptor: int, read: Callable[[], object]) -> None:
        self._readers[descriptor] = read
        self._poll.register(descriptor, select.POLLIN)

    def forget(self, descriptor: int) -> None:
        if self._readers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def step(self, seconds: float | None) -> None:
        """Deal with the next events, waiting at most this long for one."""
        for descriptor, _ in self._poll.poll(0 if self._backlog else seconds and seconds * 1000):
            self._readers[descriptor]()
        self._backlog = self.tracer.pump()

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.step(left)

    def until_end(self, root: int, limits: Limits, status: Callable[[], int | None]) -> Ending:
        """Wait until `status` gives the wait status of `root`, a thread crashes, or a limit is passed."""
        detector, limit = DeadlockDetector(root), TimeLimit(limits.seconds, limits.deadline)
        try:
            ending = self._until_end(root, limit, limits.memory or self._default_memory, status, detector)
        finally:
            self.tracer.before_reaping = None
        ending.seconds_lost = min(limit.lost, ending.seconds)
        ending.had_deadlocked_child = detector.has_seen_deadlocked_child
        return ending

    def _until_end(
        self, root: int, limit: TimeLimit, memory: int, status: Callable[[], int | None], detector: DeadlockDetector
    ) -> Ending:
        start = time.monotonic()
        ticks, next_tick = 0, start + _TICK
        family = []
        while not self.tracer.crash and status() is None:
            self.step(max(0.0, next_tick - time.monotonic()))
            now = time.monotonic()
            if now < next_tick:
                continue
            if ticks % _TICKS_BETWEEN_PROCESS_SCANS == 0:
                family = processes.tree(root, self.spared)
                is_hopeless = detector.is_hopeless if self.ends_early == "deadlock" else detector.is_at_a_standstill
                if self.ends_early and is_hopeless(family) and self._is_stuck(root, status):
                    return Ending("timeout", now - start, spinning=bool(self.busy_threads), is_deadlock=True)
            ticks, next_tick = ticks + 1, time.monotonic() + _TICK
            if processes.exceeds(family, memory):
                return Ending("memory", now - start, memory_limit=memory)
            if self._is_out_of_time(limit, root):
                is_starved = not self.is_overdue and limit.is_starved
                if self._is_stuck(root, status):
                    return Ending("timeout", now - start, spinning=bool(self.busy_threads), is_starved=is_starved)

        seconds, code = time.monotonic() - start, status()
        if fault := self.tracer.crash:
            return Ending("signal", seconds, signal=Signal(fault.signal, fault.code, fault.address))
        assert code is not None
        # A peak between two ticks. A child's figure starts from this process's size, even after `exec`.
        if self.tracer.peak_memory > memory and self.tracer.peak_memory > _own_peak_memory():
            return Ending("memory", seconds, memory_limit=memory)
        if not os.WIFSIGNALED(code):
            return Ending("exit", seconds, exit_code=os.WEXITSTATUS(code))
        if os.WTERMSIG(code) == signal.SIGKILL and self._was_killed_for_memory():
            return Ending("memory", seconds, signal=Signal(signal.SIGKILL))
        return Ending("signal", seconds, signal=Signal(os.WTERMSIG(code)))

    def _is_out_of_time(self, limit: TimeLimit, root: int) -> bool:
        if limit.seconds == math.inf:
            return self.is_overdue
        self.tracer.before_reaping = limit.count
        # A tracee that has stopped or ended waits for this process, and so for its turn on a CPU.
        has_been_waited_for, self._events = self.tracer.events > self._events, self.tracer.events
        (limit.count if has_been_waited_for else limit.skip)(os.getpid())
        return limit.is_over(lambda: threads_under({root, *processes.children().difference(self.spared)}))

    def _is_stuck(self, root: int, status: Callable[[], int | None]) -> bool:
        """Look at a case that is out of time. It may still end, or turn out to have crashed, while it is looked at."""
        handled = self.tracer.being_handled()
        self.busy_threads = processes.spinning_threads(processes.tree(root, self.spared), self.wait)
        for fault in self.tracer.being_handled() if handled else ():
            if any(fault is each for each in handled):
                self.tracer.crash = self.tracer.crash or fault
        return not self.tracer.crash and status() is None

    def _was_killed_for_memory(self) -> bool:
        before, self._oom_kills = self._oom_kills, _oom_kills()
        return self._oom_kills > before


def _own_peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _oom_kills() -> int:
    """How many processes the kernel has killed for want of memory, under a container's limit or the machine's."""
    with suppress(OSError), open("/proc/vmstat") as counters:
        return sum(int(line.split()[1]) for line in counters if line.startswith("oom_kill "))
    return 0
