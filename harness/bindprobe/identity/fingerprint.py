"""The fingerprint of a failure, and the one answer to "is this the same bug?".

A run and a log both give an Outcome, and `fingerprint` takes from it what stays the same when the bug strikes again.
Its `signature` is that as one string, such as `SIGSEGV:pk_blit_rows:3f9a61c2`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from bindprobe.identity.blame import culprit, suspects
from bindprobe.identity.places import MAX_PLACES, Stack
from bindprobe.identity.signature import (
    STATED_CAUSES,
    Statement,
    failing_line,
    format_signature,
    masked,
    masked_message,
    page_place,
    place_of,
    statement_of,
    without_mark,
)
from bindprobe.identity.symbols import library_stem
from bindprobe.model.outcome import Frame, Outcome, Verdict

DELIBERATE_SIGNALS = frozenset({"SIGABRT", "SIGILL", "SIGTRAP"})
_FREEING = frozenset({"double-free", "invalid-free", "heap-corruption"})
# What a stray pointer hits, and which of the allocator's checks trips first, change from run to run.
_CHANCE_CAUSES = _FREEING | {"null-dereference", "invalid-address"}
_DAMAGE = _CHANCE_CAUSES | {"use-after-free"}
_NAMED_CAUSES = frozenset(
    {"use-after-free", "buffer-overflow", "buffer-underflow", "stack-overflow", "out-of-memory"}
    | {"data-race", "lock-order", "thread-misuse"}
)
_ABORTING = re.compile(r"_*(?:pthread_kill\w*|raise|gsignal|abort)$")
# What a JVM says of any library that misuses JNI, unless it names a class.
_JNI_CHECK = re.compile(r"(?:FATAL ERROR in native method: .*\bJNI|JNI (?i:detected |error))(?!.*\w[./]\w+[./]\w)")
# What Rust says of a panic in any library. Without its place, that tells no bug from another.
_STOCK_PANIC = re.compile(
    r"""called\ `(?:Option|Result):: | index\ out\ of\ bounds | attempt\ to\ | assertion\ `left | capacity\ overflow
      | (?:byte|slice|range\ start|range\ end)\ index | (?i:already\ (?:mutably\ )?borrowed) | not\ yet\ implemented
      | internal\ error:\ entered | panic\ from\ Rust | Unwrapped\ panic""",
    re.VERBOSE,
)
_TEMPLATED_GLUE = ("pybind11::", "nanobind::", "pyo3::", "boost::")  # Only template arguments tell these apart.
_FRAMES_ACROSS_BUILDS = 8


class Strictness(Enum):
    """How alike two failures must be to count as one bug, strictest first."""

    CALL_PATH = auto()
    """The same `call_path`. Two functions that each lack a check may die in one helper."""
    PLACE = auto()
    """The same signature and, for a failed assertion, the same callers."""
    ANY_BUILD = auto()
    """Alike enough for two releases, between which offsets move and functions are renamed or inlined."""


@dataclass(frozen=True, slots=True)
class Fingerprint:
    signature: str | None
    """None for a log that has too little to tell its bug from others."""
    kind: str
    """The class of failure, as coarsely as any log can tell it."""
    statement: Statement | None
    native: tuple[str, ...]
    """The library's innermost function, with its callers if it is only a helper."""
    is_named: bool
    """Whether that is a name, which other builds share, and not an offset."""
    managed: tuple[str, ...]
    """Likewise the innermost Python or Java function."""
    library: str | None
    """Of the innermost frame."""
    innermost: tuple[Frame, ...]
    """The library's innermost frames. They tell apart the bugs that fail one shared check."""

    @property
    def is_failed_check(self) -> bool:
        """Whether the program named the line of its own source that failed, which needs no stack to confirm it."""
        return bool(self.statement and self.statement.source_line and not self.statement.is_from_runtime)

    @property
    def signature_with_callers(self) -> str | None:
        """For a failed check that has to be told from another caller's."""
        if not (self.statement and self.is_failed_check and self.native):
            return None
        return sign_evidence(self.kind, list(map(page_place, self.innermost)), self.statement.text)

    def has_other_callers(self, other: Fingerprint) -> bool:
        """Whether both failed a check, on stacks that are known to differ. Offsets compare only within one build."""
        if not (self.is_failed_check and other.is_failed_check and self.native and other.native):
            return False
        is_one_build = not self.is_named and self.native == other.native
        return any(
            page_place(ours) != page_place(theirs)
            for ours, theirs in zip(self.innermost, other.innermost, strict=False)
            if is_one_build or (ours.function and theirs.function)
        )


