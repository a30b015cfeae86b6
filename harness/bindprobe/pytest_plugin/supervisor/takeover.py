"""The supervisor's loop: start a pytest, and after each death another, until one gets to the end."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from bindprobe.model.errors import BindprobeError
from bindprobe.model.outcome import Outcome
from bindprobe.pytest_plugin import deaths, events
from bindprobe.pytest_plugin.assignments import History, Rerun
from bindprobe.pytest_plugin.events import Event
from bindprobe.pytest_plugin.journal import BegunTest, Progress
from bindprobe.pytest_plugin.settings import Settings
from bindprobe.pytest_plugin.supervisor import last_words
from bindprobe.pytest_plugin.supervisor.distribution import ControllerLink
from bindprobe.pytest_plugin.supervisor.investigation import Investigation
from bindprobe.pytest_plugin.supervisor.launcher import EndedPytest, Launcher
from bindprobe.pytest_plugin.supervisor.signals import Signals

if TYPE_CHECKING:
    from bindprobe.model.messages import Ending

_NO_TEST = BegunTest(-1, "bindprobe::exit", ("bindprobe", None, "exit"), "", is_apart=False, is_property=False)


class Supervisor:
    def __init__(self, config: pytest.Config, limits: Settings, channel: object) -> None:
        """`channel` leads to the controller, in an xdist worker."""
        self._config, self._limits = config, limits
        self._history = History(int.from_bytes(os.urandom(8)))
        self._controller = ControllerLink(channel) if channel else None
        self._junit_file = None if channel else last_words.junit_file(config)
        self._signals = Signals()
        self._launchers = [Launcher(self._history, self._signals, limits.details)]
        self._last: EndedPytest | None = None

    def run(self) -> int:
        """The exit code, or minus the signal that the user ended the run with. Raises Forked in each new pytest."""
        status = None
        try:
            while status is None:
                commands = self._controller.new_pytest() if self._controller else None
                self._last = self._launchers[0].run(self._limits.memory, None, self._answer, commands)
                status = self._after(self._last)
        except BindprobeError as error:
            status = last_words.give_up(self._junit_file, self._history, str(error), pytest.ExitCode.INTERNAL_ERROR)
        if self._controller:
            self._controller.say_farewell()
        for launcher in self._launchers:
            launcher.close()
        self._signals.restore()
        return status

    def events(self) -> list[Event]:
        """Those of the whole run."""
        tests = self._last.progress.tests if self._last and not self._last.has_died else []
        return [*self._history.shown, *self._history.unshown, *(event for test in tests for event in test.events)]

    def _answer(self, kind: str, *details: Any) -> object:
        if kind == "apart":
            return self._run_apart(*details)
        assert self._controller
        self._controller.on_event(*details)
        return None

    def _run_apart(
        self, plan: list[str], place: int, file: str, memory: int | None
    ) -> tuple[list[Event], Ending | None, str | None]:
        """One test in a pytest of its own, while the shared one waits: its events, its death, and its coverage."""
        if len(self._launchers) == 1:
            self._launchers.append(Launcher(self._history, self._signals, self._limits.details))
        known, self._history.plan = self._history.plan, self._history.plan or plan
        ended = self._launchers[1].run(memory, Rerun((place,), file, is_first_run=True))
        self._history.plan = known
        told = [event for test in ended.progress.tests for event in test.events]
        return told, ended.ending if ended.has_died else None, ended.progress.coverage_file

    def _after(self, ended: EndedPytest) -> int | None:
        """The run's status, or None if a new pytest is to take over."""
        history, ending = self._history, ended.ending
        if not ended.has_died:
            if history.deaths and not ended.progress.has_taken_over:
                reason = "The pytest that was to take over did not get as far as the tests."
                return last_words.give_up(
                    self._junit_file, history, reason, ending.exit_code or pytest.ExitCode.INTERNAL_ERROR
                )
            return ending.exit_code or 0
        if ending.signal and ending.signal.number in self._signals.received:
            return -ending.signal.number
        self._remember(ended.progress)
        investigation = Investigation(self._config, self._limits, self._launchers[0], self._signals, ended)
        status = self._handle(ended.progress, investigation)
        history.is_interrupted = bool(self._signals.received)
        return status

    def _remember(self, progress: Progress) -> None:
        history = self._history
        if history.plan is None:
            history.plan = progress.plan
        history.seeds = history.seeds or progress.seeds
        if progress.has_taken_over:
            history.shown, history.unshown = [*history.shown, *history.unshown], []
        history.done |= {test.place for test in progress.tests}
        history.shown += [event for test in progress.tests for event in test.events]
        if progress.coverage_file:
            with suppress(OSError):  # The next pytest may erase it, as left over from some earlier run.
                copy = self._launchers[0].scratch / "earlier.coverage"
                history.coverage_file = Path(shutil.copyfile(progress.coverage_file, copy))

    def _handle(self, progress: Progress, investigation: Investigation) -> int | None:
        from bindprobe.report import plain

        history, collector = self._history, progress.collector
        if progress.stage == "exiting":
            return self._at_exit(progress, investigation)
        if progress.stage == "collecting" and collector and collector[0] not in history.dead_collectors:
            nodeid, outcome = collector[0], investigation.outcome(collector[1])
            history.dead_collectors[nodeid] = outcome
        elif progress.stage == "testing" and progress.tests:
            nodeid, (outcome, told) = progress.tests[-1].nodeid, investigation.in_test()
            self._report(told, progress.tests[-1], outcome)
        elif progress.stage == "finishing" and progress.plan is not None and not history.is_over:
            outcome, blamed = investigation.after_tests()
            test = blamed or (progress.tests or [_NO_TEST])[-1]
            nodeid, history.is_over = test.nodeid, True
            self._report(investigation.error_after(test, outcome), test, outcome)
        else:
            return self._cannot_go_on(progress, investigation.outcome(None))
        history.deaths.append(f"{nodeid}: {plain.account(outcome)}")
        return None

    def _report(self, told: list[Event], test: BegunTest, outcome: Outcome) -> None:
        if self._controller:
            self._controller.report(told, test.place, outcome.seconds or 0.0)
            return
        shown = self._history.shown
        if test.has_ended:  # Its teardown did not pass after all, and JUnit has room for only one.
            shown[:] = [event for event in shown if not _is_passed_teardown(event, test.nodeid)]
        self._history.unshown += told

    def _at_exit(self, progress: Progress, investigation: Investigation) -> int:
        outcome, blamed = investigation.after_tests()
        if not self._controller:
            nodeid = blamed.nodeid if blamed else ""
            return last_words.report_exit(self._config, deaths.named(outcome, nodeid), progress.summary)
        test = blamed or _NO_TEST
        self._report(investigation.error_after(test, outcome), test, outcome)
        return pytest.ExitCode.TESTS_FAILED

    def _cannot_go_on(self, progress: Progress, outcome: Outcome) -> int:
        from bindprobe.report import plain

        reason, status = {
            "starting": ("Loading a conftest file or starting a plugin killed the process.", 4),
            "collecting": ("The process died during the collection, and not in any one test file.", 2),
        }.get(progress.stage, ("The process died outside any test, so a new one would fare no better.", 1))
        return last_words.give_up(self._junit_file, self._history, f"{reason}\n{plain.account(outcome)}", status)


def _is_passed_teardown(event: Event, nodeid: str) -> bool:
    return events.is_report(event, "teardown") and (event[1]["nodeid"], event[1]["outcome"]) == (nodeid, "passed")
