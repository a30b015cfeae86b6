"""Running each test in a worker, in the place of pytest's own protocol."""

from __future__ import annotations

import os
import random
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import pytest

from bindprobe.errors import BindprobeError
from bindprobe.isolation.keeper import Child, Death
from bindprobe.outcome import Outcome, Verdict
from bindprobe.pytest_plugin import deaths, is_asked_for, settings
from bindprobe.pytest_plugin.aftermath import Retries
from bindprobe.pytest_plugin.relay import Relay
from bindprobe.pytest_plugin.settings import Settings
from bindprobe.pytest_plugin.startup import guard_folder
from bindprobe.pytest_plugin.worker import Order
from bindprobe.pytest_plugin.workers import Workers

_SHRINKING_SECONDS = 600
_CLOSING_SECONDS = 30
_AHEAD = 256


@contextmanager
def supervising(session: pytest.Session) -> Iterator[None]:
    """A hook of our own would not do: other plugins' wrappers around the protocol belong in the worker alone."""
    hooks = session.config.hook
    supervision = _Supervision(session, hooks.pytest_runtest_protocol)
    setattr(hooks, "pytest_runtest_protocol", supervision)  # noqa: B010
    try:
        yield
    finally:
        setattr(hooks, "pytest_runtest_protocol", supervision.protocol)  # noqa: B010
        supervision.retire()


class _Supervision:
    def __init__(self, session: pytest.Session, protocol: Any) -> None:
        self.protocol, self._session = protocol, session
        self._places = {item: place for place, item in enumerate(session.items)}
        self._is_for_all = is_asked_for(session.config.option)
        self._shares = self._is_for_all and session.config.option.bindprobe_isolation != "each"
        self._workers = Workers(session, protocol)
        self._plain = settings.of_options(session.config.option)
        self._shared: Child | None = None
        self._history: list[Order] = []
        self._seeds = random.SystemRandom()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.protocol, name)

    def __call__(self, *, item: pytest.Item, nextitem: pytest.Item | None) -> Any:
        if not self._is_supervised(item):
            return self.protocol(item=item, nextitem=nextitem)
        relay = Relay(item)
        try:
            how = self._settings(item)
            relay.expect = how.expect
            if self._needs_fresh_process(how):
                from bindprobe.pytest_plugin import fresh

                fresh.run(item, how, relay)
            else:
                self._run(item, nextitem, how, relay)
        except BindprobeError as error:
            relay.refuse(f"bindprobe: {error}")
        self._tear_down_own(item, nextitem)
        return True

    def _is_supervised(self, item: pytest.Item) -> bool:
        is_wanted = self._is_for_all or item.get_closest_marker("bindprobe")
        return bool(is_wanted) and not getattr(item, "supervises_itself", False)

    def _settings(self, item: pytest.Item) -> Settings:
        return settings.of_item(item) if item.get_closest_marker("bindprobe") else self._plain

    def _needs_fresh_process(self, how: Settings) -> bool:
        return how.leaks or (how.guard and not guard_folder())

    def _fits_shared(self, how: Settings) -> bool:
        return (
            self._shares
            and how.memory == self._plain.memory
            and how.expect is Verdict.OK
            and not self._needs_fresh_process(how)
        )

    def _run(self, item: pytest.Item, nextitem: pytest.Item | None, how: Settings, relay: Relay) -> None:
        order = Order(self._places[item], None, self._seeds.getrandbits(64), is_last=True)
        if is_shared := self._fits_shared(how):
            order = replace(order, following=None if nextitem is None else self._places[nextitem], is_last=False)
            order = self._workers.running or replace(order, onward=self._plain_tests_after(order.item))
            if self._shared is None:
                self._shared, self._history = self._workers.start(how), []
        child = self._shared if is_shared and self._shared else self._workers.start(how)
        start = time.monotonic()
        try:
            self._workers.run(
                child, order, how.timeout, relay, forks_ahead=self._is_for_all and not self._shares and bool(nextitem)
            )
            self._history += [order] * is_shared
        except Death as death:
            self._shared = None if is_shared else self._shared
            outcome = deaths.judged(
                replace(death.ending, seconds=time.monotonic() - start), how.case(item.path), item.config
            )
            self._after_death(outcome, order, self._history if is_shared else [], how, relay)
        finally:
            if self._shared and not is_shared:
                self._workers.resume(self._shared, self._plain)

    def _plain_tests_after(self, place: int) -> int:
        following = self._session.items[place + 1 : place + 1 + _AHEAD * self._workers.may_run_ahead]
        return len(
            list(
                takewhile(
                    lambda item: self._is_supervised(item) and not item.get_closest_marker("bindprobe"), following
                )
            )
        )

    def _after_death(self, outcome: Outcome, order: Order, earlier: list[Order], how: Settings, relay: Relay) -> None:
        notes = []
        is_own = True
        if outcome.verdict is Verdict.CRASH and how.expect is Verdict.OK:
            if earlier:
                is_own, note = Retries(self._session, self._workers).explain(order, earlier)
                notes.append(note)
            if is_own and relay.phase == "call" and _is_hypothesis_test(relay.item) and self._shrink(order, how, relay):
                return
        if (
            outcome.cause == "blocked"
            and threading.active_count() > 1
            and not hasattr(relay.item.config, "workerinput")
        ):
            notes.append("Threads that were started during collection do not exist in a worker, which is a fork.")
        relay.died(replace(outcome, notes=(*outcome.notes, *notes)))

    def _shrink(self, order: Order, how: Settings, relay: Relay) -> bool:
        """Report a second run, under Hypothesis's shrinker, in the place of the first, if that meets the crash too."""
        events: list[tuple[Any, ...]] = []
        order = replace(order, following=None, shrinks=True, is_last=True, onward=0)
        try:
            self._workers.run(
                self._workers.start(how, is_muted=True),
                order,
                how.timeout + _SHRINKING_SECONDS,
                lambda *event: events.append(event),
            )
        except Death as death:
            deaths.judged(death.ending, how.case(None), relay.item.config)
            return False
        reports = [event[1] for event in events if event[0] == "report"]
        if not any("bindprobe_outcomes" in report for report in reports):
            return False
        for event in events:
            if event[0] != "start" and not (event[0] == "report" and event[1]["when"] == "setup"):
                relay(*event)
        return True

    def _tear_down_own(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """What unmarked tests have set up in this process, and the next test does not need."""
        state, capture = self._session._setupstate, item.config.pluginmanager.get_plugin("capturemanager")
        if state.stack:
            with capture.item_capture("teardown", item) if capture else nullcontext():
                call = pytest.CallInfo.from_call(lambda: state.teardown_exact(nextitem), "teardown")
            if call.excinfo:
                item.ihook.pytest_runtest_logreport(report=pytest.TestReport.from_item_and_call(item, call))

    def retire(self) -> None:
        if self._shared and not self._shared.connection.closed:
            with suppress(Death, OSError, KeyboardInterrupt):
                if self._workers.running:  # This process has stopped the run, and the worker does not know.
                    os.kill(self._shared.pid, signal.SIGINT)
                while running := self._workers.running:
                    self._workers.run(self._shared, running, _CLOSING_SECONDS, lambda *_: None)
                self._workers.run(self._shared, None, _CLOSING_SECONDS, lambda *_: None)


def _is_hypothesis_test(item: pytest.Item) -> bool:
    test = getattr(item, "obj", None)
    names = getattr(getattr(test, "__code__", None), "co_names", ())
    return getattr(test, "is_hypothesis_test", False) or "run_state_machine_as_test" in names
