"""Reducing a bundle: fewer files, one script, a short script, smaller data, and then the data in the script."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction import reducer
from bindprobe.reduction.controls import Control
from bindprobe.reduction.project import embedding, merging
from bindprobe.reduction.project.bundle import Bundle, Included
from bindprobe.reduction.project.steps import MAX_EMBEDDED_BYTES, Steps, is_pickle
from bindprobe.reduction.project.trials import BundleTrials, OutOfTime
from bindprobe.reduction.reducer import Reduction
from bindprobe.reduction.task import Task

log = logging.getLogger(__name__)

Keep = Callable[[str, Mapping[str, bytes]], None]
"""Is given each script that is the best so far, and the files that it needs."""

_ROUNDS = 4
_TOO_SMALL_TO_SLOW_A_RUN = 2**14
_SHARE_OF_A_STEP = 0.5
_SHARE_OF_THE_SCRIPT = 0.7


class BundleSearch:
    """Each step is confirmed in a fresh process, or taken back."""

    def __init__(
        self,
        bundle: Bundle,
        task: Task,
        jobs: int | None,
        keep: Keep,
        controls: Sequence[Control],
        failures: Sequence[Outcome],
    ) -> None:
        self._whole = self._best = bundle
        self._task, self._jobs, self._keep, self._controls, self._failures = task, jobs, keep, controls, failures
        self._trials = BundleTrials(task, controls, failures)
        self._outcome = task.seen.outcome
        self._last: Reduction | None = None
        self._embedded: dict[str, int] = {}
        self._notes: list[str] = []
        self._variables: dict[str, str] = {}
        self._is_finished = True

    def fails_alike(self) -> bool:
        """Whether the copy does, before anything is taken out of it."""
        outcome = self._trials.fresh(self._best)
        self._outcome = outcome or self._outcome
        return bool(outcome)

    def run(self, max_embedded: int = MAX_EMBEDDED_BYTES) -> Reduction:
        """Data of up to `max_embedded` bytes goes into the script. Raises CannotCheck."""
        if self._best.files:
            self._merge()
            self._take(Steps.drop_files, lambda steps: steps.shrink_data(_TOO_SMALL_TO_SLOW_A_RUN))
        for _ in range(_ROUNDS):
            self._shorten_script()
            before = self._best
            if before.modules:
                self._take(Steps.drop_files, Steps.shrink_modules, Steps.drop_files)
                self._merge()
            if self._best.text == before.text and self._best.files:
                self._take(Steps.drop_files, Steps.shrink_data, Steps.embed_data)
            if (self._best.text, self._code(self._best)) == (before.text, self._code(before)) or not self._has_time:
                break
        self._write_data_in_script(max_embedded)
        return self._result()

    @staticmethod
    def _code(bundle: Bundle) -> dict[str, bytes]:
        return {name: bundle.files[name] for name in bundle.modules}

    @property
    def _has_time(self) -> bool:
        self._is_finished &= time.monotonic() < self._task.deadline
        return time.monotonic() < self._task.deadline

    def _seconds(self, share: float) -> float:
        return max(share * (self._task.deadline - time.monotonic()), 0.001)

    def _adopt(self, candidate: Bundle) -> bool:
        outcome = self._trials.fresh(candidate, self._best)
        if outcome:
            self._best, self._outcome = candidate, outcome
            self._keep(candidate.text, candidate.files)
        return bool(outcome)

    def _merge(self) -> None:
        candidate = merging.merged(self._best) if self._best.modules and self._has_time else None
        if candidate and candidate.text.count("\n") <= reducer.MAX_LINES:
            self._trials.allow_merging(self._best, self._outcome)
            if self._adopt(candidate):
                log.info("Its modules are now one script, of %d lines", candidate.text.count("\n"))

    def _take(self, *ways: Callable[[Steps], None]) -> None:
        if not (self._best.files and self._has_time):
            return
        steps, deadline = None, time.monotonic() + self._seconds(_SHARE_OF_A_STEP)
        try:
            with self._trials.quick(self._best, self._outcome, deadline) as trials:
                steps = Steps(self._best, self._outcome, trials)
                for way in ways:
                    way(steps)
        except OutOfTime:
            self._is_finished = False
        if steps and steps.best is not self._best and self._adopt(steps.best):
            self._embedded |= steps.embedded
            size = sum(map(len, self._best.files.values()))
            log.info("Files left: %d, of %d bytes, after %d runs", len(self._best.files), size, self._trials.runs)

    def _shorten_script(self) -> None:
        best = self._best
        seen = replace(self._task.seen, outcome=self._outcome)
        try:
            reduction = reducer.reduce_case(
                self._trials.contained(best),
                seen,
                self._jobs,
                self._seconds(_SHARE_OF_THE_SCRIPT if best.files else 1),
                lambda text: self._keep(text, best.files),
                controls=self._controls,
                failures=self._failures if best is self._whole else (),
                patience=self._task.patience,
            )
        except CannotCheck:
            if best is self._whole:
                raise
            self._is_finished = False
            return
        self._trials.runs += reduction.executions
        self._is_finished &= reduction.is_finished
        if reduction.outcome is not seen.outcome or best is self._whole:
            self._notes += reduction.notes
            self._last = reduction
        self._variables |= reduction.variables
        original = best.original.with_variables(reduction.variables)
        self._best, self._outcome = replace(best, text=reduction.text, original=original), reduction.outcome

    def _write_data_in_script(self, limit: int) -> None:
        best = self._best
        sizes = {name: len(best.files[name]) for name in best.data}
        if not best.files or best.modules or best.libraries or any(map(is_pickle, sizes)):
            return
        is_small = sum(embedding.weight(best.files[name]) for name in sizes) <= limit
        if is_small and self._adopt(embedding.writing_its_data(best)):
            self._embedded |= sizes

    def _result(self) -> Reduction:
        best, outcome = self._best, self._outcome
        sizes = {name: len(best.files[name]) for name in best.data} | self._embedded
        data = [
            Included(name, size, len(self._whole.files[name]), name in self._embedded) for name, size in sizes.items()
        ]
        if outcome.verdict is Verdict.ERROR and not self._controls and any(each.size < each.whole for each in data):
            self._notes.append("Its data was shrunk while the exception stayed the same. Check that it is still valid.")
        if self._last:  # which has counted the fresh runs of a script as short as this one
            outcome = replace(outcome, runs=self._last.outcome.runs, failures=self._last.outcome.failures)
        return Reduction(
            best.text,
            outcome,
            self._trials.runs,
            self._is_finished,
            best.files,
            tuple(dict.fromkeys(self._notes)),
            self._variables,
            bundle=best,
            lines_of_modules=self._whole.lines_of_modules,
            data=tuple(each for each in data if each.size),
        )
