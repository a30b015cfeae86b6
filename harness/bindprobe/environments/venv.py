"""Building a virtual environment with uv."""

from __future__ import annotations

import logging
import os
import re
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bindprobe.environments import cache, git, index, requirements
from bindprobe.environments.tools import run_tool
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck
from bindprobe.shortening import end_of

log = logging.getLogger(__name__)

NEEDS_BUILDING = "could not be installed without building a package from source"

# Entries under the key "python" were built with all of the user's uv settings, and may not hold what their labels say.
_KIND = "checked python"
_BUILD_REFUSED = re.compile(r"building (?:from source|source distributions\b.{0,200}) is disabled", re.IGNORECASE)
_FIRST_WITH_TWO_BUILDS = 13


def build(environment: Environment, base: str) -> Path:
    """The cached environment with these releases on the interpreter `base`, a path or a version."""
    wanted = sorted(map(requirements.identity, environment.requirements))
    overrides = sorted(map(requirements.identity, environment.overrides))
    label = " ".join([environment.label, *(f"(override {pin})" for pin in environment.overrides)])
    settings = index.settings()

    def fill(folder: Path) -> None:
        log.info("Installing %s", label)
        try:
            _make_empty(folder, base, settings)
        except subprocess.CalledProcessError as error:
            advice = "install it, or give its path"
            if _request(base) != base:
                advice += f". A free-threaded build is asked for as {base}t"
            raise _failure(f"Python {base} is not available; {advice}", error) from error
        if environment.requirements:
            _fill(environment, folder, settings)

    identity = [_KIND, _interpreter_identity(base), wanted, overrides, settings.identity() if wanted else None]
    return cache.obtain(identity, label, fill, proof="bin/python")


def create(folder: Path, python: str) -> None:
    """An empty environment outside the cache's own."""
    try:
        _uv(["venv", "--no-project", "--python", python, str(folder)], index.settings())
    except subprocess.CalledProcessError as error:
        raise _failure(f"No environment could be made for {python}", error) from error


def add(python: Path, arguments: list[str], failure: str) -> None:
    """Install into an environment. A failure is reported with these words, and then the installer's."""
    settings = index.settings()
    settings = replace(settings, variables=git.without_locations(settings.variables))  # A build may run git.
    try:
        _uv(["pip", "install", "--python", str(python), *arguments], settings)
    except subprocess.CalledProcessError as error:
        raise _failure(failure, error) from error


def declared_requirements(environment: Environment, pin: str) -> list[str]:
    """What one release says it needs, which uv tells only by installing it."""
    from importlib import metadata

    from bindprobe.environments.python import base_interpreter

    with TemporaryFolder() as folder:
        options = ["--no-deps", "--link-mode=symlink", "--target", str(folder)]
        options += ["--python", _request(base_interpreter(environment.python))]
        _install([*options, "--", pin], pin, index.settings(), wheels_only=environment.wheels_only)
        return [each for found in metadata.distributions(path=[str(folder)]) for each in found.requires or ()]


def _make_empty(folder: Path, base: str, settings: index.IndexSettings) -> None:
    """A reproducer names only a version. If uv cannot get that, an interpreter once given by its path will do."""
    arguments = ["venv", "--relocatable", "--no-project", str(folder), "--python"]
    try:
        _uv([*arguments, _request(base)], settings)
    except subprocess.CalledProcessError:
        if os.path.isabs(base) or not (earlier := _earlier_interpreter(base)):
            raise
        _uv([*arguments, earlier], settings)


def _earlier_interpreter(version: str) -> str | None:
    """One of that version on which a cached environment was built, the last used first."""
    from bindprobe.environments.builds import build_of

    entries = sorted(cache.entries(), key=lambda entry: entry.last_used, reverse=True)
    for python in dict.fromkeys(os.path.realpath(entry.path / "bin/python") for entry in entries):
        with suppress(CannotCheck):
            if os.path.isfile(python) and build_of(Path(python)).answers(version):
                return python
    return None


def _interpreter_identity(base: str) -> object:
    """Another build may be installed at the same path, as conda does for a free-threaded one."""
    if not os.path.isabs(base):
        return base
    status = os.stat(base)
    return base, status.st_size, status.st_mtime_ns


def _request(base: str) -> str:
    """Asked for plain 3.14, uv takes a free-threaded build if it meets that first."""
    version = re.fullmatch(r"3\.(\d+)(?:\.\d+)?", base)
    return f"{base}+gil" if version and int(version[1]) >= _FIRST_WITH_TWO_BUILDS else base


def _fill(environment: Environment, folder: Path, settings: index.IndexSettings) -> None:
    from bindprobe.environments import bytecode, installed  # not needed to find an environment that exists

    options = ["--python", str(folder / "bin/python")]
    if environment.overrides:
        pins = [Path(pin).absolute().as_uri() if requirements.is_path(pin) else pin for pin in environment.overrides]
        (folder / "overrides.txt").write_text("\n".join(pins), "utf-8")
        options += ["--override", (folder / "overrides.txt").as_uri()]  # uv splits a plain path at its spaces.
    arguments = [*options, "--", *environment.requirements]
    _install(arguments, environment.label, settings, wheels_only=environment.wheels_only)
    installed.check(environment, folder)
    bytecode.compile_packages(folder)


def _install(arguments: list[str], label: str, settings: index.IndexSettings, *, wheels_only: bool) -> None:
    try:
        _uv(["pip", "install", *(["--only-binary", ":all:"] if wheels_only else []), *arguments], settings)
    except subprocess.CalledProcessError as error:
        needs_building = wheels_only and _BUILD_REFUSED.search(" ".join(error.output.split()))
        raise _failure(f"{label} {NEEDS_BUILDING if needs_building else 'could not be installed'}", error) from error


def _failure(words: str, error: subprocess.CalledProcessError) -> CannotCheck:
    return CannotCheck(f"{words}:\n{end_of(error.output.strip(), 2000)}")


def _search_path() -> str:
    """PATH, then pyenv's interpreters, which its shims hide unless they are selected."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return os.pathsep.join([os.environ.get("PATH", os.defpath), *map(str, sorted(pyenv.glob("versions/3*/bin")))])


def _uv(arguments: list[str], settings: index.IndexSettings) -> None:
    """Run uv with these settings and no others. They may hold passwords, so they stay off the command line."""
    import tomli_w
    from uv import find_uv_bin

    with TemporaryFolder() as folder:
        (config := folder / "uv.toml").write_text(tomli_w.dumps(settings.table), "utf-8")
        command = [find_uv_bin(), "--quiet", "--color=never", "--config-file", str(config), *arguments]
        run_tool(command, settings.variables | {"PATH": _search_path()}, inherit=False)
