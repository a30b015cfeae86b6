"""What became of one case: an Outcome, and the records that it is made of.

These records are the JSON contract, field for field.
A new field needs a default, and an existing one keeps its name and meaning.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal


class Verdict(StrEnum):
    OK = "ok"
    ERROR = "error"
    CRASH = "crash"
    HANG = "hang"
    OUT_OF_MEMORY = "out-of-memory"
    LEAK = "leak"
    MISMATCH = "mismatch"
    CONFLICT = "conflict"
    UNCHECKED = "unchecked"

    @property
    def is_finding(self) -> bool:
        return self not in (Verdict.OK, Verdict.UNCHECKED)


@dataclass(frozen=True, slots=True)
class Variable:
    """An argument or a local. Its value may be a secret."""

    name: str
    value: str


@dataclass(frozen=True, slots=True)
class Listing:
    """Some lines of a source file, from line `start` on."""

    path: str
    start: int
    lines: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class CythonSource(Listing):
    """The lines of a `.pyx` file around the one that some C was generated from."""

    line: int


@dataclass(frozen=True, slots=True)
class Frame:
    kind: Literal["native", "python", "java"]
    function: str | None = None
    """Demangled, without arguments."""
    library: str | None = None
    """The base name of the shared object."""
    file: str | None = None
    line: int | None = None
    offset: int | None = None
    """Bytes from the library's load address: all that identifies a frame in a stripped library.

    In a Java frame from an hs_err file, the index into the method's bytecode.
    """
    repeats: int | None = None
    """In folded recursion, how often the cycle that this frame belongs to was on the stack."""
    is_cut: bool = field(default=False, compare=False)
    """Whether frames that came after this one were left out."""
    from_runtime: bool | None = field(default=None, compare=False)
    """Whether it is a runtime's code, if its names leave that open and its library's folder or its symbol told."""
    page_offset: int | None = None
    """For a nameless frame in a log, the last twelve bits of its address, which no load address changes."""
    build_folder: str | None = field(default=None, compare=False, repr=False)
    """Where the compiler ran, if `file` is relative to that."""
    source_text: str | None = field(default=None, compare=False, repr=False)
    variables: tuple[Variable, ...] = field(default=(), compare=False, repr=False)
    """The arguments, then the locals. Only the top frames of a run that is shown have them."""
    is_deleted: bool = field(default=False, compare=False, repr=False)
    """Whether its library's file had been deleted, as one that is unpacked from a jar often is."""
    cython_source: CythonSource | None = field(default=None, compare=False, repr=False)


