"""A package's releases in the user's index, and the dependencies that fit an old one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version
from unearth import Link, TargetPython

from bindprobe.environments.builds import Build
from bindprobe.environments.listing import IndexListing
from bindprobe.environments.maven_versions import MavenVersion
from bindprobe.model.errors import UsageError

V = TypeVar("V", Version, MavenVersion)
_GRACE = timedelta(days=14)


@dataclass(frozen=True, slots=True)
class Release:
    version: object
    """Of whichever kind its repository has. `str` spells it."""
    date: datetime | None = None
    has_wheel: bool = True
    """For the interpreter in question. A jar counts as one."""
    has_source: bool = False
    is_native: bool = False
    is_yanked: bool = False
    yank_reason: str | None = None


@dataclass(frozen=True, slots=True)
class IndexRelease(Release):
    version: Version


def parse_bounds(oldest: str | None, newest: str | None, parse: Callable[[str], V | None]) -> tuple[V | None, V | None]:
    """`--from` and `--to`. `parse` gives None for what is no version."""
    for text in (oldest, newest):
        if text is not None and not parse(text):
            raise UsageError(f"{text!r} is not a version.")
    low, high = (parse(text) if text else None for text in (oldest, newest))
    if low and high and low > high:
        raise UsageError(f"--from {low} is later than --to {high}.")
    return low, high


def versions_within(
    bounds: tuple[V | None, V | None],
    package: str,
    offered: Sequence[V],
    installed: V | None,
    is_ordinary: Callable[[V], bool],
) -> list[V]:
    """A version that is not ordinary, such as a pre-release, counts only where it is installed or is a bound."""
    oldest, newest = bounds
    in_range = [each for each in offered if (oldest or each) <= each <= (newest or each)]
    if versions := [each for each in in_range if is_ordinary(each) or each in (installed, oldest, newest)]:
        return versions
    raise UsageError(f"No release of {package} lies in that range. They go from {offered[0]} to {offered[-1]}.")


class Index:
    def __init__(self, python: Build) -> None:
        """`python` is the interpreter that the releases are for."""
        self._python = python
        self._tags = set(TargetPython(Version(python.version).release[:2], [python.abi]).supported_tags())
        self.listing = IndexListing()
        self._known: dict[str, list[IndexRelease]] = {}

    def releases(self, name: str) -> list[IndexRelease]:
        """The oldest first."""
        if name not in self._known:
            files = defaultdict(list)
            for package in self.listing.files(name):
                with suppress(InvalidVersion):
                    files[Version(package.version or "")].append(package.link)
            self._known[name] = [self._release(version, files[version]) for version in sorted(files)]
        return self._known[name]

    def _release(self, version: Version, links: list[Link]) -> IndexRelease:
        usable = [link for link in links if self._suits(link)]
        wheels = [link for link in usable if link.is_wheel]
        is_yanked = all(link.is_yanked for link in usable or links)
        reasons = [link.yank_reason for link in links if is_yanked and isinstance(link.yank_reason, str)]
        return IndexRelease(
            version,
            min((link.upload_time for link in wheels or links if link.upload_time), default=None),
            bool(wheels),
            len(wheels) < len(usable),
            any(link.is_wheel and not link.filename.endswith("-any.whl") for link in links),
            is_yanked,
            next(filter(None, reasons), None),
        )

    def _suits(self, link: Link) -> bool:
        with suppress(InvalidSpecifier):
            if not SpecifierSet(link.requires_python or "").contains(self._python.version, prereleases=True):
                return False
        with suppress(InvalidWheelFilename):
            return not link.is_wheel or bool(parse_wheel_filename(link.filename)[3] & self._tags)
        return False

    def fitting(self, requirements: Sequence[str], date: datetime | None, *, only_native: bool) -> Iterator[str]:
        """Pins to the newest releases of that day or, where those have no wheel here, to the oldest that have."""
        for requirement in self._applying(requirements):
            name = canonicalize_name(requirement.name)
            offered = [
                each
                for each in self.releases(name)
                if each.has_wheel and not (each.version.is_prerelease or each.is_yanked)
            ]
            allowed = [each for each in offered if each.version in requirement.specifier]
            then = [each for each in allowed if date and each.date and each.date <= date + _GRACE]
            chosen = then[-1] if then else next(iter(allowed or offered), None)
            if chosen and (chosen.is_native or not (only_native and allowed)):
                yield f"{name}=={chosen.version}"

    def _applying(self, requirements: Sequence[str]) -> Iterator[Requirement]:
        facts = self._python.markers()
        for text in requirements:
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                if not requirement.url and (not requirement.marker or requirement.marker.evaluate(facts)):
                    yield requirement
