"""Recognising, in a log or a run, a bug that a reproducer describes."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from bindprobe.identity.blame import suspects
from bindprobe.identity.dialects import plain_type, standard_failure
from bindprobe.identity.fingerprint import Fingerprint, fingerprint
from bindprobe.identity.legacy import signatures_of
from bindprobe.identity.mentions import Names, names_of, words_in
from bindprobe.identity.runtimes import is_java_platform, is_java_plumbing, is_runtime
from bindprobe.identity.signature import masked, page_place
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Frame, KnownBug, Outcome, Verdict
from bindprobe.reproducers import discovery, manifest
from bindprobe.reproducers.manifest import Expect, Reproducer
from bindprobe.shortening import listed

log = logging.getLogger(__name__)

_NEAR_TOP = 3
_NAMES_SHOWN = 4


class _Fit(IntEnum):
    """What a crash shares with a known bug, weakest first."""

    CONTRADICTED = -1
    """Its signal, exception, words or stack show it to be another bug."""
    NOTHING = 0
    COMMON_WORDS = 1
    CHECK_ALONE = 2
    WORDS_OR_CALLERS = 3
    CULPRIT = 4
    SIGNATURE = 5


@dataclass(frozen=True, slots=True)
class _Known:
    bug: KnownBug
    fields: Mapping[str, Any]


class _Evidence:
    """What is compared with every known bug, worked out once."""

    def __init__(self, outcome: Outcome) -> None:
        self.own = suspects(outcome.frames)
        self.managed = [frame for frame in outcome.frames if frame.kind != "native"]
        self.own_managed = [frame for frame in self.managed if not (is_java_platform(frame) or is_java_plumbing(frame))]
        self.failure = standard_failure(outcome.exception, outcome.message)
        self.words = masked(outcome.message)


class KnownCrashes:
    """The crashes that reproducers expect: those in `folders`, in reproducers/ and corpus/, and bindprobe's own."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        self._known: list[_Known] = []
        self._reproducers: dict[str, Reproducer] = {}
        found = discovery.find(folders) if folders else {}
        for root in (*discovery.DEFAULT_ROOTS, discovery.shipped()):
            try:
                found |= discovery.find([root]) if root.is_dir() else {}
            except UsageError as error:
                log.debug("No known bugs from %s: %s", root, error)
        for folder, name in {folder.resolve(): name for folder, name in found.items()}.items():
            try:
                self._reproducers[name] = manifest.load(folder)
                self._known += _crashes_of(self._reproducers[name], name)
            except UsageError as error:
                log.warning("Not matching logs against %s", error)
        self._has_signatures = any("signature" in known.fields for known in self._known)

    @cached_property
    def _names(self) -> dict[str, Names]:
        return names_of(self._reproducers)

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        return frozenset(word for names in self._names.values() for word in names.all)

    def mentioned_in(self, text: str) -> dict[str, Names]:
        """For each reproducer, the names that this text shares with it."""
        words = words_in(text) & self._vocabulary
        return {
            name: names & words
            for name, names in self._names.items()
            if not (words.isdisjoint(names.subject) and words.isdisjoint(names.used))
        }

    def resembled(self, mentioned: Mapping[str, Names]) -> tuple[KnownBug, str] | None:
        """The bug that a text without a crash may be about, and the names that suggest it."""
        bugs = [
            _bug(self._reproducers[name], name, expect)
            for name, shared in mentioned.items()
            for expect in self._reproducers[name].expectations
            if shared.is_telling and expect.fields["verdict"] != Verdict.OK
        ]
        if not bugs:
            return None
        bug = max(bugs, key=lambda each: len(mentioned[each.name].all))
        return bug, listed(mentioned[bug.name].all, _NAMES_SHOWN)

    def recognise(
        self, outcome: Outcome, found: Fingerprint | None = None, mentioned: Mapping[str, Names] | None = None
    ) -> Outcome:
        """The outcome with its `known_bug` or `possible_bug`, if it has one.

        `found` is its fingerprint, if that is at hand. `mentioned` is what `mentioned_in` gave for its log.
        """
        found = found or fingerprint(outcome)
        # A signature that was made without a stack says too little to name a bug.
        signatures = signatures_of(outcome) if self._has_signatures and "signature" not in outcome.unseen else set()
        evidence, fitting = _Evidence(outcome), []
        callers: dict[KnownBug, bool | None] = {}
        suggested: list[tuple[_Fit, Names, _Known]] = []
        for known in self._known:
            fit = _fit(known.fields, outcome, evidence, found, signatures)
            if mentioned and (shared := mentioned.get(known.bug.name)) and _is_suggested(fit, shared, found):
                suggested.append((fit, shared, known))
            if fit > _Fit.NOTHING:
                agrees = _callers_agree(known.fields, outcome, found, signatures)
                fitting.append((min(fit, _Fit.CHECK_ALONE) if agrees is False else fit, known.bug))
                callers[known.bug] = callers.get(known.bug) or agrees
        if suggested and all(fit <= _Fit.COMMON_WORDS for fit, _ in fitting):
            fit, shared, known = max(suggested, key=lambda each: (each[0], len(each[1].all)))
            return replace(outcome, possible_bug=known.bug, notes=(*outcome.notes, _doubt(outcome, fit, shared, known)))
        if not fitting:
            return outcome
        strength, bug = max(fitting, key=lambda pair: (pair[0], bool(pair[1].fixed_in), bool(pair[1].url)))
        if strength is _Fit.CHECK_ALONE:
            note = f"It fails a check as {bug.name} ({bug.title}) does, but its stack is not the one recorded there."
            return outcome.with_notes(note)
        if strength is _Fit.COMMON_WORDS:
            note = f"Its last words are those of {bug.name} ({bug.title}), but other bugs end in them too."
            return outcome.with_notes(note)
        others = sorted({other.name for level, other in fitting if level == strength} - {bug.name})
        notes = [f"It fits {listed(others, 3)} as well."] if others else []
        if found.is_failed_check and not callers[bug]:
            notes.append(f"Its callers could not be compared with those of {bug.name}. Other bugs may fail this check.")
        return replace(outcome, known_bug=bug, notes=(*outcome.notes, *notes))


