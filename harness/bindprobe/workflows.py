"""`reduce`, `bisect`, `diagnose` and `oom` from a case to a result, for the command line and the API alike."""

from __future__ import annotations

import logging
import math
import re
import time
from dataclasses import replace
from pathlib import Path

from bindprobe import cases
from bindprobe.cases.places import is_users
from bindprobe.checks import Check
from bindprobe.diagnosis.hints import advise
from bindprobe.environments.python import interpreter
from bindprobe.files import check_writable, outputs
from bindprobe.model.budgets import require_valid_jobs, require_valid_time
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, DiskFull, UsageError
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.model.results import BisectResult, DiagnoseResult, OomResult, ReduceResult, Result
from bindprobe.reduction.observation import CANNOT_START, observe
from bindprobe.report import headlines, wording
from bindprobe.reproducers import manifest
from bindprobe.reproducers.workspace import moved, saved_as
from bindprobe.running.languages import language_of
from bindprobe.running.launching import script_of
from bindprobe.running.session import reusing_monitors
from bindprobe.running.shield import shielded
from bindprobe.running.supervisor import unchecked
from bindprobe.running.values.shown import shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bindprobe.bisection.bisector import BisectRequest
    from bindprobe.bisection.commits.bisector import CommitRequest
    from bindprobe.checks.oom import Oom
    from bindprobe.diagnosis.state import Diagnosis

log = logging.getLogger(__name__)

BUG_REPORT = "report.md"
_UNSAVED = "<short script>"
_CONTAINED = "It runs contained, with no network, and can write only in its working and temporary folders."


@reusing_monitors()
def reduce(
    case: Case,
    check: Check | None,
    file: Path,
    jobs: int | None = None,
    seconds: float = math.inf,
    *,
    is_sandboxed: bool = True,
) -> ReduceResult:
    from bindprobe.reduction import reducer, stages
    from bindprobe.reduction.destination import Destination
    from bindprobe.reduction.project.ownership import owned
    from bindprobe.running.opened import OpenRecorder

    check_writable(file / "repro.py" if file.is_dir() else file)
    require_valid_time(seconds)
    require_valid_jobs(jobs)
    case = cases.accepted(case)
    recorder = OpenRecorder(reducer.prepared(case, is_sandboxed=is_sandboxed))
    _refuse_to_overwrite(case, file)
    interpreter(case.environment)  # The time that it takes to build the environment is not counted.
    deadline = time.monotonic() + seconds
    seen = observe(recorder.watched, check)
    if not seen.is_bug or (is_sandboxed and _may_be_containment(seen.outcome)):
        raise UsageError(_nothing_to_reduce(case, seen.outcome, is_sandboxed=is_sandboxed))
    own = owned(case, recorder)
    assert case.script
    destination = Destination(file, own.files if own else (), case.script)
    log.info("Reducing %s", wording.observed(cases.as_given(case, seen.outcome)))
    try:
        reduction = stages.reduce_fully(
            case,
            seen,
            jobs,
            max(deadline - time.monotonic(), 0.001),
            destination.keep,
            is_sandboxed=is_sandboxed,
            own=own,
            max_embedded=destination.max_embedded,
        )
    except (KeyboardInterrupt, SystemExit, DiskFull):
        saved = f"The best so far is in {file}. No fresh process has confirmed it."
        log.warning(saved if destination.save_the_best() else "Nothing was written.")
        raise
    title = headlines.bug_title(replace(reduction.outcome, source=case.source))
    short, needs = destination.save(reduction, case, seen.check, title, is_sandboxed=is_sandboxed)
    assert short.script
    before, after = reduction.lines_before_and_after(case, seen.outcome)
    notes = [f"{file} has {wording.counted(after, 'line')}, from {before}. A fresh process has confirmed it.", *needs]
    notes += [*reduction.notes, *(f"It includes data from {each.name}: {each}." for each in reduction.data)]
    if not reduction.is_finished:
        notes.append("The time ran out, so it may shrink further.")
    outcome = replace(saved_as(reduction.outcome, short.script), rerun=seen.check.command_line(short))
    return ReduceResult(outcomes=[advise(outcome)], notes=notes, executions=reduction.executions)


def _may_be_containment(outcome: Outcome) -> bool:
    """Whether an error may come from the sandbox refusing something, and not from a bug."""
    is_denied = re.search(r"(?i)permission denied|not permitted|read-only|name resolution", outcome.message or "")
    return outcome.verdict is Verdict.ERROR and bool(is_denied or not outcome.exception)


