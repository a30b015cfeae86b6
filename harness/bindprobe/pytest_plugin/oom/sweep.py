"""Failing each allocation of a suite. A call stack belongs to the first test that reaches it."""

from __future__ import annotations

import math
import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pytest

from bindprobe.checks.oom import Oom
from bindprobe.checks.oom.plan import Orders, Result
from bindprobe.checks.oom.results import TOO_MANY_STACKS
from bindprobe.checks.oom.search import Search
from bindprobe.checks.oom.trials import Trial, trial_of
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.case import as_argument
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.pytest_plugin import fresh
from bindprobe.pytest_plugin.settings import Settings
from bindprobe.report.headlines import headline
from bindprobe.running.session import reusing_monitors
from bindprobe.running.supervisor import run_case
from bindprobe.running.values.shown import shown


@dataclass
class SweptTest:
    """What the sweep has to say of one test."""

    stacks: int = 0
    findings: list[Outcome] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why some of its allocations were not tried."""
    notes: list[str] = field(default_factory=list)
    """On the whole suite."""


class Sweep:
    def __init__(self, items: Sequence[pytest.Item], how: Settings) -> None:
        self._items = {fresh.plain_id(item): item for item in items}
        self._how, self._waiting = how, list(self._items)
        self._results = {nodeid: SweptTest() for nodeid in self._items}
        self._search = Search(self._run, how.timeout, imports=False, visits=1, seconds=math.inf)

    @reusing_monitors()
    def results(self) -> dict[str, SweptTest]:
        """By node id. Raises BindprobeError."""
        search, found = self._search, self._search.results
        while self._waiting:
            self._sweep_the_rest()
        search.settle(site for site in found.sites.values() if site.test in self._items)
        for nodeid, count in Counter(site.test for site in found.sites.values()).items():
            self._results.get(nodeid or "", SweptTest()).stacks = count
        for (nodeid, reason), count in Counter((site.test, why) for site, why in found.untried.items()).items():
            self._results[nodeid or ""].obstacles.append(f"{count:,} of its call stacks, since {reason.rstrip('.')}")
        for finding in search.worst_first():
            item = self._items[finding.site.test or ""]
            outcome = replace(finding.described(), rerun=self._rerun(finding.outcome, item))
            self._results[finding.site.test or ""].findings.append(outcome)
        if found.has_unlisted_sites:
            self._results[next(reversed(self._items))].obstacles.append(TOO_MANY_STACKS)
        for result in self._results.values():
            result.notes = found.notes()
        return self._results

    def _sweep_the_rest(self) -> None:
        """Until a test ends the process. The next sweep starts after that test."""
        timeout = self._how.timeout
        trial = self._search.sweep(timeout * (len(self._waiting) + 1), test_seconds=timeout)
        outcome, begun = trial.outcome, [nodeid for nodeid in trial.record.tests if nodeid in self._waiting]
        if outcome.verdict is Verdict.OK or not begun:
            reason = outcome.message or "a fresh pytest did not run it"
            if outcome.verdict.is_finding:
                reason = headline(outcome, "before its first test, a fresh pytest")
            for nodeid in set(self._waiting) - set(begun):
                self._results[nodeid].obstacles.append(reason)
            self._waiting = []
        elif any(site.result is Result.STARTED for site in trial.record.sites):  # One of its forks was to blame.
            self._waiting = self._waiting[self._waiting.index(begun[-1]) :]
        else:
            self._results[begun[-1]].obstacles.append("it ends its process, or hangs, with no allocation failed")
            self._waiting = [nodeid for nodeid in self._waiting if nodeid not in begun]

    def _run(self, orders: Orders, test: str | None) -> Trial:
        items = [self._items[nodeid] for nodeid in ([test] if test else self._waiting)]
        with TemporaryFolder() as scratch:
            (case,) = Oom().sides(shown(fresh.case_of(items, self._how, scratch)))
            return trial_of(case, partial(run_case, case), orders)

    def _rerun(self, outcome: Outcome, item: pytest.Item) -> str:
        """From the folder in which pytest was started."""
        case, check = Oom().narrowed_to(outcome, self._how.case(None))
        file = os.path.relpath(item.path, item.config.invocation_params.dir)
        test = f"{as_argument(file)}::{fresh.plain_id(item).partition('::')[2]}"
        limit = ["--timeout", f"{case.timeout:g}"] if outcome.verdict is Verdict.HANG else []
        return shlex.join(["bindprobe", "oom", test, *limit, *check.setting_flags()])
