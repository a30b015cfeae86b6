"""Running code that nobody has read: in a scratch folder, with no way to change anything outside it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bindprobe.model.case import Case, Instrument
from bindprobe.model.errors import CannotCheck
from bindprobe.model.messages import Launch
from bindprobe.running import shield
from bindprobe.running.confinement import Step, add_step, confinement_of
from bindprobe.running.session import require_linux


def contained(case: Case, *, is_sandboxed: bool = True, mentions: str | None = None) -> Case:
    """With any `mentions`, the case sees its project through a shield. Otherwise its working directory is empty."""
    if is_sandboxed:
        require_sandbox()
    case = replace(case, instruments=tuple(each for each in case.instruments if not isinstance(each, _Containment)))
    if mentions is not None:
        case = shield.for_sandbox(case)
    return case.with_instruments(_Containment(is_sandboxed, mentions is not None))


def require_sandbox() -> None:
    require_linux()
    if lack := _lack():
        raise CannotCheck(
            f"This command runs code that nobody has read, and cannot contain it: {lack}. It needs Linux 5.13 or later "
            "with Landlock on, and libseccomp. On a machine that you can afford to lose, pass --uncontained."
        )


def _lack() -> str | None:
    from py_landlock import LandlockError

    try:
        import pyseccomp  # noqa: F401
    except (RuntimeError, OSError):
        return "libseccomp is not installed"
    try:
        from bindprobe.running.linux.sandbox.entry import support

        support()
    except LandlockError:
        return "Landlock is missing, off or forbidden here"
    except OSError as error:
        return f"a seccomp filter cannot be installed ({error.strerror})"
    return None


class _Containment(Instrument):
    def __init__(self, is_sandboxed: bool, is_shielded: bool) -> None:
        self._is_sandboxed, self._is_shielded = is_sandboxed, is_shielded
        self._made_by_set_up: dict[Path, list[Path]] = {}

    def prepare(self, launch: Launch, scratch: Path) -> None:
        work, temporary = scratch / "work", scratch / "tmp"
        for folder in (work, temporary):
            folder.mkdir(exist_ok=True)
            _clear(folder)
        self._made_by_set_up.pop(scratch, None)
        if self._is_shielded:
            folders, overlaid = confinement_of(launch).copies, confinement_of(launch).overlaid
        else:
            launch.variables |= anchored_search_paths(launch.variables, launch.cwd)
            folders, overlaid, launch.cwd = [work], [], os.fspath(work)
        launch.variables |= {"PWD": launch.cwd, "TMPDIR": os.fspath(temporary), "PYTHONDONTWRITEBYTECODE": "1"}
        if self._is_sandboxed:
            _confine(
                launch, scratch, [temporary, *(map(Path, launch.writable) if launch.writable else folders)], overlaid
            )

    def renew(self, scratch: Path) -> None:
        _clear(scratch / "tmp", self._made_by_set_up.setdefault(scratch, _entries(scratch / "tmp")))
        _clear(scratch / "work")


def anchored_search_paths(variables: Mapping[str, str], folder: str | None = None) -> dict[str, str]:
    """Those that are set, with absolute entries, for a case that will not run in the user's folder."""
    return {
        name: ":".join(os.path.abspath(os.path.join(folder or "", each)) for each in entries.split(":") if each)
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH")
        if (entries := variables.get(name))
    }


def _confine(launch: Launch, scratch: Path, folders: list[Path], overlaid: list[Path]) -> None:
    from bindprobe.running.linux.sandbox import entry
    from bindprobe.running.linux.sandbox.referee import Referee

    canary = scratch / "canary"
    canary.touch()
    of_instruments = [path for path in _entries(scratch) if path.is_file() and path != canary]
    add_step(launch, Step.SANDBOX, partial(entry.enter, entry.support(), [*folders, *overlaid], of_instruments, canary))
    # The referee is outside the overlay, where those paths are the user's own files.
    launch.referee = Referee([path.resolve() for path in [*folders, *of_instruments]])


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []


def _clear(folder: Path, kept: Collection[Path] = ()) -> None:
    for entry in _entries(folder):
        if entry in kept:
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.unlink(missing_ok=True)
