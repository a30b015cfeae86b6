"""Writing a manifest for what has been observed."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from bindprobe.environments import jdk
from bindprobe.environments.requirements import locate
from bindprobe.identity.places import Stack
from bindprobe.identity.refusals import script_lines
from bindprobe.identity.runtimes import is_java_platform
from bindprobe.identity.signature import STATED_CAUSES
from bindprobe.identity.symbols import library_stem
from bindprobe.model.case import DEFAULT_TIMEOUT, Case
from bindprobe.model.outcome import Frame, Outcome, Verdict

_REPEATS = 3
_MAX_LINES = 10
_STEADY_FAULTS = ("null-dereference", "arithmetic-error", "stack-overflow")
_THREADS = re.compile(r"(?i)thread|concurrent")


def manifest_text(heading: Mapping[str, Any], expectations: Sequence[Mapping[str, Any]]) -> str:
    return "\n[[expect]]\n".join([_keys(heading), *map(_table, expectations)])


def folder_name(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower())[:60].strip("-")


def gate_keys(bug: Outcome, added_lines: int = 0) -> dict[str, Any]:
    """The top-level keys that make `replay --current` fail on this bug. The script may have got lines at its top."""
    lines = script_lines(bug)[::-1] or ([bug.line] if bug.line else [])
    return {"gate": True, "fails_at": [line + added_lines for line in lines[:_MAX_LINES]]}


def expectation(outcome: Outcome, case: Case, failures: Sequence[Outcome] = ()) -> dict[str, Any]:
    """The keys of an [[expect]] table for an outcome. They state only what will be the same next time.

    `failures` are other runs of the bug, which show whether it dies at one place.
    """
    located = partial(locate, Path())
    environment = case.environment
    is_certain = outcome.verdict is not Verdict.CRASH or outcome.cause in STATED_CAUSES  # unlike damage to memory
    is_placed = _dies_at_one_place(outcome)
    classpath, home = environment.classpath, environment.jdk
    if classpath:
        classpath = ":".join(map(os.path.abspath, classpath.split(os.pathsep)))
    if home and not jdk.is_version(home):
        home = os.path.abspath(home)
    return (
        {
            "with": list(map(located, environment.requirements)),
            "override": list(map(located, environment.overrides)),
            "python": environment.python and located(environment.python),
            "maven": list(environment.maven),
            "classpath": classpath,
            "jdk": home,
            "reference": environment.reference,
            "args": list(case.args),
            "timeout": case.timeout if outcome.verdict is Verdict.HANG and case.timeout != DEFAULT_TIMEOUT else None,
            "memory": case.memory,
            "repeat": None if is_certain else _REPEATS,
            "verdict": outcome.verdict.value,
            "signal": outcome.signal if is_certain or is_placed else None,
            "cause": outcome.cause if outcome.story or (outcome.sanitizer and not outcome.signal) else None,
            "sanitizer": None if outcome.signal else outcome.sanitizer,
            "exception": outcome.exception,
            "culprit": outcome.culprit.function if is_certain and outcome.culprit and outcome.exception else None,
            "line": outcome.line if outcome.verdict in (Verdict.MISMATCH, Verdict.ERROR) else None,
            "env": dict(case.variables),
        }
        | (_place(outcome) if is_placed else {})
        | _place_in_jvm(outcome, failures)
    )


def _place_in_jvm(outcome: Outcome, failures: Sequence[Outcome]) -> dict[str, Any]:
    """What an hs_err file of the same crash will show. It may have only the innermost native frame, and no name."""
    if not outcome.jdk or outcome.verdict is not Verdict.CRASH or outcome.cause == "stack-overflow":
        return {}
    if outcome.threads[1:] or (not outcome.story and len({each.signature for each in failures}) > 1):
        return {}
    stack, blamed = Stack(outcome), outcome.culprit
    offsets = {frame.offset for each in (outcome, *failures) for frame in Stack(each).own[:1]}
    frames = [_by_offset(top) for top in stack.own[:1] if _is_nameless_in_logs(top) and len(offsets) == 1]
    callers = [frame for frame in stack.frames if frame.kind == "java" and not is_java_platform(frame)]
    frames += [{"kind": "java", "function": frame.function} for frame in callers[:1]]
    return {"culprit": blamed and (blamed.function or _by_offset(blamed)), "frames": frames}


def _is_nameless_in_logs(frame: Frame) -> bool:
    """Of a library that has been deleted, a JVM can name only what is exported."""
    is_nameless = not frame.function or (frame.is_deleted and not frame.function.startswith("Java_"))
    return is_nameless and frame.offset is not None


def _by_offset(frame: Frame) -> dict[str, Any]:
    """A library that is unpacked from a jar has another name in each run."""
    return {"library": library_stem(frame.library or ""), "offset": frame.offset}


def _dies_at_one_place(outcome: Outcome) -> bool:
    """Not so after damage to memory or in a race, either of which may end in a null dereference one time in many."""
    if outcome.verdict is not Verdict.CRASH or outcome.cause not in (*_STEADY_FAULTS, *STATED_CAUSES):
        return False
    may_race = outcome.threads[1:] or (outcome.script and _THREADS.search(outcome.script.text))
    return not (outcome.story or may_race or (outcome.failures or 0) < (outcome.runs or 0))


def _place(outcome: Outcome) -> dict[str, Any]:
    """The culprit's function, or else the script's line. A stack may run out at any call in the cycle."""
    if outcome.cause == "stack-overflow":
        return {"line": outcome.line} if len(set(script_lines(outcome))) <= 1 else {}
    function = outcome.culprit and outcome.culprit.function
    return {"culprit": function} if function else {"line": outcome.line}


def _table(table: Mapping[str, Any]) -> str:
    """With a table as dotted keys, so that it stays inside its [[expect]]."""
    plain = _keys({key: value for key, value in table.items() if value and key != "env"})
    return plain + "".join(f"env.{tomli_w.dumps({name: value})}" for name, value in table["env"].items())


def _keys(table: Mapping[str, Any]) -> str:
    """One key a line."""
    return "".join(f"{key} = {_inline(value)}\n" for key, value in table.items() if value != [])


def _inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{key} = {_inline(each)}' for key, each in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"_": value}).removeprefix("_ = ").removesuffix("\n")
