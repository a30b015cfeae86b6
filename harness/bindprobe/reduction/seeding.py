"""Making a failure that depends on chance certain, by choosing seeds under which it shows."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bindprobe.checks import Plain
from bindprobe.model.case import Case, Instrument
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome
from bindprobe.reduction.confirmation import Confirmer
from bindprobe.reduction.judge import SameBugJudge
from bindprobe.reduction.rate import Rate
from bindprobe.running.python import target
from bindprobe.running.python.edits import randomness
from bindprobe.running.runner import Runner, runs_to_rule_out

HASH_SEED = "PYTHONHASHSEED"
_LEAST_SEEDS = 4
_RUNS_TO_TRUST = 8


class Seeded(NamedTuple):
    text: str
    hash_seed: int | None = None


class Seeder:
    """All its runs are fresh, since forks share their server's hash seed and what it has drawn."""

    def __init__(self, case: Case, setup: str, judge: SameBugJudge, confirmer: Confirmer) -> None:
        self._case, self._setup, self._judge, self._confirmer = case, setup, judge, confirmer
        self._functions: list[str] | None = None

    def seed(self, text: str, rate: Rate, *, may_set_hash_seed: bool) -> Seeded | None:
        """`rate` is that of `text`. None if no seed shows the bug or, for a bug that comes and goes, steadies it."""
        failure = self._judge.failure
        may_set_hash_seed &= failure.reader.has_hash_seed
        may_set_hash_seed &= not rate.is_steady and HASH_SEED not in self._case.variables
        seeds = max(_LEAST_SEEDS, 2 * runs_to_rule_out(rate.failures, rate.runs))
        for seed in range(seeds):
            seeded = failure.reader.seeded(text, self._seed_functions(text), seed)
            if self._judge.trials.seconds_left <= 0 or (seeded == text and not may_set_hash_seed):
                break
            hash_seed = seed if may_set_hash_seed else None
            outcome = self._run(seeded, hash_seed)
            # Different numbers may lead to different bugs, so the first way is sought first.
            is_wanted = failure.is_first_way if seed < seeds // 2 else failure.is_alike
            if not (outcome and is_wanted(outcome)):
                continue
            if rate.is_steady:
                return Seeded(seeded)
            if seeded != text and self._always_fails(seeded, None):
                return Seeded(seeded)
            if hash_seed is not None and self._always_fails(seeded, hash_seed) and self._has_safe_hash_seed(seeded):
                return Seeded(seeded, hash_seed)
            break
        return None

    def _always_fails(self, text: str, hash_seed: int | None) -> bool:
        outcomes = (self._run(text, hash_seed) for _ in range(_RUNS_TO_TRUST))
        return all(outcome and self._judge.failure.is_alike(outcome) for outcome in outcomes)

    def _has_safe_hash_seed(self, text: str) -> bool:
        """Whether the script passes again and again under some hash seed, which shows that this is what decides."""
        for seed in range(2 * _RUNS_TO_TRUST):
            outcomes = (self._run(text, seed) for _ in range(_LEAST_SEEDS))
            if all(outcome and not self._judge.failure.is_alike(outcome) for outcome in outcomes):
                return True
        return False

    def _run(self, text: str, hash_seed: int | None) -> Outcome | None:
        if self._judge.trials.seconds_left <= 0:
            return None
        runner = self._judge.trials.runners[0]
        case = runner.case
        if hash_seed is not None:
            runner.case = case.with_variables({HASH_SEED: str(hash_seed)})
        try:
            return self._confirmer.run(text)
        finally:
            runner.case = case

    def _seed_functions(self, text: str) -> list[str]:
        if self._functions is None:
            packages = self._judge.failure.reader.packages_to_seed(text)
            search = _SeedFunctionSearch([name for name in packages if name != "random"])
            if search.imported:
                case = self._case.with_instruments(search)
                Runner(case, Plain()).fresh(self._setup, seconds=max(self._judge.trials.seconds_left, 1))
            self._functions = ["random.seed", *search.found] if packages else []
        return self._functions


@dataclass
class _SeedFunctionSearch(Instrument):
    imported: list[str]
    found: tuple[str, ...] = ()

    def prepare(self, launch: Launch, scratch: Path) -> None:
        hook = Path(target.__file__).with_name("seed_functions.py")
        launch.add_hook(hook, imported=self.imported, places=list(randomness.SEED_FUNCTIONS))

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        self.found = tuple(name for names in ending.recorded("seed functions") for name in names)
        return outcome