def _nothing_to_reduce(case: Case, outcome: Outcome, *, is_sandboxed: bool) -> str:
    if outcome.verdict is Verdict.OK:
        passed = f"{case.source} passed {wording.counted(outcome.runs or 1, 'run')}, so there is nothing to reduce."
        doubt = "If it fails under `bindprobe run`, it may need what it is denied here."
        return f"{passed} {_CONTAINED} {doubt}" if is_sandboxed else passed
    problem = f"{case.source} ends with {outcome.exception or 'an error'}: {outcome.message or outcome.stderr}"
    if outcome.exception == "CompileError":
        return f"{case.source} does not compile, which is no bug to reduce:\n{outcome.message}"
    if outcome.exception in CANNOT_START:
        options = "--with or --python" if language_of(case.script).has_worker else "--maven, --classpath or --jdk"
        return f"{problem}. That is no bug to reduce; name what it needs with {options}."
    return f"{problem}. {_CONTAINED}"


def _refuse_to_overwrite(case: Case, *files: Path) -> None:
    for file in files:
        if case.script and case.script.exists() and file.exists() and file.samefile(case.script):
            raise UsageError(f"{file} is the script itself, which is never changed. Choose another place with -o.")
        if case.script and case.script.resolve().is_relative_to(file.resolve()):
            raise UsageError(f"{file} is a folder that holds the script. Choose another place with -o.")


@reusing_monitors()
def bisect(case: Case, check: Check, request: BisectRequest | CommitRequest) -> BisectResult:
    from bindprobe.bisection.bisector import BisectRequest, bisect_case
    from bindprobe.reduction.observation import able_to_run

    if not isinstance(request, BisectRequest):
        return _bisect_commits(case, check, request)
    case = cases.accepted(case)
    timeline = bisect_case(shielded(case), able_to_run(case, check) or check, request)
    outcomes = [cases.as_given(case, trial.outcome) for trial in timeline.trials.values()]
    return BisectResult(outcomes=outcomes, notes=timeline.conclusions(), bisection=timeline.summary())


def _bisect_commits(case: Case, check: Check, request: CommitRequest) -> BisectResult:
    from bindprobe.bisection.commits import bisector

    case = cases.accepted(case)
    history = bisector.bisect_commits(shielded(case), check, request)
    outcomes = [cases.as_given(case, outcome) for outcome in history.outcomes()]
    return BisectResult(outcomes=outcomes, notes=history.conclusions(), bisection=history.summary())


@reusing_monitors()
def diagnose(
    case: Case,
    check: Check | None,
    folder: Path,
    package: str | None,
    seconds: float,
    jobs: int | None = None,
    *,
    is_sandboxed: bool = True,
) -> Result:
    from bindprobe.diagnosis import reproducer_folder, values
    from bindprobe.diagnosis.command_reproducer import WriteCommandReproducer
    from bindprobe.diagnosis.diagnoser import diagnose_case
    from bindprobe.diagnosis.own_mistakes import own_mistake
    from bindprobe.report import bug_report, html

    check_writable(folder / BUG_REPORT)
    case = cases.accepted(case)
    reproducer = folder / reproducer_folder.FOLDER
    if case.script:
        script_of(case)
        _refuse_to_overwrite(
            case, folder / BUG_REPORT, folder / html.PAGE, reproducer / "repro.py", reproducer / case.script.name
        )
    watched = [
        folder / BUG_REPORT,
        folder / html.PAGE,
        *(reproducer.iterdir() if reproducer.is_dir() else [reproducer]),
    ]
    try:
        diagnosis = diagnose_case(
            shielded(case), check, package, seconds, jobs, is_sandboxed=is_sandboxed, watched=watched
        )
    except CannotCheck as error:
        return Result("diagnose", [unchecked(case, str(error))])
    title = bug_report.title(diagnosis)
    writer = reproducer_folder.WriteReproducer if case.script else WriteCommandReproducer
    writer(reproducer, title).attempt(diagnosis)
    _name_the_short_script(diagnosis)
    issue_text = bug_report.render(diagnosis, title)
    report = outputs.write_document(folder / BUG_REPORT, issue_text, in_use=diagnosis.opened)

    outcome = values.with_values(diagnosis, diagnosis.best)
    if guarded := diagnosis.guarded:
        outcome = replace(
            outcome, story=guarded.story, allocated_line=guarded.allocated_line, freed_line=guarded.freed_line
        )
    outcome = replace(cases.as_given(case, outcome), rerun=diagnosis.check.command_line(case))
    notes = [f"{step.name.capitalize()}, {step.state}: {step.result}" for step in wording.folded(diagnosis.steps)]
    if not diagnosis.has_written_reproducer and (reproducer / manifest.NAME).exists():
        notes.append(f"{reproducer} was there before this run, and is no part of this diagnosis.")
    bisection = diagnosis.timeline.summary() if diagnosis.timeline else None
    result = DiagnoseResult(
        outcomes=[advise(outcome, is_diagnosed=True)],
        notes=notes,
        steps=diagnosis.steps,
        bisection=bisection,
        other_findings=[advise(cases.as_given(case, other), is_diagnosed=True) for other in diagnosis.other_findings],
        local_builds=diagnosis.local_builds,
        other_bisections=[each.summary() for each in diagnosis.other_timelines],
        bug_report=issue_text,
        own_mistake=own_mistake(diagnosis),
    )
    html.write(result, folder, in_use=diagnosis.opened)
    log.info("The report is %s", report)
    return result


