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

_NAME = "bindprobe-worker"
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
    onward: int = 0
    """How many of the next items to run without waiting to be asked, while the parent is still reporting."""

    def next(self, count: int) -> Order | None:
        following = self.item + 2 if self.item + 2 < count else None
        return Order(self.item + 1, following, self.seed + 1, onward=self.onward - 1) if self.onward else None


def silence_reporters(config: pytest.Config, hooks: tuple[str, ...] = REPORTING) -> None:
    """In a fork, they would write a second time, or to a channel whose thread is gone."""
    for name in hooks:
        caller = getattr(config.pluginmanager.hook, name)
        for implementation in caller.get_hookimpls():
            if implementation.plugin_name not in ("logging-plugin", _NAME):
                caller._remove_plugin(implementation.plugin)


class Worker:
    """A plugin of the parent's, where it does nothing, since registering one in each fork would be slow."""

    def __init__(self, session: pytest.Session, protocol: Any) -> None:
        self._session, self._config, self._protocol = session, session.config, protocol
        self._connection: Any = None
        self._untold: list[tuple[object, ...]] = []
        self._kept_for: int | None = None
        """The item for which the last teardown left fixtures standing."""
        options = self._config.option
        logs_live = self._config.pluginmanager.has_plugin("logging") and (
            self._config.getini("log_cli") or options.log_cli_level
        )
        self.is_in_step = bool(options.capture != "fd" or options.setupshow or options.usepdb or logs_live)
        """Whenever both processes write to the terminal, they must take turns."""
        self._config.pluginmanager.register(self, _NAME)

    def serve(self, child: Child, *, is_muted: bool) -> NoReturn:
        self._connection = child.connection
        try:
            self._settle(is_muted)
            self._take_orders()
        except (EOFError, ConnectionError):
            pass
        except BaseException:
            self._say("failure", traceback.format_exc())
        finally:
            leave()

    def _settle(self, is_muted: bool) -> None:
        silence_reporters(self._config)
        atexit._clear()
        if "faulthandler" in sys.modules:  # pytest's own, which would write over a crash's last words
            sys.modules["faulthandler"].disable()
        for finalizers, _ in self._session._setupstate.stack.values():  # The parent tears down what it has set up.
            finalizers.clear()
        for stream in (1, 2) if is_muted else ():
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)

    def _take_orders(self) -> None:
        session, order = self._session, self._connection.recv()
        try:
            while order:
                self._run(order)
                if order.is_last:
                    break
                order = None if session.shouldfail or session.shouldstop else order.next(len(session.items))
                self._say("done", bool(order), session.shouldfail, session.shouldstop)
                order = order or self._connection.recv()
        except pytest.exit.Exception as leaving:
            self._untold.append(("exit", leaving.msg, leaving.returncode))
        except KeyboardInterrupt:
            self._untold.append(("interrupt",))
        session._setupstate.teardown_exact(None)
        atexit._run_exitfuncs()
        _save_coverage()
        self._say("done", False, session.shouldfail, session.shouldstop)

    def _run(self, order: Order) -> None:
        item, items = self._session.items[order.item], self._session.items
        if self._kept_for != order.item:
            self._session._setupstate.teardown_exact(item)
        self._kept_for = order.following
        with ExitStack() as around:
            if "hypothesis" in sys.modules:
                from bindprobe.pytest_plugin import shrinking

                around.enter_context(shrinking.prepared(item, order.seed, order.shrinks))
            if guard_folder():
                around.enter_context(_following_lines(item))
            self._protocol(item=item, nextitem=None if order.following is None else items[order.following])
        _save_coverage()

    def _say(self, *message: object) -> None:
        messages, self._untold = [*self._untold, message], []
        try:
            self._connection.send_bytes(pickle.dumps(messages))
        except (pickle.PicklingError, TypeError, AttributeError):
            self._connection.send(_portable(messages))

    def _tell(self, *event: object, waits: bool = False, is_urgent: bool = False) -> None:
        """What is not urgent goes with the next message."""
        if self.is_in_step:
            sys.stdout.flush()
        if waits or self.is_in_step:  # for what the reporters made of it, such as -x
            self._say("event", True, *event)
            self._session.shouldfail, self._session.shouldstop = self._connection.recv()
        elif is_urgent:
            self._say("event", False, *event)
        else:
            self._untold.append(("event", False, *event))

    def pytest_runtest_logstart(self, nodeid: str, location: object) -> None:
        if self._connection:
            self._tell("start", nodeid, location, is_urgent=getattr(self._config.option, "verbose", 0) > 0)

    def pytest_runtest_logfinish(self, nodeid: str, location: object) -> None:
        if self._connection:
            self._tell("finish", nodeid, location)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._connection:
            data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
            self._tell("report", data, waits=report.failed, is_urgent=report.when != "teardown")

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str, location: object
    ) -> None:
        if self._connection:
            said = warning_message
            category = said.category if _portable(said.category) is said.category else said.category.__name__
            self._tell("warning", str(said.message), category, said.filename, said.lineno, when, nodeid, location)


def _portable(value: object) -> object:
    try:
        pickle.dumps(value)
    except Exception:
        if isinstance(value, dict):
            return {key: _portable(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(_portable, value))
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
