"""A time limit that a busy machine does not bring nearer.

The kernel counts how long each thread has run, and how long it has been ready to run with no CPU free. From those two
follows how long the same work would have taken on an idle machine, and only that counts. Sleep counts in full, and so
does the time that threads lose to each other. Where the kernel keeps no such counts, the limit is by the clock.
"""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from bindprobe.model.messages import longest_wait

_SAMPLE_SECONDS = 0.2
_FAIR_SHARE = 0.8
"""Even on an idle machine, threads wait for a CPU now and then."""


class TimeLimit:
    """Starts when it is made. Past `deadline`, which is by `time.monotonic`, no lost time is made up for."""

    def __init__(self, seconds: float, deadline: float = math.inf) -> None:
        self.seconds, self.lost = seconds, 0.0
        self._start = self._sampled_at = time.monotonic()
        self._latest = max(self._start + seconds, min(deadline, self._start + longest_wait(seconds)))
        self._cpu = self._asleep = 0.0
        self._least_lost = 0.0
        """Had the threads not depended on each other, as those that only poll do not. `lost` assumes that they did."""
        self._counts: dict[int, tuple[float, float]] = {}
        self._gains: dict[int, tuple[float, float]] = {}
        """By thread: the seconds run and the seconds queued since the last sample."""

    @property
    def passed(self) -> float:
        return time.monotonic() - self._start

    @property
    def is_starved(self) -> bool:
        """Whether the threads have had so little of their time that not having ended says nothing of them."""
        return max(self.passed - min(self.lost, self._least_lost), self._cpu) < _FAIR_SHARE * self.seconds

    def is_over(self, threads: Callable[[], Iterable[int]]) -> bool:
        """Ask several times a second. `threads` gives the ids of those whose time is limited."""
        if self.passed - self.lost <= self.seconds and time.monotonic() <= self._latest:
            self.keep_up(threads)
            return False
        tids, cpu_before = list(threads()), self._cpu
        self._sample(tids)
        if time.monotonic() > self._latest:
            return True
        # The kernel counts a wait only once it has ended.
        return self.passed - self.lost > self.seconds and (self._cpu > cpu_before or not any(map(_is_ready, tids)))

    def keep_up(self, threads: Callable[[], Iterable[int]]) -> None:
        """Take a sample, if one is due."""
        if time.monotonic() - self._sampled_at >= _SAMPLE_SECONDS:
            self._sample(threads())

    def postpone(self, seconds: float) -> None:
        """Leave out a time in which the threads were suspended."""
        self._start += seconds
        self._sampled_at += seconds
        self._latest += seconds

    def count(self, tid: int) -> None:
        """Take a thread into the next sample. It may have ended, as long as it has not been reaped."""
        before = self._counts.get(tid)
        if not (now := _counts_of(tid)):
            return
        cpu, queued = (max(0.0, new - old) for new, old in zip(now, before or (0, 0), strict=True))
        if not before:  # It may be older than this limit.
            share = min(1.0, (time.monotonic() - self._sampled_at) / max(cpu + queued, 1e-9))
            cpu, queued = cpu * share, queued * share
        cpu_so_far, queued_so_far = self._gains.get(tid, (0, 0))
        self._counts[tid], self._gains[tid] = now, (cpu_so_far + cpu, queued_so_far + queued)

    def skip(self, tid: int) -> None:
        """Leave out what a thread has done since it was last counted."""
        if now := _counts_of(tid):
            self._counts[tid] = now
            self._gains.setdefault(tid, (0.0, 0.0))

    def _sample(self, tids: Iterable[int]) -> None:
        for tid in tids:
            self.count(tid)
        now, gains = time.monotonic(), self._gains
        seconds, self._sampled_at = now - self._sampled_at, now
        self._counts, self._gains = {tid: self._counts[tid] for tid in gains}, {}
        self._cpu += sum(cpu for cpu, _ in gains.values())
        busy = [tid for tid, gain in gains.items() if any(gain)]
        lost = seconds_lost(seconds, list(gains.values()), _cpus_of(busy), self._asleep)
        wanted = sum(map(sum, gains.values()))
        self._asleep = self._asleep + seconds - wanted if wanted <= seconds else 0.0
        self.lost = min(self.lost + lost, now - self._start)
        self._least_lost += min(lost, max((queued for _, queued in gains.values()), default=0))


def seconds_lost(seconds: float, threads: list[tuple[float, float]], cpus: float, asleep: float = 0) -> float:
    """How much sooner an idle machine would have done what these threads did in `seconds`.

    Each is given as the time that it ran and the time that it was queued. `asleep` is the time just before, in which
    none seemed to want a CPU. Some of that may turn out to have been the start of a wait.
    """
    cpu, wanted = sum(ran for ran, _ in threads), sum(map(sum, threads))
    if wanted <= seconds:
        return wanted - cpu
    late = min(asleep, max(0.0, max(map(sum, threads)) - seconds))
    return max(0.0, seconds - cpu / min(wanted / seconds, cpus)) + late


def crowding() -> float:
    """Roughly how many times slower than usual the machine is, for a wait that no single process accounts for."""
    return max(1.0, os.getloadavg()[0] / (os.cpu_count() or 1))


def threads_in(pids: Iterable[int]) -> list[int]:
    tids: list[int] = []
    for pid in pids:
        with suppress(OSError):
            tids += map(int, os.listdir(f"/proc/{pid}/task"))
    return tids


def threads_under(pids: Iterable[int]) -> list[int]:
    """Those of some processes and of their descendants."""
    tids = threads_in(pids)
    for tid in tids:
        tids += threads_in(map(int, _read(tid, "children").split()))
    return tids


def _counts_of(tid: int) -> tuple[float, float] | None:
    words = _read(tid, "schedstat").split()
    return (int(words[0]) / 1e9, int(words[1]) / 1e9) if words and int(words[0]) + int(words[1]) else None


def _is_ready(tid: int) -> bool:
    return bool(_counts_of(tid)) and _read(tid, "stat").rpartition(b")")[2].startswith(b" R")


def _read(tid: int, name: str) -> bytes:
    with suppress(OSError), open(f"/proc/{tid}/task/{tid}/{name}", "rb", buffering=0) as file:
        return file.read()
    return b""


def _cpus_of(tids: Iterable[int]) -> float:
    """How many CPUs these threads could use at once."""
    allowed: set[int] = set()
    for tid in tids:
        with suppress(OSError):
            allowed |= os.sched_getaffinity(tid)
    return max(1.0, min(len(allowed or os.sched_getaffinity(0)), _cpu_quota()))


@cache
def _cpu_quota() -> float:
    """A container's limit."""
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        return quota / period
    return math.inf
