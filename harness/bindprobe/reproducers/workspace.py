"""The scratch copy of a reproducer folder, in which its set-up and its script run."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bindprobe.files import space
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.languages import language_of
from bindprobe.running.supervisor import run_case
from bindprobe.shortening import end_of

MAX_FOLDER_BYTES = 2**30
SETUP_SECONDS = 900


@contextmanager
def copy_of(folder: Path) -> Iterator[Path]:
    with TemporaryFolder() as scratch:
        yield _copy(folder.resolve(), scratch.resolve())


def _copy(folder: Path, scratch: Path) -> Path:
    copy = scratch / folder.name
    try:
        if sum(path.lstat().st_size for path in folder.rglob("*")) > MAX_FOLDER_BYTES:
            raise CannotCheck(f"{folder} is larger than the limit of {MAX_FOLDER_BYTES // 2**30} GiB for a reproducer.")
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("__pycache__", ".git"))
        make_writable(copy)
    except OSError as error:
        space.raise_if_full(error, scratch.parent)
        raise CannotCheck(f"Cannot copy {folder}: {error}") from error
    return copy


def make_writable(copy: Path) -> None:
    """The original may be read-only, as an installed example is. Its copy could then not be changed or replaced."""
    for path in (copy, *copy.rglob("*")):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)


def set_up(command: str | Sequence[str], case: Case, copy: Path) -> None:
    """Run a shell line or a list of words in the copy, with the case's interpreter first on the PATH."""
    words = ("/bin/sh", "-c", command) if isinstance(command, str) else tuple(command)
    environment = language_of(case.script).for_building(replace(case.environment, reference=False))
    outcome = run_case(Case(None, words, environment, case.variables, copy, SETUP_SECONDS))
    if outcome.verdict is Verdict.UNCHECKED:
        raise CannotCheck(outcome.message)
    if outcome.verdict is not Verdict.OK:
        output = end_of(f"{outcome.stdout}{outcome.stderr}".strip(), 2000)
        raise CannotCheck(f"`setup` failed: {outcome.message or outcome.signal}\n{output}".strip())


def in_copy(environment: Environment, folder: Path, copy: Path) -> Environment:
    """The environment with its class path in the copy, where `setup` builds things."""
    home = Path(os.path.abspath(folder))
    entries = map(Path, (environment.classpath or "").split(os.pathsep)) if environment.classpath else ()
    moved = [copy / entry.relative_to(home) if entry.is_relative_to(home) else entry for entry in entries]
    return replace(environment, classpath=os.pathsep.join(map(str, moved)) or None)


def moved_back(outcome: Outcome, copy: Path, folder: Path) -> Outcome:
    """The outcome with the copy's paths, which are about to vanish, replaced by the folder's."""

    def original(path: str) -> str:
        return os.path.abspath(folder / Path(path).relative_to(copy)) if Path(path).is_relative_to(copy) else path

    return moved(outcome, original)


def moved(outcome: Outcome, new_path: Callable[[str], str]) -> Outcome:
    """The outcome with new paths in its script and its frames, and the script's new path in what it printed."""
    if script := outcome.script:
        path = new_path(script.path)
        outcome = replace(outcome, script=replace(script, path=path))
        outcome = outcome.with_output(lambda output: output.replace(script.path, path))
    return outcome.with_frames(lambda frame: replace(frame, file=frame.file and new_path(frame.file)))


def saved_as(outcome: Outcome, file: Path) -> Outcome:
    """The outcome of a script that ran under another name, with the name of the file that now holds it."""
    old, new = outcome.script and outcome.script.path, os.path.abspath(file)
    return replace(moved(outcome, lambda path: new if path == old else path), source=os.fspath(file))
