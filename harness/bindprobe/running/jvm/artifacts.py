"""The Maven artifacts on a case's class path, and which of them a failure points to."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from bindprobe.environments import jdk, maven
from bindprobe.environments.maven import Artifact
from bindprobe.identity.runtimes import is_java_platform
from bindprobe.identity.symbols import base_name
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.outcome import Outcome
from bindprobe.running.jvm import java_case
from bindprobe.running.jvm.open_jars import artifacts_in, class_file_of
from bindprobe.running.jvm.scala.toolchain import toolchain_for
from bindprobe.running.languages import PackagesUsed

_NATIVE_LIBRARY = re.compile(r"(?:^|/)(?:lib)?([^/]+?)(?:[-.]\d[^/]*)?\.so(?:\.[\d.]+)?$")
_RUNTIME_GROUP = "org.scala-lang"


@dataclass(frozen=True, slots=True)
class Jar:
    path: str
    artifact: Artifact | None
    contents: frozenset[str]

    @property
    def native_libraries(self) -> set[str]:
        """Their bare names, which survive in those of the copies that a binding unpacks."""
        return {match[1] for name in self.contents if (match := _NATIVE_LIBRARY.search(name))}


def jars_of(environment: Environment) -> list[Jar]:
    jars = []
    for path in (jar for entry in maven.classpath(environment) for jar in maven.expanded(entry)):
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            jars.append(Jar(path, _in_repository(Path(path)) or _described(archive), frozenset(archive.namelist())))
    return jars


def named_as(path: Path, group: str, name: str, version: str) -> Artifact | None:
    """The artifact with its classifier, if the file has the name that Maven would give it."""
    match = re.fullmatch(rf"{re.escape(f'{name}-{version}')}(?:-(.+))?\.jar", path.name)
    return Artifact(group, name, match[1] or "", version) if match else None


def _in_repository(path: Path) -> Artifact | None:
    """Gradle keeps a jar in GROUP/NAME/VERSION/HASH. Maven keeps it in NAME/VERSION, beside a POM with its group."""
    if path.parts[-6:-5] == ("files-2.1",):
        return named_as(path, *path.parts[-5:-2])
    name, version = path.parent.parent.name, path.parent.name
    with suppress(OSError, ElementTree.ParseError, ValueError):
        project = ElementTree.parse(path.with_name(f"{name}-{version}.pom")).getroot()
        if group := project.findtext("{*}groupId") or project.findtext("{*}parent/{*}groupId"):
            return named_as(path, group.strip(), name, version)
    return None


def _described(archive: zipfile.ZipFile) -> Artifact | None:
    """A jar that has swallowed others describes them too, so its name must agree."""
    path = Path(archive.filename or "")
    return next(filter(None, (named_as(path, *each) for each in artifacts_in(archive))), None)


def used_by(case: Case, outcome: Outcome) -> PackagesUsed:
    jars = [jar for jar in jars_of(case.environment) if not jar.artifact or jar.artifact.group != _RUNTIME_GROUP]
    text = outcome.script.text if outcome.script else ""
    mentioned = [jar for jar in jars if _is_mentioned(jar, text)]
    named = {maven.parse(each).package for each in case.environment.maven}
    others = [jar for jar in jars if jar.artifact and (jar.native_libraries or jar.artifact.package in named)]
    on_stack = list(_on_stack(jars, outcome))
    suspects = _packages([*on_stack, *sorted([*mentioned, *others], key=lambda jar: not jar.native_libraries)])
    blamed = _packages(on_stack[:1]) if on_stack or len(suspects) > 1 else suspects

    versions = {"JDK": jdk.full_version(jdk.find(case.environment.jdk))}
    if outcome.script and java_case.is_scala(outcome.script):
        versions["Scala"] = ".".join(map(str, toolchain_for(case.environment).version))
    for artifact in (jar.artifact for jar in jars if jar.artifact and jar.artifact.package in suspects):
        versions.setdefault(artifact.package, artifact.version)
    return PackagesUsed(versions, next(iter(blamed), None), suspects)


def _on_stack(jars: list[Jar], outcome: Outcome) -> Iterator[Jar]:
    """The jar of the native culprit, and then those of the Java frames, innermost first."""
    classes = [
        class_file_of(frame)
        for frames in (outcome.frames, *(event.frames for event in outcome.story))
        for frame in frames
        if frame.kind == "java" and not is_java_platform(frame)
    ]
    callers = [jar for name in classes if (jar := next((each for each in jars if name in each.contents), None))]
    library = base_name(outcome.culprit.library or "") if outcome.culprit else ""
    for jar in (*callers, *jars):
        if any(re.search(rf"(?:^|lib|[\W_]){re.escape(name)}(?![a-z])", library) for name in jar.native_libraries):
            yield jar
    yield from callers


def _is_mentioned(jar: Jar, text: str) -> bool:
    packages = {name.rpartition("/")[0].replace("/", ".") for name in jar.contents if name.endswith(".class")}
    return any(f"{package}." in text for package in packages if package)


def _packages(jars: Iterable[Jar]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(jar.artifact.package for jar in jars if jar.artifact))
