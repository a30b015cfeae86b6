"""What a command that starts a JVM ran on, and which of its project's files a reproducer needs."""

from __future__ import annotations

import os
import re
import shlex
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from bindprobe.cases.jvm_project import BUILD_FILES, is_build, is_build_output
from bindprobe.identity.runtimes import is_java_platform, is_test_runner
from bindprobe.model.outcome import Hint, Outcome
from bindprobe.running.jvm import hotspot
from bindprobe.running.jvm.open_jars import UNREADABLE, artifacts_in, class_file_of, nested

_FRAMES_WITH_VERSIONS = 3
_RELEASE = r"(?P<name>[^/]+)/(?P<version>[^/]+)"
_JAR = r"(?P=name)-(?P=version)(?:-(?P<classifier>[^/]+))?\.jar"
_CACHE_LAYOUTS = (
    re.compile(rf".*/(?:\.m2/repository|maven2)/(?P<group>.+)/{_RELEASE}/{_JAR}"),  # Maven's, and Coursier's for sbt
    re.compile(rf".*/files-2\.1/(?P<group>[^/]+)/{_RELEASE}/[0-9a-f]+/{_JAR}"),  # Gradle's
)


def starts_jvm(outcome: Outcome, opened: Collection[Path]) -> bool:
    """Whether a JVM failed or, if no other code is seen to have, whether one ran."""
    if outcome.jdk or any(frame.kind == "java" for frame in outcome.frames):
        return True
    return not outcome.frames and any(path.name == "libjvm.so" for path in opened)


def versions(outcome: Outcome, opened: Collection[Path]) -> dict[str, str]:
    """Of the JDK, and of the artifacts that hold the innermost Java frames."""
    jdk = outcome.jdk or hotspot.version_of(map(os.fspath, sorted(opened)))
    found = {"JDK": jdk} if jdk else {}
    for path, jar in _innermost_jars(outcome, opened):
        found |= _release_of(path, jar)
    return found


def way_to_a_source_file(outcome: Outcome, opened: Collection[Path]) -> Hint:
    """The command that bisects and reduces the bug, with the artifacts that hold its innermost frames."""
    known = (_coordinates(path, jar) for path, jar in _innermost_jars(outcome, opened))
    artifacts = list(dict.fromkeys(filter(None, known))) or ["GROUP:ARTIFACT:VERSION"]
    options = shlex.join(word for each in artifacts for word in ("--maven", each))
    return Hint(
        "To find a release that fixes it, and a short reproducer, put the failing calls in the `main` of a Case.java, "
        f"and run `bindprobe diagnose Case.java {options} -o case`. Add `--classpath` for your own classes.",
        "A command chooses its own code and jars, so it is neither bisected nor reduced.",
    )


def _innermost_jars(outcome: Outcome, opened: Collection[Path]) -> Iterator[tuple[Path, zipfile.ZipFile]]:
    """Those that hold the innermost Java frames. Taking one closes the last."""
    java = [frame for frame in outcome.frames if frame.kind == "java"]
    own = [frame for frame in java if not (is_java_platform(frame) or is_test_runner(frame))]
    classes = set(map(class_file_of, (*java[:1], *own[:_FRAMES_WITH_VERSIONS])))  # The first may be JNA's.
    for path in sorted(each for each in opened if classes and each.suffix.lower() in (".jar", ".war")):
        with suppress(*UNREADABLE), zipfile.ZipFile(path) as outer:
            for name, jar in chain([(path, outer)], nested(outer)):
                if not classes.isdisjoint(jar.namelist()):
                    yield name, jar


def _coordinates(path: Path, jar: zipfile.ZipFile) -> str | None:
    """By its place in a build tool's cache or else, if it holds one artifact, by what Maven has noted in it."""
    for layout in _CACHE_LAYOUTS:
        if found := layout.fullmatch(path.as_posix()):
            parts = found["group"].replace("/", "."), found["name"], found["version"], found["classifier"]
            return ":".join(filter(None, parts))
    with suppress(*UNREADABLE):
        noted = list(artifacts_in(jar))
        if len(noted) == 1 and path.stem == "-".join(noted[0][1:]) and not is_build_output(path.parent):
            return ":".join(noted[0])
    return None


def _release_of(path: Path, jar: zipfile.ZipFile) -> dict[str, str]:
    """By the jar's name or else, as for one that several were merged into, by what Maven has noted in it."""
    if named := re.fullmatch(r"(.+?)-(\d.*)", path.stem):
        return {named[1]: named[2]}
    with suppress(*UNREADABLE):
        return {name: version for _, name, version in artifacts_in(jar)}
    return {}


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
