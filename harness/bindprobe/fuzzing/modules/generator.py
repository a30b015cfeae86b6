"""A module as the loop sees it: batches of programs that forks make up, and what is learnt from one to the next."""

from __future__ import annotations

import keyword
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bindprobe.checks import Check
from bindprobe.fuzzing.corpus import module_key
from bindprobe.fuzzing.coverage.interface import Coverage
from bindprobe.fuzzing.coverage.least_reached import least_reached
from bindprobe.fuzzing.findings import Finding, Symptom
from bindprobe.fuzzing.loop import PROGRAMS_PER_RUN, Budget, ProgramGenerator
from bindprobe.fuzzing.modules import learnt, pool, suspects
from bindprobe.fuzzing.modules.avoidance import Avoidance
from bindprobe.fuzzing.modules.crashes import (
    CrashedProgram,
    LastProgram,
    call_in_words,
    death_in_words,
    empty_constructor,
    last_program,
)
from bindprobe.fuzzing.modules.description import ModuleDescription
from bindprobe.fuzzing.modules.examination import RANK_WORDS
from bindprobe.fuzzing.modules.leaks import LeakScreen, ScreenBatch
from bindprobe.fuzzing.modules.schedule import Schedule
from bindprobe.fuzzing.modules.seeding import Seeding
from bindprobe.fuzzing.modules.sources import SourcePaths, Sources
from bindprobe.fuzzing.modules.sweeping import Sweeping
from bindprobe.fuzzing.modules.urgency import awaits_a_control, most_urgent
from bindprobe.fuzzing.modules.worker import GUARD, GUARD_BEFORE, PLAIN, ModuleWorker, Records, is_real_crash
from bindprobe.fuzzing.target.batch import BatchOrder
from bindprobe.fuzzing.target.knowledge import CALLED
from bindprobe.fuzzing.target.steps import Strategy
from bindprobe.identity.fingerprint import call_path
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.model.results import FuzzProgress, FuzzResult, ModuleFuzzResult, SkippedName
from bindprobe.running.containment import contained

if TYPE_CHECKING:
    from bindprobe.fuzzing.coverage.link import CoverageOrder, Hits

_SLOWDOWN: dict[Check, int] = {PLAIN: 1, GUARD: 4}
_GUARDED_BATCHES_FOR_ONE_BEFORE = 4
"""One guarded batch in this many has the closed page before each block."""
_PROGRAM_SECONDS = 0.25
_FIRST_BATCH_SECONDS, _LONGEST_BATCH_SECONDS, _FIRST_BATCH_PROGRAMS, _BATCH_PROGRAMS = 0.5, 2.0, 250, 2000
"""Batches grow as news gets rare, since each fork starts with cold caches."""
_INPUTS_PER_PROGRAM = 32
"""About as many of a program's inputs cost as much as a new program."""
_RELATIVE_SIZES: dict[Strategy, float] = {"invent": 1, "mutate": 1, "inputs": 1 / 8}
# A counted search must not depend on the machine's load, so its limits are in CPU time. These only catch what is stuck.
_STUCK_PROGRAM_SECONDS, _STUCK_BATCH_SECONDS = 5.0, 600.0
_IMPORT_SECONDS, _COUNTED_IMPORT_SECONDS = 4, 30
_MAX_FRUITLESS_BATCHES = 20
_MAX_HISTORY = 400
_SAVING_SECONDS = 10
_SHRINKING_SECONDS, _SHRINKING_SHARE = 4, 0.05
"""One crash may be shrunk for this long, or for this part of the search's time. The first tries gain the most."""


@dataclass
class ModuleBatch:
    order: BatchOrder
    tables: bytes
    check: Check
    preloaded: Sequence[str]
    possible: Sequence[Strategy]
    parents: list[pool.PooledProgram]
    """The pool as its fork numbers it."""
    unguarded: list[pool.PooledProgram]
    coverage: CoverageOrder | None
    guards_before: bool
    hits: Hits | None = field(init=False)
    outcome: Outcome = field(init=False)
    records: Records = field(init=False)

    @property
    def size(self) -> int:
        return self.order.programs

    def run(self, worker: ModuleWorker) -> None:
        worker.preload(self.preloaded)
        if self.check is GUARD and not worker.has_guard():
            self.check = PLAIN
        check = GUARD_BEFORE if self.guards_before and worker.has_guard(GUARD_BEFORE) else self.check
        self.outcome, self.records, self.hits = worker.run_batch(self.order, self.tables, check, self.coverage)


