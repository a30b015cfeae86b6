"""A diagnosis as a bug report to paste. It holds nothing of the machine but its platform and versions."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bindprobe import cases
from bindprobe.diagnosis.own_mistakes import own_mistake
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.model.outcome import Frame, Outcome
from bindprobe.report import excerpts, markdown, wording
from bindprobe.report.description import describe
from bindprobe.report.headlines import bug_title
from bindprobe.report.markdown import block, code
from bindprobe.report.privacy import Redactor
from bindprobe.running.languages import language_of
from bindprobe.shortening import first_lines, more

_MAX_STACK = 30
_MAX_STACKS = 3
_MAX_LEAKS = 3


def render(diagnosis: Diagnosis, heading: str) -> str:
    return "\n\n".join(_parts(diagnosis, heading, _redactor(diagnosis))) + "\n"


def title(diagnosis: Diagnosis) -> str:
    return bug_title(diagnosis.best) if diagnosis.best.verdict.is_finding else "No bug was found"


def _redactor(diagnosis: Diagnosis) -> Redactor:
    outcome = diagnosis.best
    names = [name for frame in outcome.frames for name in (frame.function, frame.library) if name]
    script = outcome.script.text if outcome.script else ""
    return Redactor(diagnosis.case.script, script, [*names, *diagnosis.versions], diagnosis.case.variables)


def _parts(diagnosis: Diagnosis, heading: str, hide: Redactor) -> Iterator[str]:
    """Each piece is redacted before it is formatted, since a secret that has been cut short is not recognised."""
    outcome = diagnosis.best
    yield f"# {code(hide.text(heading))}"
    if mistake := own_mistake(diagnosis):
        yield markdown.prose(hide.text(mistake))
        yield "Mend that first. As it stands, there is nothing here to send to a library's maintainers."
    elif cause := wording.cause(replace(outcome, story=(diagnosis.guarded or outcome).story)):
        yield markdown.prose(hide.text(cause))
    if outcome.script:
        shown = hide.code(outcome.script.text)
        yield block(shown.rstrip("\n"), language_of(outcome.script.path).name)
        if shown != outcome.script.text:
            yield "Private folders or secrets were taken out of this script's strings and comments."
    yield markdown.labelled_list(_facts(diagnosis, hide))
    yield from markdown.difference(_with_redacted_difference(outcome, hide))
    yield from _memory(diagnosis.guarded or outcome, hide)
    threads = describe(outcome).threads
    for name, frames, _ in threads[:_MAX_STACKS]:
        yield f"## {code(hide.text(name)) if outcome.threads else name}"
        yield _stack(frames, _MAX_STACK, hide)
    if len(threads) > _MAX_STACKS:
        yield more(len(threads) - _MAX_STACKS, "stack")
    for other in diagnosis.other_findings:
        yield from _other_finding(cases.as_given(diagnosis.case, other), diagnosis.in_named_file(other)[0], hide)
    yield from _data(diagnosis, hide)
    yield "## What was tried"
    steps = wording.folded(diagnosis.steps)
    yield "\n".join(f"- {step.name}, {step.state}: {code(hide.text(step.result))}" for step in steps)


def _data(diagnosis: Diagnosis, hide: Redactor) -> Iterator[str]:
    included = diagnosis.included or (diagnosis.reduction.data if diagnosis.reduction else ())
    if included:
        yield "## Data included"
        yield "The reproducer holds this data of yours. Check that it is not private before you share it."
        yield "\n".join(f"- {code(hide.text(each.name))}: {each}" for each in included)


def _other_finding(other: Outcome, case_name: str, hide: Redactor) -> Iterator[str]:
    yield f"## {code(hide.text(wording.other_finding(other)))}"
    script = other.script and replace(other.script, text=hide.code(other.script.text))
    facts = [
        (f"In {code(case_name)}", excerpts.line_text(replace(other, script=script), other.line)),
        ("Message", hide.text(other.message or "")),
        ("Culprit", hide.paths(wording.culprit(other))),
        *(("Note", hide.text(note)) for note in other.notes),
    ]
    yield markdown.labelled_list((label, code(text)) for label, text in facts if text)
    if other.frames:
        yield _stack(other.frames, _MAX_STACK // 3, hide)


def _facts(diagnosis: Diagnosis, hide: Redactor) -> Iterator[tuple[str, str]]:
    outcome = diagnosis.best
    for fact in describe(outcome).facts:
        if fact.label in ("Message", "Reason", "Experiments") or (fact.label == "Note" and not diagnosis.is_bug):
            yield fact.label, code(hide.text(fact.text))
        elif fact.label in ("Observed", "Known bug", "Culprit", "Fault", "Rate"):
            yield fact.label, code(hide.paths(fact.text))
    if diagnosis.case.given and diagnosis.case.given.notebook:
        given = cases.as_given(diagnosis.case, diagnosis.outcome)
        yield "In the notebook", wording.line_in(given.line, given.cell) or "no line is known"
    if not diagnosis.case.script:
        yield "Command", code(hide.command(diagnosis.case.args))
        given = cases.as_given(diagnosis.case, outcome)
        if given.script and (line := excerpts.line_text(given, given.line)):
            place = hide.paths(wording.place_in(os.path.basename(given.script.path), given))
            yield "Line", code(f"{place}: {hide.code(line)}")
    if diagnosis.check.report_note and outcome.verdict.is_finding:
        yield "Seen", diagnosis.check.report_note
    for timeline in filter(None, [diagnosis.timeline, *diagnosis.other_timelines]):
        yield "Releases", hide.text(" ".join(timeline.conclusions()))
    versions = ", ".join(f"{name} {version}" for name, version in diagnosis.versions.items())
    yield "Versions", code(versions or hide.text(outcome.environment or ""))
    for build in diagnosis.local_builds:
        yield "Local build", code(str(build))
    yield "Platform", code(f"{platform.system()} {platform.machine()}, {' '.join(platform.libc_ver())}")
    if diagnosis.case.variables:
        yield "Variables that were set", code(", ".join(diagnosis.case.variables))


def _with_redacted_difference(outcome: Outcome, hide: Redactor) -> Outcome:
    if not (sides := outcome.difference):
        return outcome

    def column(lines: Sequence[str], old: int | None) -> int | None:
        """Where the difference lies once the text before it has been redacted."""
        index = sides.at - sides.start
        line = lines[index] if index < len(lines) else ""
        return old and len(hide.text(line[: old - 1])) + 1

    redacted = replace(
        sides,
        target_column=column(sides.target_lines, sides.target_column),
        reference_column=column(sides.reference_lines, sides.reference_column),
        target=hide.text(sides.target),
        reference=hide.text(sides.reference),
        target_lines=tuple(map(hide.text, sides.target_lines)),
        reference_lines=tuple(map(hide.text, sides.reference_lines)),
    )
    return replace(outcome, difference=redacted)


def _memory(outcome: Outcome, hide: Redactor) -> Iterator[str]:
    if outcome.script:
        outcome = replace(outcome, script=replace(outcome.script, text=hide.code(outcome.script.text)))
    description = describe(outcome)
    if description.story or description.leaks:
        yield "## Memory"
    for stack in (*description.story, *description.leaks[:_MAX_LEAKS]):
        yield " ".join(code(words) for words in (hide.text(stack.title), stack.code) if words)
        if stack.frames:
            yield _stack(stack.frames, _MAX_STACK // 3, hide)
    if len(outcome.leaks) > _MAX_LEAKS:
        yield more(len(outcome.leaks) - _MAX_LEAKS, "leak")


def _stack(frames: Sequence[Frame], limit: int, hide: Redactor) -> str:
    return block(hide.paths("\n".join(first_lines(excerpts.stack_lines(frames), limit))))
