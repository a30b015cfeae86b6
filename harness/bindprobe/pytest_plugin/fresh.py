"""A test in a pytest of its own, for a check that must prepare the process before it starts."""

from __future__ import annotations

import os
import pickle
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from bindprobe.checks import Plain
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.case import Case, Instrument
from bindprobe.model.environment import Environment
from bindprobe.model.errors import UsageError
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.pytest_plugin import flag_for_check
from bindprobe.pytest_plugin.events import is_report
from bindprobe.pytest_plugin.leaks import summary
from bindprobe.pytest_plugin.leaks.plugin import is_marked_for_leaks
from bindprobe.pytest_plugin.leaks.restart import unmetered
from bindprobe.pytest_plugin.relay import Relay
from bindprobe.pytest_plugin.reruns import NO_OUTPUT, seeds_of
from bindprobe.pytest_plugin.settings import Settings
from bindprobe.running.python.fork_outcome import inside_runner
from bindprobe.running.values.shown import shown

GRACE = 30
"""Seconds beyond its time limit, in which a fresh pytest that has hung is examined."""
_ARGUMENTS = ("-p", "no:faulthandler", "--capture=tee-sys", "-qq")
_OPTIONS: dict[str, object] = {
    **dict.fromkeys(("looponfail", "lf", "failedfirst", "stepwise", "stepwise_skip", "stepwise_reset"), False),
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "maxfail": 0,
    "no_summary": True,
    "no_cleanup": True,
}
"""The run is the parent's, less whatever spreads it, picks from it, ends it early or deletes snapshots."""


@dataclass(frozen=True)
class _UnderPytest(Instrument):
    """The case's script is the test's file, so that lines are that file's. It is pytest that runs it."""

    items: Sequence[pytest.Item]
    folder: Path
    imports_all: bool
    """Whether to import every test file, as the parent did, and not only those of these tests."""

    def prepare(self, launch: Launch, scratch: Path) -> None:
        assert launch.job
        launch.job["source"] = ""
        launch.variables.pop("PYTEST_XDIST_WORKER", None)
        launch.variables["COVERAGE_FILE"] = str(self.folder / "coverage")
        config = self.items[0].config
        arguments = [os.fspath(word) for word in config.invocation_params.args]
        end = arguments.index("--") if "--" in arguments else len(arguments)
        arguments[end:end] = [*_ARGUMENTS, *(["--no-cov"] if hasattr(config.option, "no_cov") else [])]
        driver = Path(__file__).with_name("target") / "driver.py"
        tests = [(str(item.path), plain_id(item), item.nodeid) for item in self.items]
        (self.folder / "events").unlink(missing_ok=True)  # If a check runs the test again, the last run is reported.
        (self.folder / "tests").write_bytes(pickle.dumps(tests))
        options = NO_OUTPUT | _OPTIONS | seeds_of(config)
        launch.add_hook(
            driver,
            arguments=arguments,
            options=options,
            folder=str(self.folder),
            search_path=sys.path,
            imports_all=self.imports_all,
        )

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        story = tuple(replace(event, frames=inside_runner(event.frames)) for event in outcome.story)
        return replace(outcome, frames=inside_runner(outcome.frames), story=story)


def plain_id(item: pytest.Item) -> str:
    """Without the name of its group, which xdist's `loadgroup` appends."""
    is_grouped = getattr(item.config.option, "loadgroup", False) and item.get_closest_marker("xdist_group")
    return item.nodeid.rpartition("@")[0] if is_grouped else item.nodeid


