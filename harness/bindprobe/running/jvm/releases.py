"""The releases of a Maven artifact that a bisection can try, and the class path on which to try each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bindprobe.environments import maven
from bindprobe.environments.maven import Artifact
from bindprobe.environments.maven_versions import MavenVersion
from bindprobe.environments.releases import Release, parse_bounds, versions_within
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.running.jvm.artifacts import Jar, jars_of, named_as
from bindprobe.running.languages import PackageReleases

_LONGEST_VERSION = 200


class MavenReleases(PackageReleases):
    """Each classifier of the artifact that the case uses moves with it. So, if they can, do the artifacts of its group
    that the case names at the same version, since those are released together.
    """

    def __init__(self, case: Case, package: str, oldest: str | None, newest: str | None) -> None:
        self._given = case.environment
        group, name, classifier = _parts(package, self._given)
        self.package = f"{group}:{name}"
        bounds = parse_bounds(oldest, newest, _version)
        offered = maven.published_versions(group, name)
        self._named = [maven.parse(each) for each in self._given.maven]

        jars = [replace(jar, artifact=jar.artifact or self._by_name(jar, offered)) for jar in jars_of(self._given)]
        own = [each for each in (*(jar.artifact for jar in jars), *self._named) if each and self._is_own(each)]
        self._version = own[0].version if own else None
        classifiers = [each.classifier for each in own if each.version == self._version]
        classifiers += [classifier] if classifier or not own else []
        self._moved = [Artifact(group, name, each, "") for each in dict.fromkeys(classifiers)]
        self._classpath = self._without(
            {jar.path for jar in jars if jar.artifact and self._is_own(jar.artifact) and self._moves(jar.artifact)}
        )

        installed = MavenVersion(self._version) if self._version else None
        versions = self._within(bounds, sorted({*map(MavenVersion, offered), *filter(None, [installed])}), installed)
        self.releases = [Release(version) for version in versions]
        self.installed = next((each for each in self.releases if each.version == installed), None)
        self._refuse_if_hidden()

    def environments(self, release: Release) -> Iterator[Environment]:
        version = str(release.version)
        together, alone = (self._environment(version, with_siblings=each) for each in (True, False))
        yield from dict.fromkeys([together, alone])

    def _environment(self, version: str, *, with_siblings: bool) -> Environment:
        """What the case got only as a dependency is now named, which makes Maven prefer this version of it."""
        artifacts = [
            each._replace(version=version) if self._moves(each) and (with_siblings or self._is_own(each)) else each
            for each in self._named
        ]
        moved = [each._replace(version=version) for each in self._moved]
        artifacts = [each for each in moved if each not in artifacts] + artifacts
        return replace(self._given, maven=tuple(map(str, artifacts)), classpath=self._classpath)

    def _is_own(self, artifact: Artifact) -> bool:
        return artifact.package == self.package

    def _moves(self, artifact: Artifact) -> bool:
        return artifact.version == self._version and self.package.startswith(f"{artifact.group}:")

    def _by_name(self, jar: Jar, offered: Sequence[str]) -> Artifact | None:
        """For a jar that does not say what it is. In `zip-1.5-2.jar`, the `2` is more likely a part of the version."""
        group, name = self.package.split(":")
        readings = (named_as(Path(jar.path), group, name, each) for each in sorted(offered, key=len, reverse=True))
        return next(filter(None, readings), None)

    def _without(self, jars: set[str]) -> str | None:
        """The case's own class path, which comes before Maven's."""
        entries = maven.classpath(Environment(classpath=self._given.classpath))
        expanded = [jar for entry in entries for jar in maven.expanded(entry)]
        if jars.isdisjoint(expanded):
            return self._given.classpath
        return os.pathsep.join(entry for entry in expanded if entry not in jars) or None

    def _within(
        self,
        bounds: tuple[MavenVersion | None, MavenVersion | None],
        offered: list[MavenVersion],
        installed: MavenVersion | None,
    ) -> list[MavenVersion]:
        flavour = installed.flavour if installed else set()
        has_releases = not all(each.is_prerelease for each in offered)

        def is_ordinary(version: MavenVersion) -> bool:
            is_other_flavour = bool(flavour and version.flavour) and version.flavour != flavour
            return not (is_other_flavour or (version.is_prerelease and has_releases))

        return versions_within(bounds, self.package, offered, installed, is_ordinary)

    def _refuse_if_hidden(self) -> None:
        """Were its classes also in a jar that stays, every release would seem to behave as that copy does."""
        if not self._classpath:
            return
        version = str((self.installed or self.releases[-1]).version)
        with suppress(CannotCheck):
            jars = jars_of(Environment(maven=tuple(str(each._replace(version=version)) for each in self._moved)))
            own = {name for jar in jars if jar.artifact and self._is_own(jar.artifact) for name in jar.contents}
            classes = {name for name in own if name.endswith(".class") and not name.endswith("module-info.class")}
            for jar in jars_of(Environment(classpath=self._classpath)):
                if classes & jar.contents:
                    raise UsageError(
                        f"{jar.path} has its own copy of the classes of {self.package}, which would hide each release. "
                        "Leave that jar out, and name what it holds with --maven."
                    )


def _parts(package: str, environment: Environment) -> tuple[str, str, str]:
    """The group, the name and any classifier. A bare name will do for an artifact that the case names."""
    namesakes = {each.package for each in map(maven.parse, environment.maven) if each.name == package}
    full = namesakes.pop() if len(namesakes) == 1 else package
    if match := re.fullmatch(r"(\w[\w.-]*):(\w[\w.-]*)(?::([A-Za-z][\w.-]*))?", full, re.ASCII):
        return match[1], match[2], match[3] or ""
    raise UsageError(
        f"For a JVM case, --package takes GROUP:ARTIFACT or GROUP:ARTIFACT:CLASSIFIER, not {package!r}. "
        "Give versions with --from, --to and --maven."
    )


def _version(text: str) -> MavenVersion | None:
    is_valid = len(text) <= _LONGEST_VERSION and re.fullmatch(r"\D?\d[\w.+-]*", text, re.ASCII)
    return MavenVersion(text) if is_valid else None