def signed(outcome: Outcome) -> Outcome:
    """The outcome with its culprit and signature, where it has none yet. What is no finding has no signature."""
    if not outcome.verdict.is_finding:
        return outcome
    outcome = replace(outcome, culprit=outcome.culprit or culprit(outcome.frames))
    return replace(outcome, signature=outcome.signature or fingerprint(outcome).signature)


def fingerprint(outcome: Outcome) -> Fingerprint:
    stack, statement = Stack(outcome), statement_of(outcome)
    kind = _coarse_kind(outcome, statement)
    found = Fingerprint(
        signature=None,
        kind=kind,
        statement=statement,
        native=tuple(_native_places(outcome, stack, kind)),
        is_named=bool(stack.own and stack.own[0].function),
        managed=tuple(stack.managed()),
        library=library_stem(stack.frames[0].library) if stack.frames and stack.frames[0].library else None,
        innermost=tuple(stack.own[:MAX_PLACES]),
    )
    if statement and found.is_failed_check and outcome.verdict is Verdict.CRASH:
        file = statement.text.partition(" ")[0]
        signature = format_signature(kind, file, [Verdict.CRASH, statement.text, statement.source_line])
    elif found.native or not outcome.log_format:
        signature = sign(outcome, *identifying_parts(outcome, stack))
    elif found.managed or (statement and not _is_said_of_any_library(outcome)):  # all that many logs have
        signature = sign_evidence(kind, found.managed, statement.text if statement else None)
    else:
        return found
    return replace(found, signature=signature)


def is_same_bug(known: Outcome, other: Outcome, strictness: Strictness = Strictness.PLACE) -> bool:
    """Whether two signed outcomes, of runs or of logs, show one bug."""
    if known.verdict is not other.verdict:
        return False
    if strictness is Strictness.ANY_BUILD:
        return _is_alike_across_builds(known, other)
    if strictness is Strictness.CALL_PATH:
        return call_path(known) == call_path(other)
    if known.signature != other.signature:
        return False
    if (here := _panic_site(known)) and (there := _panic_site(other)) and here != there:
        return False
    if known.verdict is not Verdict.CRASH or known.cause not in STATED_CAUSES:
        return True
    ours, theirs = (list(map(page_place, Stack(each).own[:MAX_PLACES])) for each in (known, other))
    return ours == theirs or not (ours and theirs)


def call_path(outcome: Outcome, depth: int = MAX_PLACES) -> str:
    """A key that runs of one build share if they die at one place through the same callers, by whichever signal."""
    own, signature = Stack(outcome).own, without_mark(outcome.signature or "")
    if not own or outcome.cause in ("stack-overflow", "data-race"):
        return signature
    places = [place_of(frame) for frame in own[:depth]]
    names = [name if name.startswith(_TEMPLATED_GLUE) else re.sub(r"(?<=\w)<.*>", "", name) for name in places]
    if outcome.cause in STATED_CAUSES:
        names.insert(0, signature)
    return " ".join(names)


def sign(outcome: Outcome, kind: str, places: Sequence[str], details: Sequence[str | None]) -> str:
    return format_signature(kind, places[0] if places else None, [outcome.verdict, *places, *details])


def sign_evidence(kind: str, places: Sequence[str], statement: str | None) -> str:
    """A signature from just these places and words."""
    place = places[0] if places else (statement or "").partition(" ")[0]
    return format_signature(kind, place, [Verdict.CRASH, *places, statement])


def identifying_parts(outcome: Outcome, stack: Stack) -> tuple[str, list[str], list[str | None]]:
    """The kind of failure, the places that identify it, and whatever else does."""
    verdict, cause = outcome.verdict, outcome.cause
    if verdict is Verdict.ERROR:
        raiser = [place_of(frame) for frame in stack.frames[:1] if not stack.is_in_script(frame)]
        status = None if outcome.exception else str(outcome.exit_code)
        return outcome.exception or verdict, raiser, [masked_message(outcome), status]
    if cause == "out-of-memory" and (entry := stack.native_entry()):  # A debugger's log has no Python frames.
        return verdict, [page_place(entry)], []
    if verdict is Verdict.OUT_OF_MEMORY or (verdict is Verdict.HANG and cause != "blocked"):
        return verdict, stack.entry(), []
    if verdict is Verdict.HANG:
        return verdict, [place_of(stack.own[0])] if stack.own else stack.in_runtime(), [cause]
    if verdict is not Verdict.CRASH:
        blamed = [place_of(outcome.culprit)] if outcome.culprit else []
        return verdict, blamed, [cause, outcome.exception, masked_message(outcome)]
    if cause == "stack-overflow":
        return cause, stack.cycle(), []
    if racing := _racing_places(outcome):
        return "data-race", racing, []

    signal = _likely_signal(outcome) if outcome.log_format else outcome.signal
    kind = outcome.exception or (None if cause in _CHANCE_CAUSES else cause) or signal or verdict
    # Libraries abort through helpers of their own, whatever their names, so there the callers always count.
    own = stack.own[:MAX_PLACES] if signal in DELIBERATE_SIGNALS else stack.through_helpers()
    if places := [page_place(frame) for frame in own] or stack.in_runtime() or stack.block_owner():
        return kind, places, [masked_message(outcome) if cause in STATED_CAUSES else None]
    return kind, [], [masked_message(outcome), _method_called(outcome)]


