"""What each command gives back: its outcomes, the figures that it adds, and the exit code that follows.

Like those of outcome.py, these records are the JSON contract. A new field needs a default, so that the results which
earlier releases saved still open.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from bindprobe.model.outcome import Outcome, Verdict

SCHEMA = 1

Status = Literal["passed", "failed", "unchecked"]
ReleaseState = Literal["bad", "good", "skipped", "untested"]


def status(outcome: Outcome) -> Status:
    """How an outcome counts towards the exit code. A crash passes if a reproducer expected it, or `fuzz` knew of it."""
    if outcome.verdict is Verdict.UNCHECKED:
        return "unchecked"
    if outcome.expectation:
        return "passed" if outcome.expectation.holds else "failed"
    is_accepted = outcome.known_bug and outcome.known_bug.is_accepted and not outcome.log_format
    return "passed" if outcome.verdict is Verdict.OK or is_accepted else "failed"


@dataclass(frozen=True)
class Result:
    """The result of a command that gives only outcomes, such as `run`, and the base of the others."""

    command: str
    outcomes: Sequence[Outcome] = ()
    notes: Sequence[str] | None = None
    """Remarks on the whole command, as opposed to one outcome. None leaves the field out of the JSON."""

    @property
    def counts(self) -> Counter[Status]:
        return Counter(map(status, self.outcomes))

    @property
    def exit_code(self) -> int:
        if self.counts["failed"]:
            return 1
        return 3 if self.counts["unchecked"] else 0

    def added_fields(self) -> dict[str, Any]:
        """What the JSON has beside `schema`, `command` and `outcomes`, as plain data."""
        fields = asdict(replace(self, outcomes=()))
        del fields["command"], fields["outcomes"]
        if self.notes is None:
            del fields["notes"]
        bisection = fields.pop("bisection", None) or {}  # Its fields are at the top level.
        return bisection | fields

    def to_json(self) -> str:
        """The standard library is several times slower at unpacking records and at indenting.

        It still does the encoding, since it can write the half of a surrogate pair that an odd path may hold.
        """
        import msgspec

        common = {"schema": SCHEMA, "command": self.command, "outcomes": msgspec.to_builtins(list(self.outcomes))}
        document = common | self.added_fields()
        try:
            return msgspec.json.format(json.dumps(document), indent=2)
        except msgspec.DecodeError:  # It takes no such half, and no NaN.
            return json.dumps(document, indent=2)


@dataclass(frozen=True, kw_only=True)
class ReduceResult(Result):
    command: str = "reduce"
    executions: int
    """How many candidates were run."""

    @property
    def exit_code(self) -> int:
        """It starts from a failure, and raises if it cannot do its job."""
        return 0


@dataclass(frozen=True, kw_only=True)
class TriageResult(Result):
    command: str = "triage"
    unrecognised: Sequence[str] = ()
    """The files that gave no outcome: neither a crash nor a sign of one was recognised in them."""


@dataclass(frozen=True)
class AllocationCounts:
    """The call stacks at which libraries allocate. Each was failed in a fork, or only in a fresh process, or not."""

    stacks: int = 0
    forked: int = 0
    rerun: int = 0
    untried: int = 0


@dataclass(frozen=True, kw_only=True)
class OomResult(Result):
    """It has one outcome for each distinct failure or, with none, one for the whole case."""

    command: str = "oom"
    allocations: AllocationCounts


@dataclass(frozen=True)
class BisectedRelease:
    version: str
    state: ReleaseState
    date: str | None = None
    reason: str | None = None
    """Why it was skipped or, for a good release, the exception that it raises instead."""
    yanked: bool = False
    yank_reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Bisection:
    """Where a bug came and went among the releases of a package. Releases are named by version, the oldest first."""

    package: str
    first_bad: str
    first_fixed: str | None
    first_fixed_not_yanked: str | None = None
    yanked: list[str] = field(default_factory=list)
    skipped: list[str]
    last_good: str | None
    last_bad: str
    in_doubt: list[str]
    """The releases between a good one and a bad one that could not be judged, or were not tried."""
    releases: list[BisectedRelease]
    repository: str | None = None
    """The checkout, if its commits were searched. Their full hashes then stand in the place of versions."""


@dataclass(frozen=True, kw_only=True)
class BisectResult(Result):
    command: str = "bisect"
    bisection: Bisection

    @property
    def exit_code(self) -> int:
        """It starts from a failure, and raises if it cannot do its job."""
        return 0


@dataclass(frozen=True)
class DiagnosisStep:
    name: str
    state: Literal["done", "skipped", "failed"]
    result: str
    seconds: float | None = None


@dataclass(frozen=True)
class LocalBuild:
    """A package that was built from a folder on this machine."""

    package: str
    version: str | None
    path: str
    kind: Literal["editable", "in-place", "installed"]
    commit: str | None = None
    """What the folder has checked out now, if it is under git."""
    dirty: bool | None = None
    """Whether a tracked file differs from that commit."""

    def __str__(self) -> str:
        kinds = {
            "editable": "an editable install",
            "in-place": "built in place",
            "installed": "installed from a folder",
        }
        text = " ".join(filter(None, [self.package, self.version, "is", kinds[self.kind]]))
        if not self.commit:
            return f"{text}, with no git commit."
        state = "dirty, with uncommitted changes" if self.dirty else "clean"
        return f"{text}. Its checkout is at commit {self.commit}, and is {state}."


@dataclass(frozen=True, kw_only=True)
class DiagnoseResult(Result):
    command: str = "diagnose"
    steps: list[DiagnosisStep]
    bisection: Bisection | None = None
    other_bisections: list[Bisection] = field(default_factory=list)
    """Those of the other packages that have a part in the bug."""
    other_findings: list[Outcome] = field(default_factory=list)
    """Further, different bugs in the same case."""
    local_builds: list[LocalBuild] = field(default_factory=list)
    bug_report: str | None = None
    """The Markdown to paste into an issue, as in report.md."""
    own_mistake: str | None = None
    """What says so, if the failure looks like a mistake in the user's code and not a library's bug."""


@dataclass(frozen=True, kw_only=True)
class FuzzResult(Result):
    """It has one outcome for each distinct finding. Those that the corpus held before have a `known_bug`."""

    command: str = "fuzz"
    executions: int
    """Scripts run, shrinking included."""
    seconds: float
    seed: int
    programs: int
    unchecked: int
    """How many of the `programs` could not be judged."""
    unconfirmed: int
    """Failures in a fork that a fresh process did not show."""
    module: str | None = None
    suite: str | None = None
    """What was searched: one of the two."""
    environment: str | None = None
    release: str | None = None
    """The distribution that holds the module, such as `numpy 2.0.2`."""
    target: str | None = None
    """The library that the optimizers suite was pointed at."""


@dataclass(frozen=True)
class ApiReach:
    """How many of a module's functions and members are known, were called, and returned from a call."""

    total: int
    called: int
    returned: int


