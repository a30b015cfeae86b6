"""Class paths from Maven coordinates. Maven does the resolving, so the user's mirrors and credentials apply."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bindprobe.environments import cache, jdk
from bindprobe.environments.tools import run_tool
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.shortening import end_of

log = logging.getLogger(__name__)

_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
UNRESOLVED = "could not be resolved"
_NO_VERSION = "(0-none-1,0-none-2)"
_LISTING = "classpath.txt"
_PART = r"[\w.+-]+"  # which needs no escaping in XML


class Artifact(NamedTuple):
    group: str
    name: str
    classifier: str
    version: str

    @property
    def package(self) -> str:
        return f"{self.group}:{self.name}"

    def __str__(self) -> str:
        return ":".join(filter(None, [self.package, self.version, self.classifier]))


def is_coordinates(word: str) -> bool:
    """Tells them from a Python requirement."""
    return bool(re.fullmatch(rf"{_PART}(?::{_PART}){{2,4}}", word))


def package_of(word: str) -> str | None:
    """GROUP:ARTIFACT, if the word is that or full coordinates, and not a Python requirement."""
    match = re.fullmatch(rf"({_PART}:{_PART})(?::{_PART}){{0,3}}", word)
    return match[1] if match else None


def parse(coordinates: str) -> Artifact:
    if match := re.fullmatch(rf"({_PART}):({_PART}):jar(?::({_PART}))?:({_PART})", coordinates, re.ASCII):
        return Artifact(match[1], match[2], match[3] or "", match[4])
    if match := re.fullmatch(rf"({_PART}):({_PART}):({_PART})(?::({_PART}))?", coordinates, re.ASCII):
        return Artifact(match[1], match[2], match[4] or "", match[3])
    raise UsageError(
        f"{coordinates!r} names no Maven artifact. Write GROUP:ARTIFACT:VERSION, and then :CLASSIFIER if any."
    )


def replacing(coordinates: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    """With `others` in the place of their namesakes. One that has no classifier stands for each of its namesakes'."""
    own, replacements = list(map(parse, coordinates)), list[Artifact]()
    for other in map(parse, others):
        namesakes = [each for each in own if each.package == other.package and not other.classifier]
        replacements += [each._replace(version=other.version) for each in namesakes] or [other]
    kept = [each for each in own if all(each[:3] != other[:3] for other in replacements)]
    return tuple(dict.fromkeys(map(str, [*replacements, *kept])))


def classpath(environment: Environment) -> list[str]:
    """The environment's own entries, then its artifacts in order, each with what it depends on."""
    entries = [os.path.abspath(entry) for entry in (environment.classpath or "").split(os.pathsep) if entry]
    groups: list[list[Artifact]] = [[]]
    for artifact in map(parse, environment.maven):
        # Maven keeps one version of an artifact, and whoever names two wants to see what that does.
        if any(artifact[:3] == other[:3] for other in groups[-1]):
            groups.append([])
        groups[-1].append(artifact)
    return list(dict.fromkeys(entries + [jar for group in groups if group for jar in _resolved(group)]))


def expanded(entry: str) -> list[str]:
    """The jars that `folder/*` stands for, which only the `java` launcher works out by itself."""
    folder, name = os.path.split(entry)
    return sorted(map(str, Path(folder).glob("*.[jJ][aA][rR]"))) if name == "*" else [entry]


def _resolved(artifacts: Sequence[Artifact]) -> list[str]:
    label = " ".join(map(str, artifacts))
    for _ in range(2):
        listing = (
            cache.obtain(["maven", artifacts], label, lambda folder: _fetch(artifacts, label, folder), _LISTING)
            / _LISTING
        )
        jars = listing.read_text("utf-8").split(os.pathsep)
        if all(map(os.path.exists, jars)):
            return jars
        listing.unlink(missing_ok=True)  # Maven's repository has been cleaned since.
    raise CannotCheck(f"Maven lists no jars for {label}.")


def _fetch(artifacts: Sequence[Artifact], label: str, folder: Path) -> None:
    dependencies = "".join(
        f"<dependency><groupId>{each.group}</groupId><artifactId>{each.name}</artifactId>"
        f"<version>{each.version}</version><classifier>{each.classifier}</classifier></dependency>"
        for each in artifacts
    )
    log.info("Resolving %s", label)
    options = ["-q", _GOAL, f"-Dmdep.outputFile={folder / _LISTING}", "-DoutputEncoding=UTF-8"]
    try:
        _run_maven(folder, f"<dependencies>{dependencies}</dependencies>", options)
    except subprocess.CalledProcessError as error:
        raise CannotCheck(f"{label} {UNRESOLVED}:\n{_reason(error.output)}") from error


def published_versions(group: str, name: str) -> list[str]:
    """Those that the user's repositories and mirrors list, in no order.

    Maven is asked for a parent in a range that holds no version. It then fetches each repository's list, and gives up
    before it needs a plugin or a jar.
    """
    log.info("Listing the releases of %s:%s", group, name)
    parent = f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{_NO_VERSION}</version><relativePath/>"
    with TemporaryFolder() as folder:
        try:
            output = _run_maven(folder, f"<parent>{parent}</parent>", ["-X", "-U", "validate"])
        except subprocess.CalledProcessError as error:
            output = error.output
    local = re.search(r"Using local repository at (.+)", output)
    if not local:
        raise CannotCheck(f"Maven could not list the releases of {group}:{name}:\n{_reason(output)}")
    lists = list(Path(local[1].strip(), *group.split("."), name).glob("maven-metadata-*.xml"))
    if asked := re.findall(r"Downloading from (.+?): ", output):  # Offline, the lists of earlier days must do.
        lists = [each for each in lists if each.stem.removeprefix("maven-metadata-") in (*asked, "local")]
    texts = "".join(each.read_text("utf-8", "replace") for each in lists)
    if versions := re.findall(rf"<version>\s*({_PART})\s*</version>", texts, re.ASCII):
        return list(dict.fromkeys(versions))
    failure = re.search(r"Could not transfer metadata .*", output)
    detail = failure[0] if failure else f"Searched: {', '.join(dict.fromkeys(asked)) or 'the local repository'}."
    raise CannotCheck(f"Maven's repositories list no releases of {group}:{name}. {detail}")


def _run_maven(folder: Path, content: str, options: Sequence[str]) -> str:
    """On a project in `folder` whose POM has this content. Raises CalledProcessError if Maven fails."""
    program = shutil.which("mvn")
    if program is None:
        raise CannotCheck(
            "Maven is not installed. Get it with `apt install maven` or `conda install -c conda-forge maven`."
        )
    (folder / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>bindprobe</groupId><artifactId>case</artifactId>"
        f"<version>0</version>{content}</project>",
        "utf-8",
    )
    variables = {
        "JAVA_HOME": str(jdk.find(None)),
        "MAVEN_OPTS": f"-XX:TieredStopAtLevel=1 {os.environ.get('MAVEN_OPTS', '')}",
    }
    return run_tool([program, "-B", "-f", str(folder / "pom.xml"), *options], variables)


def _reason(output: str) -> str:
    said = re.search(r"ERROR\S*\] (.+?)(?: -> .*)?$", output, re.MULTILINE)
    return said[1] if said else end_of(output, 2000)
