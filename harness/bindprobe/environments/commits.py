"""The build of one commit, in a clone and an environment of its own.

That environment lies on top of the case's, so every commit runs with the very dependencies that the user has.
"""

from __future__ import annotations

import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from bindprobe.environments import cache, git, venv
from bindprobe.environments.builds import build_of
from bindprobe.environments.distributions import Distribution, InstalledPackages
from bindprobe.environments.git import Repository
from bindprobe.environments.projects import BUILD_FILES, modules_of, name_and_version, source_of
from bindprobe.environments.python import interpreter, variables_for
from bindprobe.environments.requirements import name_of
from bindprobe.environments.tools import run_tool
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck
from bindprobe.shortening import end_of

log = logging.getLogger(__name__)

_PINNING = Path(__file__).with_name("target") / "pinning.py"
_COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS", "CMAKE_ARGS")
_NOT_THE_PRODUCT = re.compile(r"setup|conftest|noxfile|tests?|testing|test_\w+|docs?|examples?|bench\w*|build")
_EXTENSION = re.compile(r"\w+\.(?:cpython-[\w-]+|abi3)\.so")


class CommitBuilder:
    """With no `command`, the project's own build back end makes each build."""

    def __init__(self, repository: Repository, base: Environment, command: str | None) -> None:
        self._repository, self._command = repository, command
        self._python = interpreter(base)
        self._base = InstalledPackages(self._python, variables_for(base, self._python) | {"PYTHONPATH": ""})
        self._sites = [folder for folder in self._base.path if folder.endswith(("site-packages", "dist-packages"))]
        self._own = [each for each in self._base.distributions if self._is_the_project(each)]

    @property
    def package(self) -> str:
        folder = self._repository.folder
        return name_and_version(folder)[0] or (self._own[0].name if self._own else folder.name)

    def _is_the_project(self, distribution: Distribution) -> bool:
        folder, source = self._repository.folder, source_of(distribution.folder)
        is_namesake = name_of(distribution.name) == name_of(name_and_version(folder)[0] or "")
        return is_namesake or bool(source and source[0] == folder)

    def environment(self, commit: str) -> Environment:
        """Raises CannotCheck, with the end of the build's output, if it does not build."""
        identity = [
            *("commit", commit, str(self._repository.folder), self._command),
            *(os.path.realpath(self._python), self._base.version, self._sites),
            [os.environ.get(name) for name in _COMPILER_VARIABLES],
            hashlib.sha256(_PINNING.read_bytes()).hexdigest(),
        ]
        label = f"{self.package} at commit {commit[:12]}"
        entry = cache.obtain(identity, label, lambda folder: self._build(commit, folder), is_movable=False)
        return Environment(python=str(entry / "env/bin/python"))

    def _build(self, commit: str, entry: Path) -> None:
        log.info("Building %s", commit[:12])
        self._repository.clone(commit, entry / "clone")
        project, python = entry / "clone" / self._repository.project, entry / "env/bin/python"
        if not project.is_dir():
            raise CannotCheck(f"It has no folder {self._repository.project}.")
        venv.create(entry / "env", os.path.realpath(self._python))
        (site,) = (entry / "env").glob("lib/python3*/site-packages")
        layers = "".join(f"import site; site.addsitedir({folder!a})\n" for folder in self._sites)
        (site / "zz_bindprobe_base.pth").write_text(layers, "ascii")
        if self._command is None:
            if not any((project / name).exists() for name in BUILD_FILES):
                raise CannotCheck("It has no pyproject.toml or setup.py. Say how to build it with --build.")
            venv.add(python, ["--no-deps", "--", str(project)], "It does not build")
            git.git(entry / "clone", "clean", "-xdfq")  # The source stays, for stacks to quote.
        else:
            self._run_command(project, python)
        self._pin(project, python, site)

    def _run_command(self, project: Path, python: Path) -> None:
        """Whatever it installs with `pip`, `uv` or `python` goes into the commit's environment."""
        pip = python.with_name("pip")
        pip.write_text('#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n')
        pip.chmod(0o755)
        shutil.copy(pip, pip.with_name("pip3"))
        elsewhere = ("PYTHONPATH", "CONDA_PREFIX", "UV_PYTHON", "UV_PROJECT_ENVIRONMENT", "UV_SYSTEM_PYTHON", "OLDPWD")
        variables = {name: value for name, value in git.without_locations(os.environ).items() if name not in elsewhere}
        path = os.pathsep.join([str(python.parent), str(self._python.parent), variables.get("PATH", os.defpath)])
        variables |= {"PATH": path, "VIRTUAL_ENV": str(python.parent.parent)}
        in_clone = ["/bin/sh", "-c", 'cd "$1" && exec /bin/sh -c "$2"', "sh", str(project), str(self._command)]
        try:
            run_tool(in_clone, variables, inherit=False)
        except subprocess.CalledProcessError as error:
            said = end_of(error.output.strip(), 2000) or f"--build exited with status {error.returncode}."
            raise CannotCheck(f"It does not build:\n{said}") from error
        untracked = git.git(project, "ls-files", "--others", "-z", "--", "*.whl").split("\0")
        if wheels := sorted((project / name for name in untracked if name), key=os.path.getmtime):
            venv.add(python, ["--no-deps", "--reinstall", "--", str(wheels[-1])], "Its wheel cannot be installed")

    def _pin(self, project: Path, python: Path, site: Path) -> None:
        """Make the environment import this build, and give it what it needs that the user's environment lacks."""
        installed = InstalledPackages(python, {"PATH": os.defpath})
        added = [each for each in installed.distributions if each.folder.parent == site.resolve()]
        built = [each for each in added if "file://" in each.text("direct_url.json")]  # and not a tool or a dependency
        folders, names = [site], {name for each in built for name in modules_of(each)}
        if not built or any(source[1] for each in built if (source := source_of(each.folder))):  # in place, or editable
            places = _places_in(project)
            folders, names = [*folders, *places], names | {name for each in places for name in _modules_in(each)}
            names -= sys.stdlib_module_names
        names |= self.modules_in_checkout()
        if missing := _missing_requirements(built, installed, python):
            venv.add(python, ["--", *missing], "What it needs cannot be installed")
        shutil.copy(_PINNING, site / "_bindprobe_pinning.py")
        call = f"install({sorted(names)!a}, {list(map(str, folders))!a})"
        (site / "zz_bindprobe_pinning.pth").write_text(f"import _bindprobe_pinning; _bindprobe_pinning.{call}\n")

    def modules_in_checkout(self) -> set[str]:
        """The top-level names of the user's own build. A commit that lacks one of them must not get that."""
        folder = self._repository.folder
        places = [each for each in (folder, folder / "src") if each.is_dir()]
        packages = [each.parent for place in places for each in place.glob("*/__init__.py")]
        names = {
            path.name.partition(".")[0]
            for place in places
            for path in place.glob("*.so")
            if _EXTENSION.fullmatch(path.name)
        }
        names |= {
            each.name for each in packages if any(each.rglob("*.so")) and not _NOT_THE_PRODUCT.fullmatch(each.name)
        }
        return names | {name for each in self._own for name in modules_of(each) if not _NOT_THE_PRODUCT.fullmatch(name)}


