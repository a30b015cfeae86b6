"""Telling a slip in the user's own code from a library's bug, so that it is not sent to the library's maintainers."""

from __future__ import annotations

import os
import re
import sys

from bindprobe import cases
from bindprobe.cases.places import is_users
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.identity.refusals import is_importing
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.python.packages import names_imported
from bindprobe.shortening import start_of

_OF_NAMES = ("NameError", "UnboundLocalError")
_OF_SYNTAX = ("SyntaxError", "IndentationError", "TabError")
_OF_VALUES = ("AttributeError", "IndexError", "KeyError", "TypeError", "ValueError", "ZeroDivisionError")
_WAYS_TO_A_LIBRARY = {"ctypes", "importlib", "multiprocessing", "pickle", "runpy", "subprocess"}
_WRONG_CALL = re.compile(r"([\w<>.]+)\(\) (?:missing \d|takes .* positional|got (?:an unexpected|multiple))")
_NO_ATTRIBUTE = re.compile(r"(?:'(\w+)' object|module '(\w+)[\w.]*') has no attribute")


def own_mistake(diagnosis: Diagnosis) -> str | None:
    """What to lead with, if the failure is such a slip and no experiment points to a library."""
    outcome = cases.as_given(diagnosis.case, diagnosis.outcome)
    if outcome.verdict is not Verdict.ERROR or _points_to_a_library(diagnosis):
        return None
    if not (_is_raised_by_own_line(outcome) and _is_a_slip(outcome)):
        return None
    message = start_of((outcome.message or "").partition("\n")[0], 200).rstrip(".")
    return f"This looks like a mistake in the script, not a library's bug. {outcome.exception}: {message}."


def _points_to_a_library(diagnosis: Diagnosis) -> bool:
    count, timelines = diagnosis.count(), filter(None, [diagnosis.timeline, *diagnosis.other_timelines])
    is_explained = diagnosis.explanation and diagnosis.explanation.kind != "input"
    has_good_release = any(each.good for each in timelines)
    return bool(is_explained or diagnosis.guarded or has_good_release or count.failures < count.runs)


def _is_raised_by_own_line(outcome: Outcome) -> bool:
    """Not every file that is not installed is the user's: a library may be a checkout, or have `.pyx` frames."""
    if not outcome.frames:
        return outcome.exception in _OF_SYNTAX
    if not is_users(top := outcome.frames[0]) or (top.file or "").endswith((".pyx", ".pxi", ".pxd")):
        return False
    folders = [os.path.dirname(os.path.realpath(frame.file or "")) for frame in outcome.frames if is_users(frame)]
    return folders[0] == folders[-1]


def _is_a_slip(outcome: Outcome) -> bool:
    """A native function leaves no frame when it raises, so the exception must be one that cannot be its work."""
    if outcome.exception in _OF_NAMES:
        return True
    if outcome.exception in _OF_SYNTAX:  # A module that does not compile leaves no frame either.
        return not (outcome.frames and is_importing(outcome))
    if outcome.exception not in _OF_VALUES or not outcome.script:
        return False
    text, message = "\n".join(outcome.cells) or outcome.script.text, outcome.message or ""
    if call := _WRONG_CALL.match(message):
        return _defines_and_calls(text, call[1]) or _uses_no_library(outcome, text)
    if lacking := _NO_ATTRIBUTE.match(message):
        is_own_class = lacking[1] and re.search(rf"\bclass {lacking[1]}\s*:", text)  # with no library's class as base
        return bool(is_own_class) or lacking[2] in sys.stdlib_module_names or _uses_no_library(outcome, text)
    return _uses_no_library(outcome, text)


def _defines_and_calls(text: str, qualified_name: str) -> bool:
    """If it only passes a function on, the wrong call is a library's."""
    names = [name for name in qualified_name.split(".") if name != "<locals>"]
    defined = set(re.findall(r"\b(?:def|class) (\w+)", text)) - {"__init__", "__new__", "__call__"}
    return defined.issuperset(names) and bool(re.search(rf"(?<!def )\b{re.escape(names[-1])}\(", text))


def _uses_no_library(outcome: Outcome, text: str) -> bool:
    """Only a whole program shows that: a test's values may come from a fixture, and a module's from its caller."""
    outermost = outcome.frames[-1]
    is_whole = outermost.function == "<module>" and outcome.script and outermost.file == outcome.script.path
    if not (is_whole or outcome.cells) or re.search(r"\bfrom \.", text):
        return False
    return names_imported(text) <= sys.stdlib_module_names - _WAYS_TO_A_LIBRARY
