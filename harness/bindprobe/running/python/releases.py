"""The releases of a Python package that a bisection can try, and the environments in which to try each."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bindprobe.environments import venv
from bindprobe.environments.builds import OWN, build_of
from bindprobe.environments.python import interpreter
from bindprobe.environments.releases import Index, IndexRelease, Release, parse_bounds, versions_within
from bindprobe.environments.requirements import is_path, name_of
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.running.languages import PackageReleases
from bindprobe.running.launching import script_of
from bindprobe.running.python import own_code, packages

log = logging.getLogger(__name__)

_UNNUMBERED = Version("0")  # what a build that has lost its version is uploaded as, at any time


class PythonReleases(PackageReleases):
    """The case names the other requirements. Those that it pins are left as they are."""

    def __init__(self, case: Case, package: str, oldest: str | None, newest: str | None) -> None:
        if ":" in package and "://" not in package:
            raise UsageError(f"To try the releases of {package}, the case must be a .java or a .scala file.")
        self.package, bounds = _name(package), parse_bounds(oldest, newest, _version)
        text = script_of(case)[0].text if case.script else ""
        installed = packages.installed_for(case)
        own = next((each for each in installed.distributions if canonicalize_name(each.name) == self.package), None)
        own_version = _version(own.version) if own else None
        python = build_of(interpreter(case.environment))
        self._index = Index(python)
        self.releases = self._within(bounds, own_version)
        self.installed = next((each for each in self.releases if each.version == own_version), None)

        self._given = case.environment
        if not self._given.python and (python != OWN or python.is_free_threaded):
            self._given = replace(self._given, python=python.series)
        # A case in the user's own environment names nothing, so what it imports goes along at the installed versions.
        imported = []
        if not self._given.requirements:
            homes = own_code.homes(installed)
            text = packages.with_own_modules(case, text, homes)
            imported = [each for each in packages.imported(text, installed) if not own_code.is_local(each)]
            folders = own_code.import_path(packages.homes_used(case, text, homes), self.package, installed)
            self._given = replace(self._given, import_path=folders)
        self._others = tuple(each for each in self._given.requirements if name_of(each) != self.package)
        self._imported = tuple(
            f"{each.name}=={each.version}"
            for each in imported
            if each is not own and self._is_offered(each.name, each.version)
        )

    def _within(self, bounds: tuple[Version | None, Version | None], installed: Version | None) -> list[IndexRelease]:
        offered = {each.version: each for each in self._index.releases(self.package)}
        if not offered:
            searched = self._index.listing.searched()
            raise CannotCheck(f"The package index has no releases of {self.package}. Searched: {searched}.")
        return [offered[each] for each in versions_within(bounds, self.package, list(offered), installed, _is_ordinary)]

    def _is_offered(self, name: str, version: str) -> bool:
        return any(release.version == _version(version) for release in self._index.releases(name))

    def environments(self, release: Release) -> Iterator[Environment]:
        """With the dependencies that an installer would choose today, and then with those of the release's own day."""
        pin = f"{self._name_with_extras()}=={release.version}"
        plain = replace(
            self._given,
            requirements=(pin, *self._others, *self._imported),
            overrides=tuple(each for each in self._given.overrides if name_of(each) != self.package),
            wheels_only=release.has_wheel,
        )
        yield plain
        seen = [plain]
        try:
            needs = venv.declared_requirements(plain, f"{self.package}=={release.version}")
            for only_native in (True, False):
                older = self._with_older_dependencies(plain, release, needs, only_native=only_native)
                if older not in seen:
                    seen.append(older)
                    yield older
        except CannotCheck as error:
            log.debug("No older dependencies for %s: %s", pin, error)

    def _name_with_extras(self) -> str:
        own = [each for each in self._given.requirements if name_of(each) == self.package and _is_from_index(each)]
        extras = sorted(Requirement(own[0]).extras) if own else []
        return f"{self.package}[{','.join(extras)}]" if extras else self.package

    def _with_older_dependencies(
        self, plain: Environment, release: Release, needs: Sequence[str], *, only_native: bool
    ) -> Environment:
        """`needs` is what the release declares. Where the user has stated a version, that wins over it."""
        stated = [each for each in self._others if _is_from_index(each) and Requirement(each).specifier]
        overridden = set(map(name_of, plain.overrides))
        settled = overridden | set(map(name_of, stated))
        wanted = [*needs, *(name_of(each) for each in (*self._others, *self._imported) if not is_path(each))]
        free = [each for each in wanted if name_of(each) not in settled]
        pins: dict[str, str] = {}
        for pin in self._index.fitting(free, release.date, only_native=only_native):
            pins.setdefault(name_of(pin), pin)
        winning = [each for each in stated if name_of(each) in set(map(name_of, needs)) - overridden]
        return replace(plain, overrides=(*plain.overrides, *winning, *sorted(pins.values())))


def _is_ordinary(version: Version) -> bool:
    return not version.is_prerelease and version != _UNNUMBERED


def _is_from_index(requirement: str) -> bool:
    return not is_path(requirement) and "://" not in requirement


def _name(package: str) -> str:
    try:
        if Requirement(package).name == package:
            return canonicalize_name(package)
    except InvalidRequirement:
        pass
    raise UsageError(f"--package takes a bare name, not {package!r}. Give versions with --from, --to and --with.")


def _version(text: str | None) -> Version | None:
    try:
        return Version(text or "")
    except InvalidVersion:
        return None
