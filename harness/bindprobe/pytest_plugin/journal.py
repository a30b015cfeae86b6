"""The journal: what a watched pytest has done so far, kept where its death cannot lose it.

The watched pytest appends records to a file in memory, which its supervisor reads only if it dies. Beside the file, a
few shared words tell the supervisor how long to wait. Neither wakes the supervisor, so a test pays very little.
"""

from __future__ import annotations

import io
import math
import mmap
import os
from contextlib import suppress
from dataclasses import dataclass, field
from marshal import dumps, load  # Bound now, like `write`, since a test may patch the modules.
from os import close, write
from typing import Any, Literal

from bindprobe.pytest_plugin.events import Event, plain
from bindprobe.running.linux.shared_buffer import memory_file

Phase = Literal["setup", "call", "teardown"]
Stage = Literal["starting", "collecting", "testing", "finishing", "exiting"]
"""pytest is `finishing` until it has printed its summary."""

_PHASES: tuple[Phase, ...] = ("setup", "call", "teardown")
_STAGES: tuple[Stage, ...] = ("starting", "collecting", "testing", "finishing", "exiting")
_STEP, _LIMIT, _STAGE, _PHASE, _INTERRUPTS = range(5)


@dataclass(slots=True)
class BegunTest:
    """A test that was started."""

    place: int
    """Its index in the plan."""
    nodeid: str
    location: tuple[str, int | None, str]
    path: str
    is_apart: bool
    """Whether it ran in some other process."""
    is_property: bool
    """Whether it is a Hypothesis test."""
    xfail: str | None = None
    """The reason, if it is expected to fail."""
    events: list[Event] = field(default_factory=list)
    has_ended: bool = False


@dataclass(slots=True)
class Summary:
    """How a pytest that got to its end reported the run."""

    counts: list[str]
    junit_file: str | None
    report_folder: str | None
    outcomes: list[str]
    """The JSON of each list of outcomes that is in the HTML report."""


@dataclass(slots=True)
class Progress:
    """A journal, read back."""

    stage: Stage
    phase: Phase
    collector: tuple[str, str | None] | None = None
    """The id of the node that was being collected, and its file."""
    plan: list[str] | None = None
    """The ids of the selected tests, in order."""
    seeds: dict[str, Any] = field(default_factory=dict)
    """Options such as pytest-randomly's seed, which a plugin has drawn for this run."""
    tests: list[BegunTest] = field(default_factory=list)
    coverage_file: str | None = None
    has_taken_over: bool = False
    """Whether it has passed the results of the pytests before it to its reporters."""
    summary: Summary | None = None


class Journal:
    def __init__(self) -> None:
        self._file = memory_file()
        self._words = memoryview(mmap.mmap(-1, 8 * 5)).cast("d")
        self._words[_LIMIT] = math.inf
        self._queued: list[object] = []

    def become_writer(self) -> None:
        """A fork of the watched pytest may run pytest's hooks too, and must not speak for it."""
        os.register_at_fork(after_in_child=self._detach)

    def _detach(self) -> None:
        self._file, self._words = -1, memoryview(bytearray(self._words.nbytes)).cast("d")

    def write(self, *record: object) -> None:
        records, self._queued = [*self._queued, record], []
        try:
            data = dumps(records)
        except ValueError:  # A plugin has put an object of its own where pytest has text or a number.
            data = dumps(plain(records))
        with suppress(OSError):
            write(self._file, data)

    def queue(self, *record: object) -> None:
        """Write a record with the next one. It is lost if the process dies first."""
        self._queued.append(record)

    def allow(self, seconds: float) -> None:
        """Start the clock again: the process counts as hung if it does not call this again within that time."""
        self._words[_LIMIT] = seconds
        self._words[_STEP] += 1

    def reach(self, stage: Stage) -> None:
        self._words[_STAGE] = _STAGES.index(stage)

    def enter(self, phase: Phase) -> None:
        self._words[_PHASE] = _PHASES.index(phase)

    def count_interrupt(self) -> None:
        self._words[_INTERRUPTS] += 1

    @property
    def stage(self) -> Stage:
        return _STAGES[int(self._words[_STAGE])]

    @property
    def clock(self) -> tuple[float, float]:
        """How many times `allow` has been called, and with what last."""
        return self._words[_STEP], self._words[_LIMIT]

    @property
    def was_interrupted(self) -> bool:
        return bool(self._words[_INTERRUPTS])

    def read(self) -> Progress:
        progress = Progress(self.stage, _PHASES[int(self._words[_PHASE])])
        with open(self._file, "rb", closefd=False) as file:
            file.seek(0)
            stream = io.BytesIO(file.read())
        with suppress(EOFError, ValueError):  # which is how the last record ends, whole or torn
            while True:
                for record in load(stream):
                    _apply(record, progress)
        return progress

    def __del__(self) -> None:
        with suppress(OSError):
            close(self._file)


def _apply(record: tuple[Any, ...], progress: Progress) -> None:
    match record:
        case ("set", name, value):
            setattr(progress, name, value)
        case ("summary", *fields):
            progress.summary = Summary(*fields)
        case ("begin", *fields):
            progress.tests.append(BegunTest(*fields))
        case ("passed", when, keywords, duration, start, stop):
            test, times = progress.tests[-1], {"duration": duration, "start": start, "stop": stop}
            data = {"$report_type": "TestReport", "nodeid": test.nodeid, "location": test.location, **times}
            data |= {"keywords": keywords, "outcome": "passed", "longrepr": None, "when": when}
            test.events.append(("report", data))
        case ("xfail", reason):
            progress.tests[-1].xfail = reason
        case ("end",):
            progress.tests[-1].has_ended = True
        case event:
            progress.tests[-1].events.append(event)
