"""Finding a result that depends on memory that was never written.

The case runs with each new block filled with zeros, then with other bytes. A part of the result that repeats under one
fill and changes under another depends on unwritten memory. Filling fewer and fewer blocks then finds the one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from bindprobe.checks import Check
from bindprobe.checks.preload import NOT_LOADED
from bindprobe.checks.printed_runs import Printing, how_it_ended, unchecked
from bindprobe.checks.uninit.fills import Fill, Filler, Pattern, Pools
from bindprobe.checks.uninit.report import mismatch
from bindprobe.checks.uninit.runs import STDERR, STDOUT, NotJudged, Runs, Sample, filler_of
from bindprobe.checks.uninit.search import Block, Dependence, Search
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.outcome import Outcome
from bindprobe.options import option
from bindprobe.running.languages import language_of
from bindprobe.running.session import reusing_monitors

if TYPE_CHECKING:
    from bindprobe.running.runner import Side


@dataclass(slots=True)
class Learnt:
    """What one check has found so far. It makes the next search short, as for a candidate of the reducer."""

    pools: Pools = field(default_factory=Pools)
    dependence: Dependence | None = None
    deadline: float = math.inf
    """No run starts after it, and the case is then `unchecked` unless a dependence has been confirmed."""

    @property
    def suspect(self) -> Block | None:
        return self.dependence.block if self.dependence else None


@dataclass(frozen=True)
class Uninit(Check):
    name = "uninit"
    help = "Find a result that depends on memory that was never written, and where that was allocated."
    how = "with new memory filled"
    order = 15
    report_note = "with `bindprobe run --uninit`, which compares runs whose new memory holds different bytes"
    tuning_settings = ("ignore_output",)

    ignore_output: bool = option(False, None, "With --uninit, compare only how the case ends, not what it prints.")

    @cached_property
    def learnt(self) -> Learnt:
        return Learnt()

    def suits(self, case: Case) -> bool:
        """A JVM zeroes what Java code allocates, and starts too slowly to be tried three times on the off chance."""
        return not case.environment.reference and (not case.script or language_of(case.script).has_worker)

    def sides(self, case: Case) -> Sequence[Case]:
        printing = [Printing(masks_errors=False)] if case.script and not self.ignore_output else []
        return [replace(case, instruments=(Filler(self.learnt.pools), *case.instruments, *printing))]

    def judge(self, sides: Sequence[Side]) -> Outcome:
        with reusing_monitors():
            return self._judge(*sides)

    def _judge(self, side: Side) -> Outcome:
        filler_of(side.case).follows_lines = not side.is_fresh
        try:
            runs = self._runs(side.case, side.run)
        except NotJudged as stop:
            outcome = stop.outcome
            return outcome.with_notes("So no other fill was tried.") if outcome.verdict.is_finding else outcome
        if NOT_LOADED in runs.zeroed.outcome.notes:
            return runs.zeroed.outcome
        obstacle = None
        for pattern in (Pattern.MIXED, Pattern.ONES):
            try:
                found = self._dependence(runs, Fill(pattern), is_fresh=side.is_fresh)
            except NotJudged as stop:
                obstacle = obstacle or stop
                continue
            if found:
                return self._finding(found, side)
        return _without_finding(runs, obstacle)

    def _dependence(self, runs: Runs, fill: Fill, *, is_fresh: bool) -> Dependence | None:
        filled = runs.sample(fill)
        if not runs.changes(filled):
            return None
        if not is_fresh:
            return Search(runs, self.learnt.suspect, is_thorough=False).dependence(fill, filled)
        if runs.zeroed.ending.verdict is filled.ending.verdict:
            runs.repeat_zeroed(fill)  # It may only be a time, which is not worth a search.
            if not runs.changes(filled):
                return None

        runs.filler.follows_lines = True
        try:
            found = self._through_forks(runs, fill, filled) or self._search(runs.case, runs.run, fill)
        finally:
            runs.filler.follows_lines = False
        if not found:
            runs.varying |= dict.fromkeys(runs.changes(filled))
        return found

    def _runs(self, case: Case, run: Callable[[], Outcome]) -> Runs:
        return Runs(case, run, ignores_output=self.ignore_output, deadline=self.learnt.deadline)

    def _search(self, case: Case, run: Callable[[], Outcome], fill: Fill) -> Dependence | None:
        runs = self._runs(case, run)
        return Search(runs, self.learnt.suspect, is_thorough=True).dependence(fill, runs.sample(fill))

    def _through_forks(self, fresh: Runs, fill: Fill, filled: Sample) -> Dependence | None:
        """Search without paying for the imports each time. What is found must be what the fresh processes showed."""
        from bindprobe.running.forkserver import ForkServer

        script, found = filled.outcome.script, None
        if not (script and fresh.filler.has_run_script):
            return None
        fresh.filler.fill = Fill()
        with suppress(CannotCheck, UsageError, NotJudged):
            imports = language_of(script.path).parse(script.text, script.path).setup()
            with ForkServer(imports or "", fresh.case) as server:
                found = self._search(fresh.case, partial(server.run, script.text), fill)
        if not (found and found.block):
            return None
        for part in fresh.changes(filled):  # Its line moves if the imports print something.
            is_same_word = (part.stream, part.word) == (found.part.stream, found.part.word)
            if is_same_word and (part == found.part or fresh.zeroed.line_at(part) == found.zeroed.line_at(found.part)):
                return replace(found, seconds=filled.outcome.seconds)
        return None

    def _finding(self, found: Dependence, side: Side) -> Outcome:
        if side.is_fresh and not found.block and (misuse := _misuse(side.case)):
            note = "The result changes with what new blocks hold, which this misuse can explain. Fix it first."
            return misuse.with_notes(note)
        if side.is_fresh:
            self.learnt.dependence = found
        return mismatch(found)


@dataclass(frozen=True)
class Zeroed(Check):
    """A single run with zeros in new memory, as a control."""

    name = "zeroed"
    how = "with new memory zeroed"

    pools: Pools = field(default_factory=Pools, compare=False)

    def sides(self, case: Case) -> Sequence[Case]:
        return [replace(case, instruments=(Filler(self.pools), *case.instruments))]


def _misuse(case: Case) -> Outcome | None:
    """A read of freed memory, or far past a block's end, may meet another block's fill. The guard tells those apart."""
    from bindprobe.checks.guard import Guard
    from bindprobe.running.runner import Runner

    others = tuple(each for each in case.instruments if not isinstance(each, Filler | Printing))
    outcome = Runner(replace(case, instruments=others), Guard()).fresh()
    return outcome if outcome.story else None


def _without_finding(runs: Runs, obstacle: NotJudged | None) -> Outcome:
    outcome, fills = runs.zeroed.outcome, ", ".join(Pattern)
    if runs.failure:
        return runs.failure.outcome.with_notes(
            f"The failure was not seen to depend on what new memory holds ({fills})."
        )
    if obstacle:
        stopped = obstacle.outcome
        how = f"could not be checked: {stopped.message}" if not stopped.verdict.is_finding else how_it_ended(stopped)
        return unchecked(outcome, f"With {obstacle.fill.pattern} in new memory, it {how}")
    if part := next((part for part in runs.varying if part.stream != STDERR), None):
        line = runs.zeroed.script_line_of(part)
        place = f"printed line {part.line + 1}" + (f", from line {line} of the script" if line else "")
        reason = (
            f"The result varies whatever new memory holds ({place if part.stream == STDOUT else 'how it ends'}), so it "
            "cannot be judged. Print only what repeats, or assert the result and pass --ignore-output."
        )
        return replace(unchecked(outcome, reason), cause="varying-output")
    if not runs.zeroed.is_whole:
        return unchecked(outcome, "It printed more than can be compared. Print a digest of the output in its place.")
    if runs.varying:
        outcome = outcome.with_notes("What it writes to standard error varies by itself, so that was not judged.")
    if runs.ignores_output or not outcome.stdout:
        return outcome.with_notes(f"It ended alike with each fill of new memory ({fills}). No output was compared.")
    return outcome.with_notes(f"It printed the same, and ended alike, with each fill of new memory ({fills}).")
