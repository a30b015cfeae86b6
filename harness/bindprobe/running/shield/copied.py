"""Running a case in a copy of its folders, which is put back as it was before each run."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from bindprobe.model.case import Instrument
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Frame, Outcome
from bindprobe.running.confinement import confinement_of
from bindprobe.running.languages import Language

_PLACING = Path(__file__).parents[1] / "python/target/placing.py"
_LONG_AGO = 10**18  # in nanoseconds. Any write then changes a file's time, however coarse the clock is.


@dataclass(frozen=True, slots=True)
class Link:
    target: Path


Entry = bytes | Path | Link
"""A file's content, the file to copy, or a link. A name that ends in a slash is a folder, whatever its entry."""

_Furnished = dict[str, tuple[Entry, tuple[int, ...]]]


def scratch_folders() -> list[Path]:
    """Those of every run, which may lie inside a project that is the temporary folder itself."""
    return list(Path(tempfile.gettempdir()).resolve().glob("bindprobe-*"))


def add_placing_hook(launch: Launch, **options: object) -> None:
    launch.add_hook(_PLACING, set_up=Language.setup_name, **options)


def write_file(path: Path, content: bytes) -> None:
    """A program stays one."""
    path.write_bytes(content)
    if content.startswith((b"#!", b"\x7fELF")):
        path.chmod(0o755)


class Copied(Instrument):
    """`entries` stand for what lies under `base`, as do the relative paths `cwd` and `script`.

    `entries` may be replaced between runs. Arguments and variables that name something in a `moved` folder are changed
    to name its copy, which needs `base` to be the root of the file system.
    """

    def __init__(
        self,
        base: Path,
        entries: Mapping[str, Entry],
        cwd: str,
        script: str | None,
        moved: Sequence[Path] = (),
    ) -> None:
        self.entries = entries
        self._base, self._cwd, self._script, self._moved = base, cwd, script, moved
        self._furnished: dict[Path, _Furnished] = {}

    def folder(self, scratch: Path) -> Path:
        return scratch.resolve() / "copy"

    def original(self, path: str, scratch: Path) -> str:
        copy = os.fspath(self.folder(scratch))
        return os.fspath(self._base / os.path.relpath(path, copy)) if _is_in(path, copy) else path

    def prepare(self, launch: Launch, scratch: Path) -> None:
        if launch.writable:  # It has a copy already, which must last from one run to the next.
            return
        self.renew(scratch)
        copy = self.folder(scratch)

        def in_copy(path: str) -> str:
            return f"{copy}{path}" if any(_is_in(path, os.fspath(root)) for root in self._moved) else path

        for name, value in launch.variables.items():
            if name not in ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME", "HOME", "LD_PRELOAD"):
                launch.variables[name] = os.pathsep.join(map(in_copy, value.split(os.pathsep)))
        confinement_of(launch).copies.append(copy)
        launch.cwd = os.fspath(copy / self._cwd)
        launch.variables |= {"PWD": launch.cwd, "PYTHONDONTWRITEBYTECODE": "1"}
        if self._script:
            moved = list(map(os.fspath, self._moved))
            add_placing_hook(launch, script=os.fspath(copy / self._script), copy=os.fspath(copy), moved=moved)

    def renew(self, scratch: Path) -> None:
        copy = self.folder(scratch)
        wanted = {f"{self._cwd}/": b"", **self.entries}
        folders = {parent for name in (*wanted, self._script or "") for parent in _folders_of(name)}
        furnished = self._furnished.setdefault(copy, {})
        copy.mkdir(exist_ok=True)
        intact = _prune(copy, "", folders, wanted, furnished)
        for name in sorted(folders):
            (copy / name).mkdir(exist_ok=True)
        for name, entry in wanted.items():
            if not name.endswith("/") and name not in intact:
                with suppress(FileNotFoundError, PermissionError):  # The case would not have been able to read it.
                    _place(entry, copy / name)
                    furnished[name] = entry, _state(os.lstat(copy / name))

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        """The copy is about to vanish, so the outcome names the originals."""
        copy, script = os.fspath(self.folder(scratch)), outcome.script
        own_file = os.path.normpath(f"{copy}/{self._script}")

        def original(path: str) -> str:
            return script.path if script and path == own_file else self.original(path, scratch)

        def stack(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
            return tuple(replace(frame, file=frame.file and original(frame.file)) for frame in frames)

        frames = stack(outcome.frames)
        lines = (frame.line for frame in frames if script and frame.kind != "native" and frame.file == script.path)
        return replace(
            outcome.with_output(lambda text: text.replace(copy, os.fspath(self._base).rstrip("/"))),
            frames=frames,
            threads=tuple(replace(thread, frames=stack(thread.frames)) for thread in outcome.threads),
            line=next(lines, outcome.line),
        )


def _is_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _folders_of(name: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(f"{name}x").parents if parent.name]


def _state(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mtime_ns, status.st_size, status.st_mode


def _prune(copy: Path, prefix: str, folders: set[str], wanted: Mapping[str, Entry], furnished: _Furnished) -> set[str]:
    """Remove all that the last run left or changed. Returns the names of the files that can stay."""
    intact = set()
    for found in list(os.scandir(copy / prefix)):
        name = prefix + found.name
        if found.is_dir(follow_symlinks=False):
            if name in folders:
                intact |= _prune(copy, f"{name}/", folders, wanted, furnished)
            else:
                shutil.rmtree(found.path, ignore_errors=True)
        elif furnished.get(name) == (wanted.get(name), _state(found.stat(follow_symlinks=False))):
            intact.add(name)
        else:
            os.unlink(found.path)
    return intact


def _place(entry: Entry, path: Path) -> None:
    if isinstance(entry, Link):
        path.symlink_to(entry.target)
    elif isinstance(entry, Path):
        shutil.copy2(entry, path)
    else:
        write_file(path, entry)
        os.utime(path, ns=(_LONG_AGO, _LONG_AGO))
