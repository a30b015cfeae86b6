"""Judging a suite's scripts: quickly in fork servers, and for the record in fresh processes."""

from __future__ import annotations

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path

from bindprobe.environments.spec import Environment
from bindprobe.fuzz.suite import Suite
from bindprobe.isolation.case import Case
from bindprobe.isolation.forkserver import ForkServer
from bindprobe.isolation.supervisor import run_case
from bindprobe.outcome import Outcome, Verdict
from bindprobe.reproducers.diff import Comparison, Printing, Run, Side, diff_case
from bindprobe.signature import masked

_WRONG, _NO_ERROR = "wrong", "no error"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # Pools that spin would starve the other side.
_STATEMENT = re.compile(r'print\("(?P<printed>\w+)"|(?P<called>\w+)\(')


@dataclass(frozen=True, slots=True)
class Symptom:
    """What went wrong, in words that hold no number from the run."""

    words: str
    is_distinctive: bool
    """Whether it identifies the bug by itself, as a crash's does. A wrong number could have any cause."""

    @property
    def family(self) -> str:
        """One wrong number spreads to others, and an error that is missing at one call is missing at the next."""
        return next((start for start in (_WRONG, _NO_ERROR) if self.words.startswith(start)), self.words)


class _Served:
    def __init__(self, suite: Suite, case: Case, resources: ExitStack) -> None:
        self.case, self._printing = case, Printing(masks_errors=False)
        served = replace(case, variables=_ONE_THREAD | dict(case.variables), instruments=(self._printing,))
        self._server = resources.enter_context(ForkServer(suite.setup, served))

    def run(self, script: str) -> Run:
        return Run(self._server.run(script), self._printing.pieces)


class Oracle:
    """One worker's fork servers. `case` gives the target and its limits, and its `cwd` takes what scripts write."""

    def __init__(self, suite: Suite, case: Case) -> None:
        self._suite, self._case = suite, case
        environments = [case.environment, Environment(reference=True)][: 1 + suite.is_differential]
        with ExitStack() as resources:
            self._sides = [_Served(suite, replace(case, environment=each), resources) for each in environments]
            self._beside = resources.enter_context(ThreadPool(1))
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def run(self, script: str) -> Outcome:
        if not self._suite.is_differential:
            return self._sides[0].run(script).outcome
        target, engine = self._sides
        pending = self._beside.apply_async(engine.run, [script])
        ours, theirs = target.run(script), pending.get()
        return Comparison(Side(target.case, lambda: ours), Side(engine.case, lambda: theirs), reruns=0).outcome()

    def confirm(self, script: Path) -> Outcome:
        case = replace(self._case, script=script)
        return diff_case(case, reruns=0) if self._suite.is_differential else run_case(case)

    def symptom(self, outcome: Outcome) -> Symptom | None:
        """None if the script showed nothing. A call that both sides refuse is agreement."""
        verdict = outcome.verdict
        if not verdict.is_finding or (verdict is Verdict.ERROR and self._suite.is_differential):
            return None
        if verdict is Verdict.ERROR:
            # Which kind of block freed a resource too early is how a fault showed, not what it is.
            message = re.sub(r" \(.*", "", outcome.message or "", flags=re.DOTALL)
            return Symptom(f"{outcome.exception}: {masked(message)}", True)
        if verdict is not Verdict.MISMATCH:
            return Symptom(outcome.signature or verdict, True)
        assert outcome.script
        statement = _STATEMENT.search("".join(outcome.script.text.split("\n")[(outcome.line or 0) - 1 :][:1]))
        subject = (statement["printed"] or statement["called"]) if statement else "the script"
        if outcome.cause == "different-output":
            return Symptom(f"{_WRONG} {subject}", False)
        if any("/bindprobe/reference/" in (frame.file or "") for frame in outcome.frames):
            return Symptom(f"{_NO_ERROR} from {subject}", False)
        return Symptom(f"{outcome.exception} from {subject}", False)
