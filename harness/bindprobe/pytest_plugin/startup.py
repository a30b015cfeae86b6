"""What must happen before any conftest file loads: checking the flags, starting the monitor, loading the guard."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from bindprobe.errors import BindprobeError
from bindprobe.isolation.keeper import Keeper
from bindprobe.isolation.messages import Launch, Limits
from bindprobe.pytest_plugin import settings

_KEEPER = pytest.StashKey[Keeper]()
_OWNER = "BINDPROBE_LEDGER_OWNER"


def begin(config: pytest.Config) -> None:
    try:
        if settings.of_options(config.known_args_namespace).guard and not guard_folder():
            _restart_under_guard(config)
        if os.environ.get(_OWNER) == str(os.getpid()) and (folder := guard_folder()):
            config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        keeper_of(config)
    except BindprobeError as error:
        raise pytest.UsageError(f"bindprobe: {error}") from error


def keeper_of(config: pytest.Config) -> Keeper:
    if _KEEPER not in config.stash:
        keeper = config.stash[_KEEPER] = Keeper()
        config.add_cleanup(keeper.close)
    return config.stash[_KEEPER]


def guard_folder() -> Path | None:
    """Where the guard's ledger is, if this process runs on the guard."""
    return Path(os.environ["BINDPROBE_LEDGER"]).parent if _OWNER in os.environ else None


def _restart_under_guard(config: pytest.Config) -> None:
    """An allocator can only be replaced as a process starts. Inside another program, each test gets its own instead."""
    from bindprobe.memory.guard import Guard

    program = Path(sys.argv[0])
    if "pytest" not in (program.name, program.parent.name) or tuple(sys.argv[1:]) != config.invocation_params.args:
        return
    launch = Launch([sys.executable, *sys.orig_argv[1:]], {**os.environ, _OWNER: str(os.getpid())}, ".", Limits(0))
    Guard().prepare(launch, Path(tempfile.mkdtemp(prefix="bindprobe-")))
    os.execve(sys.executable, launch.command, launch.variables)
