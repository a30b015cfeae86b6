"""Building a virtual environment with uv."""

from __future__ import annotations

import logging
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from bindprobe.environments import cache, requirements
from bindprobe.environments.spec import Environment
from bindprobe.environments.tools import run_tool
from bindprobe.errors import CannotCheck

log = logging.getLogger(__name__)


def build(environment: Environment, base: str) -> Path:
    """The cached environment with these releases on the interpreter `base`, a path or a version."""
    wanted = sorted(map(requirements.identity, environment.requirements))
    overrides = sorted(map(requirements.identity, environment.overrides))
    label = " ".join([environment.label, *(f"(override {pin})" for pin in environment.overrides)])

    def fill(folder: Path) -> None:
        log.info("Installing %s", label)
        creation = ["venv", "--relocatable", "--no-project", "--python", base, str(folder)]
        _uv(creation, {"PATH": _search_path()}, f"Python {base} is not available; install it, or give its path")
        if environment.requirements:
            _install(environment, folder)

    return cache.obtain(["python", base, wanted, overrides], label, fill, proof="bin/python")


def _install(environment: Environment, folder: Path) -> None:
    from bindprobe.environments import index  # not needed to find an environment that exists

    options, variables = index.uv_settings()
    options += ["--only-binary", ":all:"] if environment.wheels_only else []
    if environment.overrides:
        pins = [Path(pin).absolute().as_uri() if requirements.is_path(pin) else pin for pin in environment.overrides]
        (folder / "overrides.txt").write_text("\n".join(pins), "utf-8")
        options += ["--override", (folder / "overrides.txt").as_uri()]  # uv splits a plain path at its spaces.
    # Compiled now, so that no case spends its time limit on it, or needs to write there.
    command = ["pip", "install", "--compile-bytecode", "--python", str(folder / "bin/python"), *options]
    _uv([*command, "--", *environment.requirements], variables, f"{environment.label} could not be installed")


def declared_requirements(environment: Environment, pin: str) -> list[str]:
    """What one release says it needs, which uv tells only by installing it."""
    from importlib import metadata

    from bindprobe.environments import index
    from bindprobe.environments.python import base_interpreter

    options, variables = index.uv_settings()
    options += ["--only-binary", ":all:"] if environment.wheels_only else []
    with tempfile.TemporaryDirectory(prefix="bindprobe-") as folder:
        command = ["pip", "install", "--no-deps", "--link-mode=symlink", "--target", folder, *options]
        command += ["--python", base_interpreter(environment.python), "--", pin]
        _uv(command, variables | {"PATH": _search_path()}, f"{pin} could not be installed")
        return [each for found in metadata.distributions(path=[folder]) for each in found.requires or ()]


def _search_path() -> str:
    """PATH, then pyenv's interpreters, which its shims hide unless they are selected."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return os.pathsep.join([os.environ.get("PATH", os.defpath), *map(str, sorted(pyenv.glob("versions/3*/bin")))])


def _uv(arguments: list[str], variables: Mapping[str, str], failure: str) -> None:
    from uv import find_uv_bin

    try:
        run_tool([find_uv_bin(), "--quiet", "--color=never", *arguments], variables=variables)
    except subprocess.CalledProcessError as error:
        raise CannotCheck(f"{failure}:\n{error.output.strip()[-2000:]}") from error
