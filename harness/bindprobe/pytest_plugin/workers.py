"""The parent's end of its workers: giving them tests, and hearing what became of those."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from typing import Any

import pytest

from bindprobe.isolation.keeper import Child
from bindprobe.pytest_plugin import deaths, worker
from bindprobe.pytest_plugin.settings import Settings
from bindprobe.pytest_plugin.startup import keeper_of
from bindprobe.pytest_plugin.worker import Order

Listener = Callable[..., None]


class Workers:
    def __init__(self, session: pytest.Session, protocol: Any) -> None:
        self._session, self._protocol = session, protocol
        self._keeper = keeper_of(session.config)
        self._spare: Child | None = None
        # Each worker would otherwise make its own, and with --basetemp would first empty it.
        if factory := getattr(session.config, "_tmp_path_factory", None):
            factory.getbasetemp()

    def start(self, settings: Settings, *, is_muted: bool = False) -> Child:
        child, self._spare = (None, self._spare) if is_muted else (self._spare, None)
        child = child or self._fork(is_muted)
        self._keeper.watch(child, settings.memory, deaths.examiners())
        return child

    def resume(self, child: Child, settings: Settings) -> None:
        """Go back to watching a worker that has been waiting."""
        self._keeper.watch(child, settings.memory, deaths.examiners())

    def _fork(self, is_muted: bool) -> Child:
        gc.freeze()  # A collection in the fork would copy every page that holds an object.
        child = self._keeper.fork()
        if not child.pid:
            worker.serve(self._session, self._protocol, child, is_muted=is_muted)
        gc.unfreeze()
        return child

    def run(
        self, child: Child, order: Order | None, seconds: float, listen: Listener, *, forks_ahead: bool = False
    ) -> None:
        """No order ends the worker. Raises Death."""
        deadline = time.monotonic() + seconds
        child.connection.send(order)
        if forks_ahead:
            self._spare = self._fork(is_muted=False)
        leaving: BaseException | None = None
        while (message := self._keeper.receive(child, deadline))[0] != "done":
            match message:
                case ("event", waits, *event):
                    listen(*event)
                    if waits:
                        child.connection.send((self._session.shouldfail, self._session.shouldstop))
                case ("exit", reason, code):
                    leaving = pytest.exit.Exception(reason, code)
                case ("interrupt",):
                    leaving = KeyboardInterrupt()
                case ("failure", trace):
                    raise RuntimeError(f"In the process that runs the tests:\n{trace}")
        if leaving or order is None or order.is_last:
            self._keeper.release(child)
        if leaving:
            raise leaving
