"""The fork that runs tests. Everything happens here as it would in pytest's own process, except the reporting."""

from __future__ import annotations

import atexit
import os
import pickle
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import pytest

from bindprobe.isolation.keeper import Child, leave
from bindprobe.pytest_plugin.startup import guard_folder

REPORTING = (
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_warning_recorded",
)


@dataclass(frozen=True, slots=True)
class Order:
    item: int
    following: int | None
    """Places in the session's items."""
    seed: int = 0
    """For Hypothesis, so that a second run draws what the first did."""
    shrinks: bool = False
    is_last: bool = False


def silence_reporters(config: pytest.Config, hooks: tuple[str, ...] = REPORTING) -> None:
    """In a fork, they would write a second time, or to a channel whose thread is gone."""
    for name in hooks:
        caller = getattr(config.pluginmanager.hook, name)
        for implementation in caller.get_hookimpls():
            if implementation.plugin_name != "logging-plugin":
                caller._remove_plugin(implementation.plugin)


def serve(session: pytest.Session, protocol: Any, child: Child, *, is_muted: bool) -> NoReturn:
    try:
        _Worker(session, protocol, child).serve(is_muted)
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        child.connection.send(("failure", traceback.format_exc()))
    finally:
        leave()


class _Worker:
    def __init__(self, session: pytest.Session, protocol: Any, child: Child) -> None:
        self._session, self._config, self._protocol, self._connection = (
            session,
            session.config,
            protocol,
            child.connection,
        )
        self._is_ready = False
        options = self._config.option
        # Whenever both processes write to the terminal, they must take turns.
        logs_live = self._config.pluginmanager.has_plugin("logging") and (
            self._config.getini("log_cli") or options.log_cli_level
        )
        self._is_in_step = bool(options.capture != "fd" or options.setupshow or options.usepdb or logs_live)

    def serve(self, is_muted: bool) -> None:
        silence_reporters(self._config)
        self._config.pluginmanager.register(self)
        self._is_ready = True  # Registering replays the warnings so far.
        atexit._clear()
        if "faulthandler" in sys.modules:
            sys.modules["faulthandler"].disable()
        for finalizers, _ in self._session._setupstate.stack.values():  # The parent tears down what it has set up.
            finalizers.clear()
        for stream in (1, 2) if is_muted else ():
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            while (order := self._connection.recv()) is not None:
                self._run(order)
                if order.is_last:
                    break
                self._connection.send(("done",))
        except pytest.exit.Exception as leaving:
            self._connection.send(("exit", leaving.msg, leaving.returncode))
        except KeyboardInterrupt:
            self._connection.send(("interrupt",))
        self._session._setupstate.teardown_exact(None)
        atexit._run_exitfuncs()
        _save_coverage()
        self._connection.send(("done",))

    def _run(self, order: Order) -> None:
        item, items = self._session.items[order.item], self._session.items
        state = self._session._setupstate
        if not set(state.stack) <= set(item.listchain()):  # The test that it was kept for has run elsewhere.
            state.teardown_exact(item)
        with ExitStack() as around:
            if "hypothesis" in sys.modules:
                from bindprobe.pytest_plugin import shrinking

                around.enter_context(shrinking.prepared(item, order.seed, order.shrinks))
            if guard_folder():
                around.enter_context(_following_lines(item))
            self._protocol(item=item, nextitem=None if order.following is None else items[order.following])
        _save_coverage()

    def _tell(self, *event: object, waits: bool = False) -> None:
        waits = waits or self._is_in_step
        self._connection.send(("event", waits, *event))
        if waits:  # for what the reporters made of it, such as -x
            self._session.shouldfail, self._session.shouldstop = self._connection.recv()

    def pytest_runtest_logstart(self, nodeid: str, location: object) -> None:
        self._tell("start", nodeid, location)

    def pytest_runtest_logfinish(self, nodeid: str, location: object) -> None:
        self._tell("finish", nodeid, location)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        try:
            self._tell("report", data, waits=report.failed)
        except (pickle.PicklingError, TypeError, AttributeError):
            properties = [(name, _portable(value)) for name, value in data["user_properties"]]
            self._tell(
                "report",
                {key: _portable(value) for key, value in data.items()} | {"user_properties": properties},
                waits=report.failed,
            )

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str, location: object
    ) -> None:
        if self._is_ready:
            said = warning_message
            category = said.category if _portable(said.category) is said.category else said.category.__name__
            self._tell("warning", str(said.message), category, said.filename, said.lineno, when, nodeid, location)


def _portable(value: object) -> object:
    try:
        pickle.dumps(value)
    except Exception:
        return repr(value)
    return value


def _save_coverage() -> None:
    """After each test, since the next may be this process's last."""
    if (coverage := sys.modules.get("coverage")) and (measuring := coverage.Coverage.current()):
        with warnings.catch_warnings(action="ignore"):
            measuring.save()


@contextmanager
def _following_lines(item: pytest.Item) -> Iterator[None]:
    import ctypes

    guard = ctypes.PyDLL(None)
    guard.bindprobe_bypass_free_lists()
    guard.bindprobe_renew()
    if sys.gettrace() is None:  # Coverage has the better claim to the trace function.
        guard.bindprobe_follow(ctypes.py_object(os.fspath(item.path)), None)
        yield
        sys.settrace(None)
    else:
        yield
