"""The plugin behind `--bindprobe-oom`. The sweep comes first, and the tests then run as they always do."""

from __future__ import annotations

import json
from collections.abc import Generator
from dataclasses import asdict, replace
from typing import Any

import msgspec
import pytest

from bindprobe.checks.oom.results import NOTHING_TO_FAIL
from bindprobe.model.errors import BindprobeError, UsageError
from bindprobe.model.outcome import Verdict
from bindprobe.pytest_plugin import deaths, fresh, settings
from bindprobe.pytest_plugin.oom import sharing
from bindprobe.pytest_plugin.oom.sweep import Sweep, SweptTest
from bindprobe.pytest_plugin.settings import Settings

_NAMED = 10


class OomCheck:
    def __init__(self, config: pytest.Config, how: Settings, *, sweeps: bool) -> None:
        self._config, self._how, self._sweeps = config, how, sweeps
        self._results: dict[str, SweptTest] = {}
        self._reported: dict[str, dict[str, Any]] = {}
        """What the reports have said, by node id. Under xdist, they are all that the controller has."""

    def takes(self, item: pytest.Item) -> bool:
        """A test whose marker asks for more is checked in a pytest of its own."""
        try:
            how = settings.of_item(item)
        except UsageError:
            return False
        is_usual = how.check == self._how.check and how.expect is Verdict.OK
        return is_usual and not getattr(item, "supervises_itself", False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        options = self._config.option
        will_run = not options.collectonly and (not session.testsfailed or options.continue_on_collection_errors)
        if self._sweeps and will_run and (items := list(filter(self.takes, session.items))):
            subject = [str(self._config.rootpath), *(item.nodeid for item in items)]
            text = sharing.once(subject, lambda: self._sweep(items))
            self._results = msgspec.convert(json.loads(text), dict[str, SweptTest])
        return (yield)

    def _sweep(self, items: list[pytest.Item]) -> str:
        try:
            results = Sweep(items, self._how).results()
        except BindprobeError as error:
            results = {fresh.plain_id(item): SweptTest(obstacles=[str(error)]) for item in items}
        return json.dumps({nodeid: asdict(result) for nodeid, result in results.items()})

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        result = self._results.get(fresh.plain_id(item))
        if result and report.when == "setup":
            report.bindprobe_oom = json.dumps(asdict(replace(result, findings=[])) | {"found": len(result.findings)})
        if result and result.findings and (report.when == "call" or (report.when == "setup" and not report.passed)):
            _fail(report, result)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if text := getattr(report, "bindprobe_oom", None):
            self._reported[report.nodeid] = json.loads(text)

    def _total(self, name: str) -> int:
        return sum(each[name] for each in self._reported.values())

    def _obstacles(self) -> list[str]:
        said = sorted(self._reported.items())
        return [f"{nodeid} - not tried: {reason}" for nodeid, each in said for reason in each["obstacles"]]

    def _falls_short(self) -> bool:
        return bool(self._reported) and (not self._total("stacks") or bool(self._obstacles()))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._falls_short() and not hasattr(self._config, "workerinput"):
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._reported:
            return
        terminalreporter.section("bindprobe: failed allocations", red=self._falls_short())
        obstacles, stacks = self._obstacles(), self._total("stacks")
        lines = list(obstacles) if terminalreporter.verbosity > 0 else obstacles[:_NAMED]
        if len(lines) < len(obstacles):
            lines.append(f"  and {len(obstacles) - len(lines):,} more, which -v lists")
        lines += next(iter(self._reported.values()))["notes"]
        if stacks or obstacles:
            lines.append(f"call stacks: {stacks:,}; distinct failures: {self._total('found'):,}")
        else:
            lines.append(f"{NOTHING_TO_FAIL}.")
        if self._falls_short():
            lines.append("What was not checked is no pass, so this run fails.")
        for line in lines:
            terminalreporter.write_line(line)


def _fail(report: pytest.TestReport, result: SweptTest) -> None:
    from bindprobe.report import plain

    outcomes = [replace(deaths.named(each, report.nodeid), rerun=each.rerun) for each in result.findings]
    accounts = [f"{plain.account(outcome)}\n\nRun it again: {outcome.rerun}" for outcome in outcomes]
    report.longrepr = "\n\n".join([str(report.longrepr), *accounts] if report.failed else accounts)
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)
    vars(report).update(deaths.attached(*outcomes))
