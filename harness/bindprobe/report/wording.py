"""The phrases in which every view speaks of an outcome. One that does not apply is the empty string."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bindprobe.identity.cython import shown_name
from bindprobe.identity.symbols import abridged, base_name, from_crate
from bindprobe.model.outcome import Event, Frame, Growth, KnownBug, Leak, Outcome, Provider, Thread, Verdict
from bindprobe.model.results import DiagnosisStep
from bindprobe.reproducers.phrases import field_in_words
from bindprobe.running.python import gil
from bindprobe.shortening import MARK, listed, start_of

NEW_FINDINGS = {True: "New findings that ordinary code can meet", False: "New findings that take unusual code"}
"""A search's headings, by `FindingLabel.is_ordinary`."""
_LEAK_PREFIXES = {"reference-gain": "references to ", "reference-loss": "lost references to ", "descriptors": "open "}
_MISTAKES = {
    "assertion": "A check in native code failed.",
    "uncaught-exception": "Native code threw an exception that nothing caught.",
    "panic": "Native code panicked.",
    "fatal-error": "Native code stopped the process with a fatal error.",
    "pure-virtual-call": "A pure virtual function was called.",
    "stack-overflow": "A thread ran out of stack.",
    "arithmetic-error": "The processor refused an operation, such as a division by zero.",
    "double-free": "A block of memory was freed twice.",
    "invalid-free": "The allocator refused a pointer that was freed.",
    "heap-corruption": "The allocator found its heap damaged.",
    "buffer-overflow": "A buffer was overrun.",
    "uninitialised-memory": "The result depends on memory that was never written.",
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Text that neither drives a terminal nor breaks XML: colours are dropped, and other controls spelt out."""
    plain = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], plain)


def one_line(text: str, limit: int = 160) -> str:
    return start_of(" ".join(printable(start_of(text, limit * 10)).split()), limit)


def split_at_code(text: str) -> list[str]:
    """Prose and what stands between backticks, by turns. A backtick with no partner stays in the prose."""
    return re.split("`([^`]*)`", text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def joined(*parts: str | int | None, separator: str = ", ") -> str:
    """The parts that are not empty, so that an optional one can be written `line and f"line {line}"`."""
    return separator.join(str(part) for part in parts if part)


def in_a_series(*parts: str | int | None) -> str:
    """Such as `a, b and c`, of the parts that are not empty."""
    *rest, last = [str(part) for part in parts if part] or [""]
    return joined(", ".join(rest), last, separator=" and ")


def what_happened(outcome: Outcome) -> str:
    """Such as `SIGABRT, uncaught std::out_of_range`; empty if the verdict says it all."""
    if outcome.cause == "uncaught-exception" and outcome.exception:
        return joined(outcome.signal, f"uncaught {outcome.exception}")
    return joined(outcome.signal, outcome.cause and outcome.cause.replace("-", " "), outcome.exception)


def observed(outcome: Outcome, *, with_rate: bool = True) -> str:
    """Such as `crash: SIGSEGV, null dereference, line 3, failed 2 of 10 runs`."""
    details = joined(what_happened(outcome), line_in(outcome.line, outcome.cell), with_rate and flake_rate(outcome))
    return joined(outcome.verdict, details, separator=": ")


def expected(outcome: Outcome) -> str:
    """What a reproducer expected, such as `crash: SIGSEGV, line 3`; empty if the outcome is not of a reproducer."""
    fields = outcome.expectation.expected if outcome.expectation else {}
    details = [one_line(field_in_words(name, value), 120) for name, value in fields.items() if name != "verdict"]
    return joined(fields.get("verdict"), joined(*details), separator=": ")


def flake_rate(outcome: Outcome) -> str:
    return f"failed {outcome.failures} of {outcome.runs} runs" if (outcome.runs or 0) > 1 else ""


def experiments(outcome: Outcome) -> str:
    """Such as `failed 10 of 10 with threads; failed 0 of 20 when they take turns`."""
    counts = outcome.explanation.experiments if outcome.explanation else ()
    if len(counts) <= 2:  # The explanation's own text has these.
        return ""
    return "; ".join(f"failed {count.failures} of {count.runs} {count.change}" for count in counts)


def cause(outcome: Outcome) -> str:
    """What a diagnosis leads with. Without an explanation, that is the mistake which the failure itself shows."""
    if outcome.explanation:
        is_only_a_trigger = outcome.explanation.kind == "input" and outcome.message == gil.NOT_HELD
        return joined(is_only_a_trigger and gil.NOT_HELD, outcome.explanation.text, separator=" ")
    if not outcome.verdict.is_finding:
        return ""
    if outcome.story and outcome.story[-1].what == "wrongly freed":  # It is of none of an explanation's kinds.
        return "An invalid free: what is freed is not the start of an allocated block. The steps below show where."
    if seen := _mistake_seen(outcome):
        return f"{seen} That was seen in the failing run; no experiment showed what leads to it."
    return "The cause was not found: no experiment supports one."


def _mistake_seen(outcome: Outcome) -> str:
    """Empty for a mere symptom, such as a null dereference."""
    if outcome.message == gil.NOT_HELD:
        return gil.NOT_HELD
    if outcome.story:
        return "Memory is misused: the numbered steps show which block, and where."
    if outcome.verdict is Verdict.HANG and (outcome.message or "").startswith("Deadlocked"):
        return "It is a deadlock: every thread of the process waits for another."
    if outcome.sanitizer and outcome.cause:
        return f"A sanitizer reports this error: {outcome.cause.replace('-', ' ')}."
    return _MISTAKES.get(outcome.cause or "", "")


def fault(outcome: Outcome) -> str:
    """What the kernel said about the signal."""
    if outcome.fault_address is None:
        return ""
    return f"{outcome.signal_code or outcome.signal} at address {outcome.fault_address:#x}"


def environment(outcome: Outcome) -> str:
    """What it ran on. With a JVM, the active Python environment is of no account."""
    if not (outcome.jdk or (outcome.script and outcome.script.path.endswith((".java", ".scala")))):
        return outcome.environment or ""
    named = re.sub(r"^(?:active|bindprobe's own) environment$", "", outcome.environment or "")
    return joined(re.sub(r"^JDK [\d.]+$", "", named), f"JDK {outcome.jdk}") if outcome.jdk else named


def guard_share(outcome: Outcome) -> str:
    if not outcome.guarded:
        return ""
    guarded = outcome.guarded
    share = f"{guarded.paged:,} of {counted(guarded.blocks, 'block')} on pages of their own"
    if guarded.sampled:
        return f"A sample of {share}, the rest by canary and quarantine"
    wanted = guarded.of_libraries or 0
    some = f"{wanted - guarded.missed:,} of the" if guarded.missed else "all"
    return f"{share}, with {some} {wanted:,} that libraries allocated; the rest by canary and quarantine"


def thread_title(alike: Sequence[Thread]) -> str:
    first = alike[0]
    name = f"{len(alike)} threads like {first.id}" if len(alike) > 1 else f"Thread {first.id}"
    if first.child_process and first.id == first.child_process:
        name = f"{len(alike)} child processes like {first.id}" if len(alike) > 1 else f"Child process {first.id}"
    elif first.child_process:
        name += f" of child process {first.child_process}"
    return joined(name, first.name and f"“{first.name}”", first.state, first.holds_gil and "holds the GIL")


def failed_allocation(outcome: Outcome) -> str:
    """Such as `PyList_New (56 bytes), called by decode_array (decoder.c:40)`."""
    if not (failed := outcome.failed_allocation):
        return ""
    caller = culprit(replace(outcome, culprit=failed.caller))
    return f"{failed.allocator} ({counted(failed.size, 'byte')}), called by {caller}"


def event_title(event: Event) -> str:
    by = f" by a {event.by}" if event.by else ""
    return event.what.capitalize() + by + _at_line(event.line, event.cell)


def leak_title(leak: Leak) -> str:
    """Such as `Leaked: references to None (2 a call) at line 5`."""
    count = amount(leak.per_call) if leak.per_call else ""
    size = amount_of_bytes(leak.bytes_per_call) if leak.bytes_per_call else ""
    rate = joined(count, size, separator=", or ")
    return f"Leaked: {_LEAK_PREFIXES.get(leak.meter, '')}{leak.what} ({rate} a call){_at_line(leak.line, leak.cell)}"


def line_in(line: int | None, cell: int | None) -> str:
    """Such as `line 3` or, in a notebook, `cell 2, line 3`."""
    return joined(cell and f"cell {cell}", line and f"line {line}")


def place_in(name: str | None, outcome: Outcome) -> str:
    """Such as `case.py:3`, or `case.ipynb, cell 2, line 3`."""
    return f"{name}, {line_in(outcome.line, outcome.cell)}" if outcome.cell else f"{name}:{outcome.line}"


def _at_line(line: int | None, cell: int | None) -> str:
    return f" at {line_in(line, cell)}" if line else ""


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


def amount_of_bytes(size: float) -> str:
    return "1 byte" if amount(size) == "1" else f"{amount(size)} bytes"


def meter_name(growth: Growth) -> str:
    return f"References to {growth.subject}" if growth.subject else growth.meter.replace("-", " ").capitalize()


def growth_rate(growth: Growth) -> str:
    if growth.state == "flat":
        return growth.state
    change = -growth.per_call if growth.meter == "reference-loss" else growth.per_call
    unit = "" if growth.unit == growth.meter else f" {growth.unit.removesuffix('s' if abs(change) == 1 else '')}"
    return f"{'+' if change > 0 else ''}{amount(change)}{unit} a call, {growth.state}"


def _is_only_a_place(frame: Frame) -> bool:
    """As where Rust code panicked."""
    return frame.kind == "native" and bool(frame.file and frame.line) and not (frame.function or frame.library)


def frame_name(frame: Frame) -> str:
    if frame.function or frame.kind != "native":
        return shown_name(frame)
    if _is_only_a_place(frame):
        return f"{from_crate(frame.file or '')}:{frame.line}"
    return (frame.library or "?") + ("" if frame.offset is None else f"+{frame.offset:#x}")


def frame_place(frame: Frame) -> str:
    """Where a frame's code is, less what its name already says and the folder that packages are installed in."""
    if _is_only_a_place(frame):
        return ""
    file = frame.file and re.sub(r".*/(?:(?:site|dist)-packages|lib/python[\d.]+t?)/", "", frame.file)
    if file and (frame.kind == "native" or file.startswith("/")):
        file = file.rpartition("/")[2]
    source = file and (f"{file}:{frame.line}" if frame.line else file)
    if written := frame.cython_source:
        source = f"{base_name(written.path)}:{written.line} as {source}"
    return joined(source, frame.function and frame.library, separator=" ")


def short_place(frame: Frame) -> str:
    """The same without an extension module's ABI tag, which is alike in every frame."""
    return re.sub(r"\.(?:cpython|pypy)-?\d[\w-]*\.so$", f"{MARK}so", frame_place(frame))


def culprit(outcome: Outcome) -> str:
    if not (frame := outcome.culprit):
        return ""
    frame = next((each for each in outcome.frames if each == frame), frame)  # which may have its Cython source
    name = abridged(frame_name(frame))
    return f"{name} ({frame_place(frame)})" if frame.function and frame_place(frame) else name


def name_of(outcome: Outcome) -> str:
    if outcome.expectation:
        return outcome.expectation.reproducer
    source = "standard input" if outcome.source == "-" else outcome.source or "unknown source"
    return f"{source}:{outcome.log_line}" if outcome.log_line else source


def sources(outcomes: Iterable[Outcome], limit: int) -> str:
    """Such as `a.log:3, b.log:1 and 12 more`."""
    return listed((one_line(name_of(each)) for each in outcomes), limit)


def which_expectation(outcome: Outcome) -> str:
    """Such as `#2 (fit.py, guard)`; empty for a result that was saved without it."""
    if not (outcome.expectation and outcome.expectation.number):
        return ""
    variant = one_line(outcome.expectation.variant or "", 60)
    return f"#{outcome.expectation.number}" + (f" ({variant})" if variant else "")


# For the steps whose names, which the JSON keeps, do not tell a newcomer what was tried.
_STEP_TITLES = {
    "run": "first run",
    "capture": "shortcut for a slow program",
    "flake rate": "how often it fails",
    "doctor": "conflicting libraries",
    "shutdown": "failure at exit",
    "stale state": "files left by an earlier run",
    "race": "race between threads",
    "guard": "memory check",
    "guard, on the short script": "memory check of the short script",
    "regression": "comparison with a good release",
    "input": "changing one value",
}


def folded(steps: Sequence[DiagnosisStep]) -> list[DiagnosisStep]:
    """Under their titles, and with the steps that were skipped for one reason as one."""
    names: dict[tuple[str | None, str], list[DiagnosisStep]] = {}
    for step in steps:
        names.setdefault((None if step.state == "skipped" else step.name, step.result), []).append(step)
    return [
        replace(alike[0], name=", ".join(_STEP_TITLES.get(step.name, step.name) for step in alike))
        for alike in names.values()
    ]


def short_hashes(text: str) -> str:
    return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28,52}\b", r"\1", text)


def other_finding(outcome: Outcome) -> str:
    return f"Another bug: {observed(outcome, with_rate=False)}"


def known_bug(bug: KnownBug) -> str:
    return f"{bug.name}: {bug.title}" + (f". Fixed in {bug.fixed_in}" if bug.fixed_in else "")


def short_digest(provider: Provider) -> str:
    return start_of(provider.digest or "", 13)


def provider_role(provider: Provider) -> str:
    """A jar may hold a copy for each platform or GPU, and only its own code knows which of them it will load."""
    if provider.wins and not provider.path.startswith("/"):
        return "comes first"
    return {True: "loaded", False: "passed over", None: ""}[provider.wins]
