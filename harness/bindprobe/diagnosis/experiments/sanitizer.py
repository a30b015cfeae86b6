"""Take the cause from a sanitizer, which has watched every access and stopped the script at the bad one."""

from __future__ import annotations

from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.experiments.guard import KIND_OF_MISUSE, NAME_OF_MISUSE
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.identity.blame import culprit
from bindprobe.identity.cython import shown_name
from bindprobe.model.outcome import Event, Explanation, ExplanationKind, RunCount

_KINDS: dict[str | None, ExplanationKind] = {**KIND_OF_MISUSE, "data-race": "race"}
_OPENINGS = {**NAME_OF_MISUSE, "race": "A race"}
_TOOLS = {"address": "AddressSanitizer", "thread": "ThreadSanitizer", "undefined": "UndefinedBehaviorSanitizer"}
_OTHER_BUILDS = "A release that was built without the sanitizer may pass although it has this bug."


class ReadSanitizer(Experiment):
    name = "sanitizer"
    names_lines = True
    needs_time = False
    is_listed_when_skipped = False

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        return None if diagnosis.outcome.sanitizer else "The case runs under no sanitizer."

    def run(self, diagnosis: Diagnosis) -> str:
        own = diagnosis.outcome
        tool = _TOOLS[own.sanitizer or ""]
        if diagnosis.package:
            diagnosis.outcome = own.with_notes(_OTHER_BUILDS)
        kind = _KINDS.get(own.cause)
        if own.cause == "undefined-behaviour" and "out of bounds for type" in (own.message or ""):
            kind = "overflow"
        if not kind:
            return f"{tool} names no freed memory, overflow or race"
        stopped = sum(each.cause == own.cause for each in diagnosis.failures)
        count = RunCount(f"under {tool}", diagnosis.count().runs, stopped)
        text = f"{_OPENINGS[kind]}: {tool} stops {count.failures} of {count.runs} runs"
        text += f" in `{shown_name(own.culprit)}`." if own.culprit and own.culprit.function else "."
        if own.story:
            file, given = diagnosis.in_named_file(own)
            text += f" In {file}, the memory was {', '.join(map(_step, given.story))}."
        diagnosis.explain(Explanation(kind, text, (count,)))
        return own.message or tool


def _step(event: Event) -> str:
    blamed = culprit(event.frames)
    function = shown_name(blamed) if blamed else None
    return event.what + (f" in `{function}`" if function else "") + (f" at line {event.line}" if event.line else "")
