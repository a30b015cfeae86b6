"""Protecting the user's files from plugins that have seen only part of the run.

A snapshot plugin, say, deletes the snapshots that no test used. After a death, or where tests run in forks, it has
not seen the tests that ran in another process, and would delete theirs.
"""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from bindprobe.files.temporary import TemporaryFolder
from bindprobe.pytest_plugin import LOADED_AT, deaths
from bindprobe.shortening import listed

_NO_CLEAN_UP = {"update_snapshots": False, "warn_unused_snapshots": True}
"""syrupy's options. It removes snapshots by rewriting their file, which could not be told from writing a report."""
_CACHES = (".", "__pycache__", "pytest-of-")
_MAX_NAMED = 5


class PartialView:
    """While pytest finishes, keeps a copy of each file of the project that is deleted, and then puts it back."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._has_died = False
        self._updates_snapshots = getattr(config.option, "update_snapshots", False)
        self._folder: TemporaryFolder | None = None
        self._copies: dict[Path, Path] = {}

    def notice(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self._has_died |= getattr(report, "bindprobe_elsewhere", None) == deaths.DEAD_PYTEST

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        options = vars(self._config.option)
        options.update({name: value for name, value in _NO_CLEAN_UP.items() if name in options})
        if "disable_unused_snapshots" in options and self._has_snapshots():  # syrupy warns of it even if there are none
            options["disable_unused_snapshots"] = True
        self._folder = TemporaryFolder()
        sys.addaudithook(self._before)
        return (yield)

    def _has_snapshots(self) -> bool:
        terminal: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        reports = [report for each in terminal.stats.values() for report in each] if terminal else []
        files = {report.location[0] for report in reports if isinstance(report, pytest.TestReport)}
        name = getattr(self._config.option, "snapshot_dirname", "__snapshots__")
        return any((self._config.rootpath / file).with_name(name).exists() for file in files if file)

    def _before(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "os.remove" or not self._folder:
            return
        name, descriptor = arguments
        with suppress(OSError):
            path = Path(os.readlink(f"/proc/self/fd/{descriptor}") if descriptor >= 0 else "", os.fsdecode(name))
            path = path.parent.resolve() / path.name
            if self._belongs_to_project(path) and path not in self._copies:
                copy = self._folder.path / str(len(self._copies))
                shutil.copy2(path, copy, follow_symlinks=False)
                self._copies[path] = copy

    def _belongs_to_project(self, path: Path) -> bool:
        """A file from before this run, outside the folders where tools keep their caches and old `tmp_path`s."""
        root = self._config.rootpath.resolve()
        if not path.is_relative_to(root):
            return False
        is_cache = any(part.startswith(_CACHES) for part in path.relative_to(root).parts)
        return not is_cache and path.lstat().st_ctime < LOADED_AT

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        yield
        if self._has_died:
            terminalreporter.write_line(
                f"bindprobe: a new pytest took over after a death, and the whole run took {time.time() - LOADED_AT:.2f}"
                " s. What plugins held only in memory until then, such as snapshot updates and timings, is lost."
            )
        elif self._updates_snapshots:
            terminalreporter.write_line("bindprobe: tests that ran in a fork or a rerun have updated no snapshots.")
        if said := self._restore():
            terminalreporter.write_line(said)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Generator[None]:
        try:
            return (yield)
        finally:
            if said := self._restore():
                print(said)
            folder, self._folder = self._folder, None
            if folder:
                folder.close()

    def _restore(self) -> str | None:
        gone = [path for path in self._copies if not os.path.lexists(path)]
        for path in gone:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self._copies[path], path, follow_symlinks=False)
        names = listed([os.path.relpath(path) for path in gone], _MAX_NAMED)
        return f"bindprobe: put back {names}, deleted by a plugin that saw only part of the run." if gone else None
