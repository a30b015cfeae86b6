"""Failing a library's allocations, to run its error paths. The work is in allocations/ and native/oom/."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from bindprobe.checks import Check
from bindprobe.model.budgets import require_valid_time
from bindprobe.model.case import Case
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.options import option

if TYPE_CHECKING:
    from bindprobe.checks.oom.search import Search
    from bindprobe.model.results import OomResult
    from bindprobe.running.runner import Side

MAX_VISITS = 1000


@dataclass(frozen=True)
class Oom(Check):
    name = "oom"
    help = "Fail each allocation of a library in turn, up to the first finding. `bindprobe oom` lists them all."
    how = "with allocations failing"
    order = 30
    report_note = "with `bindprobe oom`, which makes one allocation return NULL"
    tuning_settings = ("oom_imports", "oom_visits", "oom_time")

    oom_at: str = option("", "NAME", "Fail only this allocation, as a finding names it, or those of this function.")
    oom_imports: bool = option(False, None, "With --oom, fail the allocations of imports too.")
    oom_visits: int = option(1, "N", "With --oom, fail the first N allocations of each call stack in turn. Default: 1.")
    oom_time: float = option(600.0, "SECONDS", "With --oom, try no further allocation after this long. Default: 600.")

    def __post_init__(self) -> None:
        if not 1 <= self.oom_visits <= MAX_VISITS:
            raise UsageError(f"--oom-visits must be from 1 to {MAX_VISITS}, not {self.oom_visits}.")
        require_valid_time(self.oom_time, "--oom-time")
        if self.oom_at:
            from bindprobe.checks.oom.naming import Choice

            Choice.parse(self.oom_at)

    @cached_property
    def found(self) -> list[Outcome]:
        """Its first finding, if it has one. Later runs, as of `reduce` and `bisect`, keep to that allocation."""
        return []

    @property
    def at(self) -> str:
        failed = self.found[0].failed_allocation if self.found else None
        return failed.at if failed else self.oom_at

    @property
    def flags(self) -> tuple[str, ...]:  # type: ignore[override]
        return "--oom", *self.setting_flags()

    def _changed_settings(self) -> dict[str, Any]:
        return super()._changed_settings() | ({"oom_at": self.at} if self.at else {})

    def command_line(self, case: Case) -> str:
        return case.command_line("oom", self.setting_flags())

    def narrowed_to(self, finding: Outcome, case: Case) -> tuple[Case, Oom]:
        """The case and the check that repeat just this finding."""
        assert finding.failed_allocation
        if finding.verdict is Verdict.HANG and finding.seconds:
            case = replace(case, timeout=min(case.timeout, max(round(finding.seconds), 5)))
        return case, Oom(finding.failed_allocation.at, self.oom_imports)

    def sides(self, case: Case) -> Sequence[Case]:
        from bindprobe.checks.oom.trials import Failer
        from bindprobe.running.languages import language_of

        if case.script is None:
            raise UsageError(
                "Allocations can be failed only in the Python that bindprobe itself starts. Name a script, a notebook "
                "or a test, or give a command that begins with `python`, `pytest` or a console script."
            )
        if not language_of(case.script).has_worker:
            raise UsageError("Allocations can be failed only under Python. A JVM ends when one of its own fails.")
        if case.environment.reference:
            raise UsageError("The reference engine has no native code, and so no allocation to fail.")
        return [replace(case, instruments=(Failer(), *case.instruments))]

    def judge(self, sides: Sequence[Side]) -> Outcome:
        search = self._search(sides[0], finds_all=False)
        outcome = search.outcomes()[0]
        if outcome.failed_allocation and outcome.verdict.is_finding and sides[0].is_fresh and not self.found:
            self.found.append(outcome)
        return outcome

    def examine(self, case: Case) -> OomResult:
        """Every distinct failure, each with the command that repeats it."""
        from bindprobe.model.results import OomResult
        from bindprobe.running.runner import Side
        from bindprobe.running.supervisor import run_case

        (side,) = self.sides(case)
        search = self._search(Side(side, partial(run_case, side)), finds_all=True)
        outcomes = [replace(each, rerun=self._rerun(each, case)) for each in search.outcomes()]
        return OomResult(outcomes=outcomes, notes=search.results.notes(), allocations=search.results.counts())

    def _rerun(self, outcome: Outcome, case: Case) -> str:
        if not outcome.failed_allocation:
            return self.command_line(case)
        case, check = self.narrowed_to(outcome, case)
        return check.command_line(case)

    def _search(self, side: Side, *, finds_all: bool) -> Search:
        from bindprobe.checks.oom.naming import Choice
        from bindprobe.checks.oom.search import Search
        from bindprobe.checks.oom.trials import trial_of
        from bindprobe.running.session import reusing_monitors

        limits = side.case.timeout, self.oom_imports, self.oom_visits, self.oom_time
        search = Search(lambda orders, _: trial_of(side.case, side.run, orders), *limits)
        search.known, search.finds_all = next(iter(self.found), None), finds_all
        with reusing_monitors():
            if self.at:
                search.fail_chosen(Choice.parse(self.at), looks_further=side.is_fresh)
            else:
                search.fail_each()
            search.leave_a_whole_run()
        return search
