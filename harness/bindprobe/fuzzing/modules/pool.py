"""The programs that reached new code, which of them each batch gets, and their file in the corpus."""

from __future__ import annotations

import json
import random
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from bindprobe.files import decoded, read_bytes, write_text
from bindprobe.fuzzing.modules.crashes import last_member
from bindprobe.fuzzing.modules.worker import Records
from bindprobe.fuzzing.target.steps import MISUSES, Misuse, Step, Strategy
from bindprobe.model.errors import UsageError

MAX_PROGRAMS, MAX_BYTES = 5000, 12 * 2**20
_MAX_FILE_BYTES = 256 * 2**20
_FOR_A_BATCH, _UNSOLVED_FOR_A_BATCH = 200, 24
_DEATHS_OF_A_SLOW_OBJECT = 10
_WITHOUT_COVERAGE = 8
"""How many programs a member keeps when only its answers show what is new."""


class PooledProgram(msgspec.Struct, omit_defaults=True, eq=False):
    steps: list[Step]
    misuse: Misuse | None = None
    has_input: bool = False
    """Whether it passes a string or a container."""
    blocks: int = 0
    """How many it was the first to reach."""

    def __post_init__(self) -> None:
        variables = [each for step in self.steps for each in (step.result or 1, *step.variables)]
        if (
            not self.steps
            or (self.misuse and self.misuse[0] not in MISUSES)
            or not all(0 < n < 10**4 for n in variables)
        ):
            raise ValueError("This is not a program")

    @property
    def member(self) -> str:
        return last_member(self.steps)

    @property
    def text(self) -> str:
        """The same for two programs that do the same."""
        return repr([step[:2] for step in self.steps])

    def for_a_fork(self) -> tuple[list[tuple[Any, ...]], Misuse | None]:
        return list(map(tuple, self.steps)), self.misuse


class _PoolFile(msgspec.Struct):
    format: Literal[1]
    programs: list[PooledProgram]


def file_in(corpus: Path, module: str) -> Path:
    return corpus / f".pool-{module}.json"


def parsed(text: str) -> list[PooledProgram]:
    """Raises ValueError if it is not a pool."""
    try:
        return msgspec.convert(json.loads(text), _PoolFile).programs
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(error) from error


def as_text(programs: Iterable[PooledProgram]) -> str:
    return json.dumps(msgspec.to_builtins(_PoolFile(1, list(programs))))


def load(file: Path) -> list[PooledProgram]:
    try:
        return parsed(decoded(read_bytes(file, _MAX_FILE_BYTES))[0]) if file.exists() else []
    except ValueError as error:
        raise UsageError(f"{file} is damaged: {error}. Delete it; no finding is lost with it.") from error


def merge_into(file: Path, programs: Sequence[PooledProgram]) -> None:
    """For what another search has found. The next search to start drops those that reach nothing of their own."""
    if programs:
        write_text(file, as_text(pruned([*load(file), *programs])))


def pruned(programs: Iterable[PooledProgram]) -> list[PooledProgram]:
    """Each once, in the same order. Past the limits, those go that reached least for their size."""
    distinct = {program.text: program for program in programs}
    kept, size = set(), 0
    for text in sorted(distinct, key=lambda text: -(1 + distinct[text].blocks) / len(text))[:MAX_PROGRAMS]:
        size += len(text)
        if size <= MAX_BYTES:
            kept.add(text)
    return [program for text, program in distinct.items() if text in kept]


