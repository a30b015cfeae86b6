"""Passing on to pytest's reporters what a worker says of one test, and what it did not live to say."""

from __future__ import annotations

import warnings
from typing import Any

import pytest

from bindprobe.outcome import Outcome, Verdict
from bindprobe.pytest_plugin import deaths
from bindprobe.pytest_plugin.deaths import Phase


class Relay:
    def __init__(self, item: pytest.Item) -> None:
        self.item, self.expect = item, Verdict.OK
        self._hooks = item.ihook
        self._reports: list[pytest.TestReport] = []
        self._has_started = self._has_finished = False

    @property
    def phase(self) -> Phase:
        """The one that has not been reported yet."""
        if not self._reports:
            return "setup"
        return "call" if len(self._reports) == 1 and self._reports[0].passed else "teardown"

    def __call__(self, kind: str, *details: Any) -> None:
        if kind == "report":
            self._log(
                self._as_expected(self._hooks.pytest_report_from_serializable(config=self.item.config, data=details[0]))
            )
        elif kind == "start":
            self._has_started, self._reports = True, []
            self._hooks.pytest_runtest_logstart(nodeid=details[0], location=details[1])
        elif kind == "finish":
            self._has_finished = True
            self._hooks.pytest_runtest_logfinish(nodeid=details[0], location=details[1])
        else:
            self._warn(*details)

    def _as_expected(self, report: pytest.TestReport) -> pytest.TestReport:
        if (
            self.expect is not Verdict.OK
            and report.when == "call"
            and report.passed
            and type(report) is pytest.TestReport
        ):
            report.outcome = "failed"
            report.longrepr = f"Expected a {self.expect}, and there was none. If the bug is fixed, drop `expect`."
        return report

    def _log(self, report: pytest.TestReport) -> None:
        if type(report) is pytest.TestReport:  # not a subtest's
            self._reports.append(report)
        self._hooks.pytest_runtest_logreport(report=report)

    def _warn(self, text: str, category: Any, file: str, line: int, when: str, nodeid: str, place: object) -> None:
        category = type(category, (Warning,), {}) if isinstance(category, str) else category
        said = warnings.WarningMessage(text, category, file, line)
        arguments = {"warning_message": said, "when": when, "nodeid": nodeid, "location": place}
        self._hooks.pytest_warning_recorded.call_historic(kwargs=arguments)

    def died(self, outcome: Outcome) -> None:
        phase = self.phase
        if phase == "setup" and outcome.verdict is self.expect:  # A test that passes has a call.
            self._start()
            self._log(deaths.report_for(self.item, "setup", None))
            phase = "call"
        self._end_with(deaths.death_report(self.item, phase, outcome, self._reports, self.expect))

    def refuse(self, reason: str) -> None:
        self._end_with(deaths.report_for(self.item, self.phase, reason))

    def _start(self) -> None:
        if not self._has_started:
            self("start", self.item.nodeid, self.item.location)

    def _end_with(self, report: pytest.TestReport) -> None:
        self._start()
        self._log(report)
        if report.when != "teardown":
            more = {"sections": report.sections, "user_properties": report.user_properties}
            self._log(deaths.report_for(self.item, "teardown", None, **more))
        if not self._has_finished:
            self("finish", self.item.nodeid, self.item.location)
