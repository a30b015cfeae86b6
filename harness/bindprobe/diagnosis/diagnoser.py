"""All that an expert would try on a failing script, in order."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from bindprobe.cases.tests import runs_tests
from bindprobe.checks import Check
from bindprobe.diagnosis import first_runs, jvm_command
from bindprobe.diagnosis.experiments.capture import CaptureValues
from bindprobe.diagnosis.experiments.doctor import LookForConflicts
from bindprobe.diagnosis.experiments.flake_rate import MeasureFlakeRate
from bindprobe.diagnosis.experiments.fork import AvoidFork
from bindprobe.diagnosis.experiments.guard import GuardShortScript, RunOnGuard
from bindprobe.diagnosis.experiments.input import VaryInput
from bindprobe.diagnosis.experiments.known_bugs import MatchKnownBugs
from bindprobe.diagnosis.experiments.leak import MeasureEmptyFunction
from bindprobe.diagnosis.experiments.library_clash import ReorderImports
from bindprobe.diagnosis.experiments.other_bugs import LookForOtherBugs
from bindprobe.diagnosis.experiments.panic import LocatePanic
from bindprobe.diagnosis.experiments.race import TakeTurns
from bindprobe.diagnosis.experiments.reduce import ReduceScript
from bindprobe.diagnosis.experiments.regression import TryOtherRelease
from bindprobe.diagnosis.experiments.releases import BisectReleases
from bindprobe.diagnosis.experiments.sanitizer import ReadSanitizer
from bindprobe.diagnosis.experiments.shutdown import SkipShutdown
from bindprobe.diagnosis.experiments.stale_state import RunInCleanFolder
from bindprobe.diagnosis.experiments.uninit import FillNewMemory
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.environments.python import interpreter
from bindprobe.files.usage import OpenWatch
from bindprobe.model.budgets import require_valid_jobs, require_valid_time
from bindprobe.model.case import Case
from bindprobe.model.outcome import Verdict
from bindprobe.reduction.observation import observe
from bindprobe.reduction.project.ownership import owned
from bindprobe.running.early_end import EndAtDeadlock
from bindprobe.running.jvm.language import Java
from bindprobe.running.languages import PackagesUsed, language_of
from bindprobe.running.opened import OpenRecorder
from bindprobe.running.python import local_builds

log = logging.getLogger(__name__)

# Causes are sought in the order of their precedence. The reducer comes after them and the bisection, since a short
# script must pass wherever they have seen the original pass.
EXPERIMENTS = (
    CaptureValues(),
    MeasureFlakeRate(),
    LookForConflicts(),
    MatchKnownBugs(),
    AvoidFork(),
    SkipShutdown(),
    ReorderImports(),
    RunInCleanFolder(),
    ReadSanitizer(),
    TakeTurns(),
    RunOnGuard(),
    FillNewMemory(),
    LocatePanic(),
    MeasureEmptyFunction(),
    TryOtherRelease(),
    BisectReleases(),
    ReduceScript(),
    GuardShortScript(),
    VaryInput(),
    LookForOtherBugs(),
)


def diagnose_case(
    case: Case,
    check: Check | None,
    package: str | None,
    seconds: float,
    jobs: int | None,
    *,
    is_sandboxed: bool,
    watched: Iterable[Path] = (),
) -> Diagnosis:
    """Raises CannotCheck if the script cannot be run at all."""
    require_valid_time(seconds)
    require_valid_jobs(jobs)
    log.info("Running the script")
    interpreter(case.environment)  # The time that it takes to build the environment is not counted.
    deadline = time.monotonic() + seconds
    case = case.with_instruments(EndAtDeadlock())
    recorder = OpenRecorder(case)
    with closing(OpenWatch(watched)) as watch:
        seen = observe(recorder.watched, check, seconds)
        opened = watch.opened()
    language = language_of(case.script)
    is_jvm_command = not case.script and jvm_command.starts_jvm(seen.outcome, recorder.read)
    if is_jvm_command:
        used = PackagesUsed(jvm_command.versions(seen.outcome, recorder.read))
    else:
        used = language.packages_used(case, seen.outcome)
    local = local_builds.find(case, seen.outcome, recorder.read, used.to_blame)
    diagnosis = Diagnosis(
        case=replace(case, deadline=deadline),
        package=package or (local.to_blame.package if local.to_blame else used.to_blame),
        named_package=package,
        jobs=jobs,
        is_sandboxed=is_sandboxed,
        seconds=seconds,
        deadline=deadline,
        check=seen.check,
        outcome=seen.outcome,
        is_bug=seen.is_bug,
        is_on_jvm=is_jvm_command or isinstance(language, Java),
        versions=used.versions | {each.package: each.version for each in local.used if each.version},
        local_builds=local.used,
        blamed_build=local.to_blame,
        opened=opened,
        own=owned(case, recorder) if seen.is_bug else None,
        failures=[seen.outcome] if seen.is_bug else [],
        asked=check,
        passes=[each for each in seen.others if each.outcome.verdict is Verdict.OK],
        steps=first_runs.steps_of(seen),
    )
    if seen.outcome.verdict is Verdict.OK:
        limits = first_runs.limits_of_a_pass(
            seen, was_asked=check is not None, is_on_jvm=diagnosis.is_on_jvm, is_of_tests=runs_tests(case)
        )
        diagnosis.outcome = replace(seen.outcome, notes=(*limits, *seen.outcome.notes))
    for experiment in EXPERIMENTS:
        experiment.attempt(diagnosis)
    if is_jvm_command and seen.is_bug:
        hint = jvm_command.way_to_a_source_file(diagnosis.outcome, recorder.read)
        diagnosis.outcome = replace(diagnosis.outcome, hints=(hint, *diagnosis.outcome.hints))
    diagnosis.case = replace(diagnosis.case, deadline=case.deadline)  # The reproducer's runs are always finished.
    return diagnosis
