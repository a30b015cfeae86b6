"""One run that shows which threads and forks a script has, so that only the experiments that apply are made."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bindprobe.checks import Check
from bindprobe.diagnosis.concurrency.instruments import TARGET
from bindprobe.model.case import Case, Instrument
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome
from bindprobe.running.runner import Runner


class Threads(NamedTuple):
    """Those of a process at one moment, beside the one that looked."""

    python: list[tuple[str, bool]]
    """Each one's name, and whether it is a daemon."""
    native: int


@dataclass
class Survey(Instrument):
    has_failed: bool = False
    threads_started: int = 0
    """By Python code."""
    has_native_threads: bool = False
    forks: list[Threads] = field(default_factory=list)
    uses_multiprocessing: bool = False
    had_deadlocked_child: bool = False
    left: Threads = field(default_factory=lambda: Threads([], 0))
    """The threads that were still alive as late in the shutdown as the run got."""
    objects: dict[str, str] = field(default_factory=dict)
    """The globals that the script left, oldest first, with their types."""

    def prepare(self, launch: Launch, scratch: Path) -> None:
        launch.add_hook(TARGET / "survey.py")

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        forks = ending.recorded("fork")
        self.threads_started = len(ending.recorded("thread"))
        self.forks = [Threads(python, native) for python, native, _ in forks]
        self.uses_multiprocessing = bool(forks) and all(is_multiprocessing for *_, is_multiprocessing in forks)
        self.had_deadlocked_child = ending.had_deadlocked_child
        for python, native in ending.recorded("left"):
            self.left = Threads(python, native)
        self.objects = dict(next(iter(ending.recorded("globals")), []))
        at_failure = ending.thread_count or sum(not thread.child_process for thread in ending.threads)
        self.has_native_threads = bool(self.left.native) or at_failure > 1 + self.threads_started
        return outcome


def surveyed(case: Case, check: Check, seconds: float) -> Survey:
    survey = Survey()
    outcome = Runner(case.with_instruments(survey), check).fresh(seconds=seconds)
    survey.has_failed = outcome.verdict.is_finding
    return survey
