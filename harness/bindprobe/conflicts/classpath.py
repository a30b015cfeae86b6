"""Examining a class path. A JNI loader extracts the first resource of each name, and compares no versions."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path

from bindprobe.conflicts import jars
from bindprobe.conflicts.findings import DoctorFindings, conflict, counted, is_renamed, listing, unchecked
from bindprobe.conflicts.jars import Jar, JarResource, NestedJars
from bindprobe.conflicts.platforms import is_for_this_machine
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.identity.symbols import base_name, function_name, library_stem
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Hint, Outcome

_BUILD_NUMBER = re.compile(r"(?i)(\d\.\d+)(?:[-.](?:\d+|snapshot|final|release|(?:rc|m|beta|alpha)\d*)\b)+")


def examine_classpath(classpath: str) -> DoctorFindings:
    entries = jars.entries(classpath)
    present = [entry for entry in entries if entry.exists()]
    if not present:
        raise UsageError(f"Nothing on the class path {classpath!r} exists.")
    with TemporaryFolder() as folder:
        findings = _examine(present, NestedJars(folder))
    if absent := [str(entry) for entry in entries if entry not in present]:
        findings.notes.append(f"On the class path, but not there: {listing(absent)}.")
    return findings


def _examine(entries: Sequence[Path], nested: NestedJars) -> DoctorFindings:
    findings = DoctorFindings()
    copies: dict[tuple[str, str], list[JarResource]] = defaultdict(list)
    waiting, read = [Jar(entry, entry) for entry in entries], []
    while waiting:
        jar = waiting.pop(0)
        try:
            for resource in [resource for resource in jars.resources(jar) if resource.digest]:
                copies[_identity(resource.name)].append(resource)
            waiting[:0] = nested.inside(jar)
            read.append(jar.entry)
        except jars.UNREADABLE as error:
            findings.outcomes.append(unchecked(str(jar.entry), error))
    libraries = counted(sum(map(len, copies.values())), "native library", "native libraries")
    inner = len(set(read) - set(entries))
    inside = f", and {counted(inner, 'jar', 'jars')} inside them" if inner else ""
    places = counted(len(read) - inner, "entry", "entries")
    findings.notes.append(f"Examined {libraries} in {places} of the class path{inside}.")

    groups = list(copies.values())
    winners = [resource for group in groups for resource in group if resource.entry == group[0].entry]
    findings.outcomes += [*_duplicates(groups), *_mismatches(winners)]
    return findings


def _identity(name: str) -> tuple[str, str]:
    """What two copies of one library share. Each folder is a platform, and a version in the name does not count."""
    file = base_name(name)
    suffix = re.search(r"\.(so|dylib|jnilib|dll)\b|$", file.lower())
    return posixpath.dirname(name), file if is_renamed(file) else f"{_stem(file)}{suffix[0] if suffix else ''}"


def _stem(name: str) -> str:
    return library_stem(_BUILD_NUMBER.sub(r"\1", name))


def _duplicates(groups: Sequence[list[JarResource]]) -> Iterator[Outcome]:
    """One for each set of jars that disagree, however many libraries and platforms they hold."""
    disputes: dict[tuple[Path, ...], list[list[JarResource]]] = defaultdict(list)
    for group in groups:
        winning = {resource.digest for resource in group if resource.entry == group[0].entry}
        if any(resource.digest not in winning for resource in group):
            disputes[tuple(dict.fromkeys(resource.entry for resource in group))].append(group)
    for (winner, *losers), disputed in disputes.items():
        ours_first = sorted(disputed, key=lambda group: not is_for_this_machine(group[0].name))
        names = [group[0].name for group in ours_first]
        message = f"{listing(names)} {'is' if len(names) == 1 else 'are'} on the class path in different builds."
        message += f" {winner} comes first and wins over {listing(list(map(str, losers)))}."
        if not is_for_this_machine(names[0]):
            message += " By their paths, only copies for other platforms differ."
        rivals = [resource for resource in disputed[0] if resource.release]
        oldest = min(rivals, key=_version, default=None)
        is_clear = len({_version(resource) for resource in rivals}) > 1
        advice = f"Take the stale one off the class path{f': probably {oldest.entry}' if oldest and is_clear else ''}."
        hint = Hint(f"{advice} The build tool's dependency tree shows what brings it in.", "Their SHA-256 sums differ.")
        providers = [resource.provider(resource.entry == winner) for group in ours_first for resource in group]
        yield conflict(
            "duplicate-library",
            disputed[0][0].name,
            message,
            providers,
            hint,
            [each.name for each in (winner, *losers)],
        )


def _version(resource: JarResource) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", resource.release[1]))) if resource.release else ()


def _mismatches(winners: Sequence[JarResource]) -> Iterator[Outcome]:
    """A JNI library (the shim) and the core library that it calls, from two jars that do not belong together."""
    reported: set[frozenset[Path]] = set()
    for shim, core in permutations([each for each in winners if is_for_this_machine(each.name)], 2):
        pair = frozenset({shim.entry, core.entry})
        if len(pair) == 2 and pair not in reported and (reason := _mismatch(shim, core, winners)):
            reported.add(pair)
            message = f"{shim.name} from {shim.entry} is loaded with {core.name} from {core.entry}, {reason}."
            stale = min(shim, core, key=_version) if shim.release and core.release else None
            advice = "Take both from one release" + (f"; the older is {stale.entry}." if stale else ".")
            hint = Hint(advice, "A shim built for one release misreads the objects of another.")
            providers = [shim.provider(True), core.provider(True)]
            yield conflict("mismatched-library", core.name, message, providers, hint, [library_stem(shim.name)])


def _mismatch(shim: JarResource, core: JarResource, winners: Sequence[JarResource]) -> str | None:
    is_needed = False
    if shim.elf and core.elf:
        if shim.elf.machine != core.elf.machine:
            return None
        is_needed = library_stem(core.name) in map(library_stem, shim.elf.needed)
    is_namesake = _stem(shim.name).startswith(tuple(_stem(core.name) + mark for mark in ("_", "-", "jni")))
    (family, version), (core_family, core_version) = shim.release or ("shim", ""), core.release or ("core", "")
    if (is_needed or is_namesake) and version and core_version and family == core_family and version != core_version:
        return f"but those are releases {version} and {core_version}"
    if not (is_needed and shim.elf and core.elf):
        return None
    # What the system's libraries define is unknown here, so only symbols that are named as the core's own count.
    families = {_family(symbol) for symbol in core.elf.exports} - {None}
    lacking = shim.elf.imports.difference(*(each.elf.exports for each in winners if each.elf))
    names = [function_name(symbol) or symbol for symbol in sorted(lacking) if _family(symbol) in families]
    return f"which lacks {listing(names)}" if names else None


def _family(symbol: str) -> str | None:
    """A C++ name's outermost namespace, or a C name's prefix, unless it is a runtime's."""
    if nested := re.match(r"_ZNK?(\d{1,3})", symbol):
        name = symbol[nested.end() : nested.end() + int(nested[1])]
    else:
        name = symbol.partition("_")[0] if "_" in symbol else ""
    is_runtime = name.startswith("_") or name in ("pthread", "posix", "sched", "clock", "omp", "GOMP")
    return name if name and not is_runtime else None
