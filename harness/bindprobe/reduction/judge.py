"""Whether a candidate still has the same bug, asked in the quickest way that the bug allows."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool

from bindprobe.checks import Check
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction.controls import Control
from bindprobe.reduction.failure import Failure
from bindprobe.reduction.rate import Rate
from bindprobe.reduction.trials import Trials
from bindprobe.running.runner import MAX_TRIES, Runner, runs_to_rule_out, runs_to_see_again

log = logging.getLogger(__name__)

_SAMPLE_HITS, _SAMPLE_SECONDS = 5, 1.0
_SAMPLE_HITS_IF_VARYING = 15
_MAX_TIME_OUTS = 2
_HANG_SECONDS = 0.25
_HANG_SECONDS_WITH_IMPORTS = 2.0
_HITS_IF_FLAKY, _HITS_IF_TIMING, _HITS_WITHOUT_SEED, _SPARE_HITS, _MAX_HITS = 3, 4, 8, 5, 24
_CARE_FOR_A_SMALL_GAIN = 3
_MEASUREMENTS_WITHOUT_SEED = 2


class SameBugJudge:
    """A candidate must fail as the original does, as often, and pass under each control."""

    def __init__(self, case: Case, check: Check, failure: Failure, jobs: int, setup: str | None) -> None:
        self.jobs, self.failure, self.pool = jobs, failure, ThreadPool(jobs)
        self._case, self._check = case, check
        self.trials = Trials(partial(Runner, check=check), case, jobs, 0 if failure.is_hang else self._usual_seconds)
        self.controls: dict[Control, Trials] = {}
        self.rate = Rate()
        """Of the text that was last measured, in quick runs."""
        self.time_outs = 0
        """How many of the runs that were to measure a rate told nothing, since they did not end."""
        self.hang_seconds = 0.0
        """How long a quick run of a hang is given."""
        self.best = ""
        """The text that the candidates are made from."""
        # A fork after the imports, a fork of a bare interpreter, and a fresh process.
        self._setups: list[str | None] = [None] if setup is None else [setup, "", None]
        self._least_hits = 1

    @property
    def _usual_seconds(self) -> float:
        return self.failure.first.seconds or 0

    @property
    def runs(self) -> int:
        return sum(trials.runs for trials in self._all_trials)

    @property
    def _all_trials(self) -> list[Trials]:
        return [self.trials, *self.controls.values()]

    def close(self) -> None:
        self.pool.terminate()
        for trials in self._all_trials:
            trials.close()

    def stop_at(self, deadline: float) -> None:
        for trials in self._all_trials:
            trials.deadline = deadline

    def set_variables(self, variables: Mapping[str, str]) -> None:
        self._case = self._case.with_variables(variables)
        for trials in self._all_trials:
            trials.set_variables({**trials.runners[0].case.variables, **variables})

    def add_control(self, control: Control, text: str) -> bool:
        """False if `text` itself does not pass under it, so that no candidate can be held to it."""
        trials = Trials(partial(control.runner, check=self._check), self._case, self.jobs, self._usual_seconds)
        trials.deadline = self.trials.deadline
        self.controls[control] = trials
        for setup in (self._setups[0], None) if control.can_fork and self._setups[0] is not None else (None,):
            trials.restart(setup)
            try:
                outcome = trials.quick(text, trials.patience if setup is None else trials.limit * 2)
            except CannotCheck as error:
                log.debug("No fork server: %s", error)
                continue
            if control.is_passed_by(outcome):
                trials.pace(outcome.seconds or 0)
                return True
        self.controls.pop(control).close()
        return False

    def demand_more_runs(self) -> bool:
        """After the search has let the bug become rarer. False if it already demands all that it can."""
        before = self._hits_needed()
        self._least_hits = min(_MAX_HITS, 2 * before + 2)
        return self._least_hits > before

    def give_up_way_of_running(self) -> None:
        """After the search has ended in a script that only a quick run fails."""
        del self._setups[:1]
        for trials in self.controls.values():
            trials.restart(None)

    def measure(self, text: str, *, is_whole: bool = False) -> Outcome | None:
        """Find the quickest way of running in which `text` shows the bug, and how often it does.

        `is_whole` says that nothing has been taken out of it yet, so that all its failures are the original's.
        """
        self.best = text
        while self._setups and self.trials.seconds_left > 0:
            self.trials.restart(setup := self._setups[0])
            least = _HANG_SECONDS if setup else _HANG_SECONDS_WITH_IMPORTS
            self.hang_seconds = min(self.trials.timeout, max(self.hang_seconds, least))
            try:
                self.pool.map(Runner.start, self.trials.runners)
                if hits := self._sample(text, is_whole=is_whole):
                    return hits[0]
            except CannotCheck as error:
                log.debug("No fork server: %s", error)
            del self._setups[0]
        return None

    def _sample(self, text: str, *, is_whole: bool) -> list[Outcome]:
        first, trials, start = self.failure.first, self.trials, time.monotonic()
        is_rare = (first.runs or 1) > (first.failures or 1)
        tries = min(MAX_TRIES, max(2 * _SAMPLE_HITS, 3 * runs_to_see_again(first)))
        seen: list[Outcome] = []
        hits: list[Outcome] = []
        self.time_outs = 0
        while len(seen) < (MAX_TRIES if hits else tries) and trials.seconds_left > 0:
            if (outcome := self._run_known(text)) is None:
                self.time_outs += 1
                if self.time_outs >= _MAX_TIME_OUTS:
                    break
                continue
            if is_whole:
                self.failure.learn(outcome)
            seen.append(outcome)
            hits = [each for each in seen if self.failure.is_alike(each)]
            is_long = time.monotonic() - start > _SAMPLE_SECONDS
            if len(hits) >= (_SAMPLE_HITS_IF_VARYING if self.failure.varies and not is_long else _SAMPLE_HITS):
                break
            if len(hits) == len(seen) and is_long and not (is_rare or self.failure.varies):
                break
        self.rate = Rate(len(hits), len(seen))
        if hits and not self.failure.is_hang:
            trials.pace(max(each.seconds or 0 for each in seen))
        return hits

    def _run_known(self, text: str) -> Outcome | None:
        """A run of a text that has shown the bug, with as much time as it turns out to need. None if it did not end."""
        trials = self.trials
        if self.failure.is_hang:
            while self._is_too_early(outcome := trials.quick(text, self.hang_seconds)):
                self.hang_seconds = min(trials.timeout, self.hang_seconds * 2)
        elif self._setups[0] is None:
            outcome = trials.quick(text, trials.patience)
        else:
            outcome = trials.quick(text, trials.limit)
            # A fork may wait for ever for a thread that it lacks. A fresh run tells that from a busy machine.
            if outcome.verdict is Verdict.HANG and trials.seconds_left > 0:
                fresh = trials.fresh(text, min(trials.patience, max(trials.seconds_left, 0.1)))
                if trials.pace(fresh.seconds or 0):
                    outcome = trials.quick(text, trials.limit)
        is_cut_short = outcome.verdict is Verdict.HANG and not self.failure.is_hang
        return None if is_cut_short or outcome.verdict is Verdict.UNCHECKED else outcome

    def _is_too_early(self, outcome: Outcome) -> bool:
        """Whether a run of a hang may not yet have got as far as the hang."""
        is_elsewhere = outcome.verdict is Verdict.HANG and not self.failure.is_alike(outcome)
        return is_elsewhere and self.hang_seconds < self.trials.timeout

    def judge(self, texts: Sequence[str]) -> list[Outcome | None]:
        """At most one text for each job."""
        return self.pool.starmap(self._shows_bug, enumerate(texts))

    def _drops_a_wait(self, text: str) -> bool:
        """A script that judges its threads' work without waiting for them would be wrong by itself."""
        is_own_verdict = self.failure.first.verdict in (Verdict.ERROR, Verdict.MISMATCH)
        return is_own_verdict and ".start()" in text and ".join()" in self.best and ".join()" not in text

    def _drops_a_release(self, text: str) -> bool:
        """A script that does not close what it opens would leak by itself."""
        is_growth = self.failure.first.verdict in (Verdict.LEAK, Verdict.OUT_OF_MEMORY)
        return is_growth and self.failure.reader.drops_a_release(self.best, text)

    def _shows_bug(self, job: int, text: str) -> Outcome | None:
        if not self.failure.may_hold(text) or self._drops_a_wait(text) or self._drops_a_release(text):
            return None
        needed = self._hits_needed()
        if self.depends_on_timing and text.count("\n") >= self.best.count("\n"):
            needed = min(_MAX_HITS, needed * _CARE_FOR_A_SMALL_GAIN)  # Less data or fewer threads make a race rarer.
        outcome = self._fails_alike(partial(self._run, text, job), needed)
        if outcome and self.failure.reader.seed_count(text) < self.failure.reader.seed_count(self.best):
            # Forks share what their server has drawn, so only fresh runs show whether a library needed the seed.
            needed = _MEASUREMENTS_WITHOUT_SEED if self.failure.is_measured else _HITS_WITHOUT_SEED
            outcome = self._fails_alike(partial(self._run_fresh, text, job), needed)
        if outcome is None:
            return None
        passes = (
            control.is_passed_by(trials.candidate(text, self.best, job)) for control, trials in self.controls.items()
        )
        return outcome if all(passes) else None

    def _hits_needed(self) -> int:
        """A bug that may come and go must show several times, or each step could make it rarer."""
        if not self.rate.is_steady:
            return max(self._least_hits, _HITS_IF_FLAKY)
        return max(self._least_hits, _HITS_IF_TIMING if self.depends_on_timing else 1)

    @property
    def depends_on_timing(self) -> bool:
        """Whether it may."""
        return self.failure.varies or self.failure.reader.uses_threads(self.best)

    def _fails_alike(self, run: Callable[[], Outcome], needed: int) -> Outcome | None:
        hits: list[Outcome] = []
        misses, allowed = 0, self.rate.misses_before(needed)
        while len(hits) < needed or not self.failure.is_shown_by(hits):
            if self.failure.is_alike(outcome := run()):
                if len(hits) >= needed + _SPARE_HITS or not (hits or self.failure.holds(outcome)):
                    return None
                hits.append(outcome)
                continue
            misses += 1
            has_gone = not hits and misses >= runs_to_rule_out(self.rate.failures, self.rate.runs)
            if has_gone or misses > allowed or self.failure.is_broken_by_edit(outcome) or self.trials.seconds_left <= 0:
                return None
        return hits[0]

    def _run(self, text: str, job: int) -> Outcome:
        if not self.failure.is_hang:
            return self.trials.candidate(text, self.best, job)
        outcome = self.trials.quick(text, seconds := self.hang_seconds, job)
        if self._is_too_early(outcome) and self._is_too_early(self.trials.quick(self.best, seconds, job)):
            self.hang_seconds = min(self.trials.timeout, seconds * 2)  # The machine has become slower.
            return self._run(text, job)
        return outcome

    def _run_fresh(self, text: str, job: int) -> Outcome:
        seconds = self.fresh_seconds if self.failure.is_hang else min(self.trials.patience, self.trials.seconds_left)
        if not 0 < seconds <= self.trials.seconds_left + 1:
            return Outcome(Verdict.UNCHECKED)
        return self.trials.fresh(text, seconds, job)

    @property
    def fresh_seconds(self) -> float:
        """The limit for a fresh run of a text that has shown the bug. For a hang, it is shorter than the user's."""
        if self.failure.is_hang:
            return min(self.trials.timeout, _HANG_SECONDS_WITH_IMPORTS + 2 * self.hang_seconds)
        return self.trials.patience