def _crashes_of(reproducer: Reproducer, name: str) -> Iterator[_Known]:
    for expect in reproducer.expectations:
        if expect.fields["verdict"] == Verdict.CRASH:
            yield _Known(_bug(reproducer, name, expect), expect.fields)


def _bug(reproducer: Reproducer, name: str, bad: Expect) -> KnownBug:
    return KnownBug(name, reproducer.title, reproducer.source, _fixed_in(reproducer, bad))


def _is_suggested(fit: _Fit, shared: Names, found: Fingerprint) -> bool:
    if fit is _Fit.COMMON_WORDS:
        return bool(shared.subject) or len(shared.all) > 2
    is_elsewhere = (found.native or found.managed) and not shared.packages
    return fit is _Fit.NOTHING and shared.is_telling and not is_elsewhere


def _doubt(outcome: Outcome, fit: _Fit, shared: Names, known: _Known) -> str:
    """Why a bug is possible, and why it is not sure."""
    like = f"the text names {listed(shared.all, _NAMES_SHOWN)}, as that reproducer does"
    stack = "its stack is not one recorded there" if suspects(outcome.frames) else "the log has no native stack"
    if fit is _Fit.NOTHING:
        return f"It may be {known.bug.name}: {like}. That is not sure: only these names are shared, and {stack}."
    failure = standard_failure(outcome.exception, outcome.message)
    words = f"both end in C++'s error for {failure}" if failure else "both have the same last words"
    return f"It may be {known.bug.name}: {words}, and {like}. That is not sure: other bugs end so too, and {stack}."


def _fixed_in(reproducer: Reproducer, bad: Expect) -> str | None:
    for good in reproducer.expectations:
        before = (*bad.recipe.requirements, *bad.recipe.maven)
        changed = [pin for pin in (*good.recipe.requirements, *good.recipe.maven) if pin not in before]
        if good.fields["verdict"] == Verdict.OK and changed:
            return changed[0]
    return None


