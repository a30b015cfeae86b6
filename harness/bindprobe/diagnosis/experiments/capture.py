"""Put the values of the failing statement in the place of a slow program, so that later experiments are quick."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.model.case import Instrument
from bindprobe.model.messages import Launch
from bindprobe.reduction.capture.stage import CaptureTried, capture, reason_not_to_capture
from bindprobe.reduction.observation import Observation
from bindprobe.reduction.task import Task


class _CapturedFiles(Instrument):
    """A shield shows the files in the project. A run in a private folder, as of each release, needs them there."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files

    def prepare(self, launch: Launch, scratch: Path) -> None:
        if any(map(Path(launch.cwd).is_relative_to, launch.writable)):
            for name, content in self._files.items():
                if not os.path.lexists(file := Path(launch.cwd, name)):
                    file.write_bytes(content)


class CaptureValues(Experiment):
    name = "capture"
    needs_python = True

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        return reason_not_to_capture(diagnosis.case, Observation(diagnosis.check, diagnosis.outcome))

    def run(self, diagnosis: Diagnosis) -> str:
        case = diagnosis.case = diagnosis.case.with_instruments(CaptureTried())
        seen = Observation(diagnosis.check, diagnosis.outcome)
        task = Task(case, seen, diagnosis.is_sandboxed, diagnosis.deadline)
        result = capture(task, case)
        if isinstance(result, str):
            return result
        diagnosis.slow_original = diagnosis.outcome
        captured = result.case.with_instruments(_CapturedFiles(result.files))
        diagnosis.case = task.contained(captured, result.files)
        diagnosis.outcome = diagnosis.reduced = replace(result.outcome, notes=(result.note, *result.outcome.notes))
        diagnosis.failures = [diagnosis.outcome]
        return result.note
