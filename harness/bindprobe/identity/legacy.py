"""Recognising the signatures that bindprobe 0.1 stored in manifests, findings and saved results.

It had one rule for runs and another for logs, and took some code for a runtime's by its name alone. A signature is a
hash and cannot be converted, so an outcome is signed again by those rules, and the stored value is looked for.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from bindprobe.identity.blame import culprit, suspects
from bindprobe.identity.fingerprint import (
    DELIBERATE_SIGNALS,
    Fingerprint,
    fingerprint,
    identifying_parts,
    sign,
    sign_evidence,
)
from bindprobe.identity.places import MAX_PLACES, Stack
from bindprobe.identity.runtimes import (
    CPYTHON_FUNCTION,
    JDK_LIBRARY,
    STANDARD_MODULE,
    SYSTEM_LIBRARY,
    is_java_dispatch,
    is_java_plumbing,
    is_java_proxy,
)
from bindprobe.identity.signature import PAGE_SIZE, format_signature, masked, page_place, place_of, without_mark
from bindprobe.identity.symbols import library_stem
from bindprobe.model.outcome import Frame, Outcome, Verdict

_MISTAKEN_FUNCTION = re.compile(
    r"""(?:core|alloc|backtrace|panic_unwind|panic_abort|hashbrown)::[a-z_0-9]+(?:::|$|<) | uw_ | interceptor_
      | rust_(?:begin_unwind|panic|start_panic|try|oom|alloc|dealloc|realloc|end_short|begin_short|foreign)
      | ffi_(?:call|closure)""",
    re.VERBOSE,
)
_HIDDEN_CLASS = re.compile(r"\.LambdaForm\$|\$\$Lambda\b")
_MISTAKEN_PREFIXES = ("_int_", "_dl_", "_IO_", "Py_")


def has_signature(outcome: Outcome, stored: str) -> bool:
    """Whether a signature that was read from a file names this outcome's bug."""
    return stored == outcome.signature or stored in signatures_of(outcome)


def signatures_of(outcome: Outcome) -> set[str]:
    """Every value under which this outcome's bug may have been stored."""
    if not outcome.verdict.is_finding:
        return set()
    earlier = [outcome.frames]
    if any(frame.is_deleted for frame in outcome.frames):
        earlier.append(_without_deleted_symbols(outcome.frames))
    if any(map(is_java_plumbing, outcome.frames)):
        earlier += [_with_plumbing(frames, has_methods=has) for frames in earlier for has in (False, True)]
    for is_passed_over in (is_java_proxy, is_java_dispatch):
        if any(map(is_passed_over, outcome.frames)):
            earlier += [_counting(is_passed_over, frames) for frames in earlier]
    found = {signature for frames in earlier for signature in _signatures_of(replace(outcome, frames=frames))}
    return found | set(map(without_mark, found))


def _signatures_of(outcome: Outcome) -> set[str]:
    old = replace(outcome, frames=_as_blamed_then(outcome.frames))
    found = {outcome.signature, fingerprint(outcome).signature_with_callers}
    if outcome.verdict is Verdict.LEAK or (outcome.story and not outcome.frames):
        found.add(_of_allocation(old))
    elif outcome.log_format and not Stack(outcome).own:
        found.update([fingerprint(outcome).signature, *_of_log(old)])
    elif outcome.verdict not in (Verdict.MISMATCH, Verdict.CONFLICT):
        found.update([fingerprint(outcome).signature, _of_run(old)])
        if outcome.verdict in (Verdict.ERROR, Verdict.OUT_OF_MEMORY):
            found.add(_of_run(_without_target_folders(old)))
        if outcome.verdict is Verdict.CRASH or outcome.cause == "out-of-memory":
            # With debug information a log names no library, so no name of one was mistaken.
            found.update([*_of_log(old), *_of_log(outcome)])
    return {signature for signature in found if signature}


