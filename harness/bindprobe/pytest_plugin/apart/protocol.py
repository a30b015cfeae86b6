"""Running a test in another process, in the place of pytest's own protocol."""

from __future__ import annotations

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, cast

import pytest

from bindprobe.model.case import MAX_TIMEOUT
from bindprobe.model.errors import BindprobeError, UsageError
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.pytest_plugin import coverage_data, deaths, events, guard, hooks, settings, shrinking
from bindprobe.pytest_plugin.apart.forks import ForkPool
from bindprobe.pytest_plugin.events import Event
from bindprobe.pytest_plugin.relay import Relay
from bindprobe.pytest_plugin.settings import Settings


@contextmanager
def running_apart(session: pytest.Session) -> Iterator[None]:
    """A hook of our own would not do: other plugins' wrappers around the protocol belong in the test's process."""
    relay = session.config.hook
    protocol = _Protocol(session, relay.pytest_runtest_protocol)
    setattr(relay, "pytest_runtest_protocol", protocol)  # noqa: B010
    try:
        yield
    finally:
        setattr(relay, "pytest_runtest_protocol", protocol.original)  # noqa: B010
        protocol.close()


class _Protocol:
    def __init__(self, session: pytest.Session, original: Any) -> None:
        self.original, self._session, self._config = original, session, session.config
        self._recorder: Any = self._config.pluginmanager.get_plugin("bindprobe-recorder")
        self._is_each: bool = self._config.option.bindprobe_isolation == "each"
        self._is_shared = bool(self._recorder) and not self._is_each
        self._usual = settings.of_options(self._config.option)
        self._forks = ForkPool(session, original, forks_ahead=self._is_each)
        self._has_run_here = False
        if self._is_each and self._recorder:
            self._recorder.lift_limits()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def close(self) -> None:
        self._forks.close()

    def __call__(self, *, item: pytest.Item, nextitem: pytest.Item | None) -> Any:
        if not self._is_apart(item):
            self._has_run_here = True
            return self.original(item=item, nextitem=nextitem)
        with self._recorder.running_apart(item) if self._recorder else nullcontext():
            relay = Relay(item)
            try:
                self._run(item, relay)
            except BindprobeError as error:
                relay.refuse(f"bindprobe: {error}")
            if self._has_run_here:
                self._tear_down_here(item, nextitem)
        return True

    def _is_apart(self, item: pytest.Item) -> bool:
        if getattr(item, "supervises_itself", False):
            return False
        if not item.get_closest_marker("bindprobe"):
            return self._is_each or self._needs_fresh_pytest(item, self._usual)
        try:
            how = settings.of_item(item)
        except UsageError:
            return True  # where it is refused
        fits = how.memory == self._usual.memory and how.expect is Verdict.OK and not self._needs_fresh_pytest(item, how)
        return not (self._is_shared and fits)

    def _needs_fresh_pytest(self, item: pytest.Item, how: Settings) -> bool:
        """Whether the test has a check that this process was not started with."""
        if how.leaks:
            screening: Any = self._config.pluginmanager.get_plugin("bindprobe-leaks")
            return not (screening and screening.screens(item))
        if how.oom and (sweep := self._config.pluginmanager.get_plugin("bindprobe-oom")):
            return not cast(Any, sweep).takes(item)
        return not guard.provides(how.check) if how.guard else how.check is not None

    def _run(self, item: pytest.Item, relay: Relay) -> None:
        how = settings.of_item(item) if item.get_closest_marker("bindprobe") else self._usual
        relay.expect = how.expect
        if self._needs_fresh_pytest(item, how):
            from bindprobe.pytest_plugin import fresh

            fresh.run(item, how, relay)
        elif self._is_shared:
            self._run_in_new_pytest(item, how, relay)
        else:
            self._run_in_fork(item, how, relay)

    def _run_in_new_pytest(self, item: pytest.Item, how: Settings, relay: Relay) -> None:
        """Not in a fork of this one, which would lack the threads that the tests so far have started."""
        plan, place = [each.nodeid for each in self._session.items], self._recorder.places[item]
        told, ending, coverage_file = self._recorder.ask("apart", plan, place, str(item.path), how.memory)
        for event in told:
            if not (ending and (event[0] == "finish" or events.is_report(event, "teardown"))):
                relay(*event)
        if coverage_file:
            coverage_data.merge(coverage_file)
        if ending:
            relay.died(deaths.judged(ending, how.case(item.path)))
        elif not told:
            relay.refuse("bindprobe: a pytest of its own did not get as far as this test.")

    def _run_in_fork(self, item: pytest.Item, how: Settings, relay: Relay) -> None:
        seed = random.SystemRandom().getrandbits(64) if shrinking.is_hypothesis_test(item) else None
        outcome = self._forks.run(item, how, relay, seed)
        if outcome is None:
            return
        is_news = outcome.verdict is Verdict.CRASH and how.expect is Verdict.OK
        if not (is_news and seed is not None and relay.phase == "call" and self._shrink(item, how, relay, seed)):
            relay.died(self._explained(outcome))

    def _shrink(self, item: pytest.Item, how: Settings, relay: Relay, seed: int) -> bool:
        """Report a second run, under Hypothesis's shrinker, in the place of the first, if that meets the crash too."""
        told: list[Event] = []
        slower = replace(how, timeout=min(how.timeout + shrinking.EXTRA_SECONDS, MAX_TIMEOUT))
        if self._forks.run(item, slower, lambda *event: told.append(event), seed, shrinks=True):
            return False
        if not any(event[0] == "report" and "bindprobe_outcomes" in event[1] for event in told):
            return False
        for event in told:
            if event[0] != "start" and not events.is_report(event, "setup"):
                relay(*event)
        return True

    def _explained(self, outcome: Outcome) -> Outcome:
        if outcome.cause != "blocked":
            return outcome
        import psutil

        usual = threading.active_count() if hasattr(self._config, "workerinput") else 1
        if psutil.Process().num_threads() <= usual:
            return outcome
        note = (
            "This test ran in a fork, which lacks the threads that pytest's process had started, and it may be waiting "
            "for one of them. Plain `--bindprobe` does not fork."
        )
        return outcome.with_notes(note)

    def _tear_down_here(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """What earlier tests have set up in this process, and the next test does not need."""
        tear_down = hooks.only(self._config, "pytest_runtest_teardown", ["runner", "capturemanager"])
        call = pytest.CallInfo.from_call(lambda: tear_down(item=item, nextitem=nextitem), "teardown")
        if call.excinfo:
            item.ihook.pytest_runtest_logreport(report=pytest.TestReport.from_item_and_call(item, call))