def _name_the_short_script(diagnosis: Diagnosis) -> None:
    """The reduced script ran under the original's path, to find the files beside it. Its lines need their own name."""
    if not (diagnosis.reduced and diagnosis.reduced.script):
        return
    file, old = diagnosis.reduced_file, diagnosis.reduced.script.path

    def renamed(outcome: Outcome) -> Outcome:
        if file:
            return saved_as(outcome, file)
        return replace(moved(outcome, lambda path: _UNSAVED if path == old else path), source=_UNSAVED)

    note = f"This is {_relation_to_the_original(diagnosis, diagnosis.reduced.script.text)} {diagnosis.case.source}"
    given = cases.as_given(diagnosis.case, diagnosis.slow_original or diagnosis.outcome)
    if given.script and given.line and given.script.path != old:
        note += f", which fails at {Path(given.script.path).name}:{given.line}."
    else:
        note += f", which fails at its {wording.line_in(given.line, given.cell)}." if given.line else "."
    innermost = next(filter(is_users, given.frames), None)
    if given.script and innermost and innermost.file and not innermost.file.startswith(given.script.path):
        note += f" The last line of yours to run was {Path(innermost.file).name}:{innermost.line}."
    skipped = diagnosis.case.given.notes if diagnosis.case.given else ()
    diagnosis.reduced = replace(renamed(diagnosis.reduced), notes=(note, *diagnosis.reduced.notes, *skipped))
    diagnosis.guarded = diagnosis.guarded and renamed(diagnosis.guarded)


def _relation_to_the_original(diagnosis: Diagnosis, text: str) -> str:
    original, reduction = diagnosis.outcome, diagnosis.reduction
    if reduction and not diagnosis.slow_original:  # A captured call is only a part of its program.
        if original.script and original.script.text.split() == text.split():
            return "all of"
        before, after = reduction.lines_before_and_after(diagnosis.case, original)
        if after >= before:
            return "a script made from"
    return "the short script, reduced from"


def oom(case: Case, check: Oom, folder: Path | None = None) -> OomResult:
    """With a `folder`, each finding is saved in it as a reproducer. Raises UsageError."""
    if folder:
        check_writable(folder / "finding")
    case = cases.accepted(case)
    result = check.examine(shown(case))
    if folder:
        for outcome in result.outcomes:
            if outcome.failed_allocation and outcome.verdict.is_finding:
                _save_finding(outcome, case, check, folder)
    return replace(result, outcomes=[advise(cases.as_given(case, outcome)) for outcome in result.outcomes])


def _save_finding(outcome: Outcome, case: Case, check: Oom, folder: Path) -> None:
    from bindprobe.checks.oom.naming import Choice
    from bindprobe.reproducers import packing, writing

    assert outcome.failed_allocation
    case, check = check.narrowed_to(outcome, case)
    title, text = headlines.bug_title(outcome), cases.entry_text(case)
    place = folder / f"{writing.folder_name(title)}-{Choice.parse(outcome.failed_allocation.at).key:012x}"
    heading = {"title": title, **check.manifest_keys(), **writing.gate_keys(outcome)}
    files = {
        manifest.Recipe().script: text,
        manifest.NAME: writing.manifest_text(heading, [writing.expectation(outcome, case)]),
    }
    left_out = packing.pack(place, files, case, text, ())
    log.info("Saved %s%s", place, f", without {', '.join(left_out)}, which it names" if left_out else "")
