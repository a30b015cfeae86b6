"""One outcome as a sentence, such as `The script crashes with a null dereference (SIGSEGV) in parse, at case.py:3`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from bindprobe.identity.cython import past_helpers
from bindprobe.identity.places import Stack, is_standard
from bindprobe.identity.runtimes import is_java_plumbing, is_test_runner
from bindprobe.identity.symbols import abridged, base_name
from bindprobe.model.outcome import Frame, Outcome, Verdict
from bindprobe.report import wording
from bindprobe.report.wording import joined, one_line
from bindprobe.shortening import end_of

_NAME_WIDTH, _PREDICATE_WIDTH, _PATH_WIDTH = 120, 300, 300
_ATTACHED = re.compile(r"process (\d+)(?: \(.*\))?", re.DOTALL)
_UNCOUNTABLE_CAUSES = ("heap-corruption", "undefined-behaviour", "uninitialised-memory")
_CRASHES = {"assertion": "a failed assertion", "out-of-memory": "no memory left"}
_HANGS = {"blocked": "hangs, blocked", "spinning": "hangs, spinning", "stopped": "is stopped by a signal"}
_LEAKED = {
    "python-heap": "Python's heap",
    "python-blocks": "Python's heap",
    "java-heap": "Java's heap",
    "mappings": "mapped memory",
    "global-references": "JNI global references",
    "reference-gain": "references",
}
_CONFLICTS = {
    "duplicate-library": "There are differing copies of {}",
    "mismatched-library": "{} does not fit the library that it works with",
    "duplicate-runtime": "Several OpenMP runtimes are loaded into one process",
    "symbol-clash": "{} shares symbols with another package's library",
    "duplicate-registration": "An import fails, since a name is registered twice",
    "shared-file": "Two distributions install differing copies of {}",
    "replaced-file": "{} is not the file that was installed",
    "missing-file": "{} was installed, and is missing",
    "shadowed-extension": "One copy of {} hides another from import",
    "stale-extension": "{} is a stale build",
    "missing-library": "{} needs a library that is missing",
    "missing-version": "{} cannot be linked, since a symbol version is missing",
    "missing-symbol": "{} cannot be linked, since a symbol is missing",
    "wrong-platform": "{} is built for another platform",
}


def headline(outcome: Outcome, subject: str | None = None, *, with_folder: bool = True) -> str:
    """What happened, in which function and at which line. It has no full stop.

    Each part is shortened by itself, so that a long command or name never pushes out the verdict.
    """
    if outcome.verdict is Verdict.CONFLICT:
        return _conflict(outcome)
    if not with_folder and outcome.script and _names_its_file(outcome):
        outcome = replace(outcome, source=base_name(outcome.script.path))
    place = _place(outcome)
    if not subject:
        subject = _subject(outcome, is_placed=bool(place))
    function = _function(outcome) if outcome.verdict.is_finding else ""
    predicate = one_line(_predicate(outcome), _PREDICATE_WIDTH)
    sentence = joined(subject, predicate, function and f"in {one_line(function, _NAME_WIDTH)}", separator=" ")
    sentence = joined(sentence, place and f"at {_path(place, _PATH_WIDTH)}", separator=", " if function else " ")
    is_flaky = outcome.verdict.is_finding and 0 < (outcome.failures or 0) < (outcome.runs or 0)
    return joined(sentence, _when_it_fails(outcome), is_flaky and f"in {outcome.failures} of {outcome.runs} runs")


def bug_title(outcome: Outcome) -> str:
    """The same with no line, so that it fits every report of the bug, such as `nnls leaks native heap`."""
    return one_line(outcome.finding.title) if outcome.finding else symptom(outcome)


def symptom(outcome: Outcome) -> str:
    """The title that a bug has unless a search has given it one."""
    if outcome.verdict is Verdict.CONFLICT:
        return _conflict(outcome)
    function = one_line(_function(outcome), _NAME_WIDTH) if outcome.verdict.is_finding else ""
    subject = function or _subject(outcome, is_placed=False, path_width=_NAME_WIDTH)
    when = _when_it_fails(outcome)
    return joined(subject, one_line(_predicate(outcome, in_detail=False)), when, separator=" ")


def _when_it_fails(outcome: Outcome) -> str:
    if not ((allocation := outcome.failed_allocation) and outcome.verdict.is_finding):
        return ""
    allocator, caller = abridged(allocation.allocator), abridged(wording.frame_name(allocation.caller))
    place = "" if caller == _function(outcome) else f" in {one_line(caller, _NAME_WIDTH)}"
    return f"when {one_line(allocator, _NAME_WIDTH)} fails{place}"


def _subject(outcome: Outcome, *, is_placed: bool, path_width: int = _PATH_WIDTH) -> str:
    name = wording.name_of(outcome)
    if outcome.log_format and outcome.verdict.is_finding:
        return f"The process in {_path(name, path_width)}"
    if process := _attached_process(outcome):
        return f"Process {process}"
    if is_placed and (outcome.expectation or _names_its_file(outcome)):
        return "The script"
    is_file = _names_its_file(outcome) or outcome.log_line or " " not in name
    return _path(name, path_width) if is_file else one_line(name, _NAME_WIDTH)


def _path(name: str, limit: int) -> str:
    """Unlike a command, a path is told by its end."""
    return end_of(" ".join(wording.printable(name).split()), limit)


def _attached_process(outcome: Outcome) -> str | None:
    """Its id, if the outcome is one of `attach`."""
    source = _ATTACHED.fullmatch(outcome.source or "")
    return source[1] if source and not outcome.expectation else None


def _place(outcome: Outcome) -> str:
    if not (outcome.script and outcome.line and outcome.verdict.is_finding) or outcome.log_format:
        return ""
    is_named = _names_its_file(outcome) and not outcome.expectation
    return wording.place_in(outcome.source if is_named else base_name(outcome.script.path), outcome)


def _names_its_file(outcome: Outcome) -> bool:
    """False for a node id or a command, whose line lies in some file that it runs."""
    if not (outcome.script and outcome.source):
        return False
    if " " in outcome.source:  # A command may end in the file's name too, as `java src/Case.java` does.
        return outcome.script.path.endswith(outcome.source.rpartition("./")[2]) and " ./" not in outcome.source
    return outcome.script.path.endswith(base_name(outcome.source))


def _function(outcome: Outcome) -> str:
    frame = outcome.culprit
    if not frame and (outcome.log_format or outcome.jdk):
        if called := Stack(outcome).foreign_function():
            return called
        callers = [each for each in outcome.frames if each.kind != "native" and each.function]
        frame = next((each for each in callers if not is_java_plumbing(each)), None)
        if frame and frame.kind == "python":
            frame = _telling_caller(callers)
    if frame and frame.kind == "python" and frame.file:  # Its name alone, such as `save`, says little.
        return f"{frame.function} ({base_name(frame.file)})"
    return abridged(wording.frame_name(past_helpers(frame, outcome.frames))) if frame else ""


def _telling_caller(callers: Sequence[Frame]) -> Frame:
    """The innermost named function of the user's or a library's. The standard library's say less, as a rule."""
    own = [each for each in callers if not (is_standard(each.file or "") or is_test_runner(each))]
    if not own or (own[0].function == "<module>" and not (callers[0].file or "").startswith("<frozen importlib")):
        return callers[0]
    in_its_file = takewhile(lambda each: each.file == own[0].file, own)
    return next((each for each in in_its_file if not (each.function or "").startswith("<")), own[0])


