"""One pytest's life, as its supervisor sees it: fork it, wait within its limits, and gather what it left."""

from __future__ import annotations

import math
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from marshal import loads
from typing import TYPE_CHECKING, Any

from bindprobe.model.messages import Details, Ending
from bindprobe.pytest_plugin import deaths
from bindprobe.pytest_plugin.assignments import Forked, History, Link, Rerun
from bindprobe.pytest_plugin.journal import Journal, Progress
from bindprobe.pytest_plugin.supervisor.signals import Signals
from bindprobe.running.linux.time_limit import TimeLimit
from bindprobe.running.python.fork_watcher import Child, Death, ForkWatcher

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_TICK = 0.05
_LONGEST_TICK = 1.0
"""A longer gap means that this process was not running, as after Ctrl-Z. Then nor was pytest."""


class EndedPytest:
    """How a pytest ended, and what it had done by then."""

    def __init__(self, ending: Ending, journal: Journal, captures: socket.socket) -> None:
        # Some suites end with `os._exit` as pytest finishes, to spare a JVM or a GUI toolkit its shutdown.
        self.has_died = ending.how != "exit" or journal.stage not in ("finishing", "exiting")
        self.ending = deaths.with_output(ending, *_captured(captures)) if self.has_died else ending
        self._journal = journal

    @cached_property
    def progress(self) -> Progress:
        """Read only if it is wanted, which it seldom is when nothing has died."""
        return self._journal.read()


class Launcher:
    def __init__(self, history: History, signals: Signals, details: Details) -> None:
        self._history, self._signals, self._details = history, signals, details
        self._watcher = ForkWatcher()
        self.scratch = self._watcher.scratch

    def run(
        self,
        memory: int | None,
        rerun: Rerun | None = None,
        answer: Callable[..., object] = lambda *_: None,
        commands: Connection[Any, Any] | None = None,
    ) -> EndedPytest:
        """Raises Forked in the fork. `answer` gets each of its messages, and what that returns is sent back."""
        journal, (captures, far_end) = Journal(), socket.socketpair()
        child = self._watcher.fork()
        if not child.pid:
            self._signals.restore()
            captures.close()
            child.connection.recv()
            raise Forked(Link(child, journal, far_end, self.scratch, commands), self._history, rerun)
        with captures, far_end:
            if commands:
                commands.close()
            self._watcher.watch(child, memory, deaths.examiners(), self._details)
            child.connection.send(None)
            ending = self._wait(child, journal, answer)
            return EndedPytest(ending, journal, captures)

    def close(self) -> None:
        self._watcher.close()

    def _wait(self, child: Child, journal: Journal, answer: Callable[..., object]) -> Ending:
        step, limit, waited, then = 0.0, TimeLimit(math.inf), 0.0, time.monotonic()
        try:
            while True:
                if message := self._watcher.poll(child, _TICK):
                    self._answer(child, loads(message), answer)
                now, (new_step, seconds) = time.monotonic(), journal.clock
                if new_step != step or seconds != limit.seconds:
                    limit = TimeLimit(seconds)
                else:
                    limit.postpone(max(0.0, now - then - _LONGEST_TICK))
                step, waited, then = new_step, limit.passed, now
                self._watcher.enforce(child, limit)
                self._signals.relay(child.pid, has_seen_interrupt=journal.was_interrupted)
        except Death as death:
            self._signals.forget_due()
            return replace(death.ending, seconds=waited)

    def _answer(self, child: Child, message: tuple[Any, ...], answer: Callable[..., object]) -> None:
        if message[0] == "memory":
            self._watcher.watch(child, message[1], deaths.examiners(), self._details)
        reply = True if message[0] == "memory" else answer(*message)
        if reply is not None:
            with suppress(OSError):
                child.connection.send(reply)


def _captured(channel: socket.socket) -> tuple[str, str]:
    """What is in pytest's two capture files, if it has sent them."""
    channel.setblocking(False)
    try:
        _, (out, err), _, _ = socket.recv_fds(channel, 1, 2)
    except BlockingIOError:
        return "", ""
    return _text_of(out), _text_of(err)


def _text_of(descriptor: int) -> str:
    from bindprobe.running.linux.capture import last_written

    try:
        return last_written(os.getpid(), descriptor)
    finally:
        os.close(descriptor)
