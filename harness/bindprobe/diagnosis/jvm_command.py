"""What a command that starts a JVM ran on, and which of its project's files a reproducer needs."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from bindprobe.cases.jvm_project import BUILD_FILES, is_build, is_build_output
from bindprobe.identity.runtimes import is_java_platform
from bindprobe.model.outcome import Outcome
from bindprobe.running.jvm import hotspot
from bindprobe.running.jvm.open_jars import UNREADABLE, artifacts_in, class_file_of, nested

_FRAMES_WITH_VERSIONS = 3


def starts_jvm(outcome: Outcome, opened: Collection[Path]) -> bool:
    """Whether a JVM failed or, if no other code is seen to have, whether one ran."""
    if outcome.jdk or any(frame.kind == "java" for frame in outcome.frames):
        return True
    return not outcome.frames and any(path.name == "libjvm.so" for path in opened)


def versions(outcome: Outcome, opened: Collection[Path]) -> dict[str, str]:
    """Of the JDK, and of the artifacts that hold the innermost Java frames."""
    jdk = outcome.jdk or hotspot.version_of(map(os.fspath, sorted(opened)))
    java = [frame for frame in outcome.frames if frame.kind == "java"]
    own = [frame for frame in java if not is_java_platform(frame)]
    classes = set(map(class_file_of, (*java[:1], *own[:_FRAMES_WITH_VERSIONS])))  # The first may be JNA's.
    found = {"JDK": jdk} if jdk else {}
    for path in sorted(each for each in opened if classes and each.suffix.lower() in (".jar", ".war")):
        with suppress(*UNREADABLE), zipfile.ZipFile(path) as outer:
            for name, jar in chain([(path, outer)], nested(outer)):
                if not classes.isdisjoint(jar.namelist()):
                    found |= _release_of(name, jar)
    return found


def _release_of(path: Path, jar: zipfile.ZipFile) -> dict[str, str]:
    """By the jar's name or else, as for one that several were merged into, by what Maven has noted in it."""
    if named := re.fullmatch(r"(.+?)-(\d.*)", path.stem):
        return {named[1]: named[2]}
    return {name: version for _, name, version in artifacts_in(jar)}


def as_sources(opened: Collection[Path], home: Path) -> Iterator[Path]:
    """For a build tool, the sources in the place of what was built from them. It opens no source that is up to date."""
    builds = {path.parent for path in opened if path.name in BUILD_FILES}
    if not builds:
        return
    sources = {path for build in builds for path in (build / "src").rglob("*") if path.is_file()}
    for path in sorted({*opened, *sources}):
        folders = [folder for folder in path.parents if folder != home and folder.is_relative_to(home)]
        if not any(is_build_output(each) or (each.name == ".gradle" and is_build(each.parent)) for each in folders):
            yield path
