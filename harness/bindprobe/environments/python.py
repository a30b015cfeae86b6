"""Finding the interpreter for a case, and building it an environment when it names releases."""

from __future__ import annotations

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from bindprobe.environments.activation import active_prefix
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck, UsageError

_VERSION = re.compile(r"(\d+)(?:\.(\d+))?(\.\d+)?t?")
_OLDEST = (3, 8)


def interpreter(environment: Environment) -> Path:
    """The interpreter to run. Raises CannotCheck, with the reason, if its environment cannot be built."""
    if environment.reference:
        return Path(sys.executable)
    if not is_built(environment):
        return _named(environment.python) if environment.python else _active()
    from bindprobe.environments import venv

    return venv.build(environment, base_interpreter(environment.python)) / "bin/python"


def variables_for(environment: Environment, python: Path) -> dict[str, str]:
    """This process's variables, as they would be with the environment of `python` activated."""
    variables = dict(os.environ)
    if is_built(environment):  # A pinned release must not be shadowed by what the caller has lying about.
        variables = {name: value for name, value in variables.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    if environment.import_path:
        variables["PYTHONPATH"] = os.pathsep.join(environment.import_path)
    if is_built(environment) or environment.python:
        variables["PATH"] = os.pathsep.join([str(python.parent), variables.get("PATH", os.defpath)])
        variables.pop("VIRTUAL_ENV", None)
        if (python.parent.parent / "pyvenv.cfg").exists():
            variables["VIRTUAL_ENV"] = str(python.parent.parent)
        elif (python.parent.parent / "conda-meta").is_dir():
            variables["CONDA_PREFIX"] = str(python.parent.parent)
    return variables


def check_request(environment: Environment) -> None:
    """Raise UsageError for what could never be built, without building anything."""
    from bindprobe.environments.requirements import identity

    base_interpreter(environment.python)
    for requirement in (*environment.requirements, *environment.overrides):
        identity(requirement)


def is_built(environment: Environment) -> bool:
    """Whether bindprobe makes this environment, as opposed to using one that exists."""
    return bool(environment.requirements or _VERSION.fullmatch(environment.python or ""))


def _active() -> Path:
    prefix = active_prefix()
    return prefix / "bin/python" if prefix else Path(sys.executable)


def _named(python: str) -> Path:
    # Links are left unresolved: a virtual environment is recognised by where its link to the interpreter lies.
    found = shutil.which(Path(python, "bin/python") if Path(python).is_dir() else python)
    if found is None:
        raise UsageError(f"There is no interpreter at {python}. Give a version, such as 3.11, or an existing path.")
    return Path(found).absolute()


def base_interpreter(python: str | None) -> str:
    """What to ask uv for: a path, or a version that it will look for."""
    if python is None:
        return os.path.realpath(sys.executable)
    version = _VERSION.fullmatch(python)
    if version is None:
        return os.path.realpath(_named(python))
    if (int(version[1]), int(version[2] or _OLDEST[1])) < _OLDEST:
        raise UsageError(f"Python {python} is too old: cases run on CPython 3.8 and later.")
    from bindprobe.environments.builds import build_of

    for known in (Path(sys.executable), _active()):  # uv would not find the interpreter behind either environment.
        with suppress(CannotCheck):
            if build_of(known).answers(python):
                return os.path.realpath(known)
    return python
