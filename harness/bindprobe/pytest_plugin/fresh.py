"""A test in a pytest of its own, for the allocators that can only be loaded as a process starts."""

from __future__ import annotations

import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from bindprobe.environments.spec import Environment
from bindprobe.isolation.case import Instrument
from bindprobe.isolation.forked import inside_runner
from bindprobe.isolation.messages import Ending, Launch
from bindprobe.isolation.supervisor import run_case
from bindprobe.memory.guard import guarded
from bindprobe.memory.leaks import measured
from bindprobe.outcome import Outcome, Verdict
from bindprobe.pytest_plugin.relay import Relay
from bindprobe.pytest_plugin.settings import Settings


@dataclass(frozen=True)
class _Driver(Instrument):
    """The case's script is the test's file, so that lines are that file's. It is pytest that runs it."""

    item: pytest.Item
    events: Path

    def prepare(self, launch: Launch, scratch: Path) -> None:
        assert launch.job
        launch.job["source"] = ""
        launch.variables.pop("PYTEST_XDIST_WORKER", None)
        arguments = [os.fspath(word) for word in self.item.config.invocation_params.args]
        driver = Path(__file__).with_name("target") / "driver.py"
        launch.add_hook(
            driver, arguments=arguments, nodeid=self.item.nodeid, events=str(self.events), search_path=sys.path
        )

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        story = tuple(replace(event, frames=inside_runner(event.frames)) for event in outcome.story)
        return replace(outcome, frames=inside_runner(outcome.frames), story=story)


def run(item: pytest.Item, how: Settings, relay: Relay) -> None:
    with tempfile.TemporaryDirectory(prefix="bindprobe-") as scratch:
        file = Path(scratch, "events")
        case = replace(
            how.case(item.path), environment=Environment(python=sys.executable), cwd=item.config.invocation_params.dir
        )
        case = measured(case) if how.leaks else guarded(case)
        outcome = run_case(replace(case, instruments=(*case.instruments, _Driver(item, file))))
        events = list(_read(file))
    reports = [event[1] for event in events if event[0] == "report"]
    has_run = any(report["when"] == "teardown" for report in reports)
    is_measured = any(report["when"] == "call" and report["outcome"] == "passed" for report in reports)
    if has_run and (outcome.verdict is Verdict.OK or (outcome.verdict is Verdict.UNCHECKED and not is_measured)):
        for event in events:
            relay(*event)
        return
    for event in events[:2] if has_run else events:  # What was found while it ran replaces the test's own result.
        relay(*event)
    if outcome.verdict is Verdict.OK:
        relay.refuse(f"bindprobe: a fresh pytest did not run this test.\n{outcome.stdout}{outcome.stderr}")
    else:
        relay.died(outcome)


def _read(file: Path) -> Iterator[tuple[Any, ...]]:
    with suppress(OSError, EOFError, pickle.UnpicklingError), file.open("rb") as stream:
        while True:
            yield pickle.load(stream)
