"""Reducing a script to a short one that fails alike."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from bindprobe.model.budgets import require_valid_jobs, require_valid_time
from bindprobe.model.case import Case
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome
from bindprobe.reduction.controls import Control
from bindprobe.reduction.failure import Failure
from bindprobe.reduction.judge import SameBugJudge
from bindprobe.reduction.observation import Observation
from bindprobe.reduction.project.bundle import Bundle, Included
from bindprobe.reduction.rate import Rate
from bindprobe.reduction.search import Search
from bindprobe.running.containment import contained
from bindprobe.running.edits.tree import SyntaxTree
from bindprobe.running.languages import language_of
from bindprobe.running.launching import script_of

MAX_LINES = 20_000


@dataclass(frozen=True, slots=True)
class Reduction:
    text: str
    outcome: Outcome
    """Of `text`, in a fresh process. Its `runs` and `failures` count the fresh runs of `text`."""
    executions: int
    is_finished: bool
    """False if the time ran out."""
    files: Mapping[str, bytes] | None = None
    """The modules and data that `text` needs beside it, by relative path. None if nobody has worked that out."""
    notes: tuple[str, ...] = ()
    """What the user should know, such as a control that could not be applied."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables, beyond the case's own, that `text` needs in order to fail as often as `outcome` says."""
    bundle: Bundle | None = None
    """`text` and `files` as they run away from the project, where they can."""
    data: tuple[Included, ...] = ()
    lines_of_modules: int = 0
    """How many lines the user's own modules had, before the reduction."""

    def lines_before_and_after(self, case: Case, original: Outcome) -> tuple[int, int]:
        if notebook := case.given and case.given.notebook:  # Its script also has lines that stand in for IPython.
            before = len(set(filter(None, notebook.places)))
        else:
            before = _lines_in(original.script.text) if original.script else 0
        left = self.bundle.lines_of_modules if self.bundle else 0
        return before + self.lines_of_modules, _lines_in(self.text) + left


def _lines_in(text: str) -> int:
    return text.rstrip().count("\n") + 1


def prepared(case: Case, *, is_sandboxed: bool = True) -> Case:
    """The case as its candidates run. Raises UsageError for a script that cannot be reduced."""
    return contained(case, is_sandboxed=is_sandboxed, mentions=f"{_parse(case).text()} {case.args}")


def _parse(case: Case) -> SyntaxTree:
    if case.script is None:
        raise UsageError("A command cannot be reduced. Put the failing call in a source file, and name that.")
    script, source = script_of(case)
    if script.text.count("\n") > MAX_LINES:
        raise UsageError(f"{case.script} is longer than the limit of {MAX_LINES:,} lines.")
    return language_of(case.script).parse(source, str(case.script))


def reduce_case(
    case: Case,
    observation: Observation,
    jobs: int | None = None,
    seconds: float = math.inf,
    keep: Callable[[str], None] = lambda _: None,
    *,
    controls: Sequence[Control] = (),
    failures: Sequence[Outcome] = (),
    patience: float = math.inf,
) -> Reduction:
    """`case` is `prepared`. `keep` is given each text that is the best so far.

    `controls` are the ways in which the original passes, and `failures` its other failed runs. The search stops
    when `patience` seconds have gained no line.
    """
    jobs = min(len(os.sched_getaffinity(0)), 8) if jobs is None else jobs
    require_valid_time(seconds)
    require_valid_jobs(jobs)
    tree, first = _parse(case), observation.outcome
    failure = Failure(first, failures)
    other_bugs = sum(not failure.is_alike(each) for each in failures)
    rate = Rate(max(1, (first.failures or 1) - other_bugs), first.runs or 1)
    with closing(SameBugJudge(case, observation.check, failure, jobs, tree.setup())) as judge:
        search = Search(case, tree, judge, rate, seconds, keep, patience)
        found = search.run(controls)
    if found is None:
        assert first.script
        keep(first.script.text)
        note = "No shorter script could be confirmed, so this is the whole."
        return Reduction(first.script.text, first, judge.runs, search.is_finished, notes=(note,))
    text, outcome = found
    notes = list(search.notes)
    for name, value in search.variables.items():
        text += f"# Run this with {name}={value}.\n"
        notes.append(f"It fails in every run with {name}={value}, and with some other values in none.")
    if outcome.script:
        outcome = replace(outcome, script=replace(outcome.script, text=text))
    keep(text)
    return Reduction(text, outcome, judge.runs, search.is_finished, notes=tuple(notes), variables=search.variables)
