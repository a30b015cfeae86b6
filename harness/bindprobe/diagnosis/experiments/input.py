"""Change one value of the short script. If the same call then runs to its end, that value is what the bug needs."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest

from bindprobe.checks.guard import Guard
from bindprobe.diagnosis.contrast import SIGNIFICANCE, chance
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Explanation, Outcome, RunCount, Verdict
from bindprobe.reduction.failure import Failure
from bindprobe.reduction.trials import Trials
from bindprobe.running.edits.reader import Value, Variation, visits
from bindprobe.running.languages import language_of
from bindprobe.running.runner import Runner
from bindprobe.shortening import clipped

_SHARE_OF_THE_TIME = 0.5
_MAX_VARIATIONS, _MAX_VARIATIONS_OF_A_HANG, _MAX_REFUSED = 150, 24, 4
_MAX_HALVINGS = 70
_LEAST_PASSES, _AMPLE_PASSES, _SECONDS_FOR_AMPLE = 5, 20, 1.5
_QUOTED_WIDTH = 80
_DAMAGE = frozenset({"heap-corruption", "double-free", "invalid-free"})


class VaryInput(Experiment):
    name = "input"
    explains = "input"

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        short = diagnosis.reduced
        if not (short and short.script and short.line):
            return "It needs a short script with a line that fails."
        if language_of(short.script.path).name == "scala":
            return "The values of a Scala case are not varied."
        if short.verdict not in (Verdict.CRASH, Verdict.ERROR, Verdict.HANG, Verdict.OUT_OF_MEMORY):
            return "It looks for a call that does not come to its end."
        reader = language_of(short.script.path).reader()
        if short.failures != short.runs or reader.uses_threads(short.script.text):
            return "The bug may depend on chance or on timing, which any change of a value can shift."
        if short.cause in _DAMAGE or short.story or diagnosis.guarded:
            return "Memory is damaged, and any change of a value can hide that."
        if not reader.values_behind(short):
            return "No value leads into a call of a library that fails."
        return None

    def run(self, diagnosis: Diagnosis) -> str:
        case, short = diagnosis.short_case(), diagnosis.reduced
        assert case and short
        trials = Trials(partial(Runner, check=diagnosis.check), case, 1, _usual_seconds(short))
        trials.deadline = time.monotonic() + diagnosis.seconds_left * _SHARE_OF_THE_TIME
        with closing(trials):
            search = _InputSearch(case, short, trials)
            if short.verdict is Verdict.CRASH and not search.fails_in_another_layout():
                return "it does not fail alike on the guard, so the layout of memory may decide"
            if explanation := search.explanation():
                diagnosis.explain(explanation)
                return explanation.text
            ending = "" if trials.seconds_left > 0 else ", when its time ran out"
            return f"no change of one value was seen to let the call run to its end, of {search.tried} tried{ending}"


def _usual_seconds(short: Outcome) -> float:
    return 0 if short.verdict is Verdict.HANG else short.seconds or 0


class _InputSearch:
    def __init__(self, case: Case, short: Outcome, trials: Trials) -> None:
        assert short.script and short.line
        self._case, self._short, self._text, self._line = case, short, short.script.text, short.line
        self._trials, self._failure = trials, Failure(short)
        self._reader = language_of(short.script.path).reader()
        self._failures = short.failures or 1
        self.tried = 0

    def fails_in_another_layout(self) -> bool:
        outcome = self._on_guard(self._text)
        return outcome.verdict is Verdict.CRASH and outcome.line == self._line and not outcome.story

    def explanation(self) -> Explanation | None:
        self._start_quick_runs()
        refused = 0
        for value, variation in self._variations():
            self.tried += 1
            if not self._passes_quickly(variation):
                continue
            nearest, beside = self._nearest(value, variation)
            if self._does_the_same_work(nearest) and (passes := self._count_passes(nearest)):
                return self._explained(nearest, passes, beside)
            if (refused := refused + 1) >= _MAX_REFUSED:
                break
        return None

    def _start_quick_runs(self) -> None:
        """In forks, if the bug shows there."""
        assert self._case.script
        self._trials.restart(language_of(self._case.script).parse(self._text, self._case.source).setup())
        try:
            if self._failure.is_alike(self._trials.quick(self._text, self._trials.limit)):
                return
        except CannotCheck:
            pass
        self._trials.restart(None)
        if self._failure.is_hang:
            self._trials.pace(1)

    def _variations(self) -> Iterator[tuple[Value, Variation]]:
        """Each value's nearest variation, then each one's second nearest, and so on."""
        limit = _MAX_VARIATIONS_OF_A_HANG if self._failure.is_hang else _MAX_VARIATIONS
        by_value = [_paired(value) for value in self._reader.values_behind(self._short)[:limit]]
        last_resorts = []
        for pair in filter(None, chain.from_iterable(zip_longest(*by_value))):
            if self.tried >= limit or self._trials.seconds_left <= 0:
                return
            if pair[1].is_last_resort:
                last_resorts.append(pair)
            else:
                yield pair
        yield from last_resorts

    def _quick(self, variation: Variation) -> Outcome:
        if self._failure.is_hang:
            return self._trials.quick(variation.text, self._trials.limit)
        return self._trials.candidate(variation.text, self._text)

    def _passes_quickly(self, variation: Variation) -> bool:
        return self._quick(variation).verdict is Verdict.OK

    def _nearest(self, value: Value, passing: Variation) -> tuple[Variation, Variation | None]:
        """For a whole number, the nearest that passes, and its neighbour if that fails as the script does."""
        bad, good = value.number, passing.new and passing.new.rpartition("=")[2].rstrip("lL")
        if not (isinstance(bad, int) and good and good.lstrip("-").isdigit()) or self._failure.is_hang:
            return passing, None  # The edge of a hang would only say how long a run was given.
        edge, beside = int(good), None
        for _ in range(_MAX_HALVINGS):
            if abs(edge - bad) <= 1 or self._trials.seconds_left <= 0:
                break
            middle = (edge + bad) // 2
            outcome = self._quick(variation := value.replaced_by(repr(middle)))
            if outcome.verdict is Verdict.OK and middle != 0:
                edge, passing = middle, variation
            else:
                bad, beside = middle, variation if self._failure.is_alike(outcome) else None
        return passing, beside if abs(edge - bad) == 1 else None

    def _does_the_same_work(self, variation: Variation) -> bool:
        """Whether the failing statement runs as often, with every call in it, and does no silent damage instead."""
        line = self._line + variation.added_lines
        counting = self._reader.counting_visits(self._text, self._line)
        before = visits(self._trials.quick(counting, self._trials.limit))
        after = visits(self._fresh(self._reader.counting_visits(variation.text, line)))
        if not (before and after and all(after)) or after[0] < before[0] or (after[0] < 64 and after[1] < after[0]):
            return False
        return self._short.verdict is not Verdict.CRASH or self._on_guard(variation.text).verdict is Verdict.OK

    def _count_passes(self, variation: Variation) -> int:
        """0 unless it passes, and the short script fails, in enough fresh runs to rule out chance."""
        passes, start = 0, time.monotonic()
        while self._trials.seconds_left > 0:
            is_clear = self._is_clear(passes)
            if is_clear and (passes >= _AMPLE_PASSES or time.monotonic() - start > _SECONDS_FOR_AMPLE):
                return passes
            if not is_clear and passes >= _LEAST_PASSES and self._failures < passes and self._is_cheap_to_fail():
                if not self._failure.is_alike(self._fresh(self._text)):
                    return 0
                self._failures += 1
                continue
            outcome = self._fresh(variation.text)
            if outcome.verdict is not Verdict.OK or "verdict" in outcome.unseen:
                return 0
            passes += 1
        return passes if self._is_clear(passes) else 0

    def _is_clear(self, passes: int) -> bool:
        return passes >= _LEAST_PASSES and chance(self._failures, self._failures, passes) <= SIGNIFICANCE

    def _is_cheap_to_fail(self) -> bool:
        return not self._failure.is_hang or (self._failures == 1 and self._case.timeout < self._trials.seconds_left)

    def _fresh(self, text: str) -> Outcome:
        seconds = self._case.timeout if self._failure.is_hang else self._trials.patience
        return self._trials.fresh(text, min(seconds, max(self._trials.seconds_left, self._trials.limit)))

    def _on_guard(self, text: str) -> Outcome:
        seconds = max(self._trials.seconds_left, self._trials.limit)
        return Runner(replace(self._case, text=text), Guard()).fresh(seconds=seconds)

    def _explained(self, variation: Variation, passes: int, beside: Variation | None) -> Explanation:
        failing = f"with {_quoted(variation.old)}"
        passing = f"with {_quoted(variation.new)}" if variation.new else "without it"
        text = (
            f"It depends on the input: fails {self._failures} of {self._failures} {failing}, 0 of {passes} {passing} "
            f"(line {variation.line} of the short script)."
        )
        if beside and beside.new and self._failure.is_alike(self._fresh(beside.text)):
            text += f" The next value, {_quoted(beside.new)}, fails."
        counts = RunCount(failing, self._failures, self._failures), RunCount(passing, passes, 0)
        return Explanation("input", text, counts)


def _paired(value: Value) -> Iterator[tuple[Value, Variation]]:
    return ((value, variation) for variation in value.variations())


def _quoted(code: str) -> str:
    return f"`{clipped(code, _QUOTED_WIDTH)}`"
