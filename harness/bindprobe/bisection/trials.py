"""Trying a script on one release. Each environment has a folder and a home of its own, so that no state is shared."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from bindprobe import cases
from bindprobe.bisection.comparison import shows
from bindprobe.checks import Check
from bindprobe.checks.diff import Diff
from bindprobe.checks.printed_runs import Printing
from bindprobe.checks.twice import Twice
from bindprobe.environments import maven
from bindprobe.environments.python import interpreter
from bindprobe.environments.releases import Release
from bindprobe.identity.refusals import is_importing, is_refusal
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction.observation import CANNOT_START
from bindprobe.running.languages import PackageReleases, language_of
from bindprobe.running.runner import Runner, Side
from bindprobe.running.supervisor import unchecked
from bindprobe.running.workplace import Workplace

_LEAST_SECONDS, _SLACK = 8.0, 5
OUT_OF_TIME = "The time ran out before it was judged."


@dataclass(frozen=True, slots=True)
class ReleaseTrial:
    environment: Environment
    outcome: Outcome

    @property
    def is_cut_short(self) -> bool:
        return self.outcome.verdict is Verdict.UNCHECKED and self.outcome.message == OUT_OF_TIME


class Tester:
    """Close it after use. The very first run is always finished; after that, none goes on past `deadline`."""

    def __init__(self, case: Case, check: Check, deadline: float) -> None:
        self.case, self.check = case, check
        self.borrows_home = self.is_bug_known = False
        self._references: dict[tuple[Environment, str | None], tuple[Outcome, list[tuple[bytes, int | None]]]] = {}
        self._deadline, self._timeout = deadline, case.timeout
        self._places: dict[Environment, list[Workplace]] = defaultdict(list)
        self._runs: Counter[Environment] = Counter()

    def close(self) -> None:
        while self._places:
            for place in self._places.popitem()[1]:
                place.close()

    @property
    def has_run(self) -> bool:
        return bool(self._runs)

    def borrow_home(self, *, borrows: bool) -> None:
        """Start afresh, with homes that have links to the files of the real one, or else with empty ones."""
        self.close()
        self._runs, self.borrows_home = Counter(dict.fromkeys(self._runs, 0)), borrows

    def run_in(self, environment: Environment, tries: int) -> ReleaseTrial:
        """Until a run does not pass. A first run never clears a release, as the next may die on what it has left."""
        case = replace(self.case, environment=environment)
        if not self._runs[environment] and not isinstance(self.check, Twice) and not self.check.calls_a_function:
            tries = max(tries, 2)
        judged = 0
        for _ in range(tries):
            outcome = self._run_once(case, self._places[environment])
            judged += outcome.verdict is not Verdict.UNCHECKED
            if outcome.verdict is not Verdict.OK:
                break
        if cases.only_starts_code(case):  # Lines are compared, and those of the text that starts it are all alike.
            outcome = cases.as_given(case, outcome)
        rerun = self.check.command_line(replace(case, timeout=self._timeout))
        return ReleaseTrial(environment, replace(outcome, runs=judged, rerun=rerun))

    def may_fail_without(self, refusal: Outcome, bad: Environment, shows_bug: Callable[[Outcome], bool]) -> bool:
        """Whether the bad build may fail just as well without the statement that another build refuses."""
        assert refusal.script
        text = language_of(refusal.script.path).without_statement(refusal.script.text, refusal.line or 0)
        if not text:
            return False
        if cases.only_starts_code(self.case):  # Its lines are not those of the text that runs.
            return True
        places: list[Workplace] = []
        try:
            outcome = self._run_once(replace(self.case, environment=bad, text=text), places)
            return outcome.verdict is Verdict.UNCHECKED or shows_bug(outcome)
        finally:
            for place in places:
                place.close()

    def _run_once(self, case: Case, places: list[Workplace]) -> Outcome:
        if self._is_late():
            return unchecked(case, OUT_OF_TIME)
        try:
            interpreter(case.environment)
            maven.classpath(case.environment)
        except CannotCheck as error:
            return unchecked(case, str(error))
        seconds = self._deadline - time.monotonic()
        if self._runs and seconds <= 0:
            return unchecked(case, OUT_OF_TIME)
        is_limited = bool(self._runs) and seconds < case.timeout and not self.check.calls_a_function
        case = replace(case, deadline=self._deadline) if self._runs else case
        self._runs[case.environment] += 1
        outcome = self._judged(replace(case, timeout=seconds) if is_limited else case, places)
        # A run that was stopped early is no hang, and no evidence of anything else.
        is_stopped = is_limited and outcome.verdict is not Verdict.OK and self._is_late()
        is_stopped |= outcome.verdict is Verdict.UNCHECKED and time.monotonic() >= case.deadline
        return unchecked(case, OUT_OF_TIME) if is_stopped else outcome

    def _judged(self, case: Case, places: list[Workplace]) -> Outcome:
        if isinstance(self.check, Twice) or not case.script:  # One has workplaces of its own, and a command the shield.
            return Runner(case, self.check).fresh()
        sides = self.check.sides(case)
        places += [Workplace(borrows_home=self.borrows_home) for _ in sides[len(places) :]]
        if isinstance(self.check, Diff) and self.is_bug_known:
            # The script has been seen to agree with itself, so one rerun will do, and one run of the other side.
            target = Side(sides[0], partial(places[0].run, sides[0]), is_fresh=False)
            return self.check.judge([target, Side(sides[1], partial(self._reference_run, places[1], sides[1]))])
        return self.check.judge(
            [Side(side, partial(place.run, side)) for side, place in zip(sides, places, strict=True)]
        )

    def _reference_run(self, place: Workplace, side: Case) -> Outcome:
        (printing,) = (each for each in side.instruments if isinstance(each, Printing))
        key = side.environment, side.text
        if key not in self._references or self._references[key][0].verdict is not Verdict.OK:
            self._references[key] = place.run(side), printing.pieces
        outcome, printing.pieces = self._references[key]
        return outcome

    def _is_late(self) -> bool:
        return bool(self._runs) and time.monotonic() >= self._deadline


class ReleaseTester(Tester):
    def __init__(
        self, case: Case, check: Check, package: PackageReleases, *, builds_sources: bool, deadline: float
    ) -> None:
        super().__init__(case, check, deadline)
        self.package, self._builds_sources = package, builds_sources

    def run(self, release: Release, known: Outcome | None, tries: int) -> ReleaseTrial:
        """In one environment after another, until a result says something about `known`, the bug that is sought."""
        trials: dict[Environment, ReleaseTrial] = {}  # A build from source equals, and replaces, its try with wheels.
        for environment in chain(self.package.environments(release), self._from_source(trials)):
            trials[environment] = trial = self.run_in(environment, tries)
            if known:
                self.case = limited_by(self.case, known, trial.outcome)
            if trial.is_cut_short or _is_conclusive(trial.outcome, known):
                return trial
            if not _may_come_of_dependencies(trial.outcome) or self._is_late():
                break
        return min(
            trials.values(),
            key=lambda each: (each.outcome.verdict is Verdict.UNCHECKED, each.outcome.exception in CANNOT_START),
        )

    def _from_source(self, trials: dict[Environment, ReleaseTrial]) -> Iterator[Environment]:
        """The attempts that wheels alone did not allow. They come last, since a build can take minutes."""
        for trial in list(trials.values()):
            if self._builds_sources and trial.environment.wheels_only and trial.outcome.verdict is Verdict.UNCHECKED:
                yield replace(trial.environment, wheels_only=False)


def limited_by(case: Case, bug: Outcome, run: Outcome) -> Case:
    """Once a run has passed, a release that hangs is not worth the whole time limit, unless a hang is the bug."""
    if run.verdict is not Verdict.OK or bug.verdict not in (Verdict.CRASH, Verdict.ERROR):
        return case
    longest = max(run.seconds or case.timeout, bug.seconds or 0)
    return replace(case, timeout=min(case.timeout, _LEAST_SECONDS + _SLACK * longest))


def _may_come_of_dependencies(outcome: Outcome) -> bool:
    """Not if it is the script's own call that the release does not understand."""
    path = outcome.script.path if outcome.script else None
    is_in_script = bool(outcome.frames) and outcome.frames[0].file == path
    if is_in_script and outcome.exception in ("AttributeError", "TypeError") and not is_importing(outcome):
        return False
    return outcome.exception != "SyntaxError" and outcome.verdict is not Verdict.HANG


def _is_conclusive(outcome: Outcome, known: Outcome | None) -> bool:
    """An error that is not the bug may come from a dependency that is too new."""
    if outcome.verdict is Verdict.OK:
        return True
    if known:
        return shows(known, outcome) or is_refusal(known, outcome)
    return outcome.verdict not in (Verdict.ERROR, Verdict.UNCHECKED) and outcome.cause != "different-ending"