@dataclass(frozen=True)
class BlockCoverage:
    """How many basic blocks a library's own native code has, and how many of them a search reached."""

    blocks: int
    reached: int


@dataclass(frozen=True)
class LeastReached:
    """A public function or member that a search did not get far into."""

    name: str
    state: Literal["not called", "never returned", "returned"]
    coverage: BlockCoverage | None = None
    """Of its C function and those that it calls, if it has one of its own."""


@dataclass(frozen=True)
class FuzzProgress:
    """The totals at one moment of a search. `total`, `called` and `returned` are as in ApiReach."""

    seconds: float
    calls: int
    findings: int
    total: int
    called: int
    returned: int
    blocks: int | None = None
    """How many have been reached, if the search has coverage."""


@dataclass(frozen=True)
class SkippedName:
    """A public name that the fuzzer did not call."""

    name: str
    reason: str


@dataclass(frozen=True)
class FuzzSources:
    """How much a search had to start from."""

    tests: int = 0
    test_programs: int = 0
    docstrings: int = 0
    samples: int = 0


@dataclass(frozen=True, kw_only=True)
class ModuleFuzzResult(FuzzResult):
    calls: int
    guarded: int
    """How many of the `programs` ran on the guard allocator."""
    waiting: int
    """Crashes that there was no time to examine."""
    api: ApiReach
    history: list[FuzzProgress]
    skipped: list[SkippedName] = field(default_factory=list)
    coverage: BlockCoverage | None = None
    least_reached: list[LeastReached] = field(default_factory=list)
    sources: FuzzSources = FuzzSources()
    screened: int = 0
    """How many programs were tried for leaks."""
    inputs: int = 0
    """How many strings and containers were tried in the programs that run with many."""
    inputs_per_second: int | None = None
    """In the batches that did only that, off the guard, with their forks and deaths. None without such a batch."""
    pool: int = 0
    """How many programs are kept to be mutated."""


@dataclass(frozen=True)
class CachedEnvironment:
    label: str
    path: str
    bytes: int
    last_used: str
    """In ISO 8601."""


@dataclass(frozen=True, kw_only=True)
class EnvsResult(Result):
    command: str = "envs"
    environments: list[CachedEnvironment]
    removed: list[str]
    other_bytes: int = 0
    """What else the cache holds."""


@dataclass(frozen=True, kw_only=True)
class MergedResult(Result):
    """What `report` makes of several results. Its outcomes are those of its parts, in their order."""

    command: str = "report"
    parts: Sequence[Result]

    def added_fields(self) -> dict[str, Any]:
        """A part has the number of its outcomes in their place, so that none is written twice."""
        parts = [{"command": it.command, "outcomes": len(it.outcomes)} | it.added_fields() for it in self.parts]
        return {"notes": list(self.notes or ()), "parts": parts}
