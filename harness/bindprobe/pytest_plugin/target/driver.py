"""The hook that runs one test under pytest, and writes its reports to a file."""

from __future__ import annotations

import logging
import os
import pickle
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, Callable, Generator

import pytest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bindprobe.isolation.target.worker import Worker


class _Driver:
    __name__ = "bindprobe-driver"

    def __init__(self, file: str, nodeid: str, events: str, measure: list[Callable[[dict[str, Any]], object]]) -> None:
        self._file, self._nodeid, self._events, self._measure = file, nodeid, events, measure
        self._nowhere = open(os.devnull, "w")  # noqa: SIM115

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        """The run is the parent's, less whatever spreads it, captures it, or writes a result of its own."""
        off = {"numprocesses": 0, "dist": "no", "tx": [], "xmlpath": None, "basetemp": None, "bindprobe_report": None}
        off.update(lf=False, failedfirst=False, stepwise=False, cacheclear=False, report_log=None)
        vars(config.option).update(off)
        config.args[:] = [self._file]
        self._config = config
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        self._config.get_terminal_writer()._file = self._nowhere
        for name in ("lfplugin", "nfplugin"):
            if self._config.pluginmanager.has_plugin(name):
                self._config.pluginmanager.unregister(name=name)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid == self._nodeid][:1]

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        names = {**vars(getattr(item, "module", os)), **getattr(item, "funcargs", {})}
        # pytest keeps all that is printed, warned of or logged, which would pass for a leak.
        with warnings.catch_warnings(), redirect_stdout(self._nowhere), redirect_stderr(self._nowhere):
            warnings.simplefilter("ignore")
            logging.disable(logging.CRITICAL if self._measure else logging.NOTSET)
            for measure in self._measure:
                measure({**names, "__file__": self._file, "step": item.runtest})
        return result

    def _write(self, *event: object) -> None:
        with open(self._events, "ab") as file:
            pickle.dump(event, file)

    def pytest_runtest_logstart(self, nodeid: str, location: object) -> None:
        self._write("start", nodeid, location)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._write("report", self._config.hook.pytest_report_to_serializable(config=self._config, report=report))

    def pytest_runtest_logfinish(self, nodeid: str, location: object) -> None:
        self._write("finish", nodeid, location)


def install(worker: Worker, arguments: list[str], nodeid: str, events: str, search_path: list[str]) -> None:
    driver = _Driver(worker.job["path"], nodeid, events, worker.after_script[:])

    def drive(_: object) -> None:
        sys.path[:] = search_path
        pytest.main([*arguments, "-p", "no:faulthandler", "--capture=tee-sys", "-qq"], [driver])

    worker.after_script[:] = [drive]
