"""Crashes, hangs and leaks each have their own examination, and their own check of a saved finding."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from bindprobe.fuzzing.findings import PYTHON_SCRIPT, Finding, Symptom
from bindprobe.fuzzing.modules.crashes import CrashedProgram, LastProgram, last_member
from bindprobe.fuzzing.modules.description import ModuleDescription
from bindprobe.fuzzing.modules.examination import CrashExamination
from bindprobe.fuzzing.modules.hangs import HangExamination, still_hangs, symptom_of_hang
from bindprobe.fuzzing.modules.leaks import CHECK_SECONDS, LeakExamination, symptom_of_leak
from bindprobe.fuzzing.modules.same_bug import input_keys, symptom_keys
from bindprobe.fuzzing.modules.small_inputs import may_be_small
from bindprobe.fuzzing.modules.worker import LEAKS, ModuleWorker
from bindprobe.fuzzing.target.pooling import leading_to
from bindprobe.fuzzing.target.steps import Code, Recipe, Step
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.launching import read_script

Examination = Callable[[ModuleWorker], Finding | None]


def examination(
    failure: CrashedProgram,
    module: ModuleDescription,
    recipes: Mapping[str, list[Recipe]],
    known: Sequence[Symptom],
    deadline: float,
    *,
    is_counted: bool,
) -> Examination:
    if failure.verdict is Verdict.HANG:
        return HangExamination(failure, module, recipes, known, deadline, may_be_waiting=not is_counted)
    if failure.verdict is Verdict.LEAK:
        return LeakExamination(failure, module.modules, known, deadline)
    return CrashExamination(failure, module, recipes, known, deadline)


def recall(finding: Finding, worker: ModuleWorker) -> bool:
    """A saved finding explains what its script does on this build, whose offsets may all be different."""
    assert finding.folder
    script, words = read_script(finding.folder / PYTHON_SCRIPT)[0].text, finding.symptom.words
    if finding.signature.startswith("hang:"):
        if hang := still_hangs(script, worker):
            finding.outcome, finding.timeout = hang
            finding.symptom = symptom_of_hang(words, finding.outcome, finding.misuse)
    elif finding.signature.startswith("leak:"):
        if (outcome := worker.fresh(script, LEAKS, CHECK_SECONDS)).verdict is Verdict.LEAK:
            finding.check, finding.outcome, finding.symptom = LEAKS, outcome, symptom_of_leak(words, outcome)
    elif deaths := worker.deaths(script):
        finding.check, finding.outcome = next(iter(deaths.items()))
        keys = symptom_keys(deaths.values(), finding.misuse).union(input_keys(finding.outcome))
        finding.symptom = Symptom(words, keys)
    return finding.outcome is not None


class TimeOuts:
    """Of a member's time-outs on small inputs, the 1st, 2nd, 4th and so on are examined. So a slow one costs little."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._slow_members: defaultdict[Code, set[str]] = defaultdict(set)

    def slow_maker(self, program: LastProgram) -> Step | None:
        """The step that made the last one's object, once two members have run out of time on it with small inputs.

        Such an object is mostly the client of a server that cannot be reached.
        """
        steps = leading_to(program.steps) if program.steps else []
        if len(steps) < 2 or not may_be_small(steps):
            return None
        (members := self._slow_members[steps[0].code]).add(last_member(steps))
        return steps[0] if len(members) > 1 else None

    def is_worth_examining(self, program: LastProgram, outcome: Outcome, *, is_counted: bool) -> bool:
        """A counted search has a limit in CPU time, so there only a program that waits is ended by the clock."""
        is_time_out = outcome.signal == ("SIGPROF" if is_counted else "SIGALRM")
        if not (is_time_out and program.steps and may_be_small(leading_to(program.steps))):
            return False
        self._counts[member := last_member(program.steps)] += 1
        return self._counts[member].bit_count() == 1


def notes_on(waiting: Sequence[CrashedProgram]) -> Iterator[str]:
    crashes = sum(each.verdict is Verdict.CRASH for each in waiting)
    for what, count in (("Crashes", crashes), ("Possible hangs and leaks", len(waiting) - crashes)):
        if count:
            yield f"{what} that there was no time to examine: {count}. Run it again to go on."
