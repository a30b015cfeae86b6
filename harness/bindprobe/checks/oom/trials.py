"""One run with the allocator that fails, under orders that may change from run to run."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bindprobe.checks.oom import plan, verdict
from bindprobe.checks.oom.plan import Mode, Orders, Record
from bindprobe.checks.preload import CONNECTION, NOT_LOADED, TARGET, preload
from bindprobe.identity.signature import masked
from bindprobe.model.case import MAX_TIMEOUT, Case, Instrument
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome, Verdict

_PLAN, _TESTS = "oom-plan", "oom-tests"
_HOOK = TARGET / "failing.py"


class Trial(NamedTuple):
    outcome: Outcome
    record: Record
    system_errors: frozenset[str]
    """Their messages, masked."""


class Failer(Instrument):
    def __init__(self) -> None:
        self.orders, self.record = Orders(), Record()
        self.system_errors: frozenset[str] = frozenset()
        self._followed: str | None = None

    def prepare(self, launch: Launch, scratch: Path) -> None:
        preload(launch, "oom")
        launch.add_hook(_HOOK, plan=os.path.realpath(scratch / _PLAN), tests=os.path.realpath(scratch / _TESTS))
        launch.hooks_for_each_case += [str(CONNECTION), str(_HOOK)]
        launch.variables.setdefault("PYTHONHASHSEED", "0")  # so that each run makes the same allocations
        launch.variables.setdefault("OMP_NUM_THREADS", "1")  # Even an idle pool of threads rules out a fork.
        launch.variables["RUST_BACKTRACE"] = "0"  # Printing one at each of Rust's aborts takes seconds.
        if self.orders.mode is not Mode.SWEEP:
            launch.ends_early = "deadlock"
        launch.has_untraced_forks = bool(self.orders.forking_seconds)
        if self.orders.seconds:
            launch.limits = replace(launch.limits, seconds=min(self.orders.seconds, MAX_TIMEOUT))
        self._followed = (launch.job or {}).get("followed")
        self.renew(scratch)

    def renew(self, scratch: Path) -> None:
        plan.write(scratch / _PLAN, self.orders)
        (scratch / _TESTS).write_bytes(b"")

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        orders, errors = self.orders, ending.recorded("system error")
        tests = tuple((scratch / _TESTS).read_bytes().decode(errors="surrogatepass").split("\0")[:-1])
        self.record = record = plan.read(scratch / _PLAN, orders, tests, outcome.fault_address)
        self.system_errors = frozenset(masked(message) for message, _ in errors)
        if not record.has_started and outcome.verdict is Verdict.OK:
            return replace(outcome, verdict=Verdict.UNCHECKED, message=NOT_LOADED)
        if not (record.failed and outcome.script and orders.mode is Mode.FAIL):
            return outcome
        lost = verdict.lost_by_library(record.failed, orders.leaking_anyway)
        errors = [each for each in errors if masked(each[0]) not in orders.raising_anyway]
        return verdict.judged(outcome, record, lost, errors, self._followed or outcome.script.path)


def trial_of(case: Case, run: Callable[[], Outcome], orders: Orders) -> Trial:
    """`run` runs the case, which has a Failer."""
    failer = next(each for each in case.instruments if isinstance(each, Failer))
    failer.orders, failer.record, failer.system_errors = orders, Record(), frozenset()
    outcome = run()
    return Trial(outcome, failer.record, failer.system_errors)