def marked_as_cut(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """These frames, with the last saying that the stack went on."""
    return (*frames[:-1], replace(frames[-1], is_cut=True)) if frames else ()


def innermost(frames: Sequence[Frame], limit: int) -> tuple[Frame, ...]:
    """At most `limit` frames, marked if there were more."""
    return marked_as_cut(frames[:limit]) if len(frames) > limit else tuple(frames)


@dataclass(frozen=True, slots=True)
class Thread:
    id: int | None = None
    name: str | None = None
    state: str | None = None
    """Such as `running` or `blocked`."""
    holds_gil: bool | None = None
    frames: tuple[Frame, ...] = ()
    child_process: int | None = None
    """The id of the thread's process, unless that is the case's own."""


@dataclass(frozen=True, slots=True)
class Hint:
    """What to try next, and what in the outcome suggests it."""

    text: str
    evidence: str


@dataclass(frozen=True, slots=True)
class KnownBug:
    """A reproducer that an outcome matches."""

    name: str
    title: str
    url: str | None = None
    fixed_in: str | None = None
    """A release on which the reproducer passes."""
    is_accepted: bool = True
    """True if finding this bug again should not fail the command. `fuzz` sets it; `diagnose` does not."""


@dataclass(frozen=True, slots=True)
class FindingLabel:
    """How a search lists one of its findings."""

    title: str
    """No other finding of that search has the same."""
    is_ordinary: bool
    """Whether ordinary code could meet it: it needs no callback, subclass, thread or trick."""


@dataclass(frozen=True, slots=True)
class Provider:
    """One copy of a native library, in a conflict."""

    path: str
    owner: str | None = None
    """The jar or distribution that holds it."""
    digest: str | None = None
    wins: bool | None = None
    """Whether this is the copy that gets loaded."""


@dataclass(frozen=True, slots=True)
class Difference:
    """The first place where two runs of one script printed different things."""

    target: str
    reference: str
    """Names of the two sides."""
    target_lines: tuple[str, ...]
    reference_lines: tuple[str, ...]
    """What each side printed around that place; both excerpts start at printed line `start`."""
    start: int
    at: int
    """The first printed line that differs, counted from 1."""
    target_column: int | None = None
    reference_column: int | None = None
    """The first character that differs in each excerpt of that line, counted from 1."""


@dataclass(frozen=True, slots=True)
class Expectation:
    """What a reproducer said would happen, and whether it did."""

    reproducer: str
    title: str
    expected: dict[str, Any]
    holds: bool
    differences: tuple[str, ...] = ()
    url: str | None = None
    number: int | None = None
    """Which of the manifest's expectations it is, from 1."""
    variant: str | None = None
    """How it is run, where the manifest's others are run differently, such as `fit.py 3, guard`."""


FreedBy = Literal["finalizer", "cleaner"]


@dataclass(frozen=True, slots=True)
class Event:
    """One step in the life of a block of memory."""

    what: str
    """`allocated`, `freed`, or what went wrong, such as `used`."""
    line: int | None = None
    frames: tuple[Frame, ...] = ()
    cell: int | None = None
    by: FreedBy | None = None
    """What freed it in a JVM, if that followed from a garbage collection and not from a call of the program's."""


@dataclass(frozen=True, slots=True)
class FailedAllocation:
    """The allocation that `oom` made fail."""

    at: str
    """Its name for `--oom-at`."""
    size: int
    allocator: str
    """The function that the library called, such as `malloc` or `PyList_New`."""
    caller: Frame
    """The library's innermost frame."""
    line: int | None = None
    frames: tuple[Frame, ...] = ()
    cell: int | None = None
    freed: Event | None = None
    """Where the error path freed a block, if that block was then freed or used again."""


@dataclass(frozen=True, slots=True)
class Guarded:
    """How many of a run's blocks of memory the guard allocator watched."""

    blocks: int
    paged: int
    """How many of the blocks had pages of their own. The others had the lighter checks."""
    sampled: bool = True
    """False under `--guard-all`, which alone counts the rest."""
    of_libraries: int | None = None
    """How many of the blocks a library allocated, as opposed to the interpreter or the JVM."""
    missed: int | None = None
    """How many of those got no pages."""
    reopened: int | None = None
    """How many blocks had their closed pages opened again before the run ended."""


@dataclass(frozen=True, slots=True)
class Growth:
    """How one resource changed as a function was called again and again."""

    meter: str
    """Such as `native-heap`, `descriptors` or `reference-loss`."""
    subject: str | None
    """For a reference count, the object."""
    unit: str
    state: str
    """`flat`, `lasting`, `harmless` or `undecided`."""
    per_call: float
    samples: tuple[tuple[int, int], ...]
    """Calls so far, and the change since before the first."""


@dataclass(frozen=True, slots=True)
class Leak:
    """Things of one kind that are made in one place and never given back."""

    meter: str
    what: str
    per_call: float
    bytes_per_call: float | None = None
    line: int | None = None
    frames: tuple[Frame, ...] = ()
    cell: int | None = None


ExplanationKind = Literal[
    "fork",
    "shutdown",
    "library-clash",
    "stale-state",
    "race",
    "freed-memory",
    "overflow",
    "uninitialised-memory",
    "panic",
    "leak",
    "regression",
    "input",
]
"""In order of precedence: where several hold, the first is the explanation."""


@dataclass(frozen=True, slots=True)
class RunCount:
    """One side of an experiment."""

    change: str
    """How the case was run, such as `when threads take turns`."""
    runs: int
    failures: int


@dataclass(frozen=True, slots=True)
class Explanation:
    """The cause of a failure, with the runs that show it."""

    kind: ExplanationKind
    text: str
    experiments: tuple[RunCount, ...]


@dataclass(frozen=True, slots=True)
class Script:
    """The code that ran, kept so that a saved result can be shown anywhere."""

    path: str
    text: str


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: Verdict
    source: str | None = None
    signal: str | None = None
    cause: str | None = None
    exception: str | None = None
    message: str | None = None
    line: int | None = None
    allocated_line: int | None = None
    freed_line: int | None = None
    frames: tuple[Frame, ...] = ()
    """The failing thread, innermost first."""
    culprit: Frame | None = None
    signature: str | None = None
    runs: int | None = None
    failures: int | None = None
    stdout: str | None = None
    stderr: str | None = None
    bytes_per_call: float | None = None

    signal_code: str | None = None
    """Why the kernel sent the signal, such as `SEGV_MAPERR`."""
    fault_address: int | None = None
    exit_code: int | None = None
    seconds: float | None = None
    environment: str | None = None
    """Where the case ran, such as `numpy==2.0.2`."""
    rerun: str | None = None
    """A shell command that produces this outcome again."""
    script: Script | None = None
    threads: tuple[Thread, ...] = ()
    """The failing one first. For a hang, every thread; for a crash, any others that were in the library."""
    notes: tuple[str, ...] = ()
    """What else the reader must know, above all what could not be checked."""
    hints: tuple[Hint, ...] = ()
    known_bug: KnownBug | None = None
    expectation: Expectation | None = None
    difference: Difference | None = None
    story: tuple[Event, ...] = ()
    """What the guard knows of the misused block, in order."""
    guarded: Guarded | None = None
    calls: int | None = None
    """How often `leaks` called the function."""
    growth: tuple[Growth, ...] = ()
    leaks: tuple[Leak, ...] = ()
    """The worst first."""
    log_format: str | None = None
    log_line: int | None = None
    """For a crash in a log, its most informative format, and the line of the log on which it starts."""
    providers: tuple[Provider, ...] = ()
    unseen: tuple[str, ...] = ()
    """The fields that this run could not observe in full, as without ptrace. `verdict` means a crash may be hidden."""
    phase: Literal["joining-threads", "exit"] | None = None
    """What the interpreter was doing, if the failure came after the script's end."""
    explanation: Explanation | None = None
    """Only `diagnose` gives one, and only when an experiment supports it."""
    cell: int | None = None
    """In a notebook, the code cell that `line` lies in, counted from 1. `script` then holds that cell."""
    cells: tuple[str, ...] = ()
    """All of a notebook's code cells."""
    culprit_source: Listing | None = None
    """The source around the culprit's line."""
    core: str | None = None
    """The core file that `--core` has written."""
    sanitizer: str | None = None
    """`address`, `thread` or `undefined`: the sanitizer that reported the failure, or whose runtime was preloaded."""
    jdk: str | None = None
    """The version of the JVM that crashed or hung, such as `17.0.15`."""
    finding: FindingLabel | None = None
    """Only `fuzz` gives one."""
    possible_bug: KnownBug | None = None
    """A reproducer that a log resembles, on too little evidence for `known_bug`. A note says what is missing."""
    failed_allocation: FailedAllocation | None = None

    def with_notes(self, *notes: str) -> Outcome:
        return replace(self, notes=(*self.notes, *notes))

    def with_story(self, story: Sequence[Event]) -> Outcome:
        """Also with the lines at which the story has the block allocated and freed."""
        lines = {event.what: event.line for event in story}
        return replace(self, story=tuple(story), allocated_line=lines.get("allocated"), freed_line=lines.get("freed"))

    def with_frames(self, change: Callable[[Frame], Frame]) -> Outcome:
        """With a change made to the culprit, and to each frame of its threads, its story and its leaks."""
        return replace(
            self,
            frames=tuple(map(change, self.frames)),
            culprit=self.culprit and change(self.culprit),
            threads=tuple(replace(each, frames=tuple(map(change, each.frames))) for each in self.threads),
            story=tuple(replace(each, frames=tuple(map(change, each.frames))) for each in self.story),
            leaks=tuple(replace(each, frames=tuple(map(change, each.frames))) for each in self.leaks),
        )

    def with_output(self, change: Callable[[str], str]) -> Outcome:
        """With a change made to everything that the case said."""
        message, stdout, stderr = (text and change(text) for text in (self.message, self.stdout, self.stderr))
        return replace(self, message=message, stdout=stdout, stderr=stderr)
