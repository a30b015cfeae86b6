"""One thing that `diagnose` tries. To add one, write a file in `experiments/`, and list it in `diagnoser.py`."""

from __future__ import annotations

import logging
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

from bindprobe.diagnosis.state import Diagnosis
from bindprobe.model.errors import BindprobeError, UsageError
from bindprobe.model.outcome import ExplanationKind
from bindprobe.model.results import DiagnosisStep

log = logging.getLogger(__name__)


class Experiment(ABC):
    name: ClassVar[str]
    """As the report lists it."""
    explains: ClassVar[ExplanationKind | None] = None
    """The explanation that it tests, if that is all that it does. It is left out once a prior one holds."""
    needs_bug: ClassVar[bool] = True
    """False if it applies to a script that has shown no bug."""
    needs_time: ClassVar[bool] = True
    """False if it must be tried even after the time has run out."""
    needs_python: ClassVar[bool] = False
    """True if it has no counterpart on the JVM."""
    needs_jvm_source: ClassVar[bool] = False
    """True if on the JVM it applies only to a source file, and not to a command."""
    is_listed_when_skipped: ClassVar[bool] = True
    names_lines: ClassVar[bool] = False
    """True if its result may name lines of the whole script, as that of any experiment that `explains` may."""

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        """Why it does not apply to this bug, as a sentence for the report. None if it does."""
        return None

    @abstractmethod
    def run(self, diagnosis: Diagnosis) -> str:
        """Change one thing, run the case, and say in a few words what the result means.

        What later experiments or the report need goes into `diagnosis`. A UsageError marks the experiment as skipped,
        and any other BindprobeError as failed.
        """

    def attempt(self, diagnosis: Diagnosis) -> None:
        """Run it if it applies, and add a step that says how it went. A failure does not stop later experiments."""
        start = time.monotonic()
        step = replace(self._step(diagnosis), seconds=round(time.monotonic() - start, 1))
        is_news = self.is_listed_when_skipped and all(each.name != self.name for each in diagnosis.steps)
        if step.state != "skipped" or is_news:
            diagnosis.steps.append(step)

    def _step(self, diagnosis: Diagnosis) -> DiagnosisStep:
        if self.needs_bug and not diagnosis.is_bug:
            return DiagnosisStep(self.name, "skipped", "The script shows no bug to work on.")
        if self.needs_python and diagnosis.is_on_jvm:
            return DiagnosisStep(self.name, "skipped", "Not available on the JVM.")
        if self.needs_jvm_source and diagnosis.is_on_jvm and not diagnosis.case.script:
            return DiagnosisStep(self.name, "skipped", "A command chooses its own code and jars. Use a source file.")
        if self.needs_time and diagnosis.seconds_left <= 0:
            return DiagnosisStep(self.name, "skipped", "The time had run out.")
        if self.explains and diagnosis.explanation and not diagnosis.is_open_to(self.explains):
            return DiagnosisStep(self.name, "skipped", f"The cause is known: {diagnosis.explanation.kind}.")
        if reason := self.reason_to_skip(diagnosis):
            return DiagnosisStep(self.name, "skipped", reason)
        log.info("Step: %s", self.name)
        try:
            result = self.run(diagnosis)
            names_lines = self.names_lines or self.explains not in (None, "input")
            return DiagnosisStep(self.name, "done", diagnosis.with_given_lines(result) if names_lines else result)
        except UsageError as error:
            return DiagnosisStep(self.name, "skipped", str(error))
        except (BindprobeError, OSError) as error:
            return DiagnosisStep(self.name, "failed", str(error))
