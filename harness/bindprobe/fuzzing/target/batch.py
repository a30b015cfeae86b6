"""What the fork server finds out once, and the batch of programs that each fork runs."""

from __future__ import annotations

import ctypes
import functools
import gc
import importlib
import importlib.util
import os
import random
import shutil
import signal
import sys
import time
import warnings
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import Any, Callable, Iterator, NamedTuple, Sequence, Tuple

from . import coverage, values
from .arguments import ArgumentChooser
from .array_hints import mentions_an_array
from .arrays import LazyNumpy
from .calls import Caller
from .data import DataMutator
from .docstrings import docstrings_in
from .inputs import InputLoop
from .knowledge import KNOWN, Knowledge
from .limits import Limits
from .mutation import Mutations
from .neighbours import Mutation, NearbyCalls
from .pooling import ForkPool, Program, program_of
from .program import DeadEnd, Journal, RunningProgram
from .seeds import ExampleRun
from .steps import Misuse, Strategy
from .surface import Surface, type_key
from .sweep import Sweep, SweepOrder
from .tactics import Tactics

Fields = Sequence[Tuple[Any, ...]]
"""Steps, as plain tuples."""
_PROGRAMS_IN_A_SEED = 8
"""A statement of a test or a docstring has the time of this many programs."""
_PROGRAMS_BETWEEN_GUARD_RENEWALS, _REPLAYS_BETWEEN_GUARD_RENEWALS = 50, 10
_SECONDS_FOR_ALL_HITS = 1.2
_MAX_PROBES, _MAX_PROBES_OF_A_BASE = 8, 40
_QUEUED_SHARE = 0.6
"""The most of a batch of mutations that goes to the neighbours of new programs."""
loaded: list[LoadedModule] = []


class BatchOrder(NamedTuple):
    seed: str
    programs: int
    seconds: float
    """No program is started after this long."""
    wall_limit: float
    cpu_limit: float = 0
    """One program is killed after either limit, in seconds. 0 is none."""
    is_first: bool = False
    slowdown: int = 1
    is_sandboxed: bool = True
    literals: Sequence[str] = ()
    samples: Sequence[bytes] = ()
    examples: Sequence[tuple[int, Fields]] = ()
    """For each, how many variables it has, and its steps."""
    from_user: int = 0
    """How many of the examples are the user's own, which are all run, and whose errors are reported."""
    unproven: Sequence[tuple[Fields, Misuse | None]] = ()
    """Programs from the corpus, to be run after the examples."""
    strategy: Strategy = "invent"
    pool: Sequence[tuple[Fields, Misuse | None]] = ()
    unsolved: int = 0
    replayed: Sequence[tuple[Fields, Misuse | None]] = ()
    """Pooled programs that the guard has yet to see. They may have half of the batch."""
    sweep: tuple[Any, ...] | None = None
    """The fields of a SweepOrder, if the batch is to sweep in the place of following its strategy."""


class LoadedModule:
    def __init__(self, module: str, import_seconds: float, prelude: str, scratch: str) -> None:
        self.scratch = scratch
        warnings.simplefilter("ignore")
        self.surface = Surface(module, import_seconds)
        self.names: dict[str, Any] = {
            name: importlib.import_module(name) for name in (*values.MODULES, module.partition(".")[0])
        }
        self.names["__name__"] = "program"
        exec(prelude, self.names)
        self.members = list(self.surface.functions)
        for kind in self.surface.classes:
            self.members += self.surface.members(kind)
        for member in self.members:  # Each fork would otherwise parse them again.
            _ = member.overloads, member.strings
        self.has_numpy = "numpy" in sys.modules or bool(importlib.util.find_spec("numpy"))
        hints = (each.hint for member in self.members for parameters in member.overloads for each in parameters)
        self._takes_arrays = any(map(mentions_an_array, hints))
        if self.has_numpy and self._takes_arrays:
            try:
                importlib.import_module("numpy")
            except Exception:
                self.has_numpy = False
        self.names.setdefault("numpy", sys.modules.get("numpy") or LazyNumpy())

    def description(self) -> dict[str, Any]:
        """What the supervisor needs to know of it."""
        classes = {}
        for kind, constructor in self.surface.classes.items():
            probes = [member.form for member in self.surface.members(kind) if member.needs_no_arguments]
            classes[constructor.key] = type_key(kind), probes[:_MAX_PROBES]
        bases = {each.key: list(self._bases_of(kind, each.key)) for kind, each in self.surface.classes.items()}
        modules, skipped = list(self.surface.modules), self.surface.skipped
        lacks_numpy = self._takes_arrays and not self.has_numpy
        return {"modules": modules, "classes": classes, "skipped": skipped, "bases": bases, "lacks_numpy": lacks_numpy}

    def _bases_of(self, kind: type, path: str) -> Iterator[tuple[str, str, list[str]]]:
        for place, base in reversed(list(enumerate(kind.__mro__))):
            if place and self.surface.is_ours(base):
                key, named = type_key(base), self.surface.classes.get(base)
                own = [member for member in self.surface.members(base) if member.key.startswith(f"{key}.")]
                probes = [member.form for member in own if member.needs_no_arguments]
                yield named.key if named else f"{path}.__mro__[{place}]", key, probes[:_MAX_PROBES_OF_A_BASE]


