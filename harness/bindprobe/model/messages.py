"""What the supervisor and its monitor say to each other."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:  # A monitor that only attaches is ready sooner without them.
    from bindprobe.model.outcome import Frame, Outcome, Script, Thread

CORE_FAILED = "Writing the core failed"
MAX_CRASHES = 100
"""Even a case that keeps going is ended at this crash."""

EarlyEnd = Literal["standstill", "deadlock"]
"""When a case is a hang before its time limit: at any deadlock, or only with no thread left to send a signal."""

Examiner = Callable[[int, int | None], object]
"""Called in the monitor with the id of a thread that is stopped at a fault, and the fault's address, if any.

If it returns something, the fault is a crash even where the program would have handled it.
"""


def longest_wait(seconds: float) -> float:
    """How long by the clock a time limit may last on a busy machine."""
    return 10 * seconds + 10


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float
    """As on an idle machine: time that other programs take from the case does not count."""
    memory: int | None = None
    """Resident bytes of the whole process tree; None is most of what the machine has free."""
    deadline: float = math.inf
    """By `time.monotonic`. Past it, lost time counts like any other."""


@dataclass(frozen=True, slots=True)
class Details:
    """What to read from a failed process beside its stacks, for a run that will be shown."""

    values: bool
    cores: str | None = None
    """A folder to write a core file in."""
    seen: frozenset[tuple[Frame, ...]] = frozenset()
    """The stacks of earlier runs, for which it has been done."""


@dataclass(slots=True)
class Launch:
    """Start a fresh process. Instruments may change any of this before it is sent."""

    command: list[str]
    variables: dict[str, str]
    cwd: str
    limits: Limits
    job: dict[str, Any] | None = None
    """For a command that starts the worker: the script and its hooks."""
    serve: bool = False
    """Whether the job only sets up a fork server."""
    script: Script | None = None
    """The source that the command runs, unless the case is a command."""
    examiners: list[Examiner] = field(default_factory=list)
    confine: Callable[[], None] | None = None
    """Called in the new process, before it becomes the command."""
    referee: Callable[[int], None] | None = None
    """Called in the monitor with each thread that `confine`'s seccomp filter stops at a system call."""
    hooks_for_each_case: list[str] = field(default_factory=list)
    """The paths of hooks that a fork server must install in each fork, and not for its set-up."""
    writable: list[str] = field(default_factory=list)
    """Folders of bindprobe's own that outlast the run, and in which a contained process may write too."""
    ends_early: EarlyEnd | None = None
    details: Details | None = None
    handles_breakpoints: bool = False
    """Whether the process has breakpoints of bindprobe's, with a handler for them that need not be followed."""
    has_untraced_forks: bool = False
    """Whether the process makes forks that no monitor follows, in which a call that needs a `referee` fails."""
    keeps_going: bool = False
    """Whether a child process that crashes is examined and left to die, while the case goes on."""

    def add_hook(self, path: object, **options: object) -> None:
        """Have the worker call `install(worker, **options)` in the file at `path`. The options are plain data."""
        if self.job is not None:
            self.job["hooks"].append((str(path), options))


@dataclass(frozen=True, slots=True)
class Fork:
    """Run one case in the fork server."""

    job: dict[str, Any]
    limits: Limits
    finalize: bool = False


@dataclass(frozen=True, slots=True)
class Attach:
    """Watch a process that the supervisor has started itself, in the place of any other. It is answered with `ready`,
    and again when the process ends. SIGUSR1 tells the monitor that its time is up.
    """

    pid: int
    memory: int | None
    examiners: list[Examiner]
    details: Details | None = None


@dataclass(frozen=True, slots=True)
class Signal:
    number: int
    code: int | None = None
    address: int | None = None
    overflowed_stack: bool = False
    child: str | None = None
    """The name of the process, if it was not the case's own."""
    report: Outcome | None = None
    """What a JVM's own error file said."""


@dataclass(slots=True)
class Ending:
    """The bare facts of how a case ended."""

    how: Literal["exit", "signal", "timeout", "memory", "ready"]
    """`ready` is a fork server that has finished its set-up."""
    seconds: float
    exit_code: int | None = None
    signal: Signal | None = None
    spinning: bool = False
    is_deadlock: bool = False
    """Whether a `timeout` came before the limit, as the case could never have gone on."""
    is_starved: bool = False
    """Whether a `timeout` came before the case had had its time, as the machine was too busy."""
    seconds_lost: float = 0.0
    """About how many of its `seconds` an idle machine would have saved."""
    had_deadlocked_child: bool = False
    """Looked for only under `Launch.ends_early`."""
    thread_count: int = 0
    """How many threads the process that crashed had."""
    in_library: list[int] = field(default_factory=list)
    """The threads that were in the same library as the one that crashed."""
    memory_limit: int | None = None
    threads: list[Thread] = field(default_factory=list)
    """The failing thread first, then the main thread, then those `in_library` or, for a hang, all the others."""
    stdout: str = ""
    stderr: str = ""
    line: int | None = None
    """The breadcrumb, if the worker left one."""
    started: bool = False
    """Whether the worker got as far as the script."""
    records: list[tuple[str, Any]] = field(default_factory=list)
    examined: list[object] = field(default_factory=list)
    """What the launch's examiners returned."""
    untraced: str | None = None
    """Why ptrace could not be used."""
    sanitizer_runtime: str | None = None
    """The path of ASan's, TSan's or UBSan's runtime, if the process that crashed had loaded one."""
    diverted_stderr: str = ""
    """What such a process had last written to standard error, if that was a file, as under pytest's capture."""
    jdk: str | None = None
    """The version of the JVM that was examined."""
    stragglers: int = 0
    final: bool = True
    """False while the stacks are still to come. Reading a damaged process can kill the reader."""
    goes_on: bool = False
    """Whether this is the crash of a child process, under `Launch.keeps_going`. The case's own ending follows."""
    earlier: list[Ending] = field(default_factory=list)
    """Those crashes."""
    serving: bool = False
    """Whether a fork server is waiting for the next case."""
    libraries: dict[str, str] = field(default_factory=dict)
    """With `Details`, the paths of the failing thread's libraries that have line numbers, by base name."""
    core: str | None = None
    notes: list[str] = field(default_factory=list)
    """Which of the `Details` could not be had, and why."""

    def recorded(self, kind: str) -> list[Any]:
        return [value for recorded_kind, value in self.records if recorded_kind == kind]
