"""A monitor that is a fork of the command itself, made before the command has done anything else.

A new interpreter would import much of the same code again, and that is a fifth of the work of a short run.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from subprocess import TimeoutExpired
from typing import NoReturn

_POLL_SECONDS = 0.001


class ForkedMonitor:
    """With as much of `subprocess.Popen` as a session uses. The process must have one thread."""

    def __init__(self, connection: int, scratch: Path) -> None:
        for name in ("messages", "outcome"):  # Both processes need them, and they are slow to import.
            import_module(f"bindprobe.model.{name}")
        self.returncode: int | None = None
        self.pid = os.fork()
        if not self.pid:
            _become_monitor(connection, scratch)

    def wait(self, timeout: float | None = None) -> None:
        """Raises TimeoutExpired."""
        if self.returncode is not None:
            return
        start = time.monotonic()
        with suppress(ChildProcessError):  # SIGCHLD may be ignored.
            while not os.waitpid(self.pid, 0 if timeout is None else os.WNOHANG)[0]:
                if timeout is not None and time.monotonic() - start > timeout:
                    raise TimeoutExpired("the monitor", timeout)
                time.sleep(_POLL_SECONDS)
        self.returncode = 0

    def kill(self) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def _become_monitor(connection: int, scratch: Path) -> NoReturn:
    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for standard in (0, 1):
            os.dup2(nothing, standard)
        # `closerange` may try each number up to the limit, which is a billion in some containers.
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, connection}:
            with suppress(OSError):  # The listing's own is closed already.
                os.close(descriptor)
        if not sys.flags.safe_path:
            del sys.path[0]  # which may be the user's folder
        from bindprobe.running.linux.monitor import main

        main(str(connection), os.fspath(scratch))
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)
