"""What `diagnose` was asked, and what its experiments have found so far."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from bindprobe import cases
from bindprobe.bisection.timeline import Timeline
from bindprobe.cases.places import explained_with_cells, with_cells
from bindprobe.checks import Check, Plain
from bindprobe.checks.diff import Diff
from bindprobe.checks.guard import Guard
from bindprobe.conflicts.loading import Loading
from bindprobe.diagnosis.concurrency.survey import Survey
from bindprobe.model.case import Case, Notebook
from bindprobe.model.outcome import Explanation, ExplanationKind, Outcome, RunCount, Verdict
from bindprobe.model.results import DiagnosisStep, LocalBuild
from bindprobe.reduction import reducer
from bindprobe.reduction.controls import Control
from bindprobe.reduction.observation import Observation, within
from bindprobe.reduction.project.bundle import Included
from bindprobe.reduction.project.ownership import Ownership
from bindprobe.reduction.reducer import Reduction
from bindprobe.running.containment import contained
from bindprobe.running.runner import Runner

AS_IT_IS = "as it is"
_KINDS = get_args(ExplanationKind)
_START_UP_SECONDS = 0.4
_RUNS_KEPT_BACK, _SHARE_KEPT_BACK = 8, 0.25


@dataclass(slots=True, kw_only=True)
class Diagnosis:
    case: Case
    package: str | None
    """The package to bisect: the one that the user named, or else the one that is to blame."""
    named_package: str | None = None
    jobs: int | None
    is_sandboxed: bool
    seconds: float
    deadline: float
    asked: Check | None = None
    """The check that the user named."""
    check: Check
    """The check under which the bug shows."""
    outcome: Outcome
    """Of the script as it was given."""
    is_bug: bool
    is_on_jvm: bool = False
    versions: dict[str, str]
    local_builds: list[LocalBuild] = field(default_factory=list)
    blamed_build: LocalBuild | None = None
    """The one of them in which the failure lies."""
    opened: frozenset[Path] = frozenset()
    """What the script opened, of the files that lie where the results go."""
    slow_original: Outcome | None = None
    """Of a slow program whose values were captured. `case` and `outcome` are then those of the captured call."""
    own: Ownership | None = None
    """The user's own modules and data that it opened."""
    reduction: Reduction | None = None
    included: tuple[Included, ...] = ()
    """The user's data that the short script and the reproducer give away."""
    has_written_reproducer: bool = False
    reduced: Outcome | None = None
    reduced_file: Path | None = None
    """Where the short script has been saved. It ran under the name of the original."""
    guarded: Outcome | None = None
    """What the guard found in the shortest script, where the bug shows without it too."""
    guard: Guard = field(default_factory=Guard)
    """The kind of guard that found it."""
    misuse_in_original: Outcome | None = None
    """The same, in the script as it was given."""
    passes: list[Observation] = field(default_factory=list)
    """The checks that the script passed before one showed the bug, the plain run first."""
    conflicts: list[Outcome] = field(default_factory=list)
    loading: Loading | None = None
    """What the doctor saw the script import and load."""
    timeline: Timeline | None = None
    other_timelines: list[Timeline] = field(default_factory=list)
    """Those of the other packages that were bisected."""
    steps: list[DiagnosisStep] = field(default_factory=list)
    failures: list[Outcome] = field(default_factory=list)
    """Each failed run of the script as it was given. They may differ, as those of a race do."""
    survey: Survey | None = None
    """The script's threads and forks, once an experiment has asked."""
    explanation: Explanation | None = None
    controls: list[Control] = field(default_factory=list)
    """The ways in which the script has been seen to pass. A short script must pass in them too."""
    other_packages: list[str] = field(default_factory=list)
    """Packages beside `package` that have a part in the bug, and are bisected too."""
    other_findings: list[Outcome] = field(default_factory=list)

    def run_again(self) -> Outcome:
        """One more run of the script as it was given, which counts towards its rate of failure.

        Of a script that raises in some runs and crashes in others, the crash is what gets reported.
        """
        outcome = Runner(within(self.case, self.check, self.seconds_left), self.check).fresh()
        if outcome.verdict is Verdict.HANG and self.outcome.verdict is not Verdict.HANG and outcome.cause != "blocked":
            return replace(outcome, verdict=Verdict.UNCHECKED)  # It was still at work, so it neither passed nor failed.
        if outcome.verdict.is_finding:
            self.failures.append(outcome)
        own = self.count()
        runs, failures = own.runs + bool(outcome.runs), own.failures + outcome.verdict.is_finding
        is_graver = outcome.verdict is Verdict.CRASH and self.outcome.verdict is Verdict.ERROR
        self.outcome = replace(outcome if is_graver else self.outcome, runs=runs, failures=failures)
        return outcome

    def count(self, change: str = AS_IT_IS) -> RunCount:
        """How often the script as it was given has failed."""
        return RunCount(change, self.outcome.runs or 0, self.outcome.failures or 0)

    def add_finding(self, other: Outcome) -> None:
        """It may have been seen with statements left out. Its lines are the user's, so the user's text is shown."""
        self.other_findings.append(replace(other, script=self.outcome.script or other.script))

    def is_open_to(self, kind: ExplanationKind) -> bool:
        """False if an explanation that takes precedence already holds."""
        return not self.explanation or _KINDS.index(kind) < _KINDS.index(self.explanation.kind)

    def explain(self, explanation: Explanation, control: Control | None = None) -> None:
        if self.is_open_to(explanation.kind):
            self.explanation = explanation
        if control:
            self.controls.append(control)

    @property
    def seconds_left(self) -> float:
        """For experiments. Some time is kept back for the reproducer, which matters more than any of them."""
        run = (self.outcome.seconds or 0) + _START_UP_SECONDS
        return self.deadline - time.monotonic() - min(_RUNS_KEPT_BACK * run, _SHARE_KEPT_BACK * self.seconds)

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() >= self.deadline

    @property
    def is_short_of_time(self) -> bool:
        """Whether one more run of the script would end past the deadline."""
        return time.monotonic() + (self.outcome.seconds or 0) >= self.deadline

    @property
    def case_name(self) -> str:
        """What an explanation calls the script as it was given."""
        if self.slow_original:
            return "the captured call"
        if self.case.given and cases.only_starts_code(self.case):  # Its script is bindprobe's own.
            return self.case.given.file.name if self.case.given.file else "the command"
        return self.case.script.name if self.case.script else "the command"

    def in_named_file(self, outcome: Outcome) -> tuple[str, Outcome]:
        """For a run of the script as it was given: a name that the user knows, and the outcome with its lines."""
        if self.slow_original or not cases.only_starts_code(self.case):
            return self.case_name, outcome
        given = cases.as_given(self.case, outcome)
        return Path(given.script.path).name if given.script else self.case_name, given

    @property
    def best(self) -> Outcome:
        """The short script's outcome if there is one, with what was learnt from the original."""
        own = self.outcome
        notes = tuple(dict.fromkeys([*(self.reduced or own).notes, *own.notes]))
        return replace(
            self.reduced or own,
            runs=own.runs,
            failures=own.failures,
            known_bug=own.known_bug,
            notes=notes,
            explanation=self._explanation_to_show(),
        )

    def _explanation_to_show(self) -> Explanation | None:
        found, notebook = self.explanation, self._notebook
        return explained_with_cells(found, notebook) if found and notebook else found

    def with_given_lines(self, words: str) -> str:
        """bindprobe's own words about the whole script, with a notebook's lines as those of its cells."""
        return with_cells(words, self._notebook) if self._notebook else words

    @property
    def _notebook(self) -> Notebook | None:
        """A captured call has lines of its own."""
        return self.case.given.notebook if self.case.given and not self.slow_original else None

    @property
    def check_for_releases(self) -> Check:
        """The guard if it found the cause, since a release that has stopped crashing may still use a freed block."""
        if self.guarded:
            return self.guard
        # A crash needs no other side, beside which a release that raises instead would only seem to differ.
        return Plain() if isinstance(self.check, Diff) and self.outcome.verdict is Verdict.CRASH else self.check

    def short_case(self) -> Case | None:
        """The short script, if there is one. It is contained, since nobody has read it."""
        if not (self.reduced and self.reduced.script):
            return None
        if self.reduction and self.reduction.bundle:
            return contained(self.reduction.bundle.case(), is_sandboxed=self.is_sandboxed, mentions="")
        return replace(reducer.prepared(self.case, is_sandboxed=self.is_sandboxed), text=self.reduced.script.text)