def _fit(
    fields: Mapping[str, Any], outcome: Outcome, evidence: _Evidence, found: Fingerprint, signatures: set[str]
) -> _Fit:
    if fields.get("signature") in signatures:
        return _Fit.SIGNATURE
    if outcome.signal and fields.get("signal", outcome.signal) != outcome.signal:
        return _Fit.CONTRADICTED
    if outcome.exception and plain_type(fields.get("exception", "")) != plain_type(outcome.exception):
        return _Fit.CONTRADICTED

    tables = [each for each in fields.get("frames", ()) if isinstance(each, dict)]
    if found.native and found.native[0] in map(_nameless_place, tables[:1]):
        return _Fit.CULPRIT
    if "culprit" in fields and found.native:
        own = evidence.own
        named = next((frame for frame in own[:_NEAR_TOP] if frame.function), own[0])
        is_culprit = any(_is(fields["culprit"], frame) for frame in (named, own[0], outcome.culprit or own[0]))
        if is_culprit or _nameless_place(fields["culprit"]) == found.native[0]:
            return _Fit.CULPRIT
        if named.function or any(map(_nameless_place, tables[:1])):
            return _Fit.CONTRADICTED
    managed = evidence.managed
    if managed and not found.native and _implements(fields.get("culprit"), managed[0]):
        return _Fit.WORDS_OR_CALLERS
    wanted = [each for each in tables if each.get("kind", "native") != "native"]
    if wanted and managed:
        stacks = managed, evidence.own_managed
        is_start = any(len(stack) >= len(wanted) and all(map(_is, wanted, stack)) for stack in stacks)
        return _Fit.WORDS_OR_CALLERS if is_start else _Fit.CONTRADICTED
    if evidence.failure and (expected := standard_failure(fields.get("exception"), fields.get("message"))):
        return _Fit.COMMON_WORDS if evidence.failure == expected else _Fit.CONTRADICTED
    words = masked(fields["message"]) if isinstance(fields.get("message"), str) else ""
    if not words or words not in evidence.words:
        return _Fit.CONTRADICTED if words and outcome.exception and outcome.message else _Fit.NOTHING
    return _Fit.WORDS_OR_CALLERS if found.statement else _Fit.COMMON_WORDS


def _callers_agree(
    fields: Mapping[str, Any], outcome: Outcome, found: Fingerprint, signatures: set[str]
) -> bool | None:
    """Whether a failed check was reached as the known bug reaches it. None if either side does not say."""
    if not (found.is_failed_check and found.innermost[1:] and all(frame.function for frame in found.innermost)):
        return None
    # A signature that names the check's function, and not its file, was made from the stack.
    stored = str(fields.get("signature", ""))
    if signatures and stored and stored.rpartition(":")[0] != (found.signature or "").rpartition(":")[0]:
        return stored in signatures
    tables = [{"function": each} if isinstance(each, str) else each for each in fields.get("frames", ())]
    names = [
        each.get("function") for each in tables if isinstance(each, dict) and each.get("kind", "native") == "native"
    ]
    wanted = [name for name in names if isinstance(name, str) and not is_runtime(Frame("native", name))]
    if not all(any(_is(name, frame) for frame in outcome.frames) for name in wanted):
        return False
    return any(not _is(name, found.innermost[0]) for name in wanted) or None


def _is(wanted: str | Mapping[str, Any], frame: Frame) -> bool:
    """A log may lack a frame's library or file, but not what identifies it."""
    if isinstance(wanted, str) or "function" in wanted:
        name = wanted if isinstance(wanted, str) else wanted["function"]
        return name in (frame.function, (frame.function or "").partition("<")[0])
    return wanted.get("library") == frame.library and wanted.get("offset") == frame.offset


def _implements(culprit: object, method: Frame) -> bool:
    """Whether JNI binds a Java method to this function. An hs_err file often lacks the function's own frame."""
    symbol = "Java_" + (method.function or "").replace("_", "_1").replace("$", "_00024").replace(".", "_")
    return isinstance(culprit, str) and (culprit == symbol or culprit.startswith(f"{symbol}__"))


def _nameless_place(wanted: str | Mapping[str, Any]) -> str | None:
    if isinstance(wanted, str) or not isinstance(offset := wanted.get("offset"), int):
        return None
    return page_place(Frame("native", library=str(wanted.get("library")), offset=offset))
