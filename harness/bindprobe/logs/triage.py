"""From files, folders and standard input to one outcome for each crash, with the same signature for one bug."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from bindprobe.diagnosis.hints import advise
from bindprobe.identity.blame import culprit
from bindprobe.identity.fingerprint import Fingerprint, fingerprint
from bindprobe.identity.grouping import group_signatures
from bindprobe.identity.known import KnownCrashes
from bindprobe.identity.mentions import Names
from bindprobe.identity.runtimes import is_runtime
from bindprobe.identity.signature import format_signature
from bindprobe.logs import cores
from bindprobe.logs.across_files import SAME_CRASH, booters_in, fuller_reports
from bindprobe.logs.reader import MAX_DEATHS, Reading, read_text
from bindprobe.logs.reports import Report
from bindprobe.logs.signs import Strength, talk_of_a_crash
from bindprobe.logs.text import blocks
from bindprobe.model.case import as_argument
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.outcome import KnownBug, Outcome, Verdict
from bindprobe.model.results import TriageResult

STANDARD_INPUT = "-"
_HEAD = 100_000
"""How much of a file is searched for the names that reproducers use. A pasted report is shorter."""
_UNGROUPED = "This log has too little evidence to tell its bug from others, so it is grouped with none."
_NOT_TEXT = {
    rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d1AY|7z\xbc\xaf": "This is an archive. Unpack it first.",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|%PDF-": "This is a picture or a PDF. Only the text of a log can be read.",
    rb"MDMP|\xcf\xfa\xed\xfe.{8}\x04\0": "This is a Windows or macOS dump. Triage a debugger's backtrace of it.",
}


def triage(paths: Sequence[Path], known: Sequence[Path] = ()) -> list[Outcome]:
    """`known` are more folders of reproducers to recognise."""
    return list(triage_result(paths, known).outcomes)


def triage_result(paths: Sequence[Path], known: Sequence[Path] = ()) -> TriageResult:
    files, known_crashes = _files(paths), KnownCrashes(known)
    reports: list[Report] = []
    mentioned: dict[str | None, Mapping[str, Names]] = {}
    booters: dict[str | None, frozenset[str]] = {}
    unread: list[Outcome] = []
    unrecognised, notes = [], []
    for file in files:
        source = os.fspath(file)
        try:
            reading, head = _read(file)
        except (CannotCheck, OSError) as error:
            reason = f"It cannot be read: {error.strerror}." if isinstance(error, OSError) else str(error)
            unread.append(Outcome(Verdict.UNCHECKED, source, message=reason))
            continue
        reports += [replace(each, outcome=replace(each.outcome, source=source)) for each in reading.deaths]
        mentioned[source] = known_crashes.mentioned_in(head)
        booters[source] = booters_in(head) if reading.deaths else frozenset()
        resembled = None if reading.deaths else known_crashes.resembled(mentioned[source])
        if unchecked := _unchecked(source, reading, head, resembled):
            unread.append(unchecked)
        elif not reading.deaths:
            unrecognised.append(source)
            notes += [f"{source} shows no crash. {_may_be_about(*resembled)}"] if resembled else []
    outcomes = _recognised(reports, fuller_reports(reports, booters), known_crashes, mentioned) + unread
    return TriageResult(outcomes=outcomes, notes=notes or None, unrecognised=unrecognised)


def _recognised(
    reports: Sequence[Report],
    fuller: Mapping[int, int],
    known_crashes: KnownCrashes,
    mentioned: Mapping[str | None, Mapping[str, Names]],
) -> list[Outcome]:
    # A stack without its innermost frames says nothing of where the fault was.
    fingerprints = [fingerprint(replace(each.outcome, frames=()) if each.partial else each.outcome) for each in reports]
    outcomes = [
        known_crashes.recognise(_finished(report, found, signature), found, mentioned[report.outcome.source])
        for report, found, signature in zip(reports, fingerprints, group_signatures(fingerprints), strict=True)
    ]
    for index, other in fuller.items():
        outcomes[index] = _as_repeat(outcomes[index], outcomes[other])
    bugs = {outcome.signature: outcome.known_bug for outcome in outcomes if outcome.known_bug}
    return [
        advise(replace(outcome, known_bug=outcome.known_bug or bug, possible_bug=None))
        if (bug := bugs.get(outcome.signature))
        else advise(outcome)
        for outcome in outcomes
    ]


def _as_repeat(outcome: Outcome, fuller: Outcome) -> Outcome:
    notes = [note for note in outcome.notes if note != _UNGROUPED]
    return replace(outcome, signature=fuller.signature, notes=(*notes, f"{SAME_CRASH} {fuller.source}."))


def _unchecked(source: str, reading: Reading, head: str, resembled: tuple[KnownBug, str] | None) -> Outcome | None:
    """The outcome for a file that may hold a crash that was not read."""
    if line := reading.stopped_at:
        reason = f"It has more than the limit of {MAX_DEATHS:,} crashes, and was not read past line {line:,}."
        return Outcome(Verdict.UNCHECKED, source, message=reason)
    sign = reading.sign or (talk_of_a_crash(head) if resembled else None)
    if not sign:
        return None
    # A kill for lack of memory does not explain a fault.
    is_explained = sign.strength < Strength.CRASHED or any(map(_is_more_than_a_kill, reading.deaths))
    if reading.deaths and is_explained:
        return None
    outcome = Outcome(Verdict.UNCHECKED, source, message=sign.reason, log_line=sign.line)
    return replace(outcome, possible_bug=resembled[0], notes=(_may_be_about(*resembled),)) if resembled else outcome


def _is_more_than_a_kill(report: Report) -> bool:
    return report.outcome.signal != "SIGKILL"


def _may_be_about(bug: KnownBug, names: str) -> str:
    return (
        f"It may be about {bug.name} ({bug.title}): it names {names}, as that reproducer does. "
        "That is not sure: there is no stack to compare."
    )


def _files(paths: Sequence[Path]) -> list[Path]:
    found: dict[str, Path] = {}
    for path in paths:
        if os.fspath(path) != STANDARD_INPUT and not path.exists():
            raise UsageError(f"{path} does not exist.")
        for file in _under(path) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    if not found:
        raise UsageError(f"There are no files in {', '.join(map(str, paths))}." if paths else "Name a log or a folder.")
    return list(found.values())


def _under(root: Path) -> Iterator[Path]:
    unreadable: list[OSError] = []
    for folder, folders, names in os.walk(root, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (file for name in sorted(names) if (file := Path(folder, name)).is_file())
    yield from (Path(error.filename) for error in unreadable)  # Opening one then gives the reason.


def _read(file: Path) -> tuple[Reading, str]:
    """What a file holds, and the start of its text."""
    is_piped = os.fspath(file) == STANDARD_INPUT
    with open(sys.stdin.fileno() if is_piped else file, "rb", closefd=not is_piped) as stream:
        start = stream.peek(32)
        if cores.is_core(start):
            if is_piped:
                raise CannotCheck("A core file cannot be read from standard input. Name the file.")
            return Reading([cores.read_core(file)], None, None), ""
        for magic, reason in _NOT_TEXT.items():
            if re.match(magic, start, re.DOTALL):
                raise CannotCheck(reason)
        text = blocks(stream)
        first = next(text)
        first += next(text, "") if len(first) < _HEAD else ""  # The last line comes apart if it has no end.
        return read_text(chain([first], text)), first[:_HEAD]


def _finished(report: Report, found: Fingerprint, signature: str | None) -> Outcome:
    outcome = report.outcome
    notes = list(outcome.notes)
    if report.partial and outcome.log_format != "xdist":
        notes.append("The innermost frames were cut off.")
    if outcome.log_format in ("surefire", "gradle") and outcome.signal == "SIGABRT":
        notes.append("A JVM ends with SIGABRT whatever its fault was, so this log does not say what went wrong.")
    if signature is None:
        notes.append(_UNGROUPED)
        signature = format_signature(found.kind, "ungrouped", [outcome.source, str(report.first_line)])
    if (
        outcome.log_format == "hs_err"
        and outcome.frames[1:]
        and found.library == "c"
        and not is_runtime(outcome.frames[1])
    ):
        notes.append("The JVM's stack may lack the function that called the C library directly.")
    blamed = None if report.partial else culprit(outcome.frames)
    rerun = (
        shlex.join(["bindprobe", "triage", as_argument(Path(outcome.source or ""))])
        if outcome.source != STANDARD_INPUT
        else None
    )
    return replace(
        outcome,
        rerun=rerun,
        culprit=blamed,
        signature=signature,
        notes=tuple(notes),
        log_line=report.first_line or None,
    )
