"""Noticing before the time limit that a case can never end.

It goes by what the threads wait for, and not by how long they take, so a slow or starved case is never a deadlock.
"""

from __future__ import annotations

import signal
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from bindprobe.running.linux import processes
from bindprobe.running.linux.signals import disposition
from bindprobe.running.linux.waits import Wait, is_deadlocked, is_waiting_for_process, wait_of

_SECONDS, _SAMPLES = 1.0, 4
_EVERY_PROCESS, _EVERY_THREAD = 0, -1  # in the place of a process id
# A handler for one of these suggests that the process is waiting for it.
_WAKING_SIGNALS = (signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2)


class DeadlockDetector:
    def __init__(self, root: int) -> None:
        self.has_seen_deadlocked_child = False
        """True even if the case gave up on that child and went on."""
        self._root = root
        self._seen: dict[int, tuple[object, float, int]] = {}
        """By process: what its threads wait for, since when, and in how many samples."""

    def is_hopeless(self, family: Sequence[psutil.Process]) -> bool:
        """Take a sample. True once the case's own process is deadlocked, or waits for a child that is."""
        stuck = {process.pid for process in family if self._is_stuck(process)}
        self.has_seen_deadlocked_child |= bool(stuck - {self._root})
        if not stuck or self._root in stuck:
            return bool(stuck)
        wait = wait_of(self._root)
        if wait and wait.child in stuck:
            return True
        # Any other process that is at work may be the one that is waited for.
        waits = [wait_of(process.pid) for process in family if processes.is_alive(process.pid)]
        is_still = all(waits) and self._has_lasted(_EVERY_PROCESS, waits)
        return is_still and is_waiting_for_process(wait, _python_files(self._root))

    def is_at_a_standstill(self, family: Sequence[psutil.Process]) -> bool:
        """As `is_hopeless`, and no thread of the case is at work or has a timer, as a watchdog would."""
        if not wait_of(self._root):
            return False
        is_hopeless = self.is_hopeless(family)
        alive = [process for process in family if processes.is_alive(process.pid)]
        waits = [wait_of(tid) for process in alive for tid in processes.threads(process)]
        return all(waits) and self._has_lasted(_EVERY_THREAD, waits) and is_hopeless

    def _is_stuck(self, process: psutil.Process) -> bool:
        waits: dict[int, Wait | None] = {}
        if wait_of(process.pid):
            waits = {tid: wait_of(tid) for tid in processes.threads(process)}
        if not is_deadlocked(waits.values()):
            return False
        with suppress(OSError, psutil.Error):
            is_listening = any(disposition(process.pid, number)[2] for number in _WAKING_SIGNALS)
            if not is_listening and not (disposition(process.pid, signal.SIGCHLD)[2] and process.children()):
                return self._has_lasted(process.pid, waits)
        return False

    def _has_lasted(self, key: int, waits: object) -> bool:
        now = time.monotonic()
        before, since, samples = self._seen.get(key, (None, now, 0))
        if before != waits:
            since, samples = now, 0
        self._seen[key] = waits, since, samples + 1
        return samples + 1 >= _SAMPLES and now - since >= _SECONDS


def _python_files(pid: int) -> list[str]:
    from bindprobe.running.python.python_frames import python_threads  # A fork that waits to be watched is spared it.

    threads = (thread for thread in python_threads(pid, is_stopped=False) if thread.tid == pid)
    return [frame.code.filename for thread in threads for frame in thread.all_frames]
