"""The supervisor's end of a monitor."""

from __future__ import annotations

import atexit
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Self

from bindprobe.files import space
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.errors import BindprobeError, CannotCheck

if TYPE_CHECKING:
    from bindprobe.model.messages import Attach, Ending, Fork, Launch
    from bindprobe.running.forked_monitor import ForkedMonitor

SOURCE_ROOT = str(Path(__file__).parents[2])

_EXAMINATION_SECONDS = 60
_CLOSING_SECONDS = 15
_LONGEST_SOCKET_TIMEOUT = 24 * 86400
# Appended, so that this copy of bindprobe is found even if it is not installed, and shadows nothing if it is.
_START = (
    "import gc, sys; gc.set_threshold(50_000); sys.path.append(sys.argv[1]); "
    "from bindprobe.running.linux.monitor import main; main(*sys.argv[2:])"
)
_open: set[MonitorSession] = set()
_ahead: list[MonitorSession] = []
_spare: list[MonitorSession] = []
_reusers: list[object] = []
_closers: list[Callable[[], object]] = []
_disowned: list[MonitorSession] = []
_chores: list[Callable[[], object]] = []


def require_linux() -> None:
    if sys.platform != "linux":
        raise CannotCheck(
            f"Running a case needs Linux, and this is {sys.platform}. Use a Linux machine, container or WSL; "
            "`bindprobe triage` and `bindprobe report` work here."
        )


def start_ahead(*, as_fork: bool = False) -> None:
    """Start the monitor for the next `open_session` now, so that it gets ready while the caller loads its own code.

    `as_fork` is quicker, and is for a process that has only just started.
    """
    with suppress(BindprobeError, OSError):
        _ahead.append(MonitorSession(as_fork=as_fork))


def while_waiting(chore: Callable[[], object]) -> None:
    """Do this once the next case has been started, when this process has nothing else to do."""
    _chores.append(chore)


def import_while_waiting(module: str) -> None:
    """For code that only the judging of a case needs."""
    if module not in sys.modules:
        while_waiting(lambda: import_module(module))


def open_session() -> MonitorSession:
    return _ahead.pop() if _ahead else MonitorSession()


@contextmanager
def reusing_monitors() -> Iterator[None]:
    """Meanwhile, a monitor is kept for the next fresh run. Starting one takes three times as long as a short script."""
    token = object()
    _reusers.append(token)
    try:
        yield
    finally:
        _reusers.remove(token)
        while _spare and not _reusers:
            _spare.pop().close()
        while _closers and not _reusers:
            _closers.pop()()


def is_reusing() -> bool:
    """Whether many runs are to come, so that whatever else is slow to start is worth keeping too."""
    return bool(_reusers)


def when_reuse_ends(close: Callable[[], object]) -> None:
    _closers.append(close)


@contextmanager
def borrowed_session() -> Iterator[MonitorSession]:
    """For fresh runs, which leave no process behind. Its scratch folder is empty."""
    try:
        session = _spare.pop()
    except IndexError:
        session = open_session()
    is_kept = False
    try:
        with space.writing_in(session.scratch.parent):
            yield session
        is_kept = bool(_reusers) and session.empty_scratch()
    finally:
        if is_kept:
            _spare.append(session)
        else:
            session.close()


