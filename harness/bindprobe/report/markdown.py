"""Crashes as Markdown, to paste into an issue. Text from a log appears only as code."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bindprobe.report import excerpts, wording
from bindprobe.report.document import Document
from bindprobe.report.groups import Group, groups

_MAX_SOURCES = 20
_MAX_STACK = 30


def render(document: Document) -> str:
    parts = [f"## {wording.summary(document)}"]
    for number, group in enumerate(groups(document.outcomes), 1):
        parts += _section(number, group)
    return "\n\n".join(parts) + "\n"


def code(text: str) -> str:
    text = wording.one_line(text, 400)
    ticks = _fence(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text or ' '}`"


def block(text: str, language: str = "text") -> str:
    ticks = _fence(text, 3)
    return f"{ticks}{language}\n{wording.printable(text)}\n{ticks}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _section(number: int, group: Group) -> Iterator[str]:
    outcome, bug = group.first, group.first.known_bug
    sources = [code(wording.name_of(member)) for _, member in group.members]
    more = f" and {len(sources) - _MAX_SOURCES:,} more" if len(sources) > _MAX_SOURCES else ""
    yield f"### {number}. {code(wording.bug_title(outcome))} ({wording.counted(len(sources), 'report')})"
    facts = {
        "Seen in": ", ".join(sources[:_MAX_SOURCES]) + more,
        "Known bug": bug and code(wording.known_bug(bug)),
        "Message": outcome.message and code(outcome.message),
        "Culprit": outcome.culprit and code(wording.blamed(outcome.culprit)),
        "Signature": outcome.signature and code(outcome.signature),
    }
    yield "\n".join(f"- **{label}:** {value}" for label, value in facts.items() if value)
    if lines := list(excerpts.stack_lines(outcome.frames)):
        yield block("\n".join(lines[:_MAX_STACK]))
    if outcome.notes:
        yield "\n".join(f"- Note: {code(note)}" for note in outcome.notes)
    if outcome.hints:
        yield "**What to try next**"
        yield "\n".join(f"- {hint.text} Evidence: {code(hint.evidence)}" for hint in outcome.hints)
