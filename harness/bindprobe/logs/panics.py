"""Where Rust code panicked in a run. PyO3 turns a panic into an exception, and only standard error has its place."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from bindprobe.identity.runtimes import is_runtime, native_frame
from bindprobe.identity.signature import masked
from bindprobe.model.outcome import Frame, Outcome, Verdict

_PLACE = r"(?P<file>[^\s']{1,500}\.rs):(?P<line>\d{1,9})"
_PANICS = (
    re.compile(rf"panicked at {_PLACE}:\d+:\n(?P<text>.*)"),
    re.compile(rf"panicked at '(?P<text>(?s:(?!panicked at).){{0,4000}}?)', {_PLACE}"),  # before Rust 1.73
)
_BACKTRACE_FRAME = re.compile(r"^ +\d+: (?:0x[0-9a-f]+ - )?([<\w]\S*::.*)$", re.MULTILINE)
_PYTHON_FRAME = re.compile(r'^ *File "(.{1,500})", line (\d{1,9}), in (\S+)$', re.MULTILINE)
_TRACEBACK = r"Traceback \(most recent call last\):\n(?>(?: .*\n)+)"
# Python prints what ends a thread or a destructor, after the exceptions that led to it, and goes on.
_IGNORED = re.compile(
    rf"^Exception (?:in thread|ignored) .*\n(?:{_TRACEBACK}.*\n\n(?:During handling|The above exception) .*\n\n)*"
    rf"(?P<traceback>{_TRACEBACK})pyo3_runtime\.PanicException: (?P<message>.*)",
    re.MULTILINE,
)


def traceback_frames(traceback: str) -> tuple[Frame, ...]:
    """Innermost first."""
    found = reversed(_PYTHON_FRAME.findall(traceback))
    return tuple(Frame("python", function, file=file, line=int(line)) for file, line, function in found)


def unless_a_panic_was_ignored(passed: Outcome) -> Outcome:
    """A script whose thread or destructor was ended by a panic has not passed, though it exits with 0."""
    stderr = passed.stderr or ""
    if not (ignored := "PanicException" in stderr and _IGNORED.search(stderr)):
        return passed
    return replace(
        passed,
        verdict=Verdict.ERROR,
        exception="PanicException",
        message=ignored["message"],
        frames=traceback_frames(ignored["traceback"]),
        notes=(*passed.notes, "The panic ended only a thread or a destructor, so the script went on."),
    )


def with_panic_site(outcome: Outcome) -> Outcome:
    """If a panic ended the run, its file and line become the culprit's. The signature stays as it is."""
    if not (site := _site(outcome)):
        return outcome
    if outcome.verdict is Verdict.ERROR:
        return replace(outcome, cause="panic", culprit=site, frames=(site, *outcome.frames))
    return replace(outcome, culprit=replace(outcome.culprit or site, file=site.file, line=site.line))


def panicking_function(stderr: str) -> str | None:
    """The innermost function outside Rust's own library, in the backtraces that RUST_BACKTRACE asks for."""
    found: Counter[str | None] = Counter()
    for backtrace in stderr.split("stack backtrace:\n")[1:]:
        frames = map(native_frame, _BACKTRACE_FRAME.findall(backtrace))
        found.update([frame.function for frame in frames if not is_runtime(frame)][:1])
    return found.most_common(1)[0][0] if found else None


def _site(outcome: Outcome) -> Frame | None:
    """Threads that panic together garble each other's messages, so the commonest place counts."""
    stderr, message = outcome.stderr or "", outcome.message or ""
    if outcome.verdict is Verdict.CRASH and outcome.cause == "panic":
        stated = re.match(_PLACE, message)
        return Frame("native", file=stated["file"], line=int(stated["line"])) if stated else None
    if outcome.verdict is not Verdict.ERROR or "panicked at" not in stderr:
        return None
    panics = [match for pattern in _PANICS for match in pattern.finditer(stderr)]
    # The script may have caught an earlier panic. The one that ended it is quoted in the exception.
    quoted = [each for each in panics if (text := masked(each["text"])) and text in masked(message)]
    if not quoted and "panic" in f"{outcome.exception} {message}".lower():
        quoted = panics[-1:]
    places = Counter((each["file"], int(each["line"])) for each in reversed(quoted))
    if not places:
        return None
    file, line = places.most_common(1)[0][0]
    return Frame("native", file=file, line=line)
