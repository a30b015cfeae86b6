"""Telling an exception that is the fix of a bug from one that only keeps the script from reaching it."""

from __future__ import annotations

import re

from bindprobe.model.outcome import Outcome, Verdict

DOES_NOT_COMPILE = frozenset({"SyntaxError", "IndentationError", "CompileError"})
CANNOT_START = DOES_NOT_COMPILE | {"ModuleNotFoundError", "ImportError"}
CANNOT_LINK = frozenset(
    f"java.lang.{name}"
    for name in (
        "AbstractMethodError",
        "ClassNotFoundException",
        "ExceptionInInitializerError",
        "IllegalAccessError",
        "IncompatibleClassChangeError",
        "NoClassDefFoundError",
        "NoSuchFieldError",
        "NoSuchMethodError",
        "NoSuchMethodException",
        "UnsatisfiedLinkError",
        "UnsupportedClassVersionError",
        "VerifyError",
    )
)
_MISSING = CANNOT_START | CANNOT_LINK | {"AttributeError", "NameError"}
NEVER_INTENDED = frozenset({"PanicException", "SystemError"})
_NOT_ABOUT_A_VALUE = frozenset(
    {"AssertionError", "KeyError", "NotImplementedError"}
    | {"java.lang.AssertionError", "java.lang.UnsupportedOperationException"}
)
_CHANGED_API = re.compile(
    r"(?i)unexpected keyword|invalid keyword|positional argument|no longer|deprecat|\b(?:was|been) (?:removed|renamed)"
)
_CHANGED_CALL = re.compile(r"(?i)argument|constructor|not callable|cannot create")
_CHANGED_NAME = re.compile(r"(?i)\b(?:unknown|unrecogni[sz]ed|no such)\b|\binstead\b")


def is_refusal(known: Outcome, other: Outcome) -> bool:
    """A proper exception from the line that used to die, or from one before it, as most fixes look to a script."""
    if known.verdict is Verdict.ERROR and known.exception not in NEVER_INTENDED:
        return False
    if other.verdict is not Verdict.ERROR or not other.exception or other.exception in _MISSING | NEVER_INTENDED:
        return False
    if not other.script:  # A command's exception has no line, so it may come from anywhere.
        return False
    if other.cause == "panic" or _CHANGED_API.search(other.message or "") or is_importing(other):
        return False
    return is_at_the_same_line(known, other) or _rejects_an_earlier_value(known, other)


def is_at_the_same_line(known: Outcome, other: Outcome) -> bool:
    return known.line in {other.line, *script_lines(other)}  # It may be a callback's.


def _rejects_an_earlier_value(known: Outcome, other: Outcome) -> bool:
    """Far more can go wrong on the way to the bug than at it, so any sign of a changed API rules this out."""
    message = other.message or ""
    if other.exception == "TypeError" and _CHANGED_CALL.search(message):
        return False
    if other.exception in _NOT_ABOUT_A_VALUE or _CHANGED_NAME.search(message):
        return False
    ours, theirs = (script_lines(each)[::-1] or [each.line or 0] for each in (known, other))
    return known.verdict is not Verdict.LEAK and (known.line is None or theirs < ours)


def script_lines(outcome: Outcome) -> list[int]:
    """Innermost first."""
    path = outcome.script.path if outcome.script else None
    return [frame.line for frame in outcome.frames if frame.file == path and frame.line]


def is_importing(outcome: Outcome) -> bool:
    """A release that cannot be imported, as beside a dependency that is too new, has fixed nothing."""
    lines = outcome.script.text.split("\n") if outcome.script else []
    failing = "".join(lines[(outcome.line or 0) - 1 : outcome.line or 0])
    return bool(re.match(r"\s*(?:import|from)\s", failing)) and ";" not in failing
