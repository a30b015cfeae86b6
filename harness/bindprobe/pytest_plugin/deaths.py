"""A death in pytest's terms."""

from __future__ import annotations

import json
import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import pytest
from _pytest.skipping import evaluate_xfail_marks

from bindprobe.isolation.case import Case
from bindprobe.isolation.messages import Ending, Examiner
from bindprobe.outcome import Outcome
from bindprobe.pytest_plugin.startup import guard_folder

Phase = Literal["setup", "call", "teardown"]


def examiners() -> tuple[Examiner, ...]:
    if not (folder := guard_folder()):
        return ()
    from bindprobe.memory.guard import examiner

    return (examiner(folder),)


def watched(case: Case) -> tuple[Case, Path]:
    """The case as this process runs it, and its scratch folder."""
    if not (folder := guard_folder()):
        return case, Path()
    from bindprobe.memory.guard import guarded

    return guarded(case), folder


def judged(ending: Ending, case: Case, config: pytest.Config) -> Outcome:
    """A fork writes to the same capture files as its parent, so what it wrote last is still there."""
    from bindprobe.isolation.forked import outcome_of

    capture = config.pluginmanager.get_plugin("capturemanager")
    out, err = capture.read_global_capture() if capture and capture.is_globally_capturing() else ("", "")
    outcome = outcome_of(replace(ending, stdout=out, stderr=ending.stderr or err), *watched(case))
    return replace(outcome, stderr=err if ending.stderr in err else err + ending.stderr)


def named(outcome: Outcome, nodeid: str) -> Outcome:
    from bindprobe.diagnosis.hints import advise

    rerun = shlex.join(["pytest", "--bindprobe-guard" if outcome.guarded else "--bindprobe", nodeid])
    return advise(replace(outcome, source=nodeid, rerun=rerun))


def attached(*outcomes: Outcome) -> dict[str, Any]:
    return {"bindprobe_outcomes": json.dumps([asdict(outcome) for outcome in outcomes])}


def sections(outcome: Outcome, phase: str) -> list[tuple[str, str]]:
    streams = {"stdout": outcome.stdout, "stderr": outcome.stderr}
    return [(f"Captured {name} {phase}".strip(), text) for name, text in streams.items() if text]


def report_for(item: pytest.Item, phase: Phase, failure: str | None, **more: Any) -> pytest.TestReport:
    """A report that passes if there is no `failure`."""
    keywords: dict[str, Any] = dict.fromkeys(item.keywords, 1)
    result: Literal["passed", "failed"] = "failed" if failure else "passed"
    return pytest.TestReport(item.nodeid, item.location, keywords, result, failure, phase, **more)


def death_report(
    item: pytest.Item, phase: Phase, outcome: Outcome, earlier: list[pytest.TestReport], expect: str
) -> pytest.TestReport:
    from bindprobe.report import plain

    outcome, last = named(outcome, item.nodeid), earlier[-1] if earlier else None
    report = report_for(
        item,
        phase,
        None if outcome.verdict == expect else plain.account(outcome),
        sections=[*(last.sections if last else ()), *sections(outcome, phase)],
        user_properties=last.user_properties if last else None,
        duration=outcome.seconds or 0.0,
        **({} if outcome.verdict == expect else attached(outcome)),
    )
    if report.failed and outcome.verdict.is_finding and (xfail := evaluate_xfail_marks(item)) and not xfail.raises:
        report.outcome, report.wasxfail = "skipped", xfail.reason
    return report
