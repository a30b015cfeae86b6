"""The fuzz loop: run batches of programs, examine the failures that are new, and go on past those that are known.

Workers only run things. Every decision is made in the calling thread, so nothing here needs a lock. When the budget is
a number of programs, no decision reads the clock and results are taken in the order in which the work was handed out.
One seed then always gives one search.
"""

from __future__ import annotations

import logging
import math
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, Protocol, TypeVar

from bindprobe.diagnosis.hints import thread_variables
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.fuzzing.corpus import Corpus
from bindprobe.fuzzing.findings import Finding, Symptom
from bindprobe.model.budgets import require_valid_jobs, require_valid_time
from bindprobe.model.errors import UsageError
from bindprobe.model.results import FuzzResult

log = logging.getLogger(__name__)

PROGRAMS_PER_RUN = 50
"""Starting a process costs about as much as this many of a module's programs."""
ONE_THREAD = dict.fromkeys(thread_variables(only_spinning=True), "1")
"""For forks. Thread pools that spin would starve the other workers."""
_MAX_WAITING = 300
_WORST_URGENT_RANK = 2
"""A failure of a higher rank needs a trick, such as `__new__` by hand."""
_MANY_TRICKS = 10
_TRICKS_WAIT_UNTIL = 0.7
"""The part of the budget during which a queue of more than `_MANY_TRICKS`, with nothing urgent in it, is left alone."""
_RAMP_UP = 1 / 12
"""The part of the budget over which examining's share grows from nothing to the whole of `examining_share`."""
_SUSPICIONS_SHARE = 0.15
"""What suspicions that give no new finding may cost, beside the cost of running programs. The next one is included."""
_SUSPICION_SECONDS, _SUSPICION_PROGRAMS = 2.0, 1000
"""About what it costs to examine one."""


@dataclass(frozen=True, slots=True)
class Budget:
    seconds: float
    """May be infinite, if there is a number of programs."""
    programs: int | None = None
    jobs: int = 1

    def __post_init__(self) -> None:
        require_valid_time(self.seconds)
        require_valid_jobs(self.jobs)
        if self.programs is None and self.seconds == math.inf:
            raise UsageError("--time can be endless only with --programs.")
        if self.programs is not None and self.programs <= 0:
            raise UsageError(f"--programs must be more than 0, not {self.programs}.")

    def cost(self, seconds: float, programs: int) -> float:
        """Of a piece of work, in the unit that this budget is counted in."""
        return seconds if self.programs is None else programs


@dataclass(slots=True)
class SearchTotals:
    """As in FuzzResult."""

    executions: int = 0
    programs: int = 0
    unchecked: int = 0
    unconfirmed: int = 0


class FuzzWorker(Protocol):
    """The runners of one job."""

    @property
    def runs(self) -> int: ...

    def close(self) -> None: ...


class Batch(Protocol):
    """Work for one worker, which keeps what comes of it."""

    @property
    def size(self) -> int:
        """The most new programs that it may run."""

    def run(self, worker: Any) -> None: ...


class FailedProgram(Protocol):
    hits: int

    @property
    def symptom(self) -> Symptom: ...

    @property
    def rank(self) -> int:
        """The lowest is examined first."""


W = TypeVar("W", bound=FuzzWorker)
B = TypeVar("B", bound=Batch)
F = TypeVar("F", bound=FailedProgram)


