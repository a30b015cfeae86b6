"""Not waiting out the default time limit for a case that has come to a standstill."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from bindprobe.model.case import Instrument
from bindprobe.model.messages import Launch


@dataclass(frozen=True)
class EndAtStandstill(Instrument):
    """Only a signal from outside could wake such a case. A user who expects one says how long to wait for it."""

    def prepare(self, launch: Launch, scratch: Path) -> None:
        launch.ends_at_standstill = True
