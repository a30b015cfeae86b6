"""Building a commit, running the case on it, and saying whether it has the bug."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TypeVar

from bindprobe.bisection.comparison import MAY_BE_HIDDEN, may_hide, reason_of, shows
from bindprobe.bisection.rate import measured
from bindprobe.bisection.trials import ReleaseTrial, Tester, limited_by
from bindprobe.checks import Check
from bindprobe.environments.commits import CommitBuilder
from bindprobe.identity.refusals import is_at_the_same_line, is_refusal
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.model.results import ReleaseState
from bindprobe.running.supervisor import unchecked

log = logging.getLogger(__name__)

T = TypeVar("T")


class Judge:
    """Call `run` until a commit shows a bug, then `look_for` that one, and from then on `state`."""

    def __init__(self, case: Case, check: Check, builder: CommitBuilder, deadline: float) -> None:
        self._case, self._check, self._builder, self._deadline = case, check, builder, deadline
        self.trials: dict[str, ReleaseTrial] = {}
        self.unbuilt: set[str] = set()
        self.is_finished = True
        self._anchor: str | None = None
        self._tries = 1
        self._is_needed: dict[int | None, bool] = {}

    @property
    def bug(self) -> Outcome:
        assert self._anchor
        return self.trials[self._anchor].outcome

    def has_time(self) -> bool:
        if self.trials and time.monotonic() >= self._deadline:
            self.is_finished = False
        return self.is_finished

    def run(self, commit: str, tries: int) -> Outcome | None:
        """Until a run does not pass, or `tries` have. None if the time ran out first."""
        known = self.trials.get(commit)
        if known and (known.outcome.verdict is not Verdict.OK or (known.outcome.runs or 0) >= tries):
            return known.outcome
        if not self.has_time():
            return None
        try:
            environment = self._builder.environment(commit)
        except CannotCheck as error:
            self.unbuilt.add(commit)
            trial = ReleaseTrial(self._case.environment, replace(unchecked(self._case, str(error)), rerun=None))
        else:
            trial = self._testing(lambda tester: tester.run_in(environment, tries))
        if trial.is_cut_short:
            self.is_finished = False
            return None
        self.trials[commit] = replace(trial, outcome=replace(trial.outcome, environment=f"commit {commit[:12]}"))
        if self._anchor:
            self._case = limited_by(self._case, self.bug, trial.outcome)
        log.info("%s: %s", commit[:12], self._words(commit))
        return self.trials[commit].outcome

    def _testing(self, work: Callable[[Tester], T]) -> T:
        with closing(Tester(self._case, self._check, self._deadline)) as tester:
            tester.is_bug_known = self._anchor is not None
            return work(tester)

    def look_for(self, commit: str, tries: int | None) -> None:
        """Take this commit's failure for the bug. Without `tries`, measure how many runs rule it out."""
        self._anchor, self._tries = commit, tries or 1
        if tries is None and self.bug.difference is None:  # A difference has been seen to repeat.
            self.trials[commit], self._tries = self._testing(
                lambda tester: measured(tester, self.trials[commit], lambda each: shows(self.bug, each), self.has_time)
            )

    def state(self, commit: str, *, may_run: bool = True) -> ReleaseState:
        if may_run:
            self.run(commit, self._tries)
        if commit not in self.trials:
            return "untested"
        outcome = self.trials[commit].outcome
        if commit == self._anchor or shows(self.bug, outcome):
            return "bad"
        if outcome.verdict is Verdict.OK:
            if may_hide(self.bug, outcome):
                return "skipped"
            return "good" if (outcome.runs or 0) >= self._tries else "untested"
        return "good" if is_refusal(self.bug, outcome) and self._refuses_the_bug(outcome) else "skipped"

    def _refuses_the_bug(self, refusal: Outcome) -> bool:
        """An exception from an earlier statement counts only if the bad commit needs that statement to fail."""
        if is_at_the_same_line(self.bug, refusal):
            return True
        if refusal.line not in self._is_needed:
            assert self._anchor
            bad, shows_bug = self.trials[self._anchor].environment, partial(shows, self.bug)
            is_unrelated = self._testing(lambda tester: tester.may_fail_without(refusal, bad, shows_bug))
            self._is_needed[refusal.line] = not is_unrelated
        return self._is_needed[refusal.line]

    def reason(self, commit: str) -> str | None:
        """Why it was skipped or, for a good commit, the exception that it raises instead."""
        state = self.state(commit, may_run=False)
        if state == "skipped" and self.trials[commit].outcome.verdict is Verdict.OK:
            return MAY_BE_HIDDEN
        if state == "skipped":
            return self._words(commit)
        return self.trials[commit].outcome.exception if state == "good" else None

    def _words(self, commit: str) -> str:
        outcome = self.trials[commit].outcome
        return (outcome.message or "").partition("\n")[0].rstrip(":") if commit in self.unbuilt else reason_of(outcome)
