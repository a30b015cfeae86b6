"""Runs a script as `python SCRIPT` would, and notes in shared memory what cannot be seen from outside.

It imports next to nothing, so that the script finds the interpreter as it would without bindprobe.
The layout of that memory is described in running/linux/shared_buffer.py.
"""

from __future__ import annotations

import marshal
import mmap
import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, TracebackType
    from typing import Any

_LINE, _UNTRACED, _JOB_END, _RECORDS_END, _OVERFLOWED, _STARTED = range(6)
_HEADER = 32
# One more than each of these is sent, which tells the supervisor to mark a cut.
MAX_MESSAGE = 4000
MAX_FRAMES = 2000
_PACKAGE = __file__.rsplit(os.sep, 4)[0] + os.sep  # Up from running/python/target/.
_CRASH_SIGNALS = sum(1 << (number - 1) for number in (4, 5, 6, 7, 8, 11))
_Module = type(sys)
# Free-threaded 3.14 collects a function that is running, and its globals, if nothing else refers to them.
_loaded: list[object] = []


class Worker:
    """What a hook is given. A hook is a file with a function `install(worker, **options)`."""

    def __init__(self, descriptor: int) -> None:
        self.shared = mmap.mmap(descriptor, 0)
        os.close(descriptor)
        self.header = memoryview(self.shared)[:_HEADER].cast("I")
        self.job: dict[str, Any] = {}
        self.follows_lines = bool(self.header[_UNTRACED])
        """Whether to keep the script's current line in the first word of the shared memory."""
        self.module_name = "__main__"
        self.before_script: list[Callable[[], object]] = []
        """In a fork server, these are called before each case."""
        self.after_script: list[Callable[[dict[str, Any]], object]] = []
        """Called with the script's globals, as if they were its last lines."""
        self.at_end: list[Callable[[], object]] = []
        """Called when the script has ended, by an exception or `sys.exit` too."""
        self._pid = self._kept = self._child_faults = 0
        self._hiding_places: set[str] = set()

    def record(self, kind: str, value: Any) -> None:
        """Pass plain data to the supervisor. It arrives even if the process dies next."""
        if os.getpid() != self._pid:  # a process that the script forked
            return
        data = marshal.dumps((kind, value), 4)
        data = len(data).to_bytes(4, "little") + data
        start = self.header[_RECORDS_END]
        if start + len(data) > len(self.shared):
            self.header[_OVERFLOWED] = 1
            return
        self.header[_RECORDS_END] = start + len(data)
        self.shared[start : start + len(data)] = data

    def recorder(self, kind: str) -> Callable[[Any], None]:
        """A quicker `record` for a series of values, of which only the latest is kept."""
        header, shared, pid = self.header, self.shared, self._pid
        start = header[_RECORDS_END]

        def replace(value: Any) -> None:
            data = marshal.dumps((kind, value), 4)
            end = start + 4 + len(data)
            if os.getpid() == pid and end <= len(shared):
                header[_RECORDS_END] = end
                shared[start:end] = len(data).to_bytes(4, "little") + data

        return replace

    def checkpoint(self, keeps: bool) -> None:
        """Keep the records so far, or drop those that were made since they were last kept."""
        if keeps:
            self._kept = self.header[_RECORDS_END]
        elif os.getpid() == self._pid:
            self.header[_RECORDS_END] = self._kept

    def trace_setter(self) -> Callable[[Any], object]:
        """A `sys.settrace` that leaves reference counts as they are."""
        return _load_neighbour("tracing.py").settrace  # type: ignore[no-any-return]

    def run_job(self) -> None:
        """Run the script that the shared memory names. Raises SystemExit if it fails or exits."""
        self._pid = os.getpid()
        self.job = job = marshal.loads(self.shared[_HEADER : self.header[_JOB_END]])
        self.header[_STARTED] = 1
        path = job["path"]
        if job.get("cwd"):
            os.chdir(job["cwd"])
        for hook, options in job["hooks"]:
            load(hook).install(self, **options)
        name = self.module_name
        main = sys.modules["__main__"] = sys.modules[name] = _Module(name)
        vars(main).update(__file__=path, __cached__=None, __loader__=SourceFileLoader(name, path), __annotations__={})
        main.__builtins__ = sys.modules["builtins"]  # type: ignore[attr-defined]
        sys.argv[:] = [path, *job["args"]]
        sys.path.insert(0, job["folder"])
        if self.header[_UNTRACED]:
            import atexit

            self._child_faults, self._hiding_places = _own_status()[0], set()
            atexit.register(self._note_shutdown)
        try:
            self._execute(compile(job["source"], path, "exec", dont_inherit=True), vars(main))
        except SystemExit as leaving:
            if leaving.code not in (0, None):
                self._note(leaving)
            raise
        except BaseException as error:
            self._note(error)
            trace = _past_worker(error.__traceback__)
            # As in a plain run, what the failed frames refer to stays alive until the interpreter shuts down.
            sys.last_type, sys.last_value, sys.last_traceback = type(error), error, trace
            sys.excepthook(type(error), error.with_traceback(trace), trace)
            raise SystemExit(1) from None
        finally:
            self._note_hiding_places()
            self._note_end()

    def _note_end(self) -> None:
        import atexit

        self.record("phase", "joining-threads")
        atexit.register(self.record, "phase", "exit")  # The last to be registered is the first to be called.
        for proceed in self.at_end:
            proceed()

    def _execute(self, code: CodeType, namespace: dict[str, Any]) -> None:
        if self.follows_lines:
            self._follow_lines(code.co_filename)
        for prepare in self.before_script:
            prepare()
        exec(code, namespace)
        for proceed in self.after_script:
            proceed(namespace)

    def _note(self, error: BaseException) -> None:
        frames = []
        trace = error.__traceback__
        while trace:
            code = trace.tb_frame.f_code
            if not _is_ours(code.co_filename) or code.co_filename == self.job["path"]:
                frames.append((code.co_name, code.co_filename, trace.tb_lineno))
            trace = trace.tb_next
        if isinstance(error, SyntaxError) and not frames:
            frames.append(("<module>", self.job["path"], error.lineno or 1))
        try:
            message = str(error)[: MAX_MESSAGE + 1]
        except Exception:
            message = ""
        ancestors = [kind.__name__ for kind in type(error).__mro__]
        self.record("exception", (ancestors, "".join(message), frames[::-1][: MAX_FRAMES + 1]))

    def _note_hiding_places(self) -> None:
        """Without ptrace, a crash in a child process or behind a signal handler cannot be seen. Say if there is one."""
        if not self.header[_UNTRACED]:
            return
        child_faults, caught = _own_status()
        found = {"child": child_faults > self._child_faults or _has_children(), "handler": caught & _CRASH_SIGNALS}
        for place, is_there in found.items():
            if is_there and place not in self._hiding_places:
                self._hiding_places.add(place)
                self.record("hiding place", place)

    def _note_shutdown(self) -> None:
        """The last exit handler. A process that ends without it may have had a child since it was last asked."""
        self._note_hiding_places()
        self.record("shutdown", None)

    def _follow_lines(self, path: str) -> None:
        visited: set[int] = set()

        def publish(line: int) -> None:
            self.header[_LINE] = line
            if line not in visited:
                visited.add(line)
                self._note_hiding_places()

        _load_neighbour("lines.py").follow(path, publish)


