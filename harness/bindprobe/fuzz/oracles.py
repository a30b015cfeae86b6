"""Judging a suite's scripts: quickly in fork servers, and for the record in fresh processes."""

from __future__ import annotations

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bindprobe.environments.spec import Environment
from bindprobe.fuzz.suite import Suite
from bindprobe.isolation.case import Case
from bindprobe.isolation.forkserver import ForkServer
from bindprobe.isolation.supervisor import run_case
from bindprobe.outcome import Outcome, Verdict
from bindprobe.reproducers.diff import Comparison, Printing, Run, Side, diff_case
from bindprobe.signature import masked

_STATEMENT = re.compile(r'print\("(?P<printed>\w+)"|(?P<called>\w+)\(')


@dataclass(frozen=True, slots=True)
class Symptom:
    """What went wrong, in words that hold no number from the run."""

    words: str
    is_distinctive: bool
    """Whether it identifies the bug by itself, as a crash's does. A wrong number could have any cause."""


class Oracle:
    """One worker's fork servers. `case` gives the target and its limits, and its `cwd` takes what scripts write."""

    def __init__(self, suite: Suite, case: Case) -> None:
        self._suite, self._case = suite, case
        environments = [case.environment, Environment(reference=True)][: 1 + suite.is_differential]
        with ExitStack() as servers:
            self._sides = [self._side(environment, servers) for environment in environments]
            self._servers = servers.pop_all()

    def _side(self, environment: Environment, servers: ExitStack) -> tuple[ForkServer, Printing, Case]:
        printing = Printing(masks_errors=False)
        case = replace(self._case, environment=environment, instruments=(printing,))
        return servers.enter_context(ForkServer(self._suite.setup, case)), printing, case

    def close(self) -> None:
        self._servers.close()

    def run(self, script: str) -> Outcome:
        if not self._suite.is_differential:
            return self._sides[0][0].run(script)
        target, engine = (Side(case, partial(_forked, server, printing, script)) for server, printing, case in self._sides)
        return Comparison(target, engine, reruns=0).outcome()

    def confirm(self, script: Path) -> Outcome:
        case = replace(self._case, script=script)
        return diff_case(case, reruns=0) if self._suite.is_differential else run_case(case)

    def symptom(self, outcome: Outcome) -> Symptom | None:
        """None if the script showed nothing. A call that both sides refuse is agreement."""
        verdict = outcome.verdict
        if not verdict.is_finding or (verdict is Verdict.ERROR and self._suite.is_differential):
            return None
        if verdict is Verdict.ERROR:
            return Symptom(f"{outcome.exception}: {masked(outcome.message)}", True)
        if verdict is not Verdict.MISMATCH:
            return Symptom(outcome.signature or verdict, True)
        assert outcome.script
        statement = _STATEMENT.search("".join(outcome.script.text.split("\n")[(outcome.line or 0) - 1 :][:1]))
        subject = (statement["printed"] or statement["called"]) if statement else "the script"
        if outcome.cause == "different-output":
            return Symptom(f"wrong {subject}", False)
        if any("/bindprobe/reference/" in (frame.file or "") for frame in outcome.frames):
            return Symptom(f"no error from {subject}", False)
        return Symptom(f"{outcome.exception} from {subject}", False)


def _forked(server: ForkServer, printing: Printing, script: str) -> Run:
    return Run(server.run(script), printing.pieces)
