"""The packages of a run that were built from a folder on this machine, and so are no release."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bindprobe.environments.distributions import InstalledPackages
from bindprobe.environments.git import Repository
from bindprobe.environments.projects import BUILD_FILES, name_and_version, source_of
from bindprobe.environments.requirements import name_of
from bindprobe.model.case import Case
from bindprobe.model.errors import BindprobeError
from bindprobe.model.outcome import Outcome
from bindprobe.model.results import LocalBuild
from bindprobe.running.languages import language_of
from bindprobe.running.opened import is_library, source_file
from bindprobe.running.python.packages import installed_for, likeliest_frames
from bindprobe.running.shield.roots import OWN_PACKAGE, installation_around


class LocalBuilds(NamedTuple):
    used: list[LocalBuild]
    to_blame: LocalBuild | None = None


def find(case: Case, outcome: Outcome, opened: Collection[Path], guess: str | None) -> LocalBuilds:
    """`opened` is what the run read. `guess` is the package to blame if only installed files are considered."""
    if not language_of(case.script).has_worker:
        return LocalBuilds([])
    script = os.path.realpath(case.script or os.devnull)
    code = {Path(os.path.realpath(path)) for path in opened if path.suffix in (".py", ".pyc") or is_library(path.name)}
    code = {path for path in code if path.is_file() and str(path) != script and not path.is_relative_to(OWN_PACKAGE)}
    installed = installed_for(case)
    files = _files_by_build(installed, set(map(source_file, code)))
    blamed = _to_blame(outcome, installed, files, guess)
    described = {build: _with_commit(build) for build in files}
    return LocalBuilds(list(described.values()), blamed and described[blamed])


def _files_by_build(installed: InstalledPackages, code: set[Path]) -> dict[LocalBuild, set[Path]]:
    """Each build of which the run has loaded something, with those files."""
    loose = {
        path
        for path in code
        if not (installed.owner(str(path)) or path.is_relative_to(installed.standard_library))
        and not installation_around(path.parent, Path("/"))
    }
    found: dict[LocalBuild, set[Path]] = {}
    sources = [(source, each) for each in installed.distributions if (source := source_of(each.folder))]
    for (folder, is_editable), each in sorted(sources, key=lambda pair: -len(pair[0][0].parts)):  # the innermost first
        in_folder = {path for path in loose if path.is_relative_to(folder)}
        # An editable install's import hook is loaded in every run. Its compiled parts may be installed beside that.
        own = {path for path in code if str(path) in each.files and (is_library(path.name) or not is_editable)}
        if is_editable:
            own, loose = own | in_folder, loose - in_folder
        if own and not OWN_PACKAGE.is_relative_to(folder):
            found[LocalBuild(each.name, each.version, str(folder), "editable" if is_editable else "installed")] = own
    for library in sorted(path for path in loose if is_library(path.name)):
        if library in loose and (project := _project_around(library)):
            name, version = name_and_version(project)
            own = {path for path in loose if path.is_relative_to(project)}
            found[LocalBuild(name or library.name.partition(".")[0], version, str(project), "in-place")] = own
            loose -= own
    return found


def _project_around(library: Path) -> Path | None:
    folders = [each for each in library.parents if each not in (Path.home(), each.parent)]
    return next((each for each in folders if any((each / name).exists() for name in (*BUILD_FILES, ".git"))), None)


def _to_blame(
    outcome: Outcome, installed: InstalledPackages, files: dict[LocalBuild, set[Path]], guess: str | None
) -> LocalBuild | None:
    """The build of the nearest frame that belongs to a package. With no such frame, one that has native code."""
    native = {path.name: build for build, paths in files.items() for path in paths if is_library(path.name)}
    by_path = {str(path): build for build, paths in files.items() for path in paths}
    released = {os.path.basename(file) for file in installed.owners if ".so" in file}
    for frame in likeliest_frames(outcome):
        path = os.path.realpath(frame.file or os.devnull)
        build = native.get(frame.library or "") or by_path.get(path)
        if build and (build in native.values() or not guess):  # A wrapper in pure Python is rarely the cause.
            return build
        owner = installed.owner(path)
        if frame.library in released or (owner and owner.name == guess):
            break
    else:
        if native:
            return next(iter(native.values()))
    return next((build for build in files if guess and name_of(build.package) == name_of(guess)), None)


def _with_commit(build: LocalBuild) -> LocalBuild:
    with suppress(BindprobeError):
        repository = Repository.around(Path(build.path))
        if repository.tracks_the_folder():
            return replace(build, commit=repository.commit("HEAD"), dirty=repository.is_dirty())
    return build
