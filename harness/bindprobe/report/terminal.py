"""Outcomes for a person at a terminal: what died, where, and what to try next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from bindprobe.identity.symbols import abridged
from bindprobe.model.outcome import Difference, Frame, Outcome, Provider, Verdict
from bindprobe.model.results import (
    Bisection,
    BisectResult,
    DiagnoseResult,
    FuzzResult,
    ModuleFuzzResult,
    Result,
    SkippedName,
    TriageResult,
    status,
)
from bindprobe.report import excerpts, wording
from bindprobe.report.description import REPLAY_COLUMNS, Description, TitledStack, describe, replay_row
from bindprobe.report.headlines import bug_title, headline
from bindprobe.report.layout import Labelled, Part, lines_of
from bindprobe.report.summary import effort, summary, worst
from bindprobe.shortening import first_lines, listed, more, start_of

_COMMANDS_WITH_MANY_OUTCOMES = ("replay", "fuzz", "triage", "doctor", "oom")
_STATUS_STYLES = {"passed": "green", "failed": "bold red", "unchecked": "bold yellow"}
_STATUS_WORDS = {"passed": "holds", "failed": "FAILS", "unchecked": "UNCHECKED"}
_KIND_STYLES = {"python": "cyan", "java": "magenta", "native": ""}
_OUTPUT_LINES = 20
_STACK_LINES = 40
_MESSAGE_LINES = 12
_LINE_WIDTH = 400
_SIDE_WIDTH = 160
_SOURCES = 12
_FRAMES_WITH_VALUES = 3


def text(content: str, style: str = "") -> Text:
    """The only way that text reaches the console, so that none is read as markup or as a control sequence."""
    return Text(wording.printable(content), style, overflow="fold")


def show(result: Result, console: Console) -> None:
    for part in _result(result):
        for line in lines_of(part, console):
            console.print(line, soft_wrap=True)


def progress_line(outcome: Outcome) -> Text:
    state = status(outcome)
    which = wording.joined(wording.name_of(outcome), wording.which_expectation(outcome), separator=" ")
    name = wording.one_line(f"{which} on {outcome.environment}", _LINE_WIDTH)
    return text(f"{_STATUS_WORDS[state]} ", _STATUS_STYLES[state]) + text(name, "not bold default")


def _result(result: Result) -> Iterator[Part]:
    if isinstance(result, BisectResult):
        yield _release_table(result.bisection)
    elif result.command in _COMMANDS_WITH_MANY_OUTCOMES:
        yield from _logs(result.outcomes) if result.command == "triage" else _failures(result)
    elif isinstance(result, DiagnoseResult):
        yield from _diagnosis(result)
    else:
        for outcome in result.outcomes:
            yield from _outcome(outcome, sentence=summary(result) if len(result.outcomes) == 1 else None)
    for note in result.notes or ():
        yield text(note, "bold" if result.command in ("bisect", "reduce") else "dim")
    if isinstance(result, TriageResult) and result.unrecognised:
        yield text(f"\nNothing was recognised in {listed(result.unrecognised, _SOURCES)}.", "dim")
    if result.command in _COMMANDS_WITH_MANY_OUTCOMES:
        rest = f" {effort(result)}." if isinstance(result, FuzzResult) else ""
        yield text(f"\n{summary(result)}.{rest}", _STATUS_STYLES[worst(result)])


def _diagnosis(result: DiagnoseResult) -> Iterator[Part]:
    for outcome in result.outcomes:
        if cause := result.own_mistake or wording.cause(outcome):
            yield from (text(cause, "bold"), Text())
        yield from _outcome(outcome)
    for other in result.other_findings:
        yield _heading(wording.other_finding(other))
        yield from _outcome(replace(other, stdout=None, stderr=None))
    yield _heading("What was tried")


def _failures(result: Result) -> Iterator[Part]:
    """Each outcome that did not pass, in full, and then the others in brief."""
    for outcome in result.outcomes:
        if status(outcome) != "passed":
            yield from (*_outcome(outcome), Text())
    if result.command == "replay":
        yield _replay_table(result.outcomes)
    if isinstance(result, ModuleFuzzResult):
        new = [each.finding for each in result.outcomes if each.finding and not each.known_bug]
        for is_ordinary, heading in wording.NEW_FINDINGS.items():
            if titles := [each.title for each in new if each.is_ordinary is is_ordinary]:
                yield from (text(heading, "bold"), _bullets(titles))
    if isinstance(result, FuzzResult) and (known := [each.notes[0] for each in result.outcomes if each.known_bug]):
        yield from (text("Known findings", "bold"), _bullets(known))
    if isinstance(result, ModuleFuzzResult) and result.skipped:
        yield from (text("Not called", "bold"), _bullets(_by_reason(result.skipped)))


def _logs(outcomes: Sequence[Outcome]) -> Iterator[Part]:
    """The most informative log of each bug, and then a table of the bugs."""
    from bindprobe.report.groups import groups

    table = _table("Reports", "What", "Known as")
    for group in groups(outcomes):
        if status(group.first) != "passed":
            seen_in = [wording.name_of(each) for _, each in sorted(group.members)]
            yield from (*_outcome(group.first, seen_in), Text())
        bug = group.first.known_bug
        table.add_row(*map(text, [str(len(group.members)), bug_title(group.first), bug.name if bug else ""]))
    if len(outcomes) > 1:
        yield table


def _by_reason(skipped: Sequence[SkippedName]) -> list[str]:
    names: dict[str, list[str]] = {}
    for each in skipped:
        names.setdefault(each.reason, []).append(each.name)
    return [f"{listed(alike, _SOURCES)}: {reason}" for reason, alike in names.items()]


def _release_table(bisection: Bisection) -> Table:
    table = _table("Commit" if bisection.repository else "Release", "Date", "State", "")
    styles = {"bad": "red", "good": "green", "skipped": "yellow", "untested": "dim"}
    for point in excerpts.release_spans(bisection.releases):
        reason = wording.one_line(point.reason or "", 100)
        name = wording.short_hashes(point.version)
        table.add_row(text(name), text(point.date or ""), text(point.state, styles[point.state]), text(reason))
    return table


def _replay_table(outcomes: Sequence[Outcome]) -> Table:
    table = _table(*(Column(heading, overflow="fold") for heading in REPLAY_COLUMNS), Column("Result", no_wrap=True))
    for outcome in outcomes:
        state = status(outcome)
        table.add_row(*map(text, replay_row(outcome)), text(_STATUS_WORDS[state], _STATUS_STYLES[state]))
    return table


def _outcome(outcome: Outcome, seen_in: Sequence[str] = (), sentence: str | None = None) -> Iterator[Part]:
    """`seen_in` names the logs that hold the same bug. `sentence` takes the place of its own headline."""
    description = describe(outcome)
    if outcome.verdict is Verdict.OK:
        yield from _output(outcome, None)
    if outcome.expectation:
        yield progress_line(outcome)
        differences = outcome.expectation.differences if status(outcome) == "failed" else ()
        for line in (outcome.expectation.title, *differences):
            yield _indented(text(line))
    yield _headline(outcome, sentence)
    yield _facts(outcome, description, seen_in)
    yield from _providers(outcome.providers)
    yield from _listing(outcome)
    if outcome.difference:
        yield _heading(f"What the script printed, parting at line {outcome.difference.at}")
        yield _side_by_side(outcome.difference)
    for number, step in enumerate(description.story, 1):
        yield from _stack(step._replace(title=f"{number}. {step.title}"), outcome.culprit)
    for leak in description.leaks:
        frames = tuple(frame for frame in leak.frames if frame.kind != "python")
        yield from _stack(TitledStack(leak.title, frames), outcome.culprit)
    yield from _growth(outcome)
    for thread in description.threads:
        yield from _stack(thread, outcome.culprit)
    yield from _source_and_values(outcome)
    if outcome.verdict is not Verdict.OK and outcome.cause != "different-output":
        yield from _output(outcome, _OUTPUT_LINES)
    if outcome.notes:
        yield from (_heading("Notes"), _bullets(outcome.notes))
    if outcome.hints:
        yield from (_heading("What to try next"), _bullets([hint.text for hint in outcome.hints]))
    if outcome.rerun and status(outcome) == "failed" and not (outcome.log_format or outcome.providers):
        yield from (_heading("Run it again"), text(f"  {outcome.rerun}"))


def _headline(outcome: Outcome, sentence: str | None) -> Text:
    """Its colour follows the status, so that a pass which was not expected is red."""
    return text(f"{sentence or headline(outcome)}.", f"bold {_STATUS_STYLES[status(outcome)]}")


def _facts(outcome: Outcome, description: Description, seen_in: Sequence[str]) -> Labelled:
    shown_elsewhere = ["Cause", "Expected", "Observed", "Run again", "Note"]
    if outcome.script:
        shown_elsewhere.append("Line")
    rows = [("Seen in", listed(seen_in, _SOURCES))] if len(seen_in) > 1 else []
    for label, value, *_ in description.facts_except(*shown_elsewhere):
        lines = value.split("\n")
        rows.append((label, "\n".join(first_lines(lines, _MESSAGE_LINES) if label == "Message" else lines)))
    return Labelled(rows, label_style="dim")


def _providers(providers: Sequence[Provider]) -> Iterator[Part]:
    shown = providers[:_STACK_LINES]
    rows = [[wording.provider_role(each), wording.short_digest(each), each.path, each.owner or ""] for each in shown]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if providers:
        yield _heading("Copies")
    for row in rows:  # A table would break a long path in the middle of a name.
        yield text("".join(f"  {cell:<{width}}" for cell, width in zip(row, widths, strict=True) if width).rstrip())
    if len(providers) > _STACK_LINES:
        yield text(f"  {more(len(providers) - _STACK_LINES, 'file')}", "dim")


def _listing(outcome: Outcome) -> Iterator[Text]:
    """The script around its failing line."""
    if not (outcome.line and (lines := excerpts.script_lines(outcome, context=2))):
        return
    yield Text()
    before, after = excerpts.lines_outside(outcome, lines)
    if before:
        yield _aside(before)
    for number, line in lines:
        marker, style = (">", "bold red") if number == outcome.line else (" ", "dim")
        yield text(f"  {marker} {number:>4} | {start_of(line, _LINE_WIDTH)}", style)
    if after:
        yield _aside(after)


def _source_and_values(outcome: Outcome) -> Iterator[Text]:
    if source := excerpts.culprit_source(outcome):
        yield _heading(f"Source of the culprit, {source.path}")
        for number, line in source.lines:
            marker, style = (">", "bold red") if number == source.line else (" ", "dim")
            yield text(f"  {marker} {number:>4} | {line}", style)
    if frames := excerpts.detailed(outcome.frames, _FRAMES_WITH_VALUES):
        yield _heading("Values") + text("  They may be secret; --no-values leaves them out.", "not bold dim")
    for frame in frames:
        yield _frame(frame, False, frame == outcome.culprit)
        if frame.source_text:
            yield _aside(f"| {frame.source_text}")
        yield from (_aside(excerpts.assignment(each), "") for each in frame.variables)


def _growth(outcome: Outcome) -> Iterator[Part]:
    grid = Table.grid(padding=(0, 2))
    for growth in outcome.growth:
        style = {"lasting": "red", "undecided": "yellow"}.get(growth.state, "dim")
        grid.add_row(text(wording.meter_name(growth)), text(wording.growth_rate(growth)), style=style)
    if outcome.growth:
        yield from (_heading(f"Growth over {wording.counted(outcome.calls or 0, 'call')}"), _indented(grid))


def _side_by_side(difference: Difference) -> RenderableType:
    table = Table(box=None, pad_edge=False)
    for heading in ("", difference.target, difference.reference):
        table.add_column(text(heading))
    for number, *lines in excerpts.side_by_side(difference, _SIDE_WIDTH):
        marker, style = (">", "bold red") if number == difference.at else (" ", "dim")
        cells = (text(line.before) + text(line.differing, "reverse") + text(line.after) for line in lines)
        table.add_row(f"{marker} {number:>4}", *cells, style=style)
    return _indented(table)


def _stack(stack: TitledStack, culprit: Frame | None) -> Iterator[Text]:
    yield _heading(stack.title) + text(f"  {start_of(stack.code, _LINE_WIDTH)}".rstrip(), "not bold dim")
    lines = []
    for group in excerpts.frame_groups(stack.frames):
        if group.is_folded:
            lines.append(_aside(f"… {group.summary}"))
        else:
            lines += [_frame(frame, group.is_runtime, frame == culprit) for frame in group.frames]
        if group.repeats:
            lines.append(_aside(group.recursion, "yellow"))
        if group.is_cut:
            lines.append(_aside(excerpts.FRAMES_LEFT_OUT))
    if (excess := len(lines) - _STACK_LINES) > 1:
        lines[_STACK_LINES - 10 : -10] = [_aside(f"… {excess} more; see --json or --report")]
    yield from lines


def _frame(frame: Frame, is_runtime: bool, is_culprit: bool) -> Text:
    style = "bold red" if is_culprit else "dim" if is_runtime else _KIND_STYLES[frame.kind]
    return Text.assemble(
        text(f"  {'>' if is_culprit else ' '} {frame.kind:<6} ", "dim"),
        text(wording.one_line(abridged(wording.frame_name(frame)), 120), style),
        text(f"  {wording.one_line(wording.frame_place(frame))}".rstrip(), "dim"),
    )


def _output(outcome: Outcome, limit: int | None) -> Iterator[Text]:
    for name, stream in excerpts.outputs(outcome):
        lines = wording.printable(stream).removesuffix("\n").split("\n")
        if limit:
            yield _heading(f"{name}, last {limit} lines" if len(lines) > limit else name)
            lines = [start_of(line, _LINE_WIDTH) for line in lines[-limit:]]
        else:
            yield text(name, "bold")
        yield text("\n".join(f"  | {line}" for line in lines))


def _heading(title: str) -> Text:
    return text(f"\n{title}", "bold")


def _aside(words: str, style: str = "dim") -> Text:
    """A remark among the lines of a stack or a script, aligned with their text."""
    return text(f"           {words}", style)


def _table(*columns: Column | str) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="bold underline")


def _bullets(items: Sequence[str]) -> Labelled:
    return Labelled([("-", item) for item in items], gap=1)


def _indented(content: RenderableType) -> RenderableType:
    return Padding(content, (0, 0, 0, 2), expand=False)
