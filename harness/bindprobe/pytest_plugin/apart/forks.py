"""The parent's end of a fork for one test: giving it the test, and hearing what became of that."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from marshal import dumps, loads
from typing import Any

import pytest

from bindprobe.model.outcome import Outcome
from bindprobe.pytest_plugin import deaths, private
from bindprobe.pytest_plugin.apart.worker import ForkedRun
from bindprobe.pytest_plugin.settings import Settings
from bindprobe.running.linux.time_limit import TimeLimit
from bindprobe.running.python.fork_watcher import Child, Death, ForkWatcher

_SPARES = 16


class ForkPool:
    def __init__(self, session: pytest.Session, protocol: Any, *, forks_ahead: bool) -> None:
        self._session, self._protocol = session, protocol
        self._places = {item: place for place, item in enumerate(session.items)}
        self._batch = min(_SPARES, len(session.items)) if forks_ahead else 1
        self._spares: list[Child] = []

    @cached_property
    def _watcher(self) -> ForkWatcher:
        return ForkWatcher()

    @cached_property
    def _worker(self) -> ForkedRun:
        private.create_base_temp(self._session.config)  # Each fork would make its own, and empty --basetemp.
        return ForkedRun(self._session, self._protocol)

    def run(
        self, item: pytest.Item, how: Settings, listen: Callable[..., None], seed: int | None, *, shrinks: bool = False
    ) -> Outcome | None:
        """Pass the test's events to `listen`, and return its death, if any. `seed` is for Hypothesis."""
        if not self._spares:  # Several at once, since after each fork this process must copy the pages it writes to.
            self._spares = [self._fork() for _ in range(self._batch)]
        child, start = self._spares.pop(0), time.monotonic()
        self._watcher.watch(child, how.memory, deaths.examiners(), how.details)
        child.connection.send_bytes(dumps((self._places[item], seed, shrinks)))
        try:
            self._listen(child, TimeLimit(how.timeout), listen)
        except Death as death:
            ending = deaths.with_output(replace(death.ending, seconds=time.monotonic() - start), *self._captured())
            return deaths.judged(ending, how.case(item.path))
        return None

    def close(self) -> None:
        if "_watcher" in vars(self):
            self._watcher.close()

    def _fork(self) -> Child:
        worker = self._worker
        gc.freeze()  # A collection in the fork would copy every page that holds an object.
        child = self._watcher.fork()
        if not child.pid:
            worker.serve(child)
        gc.unfreeze()
        return child

    def _listen(self, child: Child, limit: TimeLimit, listen: Callable[..., None]) -> None:
        session = self._session
        leaving: BaseException | None = None
        while True:
            for message in loads(self._watcher.receive(child, limit)):
                match message:
                    case ("event", waits, *event):
                        listen(*event)
                        if waits:
                            child.connection.send_bytes(dumps((session.shouldfail, session.shouldstop)))
                    case ("exit", reason, code):
                        leaving = pytest.exit.Exception(reason, code)
                    case ("interrupt",):
                        leaving = KeyboardInterrupt()
                    case ("failure", trace):
                        raise RuntimeError(f"In the process that runs the test:\n{trace}")
                    case ("done", fails, stops):
                        session.shouldfail = session.shouldfail or fails
                        session.shouldstop = session.shouldstop or stops
                        self._watcher.release(child)
                        if leaving:
                            raise leaving
                        return

    def _captured(self) -> tuple[str, str]:
        """A fork writes to the same capture files as its parent, so what it wrote last is still there."""
        capture = self._session.config.pluginmanager.get_plugin("capturemanager")
        out, err = capture.read_global_capture() if capture and capture.is_globally_capturing() else ("", "")
        return out, err
