"""A project's own tests, as programs for the fuzzer to build on. They are run contained, and recorded as they run."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bindprobe.environments.python import interpreter
from bindprobe.fuzzing.modules.examples import SeedProgram
from bindprobe.fuzzing.modules.worker import FORK_VARIABLES, PLAIN, RecordingHook, Records
from bindprobe.fuzzing.target.pooling import MAX_STEPS
from bindprobe.fuzzing.target.steps import Code, Step
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.outcome import Outcome
from bindprobe.running.containment import contained
from bindprobe.running.runner import Runner
from bindprobe.running.shield.roots import home_folders

log = logging.getLogger(__name__)

_HOOK = Path(__file__).parents[1] / "target/suite_hook.py"
_MAX_PROGRAMS, _MAX_PROCESSES = 2000, 6
_NO_PLUGINS = "PYTEST_DISABLE_PLUGIN_AUTOLOAD"
_WALL_SECONDS_PER_CPU_SECOND = 10


class _RecordedStep(NamedTuple):
    code: Code
    result: int | None
    shape: str
    """What it does, without its operands."""
    calls_the_library: bool
    member: str

    @property
    def variables(self) -> set[int]:
        return {piece for piece in (*self.code, self.result) if isinstance(piece, int)}


@dataclass
class RecordedTests:
    programs: list[SeedProgram] = field(default_factory=list)
    tests: int = 0
    notes: list[str] = field(default_factory=list)


def record_tests(
    paths: Sequence[Path], module: str, case: Case, cpu_seconds: float, *, is_sandboxed: bool
) -> RecordedTests:
    for path in paths:
        if not (path.is_dir() or (path.is_file() and path.suffix == ".py")):
            raise UsageError(f"--tests takes a folder or a Python file, and {path} is neither.")
    recorded = RecordedTests()
    programs: list[list[_RecordedStep]] = []
    for path in paths:
        log.info("Running the tests in %s", path)
        runs = list(_runs(path.resolve(), module, case, cpu_seconds / len(paths), is_sandboxed))
        found = [program for _, records in runs for program in _programs_in(records)]
        recorded.tests += sum(kind == "test" for _, records in runs for kind, _ in records)
        recorded.notes += _notes(path, module, runs, bool(found))
        programs += found
    recorded.programs = _varied_first(programs)[:_MAX_PROGRAMS]
    return recorded


def _runs(
    path: Path, module: str, case: Case, cpu_seconds: float, is_sandboxed: bool
) -> Iterator[tuple[Outcome, Records]]:
    """After a test has killed the process, another goes on from the next."""
    folder = path if path.is_dir() else path.parent
    project = next(iter(home_folders(Case(cwd=folder))), folder)
    case = replace(
        case,
        script=project / "recorded_tests.py",
        text="",
        cwd=project,
        environment=_with_pytest(case.environment),
        variables=FORK_VARIABLES | dict(case.variables),
        timeout=60 + _WALL_SECONDS_PER_CPU_SECOND * cpu_seconds,
    )
    options = {"module": module, "tests": os.path.relpath(path, project), "cpu_seconds": cpu_seconds}
    done = 0
    for _ in range(_MAX_PROCESSES):
        hook = RecordingHook(_HOOK, options | {"done": done})
        hooked = case.with_instruments(hook)
        yield Runner(contained(hooked, is_sandboxed=is_sandboxed, mentions=""), PLAIN).fresh(), hook.records
        kinds = Counter(kind for kind, _ in hook.records)
        if kinds["imported"] and not kinds["collected"] and _NO_PLUGINS not in case.variables:
            # One that is installed may want a socket, or something else that contained code cannot have.
            case = case.with_variables({_NO_PLUGINS: "1"})
        elif kinds["finished"] or not kinds["test"]:
            return
        done += kinds["test"]


def _with_pytest(environment: Environment) -> Environment:
    """An environment that bindprobe builds gets pytest too, for this run alone. Any other is used as it is."""
    if not environment.requirements or any(re.match(r"pytest(?![\w-])", each) for each in environment.requirements):
        return environment
    wider = replace(environment, requirements=(*environment.requirements, "pytest"))
    try:
        interpreter(wider)
    except CannotCheck:  # unittest will do for some suites, and a note will name what the others lack.
        return environment
    return wider


def _notes(path: Path, module: str, runs: Sequence[tuple[Outcome, Records]], has_programs: bool) -> Iterator[str]:
    outcome, records = runs[-1]
    last = dict(records)
    if problems := Counter(value for kind, value in records if kind == "problem"):
        advice = " Add what they need with --with." if "No module named" in "".join(problems) else ""
        commonest = problems.most_common(1)[0][0].rstrip(".")
        yield f"Files in {path} that could not be imported: {problems.total()}, as with {commonest}.{advice}"
    if deaths := sum("test" in (kinds := dict(each)) and "finished" not in kinds for _, each in runs):
        rest = "" if "finished" in last else " The tests after the last of them were not run."
        yield f"Tests in {path} that ended their process: {deaths}.{rest}"
    if "out of time" in last:
        yield f"There was no time for all the tests in {path}, so this search may not repeat. Name fewer."
    if has_programs:
        return
    if "collected" not in last:
        errors = [line for line in (outcome.stderr or "").splitlines() if line.strip()]
        why = errors[-1].removeprefix("E ").strip() if errors else outcome.signal or outcome.verdict
        yield f"Nothing was learnt from {path}, whose tests could not be started: {why}"
    elif not last["collected"]:
        yield f"Nothing was learnt from {path}, in which no tests were found."
    else:
        yield f"Nothing was learnt from {path}, whose tests called nothing public in {module}."


def _programs_in(records: Records) -> Iterator[list[_RecordedStep]]:
    """One for each group of a test's steps that share objects, after the steps by which fixtures made those."""
    steps: list[_RecordedStep] = []
    making: dict[int, list[int]] = defaultdict(list)
    start, is_in_test = 0, False
    for kind, value in [*records, ("test", None)]:
        if kind == "phase of a test":
            is_in_test = bool(value)
        elif kind == "step of a test" and (step := _checked(value)):
            for variable in step.variables:
                if not (is_in_test and making[variable]):
                    making[variable].append(len(steps))
            steps.append(step)
        elif kind == "test":
            for group in _groups(steps, start):
                program = [steps[place] for place in _with_what_it_needs(group, steps, making)][:MAX_STEPS]
                while program and not program[-1].calls_the_library:
                    program.pop()
                if program:
                    yield program
            start = len(steps)


