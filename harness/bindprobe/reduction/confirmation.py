"""Holding a short script to the original in fresh processes: its rate of failure, and the controls."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction.judge import SameBugJudge
from bindprobe.reduction.rate import Rate
from bindprobe.running.runner import runs_to_rule_out

RUNS = 4
_RUNS_IN_DOUBT = 16
_SLOW_RUNS_IN_DOUBT = 8
_SECONDS_IN_DOUBT = 5.0
_MAX_TIME_OUTS = 2
_RUNS_OF_A_MEASUREMENT = 2


class Flaw(Enum):
    GONE = auto()
    """It does not fail as the original does, or does not pass where that passes."""
    RARER = auto()
    ONLY_SLOW = auto()
    """It was taken for a hang, and ends when it has the whole time limit."""
    UNTESTED = auto()
    """The runs timed out, or there was no time for them."""


@dataclass(slots=True)
class Sample:
    """Fresh runs of one text. Those that told nothing are not in the rate."""

    rate: Rate = field(default_factory=Rate)
    hits: list[Outcome] = field(default_factory=list)
    flaw: Flaw | None = None

    @property
    def outcome(self) -> Outcome:
        return replace(self.hits[0], runs=self.rate.runs, failures=self.rate.failures)


class Confirmer:
    """`original` is the whole script, and `rate` what is known of it. At most one run starts after `deadline`."""

    def __init__(self, judge: SameBugJudge, original: str, rate: Rate, deadline: float) -> None:
        self._judge, self._failure, self._deadline = judge, judge.failure, deadline
        self._original, self.original_rate = original, rate
        self._hang_seconds = 0.0
        self._has_confirmed = False
        self._waited_out: set[str] = set()
        """The texts that have hung under the whole time limit. On a busy machine, a shorter one can last as long."""

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def confirm(self, text: str, *, is_final: bool = True) -> Sample:
        """Only with `is_final` is a hang given the user's whole time limit."""
        sample, start = Sample(), time.monotonic()
        if not (self.has_time or self._has_confirmed or self._failure.is_hang or self._judge.controls):
            self._count(sample, self.run(text))  # One run over the time is better than losing the whole search.
        self._has_confirmed = True
        self._add_runs(sample, text, _RUNS_OF_A_MEASUREMENT if self._failure.is_measured else RUNS)
        if not sample.hits:
            known = self.original_rate
            self._add_runs(sample, text, 2 * runs_to_rule_out(known.failures, known.runs), until_hit=True)
        while sample.hits and sample.rate.runs < self._runs_in_doubt and self.has_time:
            is_costly = time.monotonic() - start > _SECONDS_IN_DOUBT and sample.rate.runs >= self._runs_in_doubt / 2
            before = sample.rate.runs
            if sample.rate.is_steady and (is_costly or self._looks_steady(text)):
                break
            if not sample.rate.is_steady and text != self._original and self._is_original_steady():
                break
            self._add_runs(sample, text, before + self._judge.jobs)
            if sample.rate.runs == before:
                break
        sample.hits = sorted(filter(self._failure.holds, sample.hits), key=self._rank)
        sample.flaw = self._flaw(sample, text)
        if not sample.flaw and self._failure.is_hang and is_final:
            sample.flaw = self._wait_out(sample, text)
        return sample

    def _is_original_steady(self) -> bool:
        if self.original_rate.is_steady:
            self._add_runs(Sample(self.original_rate), self._original, self._runs_in_doubt // 2)
        return self.original_rate.is_steady

    def _rank(self, outcome: Outcome) -> bool:
        return not self._failure.is_first_way(outcome)

    @property
    def _runs_in_doubt(self) -> int:
        is_slow = self._failure.is_hang or self._failure.is_measured
        return _SLOW_RUNS_IN_DOUBT if is_slow else _RUNS_IN_DOUBT

    def _looks_steady(self, text: str) -> bool:
        draws = ("rand" in text or "Random" in text) and not self._failure.is_measured
        has_chance = draws or self._failure.reader.uses_threads(text)
        return self.original_rate.is_steady and not (self._failure.varies or has_chance)

    def _flaw(self, sample: Sample, text: str) -> Flaw | None:
        if not sample.rate.runs:
            return Flaw.UNTESTED
        if not self._failure.is_shown_by(sample.hits):
            return Flaw.GONE
        if not sample.rate.is_steady and text != self._original:
            self._add_runs(Sample(self.original_rate), self._original, sample.rate.runs)
            if sample.rate.is_worse_than(self.original_rate):
                return Flaw.RARER
        for control, trials in self._judge.controls.items():
            outcome = trials.fresh(text, self._within_time(trials.patience))
            if not control.is_passed_by(outcome):
                is_cut_short = outcome.verdict in (Verdict.HANG, Verdict.UNCHECKED) and not self.has_time
                return Flaw.UNTESTED if is_cut_short else Flaw.GONE
        return None

    def _wait_out(self, sample: Sample, text: str) -> Flaw | None:
        trials = self._judge.trials
        if text in self._waited_out and (sample.hits[0].seconds or 0) >= trials.timeout:
            return None
        for _ in range(runs_to_rule_out(sample.rate.failures, sample.rate.runs)):
            if not self.has_time:
                return Flaw.UNTESTED
            if (outcome := trials.fresh(text, trials.timeout)).verdict is Verdict.UNCHECKED:
                return Flaw.UNTESTED
            sample.rate.runs += 1
            if self._failure.is_alike(outcome):
                sample.rate.failures += 1
                sample.hits.insert(0, outcome)
                return None
        self._judge.hang_seconds = min(trials.timeout, max(self._judge.hang_seconds, outcome.seconds or 0) * 2)
        return Flaw.ONLY_SLOW

    def _add_runs(self, sample: Sample, text: str, runs: int, *, until_hit: bool = False) -> None:
        time_outs = 0
        while sample.rate.runs < runs and self.has_time and time_outs < _MAX_TIME_OUTS:
            jobs = range(min(self._judge.jobs, runs - sample.rate.runs))
            outcomes = self._judge.pool.starmap(self.run, [(text, job) for job in jobs])
            time_outs += None in outcomes
            for outcome in outcomes:
                self._count(sample, outcome)
            if until_hit and sample.hits:
                return

    def _count(self, sample: Sample, outcome: Outcome | None) -> None:
        if outcome:
            sample.rate.runs += 1
            if self._failure.is_alike(outcome):
                sample.rate.failures += 1
                sample.hits.append(outcome)

    def run(self, text: str, job: int = 0) -> Outcome | None:
        """One fresh run. None if it told nothing, as one does that is cut short."""
        trials = self._judge.trials
        if not self._failure.is_hang:
            outcome = trials.fresh(text, self._within_time(trials.patience), job)
            return None if outcome.verdict in (Verdict.HANG, Verdict.UNCHECKED) else outcome
        while True:
            seconds = max(self._hang_seconds, self._judge.fresh_seconds)
            outcome = trials.fresh(text, seconds, job)
            if seconds >= trials.timeout and self._failure.is_alike(outcome):
                self._waited_out.add(text)
            if outcome.verdict is not Verdict.HANG or self._failure.is_alike(outcome) or seconds >= trials.timeout:
                return None if outcome.verdict is Verdict.UNCHECKED else outcome
            if not self.has_time:
                return None
            self._hang_seconds = min(trials.timeout, seconds * 2)  # It had not yet got as far as the hang.

    def _within_time(self, seconds: float) -> float:
        """A run that has begun may end after the deadline, by about as much as one run takes."""
        usual = self._judge.trials.limit if self._failure.is_hang else self._failure.first.seconds or 0
        return min(seconds, max(self._deadline - time.monotonic(), 0) + 1 + 2 * usual)