class ModuleGenerator(ProgramGenerator[ModuleWorker, ModuleBatch | ScreenBatch, CrashedProgram]):
    examining_share = 0.4

    def __init__(
        self,
        module: str,
        case: Case,
        seed: int,
        budget: Budget,
        corpus: Path,
        paths: SourcePaths,
        is_sandboxed: bool,
        on_progress: Callable[[FuzzProgress], None] | None,
        coverage: Coverage,
    ) -> None:
        super().__init__()
        if not all(part.isidentifier() and not keyword.iskeyword(part) for part in module.split(".")):
            raise UsageError(f"{module!r} is not the name of a module.")
        if case.environment.maven or case.environment.classpath or case.environment.reference:
            raise UsageError("Only a Python module can be fuzzed by name. For the JVM and the engine, use --suite.")
        self.name, self.grace_seconds = module_key(module), max(10, 0.4 * budget.seconds)
        self._module, self._seed, self._budget, self._on_progress = module, seed, budget, on_progress
        self._case = contained(replace(case, cwd=None), is_sandboxed=is_sandboxed)
        self._sources = Sources(paths, module, is_sandboxed=is_sandboxed)
        self._examples = self._sources.examples
        self._coverage = coverage
        self._file = corpus / f".learnt-{module}.json"
        self._learnt, self._avoidance = learnt.load(self._file), Avoidance()
        self._pool, self._schedule = pool.Pool(pool.file_in(corpus, module), seed), Schedule()
        self._seeding, self._is_sandboxed = Seeding(self._examples, self._pool), is_sandboxed
        self._sweeping = Sweeping()
        self.waiting = self._learnt.waiting
        self._description = ModuleDescription([module])
        self._leak_screen, self._time_outs = LeakScreen(budget, self._examples.imports), suspects.TimeOuts()
        self._workers: list[ModuleWorker] = []
        self._complaints: list[str] = []
        self._history: list[FuzzProgress] = []
        self._programs: Counter[Check] = Counter()
        self._imported: set[str] = set()
        self._preloaded: Sequence[str] = ()
        self._planned = self._digested = self._next_preloading = self._fruitless = self._calls = self._inputs = 0
        self._timed_inputs = self._guarded_batches = 0
        self._saved_at = self._effort = self._input_seconds = 0.0
        self._sources.add_tests(case, budget)

    def start_worker(self, scratch: Path) -> ModuleWorker:
        seconds = _COUNTED_IMPORT_SECONDS if self._budget.programs else _IMPORT_SECONDS
        worker = ModuleWorker(self._case, scratch, self._module, self._examples.imports, seconds, self._coverage)
        self._workers.append(worker)
        return worker

    def recall(self, finding: Finding, worker: ModuleWorker) -> bool:
        return suspects.recall(finding, worker)

    def next_batch(self, programs_left: int, seconds_left: float) -> ModuleBatch | ScreenBatch | None:
        programs, modules = self._pool.programs, self._description.modules
        screening = self._leak_screen.next_batch(programs, modules, self._effort, is_last=programs_left <= 0)
        return screening or self._next_programs(programs_left, seconds_left)

    def _next_programs(self, programs_left: int, seconds_left: float) -> ModuleBatch | None:
        if programs_left <= 0 or (self._planned and not self._digested):  # The others build on the first.
            return None
        sweep = self._sweeping.next_order(len(self._learnt.listed), len(self._learnt.recipes), self._effort)
        check, possible = PLAIN if sweep else self._schedule.next_check(), self._pool.strategies()
        strategy = "invent" if sweep else self._schedule.next_strategy(check, possible)
        seed, limit = f"{self._seed} {self._planned}", _PROGRAM_SECONDS * _SLOWDOWN[check]
        if self._budget.programs:
            usual = min(_BATCH_PROGRAMS, _FIRST_BATCH_PROGRAMS + self.totals.programs // 8)
            size = min(programs_left, int(usual * _RELATIVE_SIZES[strategy] / _SLOWDOWN[check]))
            order = BatchOrder(seed, size, min(seconds_left, _STUCK_BATCH_SECONDS), _STUCK_PROGRAM_SECONDS, limit)
        else:
            usual_seconds = min(_LONGEST_BATCH_SECONDS, _FIRST_BATCH_SECONDS + self._effort / 40)
            order = BatchOrder(seed, 2**40, min(seconds_left, usual_seconds), limit)
        parents, unsolved = self._pool.sample(strategy)
        self._guarded_batches += check is GUARD
        guards_before = check is GUARD and self._guarded_batches % _GUARDED_BATCHES_FOR_ONE_BEFORE == 0
        unguarded = self._pool.take_unguarded(guards_before=guards_before) if check is GUARD else []
        order = order._replace(sweep=sweep and tuple(sweep))
        order = self._seeding.added_to(order, is_guarded=check is GUARD)._replace(
            is_first=not self._planned,
            slowdown=_SLOWDOWN[check],
            is_sandboxed=self._is_sandboxed,
            strategy=strategy,
            pool=[each.for_a_fork() for each in parents],
            unsolved=unsolved,
            replayed=[each.for_a_fork() for each in unguarded],
        )
        self._planned += 1
        tables = self._learnt.for_a_fork(self._avoidance.current())
        coverage = None if sweep else self._coverage.order()  # New blocks would cost many times as much as the calls.
        return ModuleBatch(order, tables, check, self._preloaded, possible, parents, unguarded, coverage, guards_before)

    def digest(self, batch: ModuleBatch | ScreenBatch, seconds: float) -> Iterator[CrashedProgram]:
        if isinstance(batch, ScreenBatch):
            return self._leak_screen.digest(batch, seconds)
        return self._digest_programs(batch, seconds)

    def _digest_programs(self, batch: ModuleBatch, seconds: float) -> Iterator[CrashedProgram]:
        self._digested += 1
        self._learn(batch.records)
        if batch.hits:
            self._coverage.digest(batch.hits)
        admitted = self._pool.digest(batch.records, batch.parents)
        self._pool.note_solving(batch.records, batch.parents, batch.order.strategy)
        for member, blocks in admitted:
            self._coverage.credit(member, blocks)
        replayed = sum(kind == "replayed" for kind, _ in batch.records)
        self._pool.note_guarded(batch.unguarded, replayed, guards_before=batch.guards_before)
        seeds = self._seeding.digest(batch.order, batch.records)
        last = last_program(batch.records)
        programs, calls, inputs = dict(batch.records).get("count", (0, 0, 0))
        has_died = last is None or bool(last.steps)
        if has_died:
            programs += 1
        if last:
            calls, inputs = calls + len(last.steps), inputs + last.inputs
        self._count(batch, programs, calls, inputs)
        effort = (programs + inputs // _INPUTS_PER_PROGRAM) * _SLOWDOWN[batch.check] + PROGRAMS_PER_RUN
        cost = self._budget.cost(seconds, effort)
        self._effort += cost
        strategy, members = batch.order.strategy, len(self._learnt.listed)
        if batch.order.sweep:
            self._sweeping.digest(batch.records, cost, has_died=has_died)
        else:
            self._schedule.note(batch.check, strategy, batch.possible, cost, 0 if seeds else len(admitted), members)
        if (batch.check, strategy) == (PLAIN, "inputs") and not seeds:
            self._timed_inputs += inputs
            self._input_seconds += seconds
        self._check_progress(batch, programs + seeds)
        if last is None:
            self.note_unconfirmed(f"{death_in_words(batch.outcome)}, in a program whose record was damaged")
        elif has_died and not (batch.hits and batch.hits.deadly):  # A breakpoint that kills is no fault of the program.
            self._avoid(last, batch)
            if is_real_crash(batch.outcome):
                path, seen = call_path(batch.outcome), death_in_words(batch.outcome)
                yield CrashedProgram(last.steps, last.misuse, path, imports=self._examples.imports, seen=seen)
            else:
                self.totals.unchecked += 1
                if maker := self._time_outs.slow_maker(last):
                    self._learnt.drop_recipes_with(maker.code)
                    self._pool.blame_all_with(maker)
                if self._time_outs.is_worth_examining(last, batch.outcome, is_counted=bool(self._budget.programs)):
                    yield CrashedProgram(last.steps, last.misuse, imports=self._examples.imports, verdict=Verdict.HANG)

    def _learn(self, records: Records) -> None:
        for kind, value in records:
            if kind == "description":
                self._description = ModuleDescription(**value)
            elif kind == "docstrings":
                self._sources.add_docstrings(value)
            elif kind == "complaints":
                self._complaints = list(dict.fromkeys([*self._complaints, *value]))
            elif kind == "learnt":
                changes, imported = value
                self._imported.update(imported)
                for change in changes:
                    self._learnt.update(*change)
        if len(self._imported) > len(self._preloaded) + 20 and self._digested >= self._next_preloading:
            self._preloaded = sorted(self._imported, key=lambda name: (name.count("."), name))
            self._next_preloading = 2 * self._digested + 8  # It restarts the fork servers, so ever less often.

    def _count(self, batch: ModuleBatch, programs: int, calls: int, inputs: int) -> None:
        self.totals.programs += programs
        self.totals.executions += programs + inputs
        self._calls += calls + inputs
        self._inputs += inputs
        self._programs[batch.check] += programs
        self._avoidance.now = self.totals.programs

    def _check_progress(self, batch: ModuleBatch, programs: int) -> None:
        self._fruitless = 0 if programs else self._fruitless + 1
        if self._fruitless >= _MAX_FRUITLESS_BATCHES:
            outcome = batch.outcome
            raise CannotCheck(f"No program can be run: {outcome.exception or outcome.verdict}: {outcome.message}")

    def _avoid(self, died: LastProgram, batch: ModuleBatch) -> None:
        """A mutated program's values will not come again, and pausing its call would shut off all that lies deeper."""
        for step in died.steps:  # What the program had learnt died with it.
            if step.member in self._learnt.reached:
                self._learnt.update("reached", step.member, CALLED)
        if died.misuse:
            self._avoidance.blame_misuse(died.misuse)
        if died.ended_in_recipe:
            self._learnt.drop_recipes_with(died.steps[-1].code)
        elif 0 <= (parent := dict(batch.records).get("parent", -1)) < len(batch.parents):
            self._pool.blame(batch.parents[parent])
        elif died.last_call:
            self._avoidance.blame_call(
                died.last_call, died.misuse, self._learnt.accepted_arguments.get(died.last_call.member, ())
            )

    def next_to_examine(self, failures: Sequence[CrashedProgram], findings: Sequence[Finding]) -> CrashedProgram:
        return most_urgent(failures, findings, self._description)

    def examination(self, failure: CrashedProgram, known: Sequence[Symptom], deadline: float) -> suspects.Examination:
        recipes, is_counted = dict(self._learnt.recipes), bool(self._budget.programs)
        if failure.verdict is Verdict.CRASH and not is_counted:
            deadline = min(
                deadline, time.monotonic() + max(_SHRINKING_SECONDS, _SHRINKING_SHARE * self._budget.seconds)
            )
        examine = suspects.examination(failure, self._description, recipes, known, deadline, is_counted=is_counted)
        preloaded = self._preloaded

        def after_preloading(worker: ModuleWorker) -> Finding | None:
            worker.preload(preloaded)  # Or each of its runs would import what the program did, such as NumPy.
            return examine(worker)

        return after_preloading

    def in_words(self, failure: CrashedProgram) -> str:
        return f"{failure.seen or f'a {failure.verdict}'}, at {call_in_words(failure.steps)}"

    def is_suspicion(self, failure: CrashedProgram) -> bool:
        """Most time-outs and most growth are expected to be innocent."""
        return failure.verdict is not Verdict.CRASH

    def lacks_evidence(self, failure: CrashedProgram) -> bool:
        return awaits_a_control(failure, self._description, self._learnt)

    def steer_away(self, failure: CrashedProgram, finding: Finding) -> None:
        if failure.call_path:
            keys = finding.symptom.keys | {failure.circumstances}
            finding.symptom = replace(finding.symptom, keys=keys)
        elif failure.verdict is Verdict.HANG and not finding.misuse:  # To show it again would take seconds.
            finding.symptom = replace(finding.symptom, keys=finding.symptom.keys | failure.symptom.keys)
        if finding.misuse and finding.misuse[0] == "uninitialised" and finding.hits <= failure.hits:
            for key in self._description.heirs_of(finding.misuse[1]):  # Each would only die of the same.
                self._avoidance.pause((("uninitialised", key), "", None))
        empty = empty_constructor(failure.steps)
        if empty and finding.misuse and finding.misuse[0] == "empty" and finding.hits >= 3:
            self._avoidance.pause((None, empty.member, ()))  # Objects of the class that are made otherwise stay in use.
            self._learnt.drop_recipes_with(empty.code)

    def note_on(self, finding: Finding) -> str:
        return f"It takes {RANK_WORDS[min(finding.rank, len(RANK_WORDS) - 1)]}."

    def note_progress(self, seconds: float, new_findings: int, *, is_last: bool) -> None:
        blocks = totals.reached if (totals := self._coverage.totals) else None
        point = FuzzProgress(
            round(seconds, 1), self._calls, new_findings, **asdict(self._learnt.reach()), blocks=blocks
        )
        if len(self._history) > _MAX_HISTORY:
            self._history = self._history[::2]
        self._history.append(point)
        if self._on_progress:
            self._on_progress(point)
        if self.totals.programs and (is_last or seconds > self._saved_at + _SAVING_SECONDS):
            self._saved_at = seconds
            self._learnt.save(self._file)
            self._pool.save()

    def obstacle(self) -> str | None:
        if self._learnt.reach().called or self.totals.unconfirmed:
            return None
        return (
            f"Nothing in {self._module} could be called. Name the module that holds its public functions and classes."
        )

    def completed(self, result: FuzzResult) -> ModuleFuzzResult:
        api = self._learnt.reach()
        notes = [f"Of {api.total:,} functions and members, {api.called:,} were called and {api.returned:,} returned."]
        if api.called > 2 * api.returned and not self._sources.has_calls:
            notes.append(
                "Most of them refused all the arguments that were tried, so little of their work was searched. "
                "Show the search some working calls, with `--tests PATH` or `--example SCRIPT`."
            )
        if self._description.lacks_numpy:
            notes.append(
                "Some of them take arrays, but NumPy could not be imported. Install it, or add `--with numpy`."
            )
        notes += self._coverage.notes()
        notes += self._sources.notes()
        notes += [f"An example failed with {words}" for words in self._complaints]
        notes += sorted({note for worker in self._workers for note in worker.notes})
        notes += suspects.notes_on(self.waiting)
        return ModuleFuzzResult(
            **vars(replace(result, notes=notes)),
            calls=self._calls,
            inputs=self._inputs,
            inputs_per_second=round(self._timed_inputs / self._input_seconds) if self._timed_inputs else None,
            pool=len(self._pool.programs),
            guarded=self._programs[GUARD],
            waiting=sum(each.verdict is Verdict.CRASH for each in self.waiting),
            screened=self._leak_screen.screened,
            sources=self._sources.totals,
            api=api,
            history=self._history,
            coverage=self._coverage.totals,
            least_reached=least_reached(self._learnt.listed, self._learnt.reached, self._coverage.by_member()),
            skipped=[SkippedName(*each) for each in sorted(self._description.skipped.items())],
        )
