"""Change the release of one package. Where the result changes, the bug came in or was fixed."""

import os
import time
from dataclasses import replace
from pathlib import Path

from bindprobe import cases
from bindprobe.bisection.bisector import BisectRequest, bisect_case
from bindprobe.bisection.timeline import Timeline
from bindprobe.bisection.trials import limited_by
from bindprobe.checks import Plain
from bindprobe.checks.diff import Diff
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.environments import maven
from bindprobe.environments.git import Repository
from bindprobe.environments.projects import BUILD_FILES
from bindprobe.environments.requirements import name_of
from bindprobe.model.case import Case, as_argument
from bindprobe.model.errors import BindprobeError
from bindprobe.model.outcome import RunCount, Verdict
from bindprobe.model.results import LocalBuild
from bindprobe.reduction.controls import Control, moving_to
from bindprobe.running.languages import language_of
from bindprobe.running.runner import runs_to_rule_out

_SHARE_OF_THE_TIME = 0.5
_SECONDS_AFTER_A_FIX = 20.0
_MAX_GUESSES = 3


class BisectReleases(Experiment):
    name = "bisect"
    needs_jvm_source = True

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        if any(_packages(diagnosis)):
            return None
        if diagnosis.is_on_jvm:
            return "No artifact is to blame. Name one with --maven, and with --package GROUP:ARTIFACT."
        if build := diagnosis.blamed_build or next(iter(diagnosis.local_builds), None):
            return f"{build} It is not one of the index's releases. {_how_to_bisect(diagnosis, build)}"
        return "No installed package is to blame. Name one with --package."

    def run(self, diagnosis: Diagnosis) -> str:
        deadline = time.monotonic() + diagnosis.seconds_left * _SHARE_OF_THE_TIME
        involved, guesses = _packages(diagnosis)
        timelines: list[Timeline] = []
        errors: list[BindprobeError] = []
        for number, package in enumerate([*involved, *guesses]):
            seconds = deadline - time.monotonic()
            if package in guesses and any(each.good for each in timelines):
                break
            if number and seconds <= 0:
                errors.append(BindprobeError(f"There was no time for {package}."))
                continue
            seconds, case = max(seconds / max(len(involved) - number, 1), 0.001), diagnosis.case
            if fix := next((each.trials[each.first_fixed] for each in timelines if each.first_fixed), None):
                seconds, case = min(seconds, _SECONDS_AFTER_A_FIX), limited_by(case, diagnosis.outcome, fix.outcome)
            try:
                timelines.append(_bisect(diagnosis, case, package, seconds))
            except BindprobeError as error:
                errors.append(error)
        if not timelines:
            raise errors[0]
        if not diagnosis.named_package:
            timelines.sort(key=lambda each: (not each.first_fixed, not each.good))
        diagnosis.timeline, *diagnosis.other_timelines = timelines
        diagnosis.package = timelines[0].package
        _add_control(diagnosis, timelines[0])
        return " ".join([*(" ".join(each.conclusions(in_brief=True)) for each in timelines), *map(str, errors)])


def _how_to_bisect(diagnosis: Diagnosis, build: LocalBuild) -> str:
    if not build.commit:
        return f"To bisect those all the same, add --package {build.package}."
    folder = Path(build.path)
    options = ["--repo", as_argument(os.path.relpath(folder)), "--from", Repository.around(folder).earlier_revision()]
    if not any((folder / name).exists() for name in BUILD_FILES):
        options += ["--build", "make"]
    line = diagnosis.case.command_line("bisect", [*diagnosis.check_for_releases.flags, *options])
    return f"To find the commit, run this, with a good one as --from: {line}"


def _packages(diagnosis: Diagnosis) -> tuple[list[str], list[str]]:
    """A local build is none of its package's releases, so those are tried only if the user names it."""
    local = {name_of(each.package) for each in diagnosis.local_builds} - {name_of(diagnosis.named_package or "")}
    involved, guesses = ([name for name in names if name not in local] for names in _candidates(diagnosis))
    return involved, guesses


def _candidates(diagnosis: Diagnosis) -> tuple[list[str], list[str]]:
    """Those that have a part in the bug or, with none, those to try in turn until a release makes a difference."""
    check, case = diagnosis.asked, diagnosis.case
    against = check.against if isinstance(check, Diff) else ()
    if against and not diagnosis.named_package:
        return [], list(map(_name, against))[:_MAX_GUESSES]
    involved = [diagnosis.named_package, *diagnosis.other_packages, diagnosis.package]
    if any(involved) and (diagnosis.named_package or not _is_blame_in_doubt(diagnosis)):
        return list(dict.fromkeys(map(_name, filter(None, involved)))), []
    suspects = language_of(case.script).packages_used(case, diagnosis.outcome).suspects
    return [], list(dict.fromkeys(map(_name, filter(None, [*suspects, *involved]))))[:_MAX_GUESSES]


def _name(package: str) -> str:
    return maven.package_of(package) or name_of(package)


def _is_blame_in_doubt(diagnosis: Diagnosis) -> bool:
    """Whether the stacks show only who met damaged memory, or who allocated it."""
    seen = diagnosis.guarded or diagnosis.outcome
    if seen.story:
        return seen.verdict is Verdict.CRASH and not seen.story[-1].frames
    return seen.cause == "heap-corruption" and not diagnosis.other_packages


def _bisect(diagnosis: Diagnosis, case: Case, package: str, seconds: float) -> Timeline:
    """Where the same check has been run often enough, its rate of failure need not be measured again."""
    own, check = diagnosis.count(), diagnosis.check_for_releases
    request = BisectRequest(package, seconds=seconds, saves_installs=True)
    if not diagnosis.guarded:
        tries = runs_to_rule_out(own.failures, own.runs) if own.failures >= 3 else None
        known = [replace(diagnosis.outcome, explanation=diagnosis.explanation), *diagnosis.failures]
        if cases.only_starts_code(case):  # Its trials have the lines of the user's own file.
            known = [cases.as_given(case, each) for each in known]
        request = replace(request, tries=tries, known=tuple(known))
    return bisect_case(case, check, request)


def _add_control(diagnosis: Diagnosis, timeline: Timeline) -> None:
    if not (version := timeline.good):
        return
    trial = timeline.trials[version]
    change = f"on {timeline.package} {version}"
    raises = trial.outcome.exception if trial.outcome.verdict is Verdict.ERROR else None
    check = Plain() if isinstance(diagnosis.check_for_releases, Plain) else None
    diagnosis.controls.append(Control(change, moving_to(trial.environment), check, raises=raises))
    if (explanation := diagnosis.explanation) and explanation.kind == "panic":
        counts = (*explanation.experiments, RunCount(change, trial.outcome.runs or 1, 0))
        instead = f"raises {raises} instead" if raises else "does not panic"
        text = f"{explanation.text} {timeline.package} {version} {instead}."
        diagnosis.explanation = replace(explanation, text=text, experiments=counts)
