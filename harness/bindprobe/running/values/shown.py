"""Asking for source, values and a core. Only a run that will be shown does, so that searches pay nothing."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.case import Case, Instrument
from bindprobe.model.errors import UsageError
from bindprobe.model.messages import CORE_FAILED, Details, Ending, Launch
from bindprobe.model.outcome import Frame, Outcome, Verdict


@dataclass
class Shown(Instrument):
    details: Details
    folders: tuple[Path, ...] = field(compare=False)
    is_repeated: bool = False
    """Of repeated runs that fail alike, only the first is shown."""

    def prepare(self, launch: Launch, scratch: Path) -> None:
        launch.details = self.details

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        if not outcome.verdict.is_finding:
            return outcome
        from bindprobe.running.values.sources import with_source

        if self.is_repeated and ending.threads:
            self.details = replace(self.details, seen=self.details.seen | {ending.threads[0].frames})
        outcome = replace(outcome, core=ending.core, notes=(*outcome.notes, *ending.notes))
        return with_source(outcome, ending.libraries, self.folders)


def shown(case: Case, repeat: int = 1, cores: str | None = None) -> Case:
    """The case, with source and, unless it says otherwise, values in its outcomes."""
    folders = (Path(case.cwd or ".").absolute(), *([case.script.absolute().parent] if case.script else []))
    instrument = Shown(Details(not case.no_values, cores), folders, repeat > 1)
    return case.with_instruments(instrument)


def run_shown(run: Callable[[Case, int], Outcome], case: Case, repeat: int = 1, core: Path | None = None) -> Outcome:
    """Run a case to be shown, and keep the core of the run that the outcome describes. Raises UsageError."""
    if core is None:
        return run(shown(case, repeat), repeat)
    if core.exists() and (not core.is_file() or (case.script and case.script.exists() and core.samefile(case.script))):
        raise UsageError(f"--core would replace {core}, which is {'the case' if core.is_file() else 'not a file'}.")
    try:
        core.parent.mkdir(parents=True, exist_ok=True)
        folder = TemporaryFolder(core.parent)
    except OSError as error:
        raise UsageError(f"Cannot write {core}: {error.strerror}.") from error
    with folder as cores:
        outcome = run(shown(case, repeat, os.fspath(cores)), repeat)
        if outcome.core:
            os.replace(outcome.core, core)
            return replace(outcome, core=os.fspath(core))
    is_stopped = outcome.verdict in (Verdict.CRASH, Verdict.HANG, Verdict.OUT_OF_MEMORY)
    why = "the process could not be read" if is_stopped else "no process crashed or hung"
    failure = next((note for note in outcome.notes if note.startswith(CORE_FAILED)), None)
    said = (
        f"Cannot write {core}{failure.removeprefix(CORE_FAILED)}"
        if failure
        else f"No core was written to {core}, since {why}."
    )
    return replace(outcome, notes=(*(note for note in outcome.notes if note != failure), said))


def _is_on_details(note: str) -> bool:
    return note.startswith("The values of ") or note.endswith("its lines may have moved.")


def with_details_of(again: Outcome, outcome: Outcome) -> Outcome:
    """An outcome with the source and values of another run, as far in as the two stacks agree."""

    def detailed(frames: Sequence[Frame], others: Sequence[Frame]) -> tuple[Frame, ...]:
        result = list(frames)
        for index, (frame, other) in enumerate(zip(frames, others, strict=False)):
            if (frame.function, frame.line, frame.offset) != (other.function, other.line, other.offset):
                break
            result[index] = replace(
                frame, source_text=other.source_text, variables=other.variables, cython_source=other.cython_source
            )
        return tuple(result)

    frames = detailed(outcome.frames, again.frames)
    return replace(
        outcome,
        frames=frames,
        threads=tuple(replace(each, frames=frames) if each.frames == frames else each for each in outcome.threads),
        story=tuple(replace(each, frames=frames) if each.frames == frames else each for each in outcome.story),
        culprit=next((frame for frame in frames if frame == outcome.culprit), outcome.culprit),
        notes=(*outcome.notes, *(note for note in again.notes if note not in outcome.notes and _is_on_details(note))),
        culprit_source=again.culprit_source if again.culprit == outcome.culprit else None,
    )
