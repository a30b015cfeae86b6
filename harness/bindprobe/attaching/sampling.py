"""Looking at each thread of a process several times, to see which of them get anywhere."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from pystack.types import PyThread

from bindprobe.attaching import tasks
from bindprobe.attaching.java_threads import JavaThread, java_threads
from bindprobe.attaching.returns import ReturnCounter
from bindprobe.attaching.unwinding import LiveUnwinder, Stack
from bindprobe.identity.blame import is_evaluator, suspects
from bindprobe.identity.runtimes import is_java_platform
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Frame, Thread
from bindprobe.running.jvm import hotspot
from bindprobe.running.linux.stacks import merged
from bindprobe.running.linux.waits import system_call
from bindprobe.running.python.python_frames import living_python_threads

_MAX_COUNTERS = 256


@dataclass(frozen=True, slots=True)
class Sample:
    task: tasks.Task
    frames: tuple[Frame, ...]
    holds_gil: bool | None
    java: JavaThread | None
    return_address: int | None
    """Where Python or Java goes on after the native call that the thread is in. 0 if it is in none; None if unknown."""

    @property
    def managed(self) -> tuple[Frame, ...]:
        """The Python and Java frames."""
        return tuple(frame for frame in self.frames if frame.kind != "native")

    @property
    def is_in_library(self) -> bool:
        return bool(suspects(list(takewhile(lambda frame: frame.kind == "native", self.frames))))


@dataclass(slots=True)
class WatchedThread:
    pid: int
    tid: int
    samples: list[Sample] = field(default_factory=list)
    has_returned: bool | None = None
    """Whether the call that it was first seen in has returned. None if that could not be counted."""
    is_new: bool = False
    counter: ReturnCounter | None = None

    @property
    def last(self) -> Sample:
        return self.samples[-1]

    @property
    def name(self) -> str:
        return self.last.java.name if self.last.java else self.last.task.name

    @property
    def is_program_thread(self) -> bool:
        """False for the pools and housekeepers of runtimes and libraries, whose work is not the program's progress."""
        if java := self.last.java:
            return bool(java.frames) and not (java.is_daemon and all(map(is_java_platform, java.frames)))
        return bool(self.last.managed) or self.last.return_address is not None


class WatchedProcess:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.threads: dict[int, WatchedThread] = {}
        self.notes: dict[str, None] = {}
        self.is_jvm = False
        self._can_ask_jvm = True

    def sample(self) -> bool:
        """False if the process has ended."""
        if not (tids := tasks.living_threads(self.pid)):
            return False
        is_first = not self.threads
        with LiveUnwinder(tids[0]) as unwinder:
            self.is_jvm = hotspot.is_jvm(unwinder.space)
            java = self._java_threads(unwinder)
            python = self._python_threads(tids[0])
            threads = {}
            for tid in tids:
                if task := tasks.task(tid):
                    thread = threads[tid] = self.threads.get(tid) or WatchedThread(self.pid, tid, is_new=not is_first)
                    stack = self._native_stack(unwinder, tid)
                    thread.samples.append(_sample(task, stack, python.get(tid), java.get(tid)))
        self.threads = threads
        self._start_counting()
        return bool(threads)

    def read_counters(self) -> None:
        """Each return costs the thread a trap, so a counter goes as soon as it has seen one."""
        for thread in self.threads.values():
            if thread.counter and thread.counter.has_returned():
                thread.counter.close()
                thread.has_returned, thread.counter = True, None

    def _start_counting(self) -> None:
        for thread in list(self.threads.values())[:_MAX_COUNTERS]:
            if thread.has_returned is None and thread.is_program_thread and thread.last.return_address:
                with suppress(OSError):
                    thread.counter = ReturnCounter(thread.tid, thread.last.return_address)
                    thread.has_returned = False

    def _java_threads(self, unwinder: LiveUnwinder) -> dict[int, JavaThread]:
        if self.is_jvm and self._can_ask_jvm:
            try:
                return java_threads(self.pid, unwinder.space)
            except CannotCheck as error:
                self.notes[f"The JVM in process {self.pid} gave no Java frames: {error}."] = None
                self._can_ask_jvm = False
        return {}

    def _python_threads(self, tid: int) -> dict[int, PyThread]:
        """A running thread may change its frames while they are read, so a failure is tried again."""
        for _ in range(3):
            if found := living_python_threads(tid):
                return {thread.tid: thread for thread in found}
        return {}

    def _native_stack(self, unwinder: LiveUnwinder, tid: int) -> Stack:
        if wait := system_call(tid):
            return unwinder.of_sleeping(tid, wait)
        try:
            return unwinder.of_running(tid)
        except PermissionError:
            note = "ptrace is forbidden here, so busy threads have no native frames. Try `--cap-add SYS_PTRACE`."
            self.notes[note] = None
        except OSError:
            pass
        return []


def _sample(task: tasks.Task, stack: Stack, python: PyThread | None, java: JavaThread | None) -> Sample:
    frames = merged([frame for _, frame in stack], python)
    if java:
        frames = hotspot.with_java(Thread(0, frames=frames), {0: java.frames}).frames
    return Sample(task, frames, python.holds_the_gil > 0 if python else None, java, _return_address(stack, java))


def _return_address(stack: Stack, java: JavaThread | None) -> int | None:
    for depth, (address, frame) in enumerate(stack):
        if is_evaluator(frame) or (java and not frame.library):
            return address if depth else 0
    return None
