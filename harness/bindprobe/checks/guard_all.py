"""The guard without sampling: every block that a library allocates gets pages of its own, however long the run."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bindprobe.checks import Check
from bindprobe.checks.guard import BUDGET, Guard
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.messages import Launch
from bindprobe.model.outcome import Outcome, Verdict

_SHARE_OF_THE_MEMORY = 0.5
_SECONDS_OF_A_SHORT_RUN = 2.0
_RAN_TWICE = "The script was run a second time, to look for a read just before a block."
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class GuardAll(Guard):
    name = "guard-all"
    help = "As --guard, but watch every block that a library allocates, and not a sample. It takes more memory."
    how = "on the guard with no sampling"
    order = 11
    report_note = "with `bindprobe run --guard-all`, which makes misused memory fault"
    samples = False

    def prepare(self, launch: Launch, scratch: Path) -> None:
        super().prepare(launch, scratch)
        launch.variables[BUDGET] = str(max(1, int(_usable_memory(launch) * _SHARE_OF_THE_MEMORY)))

    def run_in_full(self, case: Case, repeat: int = 1) -> Outcome:
        """A read before a block gets the canary, so the run may pass, raise or crash with no block named."""
        outcome, other = self.run_as_given(case, repeat), self.counterpart()
        if not other or outcome.story or outcome.verdict not in (Verdict.OK, Verdict.ERROR, Verdict.CRASH):
            return outcome
        second = _run_again(case, other, outcome)
        if second and second.story:
            return second.with_notes(_RAN_TWICE)
        outcome = outcome.with_notes(_RAN_TWICE) if second else outcome
        if outcome.verdict is not Verdict.OK or (second and second.verdict is Verdict.OK):
            return outcome
        return outcome.with_notes("A read just before a block was not looked for. `--guard-before` does that.")


def _run_again(case: Case, check: Check, first: Outcome) -> Outcome | None:
    """Unasked, only a short script is run a second time, and what it then writes in its project is discarded."""
    from bindprobe.running.linux.time_limit import crowding  # which loads only on Linux
    from bindprobe.running.shield import shielded

    if not case.script or (first.seconds or 0) > _SECONDS_OF_A_SHORT_RUN * crowding():
        return None
    try:
        return check.run_as_given(shielded(case))
    except CannotCheck:
        return None


def _usable_memory(launch: Launch) -> int:
    from bindprobe.running.linux.processes import default_memory_limit  # which loads only on Linux

    limits = [launch.limits.memory or default_memory_limit()]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # It holds `max` where there is no limit.
            limits.append(int(Path(file).read_text()))
    return min(limits)