def _predicate(outcome: Outcome, *, in_detail: bool = True) -> str:
    """The details are what differs between reports of one bug: a leak's rate, and the names of the two sides."""
    match outcome.verdict:
        case Verdict.OK:
            return _passes(outcome)
        case Verdict.CRASH:
            return joined("crashes", _manner_of_death(outcome), separator=" with ")
        case Verdict.ERROR if outcome.exception:
            return f"raises {outcome.exception}"
        case Verdict.ERROR:
            return f"exits with status {outcome.exit_code}" if outcome.exit_code else "ends with an error"
        case Verdict.HANG:
            return _HANGS.get(outcome.cause or "", "hangs")
        case Verdict.OUT_OF_MEMORY:
            return "runs out of memory" + (f" ({named})" if (named := outcome.exception or outcome.signal) else "")
        case Verdict.LEAK:
            return _leaks(outcome, in_detail)
        case Verdict.MISMATCH:
            return _differs(outcome, in_detail)
        case _:
            return "could not be checked"


def _passes(outcome: Outcome) -> str:
    if outcome.calls:
        return f"shows no leak in {wording.counted(outcome.calls, 'call')}"
    if _attached_process(outcome):
        return "is not stuck"
    return f"passes {outcome.runs:,} runs in a row" if outcome.runs and outcome.runs > 1 else "passes"


def _manner_of_death(outcome: Outcome) -> str:
    cause, names = outcome.cause, [outcome.signal, outcome.exception]
    if not cause:
        return joined(*names)
    if cause == "uncaught-exception" and outcome.exception:
        words, names = f"an uncaught {outcome.exception}", [outcome.signal]
    else:
        article = "" if cause in _UNCOUNTABLE_CAUSES else "an " if cause.startswith((*"aeio", "un")) else "a "
        words = _CRASHES.get(cause, article + cause.replace("-", " "))
    return f"{words} ({joined(*names)})" if any(names) else words


def _leaks(outcome: Outcome, in_detail: bool) -> str:
    if outcome.cause == "reference-loss":
        return "drops references that it does not own"
    what = _LEAKED.get(outcome.cause or "", (outcome.cause or "memory").replace("-", " "))
    growth = next((each for each in outcome.growth if each.meter == outcome.cause and each.state == "lasting"), None)
    if in_detail and growth and growth.unit == "bytes":
        return f"leaks {wording.amount_of_bytes(growth.per_call)} of {what} a call"
    return f"leaks {what}"


def _differs(outcome: Outcome, in_detail: bool) -> str:
    if outcome.cause == "uninitialised-memory":
        return "gives a result that depends on uninitialised memory"
    sides = outcome.difference
    where = f"on {sides.target} and on {sides.reference}" if sides and in_detail else "on the two sides"
    if outcome.cause == "different-ending":
        return f"ends differently {where}"
    return f"prints different things {where}"


def _conflict(outcome: Outcome) -> str:
    library = base_name(outcome.providers[0].path) if outcome.providers else "a native library"
    return one_line(_CONFLICTS.get(outcome.cause or "", "There is a conflict over {}").format(library))
