"""Crashes during collection. pytest's own process must import the tests, so a fork tries each import first."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from bindprobe.isolation.keeper import Child, Death, leave
from bindprobe.outcome import Outcome
from bindprobe.pytest_plugin import deaths, settings
from bindprobe.pytest_plugin.startup import keeper_of
from bindprobe.pytest_plugin.worker import silence_reporters


class Scouting:
    """A scout is a fork that simply goes on with what pytest was doing, and leaves when the collection ends."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._settings = settings.of_options(config.known_args_namespace)
        self._as_scout: Child | None = None
        self._tried: dict[str, Outcome | None] = {}

    @contextmanager
    def conftests(self) -> Iterator[None]:
        if self._has_conftest() and (outcome := self._send_scout("conftest")):
            from bindprobe.report import plain

            raise pytest.UsageError(f"Loading a conftest file killed the process.\n{plain.account(outcome)}")
        try:
            yield
        finally:
            self._come_home()

    def _has_conftest(self) -> bool:
        here = self._config.invocation_params.dir
        words = self._config.known_args_namespace.file_or_dir or [".", *self._config.getini("testpaths")]
        anchors = [here / str(word).partition("::")[0] for word in words]
        folders = [folder for anchor in anchors for folder in (anchor, *anchor.parents, *anchor.glob("test*"))]
        return any(os.path.exists(folder / "conftest.py") for folder in folders)

    def _send_scout(self, name: str) -> Outcome | None:
        """In the parent, wait for the scout, and say what killed it at its very first step."""
        keeper = keeper_of(self._config)
        with tempfile.TemporaryFile() as output:
            child = keeper.fork()
            if not child.pid:
                self._as_scout = child
                if capture := self._config.pluginmanager.get_plugin("capturemanager"):
                    capture.stop_global_capturing()
                    self._config.pluginmanager.unregister(capture)
                for stream in (1, 2):
                    os.dup2(output.fileno(), stream)
                silence_reporters(self._config, ("pytest_collectreport", "pytest_warning_recorded"))
                child.connection.recv()
                return None
            keeper.watch(child, self._settings.memory, deaths.examiners())
            child.connection.send(None)
            current, path, start = name, None, 0
            try:
                while message := keeper.receive(child, time.monotonic() + self._settings.timeout):
                    current, path, start = message
                    self._tried[current] = None
                keeper.release(child)
            except Death as death:
                from bindprobe.isolation.forked import outcome_of

                output.seek(start)
                ending = replace(death.ending, stderr=output.read(2**20).decode(errors="replace"))
                self._tried[current] = outcome_of(ending, *deaths.watched(self._settings.case(path)))
        return self._tried.setdefault(name, None)

    def _come_home(self) -> None:
        if self._as_scout:
            self._as_scout.connection.send(None)
            leave()

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        is_module = isinstance(collector, pytest.Module)
        if not (is_module or (isinstance(collector, pytest.Directory) and _runs_code(collector.path))):
            return None
        name = os.fspath(collector.path)
        if name not in self._tried and not self._as_scout:
            self._send_scout(name)
        if outcome := self._tried.get(name):
            return self._failed(collector, outcome)
        if self._as_scout:
            self._as_scout.connection.send((name, collector.path if is_module else None, os.lseek(2, 0, os.SEEK_CUR)))
            if isinstance(collector, pytest.Module):
                pytest.CallInfo.from_call(lambda: collector.obj, "collect")
                return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    def _failed(self, collector: pytest.Collector, outcome: Outcome) -> pytest.CollectReport:
        from bindprobe.report import plain

        outcome = deaths.named(outcome, collector.nodeid)
        more = {"sections": deaths.sections(outcome, ""), **deaths.attached(outcome)}
        return pytest.CollectReport(collector.nodeid, "failed", plain.account(outcome), None, **more)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None]:
        self._come_home()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self) -> Generator[None]:
        self._come_home()  # which is how a collection ends that has failed
        return (yield)


def _runs_code(folder: Path) -> bool:
    return (folder / "conftest.py").exists()