class ProgramGenerator(ABC, Generic[W, B, F]):
    """What the loop needs of a kind of fuzzing. Only `start_worker` is called in a worker's thread."""

    name: str
    """What its findings are filed under."""
    examining_share = math.inf
    """The part of the budget that examining may take while programs are still being run."""
    grace_seconds: float
    """How long examining may go on past the time limit."""

    def __init__(self) -> None:
        self.totals = SearchTotals()
        self.waiting: list[F] = []
        """Failures that no finding explains, and that have not been examined yet."""
        self.unconfirmed: list[str] = []
        """What was seen of each failure that `totals.unconfirmed` counts."""

    def note_unconfirmed(self, words: str) -> None:
        self.totals.unconfirmed += 1
        self.unconfirmed.append(words)

    def in_words(self, failure: F) -> str:
        """What was seen, and where."""
        return failure.symptom.words

    @abstractmethod
    def start_worker(self, scratch: Path) -> W: ...

    @abstractmethod
    def recall(self, finding: Finding, worker: W) -> bool:
        """Whether a saved finding can explain anything on this target. One from another release may not."""

    @abstractmethod
    def next_batch(self, programs_left: int, seconds_left: float) -> B | None:
        """None if there is nothing to run for now."""

    @abstractmethod
    def digest(self, batch: B, seconds: float) -> Iterable[F]:
        """Count a batch that has run, learn from it, and give its failures."""

    def next_to_examine(self, failures: Sequence[F], findings: Sequence[Finding]) -> F:
        return min(failures, key=lambda each: each.rank)

    def is_suspicion(self, failure: F) -> bool:
        """Whether it is of a kind that is slow to examine, and mostly innocent."""
        return False

    def lacks_evidence(self, failure: F) -> bool:
        """Whether more programs may yet give what its examination needs."""
        return False

    @abstractmethod
    def examination(self, failure: F, known: Sequence[Symptom], deadline: float) -> Callable[[W], Finding | None]:
        """The work of shrinking a failure and confirming it, which may stop as soon as `known` explains it."""

    @abstractmethod
    def steer_away(self, failure: F, finding: Finding) -> None:
        """The finding has turned out to explain the failure. Do not let it hide what lies behind it."""

    @abstractmethod
    def note_on(self, finding: Finding) -> str: ...

    def note_progress(self, seconds: float, new_findings: int, *, is_last: bool) -> None:
        """Called after each piece of work, and when the search ends for whatever reason."""

    @abstractmethod
    def obstacle(self) -> str | None:
        """Why a search that ran to its end has checked nothing, if so."""

    def completed(self, result: FuzzResult) -> FuzzResult:
        """With the figures that only this generator has."""
        return result


@dataclass(eq=False)
class _Task(Generic[W]):
    work: Callable[[W], Any]
    digest: Callable[[_Task[W]], None]
    programs: int = 0
    worker: W = field(init=False)
    pending: AsyncResult[Any] = field(init=False)
    seconds: float = 0.0
    runs: int = 0

    def run(self, finished: SimpleQueue[_Task[W]] | None) -> Any:
        start, runs = time.monotonic(), self.worker.runs
        try:
            return self.work(self.worker)
        finally:
            self.seconds, self.runs = time.monotonic() - start, self.worker.runs - runs
            if finished is not None:
                finished.put(self)