def with_current_signatures(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """For results saved apart: an old signature gives way to the new one, if that is here too and hides no bug."""
    prints = [fingerprint(outcome) for outcome in outcomes]
    outcomes = _with_callers_apart(outcomes, prints)
    holders: dict[str | None, list[Fingerprint]] = defaultdict(list)
    for outcome, found in zip(outcomes, prints, strict=True):
        holders[outcome.signature].append(found)

    successors: dict[int, str] = {}
    predecessors: dict[str, set[str]] = defaultdict(set)
    for index, (outcome, found) in enumerate(zip(outcomes, prints, strict=True)):
        names = (found.signature_with_callers, found.signature)
        current = next((name for name in names if name and name in holders), None)
        if not (current and outcome.signature) or outcome.signature in names:
            continue
        is_contradicted = any(map(found.has_other_callers, holders[current]))
        if not is_contradicted and outcome.signature in signatures_of(replace(outcome, signature=None)):
            successors[index] = current
            predecessors[current].add(outcome.signature)
    return [
        replace(outcome, signature=new) if (new := successors.get(index)) and len(predecessors[new]) == 1 else outcome
        for index, outcome in enumerate(outcomes)
    ]


def _with_callers_apart(outcomes: Sequence[Outcome], prints: Sequence[Fingerprint]) -> list[Outcome]:
    """Failures of one check through different callers, each signed with its callers."""
    stacks: dict[str | None, dict[str | None, Fingerprint]] = defaultdict(dict)
    for outcome, found in zip(outcomes, prints, strict=True):
        stacks[outcome.signature][found.signature_with_callers] = found
    return [
        replace(outcome, signature=found.signature_with_callers)
        if outcome.signature == found.signature and any(map(found.has_other_callers, stacks[found.signature].values()))
        else outcome
        for outcome, found in zip(outcomes, prints, strict=True)
    ]


def _as_blamed_then(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    marked: list[Frame] = []
    for frame in frames:
        function, library = frame.function or "", frame.library or ""
        stem = "" if re.search(r"\.cpython|\.abi3|\.pyd$", library) else library_stem(library)
        is_mistaken = (
            _MISTAKEN_FUNCTION.match(function)
            or (not library and (CPYTHON_FUNCTION.fullmatch(function) or function.startswith(_MISTAKEN_PREFIXES)))
            or STANDARD_MODULE.match(library)
            or JDK_LIBRARY.fullmatch(stem)
            or SYSTEM_LIBRARY.fullmatch(stem)
        )
        if is_mistaken and frame.kind == "native":
            # A run did not look for inlined functions in a runtime's library.
            is_inlined_here = marked and (marked[-1].library, marked[-1].offset) == (frame.library, frame.offset)
            if is_inlined_here and frame.offset is not None and not _MISTAKEN_FUNCTION.match(function):
                marked.pop()
            frame = replace(frame, from_runtime=True)
        marked.append(frame)
    return tuple(marked)


def _without_deleted_symbols(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """In a library whose file had been deleted, a frame had only its offset, and nothing was inlined into it."""
    bare: list[Frame] = []
    for frame in frames:
        nameless = Frame("native", library=frame.library, offset=frame.offset, repeats=frame.repeats)
        if not frame.is_deleted:
            bare.append(frame)
        elif bare[-1:] != [nameless]:
            bare.append(nameless)
    return tuple(bare)


def _with_plumbing(frames: Sequence[Frame], *, has_methods: bool) -> tuple[Frame, ...]:
    """Java's plumbing counted as any other code. In a thread dump, a hidden class's frame lost its method."""

    def as_then(frame: Frame) -> Frame:
        function = frame.function or ""
        if not has_methods and _HIDDEN_CLASS.search(function):
            function = function.rpartition(".")[0]
        return replace(frame, function=function, from_runtime=False)

    return tuple(as_then(frame) if is_java_plumbing(frame) else frame for frame in frames)


def _counting(is_passed_over: Callable[[Frame], bool], frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """A proxy class counted as code of the package that it was made in, and JNA's own method as the caller of C."""
    return tuple(replace(frame, from_runtime=False) if is_passed_over(frame) else frame for frame in frames)


def _without_target_folders(outcome: Outcome) -> Outcome:
    """An exception lost its frames in any folder named `target`, except for the script's own."""
    script = outcome.script and outcome.script.path

    def was_kept(frame: Frame) -> bool:
        return frame.kind != "python" or frame.file == script or PurePath(frame.file or "").parent.name != "target"

    return replace(outcome, frames=tuple(filter(was_kept, outcome.frames)))


def _of_run(outcome: Outcome) -> str:
    stack = Stack(outcome)
    kind, places, details = identifying_parts(outcome, stack)
    if outcome.verdict is Verdict.OUT_OF_MEMORY:
        places = stack.entry()
    elif outcome.cause == "stack-overflow":
        places = stack.cycle(place_of)
    elif outcome.verdict is Verdict.CRASH and stack.own:
        depth = MAX_PLACES if outcome.signal in DELIBERATE_SIGNALS else 1
        places = [place_of(frame) for frame in stack.own[:depth]]
    return sign(outcome, kind, places, details)


def _of_log(outcome: Outcome) -> Iterator[str]:
    found, own = fingerprint(outcome), Stack(outcome).own
    statement = found.statement.text if found.statement else None
    is_located = bool(found.statement and found.statement.source_line)
    native = list(found.native)
    if own and not own[0].function and (offset := own[0].page_offset or own[0].offset) is not None:
        # A caller's address was taken as printed, which is mostly one byte after the call.
        for printed in (offset, offset + 1):
            yield sign_evidence(found.kind, [page_place(replace(own[0], page_offset=printed % PAGE_SIZE))], statement)
    elif found.kind == "stack-overflow":
        recursing = {place_of(frame) for frame in suspects(outcome.frames) if frame.repeats}
        native = sorted(recursing) or [place_of(frame) for frame in own[:1]]
    if is_located:
        yield sign_evidence(found.kind, [], statement)
    if native or (outcome.log_format and (statement or found.managed)):
        yield sign_evidence(found.kind, native or found.managed, statement)


def _of_allocation(outcome: Outcome) -> str:
    """A leak, or a stray write that the guard noticed only later, is signed by the code that allocated the block."""
    stacks = [_as_blamed_then(event.frames) for event in reversed(outcome.story)] or [outcome.frames]
    place = next((place_of(blamed) for stack in stacks if (blamed := culprit(stack))), None)
    cause = outcome.cause or ""
    if outcome.verdict is Verdict.LEAK:
        what = next((leak.what for leak in outcome.leaks if leak.meter == cause), "").partition(" `")[0]
        return format_signature("leak", place or cause, [place, cause, None if place else masked(what)])
    size = re.search(r"block of ([\d,]+) byte", outcome.message or "")
    return format_signature(cause, place, [place, size[1].replace(",", "") if size and not place else None])
