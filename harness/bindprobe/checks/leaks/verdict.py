"""From the figures of a measurement of leaks to an Outcome."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from bindprobe.checks.leaks import jvm
from bindprobe.checks.recorded_stacks import python_frame, recorded, trimmed
from bindprobe.identity.blame import culprit
from bindprobe.identity.runtimes import is_java_platform
from bindprobe.identity.signature import format_signature, masked, place_of
from bindprobe.model.outcome import Frame, Growth, Leak, Outcome, Verdict
from bindprobe.shortening import first_lines

_HEAP_METERS = ("native-heap", "python-heap")
_PROCESS_METERS = ("mappings", "resident-memory")
_SEVERITY_RANK = {
    "reference-loss": 0,
    "descriptors": 1,
    "threads": 1,
    "global-references": 1,
    "java-heap": 3,
    "reference-gain": 4,
}
_MAX_IN_MESSAGE = 4
_LEAST_SHARE = 0.02
_FEW_BYTES = 64


def judged(outcome: Outcome, result: dict[str, Any]) -> Outcome:
    growth = [Growth(**each | {"samples": tuple(map(tuple, each["samples"]))}) for each in result["growth"]]
    growth = [
        replace(each, per_call=_rounded(each.per_call)) for each in growth if each.state != "flat" or not each.subject
    ]
    notes = (
        *outcome.notes,
        *_notes(growth, result["was_disturbed"]),
        *_collected(result.get("collected", ()), outcome),
    )
    outcome = replace(outcome, calls=result["calls"], growth=tuple(growth), notes=notes)
    if lasting := _causes([each for each in growth if each.state == "lasting"], result):
        return _leaking(outcome, lasting, result["sites"])
    if result["is_decided"] or outcome.verdict is not Verdict.OK:
        return outcome
    growing = _causes([each for each in growth if each.state == "undecided" and each.per_call > 0], result)
    doubt = (
        f"Still growing: {_in_one_sentence([*map(rate_of, growing)])}. That may be a cache that is filling."
        if growing
        else "That is too few."
    )
    seconds = result["wall_seconds"]
    message = f"Undecided when time ran out, after {result['calls']:,} calls in {seconds:.1f} s. {doubt}"
    if seconds > 1.5 * result["seconds"]:
        message += f" The machine was busy: {seconds - result['seconds']:.1f} s of that went in waiting for a CPU."
    return replace(outcome, verdict=Verdict.UNCHECKED, message=f"{message} Raise --timeout, or do less in each call.")


def _causes(lasting: Sequence[Growth], result: dict[str, Any]) -> list[Growth]:
    """The meters that grow, without those whose growth is a side effect of another's. The most serious comes first.

    For example, leaked blocks make resident memory grow too, and that is not a second leak.
    """
    has_stack = {site["meter"] for site in result["sites"] if site["places"]}
    names = {each.meter for each in lasting}
    heap = sum(each.per_call for each in lasting if each.meter in _HEAP_METERS)

    def is_side_effect(each: Growth) -> bool:
        if each.meter in _PROCESS_METERS and "heap_with_gaps" in result:  # A JVM's mappings are counted one by one.
            is_gaps = heap > 0 and each.meter not in has_stack and each.per_call < 1.5 * result["heap_with_gaps"]
            other_users_of_memory = names & ({"threads", "mappings"} - {each.meter})
            return is_gaps or each.per_call < 2 * heap or bool(other_users_of_memory)
        if each.meter == "reference-gain":  # Leaked objects hold references.
            return "python-blocks" in names
        return each.meter == "python-blocks"

    def rank(growth: Growth) -> int:
        # Leaked blocks pin the gaps between them, and own memory in private pools. So the process's totals come after
        # the heap, unless the mappings were seen to be made.
        if growth.meter in _PROCESS_METERS and growth.meter not in has_stack:
            return 3
        return _SEVERITY_RANK.get(growth.meter, 2)

    causes = [each for each in lasting if not is_side_effect(each)] or list(lasting)
    return sorted(causes, key=lambda each: (rank(each), -each.per_call))


def _leaking(outcome: Outcome, causes: Sequence[Growth], sites: Sequence[dict[str, Any]]) -> Outcome:
    total = sum(each.per_call for each in causes if each.unit == "bytes")
    leaks = _merged(
        leak_at(site, outcome)
        for cause in causes
        for site in sites
        if site["meter"] == cause.meter
        and cause.subject in (None, site["what"])
        and (cause is causes[0] or cause.meter not in _HEAP_METERS or site["bytes_per_call"] >= _LEAST_SHARE * total)
    )
    worst = next((leak for leak in leaks if leak.meter == causes[0].meter), Leak(causes[0].meter, "", 0))
    in_java = [
        leak for leak in leaks if leak.meter == worst.meter and any(frame.kind == "java" for frame in leak.frames)
    ]
    line = worst.line or next((leak.line for leak in in_java if leak.line), None)
    blamed = culprit(worst.frames)
    named = blamed or _library_method(worst)
    place = place_of(named) if named else None
    # Sizes, paths and the names of variables differ between reports of one bug.
    identity = [place, worst.meter, None if place else masked(worst.what.partition(" `")[0])]
    what = f" ({worst.what})" if worst.what and worst.meter in (*_HEAP_METERS, "descriptors", "mappings") else ""
    effects = [rate_of(causes[0]) + what, *map(rate_of, causes[1:])]
    notes = outcome.notes
    if outcome.verdict is Verdict.HANG:  # It may only have been slow to clean up after so many calls.
        notes += ("Afterwards, the time ran out before the process had ended.",)
    elif outcome.verdict is not Verdict.OK:
        notes += (f"Afterwards, the process ended with the verdict {outcome.verdict}.",)
    return replace(
        outcome,
        verdict=Verdict.LEAK,
        cause=worst.meter,
        signal=None,
        exception=None,
        message=f"Each call {_in_one_sentence(effects)}.",
        bytes_per_call=_rounded(total),
        line=line,
        allocated_line=line,
        frames=worst.frames,
        threads=(),
        culprit=blamed,
        signature=format_signature("leak", place or worst.meter, identity),
        leaks=tuple(leaks),
        notes=notes,
    )


def _merged(leaks: Iterable[Leak]) -> list[Leak]:
    """Stacks that differ only in frames that are not shown are one place to the reader."""
    found: dict[Leak, Leak] = {}
    for leak in leaks:
        place = replace(leak, per_call=0, bytes_per_call=None)
        if earlier := found.get(place):
            size = earlier.bytes_per_call and _rounded(earlier.bytes_per_call + (leak.bytes_per_call or 0))
            found[place] = replace(earlier, per_call=_rounded(earlier.per_call + leak.per_call), bytes_per_call=size)
        else:
            found[place] = leak
    meters = [leak.meter for leak in found]

    def rank(leak: Leak) -> tuple[int, bool, float]:
        """Only sizes are ranked anew. The order of references depends on more than their number."""
        return meters.index(leak.meter), leak.what.endswith(" other places"), -(leak.bytes_per_call or 0)

    return sorted(found.values(), key=rank)


def _library_method(leak: Leak) -> Frame | None:
    """The innermost Java frame that is neither the platform's nor the case's, for memory that the JVM handed out."""
    java = [frame for frame in leak.frames if frame.kind == "java" and not is_java_platform(frame)]
    return next((frame for frame in java if not os.path.isabs(frame.file or "")), None)


def leak_at(site: dict[str, Any], outcome: Outcome) -> Leak:
    from bindprobe.running.linux.native_stacks import frames_at  # which loads only on Linux

    native = [frame for path, offset in site["places"] for frame in (frames_at(path, offset) if path else ())]
    stack = trimmed(recorded(native, len(site["places"])))
    script, line = outcome.script, site["line"]
    own = [python_frame(script.path, line, script)] if script and line else []
    if "java_frames" in site:
        stack, own = trimmed(native), site["java_frames"]
    size = site["bytes_per_call"] and _rounded(site["bytes_per_call"])
    return Leak(site["meter"], site["what"], _rounded(site["per_call"]), size, site["line"], (*stack, *own))


def rate_of(growth: Growth) -> str:
    """What one call does, such as `leaks 320 bytes of native heap`."""
    amount = f"{growth.per_call:,.0f}" if growth.per_call >= 10 else f"{growth.per_call:.2g}"
    unit = growth.unit.removesuffix("s") if amount == "1" else growth.unit
    if growth.subject:
        return f"{'drops' if growth.meter == 'reference-loss' else 'adds'} {amount} {unit} to {growth.subject}"
    of = {
        "native-heap": "native heap",
        "python-heap": "Python's heap",
        "python-blocks": "Python's heap",
        "java-heap": "Java's heap",
    }
    if growth.meter == "global-references":
        return f"keeps {amount} JNI global {unit}"
    resource = "" if growth.meter == growth.unit else f" of {of.get(growth.meter, growth.meter.replace('-', ' '))}"
    return f"keeps {amount} {unit}{resource}"


def _in_one_sentence(effects: Sequence[str]) -> str:
    return "; ".join(first_lines(effects, _MAX_IN_MESSAGE, "meter"))


def _notes(growth: Sequence[Growth], was_disturbed: bool) -> Iterator[str]:
    if not any(each.state == "lasting" and each.meter == "python-blocks" for each in growth):
        for each in growth:
            if each.state == "harmless":
                yield f"Each call {rate_of(each)}. That object is never freed, so this costs nothing."
    if was_disturbed:
        yield "Reference counts were not checked in full: the function fails while its objects have other holders."


def _collected(sites: Sequence[dict[str, Any]], outcome: Outcome) -> Iterator[str]:
    """One note for each meter of which calls leave something that only a garbage collection frees."""
    for meter, unit in jvm.UNITS.items():
        if own := [site for site in sites if site["meter"] == meter]:
            amount = sum(site["bytes_per_call"] if unit == "bytes" else site["per_call"] for site in own)
            if unit == "bytes" and amount < _FEW_BYTES:
                continue
            most = leak_at(own[0], outcome)
            method = _library_method(most)
            places = [f"`{method.function}`" if method else "", f"line {most.line}" if most.line else ""]
            origin = f", from {' at '.join(filter(None, places))}," if any(places) else ""
            yield (
                f"Each call {rate_of(Growth(meter, None, unit, 'collected', amount, ()))}{origin} until a garbage "
                "collection. That is no leak, but it piles up while Java's heap has room: close it if you can."
            )


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
