"""From a slow program to a quick script that fails alike on the values of the failing statement."""

from __future__ import annotations

import ast
import logging
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bindprobe.identity.fingerprint import is_same_bug
from bindprobe.model.case import Case, Instrument
from bindprobe.model.outcome import Frame, Outcome, Verdict
from bindprobe.reduction.capture.recording import Recording, Snapshot
from bindprobe.reduction.capture.target.sites import SITES_PER_PLACE
from bindprobe.reduction.observation import Observation
from bindprobe.reduction.task import Simpler, Task
from bindprobe.running.languages import language_of
from bindprobe.running.runner import Runner

log = logging.getLogger(__name__)

SLOW_SECONDS = 2.5
_MAX_PLACES = 4
_TRIAL_SECONDS = 5.0
_NOT_OWN = re.compile(r"^<|/(?:site|dist)-packages/|/lib(?:64)?/python[\d.]+t?/")


class CaptureTried(Instrument):
    """Marks a case whose values are not to be captured again."""


def reason_not_to_capture(case: Case, seen: Observation) -> str | None:
    outcome = seen.outcome
    if (outcome.seconds or 0) < SLOW_SECONDS or any(isinstance(each, CaptureTried) for each in case.instruments):
        return "A run is quick enough as it is."
    if not (case.script and language_of(case.script).has_worker):
        return "Only the values of a Python program can be captured."
    if outcome.verdict not in (Verdict.CRASH, Verdict.ERROR) or seen.check.calls_a_function:
        return "Only the values of a crash or an exception can be captured."
    return None if _places(outcome) else "No statement of the program's own was running when it failed."


def as_captured_call(task: Task) -> Simpler | str | None:
    """A stage of `reduce_fully`."""
    return None if reason_not_to_capture(task.case, task.seen) else capture(task, task.contained(task.case))


def capture(task: Task, program: Case) -> Simpler | str:
    """Runs `program`, which is the task's case, once or twice. A string says why there is no quick script."""
    known, places = task.seen.outcome, _places(task.seen.outcome)
    trials = _Trials(task, places)
    visits: Sequence[int] = ()
    for is_last_run in (False, True):
        if time.monotonic() + trials.run_seconds > task.deadline:
            return _failure(trials, "There was no time to run it again and capture its values")
        log.info("The program is slow. Running it again, to save the values at %s", _name(places[0], task.case))
        recording = Recording(places, trials.run_seconds, visits)
        recorded = replace(program, instruments=(*program.instruments, recording), timeout=_longer(program, known))
        outcome = Runner(recorded, task.seen.check).fresh(seconds=task.deadline - time.monotonic())
        if outcome.verdict is not known.verdict:
            return _failure(trials, "It did not fail again in the run that saved its values")
        missed, visits = recording.missed(), recording.visits
        # The innermost statement gives the shortest script, and is worth another run.
        is_innermost_missed = bool(missed) and not any(each.site < SITES_PER_PLACE for each in recording.snapshots)
        if is_last_run or not is_innermost_missed:
            if simpler := trials.first_alike(recording.snapshots, outcome.seconds or 0):
                return simpler
            if not missed:
                break
    return _failure(trials, trials.reason())


def _longer(case: Case, known: Outcome) -> float:
    """Saving takes time too."""
    return max(case.timeout, 2 * (known.seconds or 0))


def _failure(trials: _Trials, reason: str) -> str:
    return f"A run takes {trials.run_seconds:.0f} s. {reason}, so the whole program is used."


def _places(outcome: Outcome) -> list[Frame]:
    """The lines of the user's own code that were running, innermost first."""
    own = {
        (frame.file, frame.line): frame
        for frame in outcome.frames
        if frame.kind == "python" and frame.file and frame.line and not _NOT_OWN.search(frame.file)
    }
    return list(own.values())[:_MAX_PLACES]


def _name(place: Frame, case: Case) -> str:
    name, notebook = os.path.basename(place.file or ""), case.given and case.given.notebook
    if notebook and case.script and name == case.script.name and (in_cell := notebook.place_of(place.line)):
        return f"line {in_cell[1]} of cell {in_cell[0]}"
    return f"{name}:{place.line}"


class _Trials:
    """Runs the saved scripts in fresh processes, for about as long in all as one run of the program takes."""

    def __init__(self, task: Task, places: Sequence[Frame]) -> None:
        self._task, self._places = task, places
        self.run_seconds = task.seen.outcome.seconds or 0
        self._seconds_left = max(self.run_seconds, _TRIAL_SECONDS)
        self._tried: list[tuple[str, dict[str, bytes]]] = []
        self._outcomes: list[Outcome] = []
        self._problem: str | None = None

    def first_alike(self, snapshots: Sequence[Snapshot], ended_at: float) -> Simpler | None:
        task = self._task
        limit = max(self.run_seconds / 3, min(self.run_seconds * 0.8, _TRIAL_SECONDS))
        for snapshot, text, files in self._scripts(snapshots, since=ended_at - limit):
            if (seconds := min(limit, self._seconds_left, task.deadline - time.monotonic())) <= 0:
                break
            case = replace(task.case, text=text)
            outcome = Runner(task.contained(case, files), task.seen.check).fresh(seconds=seconds)
            self._seconds_left -= outcome.seconds or 0
            self._outcomes.append(outcome)
            if is_same_bug(task.seen.outcome, outcome):
                return Simpler(case, outcome, self._note(snapshot), files)
        return None

    def _scripts(self, snapshots: Sequence[Snapshot], since: float) -> Iterator[tuple[Snapshot, str, dict[str, bytes]]]:
        """A visit that began long before the failure holds the slow work itself."""
        for snapshot in snapshots:
            self._problem = self._problem or snapshot.problem
            for text, files in snapshot.scripts if snapshot.at >= since else ():
                if (text, files) not in self._tried and not self._proves_nothing(text):
                    self._tried.append((text, files))
                    yield snapshot, _tidied(text), files

    def _proves_nothing(self, text: str) -> bool:
        """An assertion fails on the wrong numbers that it was given, whatever made them wrong."""
        is_check = re.search(r"(?m)^(?:assert|raise)\b", text)
        known = self._task.seen.outcome
        return known.verdict is Verdict.ERROR and bool(is_check or known.exception == "AssertionError")

    def _note(self, snapshot: Snapshot) -> str:
        place = _name(self._places[snapshot.site // SITES_PER_PLACE], self._task.case)
        visit = f", at its visit {snapshot.visit:,}," if snapshot.visit > 1 else ""
        return (
            f"A run takes {self.run_seconds:.0f} s, so the values that {place} uses{visit} were captured. "
            "A fresh process fails alike on them alone. They come from the program's data, which may be private."
        )

    def reason(self) -> str:
        place = _name(self._places[0], self._task.case)
        if any(outcome.verdict is not Verdict.HANG for outcome in self._outcomes):
            return (
                f"The failure does not depend only on the values that {place} uses: a fresh process did not fail alike"
            )
        if self._problem:
            return f"The values that {place} uses could not be captured ({self._problem})"
        return f"No quick script could be made from the values that {place} uses"


def _tidied(text: str) -> str:
    """Without needless brackets. The target's Python may have syntax that this one lacks."""
    try:
        return ast.unparse(ast.parse(text)) + "\n"
    except (SyntaxError, ValueError, RecursionError):
        return text