def _load_neighbour(file: str) -> Any:
    return load(os.path.join(os.path.dirname(__file__), file))


def load(path: str) -> Any:
    """A file in a `target` folder as a module. It can import its neighbours, and the script cannot."""
    folder, file = os.path.split(path)
    package = f"<bindprobe {os.path.basename(os.path.dirname(folder))}>"
    sys.modules.setdefault(package, _Module(package)).__path__ = [folder]
    loader = SourceFileLoader(f"{package}.{file[:-3]}", path)
    module = _Module(loader.name)
    module.__file__, module.__package__ = path, package
    _loaded.append(module)
    loader.exec_module(module)
    return module


def _own_status() -> tuple[int, int]:
    """The page faults of the children that this process has waited for, and the mask of the signals that it catches."""
    try:
        with open("/proc/self/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return 0, 0
    return int(fields[8]), int(fields[31])


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except OSError:
        return False
    return True


def _is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE) and os.path.basename(os.path.dirname(file)) == "target"


def _past_worker(trace: TracebackType | None) -> TracebackType | None:
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    return trace


def main() -> None:
    here = os.path.dirname(__file__)
    if sys.path and os.path.realpath(here) == os.path.realpath(sys.path[0]):
        del sys.path[0]
    descriptor, *channel = map(int, sys.argv[1:])
    worker = Worker(descriptor)
    if "t" in getattr(sys, "abiflags", ""):
        _load_neighbour("gil.py").watch(worker)
    if channel:
        _load_neighbour("server.py").serve(worker, *channel)
    else:
        worker.run_job()


if __name__ == "__main__":
    _kept_alive = sys.modules["__main__"]
    main()