def _checked(value: Any) -> _RecordedStep | None:
    try:
        return msgspec.convert(value, _RecordedStep)
    except msgspec.ValidationError:  # A stray write can land in a record.
        return None


def _groups(steps: Sequence[_RecordedStep], start: int) -> list[set[int]]:
    """The places from `start` on, joined wherever two steps have a variable in common."""
    groups: list[tuple[set[int], set[int]]] = []
    for place in range(start, len(steps)):
        places, variables = {place}, steps[place].variables
        for joined in [group for group in groups if not group[1].isdisjoint(variables)]:
            groups.remove(joined)
            places, variables = places | joined[0], variables | joined[1]
        groups.append((places, variables))
    return [places for places, _ in groups if any(steps[place].calls_the_library for place in places)]


def _with_what_it_needs(group: set[int], steps: Sequence[_RecordedStep], making: dict[int, list[int]]) -> list[int]:
    needed, waiting = set(group), list(group)
    while waiting:
        for variable in steps[waiting.pop()].variables:
            earlier = set(making[variable][: MAX_STEPS // 3]) - needed
            needed |= earlier
            waiting += earlier
    return sorted(needed)


def _varied_first(programs: Sequence[Sequence[_RecordedStep]]) -> list[SeedProgram]:
    """Each once. Those that differ from an earlier one only in their values come after all that differ in more."""
    turns: dict[tuple[Step, ...], tuple[int, int]] = {}
    shapes: Counter[frozenset[str]] = Counter()
    for program in programs:
        variables = sorted(set[int]().union(*(step.variables for step in program)))
        numbers = {old: new for new, old in enumerate(variables, 1)}
        steps = tuple(_as_step(step).renumbered(numbers) for step in program)
        if steps not in turns:
            shapes[shape := frozenset(step.shape for step in program)] += 1
            turns[steps] = shapes[shape], len(numbers)
    return [(turns[steps][1], list(map(tuple, steps))) for steps in sorted(turns, key=lambda steps: turns[steps][0])]


def _as_step(recorded: _RecordedStep) -> Step:
    step = Step(recorded.code, recorded.result, recorded.member)
    if recorded.calls_the_library and recorded.shape.endswith(" {0}()") and not step.variables:
        return step._replace(member=str(step.code[0]), role="construct")  # It may be a class.
    return step
