"""From a death to its report: reruns that say what it needs, and Hypothesis's smallest example."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pytest

from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.pytest_plugin import deaths, events
from bindprobe.pytest_plugin.assignments import Rerun
from bindprobe.pytest_plugin.events import Event
from bindprobe.pytest_plugin.journal import BegunTest, Phase
from bindprobe.pytest_plugin.settings import Settings
from bindprobe.pytest_plugin.supervisor import causes
from bindprobe.pytest_plugin.supervisor.causes import Inconclusive
from bindprobe.pytest_plugin.supervisor.launcher import EndedPytest, Launcher
from bindprobe.pytest_plugin.supervisor.signals import Signals

_AFTER_THE_END = ("finishing", "exiting")


class Investigation:
    """Of one pytest that has died."""

    def __init__(
        self, config: pytest.Config, limits: Settings, launcher: Launcher, signals: Signals, ended: EndedPytest
    ) -> None:
        self._config, self._limits, self._launcher, self._signals = config, limits, launcher, signals
        self._ended, self._progress = ended, ended.progress
        self._shared = [test for test in ended.progress.tests if not test.is_apart and test.place >= 0]

    def outcome(self, file: str | None) -> Outcome:
        """With its lines in that file."""
        return deaths.judged(self._ended.ending, self._limits.case(Path(file) if file else None))

    def in_test(self) -> tuple[Outcome, list[Event]]:
        """The death, and the events that complete the last test."""
        test = self._progress.tests[-1]
        outcome, phase = self.outcome(test.path), "teardown" if test.has_ended else self._progress.phase
        if test.has_ended or test.is_apart:
            outcome = outcome.with_notes("It was pytest's process that died, outside this test's own code.")
        elif outcome.verdict is Verdict.CRASH and test.place >= 0:
            is_own = True
            if earlier := self._shared[:-1]:
                is_own, note = causes.of_crash_in_test(
                    lambda: self._crashes_again([test], only_file=test.path),
                    lambda positions: self._crashes_again([*(earlier[each] for each in positions), test]),
                    earlier,
                )
                outcome = outcome.with_notes(note)
            if is_own and phase == "call" and test.is_property and (shrunk := self._shrunk(test)):
                return outcome, [*self._opening(test, phase), *shrunk]
        return outcome, self._completion(test, phase, outcome)

    def after_tests(self) -> tuple[Outcome, BegunTest | None]:
        """A death as pytest finished or the process exited, and the test to blame for it, if one was found."""
        when = "as it exited" if self._progress.stage == "exiting" else "as pytest was finishing"
        outcome, tests = self.outcome(None), self._shared
        notes, blamed = [f"The process died {when}, after the last test."], None
        if outcome.verdict is Verdict.CRASH and self._progress.plan is not None:
            blamed, note = causes.of_crash_at_exit(lambda at: self._crashes_again([tests[each] for each in at]), tests)
            notes.append(note)
        return (self.outcome(blamed.path) if blamed else outcome).with_notes(*notes), blamed

    def error_after(self, test: BegunTest, outcome: Outcome) -> list[Event]:
        """An error in the teardown of a test that has already been reported."""
        return [self._event(deaths.death_report(test, "teardown", outcome))]

    def _crashes_again(self, tests: Sequence[BegunTest], only_file: str | None = None) -> bool:
        if self._signals.received:
            raise Inconclusive("the run was interrupted")
        rerun = self._launcher.run(self._limits.memory, Rerun(tuple(test.place for test in tests), only_file))
        first, again = self._progress, rerun.progress
        has_run_all = len(again.tests) == len(tests) and again.plan is not None
        if first.stage in _AFTER_THE_END:
            has_got_there, has_got_past = has_run_all and again.stage in _AFTER_THE_END, not rerun.has_died
        else:
            has_got_there = has_run_all and again.stage == "testing" and again.phase == first.phase
            has_got_past = has_run_all and (again.tests[-1].has_ended or again.phase == "teardown" != first.phase)
        if has_got_there and rerun.ending.how == "signal":
            return True
        if has_run_all and has_got_past and not self._signals.received:
            return False
        raise Inconclusive("a rerun " + ("hung" if rerun.ending.how == "timeout" else "ended before it came to that"))

    def _shrunk(self, test: BegunTest) -> list[Event] | None:
        """A rerun's events from the call on, with each example in a fork, if that meets the crash too."""
        rerun = self._launcher.run(self._limits.memory, Rerun((test.place,), test.path, shrinks=True))
        for again in rerun.progress.tests[:1]:
            told = [event for event in again.events if event[0] != "start" and not events.is_report(event, "setup")]
            if again.has_ended and any(event[0] == "report" and "bindprobe_outcomes" in event[1] for event in told):
                return [_as_part_of(test, event) for event in told]
        return None

    def _opening(self, test: BegunTest, phase: Phase) -> list[Event]:
        """What the reporters must have heard of before a death in that phase, and have not."""
        opening = [] if any(event[0] == "start" for event in test.events) else [("start", test.nodeid, test.location)]
        if phase == "call" and not any(events.is_report(event, "setup") for event in test.events):
            opening.append(self._event(deaths.report_for(test, "setup", None)))
        return opening

    def _completion(self, test: BegunTest, phase: Phase, outcome: Outcome) -> list[Event]:
        reports = [events.report_of(self._config, event[1]) for event in test.events if event[0] == "report"]
        report = deaths.death_report(test, phase, outcome, reports[-1] if reports else None, xfail=test.xfail)
        closing = [report] if phase == "teardown" else [report, deaths.teardown_after(test, report)]
        return [*self._opening(test, phase), *map(self._event, closing), ("finish", test.nodeid, test.location)]

    def _event(self, report: pytest.TestReport) -> Event:
        if self._progress.stage != "exiting":  # By then, every plugin has written what it knew.
            vars(report)["bindprobe_elsewhere"] = deaths.DEAD_PYTEST
        return events.of_report(self._config, report)


def _as_part_of(test: BegunTest, event: Event) -> Event:
    """A rerun's event, under the id that the test had at first."""
    if event[0] == "report":
        return "report", {**event[1], "nodeid": test.nodeid, "bindprobe_elsewhere": deaths.DEAD_PYTEST}
    return ("finish", test.nodeid, test.location) if event[0] == "finish" else event
