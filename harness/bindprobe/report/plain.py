"""An outcome as plain text, for CI systems to show."""

from __future__ import annotations

from bindprobe.outcome import Outcome
from bindprobe.report import wording

_MAX_FRAMES = 50


def reason(outcome: Outcome) -> str:
    """Why an outcome did not pass."""
    return "; ".join(outcome.expectation.differences) if outcome.expectation else wording.observed(outcome)


def details(outcome: Outcome) -> str:
    facts = {
        "Expected": outcome.expectation and wording.expected(outcome.expectation.expected),
        "Observed": wording.observed(outcome),
        "Message": outcome.message,
        "Culprit": outcome.culprit and wording.blamed(outcome.culprit),
        "Signature": outcome.signature,
        "Rerun": outcome.rerun,
    }
    lines = [f"{label}: {value}" for label, value in facts.items() if value]
    lines += [*map(wording.event_title, outcome.story), *(f"Leaked: {wording.leak_title(it)}" for it in outcome.leaks)]
    lines += [f"Note: {note}" for note in outcome.notes]
    lines += [
        f"  {frame.kind:<6} {wording.frame_name(frame)}  {wording.frame_place(frame)}".rstrip()
        for frame in outcome.frames[:_MAX_FRAMES]
    ]
    return wording.printable("\n".join(lines))
