"""The user's own modules that a case finds through its environment, which another environment would lack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bindprobe.environments import cache
from bindprobe.environments.distributions import Distribution, InstalledPackages
from bindprobe.environments.projects import modules_of, source_of
from bindprobe.environments.requirements import name_of
from bindprobe.running.shield.roots import OWN_PACKAGE, is_installation


def homes(installed: InstalledPackages) -> dict[str, Path]:
    """The folder of each top-level module that is on PYTHONPATH, in an editable install, or installed from a folder."""
    found: dict[str, Path] = {}
    for folder in map(Path, installed.path):
        if not (folder.is_relative_to(installed.standard_library) or is_installation(folder)):
            found = dict.fromkeys(_modules_in(folder), folder) | found
    for place in map(Path, installed.editable):
        found.setdefault(place.stem, place.parent)
    for each in filter(is_local, installed.distributions):
        site = each.folder.parent
        found = dict.fromkeys(modules_of(each).intersection(_modules_in(site)), site) | found
    found.pop(OWN_PACKAGE.name, None)
    return found


def is_local(distribution: Distribution) -> bool:
    """If so, a package of the same name and version on the index may well be a stranger's."""
    return source_of(distribution.folder) is not None


def import_path(used: dict[str, Path], package: str, installed: InstalledPackages) -> tuple[str, ...]:
    """Folders that offer the `used` modules, and nothing that would hide another release of `package`."""
    hiding = {package.replace("-", "_")}
    sources, records = [], []
    for each in installed.distributions:
        source = source_of(each.folder)
        if name_of(each.name) == package:
            hiding |= modules_of(each)
            sources += [source[0]] if source else []
        elif source and (modules_of(each) & used.keys() or any(at.is_relative_to(source[0]) for at in used.values())):
            records.append(each.folder)
    folders = []
    for folder in dict.fromkeys(used.values()):
        if any(map(folder.is_relative_to, sources)) and not is_installation(folder):
            continue
        names = {name for name, home in used.items() if home == folder} - hiding
        if not is_installation(folder) and hiding.isdisjoint(_modules_in(folder)):
            folders.append(folder)
        elif names:
            modules = [path for path in folder.iterdir() if path.name.partition(".")[0] in names]
            folders.append(_links_to(modules, f"{', '.join(sorted(names))} in {folder}"))
    if folders and records:  # Many a package reads its own version from its metadata as it is imported.
        by_name = {path.name: path for path in reversed(records)}
        folders.append(_links_to(by_name.values(), ", ".join(sorted(by_name))))
    return tuple(map(str, folders))


def _modules_in(folder: Path) -> Iterator[str]:
    with suppress(OSError):
        for path in folder.iterdir():
            name = path.name.partition(".")[0]
            if name.isidentifier() and (path.suffix in (".py", ".so") or (not path.suffix and path.is_dir())):
                yield name


def _links_to(entries: Iterable[Path], label: str) -> Path:
    """A folder with only these."""
    paths = sorted(entries)

    def fill(links: Path) -> None:
        for path in paths:
            (links / path.name).symlink_to(path)

    return cache.obtain(["links", *map(str, paths)], f"links to {label}", fill)