@dataclass(frozen=True)
class Run:
    """What came of a fresh pytest."""

    outcome: Outcome
    events: list[tuple[Any, ...]]
    """For a Relay."""
    unrepeatable: str | None

    def _reports(self, phase: str) -> list[dict[str, Any]]:
        return [event[1] for event in self.events if is_report(event, phase)]

    @property
    def has_ended(self) -> bool:
        return bool(self._reports("teardown"))

    @property
    def passes(self) -> dict[str, bool]:
        """By node id, for each test that was called."""
        return {report["nodeid"]: report["outcome"] == "passed" for report in self._reports("call")}

    @property
    def has_passed(self) -> bool:
        return any(self.passes.values())

    @property
    def obstacle(self) -> str | None:
        """Why a measurement has shown nothing either way."""
        if self.outcome.verdict not in (Verdict.OK, Verdict.UNCHECKED, Verdict.HANG, Verdict.OUT_OF_MEMORY):
            return None
        if self.outcome.verdict.is_finding:
            return f"its measurement ended with the verdict {self.outcome.verdict}"
        if not self.has_passed:
            return "it does not pass alone in a fresh pytest" if self.has_ended else "a fresh pytest did not run it"
        if self.unrepeatable or self.outcome.verdict is Verdict.OK:
            return self.unrepeatable
        return f"its measurement is inconclusive. {self.outcome.message}".replace("--timeout", "--bindprobe-timeout")


def case_of(items: Sequence[pytest.Item], how: Settings, folder: Path) -> Case:
    """A pytest that runs these tests, and keeps its own files in `folder`."""
    return replace(
        how.case(items[-1].path),
        environment=Environment(python=sys.executable),
        variables=unmetered(),
        cwd=items[-1].config.invocation_params.dir,
        instruments=(_UnderPytest(items, folder, imports_all=not how.check),),
    )


def start(items: Sequence[pytest.Item], how: Settings) -> Run:
    """Run one test under a check, or some tests under none. Raises BindprobeError."""
    check = how.check or Plain()
    with TemporaryFolder() as scratch:
        case = case_of(items, how, scratch)
        if any(side.environment != case.environment for side in check.sides(case)):
            raise UsageError(f"The check `{check.name}` cannot take a test, since it runs in a second environment.")
        outcome = check.run(shown(case))
        events = list(_read(scratch / "events"))
    unrepeatable = next((event[1] for event in events if event[0] == "unrepeatable"), None)
    return Run(outcome, [event for event in events if event[0] != "unrepeatable"], unrepeatable)


def run(item: pytest.Item, how: Settings, relay: Relay) -> None:
    """Run and report a test that this process does not run at all."""
    ran = start([item], how)
    verdict = ran.outcome.verdict
    is_undecided = how.leaks and ran.has_passed and verdict in (Verdict.OK, Verdict.UNCHECKED) and ran.obstacle
    is_excused = is_undecided and not is_marked_for_leaks(item)  # A marker demands an answer, and the flag does not.
    stands = (verdict is Verdict.OK and not is_undecided) or (verdict is Verdict.UNCHECKED and not ran.has_passed)
    result = summary.not_checked(ran.obstacle) if is_undecided else summary.result_of(verdict)
    # What was found while it ran replaces the test's own result, and leaves only its start and its setup.
    keeps_result = ran.has_ended and (stands or is_excused)
    for kind, *details in ran.events if keeps_result or not ran.has_ended else ran.events[:2]:
        if kind == "report" and how.leaks and (ran.has_passed or verdict.is_finding):
            details[0]["user_properties"].append((summary.PROPERTY, result))
        if is_report((kind, *details), "call") and verdict is Verdict.OK and (guarded := ran.outcome.guarded):
            details[0]["bindprobe_guarded"] = [item.nodeid, asdict(guarded), list(ran.outcome.notes)]
        relay(kind, *details)
    if keeps_result:
        return
    if is_undecided:
        relay.refuse(f"bindprobe: leaks {result}")
    elif verdict is Verdict.OK:
        relay.refuse(f"bindprobe: a fresh pytest did not run this test.\n{ran.outcome.stdout}{ran.outcome.stderr}")
    else:
        assert how.check
        relay.died(replace(ran.outcome, rerun=shlex.join(["pytest", flag_for_check(how.check.name), item.nodeid])))


def _read(file: Path) -> Iterator[tuple[Any, ...]]:
    with suppress(OSError, EOFError, pickle.UnpicklingError), file.open("rb") as stream:
        while True:
            yield pickle.load(stream)
