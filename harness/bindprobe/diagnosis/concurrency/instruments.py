"""The changes that these experiments make to a run."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from bindprobe.diagnosis.hints import thread_variables
from bindprobe.model.case import Case, Instrument
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction.controls import adding

TARGET = Path(__file__).parent.with_name("target")


@dataclass(frozen=True)
class Hook(Instrument):
    """A file in `target/`. If it records `spoiled`, the run does not count as a pass."""

    name: str
    options: Mapping[str, object] = field(default_factory=dict)

    def prepare(self, launch: Launch, scratch: Path) -> None:
        launch.add_hook(TARGET / f"{self.name}.py", **self.options)

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        if outcome.verdict is Verdict.OK and (reasons := ending.recorded("spoiled")):
            return replace(outcome, verdict=Verdict.UNCHECKED, message=reasons[0])
        return outcome


def hooked(name: str, **options: object) -> Callable[[Case], Case]:
    return adding(Hook(name, options))


@dataclass(frozen=True)
class OneCpu(Instrument):
    """Pools that size themselves by the machine get one thread, unless `pool_size` asks for more."""

    pool_size: int = 1

    def prepare(self, launch: Launch, scratch: Path) -> None:
        launch.variables |= dict.fromkeys(thread_variables(), str(self.pool_size))
        if self.pool_size == 1:
            launch.variables["OMP_THREAD_LIMIT"] = "1"  # It also binds code that asks for a number of threads.
        launch.confine = partial(_pin, launch.confine)


def _pin(then: Callable[[], None] | None) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cpus[os.getpid() % len(cpus)]})
    if then:
        then()