def _is_said_of_any_library(outcome: Outcome) -> bool:
    return bool((_STOCK_PANIC if outcome.cause == "panic" else _JNI_CHECK).match(outcome.message or ""))


def _racing_places(outcome: Outcome) -> list[str]:
    """Those of a data race's two accesses, whichever came first."""
    accesses = outcome.story[-2:] if outcome.cause == "data-race" else ()
    return sorted({page_place(frame) for event in accesses for frame in suspects(event.frames)[:1]})


def _coarse_kind(outcome: Outcome, statement: Statement | None) -> str:
    if statement and statement.source_line and outcome.cause not in ("panic", "undefined-behaviour"):
        return "assertion"  # One check may be logged in one report and thrown in the next.
    if outcome.exception or outcome.cause in STATED_CAUSES or outcome.cause in _NAMED_CAUSES:
        return outcome.exception or outcome.cause or ""
    return _likely_signal(outcome)


def _likely_signal(outcome: Outcome) -> str:
    """Many logs do not name the signal."""
    if outcome.signal:
        return outcome.signal
    is_in_abort = any(_ABORTING.match(frame.function or "") for frame in outcome.frames[:4])
    return "SIGABRT" if is_in_abort or outcome.cause in _FREEING or outcome.cause in STATED_CAUSES else "SIGSEGV"


def _native_places(outcome: Outcome, stack: Stack, kind: str) -> list[str]:
    """As few as will do, since the callers differ between a library's bindings and between tools."""
    if racing := _racing_places(outcome):
        return racing
    if kind == "stack-overflow":
        return stack.cycle() if stack.own or any(frame.repeats for frame in suspects(stack.frames)) else []
    if stack.own and not (top := stack.own[0]).function:
        return [] if top.offset is None and top.page_offset is None else [page_place(top)]
    is_bare_abort = kind == "SIGABRT" and outcome.cause not in _FREEING
    own = stack.own[:MAX_PLACES] if is_bare_abort else stack.through_helpers()
    return [place_of(frame) for frame in own if frame.function]


def _method_called(outcome: Outcome) -> str | None:
    """With no stack to go by, the first method that the script's failing line calls."""
    call = re.search(r"\.(\w+)\(", failing_line(outcome))
    return call[1] if call else None


def _panic_site(outcome: Outcome) -> tuple[str, int | None] | None:
    """Panics with the same words share a signature when they reach Python as exceptions."""
    blamed = outcome.culprit
    if outcome.verdict is Verdict.ERROR and outcome.cause == "panic" and blamed and blamed.file:
        return blamed.file, blamed.line
    return None


def _is_alike_across_builds(known: Outcome, other: Outcome) -> bool:
    if known.signature == other.signature and "signature" not in known.unseen:
        return True
    if known.verdict is Verdict.ERROR:
        is_same_message = known.exception == "AssertionError" or masked(known.message) == masked(other.message)
        return (known.exception, known.line) == (other.exception, other.line) and is_same_message
    is_stated = known.cause in STATED_CAUSES or other.cause in STATED_CAUSES
    if is_stated and (known.cause, known.exception) != (other.cause, other.exception):
        return False
    ours, theirs = _functions_near_top(known), _functions_near_top(other)
    if ours and theirs and known.verdict is Verdict.CRASH:
        return bool(ours & theirs)
    is_same_death = known.signal == other.signal or {known.cause, other.cause} <= _DAMAGE
    return known.line == other.line and is_same_death


def _functions_near_top(outcome: Outcome) -> set[str]:
    """Empty if the innermost is nameless, since those further out may be the same for any call."""
    frames = suspects(outcome.frames)[:_FRAMES_ACROSS_BUILDS]
    return {frame.function for frame in frames if frame.function} if frames and frames[0].function else set()
