"""Running pytest on the guard allocator."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from bindprobe.files import space
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.messages import Launch, Limits
from bindprobe.running import session

if TYPE_CHECKING:
    from bindprobe.checks import Check
    from bindprobe.checks.guard import Guard

_OWNER = "BINDPROBE_LEDGER_OWNER"


def folder() -> Path | None:
    """Where the guard's ledger is, if this process runs on the guard."""
    return Path(os.environ["BINDPROBE_LEDGER"]).parent if _OWNER in os.environ else None


def is_owner(pid: int) -> bool:
    """Whether that process made the folder, and so removes it."""
    return os.environ.get(_OWNER) == str(pid)


def check() -> Guard:
    """The kind of guard that this process runs on, if it runs on one."""
    from bindprobe.checks.guard import BEFORE, BUDGET, Guard
    from bindprobe.checks.guard_all import GuardAll
    from bindprobe.checks.guard_before import GuardBefore

    if BEFORE in os.environ:
        return GuardBefore()
    return GuardAll() if BUDGET in os.environ else Guard()


def provides(wanted: Check | None) -> bool:
    return bool(folder()) and check().stands_for(wanted)


def restart(guard: Check, memory: int | None) -> NoReturn:
    """An allocator can only be replaced as a process starts."""
    variables = {**os.environ, _OWNER: str(os.getpid())}
    launch = Launch([sys.executable, *sys.orig_argv[1:]], variables, ".", Limits(0, memory))
    scratch = TemporaryFolder()
    with space.writing_in(scratch.path.parent):
        guard.prepare(launch, scratch.path)
    scratch.keep_across_exec()
    session.close_all()
    os.execve(sys.executable, launch.command, launch.variables)


class Summary:
    """Says how much the guard watched, in this process and in the tests that had one of their own."""

    def __init__(self, config: pytest.Config) -> None:
        self._blocks = self._paged = 0
        self._gaps: list[str] = []

    def add(self, nodeid: str, guarded: dict[str, Any], notes: list[str]) -> None:
        if guarded["sampled"]:
            self._blocks += guarded["blocks"]
            self._paged += guarded["paged"]
        else:
            self._gaps += [f"{nodeid}: {note}" for note in notes]

    def lines(self) -> list[str]:
        scratch, blocks, paged, lines = folder(), self._blocks, self._paged, self._gaps
        if not (scratch or blocks):
            return lines
        from bindprobe.checks.guard import BUDGET, gaps, totals

        if scratch and BUDGET in os.environ:
            counted = totals(scratch)
            whole = f"The guard gave pages to all {counted.of_libraries:,} blocks that libraries allocated."
            lines = [*(gaps.of_full_run(counted, "--bindprobe-memory") or [whole]), *lines]
        elif scratch:
            blocks, paged = blocks + totals(scratch).blocks, paged + totals(scratch).paged
        return [gaps.of_sample(blocks, paged, "--bindprobe-guard-all"), *lines] if blocks else lines

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self.lines():
            terminalreporter.write_line(f"bindprobe: {line}")


class LineFollower:
    """Tells the guard which line of the test is running, so that it can name those that allocate and free."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        import ctypes

        guard = ctypes.PyDLL(None)
        guard.bindprobe_bypass_free_lists()
        guard.bindprobe_renew()
        guard.bindprobe_note_ctypes(*map(ctypes.py_object, (ctypes.c_int, ctypes.Array, ctypes.Structure)))
        if sys.gettrace() is not None:  # Coverage has the better claim to the trace function.
            return (yield)
        guard.bindprobe_follow(ctypes.py_object(os.fspath(item.path)), None)
        try:
            return (yield)
        finally:
            sys.settrace(None)
