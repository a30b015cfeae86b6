"""The parent's end of its workers: giving them tests, and hearing what became of those."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from typing import Any

import pytest

from bindprobe.isolation.keeper import Child
from bindprobe.pytest_plugin import deaths
from bindprobe.pytest_plugin.settings import Settings
from bindprobe.pytest_plugin.startup import keeper_of
from bindprobe.pytest_plugin.worker import Order, Worker

Listener = Callable[..., None]
_NAP = 0.004
_SPARES = 16


class Workers:
    def __init__(self, session: pytest.Session, protocol: Any) -> None:
        self._session, self._worker = session, Worker(session, protocol)
        self.may_run_ahead = not self._worker.is_in_step and _runs_in_order(session.config)
        self.running: Order | None = None
        """What the shared worker has gone on to by itself."""
        self._keeper = keeper_of(session.config)
        self._spares: list[Child] = []
        # Each worker would otherwise make its own, and with --basetemp would first empty it.
        if factory := getattr(session.config, "_tmp_path_factory", None):
            factory.getbasetemp()

    def start(self, settings: Settings, *, is_muted: bool = False) -> Child:
        child = self._spares.pop(0) if self._spares and not is_muted else self._fork(is_muted)
        self._keeper.watch(child, settings.memory, deaths.examiners())
        return child

    def resume(self, child: Child, settings: Settings) -> None:
        """Go back to watching a worker that has been waiting."""
        self._keeper.watch(child, settings.memory, deaths.examiners())

    def _fork(self, is_muted: bool) -> Child:
        gc.freeze()  # A collection in the fork would copy every page that holds an object.
        child = self._keeper.fork()
        if not child.pid:
            self._worker.serve(child, is_muted=is_muted)
        gc.unfreeze()
        return child

    def run(
        self, child: Child, order: Order | None, seconds: float, listen: Listener, *, forks_ahead: bool = False
    ) -> None:
        """No order ends the worker. Raises Death."""
        deadline = time.monotonic() + seconds
        running, self.running = self.running, None
        if not running:
            child.connection.send(order)
        if forks_ahead and not self._spares:  # After each fork this process must copy every page that it writes to.
            self._spares = [self._fork(is_muted=False) for _ in range(min(_SPARES, len(self._session.items) - 1))]
        leaving: BaseException | None = None
        is_done, session = False, self._session
        while not is_done:
            for message in self._keeper.receive(child, deadline, nap=_NAP if running else 0):
                match message:
                    case ("event", waits, *event):
                        listen(*event)
                        if waits:
                            child.connection.send((session.shouldfail, session.shouldstop))
                    case ("done", goes_on, fails, stops):
                        session.shouldfail, session.shouldstop = (
                            session.shouldfail or fails,
                            session.shouldstop or stops,
                        )
                        is_done, self.running = True, order.next(len(session.items)) if order and goes_on else None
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


def _runs_in_order(config: pytest.Config) -> bool:
    """Whether the loop over the items is pytest's own, and not xdist's or another plugin's."""
    loops = config.hook.pytest_runtestloop.get_hookimpls()
    return all(loop.plugin_name == "main" or loop.wrapper or loop.hookwrapper for loop in loops)
