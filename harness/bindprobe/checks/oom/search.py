"""The search: one sweep that forks at each allocation, and then a fresh process for whatever a fork found amiss.

Only a fresh process makes a finding, and only beside a control: a run in which nothing fails.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from bindprobe.checks.oom import grouping
from bindprobe.checks.oom.blame import is_runtimes_fault
from bindprobe.checks.oom.naming import Choice
from bindprobe.checks.oom.plan import Mode, Orders, Result, Site
from bindprobe.checks.oom.results import Finding, SearchResults
from bindprobe.checks.oom.trials import Trial
from bindprobe.checks.oom.verdict import ENDS_ABRUPTLY, RUST_ABORT, lost_by_library
from bindprobe.identity.fingerprint import Strictness, is_same_bug
from bindprobe.model.outcome import Outcome, Verdict

_WORST_FIRST = (Verdict.CRASH, Verdict.HANG, Verdict.OUT_OF_MEMORY, Verdict.ERROR, Verdict.LEAK)
_LEAST_HANG_SECONDS, _TIMES_A_PASSING_RUN = 5.0, 10
_LONGEST_FORK_SECONDS = 15.0


class Search:
    """`run` makes one run. It is told which test an allocation belongs to, in case it can run that one alone."""

    def __init__(
        self, run: Callable[[Orders, str | None], Trial], timeout: float, imports: bool, visits: int, seconds: float
    ) -> None:
        self.known: Outcome | None = None
        """The finding that is looked for again, as on another release."""
        self.finds_all = True
        self.results = SearchResults()
        self._start_run, self._timeout, self._deadline = run, timeout, time.monotonic() + seconds
        self._orders = Orders(visit=visits, takes_imports=imports)
        self._controls: dict[str | None, Outcome] = {}
        self._knows_own_leaks = True
        """False if a run with no failure passed, but could not be searched for what it leaks anyway."""
        self._answer: Outcome | None = None
        """Set if a single run says it all, as when the case fails by itself."""
        self._last: Trial | None = None
        self._judged: Outcome | None = None

    def fail_each(self) -> None:
        if self._sweep_case():
            self.settle(self.results.sites.values())

    def fail_chosen(self, choice: Choice, *, looks_further: bool) -> None:
        """With `looks_further`, an allocation that is not made is sought by its name, as on another build."""
        if choice.key:
            trial = self._run(self._failing(choice.key, choice.visit, None), None)
            if site := trial.record.failed:
                self.results.sites[site.identity] = site
                self.results.rerun.add(site)
                if not looks_further and trial.outcome.verdict is Verdict.CRASH:
                    self._answer = trial.outcome  # A fresh run will have the last word.
                else:
                    self._judge(site, trial, [])
                return
            if not looks_further or trial.outcome.verdict is not Verdict.OK:
                self._answer = self._by_itself(trial.outcome)
                return
        self._orders = replace(self._orders, visit=max(self._orders.visit, choice.visit))
        if not self._sweep_case():
            return
        had_sites, nearest = bool(self.results.sites), choice.nearest(list(self.results.sites.values()))
        self.results.sites = {site.identity: site for site in nearest}
        if had_sites and not nearest:
            self._answer = _unchecked(self._controls[None], f"The case makes no allocation in {choice}.")
        elif choice.key and nearest:
            self.finds_all = False
            self.results.remarks.append(
                f"This run has no allocation {choice}, so those that are most like it were failed."
            )
        self.settle(nearest)

    def sweep(self, seconds: float, test_seconds: float = 0) -> Trial:
        """One run, of `seconds` at most apart from its forks. It takes up the sites that no earlier one has tried."""
        forking = max(min(seconds, self._deadline - time.monotonic()), 0.001)
        done = frozenset(identity for identity, site in self.results.sites.items() if site.result is not Result.UNTRIED)
        limit = seconds + forking + _LONGEST_FORK_SECONDS
        orders = replace(self._orders, forking_seconds=forking, test_seconds=test_seconds, done=done, seconds=limit)
        trial = self._run(orders, None)
        self._learn(trial)
        self.results.sites |= {
            site.identity: site for site in trial.record.sites if site.result is not Result.NOT_A_TRIAL
        }
        return trial

    def _sweep_case(self) -> bool:
        """False if the case does not pass."""
        while True:
            trial = self.sweep(self._timeout)
            was_in_fork = any(site.result is Result.STARTED for site in trial.record.sites)
            if trial.outcome.verdict is not Verdict.OK and not was_in_fork:
                self._answer, self.results.sites = self._by_itself(trial.outcome), {}
                return False
            if not was_in_fork:
                own_seconds = max((trial.outcome.seconds or 0) - trial.record.waited_seconds, 0)
                self._controls[None] = replace(trial.outcome, seconds=round(own_seconds, 4))
                is_whole = all(site.result is not Result.UNTRIED for site in trial.record.sites)
                if is_whole or time.monotonic() >= self._deadline:
                    return True

    def settle(self, sites: Iterable[Site]) -> None:
        """Give a fresh process to each that its fork did not clear, but only to one of those that ended alike."""
        for site in sorted(sites, key=lambda site: (site.result is Result.NEEDS_RERUN, site.result)):
            if site.result is Result.STARTED:  # Its fork took the sweep with it, as by using up the memory.
                site.result = Result.NEEDS_RERUN
            if site.result is Result.RUST_ABORT:
                self.results.add_rust_abort(site, ())
            elif site.result is Result.LEAKED and not lost_by_library(site, self._orders.leaking_anyway):
                self._note_lost_by_runtime(site)
            elif site.result is Result.UNTRIED:
                self.results.untried[site] = "the time ran out"
            elif site.result is not Result.CLEAN and not self._has_answer():
                self._confirm(site)

    def _has_answer(self) -> bool:
        return not self.finds_all and any(self._is_sought(each.outcome) for each in self.results.findings)

    def _is_sought(self, outcome: Outcome) -> bool:
        return not self.known or is_same_bug(self.known, outcome, Strictness.ANY_BUILD)

    def _note_lost_by_runtime(self, site: Site) -> None:
        if any(each.site.key not in self._orders.leaking_anyway for each in site.lost):
            self.results.in_runtime.append(site)

    def _confirm(self, site: Site) -> None:
        marks = grouping.marks_of_fork(site, self._orders.leaking_anyway)
        if site.result is Result.SYSTEM_ERROR:
            marks += grouping.marks_of_system_error(site, self.results.sites.values())
        if self.results.joins_group(site, marks):
            return
        if time.monotonic() >= self._deadline:
            self.results.untried[site] = "the time ran out"
            return
        trial = self._run(self._failing(site.key, site.visit, site.test), site.test)
        if not trial.record.failed:
            self.results.untried[site] = _why_not_made(trial.outcome)
            return
        if site.result is Result.NEEDS_RERUN:
            self.results.rerun.add(site)
        self._judge(site, trial, marks)

    def _judge(self, site: Site, trial: Trial, marks: Sequence[Hashable]) -> None:
        if trial.outcome.verdict.is_finding and None not in self._controls and site.test not in self._controls:
            before = self._orders
            unfailed = self._run(before, site.test)
            self._learn(unfailed)
            self._controls[site.test] = unfailed.outcome
            if self._orders != before and trial.outcome.verdict in (Verdict.LEAK, Verdict.ERROR):
                trial = self._run(self._failing(site.key, site.visit, site.test), site.test)
        outcome, control = trial.outcome, self._controls.get(site.test) or self._controls.get(None)
        if control and control.verdict is not Verdict.OK:
            self._answer, self.results.untried[site] = self._by_itself(control), "the case fails by itself"
        elif outcome.verdict is Verdict.UNCHECKED or not (failed := trial.record.failed):
            self.results.untried[site] = _why_not_made(outcome)
        elif outcome.verdict is Verdict.LEAK and not self._knows_own_leaks:
            self.results.untried[site] = ENDS_ABRUPTLY
        elif outcome.cause == RUST_ABORT:
            self.results.add_rust_abort(site, marks)
        elif outcome.verdict is Verdict.OK:
            self._note_lost_by_runtime(failed)
        elif is_runtimes_fault(outcome, failed, self._probe):
            self.results.in_runtime.append(site)
        else:
            marks = [*grouping.marks_of_finding(outcome), *marks]
            self._keep(Finding(outcome, site), marks)
        self._judged = outcome

    def _keep(self, finding: Finding, marks: Sequence[Hashable]) -> None:
        if self.results.joins_group(finding.site, marks):
            return
        if self._dies_anyway(finding):
            self.results.untried[finding.site] = (
                "the case crashes or hangs when it is run again, with no allocation failed"
            )
            return
        self.results.add_finding(finding, marks)

    def _dies_anyway(self, finding: Finding) -> bool:
        """With no fork to bear it out, a death may come of what an earlier run left behind, such as a lock file."""
        site, outcome = finding.site, finding.outcome
        if site.result is not Result.NEEDS_RERUN or outcome.verdict not in (Verdict.CRASH, Verdict.HANG):
            return False
        control = self._run(replace(self._orders, seconds=self._hang_seconds(site.test)), site.test).outcome
        return (control.verdict, control.line) == (outcome.verdict, outcome.line)

    def _probe(self, site: Site) -> Trial:
        return self._run(replace(self._failing(site.key, site.visit, site.test), mode=Mode.PROBE), site.test)

    def _failing(self, key: int, visit: int, test: str | None) -> Orders:
        return replace(self._orders, mode=Mode.FAIL, key=key, visit=visit, seconds=self._hang_seconds(test))

    def _hang_seconds(self, test: str | None) -> float | None:
        if not (control := self._controls.get(test) or self._controls.get(None)):
            return None
        return min(self._timeout, _LEAST_HANG_SECONDS + _TIMES_A_PASSING_RUN * (control.seconds or 0))

    def _run(self, orders: Orders, test: str | None) -> Trial:
        self._last = trial = self._start_run(orders, test)
        self.results.gaps |= trial.record.gaps
        return trial

    def _learn(self, control: Trial) -> None:
        if control.outcome.verdict is Verdict.OK:
            self._knows_own_leaks = control.record.has_concluded
        leaking = self._orders.leaking_anyway | {site.key for site in control.record.sites if site.leaks_anyway}
        raising = self._orders.raising_anyway | control.system_errors
        self._orders = replace(self._orders, leaking_anyway=leaking, raising_anyway=raising)

    def leave_a_whole_run(self) -> None:
        """The pytest plugin reports a test as its last run went, and a failed allocation ends that early."""
        if (
            self._last
            and self._last.record.failed
            and self._last.record.tests
            and not (self.results.findings or self.finds_all)
        ):
            self._run(self._orders, None)

    def _by_itself(self, outcome: Outcome) -> Outcome:
        if outcome.verdict is Verdict.OK:
            return _unchecked(outcome, "The case does not make the chosen allocation.")
        note = "The case ends so with no allocation failed. Error paths can be tried only in a case that passes."
        return outcome.with_notes(note) if outcome.verdict.is_finding else outcome

    def worst_first(self) -> list[Finding]:
        return sorted(
            self.results.findings,
            key=lambda each: (not self._is_sought(each.outcome), _WORST_FIRST.index(each.outcome.verdict)),
        )

    def outcomes(self) -> list[Outcome]:
        """The findings, the worst first, and last an `unchecked` one if the search fell short. Never empty."""
        if self._answer:
            return [self._answer]
        outcomes = [finding.described() for finding in self.worst_first()]
        passed = self._controls.get(None) or self._judged
        assert passed
        if (reason := self.results.shortfall()) and not self._has_answer():
            outcomes.append(_unchecked(passed, reason))
        if self.finds_all:
            return outcomes or [_passed(passed)]
        first = outcomes[0] if outcomes else _passed(passed)
        return [first.with_notes(*self.results.notes())]


def _why_not_made(run: Outcome) -> str:
    if run.verdict.is_finding:
        return f"the case does not pass when it is run again ({run.exception or run.signal or run.verdict})"
    return run.message or "a fresh process did not make the same allocation"


def _passed(run: Outcome) -> Outcome:
    """Without what a failure that is not the library's may have left in it."""
    kept = ("source", "stdout", "stderr", "seconds", "environment", "script", "failed_allocation", "unseen")
    if run.verdict is Verdict.OK:
        return run
    return Outcome(Verdict.OK, runs=1, failures=0, **{name: getattr(run, name) for name in kept})


def _unchecked(run: Outcome, reason: str) -> Outcome:
    return replace(_passed(run), verdict=Verdict.UNCHECKED, message=reason, runs=0, failed_allocation=None)
