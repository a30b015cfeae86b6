"""From the death of a fork of this process to an Outcome."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bindprobe.errors import BindprobeError
from bindprobe.isolation.case import Case
from bindprobe.isolation.launching import read_script
from bindprobe.isolation.messages import Ending
from bindprobe.isolation.verdicts import judge
from bindprobe.outcome import Frame, Outcome, Verdict
from bindprobe.signature import signed

_RUNNERS = (
    "/_pytest/",
    "/pluggy/",
    "/hypothesis/",
    "/unittest/case.py",
    "/bindprobe/pytest_plugin/",
    "/bindprobe/isolation/",
    "/bindprobe/isolating.py",
)


def outcome_of(ending: Ending, case: Case, scratch: Path = Path()) -> Outcome:
    """For a fork's death. The case's script is the file that holds the test, and its runner's frames are left out."""
    script = None
    with suppress(BindprobeError):
        script = read_script(case.script)[0] if case.script else None
    threads = [replace(thread, frames=inside_runner(thread.frames)) for thread in ending.threads]
    outcome = judge(replace(ending, threads=threads, started=True), case, script, scratch)
    if outcome.verdict is not Verdict.OK:
        return outcome
    return signed(replace(outcome, verdict=Verdict.ERROR, message="Exited with status 0.", failures=1))


def inside_runner(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    managed = [index for index, frame in enumerate(frames) if frame.kind == "python"]
    is_runner = [any(part in (frames[index].file or "") for part in _RUNNERS) for index in managed]
    own = next((place for place in range(1, len(managed)) if is_runner[place] and not is_runner[place - 1]), None)
    return tuple(frames if own is None else frames[: managed[own - 1] + 1])