class MonitorSession:
    """A monitor and a scratch folder, for one case at a time. Closing it ends every process that it started."""

    def __init__(self, *, as_fork: bool = False) -> None:
        require_linux()
        with space.writing_in(Path(tempfile.gettempdir())):
            self._folder = TemporaryFolder()
        self.scratch = self._folder.path
        self._working_folder = self.scratch.parent
        self._monitor: subprocess.Popen[bytes] | ForkedMonitor | None = None
        _open.add(self)
        self._start(as_fork=as_fork)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, *, as_fork: bool = False) -> None:
        self._folder.restore()  # A monitor removes it as it ends.
        self._connection, far_end = socket.socketpair()
        self._replies = self._connection.makefile("rb")
        variables = {name: value for name, value in os.environ.items() if not _is_for_cases(name, value)}
        with far_end:
            if as_fork and len(variables) == len(os.environ):  # A fork would keep a preloaded allocator.
                from bindprobe.running.forked_monitor import ForkedMonitor

                self._monitor = ForkedMonitor(far_end.fileno(), self.scratch)
                return
            self._monitor = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, SOURCE_ROOT, str(far_end.fileno()), self.scratch],
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
                env=variables,
            )

    @property
    def is_alive(self) -> bool:
        return self._monitor is not None

    @property
    def monitor_pid(self) -> int:
        return self._monitor.pid if self._monitor else 0

    def fileno(self) -> int:
        return self._connection.fileno()

    def ask(self, request: Launch | Fork) -> Ending:
        """Raises DiskFull, rather than let a run be judged that had no room for its files or for ours."""
        from bindprobe.model.messages import longest_wait

        self.send(request)
        for chore in _taken(_chores):
            chore()
        self._working_folder = Path(getattr(request, "cwd", self._working_folder))
        try:
            ending = self.receive(longest_wait(request.limits.seconds))
        except BindprobeError as error:
            self._require_room(str(error), is_bus_error=False)
            raise
        has_failed = ending.how != "exit" or ending.exit_code
        is_bus_error = bool(ending.signal and ending.signal.number == signal.SIGBUS)
        self._require_room(f"{ending.stdout}{ending.stderr}" if has_failed else "", is_bus_error=is_bus_error)
        return ending

    def _require_room(self, said: str, *, is_bus_error: bool) -> None:
        """A write to a mapped file that the disk cannot take is a bus error."""
        temporary = self.scratch.parent
        space.require_room(temporary, is_suspect=is_bus_error)
        if is_bus_error:
            space.require_room(self._working_folder, is_suspect=True)
        space.heed_case(said, temporary, self._working_folder)

    def send(self, request: Launch | Fork | Attach) -> None:
        if self not in _open:
            raise CannotCheck("The run was interrupted.")
        if not self.is_alive:
            self._start()
        with suppress(OSError):  # which `receive` then reports
            self._connection.sendall(pickle.dumps(request))

    def receive(self, seconds: float = 0) -> Ending:
        from bindprobe.model.messages import Ending  # This module is kept light, for `start_ahead`.

        reply: Ending | BindprobeError | None = None
        earlier: list[Ending] = []
        try:
            self._allow(seconds)
            while isinstance(reply := pickle.load(self._replies), Ending) and not reply.final:
                earlier += [reply] if reply.goes_on else []
                self._allow(seconds if reply.goes_on else 0)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self._stop()
            if not isinstance(reply, Ending):
                raise CannotCheck("The process that was watching the case was killed or stopped answering.") from error
        except BaseException:  # Interrupted: the case must not run on.
            self._stop()
            raise
        if isinstance(reply, BindprobeError):
            raise reply
        assert reply
        reply.earlier = [each for each in earlier if each is not reply]
        return reply

    def _allow(self, seconds: float) -> None:
        self._connection.settimeout(seconds + _EXAMINATION_SECONDS if seconds < _LONGEST_SOCKET_TIMEOUT else None)

    def empty_scratch(self) -> bool:
        """False if something in it could not be removed."""
        try:
            shutil.rmtree(self.scratch)
            self._folder.restore()
        except OSError:
            return False
        return True

    def close(self) -> None:
        _open.discard(self)
        self._stop()
        self._folder.close()

    def _stop(self) -> None:
        monitor, self._monitor = self._monitor, None
        if monitor is None:
            return
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            monitor.wait(_CLOSING_SECONDS)
        monitor.kill()
        monitor.wait()
        self._replies.close()
        self._connection.close()


def _taken(chores: list[Callable[[], object]]) -> Iterator[Callable[[], object]]:
    """Another thread may be taking them too."""
    with suppress(IndexError):
        while True:
            yield chores.pop()


def _is_for_cases(variable: str, value: str) -> bool:
    """Whether it preloads an allocator, ours or a sanitizer's."""
    return "libbindprobe_" in value or (variable == "LD_PRELOAD" and "san" in value)


def monitor_pids() -> set[int]:
    return {session.monitor_pid for session in _open}


def disown_all() -> None:
    """In a fork, let go of the parent's sessions, so that each monitor still ends with the parent."""
    for session in _open:
        if session._monitor:
            # Closing the stream would wait for ever for its lock, if another thread was reading it at the fork.
            os.close(session._connection.detach())
            session._monitor.returncode = 0  # or Popen would warn, as the fork exits, that it is still running
    _disowned.extend(_open)
    _open.clear()
    _ahead.clear()
    _spare.clear()


@atexit.register
def close_all() -> None:
    """Sessions in other threads, which Ctrl-C does not reach."""
    for session in list(_open):
        session.close()