def _places_in(project: Path) -> list[Path]:
    """The folders to import from after a build in place: those of its libraries, and the usual ones."""
    places = []
    for library in sorted(project.rglob("*.so"), key=lambda path: (len(path.parts), path)):
        if any(part.startswith(".") or part == "site-packages" for part in library.relative_to(project).parts):
            continue
        folder = library.parent
        while folder != project and (folder / "__init__.py").exists():
            folder = folder.parent
        places.append(folder)
    return [folder for folder in dict.fromkeys([*places, project / "src", project]) if folder.is_dir()]


def _modules_in(folder: Path) -> set[str]:
    entries = [each for each in folder.iterdir() if each.suffix in (".py", ".so") or (each / "__init__.py").exists()]
    names = {each.name.partition(".")[0] for each in entries}
    return {name for name in names if name.isidentifier() and not _NOT_THE_PRODUCT.fullmatch(name)}


def _missing_requirements(built: list[Distribution], installed: InstalledPackages, python: Path) -> list[str]:
    present, missing = {name_of(each.name) for each in installed.distributions}, []
    for text in re.findall(r"(?m)^Requires-Dist: (.+)", "\n".join(each.text("METADATA") for each in built)):
        with suppress(InvalidRequirement):
            marker = Requirement(text).marker
            if name_of(text) not in present and (not marker or marker.evaluate(build_of(python).markers())):
                missing.append(text)
    return missing
