"""A death in pytest's terms."""

from __future__ import annotations

import json
import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import pytest

from bindprobe.model.case import Case
from bindprobe.model.messages import Ending, Examiner
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.pytest_plugin import flag_for_check, guard, hooks
from bindprobe.pytest_plugin.journal import Phase

_FRAMES_WITH_VALUES = 3
DEAD_PYTEST, OWN_PROCESS = "dead pytest", "own process"
"""Values of a report's `bindprobe_elsewhere`: where a test ran, if the plugins that hear of it did not see it run."""


class Test(Protocol):
    @property
    def nodeid(self) -> str: ...
    @property
    def location(self) -> tuple[str, int | None, str]: ...


def examiners() -> tuple[Examiner, ...]:
    if not (folder := guard.folder()):
        return ()
    from bindprobe.checks.guard import examiner

    return (examiner(folder),)


def watched(case: Case) -> tuple[Case, Path]:
    """The case as this process runs it, and its scratch folder."""
    if not (folder := guard.folder()):
        return case, Path()
    return guard.check().added_to(case), folder


def with_output(ending: Ending, out: str, err: str) -> Ending:
    """Add what pytest had captured. The monitor has read standard error too, which a fixture may have moved."""
    return replace(ending, stdout=out, stderr=err if ending.stderr in err else err + ending.stderr)


def judged(ending: Ending, case: Case) -> Outcome:
    from bindprobe.running.python.fork_outcome import outcome_of
    from bindprobe.running.values.shown import shown

    return outcome_of(ending, *watched(shown(case)))


def named(outcome: Outcome, nodeid: str) -> Outcome:
    from bindprobe.diagnosis.hints import advise

    flag = "--bindprobe"
    if outcome.guarded:
        flag = flag_for_check("guard" if outcome.guarded.sampled else guard.check().unsampled)
    command = ["pytest", flag, *filter(None, [nodeid])]
    names_its_check = outcome.rerun and outcome.rerun.startswith("pytest ")
    rerun = outcome.rerun if names_its_check else shlex.join(command)
    return advise(replace(outcome, source=nodeid or "pytest", rerun=rerun))


def attached(*outcomes: Outcome) -> dict[str, Any]:
    return {"bindprobe_outcomes": json.dumps([asdict(outcome) for outcome in outcomes])}


def sections(outcome: Outcome, phase: str) -> list[tuple[str, str]]:
    """Values go in a section, and not in the failure's text, which JUnit XML and annotations repeat."""
    from bindprobe.report import excerpts, wording

    values = wording.printable("\n".join(excerpts.value_lines(outcome, _FRAMES_WITH_VALUES)))
    streams = {"stdout": outcome.stdout, "stderr": outcome.stderr}
    captured = [(f"Captured {name} {phase}".strip(), text) for name, text in streams.items() if text]
    return [("bindprobe source and values", values), *captured] if values else captured


def xfail_reason(item: pytest.Item) -> str | None:
    """Why a death would be an expected failure, if it would. pytest is asked what it makes of a plain failure."""
    if not item.get_closest_marker("xfail"):
        return None

    def fail() -> None:
        hooks.only(item.config, "pytest_runtest_setup", ["skipping"])(item=item)
        pytest.fail("", pytrace=False)

    make_report = hooks.only(item.config, "pytest_runtest_makereport", ["runner", "skipping"])
    reason = getattr(make_report(item=item, call=pytest.CallInfo.from_call(fail, "call")), "wasxfail", None)
    return None if reason is None else str(reason)


def report_for(test: Test, phase: Phase, failure: str | None, **more: Any) -> pytest.TestReport:
    """A report that passes if there is no `failure`."""
    keywords: dict[str, Any] = dict.fromkeys(getattr(test, "keywords", ()), 1)
    result: Literal["passed", "failed"] = "failed" if failure else "passed"
    return pytest.TestReport(test.nodeid, test.location, keywords, result, failure, phase, **more)


def death_report(
    test: Test,
    phase: Phase,
    outcome: Outcome,
    before: pytest.TestReport | None = None,
    expect: Verdict = Verdict.OK,
    xfail: str | None = None,
) -> pytest.TestReport:
    """`before` is the report of the test's last phase, and `xfail` the reason if it is expected to fail."""
    from bindprobe.report import plain

    outcome = named(outcome, test.nodeid)
    report = report_for(
        test,
        phase,
        None if outcome.verdict == expect else plain.account(outcome),
        sections=[*(before.sections if before else ()), *sections(outcome, phase)],
        user_properties=before.user_properties if before else None,
        duration=outcome.seconds or 0.0,
        **({} if outcome.verdict == expect else attached(outcome)),
    )
    report.keywords = before.keywords if before else report.keywords
    if report.failed and outcome.verdict.is_finding and xfail is not None:
        report.outcome, report.wasxfail = "skipped", xfail
    return report


def teardown_after(test: Test, report: pytest.TestReport) -> pytest.TestReport:
    """Reporters finish a test at its teardown's report, so a test that has died needs one too."""
    return report_for(test, "teardown", None, sections=report.sections, user_properties=report.user_properties)


def collection_report(nodeid: str, outcome: Outcome) -> pytest.CollectReport:
    from bindprobe.report import plain

    outcome = named(outcome, nodeid)
    more = {"sections": sections(outcome, ""), "bindprobe_elsewhere": OWN_PROCESS, **attached(outcome)}
    return pytest.CollectReport(nodeid, "failed", plain.account(outcome), None, **more)
