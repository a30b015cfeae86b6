"""`leaks` in a JVM: starting target/java/LeakMain.java, and reading the files that it leaves."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

from bindprobe.checks.java_stacks import java_frames
from bindprobe.checks.preload import TARGET
from bindprobe.identity.runtimes import is_java_platform
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.messages import Launch
from bindprobe.model.outcome import Frame, Outcome, Script
from bindprobe.running.languages import language_of
from bindprobe.running.native_libraries import library_named
from bindprobe.sizes import in_bytes

UNITS = {
    "native-heap": "bytes",
    "mappings": "bytes",
    "global-references": "references",
    "descriptors": "descriptors",
    "threads": "threads",
}
"""Of the meters whose growth can be traced to a line."""

_FOLDER = "tmp/bindprobe-leaks"
"""In the scratch folder, where a contained run may write. The driver makes it."""
_MOST_BYTES = 2**30
_MAX_SITES = 8
_LEAST_SHARE = 0.02
_FEW_THINGS = 0.25
"""A call. Fewer that a collection frees may be a library's own housekeeping."""
# By the Kind of native/meter/meter.h: the meter, and what the things are called.
_KINDS = {
    1: ("native-heap", "blocks"),
    3: ("descriptors", ""),
    4: ("threads", "threads"),
    5: ("mappings", "mappings"),
    6: ("global-references", "JNI global references"),
    7: ("global-references", "JNI weak global references"),
}


class _Record(NamedTuple):
    """A line of the file that native/meter/driver.c writes."""

    kind: int
    size: int
    stack: int
    java_stack: int
    measured_stack: int
    target: str
    """What a descriptor is open on."""


@dataclass(frozen=True, slots=True)
class _Saved:
    counts: Counter[_Record]
    places: dict[int, list[tuple[str, int]]]
    java_frames: dict[int, tuple[Frame, ...]]


