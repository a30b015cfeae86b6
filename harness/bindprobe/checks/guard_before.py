"""The guard with each block at the start of its pages, so that a read of index -1 faults."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from bindprobe.checks import Check
from bindprobe.checks.guard import BEFORE
from bindprobe.checks.guard_all import GuardAll
from bindprobe.model.messages import Launch


@dataclass(frozen=True)
class GuardBefore(GuardAll):
    name = "guard-before"
    help = "As --guard-all, but stop at a read before a block's start, and not at one past its end."
    how = "on the guard with a closed page before each block"
    order = 12
    report_note = "with `bindprobe run --guard-before`, which makes an access before a block's start fault"
    unsampled = name

    def stands_for(self, wanted: Check | None) -> bool:
        """For no other, since it does not watch the ends of blocks."""
        return self == wanted

    def prepare(self, launch: Launch, scratch: Path) -> None:
        super().prepare(launch, scratch)
        launch.variables[BEFORE] = "1"

    def counterpart(self) -> None:
        return None
