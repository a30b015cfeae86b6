"""What there is to say about one outcome, in words. Every view lays out this one description in its own way.

To show a new field of Outcome, add a line to `_facts`. It then appears in every view but the bug report, which is
meant to be published and so takes only the facts that it asks for.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from bindprobe.identity.symbols import abridged
from bindprobe.model.outcome import Event, Frame, Outcome, Thread, Verdict
from bindprobe.model.results import status
from bindprobe.report import excerpts, wording

REPLAY_COLUMNS = ("Reproducer", "Expectation", "Environment", "Expected", "Observed")


class Fact(NamedTuple):
    """One row of an outcome's table. The text may come from a log or a script, so a view must escape it."""

    label: str
    text: str
    style: Literal["prose", "code", "command"] = "prose"
    url: str | None = None


class TitledStack(NamedTuple):
    """Frames under a title, innermost first. A step in a block's story, or a leak, may have none."""

    title: str
    frames: tuple[Frame, ...]
    code: str = ""
    """The text of the script's line that the title names."""


class Description(NamedTuple):
    facts: list[Fact]
    story: list[TitledStack]
    """The life of a misused block: where it was allocated, freed and used."""
    leaks: list[TitledStack]
    threads: list[TitledStack]
    """The failing thread or, for a hang, all of them."""

    def facts_except(self, *labels: str) -> list[Fact]:
        """For a view that shows some of the facts in another place, such as its headline."""
        return [fact for fact in self.facts if fact.label not in labels]


def describe(outcome: Outcome) -> Description:
    story = [
        TitledStack(wording.event_title(event), event.frames, excerpts.line_text(outcome, event.line, event.cell))
        for event in (*_error_path(outcome), *outcome.story)
    ]
    leaks = [
        TitledStack(wording.leak_title(leak), leak.frames, excerpts.line_text(outcome, leak.line, leak.cell))
        for leak in outcome.leaks
    ]
    return Description(_facts(outcome), story, leaks, _threads(outcome))


def _error_path(outcome: Outcome) -> list[Event]:
    if not (failed := outcome.failed_allocation):
        return []
    return [Event("allocation failed", failed.line, failed.frames, failed.cell), *filter(None, [failed.freed])]


def replay_row(outcome: Outcome) -> tuple[str, ...]:
    """An outcome in a table of expectations, under REPLAY_COLUMNS."""
    expected, observed = wording.expected(outcome), wording.observed(outcome)
    if expected == Verdict.OK and outcome.verdict is Verdict.ERROR and status(outcome) == "passed":
        observed = f"{wording.observed(outcome, with_rate=False)}, taken for the fix"
    elif outcome.culprit and outcome.expectation and "culprit" in outcome.expectation.expected:
        observed += f", in {abridged(wording.frame_name(outcome.culprit))}"
    return wording.name_of(outcome), wording.which_expectation(outcome), outcome.environment or "", expected, observed


def _facts(outcome: Outcome) -> list[Fact]:
    bug, possible = outcome.known_bug, outcome.possible_bug
    facts = [
        Fact("Cause", outcome.explanation.text if outcome.explanation else ""),
        Fact("Experiments", wording.experiments(outcome)),
        Fact("Expected", wording.expected(outcome)),
        Fact("Known bug", wording.known_bug(bug) if bug else "", url=bug.url if bug else None),
        Fact("Possibly", wording.known_bug(possible) if possible else "", url=possible.url if possible else None),
        Fact("Observed", wording.observed(outcome, with_rate=False)),
        Fact("Reason" if outcome.verdict is Verdict.UNCHECKED else "Message", outcome.message or "", "code"),
        Fact("Failed", wording.failed_allocation(outcome), "code"),
        Fact("Line", _failing_line(outcome), "code"),
        Fact("Culprit", wording.culprit(outcome), "code"),
        Fact("Fault", wording.fault(outcome), "code"),
        Fact("Core", outcome.core or "", "code"),
        Fact("Rate", wording.flake_rate(outcome)),
        Fact("Guarded", wording.guard_share(outcome)),
        Fact("Ran on", wording.environment(outcome)),
        Fact("Signature", outcome.signature or "", "code"),
        Fact("Run again", outcome.rerun or "", "command"),
        *(Fact("Note", note) for note in outcome.notes),
    ]
    return [fact for fact in facts if fact.text]


def _failing_line(outcome: Outcome) -> str:
    """Such as `case.py:3: lib.parse(None)`, or only the number if the script is not known, as in a log."""
    if outcome.script and (code := excerpts.line_text(outcome, outcome.line)):
        return f"{wording.place_in(outcome.script.path, outcome)}: {code}"
    return str(outcome.line or "")


def _threads(outcome: Outcome) -> list[TitledStack]:
    """The threads of a pool that all wait alike are shown as one."""
    alike: dict[tuple[object, ...], list[Thread]] = {}
    for thread in outcome.threads:
        process = "its own" if thread.child_process == thread.id else thread.child_process
        alike.setdefault((thread.frames, thread.state, thread.holds_gil, process), []).append(thread)
    stacks = [TitledStack(wording.thread_title(threads), threads[0].frames) for threads in alike.values()]
    if not (stacks or outcome.story or outcome.leaks):  # A story and a leak have the failing stack among their own.
        stacks = [TitledStack("Stack, innermost first", outcome.frames)]
    return [stack for stack in stacks if stack.frames]