class Pool:
    """A saved program is `unproven` until it has run in this search, and stays only if it still adds something."""

    def __init__(self, file: Path, seed: int) -> None:
        self._file, self._draw = file, random.Random(seed)
        self.unproven = sorted(pruned(load(file)), key=lambda program: -program.blocks)
        self.programs: list[PooledProgram] = []
        self.unguarded: deque[PooledProgram] = deque(maxlen=MAX_PROGRAMS)
        """Those that have not been run on the guard. The last is the next."""
        self._unguarded_before: deque[PooledProgram] = deque(maxlen=MAX_PROGRAMS)
        """Those that have run on the guard, but not yet with the closed page before each block."""
        self._texts: set[str] = set()
        self._blocks: set[int] = set()
        self._members: Counter[str] = Counter()
        self._uses: Counter[PooledProgram] = Counter()
        self._solving: Counter[tuple[PooledProgram, Strategy]] = Counter()
        """How often solving it has begun or ended. At 2 it has been solved, or has been cut short twice."""
        self._deaths: Counter[PooledProgram | str] = Counter()
        self._size = 0

    def digest(self, records: Records, numbered: list[PooledProgram]) -> list[tuple[str, list[int]]]:
        """Gives the member and the blocks of each that is admitted. All join `numbered`, as they did in the fork."""
        admitted = []
        with suppress(ValueError, TypeError):  # A stray write can land in a record.
            for fields, blocks, is_seed, is_guided in (value for kind, value in records if kind == "pooled"):
                numbered.append(program := msgspec.convert(fields, PooledProgram))
                if self._admit(program, blocks, is_guided=is_guided, is_seed=is_seed):
                    admitted.append((program.member, blocks))
        return admitted

    def _admit(self, program: PooledProgram, blocks: Sequence[int], *, is_guided: bool, is_seed: bool) -> bool:
        """Two batches that run at once may both have reached a block."""
        program.blocks = len(set(blocks) - self._blocks)
        self._blocks.update(blocks)
        has_room = self._members[program.member] < (1 if is_guided else _WITHOUT_COVERAGE)
        text = program.text
        if text in self._texts or not (program.blocks or has_room or is_seed):
            return False
        self._texts.add(text)
        self._members[program.member] += 1
        self.programs.append(program)
        if program.has_input:
            self.unguarded.append(program)
        else:
            self.unguarded.appendleft(program)
        self._size += len(text)
        if len(self.programs) > 1.1 * MAX_PROGRAMS or self._size > 1.1 * MAX_BYTES:
            self.programs = pruned(self.programs)
            self._size = sum(len(each.text) for each in self.programs)
            self._uses = Counter({each: self._uses[each] for each in self.programs})
            self._solving = Counter({pair: count for pair, count in self._solving.items() if pair[0] in self._uses})
        return True

    def note_solving(self, records: Records, numbered: Sequence[PooledProgram], strategy: Strategy) -> None:
        """Those that a batch did not get through, because it was short or died, are offered again."""
        places = [value for kind, value in records if kind == "solving"]
        self._solving.update((numbered[place], strategy) for place in places if place in range(len(numbered)))

    def blame(self, parent: PooledProgram) -> None:
        """A program that was made from this one has died. Its like are drawn less often, but never banned."""
        self._deaths.update([parent, parent.member])

    def blame_all_with(self, maker: Step) -> None:
        for program in self.programs:
            if any(step.code == maker.code for step in program.steps):
                self._deaths[program] += _DEATHS_OF_A_SLOW_OBJECT

    def strategies(self) -> list[Strategy]:
        """Those that have something to work on."""
        if any(each.has_input for each in self.programs):
            return ["invent", "mutate", "inputs"]
        return ["invent", "mutate"] if self.programs else ["invent"]

    def sample(self, strategy: Strategy) -> tuple[list[PooledProgram], int]:
        """Programs for a batch, and how many at the front it is to solve."""
        if strategy == "invent":
            return [], 0
        for_inputs = strategy == "inputs"
        programs = [each for each in self.programs if each.has_input or not for_inputs]

        def weight(program: PooledProgram) -> float:
            # A member with many programs is a parser, which deserves most inputs but not most calls.
            crowd = 1 if for_inputs else self._members[program.member]
            danger = (1 + self._deaths[program]) ** 2 * (1 + self._deaths[program.member] / 4)
            return float(((1 + self._uses[program]) * crowd) ** -0.5 / danger / (3 if program.misuse else 1))

        unsolved = [each for each in reversed(programs) if self._solving[each, strategy] < 2][:_UNSOLVED_FOR_A_BATCH]
        drawn = self._draw.choices(programs, list(map(weight, programs)), k=_FOR_A_BATCH) if programs else []
        self._uses.update(set(drawn))
        return unsolved + drawn, len(unsolved)

    def take_unguarded(self, *, guards_before: bool) -> list[PooledProgram]:
        waiting = self._unguarded_before if guards_before else self.unguarded
        return [waiting.pop() for _ in range(min(_FOR_A_BATCH, len(waiting)))]

    def note_guarded(self, taken: list[PooledProgram], replayed: int, *, guards_before: bool) -> None:
        """A batch has begun the first `replayed` of the programs that it took. The rest wait for the next."""
        (self._unguarded_before if guards_before else self.unguarded).extend(reversed(taken[replayed:]))
        if not guards_before:
            self._unguarded_before += taken[:replayed]

    def save(self) -> None:
        if programs := [*self.programs, *self.unproven]:
            write_text(self._file, as_text(pruned(programs)))