class FuzzLoop(Generic[W, B, F]):
    """One search. Findings are saved as they are made, so an interrupted search loses none."""

    def __init__(self, generator: ProgramGenerator[W, B, F], corpus: Corpus, budget: Budget) -> None:
        self._generator, self._corpus, self._budget, self._totals = generator, corpus, budget, generator.totals
        self._start = math.inf
        self._running: list[_Task[W]] = []
        self._spent_running = self._spent_examining = self._spent_on_suspicions = 0.0
        self.findings: list[Finding] = []
        self.seconds = 0.0

    def run(self) -> None:
        """The clock starts when the workers are ready, since building an environment is extra."""
        with ExitStack() as resources:
            scratch = resources.enter_context(TemporaryFolder())
            pool = resources.enter_context(ThreadPool(self._budget.jobs))

            def start_worker(_: int) -> W:
                return resources.enter_context(
                    closing(self._generator.start_worker(Path(tempfile.mkdtemp(dir=scratch))))
                )

            workers = pool.map(start_worker, range(self._budget.jobs))
            self.findings = [each for each in self._corpus.saved if self._generator.recall(each, workers[0])]
            self._start = time.monotonic()
            try:
                self._work(pool, workers)
            finally:
                self._note_progress(is_last=True)

    def _work(self, pool: ThreadPool, idle: list[W]) -> None:
        finished: SimpleQueue[_Task[W]] | None = SimpleQueue() if self._budget.programs is None else None
        while True:
            while idle and (task := self._next_task()):
                task.worker = idle.pop()
                task.pending = pool.apply_async(task.run, [finished])
                self._running.append(task)
            if not self._running:
                return
            task = self._running[0] if finished is None else finished.get()
            task.pending.get()
            self._running.remove(task)
            idle.append(task.worker)
            task.digest(task)
            self._note_progress(is_last=False)

    def _next_task(self) -> _Task[W] | None:
        seconds_left = self._start + self._budget.seconds - time.monotonic()
        has_begun = self._spent_running > 0  # Failures left by the last search need what the first batch finds out.
        if seconds_left > 0:
            if has_begun and self._should_examine(affordable := self._affordable()):
                return self._next_examination(affordable)
            programs_left = (self._budget.programs or 2**62) - self._totals.programs
            programs_left -= sum(task.programs for task in self._running)
            if batch := self._generator.next_batch(programs_left, seconds_left):
                return _Task(batch.run, lambda task: self._digest_batch(batch, task), batch.size)
        if has_begun and self._generator.waiting and seconds_left > -self._generator.grace_seconds:
            return self._next_examination(self._generator.waiting)
        return None

    def _affordable(self) -> list[F]:
        """The waiting failures for which programs may be held up."""
        cost = self._spent_on_suspicions + self._budget.cost(_SUSPICION_SECONDS, _SUSPICION_PROGRAMS)
        has_time = cost < _SUSPICIONS_SHARE * self._spent_running
        generator, is_late = self._generator, self._budget_used() > _TRICKS_WAIT_UNTIL
        ripe = [each for each in generator.waiting if is_late or not generator.lacks_evidence(each)]
        return [each for each in ripe if has_time or not generator.is_suspicion(each)]

    def _budget_used(self) -> float:
        budget = self._budget
        return budget.cost(self.seconds, self._totals.programs) / (budget.programs or budget.seconds)

    def _should_examine(self, waiting: Sequence[F]) -> bool:
        """At first, and for tricks, examining holds back: a simpler program may yet turn up for the same crash."""
        share = self._generator.examining_share
        if not waiting or share == math.inf:
            return bool(waiting)
        budget_used = self._budget_used()
        are_all_tricks = all(each.rank > _WORST_URGENT_RANK for each in waiting)
        if are_all_tricks and len(waiting) > _MANY_TRICKS and budget_used < _TRICKS_WAIT_UNTIL:
            return False
        share_for_now = share * min(1, budget_used / _RAMP_UP)
        return self._spent_examining < share_for_now * (self._spent_examining + self._spent_running)

    def _next_examination(self, failures: Sequence[F]) -> _Task[W]:
        failure = self._generator.next_to_examine(failures, self.findings)
        self._generator.waiting.remove(failure)
        deadline = self._start + self._budget.seconds + self._generator.grace_seconds
        work = self._generator.examination(failure, [each.symptom for each in self.findings], deadline)
        return _Task(work, lambda task: self._digest_examination(failure, task))

    def _digest_batch(self, batch: B, task: _Task[W]) -> None:
        before = self._totals.programs
        for failure in self._generator.digest(batch, task.seconds):
            if finding := self._explaining(failure.symptom):
                self._count_hit(failure, finding)
            else:
                self._put_in_line(failure)
        self._spent_running += self._budget.cost(task.seconds, self._totals.programs - before + PROGRAMS_PER_RUN)

    def _put_in_line(self, failure: F) -> None:
        """Of failures that look alike, only the one nearest to ordinary use is examined."""
        waiting = self._generator.waiting
        for place, earlier in enumerate(waiting):
            if earlier.symptom.keys & failure.symptom.keys:
                waiting[place] = min(earlier, failure, key=lambda each: each.rank)
                waiting[place].hits = earlier.hits + failure.hits
                return
        if len(waiting) < _MAX_WAITING:
            waiting.append(failure)

    def _digest_examination(self, failure: F, task: _Task[W]) -> None:
        self._totals.executions += task.runs
        cost = self._budget.cost(task.seconds, task.runs * PROGRAMS_PER_RUN)
        self._spent_examining += cost
        examined: Finding | None = task.pending.get()
        is_suspicion = self._generator.is_suspicion(failure)
        if is_suspicion and not (examined and examined.outcome):
            self._spent_on_suspicions += cost
        if examined is None:
            if not is_suspicion:
                self._generator.note_unconfirmed(self._generator.in_words(failure))
            return
        known = self._explaining(examined.symptom) or self._narrowed(examined)
        self._count_hit(failure, known or self._add(examined, failure))

    def _explaining(self, symptom: Symptom) -> Finding | None:
        return next((finding for finding in self.findings if finding.symptom.explains(symptom)), None)

    def _narrowed(self, examined: Finding) -> Finding | None:
        for finding in self.findings:
            if finding.folder and finding.symptom.is_narrowed_by(examined.symptom):
                finding.symptom = replace(finding.symptom, features=examined.symptom.features)
                return finding
        return None

    def _add(self, finding: Finding, failure: F) -> Finding:
        """One that was not confirmed is remembered too, so that it is not shrunk again and again."""
        if finding.outcome:
            finding.folder = self._corpus.save(finding)
            log.info("New finding: %s (%s)", finding.title, finding.folder)
        else:
            self._generator.note_unconfirmed(self._generator.in_words(failure))
            log.warning("Not kept, since a fresh process did not show it: %s", finding.symptom.words)
        self.findings.append(finding)
        return finding

    def _count_hit(self, failure: F, finding: Finding) -> None:
        finding.hits += failure.hits
        self._generator.steer_away(failure, finding)

    def _note_progress(self, *, is_last: bool) -> None:
        self.seconds = time.monotonic() - self._start
        new = [finding for finding in self.findings if finding.is_new and finding.folder]
        self._generator.note_progress(self.seconds, len(new), is_last=is_last)
