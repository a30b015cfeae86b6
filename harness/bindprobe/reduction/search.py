"""One reduction from start to end: seed the script, shrink it, confirm the result, and go back if it does not hold."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence

from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction import confirmation
from bindprobe.reduction.confirmation import Confirmer, Flaw, Sample
from bindprobe.reduction.controls import Control
from bindprobe.reduction.judge import SameBugJudge
from bindprobe.reduction.rate import Rate
from bindprobe.reduction.seeding import HASH_SEED, Seeder
from bindprobe.reduction.shrinker import Shrinker
from bindprobe.running.edits.tree import SyntaxTree

log = logging.getLogger(__name__)

_LEAST_SHARE_TO_CONFIRM, _MOST_SHARE_TO_CONFIRM = 0.15, 0.4


class Search:
    """`rate` is the original's, and `keep` is given each text that is the best so far."""

    def __init__(
        self,
        case: Case,
        tree: SyntaxTree,
        judge: SameBugJudge,
        rate: Rate,
        seconds: float,
        keep: Callable[[str], None],
        patience: float,
    ) -> None:
        self._judge, self._failure, self._keep = judge, judge.failure, keep
        self._deadline = time.monotonic() + seconds
        self._history = [tree.text()]
        judge.best = self._history[0]
        self._confirmer = Confirmer(judge, self._history[0], rate, self._deadline)
        self._seeder = Seeder(case, tree.setup() or "", judge, self._confirmer)
        self._patience = patience
        self._has_seeded_late = False
        self.is_finished = False
        """False if the time ran out."""
        self.variables: dict[str, str] = {}
        self.notes: list[str] = []

    def run(self, controls: Sequence[Control]) -> tuple[str, Outcome] | None:
        """The shortest text that fresh processes have confirmed, if any. Raises CannotCheck."""
        self._leave_time_to_confirm(len(controls))
        outcome = self._start(controls)
        confirmed = None
        while outcome:
            self._shrink(outcome)
            sample = self._confirmer.confirm(self._history[-1])
            if not sample.flaw:
                confirmed = self._history[-1], sample.outcome
            self._leave_time_to_confirm(len(controls))
            if not self._seed_late(sample):
                if not sample.flaw:
                    return confirmed
                log.info("Fresh processes do not confirm that. Going back, to go on with more care")
                confirmed = self._go_back() or confirmed
                if not (self.is_finished and self._take_more_care(sample.flaw)):
                    break
            outcome = self._judge.measure(self._history[-1])
        self.is_finished &= self._judge.trials.seconds_left > 0
        return confirmed or self._last_resort()

    def _leave_time_to_confirm(self, controls: int) -> None:
        left, run = self._deadline - time.monotonic(), self._failure.first.seconds or 0
        if self._failure.is_hang:
            needed = (confirmation.RUNS + controls) * self._judge.fresh_seconds + run
        else:
            needed = (confirmation.RUNS + controls) * run
        if self._judge.depends_on_timing or not self._confirmer.original_rate.is_steady:
            needed = left  # It takes many runs, and may well have to go back.
        share = min(max(1 if needed >= left else needed / left, _LEAST_SHARE_TO_CONFIRM), _MOST_SHARE_TO_CONFIRM)
        self._judge.stop_at(time.monotonic() + left * (1 - share))

    def _start(self, controls: Sequence[Control]) -> Outcome | None:
        """A failure of the text that the search starts from. None if there was no time to see one."""
        judge, text = self._judge, self._history[0]
        outcome = judge.measure(text, is_whole=True)
        if outcome is None:
            if judge.trials.seconds_left <= 0:
                return None
            raise CannotCheck(self._why_it_did_not_show())
        rate = judge.rate if self._confirmer.original_rate.is_steady else self._confirmer.original_rate
        if (not rate.is_steady or self._failure.reader.is_unseeded(text)) and self._seed(rate):
            self._failure.forget_other_ways()
            outcome = judge.measure(self._history[-1], is_whole=True)
            if outcome is None:
                return None
        for control in controls:
            if not judge.add_control(control, self._history[-1]):
                why = (
                    "the time ran out"
                    if judge.trials.seconds_left <= 0
                    else "in the sandbox, the whole script did not give the result that it gave outside"
                )
                self.notes.append(f"The short script was not tried {control.change}: {why}.")
        self._failure.hold_to(outcome, has_control=any(not each.shows for each in judge.controls))
        if self._failure.keeps_values:
            self.notes.append(
                "The values that the failure depends on were left as they are: with no run that passes to compare "
                "with, a changed value could fail alike by being wrong."
            )
        return outcome

    def _why_it_did_not_show(self) -> str:
        if self._judge.time_outs:
            return (
                f"Its runs did not end within {self._judge.trials.patience:.0f} s, which says nothing about the bug. "
                "Try again when the machine is less busy, or raise --timeout."
            )
        runs = self._judge.rate.runs
        return (
            f"The bug did not show again in {runs} runs. It may be too rare or too changeable to be reduced, or need "
            "what a contained run is denied: the network, or writing outside its working and temporary folders."
        )

    def _seed(self, rate: Rate) -> bool:
        reader, text = self._failure.reader, self._history[-1]
        if reader.uses_threads(text) and not reader.is_unseeded(text):
            return False  # Chance comes from the threads, and a seed could only seem to help.
        # A script cannot carry a hash seed, so that is no remedy for what only the reduction has made flaky.
        may_set_hash_seed = not (self._confirmer.original_rate.is_steady and len(self._history) > 1)
        seeded = self._seeder.seed(self._history[-1], rate, may_set_hash_seed=may_set_hash_seed and not self.variables)
        if seeded is None:
            return False
        if seeded.text != self._history[-1]:
            self._history.append(seeded.text)
        if seeded.hash_seed is not None:
            self.variables = {HASH_SEED: str(seeded.hash_seed)}
            self._judge.set_variables(self.variables)
        return True

    def _seed_late(self, sample: Sample) -> bool:
        """Once, for a short script that fails only in some runs. A library may be drawing random numbers for it."""
        if self._has_seeded_late or not sample.hits or sample.rate.is_steady:
            return False
        self._has_seeded_late = True
        if not self._seed(sample.rate):
            return False
        self._judge.demand_more_runs()
        return True

    def _shrink(self, outcome: Outcome) -> None:
        judge = self._judge

        def keep(text: str) -> None:
            judge.best = text
            self._keep(text)

        # Each candidate for a leak is a whole measurement, and most edits of values gain only a few characters.
        keeps_values = self._failure.keeps_values or outcome.verdict is Verdict.LEAK
        shrinker = Shrinker(
            self._history[-1],
            outcome,
            judge,
            judge.trials.deadline,
            keep,
            keeps_values=keeps_values,
            patience=self._patience,
        )
        self.is_finished = shrinker.run()
        self._history += shrinker.history[1:]
        log.info("%d lines are left, after %d runs", self._history[-1].count("\n"), judge.runs)

    def _go_back(self) -> tuple[str, Outcome] | None:
        """To the latest text that fresh processes confirm, found by halving."""
        good, bad, found = 0, len(self._history) - 1, None
        while bad - good > 1 and self._confirmer.has_time:
            middle = (good + bad) // 2
            sample = self._confirmer.confirm(self._history[middle], is_final=False)
            if sample.flaw:
                bad = middle
            else:
                good, found = middle, (self._history[middle], sample.outcome)
        del self._history[good + 1 :]
        self._keep(self._history[-1])
        self._leave_time_to_confirm(len(self._judge.controls))
        return None if self._failure.is_hang else found

    def _take_more_care(self, flaw: Flaw) -> bool:
        """False if there is no more careful way to search."""
        if flaw is Flaw.RARER and self._judge.demand_more_runs():
            return True
        if flaw in (Flaw.GONE, Flaw.RARER):
            self._judge.give_up_way_of_running()
        return flaw is not Flaw.UNTESTED

    def _last_resort(self) -> tuple[str, Outcome] | None:
        if len(self._history) > 1 and not (sample := self._confirmer.confirm(self._history[-1])).flaw:
            return self._history[-1], sample.outcome
        return None