def prepare(launch: Launch, scratch: Path, function: str, seconds: float, *, is_idle: bool) -> None:
    assert launch.script
    if "-Dbindprobe.serves=true" in launch.command:
        raise CannotCheck("Each measurement of leaks needs a fresh JVM.")
    folder = scratch / _FOLDER
    shutil.rmtree(folder, ignore_errors=True)
    most_bytes = min(_MOST_BYTES, launch.limits.memory // 4) if launch.limits.memory else _MOST_BYTES
    arguments = [str(folder), str(seconds), str(most_bytes), function, "idle" if is_idle else "busy"]
    language_of(launch.script.path).start_through(launch, scratch, TARGET / "java/LeakMain.java", arguments)
    # By default a full collection leaves some garbage in place, which would read as growth.
    launch.command[1:1] = [f"-agentpath:{library_named('meter')}={folder}", "-XX:MarkSweepDeadRatio=0"]


def records(outcome: Outcome, function: str, scratch: Path) -> list[tuple[str, Any]]:
    """What the driver found, in the words of Python's hook, target/calling.py. Each is read only once."""
    folder = scratch / _FOLDER
    try:
        if (folder / "no-meter").exists():
            return [("no-meter", None)]
        if (folder / "bad-function").exists():
            return [("bad-function", f"has no method `{function}` without parameters that is static, or an object's")]
        if outcome.script and (folder / "measured").exists():
            return [("measured", _result(folder, outcome.script, scratch))]
        return []
    finally:
        for name in ("no-meter", "bad-function", "measured", "kept", "uncollected"):
            (folder / name).unlink(missing_ok=True)


def _result(folder: Path, script: Script, scratch: Path) -> dict[str, Any]:
    result = json.loads((folder / "measured").read_bytes())
    result |= {"was_disturbed": False, "sites": [], "collected": []}
    if calls := result["window_calls"]:
        kept, before = _read(folder / "kept"), _read(folder / "uncollected")
        freed = _Saved(before.counts - kept.counts, before.places, before.java_frames)
        result["sites"] = _sites(kept, calls, script, scratch)
        result["collected"] = [
            site for site in _sites(freed, calls, script, scratch) if site["per_call"] >= _FEW_THINGS
        ]
    return result  # type: ignore[no-any-return]


def _read(path: Path) -> _Saved:
    saved = _Saved(Counter(), defaultdict(list), defaultdict(tuple))
    for line in os.fsdecode(path.read_bytes()).split("\0")[:-1]:
        match line.split("\t"):
            case ["record", weight, kind, size, stack, java, measured, *target]:
                numbers = int(kind), int(size), int(stack), int(java), int(measured)
                saved.counts[_Record(*numbers, re.sub(r":\[\d+\]$", "s", "\t".join(target)))] += int(weight)
            case ["native", stack]:
                saved.places[int(stack)] = []
            case ["place", stack, offset, *words]:
                library = Path("\t".join(words))
                kept = path.with_name(library.name)  # by driver.c, if the library was deleted once it was loaded
                saved.places[int(stack)].append((os.path.realpath(kept if kept.exists() else library), int(offset)))
            case ["java", stack, *text]:
                saved.java_frames[int(stack)] = java_frames(os.fsencode("\t".join(text)))
    return saved


def _sites(saved: _Saved, calls: int, script: Script, scratch: Path) -> list[dict[str, Any]]:
    """The fields of each Leak, with `places` and `java_frames` for its frames. Each meter's largest come first."""
    stacks: dict[tuple[int, int], tuple[Frame, ...]] = {}
    groups: dict[tuple[int, int, tuple[Frame, ...]], Counter[_Record]] = defaultdict(Counter)
    for record, count in saved.counts.items():
        ids = record.java_stack, record.measured_stack
        if ids not in stacks:
            stacks[ids] = _java_stack(saved.java_frames[ids[0]], saved.java_frames[ids[1]], script, scratch)
        groups[record.kind, record.stack, stacks[ids]][record] = count
    sites = []
    for (kind, stack, frames), counts in groups.items():
        meter, size = _KINDS[kind][0], sum(record.size * count for record, count in counts.items())
        sites.append(
            {
                "meter": meter,
                "what": _what(_KINDS[kind][1], counts),
                "per_call": counts.total() / calls,
                "bytes_per_call": size / calls if UNITS[meter] == "bytes" else None,
                "line": next((frame.line for frame in frames if frame.file == script.path), None),
                "places": saved.places[stack],
                "java_frames": frames,
            }
        )
    return [site for meter in UNITS for site in _largest([site for site in sites if site["meter"] == meter])]


def _java_stack(own: Sequence[Frame], measured: Sequence[Frame], script: Script, scratch: Path) -> tuple[Frame, ...]:
    """Where a library's thread did the work, the frames of the measured thread follow, and give the line."""
    language, case = language_of(script.path), Case(Path(script.path))
    frames = language.locate(own, case, script, scratch)
    if any(frame.file == script.path for frame in frames):
        return frames
    waiting = language.locate(measured, case, script, scratch)
    if not any(frame.file == script.path for frame in waiting):
        return frames
    return (*_without_platform(frames[::-1])[::-1], *_without_platform(waiting))


def _without_platform(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    return tuple(dropwhile(is_java_platform, frames))


def _what(things: str, counts: Counter[_Record]) -> str:
    if not things:
        return counts.most_common(1)[0][0].target
    least, most = min(record.size for record in counts), max(record.size for record in counts)
    if not most:
        return things
    return f"{things} of {least:,} to {in_bytes(most)}" if most > least else f"{things} of {in_bytes(most)}"


def _largest(sites: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Of one meter's sites. The smallest are summed up."""

    def amount(site: dict[str, Any]) -> float:
        return float(site["bytes_per_call"] or site["per_call"])

    ranked, least = sorted(sites, key=amount, reverse=True), _LEAST_SHARE * sum(map(amount, sites))
    listed = ranked[:1] + [site for site in ranked[1:_MAX_SITES] if amount(site) >= least]
    rest = ranked[len(listed) :]
    # A library's native thread has no line. But the handle of what it made is usually left too, and that has one.
    if not any(site["line"] for site in listed) and (handle := next((site for site in rest if site["line"]), None)):
        listed.append(handle)
        rest.remove(handle)
    yield from listed
    if rest and sum(map(amount, rest)) >= least:
        totals = {key: rest[0][key] and sum(site[key] for site in rest) for key in ("per_call", "bytes_per_call")}
        what = f"more from {len(rest):,} other places"
        yield rest[0] | totals | {"what": what, "line": None, "places": [], "java_frames": ()}
