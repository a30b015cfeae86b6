"""What a release's outcome says of the bug that is sought: the same bug, its fix, or nothing."""

from __future__ import annotations

import re

from bindprobe.environments.maven import UNRESOLVED
from bindprobe.identity.fingerprint import Strictness, is_same_bug
from bindprobe.identity.symbols import base_name
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.shortening import start_of

DOES_NOT_COMPILE = "The case does not compile against it."
MAY_BE_HIDDEN = "It passed, but without ptrace a crash in its child process cannot be seen."
DOES_NOT_RESOLVE = "Maven cannot resolve it."
_LOADER_WORDS = re.compile(r"undefined symbol|version \S+ not found|static TLS|already (?:registered|defined)")


def shows(known: Outcome, other: Outcome) -> bool:
    """Whether another release fails as `known` did."""
    if known.cause == other.cause == "panic" and known.culprit and other.culprit:
        # Each version of Rust words its panics anew, and a build may abort where the last one raised.
        files = {base_name(each.file or "") for each in (known.culprit, other.culprit)}
        if len(files) == 1 and "" not in files:
            return known.line == other.line
    if known.explanation and known.explanation.kind == "race" and other.verdict is Verdict.CRASH:
        return True  # A race dies wherever its damage is met, even one that has so far only raised.
    if known.verdict is Verdict.MISMATCH and (known.cause, known.exception) != (other.cause, other.exception):
        return False
    return is_same_bug(known, other, Strictness.ANY_BUILD)


def may_hide(known: Outcome, other: Outcome) -> bool:
    """Without ptrace, a run seems to pass when the crash has only moved into a child process."""
    return known.verdict is Verdict.CRASH and other.verdict is Verdict.OK and "verdict" in other.unseen


def is_load_failure(outcome: Outcome) -> bool:
    """An ImportError that comes of native code that does not fit together, and not of a missing package."""
    return outcome.exception == "ImportError" and bool(_LOADER_WORDS.search(outcome.message or ""))


def may_lack_something(outcome: Outcome) -> bool:
    is_raised = outcome.verdict is Verdict.ERROR or outcome.cause == "different-ending"
    return is_raised and outcome.exception not in ("AssertionError", "java.lang.AssertionError", "PanicException", None)


def reason_of(outcome: Outcome) -> str:
    message = outcome.message or ""
    if outcome.exception == "CompileError":
        first = re.search(r":(\d+): error: (.*)", message)
        return f"{DOES_NOT_COMPILE} Line {first[1]}: {start_of(first[2], 200)}" if first else DOES_NOT_COMPILE
    if outcome.verdict is Verdict.UNCHECKED and UNRESOLVED in message:
        cause = re.search(r"Could not (?:find|transfer) .*", message)
        return f"{DOES_NOT_RESOLVE} {start_of(cause[0] if cause else message.splitlines()[-1], 200)}"
    words = start_of(" ".join(message.split()), 200)
    return ": ".join(filter(None, [outcome.verdict.value, outcome.exception or outcome.signal, words]))
