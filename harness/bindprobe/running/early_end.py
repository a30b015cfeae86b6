"""Not waiting out the time limit for a case that can never go on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from bindprobe.model.case import Instrument
from bindprobe.model.messages import EarlyEnd, Launch


@dataclass(frozen=True)
class EndAtDeadlock(Instrument):
    """A deadlocked run is a hang at once. Of two such instruments, the one that ends more runs holds."""

    when: EarlyEnd = "deadlock"

    def prepare(self, launch: Launch, scratch: Path) -> None:
        if launch.ends_early != "deadlock":
            launch.ends_early = self.when
