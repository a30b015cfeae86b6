"""A private folder, home and temporary folder, in which runs of a case see only what they have left themselves."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from bindprobe.cases import as_script
from bindprobe.environments.python import interpreter
from bindprobe.files import space
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.case import Case, Instrument
from bindprobe.model.errors import CannotCheck
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Frame, Outcome, Script
from bindprobe.running.supervisor import run_case, unchecked
from bindprobe.running.workplace import copying

_HOOK = Path(__file__).parents[1] / "python/target/search_path.py"
_HOME_FOLDERS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


class Workplace:
    """For runs of one script in one environment, one at a time. It is furnished at the first.

    The script's folder and the working directory are copied under `files/`, each at its whole path. Outcomes come
    back with the original paths.
    """

    def __init__(self, leave_out: Collection[str] = (), *, borrows_home: bool = False) -> None:
        """`leave_out` are paths relative to either folder. With `borrows_home`, the home has links to the real one."""
        self._leave_out, self._borrows_home = leave_out, borrows_home
        self._temporary = TemporaryFolder()
        self.root = self._temporary.path.resolve()
        self._files, self._home, self._tmp = (self.root / name for name in ("files", "home", "tmp"))
        self._folders: list[Path] = []
        self._sites: dict[Path, Path] = {}
        self._furnished: dict[Path, tuple[int, int]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._temporary.close()

    def furnish(self, case: Case) -> None:
        """Raises CannotCheck."""
        if self._furnished is not None:
            return
        script, text = _script_of(case)
        self._folders = list(dict.fromkeys([script.parent, Path(case.cwd or ".").resolve()]))
        left_out = {folder / name for folder in self._folders for name in self._leave_out} | {script, self.root}
        try:
            for folder in (self._home, self._tmp, *map(self.copy_of, self._folders)):
                folder.mkdir(parents=True, exist_ok=True)
            for folder in self._folders:
                others = left_out | set(self._folders)
                copying.copy_folder(folder, self.copy_of(folder), f"{text} {case.args}", others.__contains__)
            for folder in self._folders:
                if not any(folder.parent == other for other in self._folders):
                    copying.link_neighbours(folder, self.copy_of(folder))
            self.copy_of(script).write_text(text, "utf-8", "surrogateescape")
            if self._borrows_home:
                copying.link_folder(Path.home(), self._home)
            self._hide_caches_in_packages(case)
        except OSError as error:
            space.raise_if_full(error, self.root.parent)
            raise CannotCheck(f"The script's folder could not be copied: {error}") from error
        self._furnished = self._contents()

    def _hide_caches_in_packages(self, case: Case) -> None:
        prefix = interpreter(case.environment).parent.parent
        for site in prefix.resolve().glob("lib/python3*/site-packages"):
            if caches := copying.caches_in_packages(site):
                self._sites[site] = self.root / site.parent.name / site.name
                copying.link_packages(site, self._sites[site], caches)

    def copy_of(self, path: Path) -> Path:
        return self._files / path.relative_to(path.anchor)

    def run(self, case: Case) -> Outcome:
        try:
            self.furnish(case)
        except CannotCheck as error:
            return unchecked(case, str(error))
        script, text = _script_of(case)
        instruments = (_Entering(self), *case.instruments, _Entering(self), _Leaving(self))
        moved = replace(as_script(case), script=self.copy_of(script), text=text, instruments=instruments)
        outcome = run_case(replace(moved, cwd=self.copy_of(self._folders[-1])))
        return self._moved_back(outcome, case)

    def written(self) -> dict[str, Path]:
        """The files that runs have made or changed, but for bytecode, by the names under which a user knows them."""
        before = self._furnished or {}
        changed = [path for path, state in sorted(self._contents().items()) if before.get(path) != state]
        return {self.name_of(path): path for path in changed if ".pyc" not in path.name}

    def inputs(self) -> dict[str, Path]:
        """What was copied into the two folders themselves, but for Python files."""
        entries = (entry for folder in self._folders for entry in sorted(self.copy_of(folder).iterdir()))
        return {entry.name: entry for entry in entries if entry.suffix != ".py" and not entry.is_symlink()}

    def name_of(self, path: Path) -> str:
        places = [(self._home, "~/"), (self._tmp, "$TMPDIR/")]
        places += [(copy, "site-packages/") for copy in self._sites.values()]
        places += [(self.copy_of(folder), "") for folder in self._folders]
        names = (f"{label}{path.relative_to(folder)}" for folder, label in places if path.is_relative_to(folder))
        return next(names, os.path.relpath(path, self.copy_of(self._folders[-1])))

    def _contents(self) -> dict[Path, tuple[int, int]]:
        found = {}
        for folder, _, names in os.walk(self.root):
            for path in (Path(folder, name) for name in names):
                with suppress(OSError):
                    if stat.S_ISREG((status := path.lstat()).st_mode):
                        found[path] = status.st_size, status.st_mtime_ns
        return found

    def enter(self, launch: Launch) -> None:
        variables = launch.variables
        launch.cwd, launch.writable = os.fspath(self.copy_of(self._folders[-1])), [os.fspath(self.root)]
        if variables.get("HOME") != os.fspath(self._home):
            home = variables.get("HOME") or Path.home()
            variables.setdefault("PYTHONUSERBASE", os.path.join(home, ".local"))  # Packages there are no state.
            variables.setdefault("PYENV_ROOT", os.path.join(home, ".pyenv"))
            copies = self._sites | {folder: self.copy_of(folder) for folder in self._folders}
            launch.add_hook(_HOOK, copies={str(folder): str(copy) for folder, copy in copies.items()})
        variables |= {"HOME": os.fspath(self._home), "TMPDIR": os.fspath(self._tmp), "PWD": launch.cwd}
        if not self._borrows_home:
            for name, value in list(variables.items()):
                if name in _HOME_FOLDERS:
                    del variables[name]
                elif "CACHE" in name and os.path.isabs(value) and not os.path.isfile(value):
                    (folder := self._home / ".cache" / name.lower()).mkdir(parents=True, exist_ok=True)
                    variables[name] = os.fspath(folder)

    def original_text(self, text: str) -> str:
        originals = {self._files: "", self._home: str(Path.home()), self._tmp: tempfile.gettempdir()}
        for copy, original in (originals | {copy: str(site) for site, copy in self._sites.items()}).items():
            text = text.replace(os.fspath(copy), original)
        return text

    def _moved_back(self, outcome: Outcome, case: Case) -> Outcome:
        assert case.script
        path, copy = os.path.abspath(case.script), outcome.script and outcome.script.path

        def frame(old: Frame) -> Frame:
            return replace(old, file=old.file and (path if old.file == copy else self.original_text(old.file)))

        return replace(
            outcome.with_frames(frame),
            source=case.source,
            rerun=case.command_line(),
            script=outcome.script and Script(path, outcome.script.text),
        )


def _script_of(case: Case) -> tuple[Path, str]:
    text = as_script(case).text
    assert case.script and text is not None
    return case.script.resolve(), text


class _Entering(Instrument):
    """It comes first, so that a sandbox learns of the workplace, and last, so that its folders are the ones used."""

    def __init__(self, place: Workplace) -> None:
        self._place = place

    def prepare(self, launch: Launch, scratch: Path) -> None:
        self._place.enter(launch)


class _Leaving(Instrument):
    """Takes the workplace's paths out of what the run said, before that goes into a signature."""

    def __init__(self, place: Workplace) -> None:
        self._place = place

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        return outcome.with_output(self._place.original_text)