class _QuickRandom(random.Random):
    def choice(self, seq: Any) -> Any:
        """The standard one takes a tenth of a search's time, to avoid a bias far too small to matter here."""
        return seq[int(self.random() * len(seq))]


class _ImportWatch:
    """A call that imports is not slow by nature. The next fork server makes that import ahead."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.wanted: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, *_: object) -> None:
        self.wanted.add(name)
        if PathFinder.find_spec(name, path):  # A library may look for a missing option at every call.
            self._limits.start_loading()


class BatchRun:
    def __init__(
        self, module: LoadedModule, order: BatchOrder, tables: dict[str, Any], path: str, journal: Journal
    ) -> None:
        self._module, self._order, self._path, self._journal = module, order, path, journal
        draw: random.Random = _QuickRandom(order.seed)
        self._draw = draw
        self._guidance = guidance = coverage.begin()
        self._known = Knowledge(tables, draw)
        self._limits = Limits(order.wall_limit, order.cpu_limit, order.slowdown)
        data = DataMutator(draw, guidance.words, order.is_sandboxed)
        chooser = ArgumentChooser(
            self._known, draw, data, guidance.words, order.literals, order.samples, module.has_numpy
        )
        self._caller = Caller(module.surface, chooser, guidance.guides or bool(order.sweep))
        self._pool = ForkPool(self._caller, guidance, self._run_program, journal.record, self._limits.is_counted)
        self._pool.give([program_of(*each) for each in order.pool], order.unsolved)
        for sample in order.samples:
            data.remember(sample)
        self._input_loop = InputLoop(self._caller, self._pool, guidance, self._limits, journal)
        self._imports = _ImportWatch(self._limits)
        self._nearby_calls = NearbyCalls(self._caller, self._queue)
        self._queued: list[tuple[int, Mutation]] = []
        """Each after the place of its parent. The last is the next."""
        self._parent = 0
        self.programs = self.calls = 0

    def run(self) -> None:
        order = self._order
        renew_guard = getattr(ctypes.PyDLL(None), "bindprobe_renew", None)
        sys.meta_path.insert(0, self._imports)
        sys.unraisablehook = lambda _: None
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        gc.freeze()
        if order.is_first:
            self._journal.record("description", self._module.description())
            self._journal.record("docstrings", docstrings_in(self._module.surface, self._module.members))
            for opening in (self._learn_members, self._learn_constants):
                self._run_program(opening, self._limits.start_loading)
        deadline = time.monotonic() + order.seconds
        self._run_seeds(deadline)
        if renew_guard:
            self._replay(renew_guard, deadline - order.seconds / 2)
        self._guidance.settle()
        if order.sweep:
            self._sweep(Sweep(self._caller, SweepOrder(*order.sweep), self._journal.record), deadline)
        else:
            self._search(renew_guard, deadline)
        self._limits.lift()
        self._record_count()

    def _sweep(self, sweep: Sweep, deadline: float) -> None:
        tactics = sweep.tactics()
        while self.programs < self._order.programs and self._has_time(deadline) and (tactic := next(tactics, None)):
            self._pool.notice(self._run_program(tactic))
            self._pool.keep_proposed(has_learnt=True)
            self.programs += 1

    def _search(self, renew_guard: Callable[[], None] | None, deadline: float) -> None:
        order = self._order
        self._tactics = Tactics(self._caller)
        self._mutations = Mutations(self._caller, self._tactics, self._pool)
        while self.programs < order.programs and self._has_time(deadline):
            if renew_guard and (order.strategy == "inputs" or self.programs % _PROGRAMS_BETWEEN_GUARD_RENEWALS == 0):
                renew_guard()
            self._pool.notice(self._run_program(self._next_tactic()))
            self._pool.keep_proposed(has_learnt=order.strategy == "invent")
            self._guidance.settle()
            self.programs += 1

    def _replay(self, renew_guard: Callable[[], None], deadline: float) -> None:
        """New code may misuse memory and survive."""
        for place, saved in enumerate(self._order.replayed[: self._order.programs]):
            if time.monotonic() > deadline:
                return
            if place % _REPLAYS_BETWEEN_GUARD_RENEWALS == 0:
                renew_guard()
            self._journal.record("replayed", None)
            parent = program_of(*saved)
            self._run_program(parent.replay)
            if not parent.misuse:
                self._run_program(functools.partial(self._input_loop.stretch, parent))

    def _has_time(self, deadline: float) -> bool:
        """A search by the clock makes up for the time that a flood of new blocks has taken."""
        owed = 0 if self._limits.is_counted else _SECONDS_FOR_ALL_HITS * min(1, self._guidance.share_of_hits)
        return time.monotonic() < deadline + min(owed, 3 * self._order.seconds)

    def _next_tactic(self) -> Callable[[RunningProgram], None]:
        draw, pool, strategy = self._draw, self._pool, self._order.strategy
        if strategy == "invent":
            return draw.choice(self._tactics.choices)
        is_queued = bool(self._queued) and draw.random() < _QUEUED_SHARE
        self._parent, mutation = self._queued.pop() if is_queued else self._next_mutation()

        def tactic(program: RunningProgram) -> None:
            self._journal.record("parent", self._parent)
            mutation(pool.programs[self._parent], program)

        return tactic

    def _next_mutation(self) -> tuple[int, Mutation]:
        draw, pool, for_inputs = self._draw, self._pool, self._order.strategy == "inputs"
        if not self._queued:
            pool.end_solving()
        may_solve = self._input_loop.may_solve(self.programs)
        is_ready = not self._queued and (may_solve or not self._guidance.guides)
        is_new = is_ready and bool(pool.unsolved) and draw.random() < (0.5 if for_inputs else 0.25)
        place = pool.take_unsolved() if is_new else pool.choose()
        if is_new and may_solve and not for_inputs:
            if not pool.programs[place].inputs():  # A batch of inputs will solve any other.
                self._queued.append((place, self._input_loop.solve))
            return place, self._nearby_calls.survey
        is_due = is_new or draw.random() < (0.02 if for_inputs else 0.002)  # What is compared next changes.
        if is_due and may_solve:
            return place, self._input_loop.solve
        return place, self._input_loop.vary if for_inputs else draw.choice(self._mutations.choices)

    def _queue(self, mutation: Mutation) -> None:
        """For the parent of the program that is running."""
        self._queued.append((self._parent, mutation))

    def _run_seeds(self, deadline: float) -> None:
        """Each is on record as begun, so that one which kills the fork is not given out again."""
        order = self._order

        def must_wait() -> bool:
            return time.monotonic() > deadline or self._guidance.is_exhausted

        for place, example in enumerate(order.examples):
            is_from_user = place < order.from_user
            if place and not is_from_user and must_wait():
                return
            self._journal.record("example", None)
            run = ExampleRun(self._caller, *example)
            start = functools.partial(self._limits.start_program, _PROGRAMS_IN_A_SEED)
            self._run_program(run, self._limits.start_loading if is_from_user else start)
            for seed, blocks in run.seeds:
                self._pool.add(seed, blocks, is_seed=bool(seed.inputs()))
            self._guidance.settle()
            if is_from_user:
                self._journal.record("complaints", run.complaints)
        for place, saved in enumerate(order.unproven):
            if place and must_wait():
                return
            self._journal.record("unproven", None)
            ran = self._run_program(program_of(*saved).replay)
            blocks = [block for _, reached in ran.news for block in reached]
            is_blind = self._guidance.is_exhausted or not self._guidance.guides
            if not any(step.caught == "NameError" for step in ran.trace):  # It came of an example that is gone.
                self._pool.add(Program(ran.trace, ran.misuse), blocks, is_seed=is_blind)
            self._guidance.settle()

    def _run_program(
        self, tactic: Callable[[RunningProgram], None], start_limits: Callable[[], None] | None = None
    ) -> RunningProgram:
        """Its steps stay on record only if it dies."""
        journal = self._journal
        journal.checkpoint(True)
        self._record_count()
        (start_limits or self._limits.start_program)()
        program = RunningProgram(self._module.names, self._path, journal.record, self._guidance)
        with suppress(DeadEnd, KeyError, RecursionError):
            tactic(program)
        program.end()
        self.calls += len(program.trace)
        journal.checkpoint(False)
        if self._known.changes or self._imports.wanted:
            imported = [name for name in self._imports.wanted if name in sys.modules]
            journal.record("learnt", (self._known.changes, imported))
            self._known.changes, self._imports.wanted = [], set()
        _empty(self._module.scratch)
        return program

    def _record_count(self) -> None:
        self._journal.record("count", (self.programs, self.calls, self._input_loop.inputs))

    def _learn_members(self, _: RunningProgram) -> None:
        for member in self._module.members:
            self._known.reach(member, KNOWN)

    def _learn_constants(self, program: RunningProgram) -> None:
        for path in self._module.surface.constants:
            unrecorded = RunningProgram(program.names, self._path, lambda *_: None, self._guidance)
            with suppress(DeadEnd):
                self._caller.learn(unrecorded, unrecorded.assign((path,)), True)


def _empty(folder: str) -> None:
    """A program must not depend on the files of another."""
    with suppress(OSError):
        for name in os.listdir(folder):
            path = os.path.join(folder, name)
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.remove(path)
