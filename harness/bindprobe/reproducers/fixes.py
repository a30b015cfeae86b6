"""Whether the build in hand is rid of a reproducer's bug. There is no bad build to compare with, so doubt means no."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bindprobe.environments.python import interpreter
from bindprobe.identity.refusals import DOES_NOT_COMPILE, is_at_the_same_line, is_refusal, script_lines
from bindprobe.identity.runtimes import is_java_platform
from bindprobe.identity.signature import failing_line
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Frame, Outcome, Verdict
from bindprobe.reproducers.manifest import Expect
from bindprobe.running.python.packages import installed_for
from bindprobe.running.python.preferring import PreferInstalled
from bindprobe.running.sanitizers.runtimes import is_sanitized_program

_MISSING_FIXTURE = re.compile(
    r"(?i)no such file|(?:not|is) a directory|permission denied|cannot open shared object|undefined symbol"
    r"|\bconnection (?:refused|reset)|FileNotFound|NoSuchFile|NoClassDefFound|ClassNotFound"
    r"|UnsatisfiedLink|NoSuchMethod"
)
_STANDARD_LIBRARY = re.compile(r"<frozen |.*/lib(?:64)?/python3\.\d+t?/(?!(?:site|dist)-packages/)")
_WRONG_TYPE = re.compile(r"\bmust be\b|\bexpected\b")


def is_proper_exception(bug: Expect, fails_at: Sequence[int], outcome: Outcome) -> bool:
    """Whether the library refuses what it used to die of."""
    if not outcome.script or (outcome.exception or "").endswith("AssertionError"):
        return False
    if _MISSING_FIXTURE.search(f"{outcome.exception} {outcome.message}"):
        return False
    known = _as_outcome(bug, fails_at, outcome)
    if _is_the_scripts_own(outcome, is_at_the_bug=is_at_the_same_line(known, outcome)):
        return False
    return is_refusal(known, replace(outcome, exception="ValueError", message="") if _is_check(outcome) else outcome)


def _as_outcome(bug: Expect, fails_at: Sequence[int], other: Outcome) -> Outcome:
    """As much of the bug as its manifest tells."""
    assert other.script
    frames = tuple(Frame("python", file=other.script.path, line=line) for line in reversed(fails_at))
    line = fails_at[-1] if fails_at else bug.fields.get("line")
    verdict, exception = Verdict(bug.fields["verdict"]), bug.fields.get("exception")
    return Outcome(verdict, script=other.script, line=line, frames=frames, exception=exception)


def _is_the_scripts_own(outcome: Outcome, *, is_at_the_bug: bool) -> bool:
    """Whether the exception comes of the script's own preparations. A callback's may well pass through the library."""
    assert outcome.script
    if re.match(r"\s*raise\b", failing_line(outcome)):
        return not (is_at_the_bug and len(script_lines(outcome)) > 1)
    elsewhere = [frame for frame in outcome.frames if frame.file != outcome.script.path]
    if elsewhere and all(map(_is_of_the_jdk, elsewhere)):  # as when it finds no driver, and so never calls the library
        return True
    is_from_python = bool(elsewhere) and all(_STANDARD_LIBRARY.match(frame.file or "") for frame in elsewhere)
    return is_from_python and (not is_at_the_bug or outcome.exception in ("KeyError", "JSONDecodeError"))


def _is_of_the_jdk(frame: Frame) -> bool:
    """JNA counts as the platform elsewhere, but here it may be the library that was fixed."""
    return is_java_platform(frame) and not (frame.function or "").startswith("com.sun.jna.")


def _is_check(outcome: Outcome) -> bool:
    """The usual answers to a deleted attribute, a bare `__new__` and a wrong type, which resemble a changed API."""
    message = outcome.message or ""
    if outcome.exception == "AttributeError":
        return not re.search(r"has no attribute|^\w*$", message)
    is_bare = "__new__" in failing_line(outcome)
    return outcome.exception == "TypeError" and (is_bare or bool(_WRONG_TYPE.search(message)))


def taken_for_the_fix(outcome: Outcome) -> str:
    return f"It raises {outcome.exception} in the place of the bug, which is taken for the fix."


def why_not_fixed(bug: Expect, outcome: Outcome) -> str:
    was = bug.fields["verdict"]
    if outcome.verdict is not Verdict.ERROR:
        return f"still fails: observed {outcome.verdict}" + ("" if outcome.verdict == was else f", where it was {was}")
    if not outcome.exception or outcome.exception == bug.fields.get("exception"):
        return f"still fails: observed {outcome.exception or outcome.verdict}"
    if outcome.exception in DOES_NOT_COMPILE:
        return f"the script does not compile, so the {was} was not tried"
    return f"{outcome.exception} is not taken for a fix of the {was}. If it is one, catch it in the script."


def with_sanitizer_required(bug: Expect, case: Case, outcome: Outcome) -> Outcome:
    """A build without the sanitizer that reported the bug may pass although it has the bug."""
    wanted = bug.fields.get("sanitizer")
    if outcome.verdict is not Verdict.OK or wanted in (None, outcome.sanitizer):
        return outcome
    # These have the runtime linked in, and a clean run does not show it.
    if wanted == "undefined" or not case.script or is_sanitized_program(str(interpreter(case.environment)), None):
        note = f"The pass counts only if the build has -fsanitize={wanted}, which could not be seen."
        return outcome.with_notes(note)
    message = (
        f"It passed, but the bug was seen with -fsanitize={wanted}, which this build lacks. "
        "Build with that or, to accept any pass, take `sanitizer` out of the manifest."
    )
    return replace(outcome, verdict=Verdict.UNCHECKED, message=message, signature=None)


def without_packed_builds(case: Case, folder: Path) -> Case:
    """A copy of an extension module in the reproducer is of the build that had the bug, not of the one in hand."""
    names = {part.partition(".")[0] for path in folder.rglob("*.so") for part in path.relative_to(folder).parts}
    in_place = os.getcwd(), os.path.abspath("src")
    packages = [path.parent for path in folder.rglob("*/__init__.py")]
    # Git commonly ignores `*.so`, so a clone may have only the Python half of the copy.
    if others := {package.name for package in packages if package.parent not in packages} - names:
        names |= _compiled_among(others, case, in_place)
    if not names:
        return case
    return replace(case, instruments=(*case.instruments, PreferInstalled(tuple(sorted(names)), in_place)))


def _compiled_among(packages: set[str], case: Case, folders: Sequence[str]) -> set[str]:
    """Those that have an extension module in the case's environment, or in one of these folders."""
    try:
        installed = installed_for(case)
    except CannotCheck:  # The run will say so.
        return set()
    places = [Path(folder, name) for folder in (*installed.path, *folders) for name in packages]
    places += [place for place in map(Path, installed.editable) if place.name in packages]
    return {place.name for place in places if any(place.rglob("*.so"))}
