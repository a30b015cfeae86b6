"""Forks of this very process, watched by a monitor as a case is. The monitor stays a clean interpreter."""

from __future__ import annotations

import os
import select
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from bindprobe.model.messages import Attach, Details, Ending, Examiner, Signal
from bindprobe.running import session
from bindprobe.running.linux import ptrace
from bindprobe.running.linux.time_limit import TimeLimit, threads_under

_TICK = 0.05


class Death(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


@dataclass(frozen=True, slots=True)
class Child:
    pid: int
    """0 in the fork itself."""
    connection: Connection[Any, Any]


class ForkWatcher:
    """Watches one fork at a time, with its threads. The processes that a fork starts are its own business."""

    def __init__(self) -> None:
        self._session = session.open_session()
        self.scratch = self._session.scratch
        self._children: dict[int, Child] = {}
        self._unready: set[int] = set()
        """Forks that have not yet been heard to say that they may be traced."""
        self._leaving: list[int] = []

    def fork(self) -> Child:
        """Returns in both processes. The fork must wait for a message before it does anything that could kill it."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(ValueError, AttributeError):
                stream.flush()
        near, far = Pipe()
        parent = os.getpid()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about other threads
            pid = os.fork()
        if pid:
            far.close()
            self._unready.add(pid)
            self._children[pid] = Child(pid, near)
            return self._children[pid]
        for connection in (near, *(child.connection for child in self._children.values())):
            connection.close()
        ptrace.allow_tracer(self._session.monitor_pid)
        ptrace.die_with_parent(parent)
        session.disown_all()
        far.send_bytes(b"")
        return Child(0, far)

    def watch(
        self,
        child: Child,
        memory: int | None = None,
        examiners: Sequence[Examiner] = (),
        details: Details | None = None,
    ) -> None:
        if child.pid in self._unready:
            self._unready.remove(child.pid)
            with suppress(EOFError):
                child.connection.recv_bytes()
        self._session.send(Attach(child.pid, memory, list(examiners), details))
        while self._session.receive().how != "ready":  # the end of a fork that was released
            pass

    def poll(self, child: Child, seconds: float) -> bytes | None:
        """The watched fork's next message, if one comes within that time. Raises Death once it has ended."""
        waiting = select.poll()
        waiting.register(self._session.fileno(), select.POLLIN)
        if not child.connection.closed:
            waiting.register(child.connection.fileno(), select.POLLIN)
        ready = dict(waiting.poll(seconds * 1000))
        if not child.connection.closed and child.connection.fileno() in ready:
            try:
                return child.connection.recv_bytes()
            except (EOFError, OSError):  # It may have much still to do as it exits.
                child.connection.close()
        if self._session.fileno() in ready:
            self._ended(child, self._session.receive())
        return None

    def receive(self, child: Child, limit: TimeLimit) -> bytes:
        """The watched fork's next message. Raises Death if it ends first, or is still at work at the limit."""
        while (message := self.poll(child, _TICK)) is None:
            self.enforce(child, limit)
        return message

    def enforce(self, child: Child, limit: TimeLimit) -> None:
        """If the watched fork has taken too long, have the monitor look at it and end it, and raise Death."""
        if not limit.is_over(lambda: threads_under([child.pid])):
            return
        is_starved = limit.is_starved
        if self._session.is_alive:
            os.kill(self._session.monitor_pid, signal.SIGUSR1)
        ending = self._session.receive()
        if ending.how == "timeout":
            ending = replace(ending, is_starved=is_starved, seconds_lost=limit.lost)
        self._ended(child, ending)

    def _ended(self, child: Child, ending: Ending) -> NoReturn:
        status = self._end(child)
        if ending.how == "exit" and ending.untraced:  # Only the parent can then learn how it ended.
            killed = Signal(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None
            ending = replace(
                ending,
                how="signal" if killed else "exit",
                signal=killed,
                exit_code=None if killed else os.WEXITSTATUS(status),
            )
        raise Death(ending)

    def release(self, child: Child) -> None:
        """Let go of a fork that is on its way out, or that leaves when its connection closes."""
        if self._children.pop(child.pid, None):
            child.connection.close()
            self._leaving = [pid for pid in (*self._leaving, child.pid) if not _has_ended(pid)]

    def close(self) -> None:
        for pid in [*self._children, *self._leaving]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._session.close()
        for child in list(self._children.values()):
            self._end(child)
        for pid in self._leaving:
            _has_ended(pid, waits=True)
        self._leaving.clear()

    def _end(self, child: Child) -> int:
        del self._children[child.pid]
        child.connection.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(child.pid, signal.SIGKILL)
            return os.waitpid(child.pid, 0)[1]
        return 0


def leave() -> NoReturn:
    """End a fork without running what its parent has registered for its own exit."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(0)


def _has_ended(pid: int, *, waits: bool = False) -> bool:
    with suppress(ChildProcessError):
        return bool(os.waitpid(pid, 0 if waits else os.WNOHANG)[0])
    return True
