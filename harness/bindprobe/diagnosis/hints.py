"""Advice on what to try next, from the table in hints.toml."""

from __future__ import annotations

import re
import tomllib
from dataclasses import replace
from functools import cache
from itertools import dropwhile
from pathlib import Path
from typing import Any

from bindprobe.identity import cython
from bindprobe.identity.blame import interrupted
from bindprobe.identity.runtimes import is_java_plumbing
from bindprobe.identity.signature import failing_line
from bindprobe.model.outcome import Hint, Outcome

_MAX_HINTS = 3
_TOP_FRAMES = 30
_PYTHON_SIGNS = re.compile(r"^_?Py|python|\.pyd$", re.IGNORECASE | re.MULTILINE)
_JVM_FORMATS = ("hs_err", "jvm_banner", "openj9", "surefire", "gradle")
_JVM_SIGNS = re.compile(r"^Java_|^(?:lib)?jvm\.|\.(?:java|scala)$", re.MULTILINE)


def advise(outcome: Outcome, *, is_diagnosed: bool = False) -> Outcome:
    """The outcome with the hints that fit it added to its own, the most specific first.

    One that `is_diagnosed` is not advised to try what `diagnose` has tried.
    """
    if not outcome.verdict.is_finding:
        return outcome
    needs_no_experiment = is_diagnosed or outcome.failed_allocation
    facts = _facts(outcome) | {"diagnosed": "yes" if needs_no_experiment else "no"}
    found: dict[str, Hint] = {}
    for rule in _table()["hint"]:
        if rule["topic"] not in found and _fits(rule, facts):
            found[rule["topic"]] = Hint(rule["text"].format_map(facts), rule["evidence"].format_map(facts))
    fitting = list(found.values())[:_MAX_HINTS]
    return replace(outcome, hints=tuple(dict.fromkeys([*outcome.hints, *fitting])))


def thread_variables(*, only_spinning: bool = False) -> list[str]:
    """The environment variables that size libraries' pools of threads."""
    names = _table()["thread_variables"]
    return [*names["spinning"], *(() if only_spinning else names["others"])]


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("hints.toml").read_text("utf-8"))


def _fits(rule: dict[str, Any], facts: dict[str, str]) -> bool:
    if facts["explanation"] and rule["topic"] == "why" and "explanation" not in rule["when"]:
        return False
    return all(re.search(pattern, facts[name], re.MULTILINE) for name, pattern in rule["when"].items())


def _facts(outcome: Outcome) -> dict[str, str]:
    """What the table's conditions test and its texts quote. What is unknown is empty."""
    frames = interrupted(outcome.frames)
    blamed = outcome.culprit
    facts = {
        "verdict": outcome.verdict.value,
        "signal": outcome.signal,
        "cause": outcome.cause,
        "exception": outcome.exception,
        "message": outcome.message,
        "function": blamed and blamed.function,
        "library": blamed and blamed.library,
        "stack": "\n".join(frame.function or "" for frame in frames[:_TOP_FRAMES]),
        "native": "yes" if any(frame.kind == "native" for frame in frames) else "no",
        "jni": "no" if _is_without_jni(outcome) else "maybe",
        "story": "yes" if outcome.story else "no",
        "gil": "held" if outcome.threads and outcome.threads[0].holds_gil else "",
        "reentered": _reentered_library(outcome),
        "none": _none_in_cython(outcome),
        "allocator": outcome.failed_allocation and outcome.failed_allocation.allocator,
        "format": outcome.log_format,
        "fixed_in": outcome.known_bug and outcome.known_bug.fixed_in,
        "guard": "on" if outcome.guarded or outcome.sanitizer else "off",
        "repeated": "yes" if (outcome.runs or 1) > 1 else "no",
        "runtime": _runtime(outcome),
        "explanation": outcome.explanation and outcome.explanation.kind,
        "code": failing_line(outcome),
    }
    return {name: value or "" for name, value in facts.items()}


def _reentered_library(outcome: Outcome) -> str | None:
    """The culprit's library, if it has called Python code that has called it again."""
    library = outcome.culprit and outcome.culprit.library
    outwards = dropwhile(lambda frame: frame.kind == "native", outcome.frames)
    return library if library and any(frame.library == library for frame in outwards) else None


def _none_in_cython(outcome: Outcome) -> str | None:
    """A variable that holds None, and whose fields the failing line of a Cython function reads."""
    if not outcome.culprit:
        return None
    blamed = cython.past_helpers(outcome.culprit, outcome.frames)
    for frame in outcome.frames:
        if frame == blamed and cython.is_cythons(frame):
            nones = [each for each in frame.variables if each.value.endswith("<NoneType>")]
            read = [each for each in nones if re.search(rf"\b{re.escape(each.name)}->", frame.source_text or "")]
            return next((each.name for each in cython.written_variables(read)), None)
    return None


def _is_without_jni(outcome: Outcome) -> bool:
    """Whether Java called the native code through a downcall."""
    return any(map(is_java_plumbing, [frame for frame in outcome.frames if frame.kind == "java"][:1]))


def _runtime(outcome: Outcome) -> str:
    kinds = {frame.kind for frame in outcome.frames}
    names = [name for frame in outcome.frames for name in (frame.function, frame.library) if name]
    text = "\n".join([*names, outcome.script.path if outcome.script else ""])
    if outcome.jdk or "java" in kinds or outcome.log_format in _JVM_FORMATS or _JVM_SIGNS.search(text):
        return "jvm"
    return "python" if "python" in kinds or outcome.script or _PYTHON_SIGNS.search(text) else "unknown"
