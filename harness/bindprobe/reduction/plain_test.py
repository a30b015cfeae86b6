"""The stage that turns tests into a plain script, which needs no pytest."""

from __future__ import annotations

import ast
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bindprobe import cases
from bindprobe.cases.places import is_users
from bindprobe.cases.plain.script import plain_script
from bindprobe.cases.plain.steps import Step, StepRecorder, for_one_test
from bindprobe.cases.syntax import parsed
from bindprobe.cases.tests import short_driver
from bindprobe.identity.fingerprint import is_same_bug, signed
from bindprobe.model.case import Case
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction.task import Simpler, Task
from bindprobe.running.runner import Runner, runs_to_see_again

_MAX_TESTS = 300
_STAYS = "so the reproducer runs pytest."


def as_plain_script(task: Task) -> Simpler | str | None:
    """One run records what pytest calls. The script makes those calls: for the failing test, or else for all so far."""
    case = task.case
    if not (case.script and case.given and case.given.kind == "tests" and case.text is None):
        return None
    recorder = StepRecorder()
    if not _failure(case.with_instruments(recorder), task):
        return f"The tests did not fail alike while their steps were recorded, {_STAYS}"
    try:
        texts = list(dict.fromkeys(_scripts(recorder.steps, case.script.parent)))
    except (UsageError, SyntaxError, RecursionError) as error:
        return f"The tests could not be written as a plain script ({str(error).rstrip('.')}), {_STAYS}"
    for text in texts:
        if outcome := _failure(task.contained(replace(case, text=text)), task):
            return Simpler(replace(case, text=text), outcome, "The tests fail alike as a plain script, with no pytest.")
    note = f"The tests did not fail alike as a plain script, {_STAYS}"
    short = replace(case, text=short_driver(cases.entry_text(case)))
    outcome = _failure(task.contained(short), task) if task.seen.outcome.verdict is not Verdict.ERROR else None
    return Simpler(short, outcome, note) if outcome else note


def _scripts(steps: Sequence[Step], folder: Path) -> Iterator[str]:
    failures = [number for number, step in enumerate(steps) if step.kind == "failure"]
    starts = [number for number, step in enumerate(steps) if step.kind == "start"]
    if not starts:  # It failed while a file was imported.
        yield plain_script(steps, folder, inlines=True)
        return
    # A death comes in the last test. Of several exceptions, the first is the one that is reported.
    suspects = [starts[-1], *(max(each for each in starts if each <= max(at, starts[0])) for at in failures[:1])]
    choices = [for_one_test(steps, start) for start in suspects]
    if 1 < len(starts) <= _MAX_TESTS:
        choices.append(list(steps))
    for chosen in choices:
        # Inlined variables live longer, which can hide a use after free.
        yield from (plain_script(chosen, folder, inlines=inlines) for inlines in (True, False))


def _failure(case: Case, task: Task) -> Outcome | None:
    seen = task.seen.outcome
    if (left := task.deadline - time.monotonic()) <= 0:
        return None
    for outcome in Runner(case, task.seen.check).repeat(runs_to_see_again(seen), left):
        if _is_alike(seen, outcome, task.case):
            return outcome
        if outcome.verdict is Verdict.ERROR:
            break
    return None


def _is_alike(seen: Outcome, outcome: Outcome, case: Case) -> bool:
    # pytest writes the message of an `assert` itself.
    if seen.exception == outcome.exception == "AssertionError" and seen.message != outcome.message:
        return _assertion(cases.as_given(case, seen)) == _assertion(cases.as_given(case, outcome))
    return is_same_bug(_in_one_file(seen), _in_one_file(outcome))


def _assertion(outcome: Outcome) -> str | None:
    """The failing `assert`, however it is laid out."""
    tree = parsed(outcome.script.text) if outcome.script else None
    statements = (each for each in ast.walk(tree) if isinstance(each, ast.Assert)) if tree else ()
    found = [each for each in statements if each.lineno <= (outcome.line or 0) <= (each.end_lineno or 0)]
    return ast.unparse(found[0].test) if found else outcome.message


def _in_one_file(outcome: Outcome) -> Outcome:
    """Signed as if all the user's code were in the script, whose functions are no part of a signature."""
    path = outcome.script.path if outcome.script else os.devnull
    frames = tuple(replace(frame, file=path) if is_users(frame) else frame for frame in outcome.frames)
    return signed(replace(outcome, frames=frames, signature=None))
