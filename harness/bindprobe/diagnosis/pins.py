"""The requirements with which a script from the user's own environment can be replayed on another machine."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from bindprobe.diagnosis.state import Diagnosis
from bindprobe.environments.builds import OWN, Build, build_of
from bindprobe.environments.distributions import Distribution, InstalledPackages
from bindprobe.environments.projects import is_from_an_index
from bindprobe.environments.releases import Index
from bindprobe.environments.requirements import name_of
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck
from bindprobe.running.python import own_code, packages
from bindprobe.shortening import listed

_MAX_LISTED = 20


class Pins(NamedTuple):
    """An environment with `with` has nothing else, so either all that the script needs is pinned, or none of it."""

    wanted: tuple[str, ...] = ()
    environment: Environment | None = None
    obstacle: str | None = None
    """Why nothing can be pinned."""

    def put_in(
        self, write: Callable[[Environment], object], fault_in_replay: Callable[[], str | None], diagnosis: Diagnosis
    ) -> str:
        """Write them into a reproducer that holds here, unless it then no longer does. Returns what to say of that."""
        if not self.environment:
            return self.sentence
        write(self.environment)
        if diagnosis.is_overdue:
            return f"{self.sentence}, as installed here. There was no time to replay it in a new environment"
        if not (fault := fault_in_replay()):
            return self.sentence
        write(diagnosis.case.environment)
        obstacle = f"it does not hold in a new environment with the same releases ({fault.rstrip('.')})"
        return Pins(self.wanted, obstacle=obstacle).sentence

    @property
    def sentence(self) -> str:
        if not self.obstacle:
            return f"It pins {listed(self.wanted, _MAX_LISTED)}" if self.wanted else ""
        others = f". Elsewhere, install {listed(self.wanted, _MAX_LISTED)} first" if self.wanted else ""
        return f"It pins no package, since {self.obstacle}{others}"


def pins_for(text: str, files: Mapping[str, bytes] | None, diagnosis: Diagnosis) -> Pins:
    """`files` are those that go along with the script's `text`, or None if they are the ones that it names."""
    case, given = diagnosis.case, diagnosis.case.environment
    if given.requirements or given.reference or diagnosis.is_on_jvm:
        return Pins()
    try:
        installed = packages.installed_for(case)
    except CannotCheck:
        return Pins(obstacle="the environment's packages could not be listed")
    homes = own_code.homes(installed)
    if files is None:
        text = packages.with_own_modules(case, text, homes)
    else:
        text = "\n".join([text, *(files[name].decode(errors="replace") for name in files if name.endswith(".py"))])
    along = {part.partition(".")[0] for name in files or () for part in Path(name).parts}
    build = build_of(Path(installed.executable))
    needed = _needed(packages.imported(text, installed), diagnosis.package, installed, build)
    released = [each for each in needed if is_from_an_index(each.folder)]
    wanted = tuple(f"{each.name}=={each.version}" for each in released)
    local = [str(each) for each in needed if each not in released and not own_code.is_local(each)]
    local += sorted(packages.names_imported(text).intersection(homes) - along)
    local += [each.package for each in filter(None, [diagnosis.blamed_build]) if not local]
    if local:
        return Pins(wanted, obstacle=f"it needs {listed(local, _MAX_LISTED)}, which did not come from an index")
    if not released:
        return Pins()
    try:
        index = Index(build)
        lacking = [str(each) for each in released if not _is_offered(each, index)]
    except CannotCheck:
        return Pins(wanted, obstacle="the package index does not answer")
    if lacking:
        return Pins(wanted, obstacle=f"the package index does not offer {listed(lacking, _MAX_LISTED)}")
    python = build.series if given.python or build != OWN or build.is_free_threaded else None
    return Pins(wanted, replace(given, requirements=wanted, python=python))


def _needed(
    imported: Sequence[Distribution], blamed: str | None, installed: InstalledPackages, build: Build
) -> list[Distribution]:
    """What is imported and, of what that requires, the package to blame and those that have native code."""
    by_name = {name_of(each.name): each for each in reversed(installed.distributions)}
    reached = list(dict.fromkeys(by_name[name_of(each.name)] for each in imported))
    direct = len(reached)
    for each in reached:  # The list grows meanwhile.
        required = (by_name[name] for name in dict.fromkeys(_required_by(each, build)) if name in by_name)
        reached += [other for other in required if other not in reached]
    culprit = by_name.get(name_of(blamed)) if blamed else None
    indirect = [each for each in reached[direct:] if any(file.endswith(".so") for file in each.files)]
    return list(dict.fromkeys([*reached[:direct], *indirect, *filter(None, [culprit])]))


def _required_by(distribution: Distribution, build: Build) -> Iterator[str]:
    for line in distribution.text("METADATA").partition("\n\n")[0].splitlines():
        field, _, value = line.partition(":")
        with suppress(InvalidRequirement):
            requirement = Requirement(value) if field == "Requires-Dist" else None
            if requirement and (not requirement.marker or requirement.marker.evaluate(build.markers())):
                yield name_of(requirement.name)


def _is_offered(distribution: Distribution, index: Index) -> bool:
    with suppress(InvalidVersion):
        return any(each.version == Version(distribution.version) for each in index.releases(distribution.name))
    return False
