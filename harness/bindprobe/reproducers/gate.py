"""Replaying reproducers, and judging each run against its expectation."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from multiprocessing.pool import ThreadPool

from bindprobe.model.budgets import require_valid_jobs
from bindprobe.model.errors import BindprobeError, CannotCheck
from bindprobe.model.outcome import Expectation, Outcome, Verdict
from bindprobe.reproducers import fixes, jvm_builds, phrases, workspace
from bindprobe.reproducers.comparison import differences, why_unchecked
from bindprobe.reproducers.plan import Replay
from bindprobe.running.session import reusing_monitors
from bindprobe.running.supervisor import unchecked


def replay(replays: Sequence[Replay], jobs: int = 1, on_done: Callable[[Outcome], None] | None = None) -> list[Outcome]:
    """One outcome for each replay, in their order. `on_done` is called in this thread as each one ends."""
    require_valid_jobs(jobs)
    outcomes: dict[int, Outcome] = {}
    # Reuse also keeps a Java compiler running, which costs more than it saves on one reproducer's two releases.
    reuse = reusing_monitors() if len(replays) > 2 else nullcontext()
    # This pool's threads are daemons, so Ctrl-C does not wait for a hanging case.
    with reuse, ThreadPool(min(jobs, len(replays)) or 1) as pool:
        for index, outcome in pool.imap_unordered(lambda index: (index, judged(replays[index])), range(len(replays))):
            outcomes[index] = outcome
            if on_done:
                on_done(outcome)
    return [outcomes[index] for index in range(len(replays))]


def judged(replay: Replay) -> Outcome:
    """The outcome of one replay, with an `expectation` that says whether it was the expected one."""
    try:
        outcome = _observe(replay)
    except BindprobeError as error:  # The other replays still run.
        outcome = unchecked(replay.case, str(error))
    reproducer, expected = replay.reproducer, replay.expect.fields
    outcome = replace(outcome, source=os.fspath(reproducer.folder), rerun=replay.rerun)
    if replay.bug:
        outcome = fixes.with_sanitizer_required(replay.bug, replay.case, outcome)
    found = differences(expected, outcome)
    if replay.bug and _is_fixed_by_raising(replay, outcome):
        found, outcome = (), outcome.with_notes(fixes.taken_for_the_fix(outcome))
    elif replay.bug and outcome.verdict.is_finding:
        found = (fixes.why_not_fixed(replay.bug, outcome),)
    if reason := why_unchecked(expected, outcome):
        outcome = replace(outcome, verdict=Verdict.UNCHECKED, message=reason, signature=None)
    variant = phrases.variant(reproducer, replay.expect)
    expectation = Expectation(
        replay.name, reproducer.title, expected, not found, found, reproducer.source, replay.number, variant
    )
    return replace(outcome, expectation=expectation)


def _is_fixed_by_raising(replay: Replay, outcome: Outcome) -> bool:
    return bool(replay.bug and fixes.is_proper_exception(replay.bug, replay.reproducer.fails_at, outcome))


def _observe(replay: Replay) -> Outcome:
    folder, expect, recipe = replay.reproducer.folder, replay.expect, replay.expect.recipe

    # A flaky bug may die in several ways. It is enough that one of them is the expected one.
    def is_expected(outcome: Outcome) -> bool:
        if replay.bug:  # One run that shows the bug outweighs any number that raise.
            return not _is_fixed_by_raising(replay, outcome)
        return not differences(expect.fields, outcome) or bool(why_unchecked(expect.fields, outcome))

    if recipe.needs:
        from bindprobe.reproducers import needs  # It is slow to import.

        if lack := needs.lack(recipe.needs, recipe.install, replay.case, any_version=replay.is_current):
            raise CannotCheck(lack)
    if replay.is_current and (lack := jvm_builds.lack_of_class_path(recipe, replay.case)):
        raise CannotCheck(lack)
    is_packed = replay.is_current and replay.reproducer.is_gate and not recipe.setup
    case, notes = jvm_builds.in_current_project(replay.case, folder) if is_packed else (replay.case, ())
    with workspace.copy_of(folder) as copy:
        case = replace(case, cwd=case.cwd or copy)
        if recipe.setup:
            workspace.set_up(recipe.setup, case, copy)
            environment = workspace.in_copy(case.environment, folder, copy)
            case = replace(case, script=case.script and copy / recipe.script, environment=environment)
        check = expect.check.in_folder(copy if recipe.setup else folder)
        return workspace.moved_back(check.run(case, recipe.repeat, is_expected), copy, folder).with_notes(*notes)
