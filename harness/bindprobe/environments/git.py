"""Reading a git repository, and cloning one of its commits. Nothing here writes to the repository."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bindprobe.environments.tools import run_tethered
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.shortening import end_of

# Set by a git hook or `git bisect run`, these would lead a command in a clone back to the user's repository.
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")
_SETTINGS = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "log.showSignature=false")
_SUBMODULE_MODE = "160000"


class GitFailed(CannotCheck):
    """git ran, and gave an error."""


def without_locations(variables: Mapping[str, str]) -> dict[str, str]:
    """For a command that may run git."""
    kept = {name: value for name, value in variables.items() if name not in _LOCATIONS}
    return kept | {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}  # `status` would refresh the index.


def git(folder: Path, *words: str | Path) -> str:
    command = ["git", "-C", folder, *(word for each in _SETTINGS for word in ("-c", each)), *words]
    if not shutil.which("git"):
        raise CannotCheck("git could not be run: it is not on the PATH.")
    done = run_tethered(command, without_locations(os.environ), stderr=subprocess.PIPE)
    if done.returncode:
        raise GitFailed(f"git {words[0]}: {end_of(done.stderr.decode(errors='replace').strip(), 500)}")
    return os.fsdecode(done.stdout).removesuffix("\n")


@dataclass(frozen=True, slots=True)
class Repository:
    root: Path
    project: str
    """The folder that was named, relative to the root."""

    @classmethod
    def around(cls, folder: Path) -> Repository:
        """Raises UsageError if the folder is in no checkout."""
        try:
            root = Path(git(folder, "rev-parse", "--show-toplevel"))
        except GitFailed as error:
            raise UsageError(f"{folder} is not a git checkout ({error}).") from error
        return cls(root, os.path.relpath(folder.resolve(), root))

    @property
    def folder(self) -> Path:
        return self.root / self.project

    def commit(self, revision: str) -> str:
        """The full hash."""
        try:
            return git(self.root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except GitFailed as error:
            is_shallow = git(self.root, "rev-parse", "--is-shallow-repository") == "true"
            advice = " The clone is shallow: fetch the rest with `git fetch --unshallow`." if is_shallow else ""
            raise UsageError(f"{revision!r} is not a commit of {self.root}.{advice}") from error

    def is_dirty(self) -> bool:
        """Whether a tracked file has changed, as `git describe --dirty` means it."""
        return bool(git(self.root, "status", "--porcelain", "--untracked-files=no"))

    def tracks_the_folder(self) -> bool:
        return bool(git(self.folder, "ls-files", "--", "."))

    def earlier_revision(self) -> str:
        """The last tag before HEAD or, with none, the first commit."""
        with suppress(GitFailed):
            return git(self.root, "describe", "--tags", "--abbrev=0", "HEAD^")
        return git(self.root, "rev-list", "--first-parent", "--max-parents=0", "HEAD")[:12]

    def merge_base(self, one: str, other: str) -> str | None:
        with suppress(GitFailed):
            return git(self.root, "merge-base", one, other)
        return None

    def parents(self, commit: str) -> list[str]:
        return git(self.root, "rev-parse", f"{commit}^@").split()

    def between(self, old: str, new: str) -> list[str]:
        """The commits that `new` has and `old` has not, parents before their children."""
        return git(self.root, "rev-list", "--topo-order", "--reverse", new, f"^{old}", "--").split()

    def line(self, old: str, new: str) -> list[str]:
        """From an ancestor to `new`, each a parent of the next. It keeps to first parents where they lead there."""
        rows = git(self.root, "rev-list", "--ancestry-path", "--parents", new, f"^{old}", "--").splitlines()
        parents = {commit: rest for commit, *rest in map(str.split, rows)}
        line = [new]
        while line[-1] != old:
            line.append(next(each for each in parents[line[-1]] if each == old or each in parents))
        return line[::-1]

    def dates(self, old: str, new: str) -> dict[str, str]:
        """Of `old` and the commits that `new` adds to it, parents before their children."""
        rows = git(self.root, "log", "--topo-order", "--reverse", "--format=%H %cs", new, f"^{old}", "--").splitlines()
        return {old: self.date(old)} | dict(row.split() for row in rows)

    def date(self, commit: str) -> str:
        return git(self.root, "log", "-1", "--format=%cs", commit, "--")

    def subject(self, commit: str) -> str:
        return os.fsencode(git(self.root, "log", "-1", "--format=%s", commit, "--")).decode(errors="replace")

    def clone(self, commit: str, target: Path) -> None:
        """With its tags, from which some back ends take the version, and its submodules."""
        _clone(Path(git(self.root, "rev-parse", "--absolute-git-dir")), self.root, commit, target)


def _clone(store: Path, checkout: Path, commit: str, target: Path) -> None:
    """`store` is a git folder, whose objects the clone borrows. `checkout` is its work tree, which may not exist."""
    git(target.parent, "clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--", store, target)
    git(target, "checkout", "--quiet", "--detach", commit)
    origin = os.fspath(checkout)
    with suppress(GitFailed):
        origin = git(target, "config", "--file", store / "config", "remote.origin.url")
    git(target, "config", "remote.origin.url", origin)  # A submodule's address may be relative to it.
    for name, path, pinned in _submodules(target):
        stores = [store / "modules" / name, checkout / path / ".git"]
        if local := next((each for each in stores if each.is_dir() and _has(each, pinned)), None):
            _clone(local, checkout / path, pinned, target / path)
        else:
            git(target, "submodule", "update", "--quiet", "--init", "--recursive", "--", path)


def _submodules(clone: Path) -> list[tuple[str, str, str]]:
    """The name, path and commit of each."""
    try:
        listed = git(clone, "config", "--file=.gitmodules", "--null", "--get-regexp", r"^submodule\..*\.path$")
    except GitFailed:
        return []
    found = []
    for key, _, path in (entry.partition("\n") for entry in listed.split("\0") if entry):
        staged = git(clone, "ls-files", "--stage", "--", path).split()
        if staged[:1] == [_SUBMODULE_MODE]:
            found.append((key.removeprefix("submodule.").removesuffix(".path"), path, staged[1]))
    return found


def _has(store: Path, commit: str) -> bool:
    with suppress(GitFailed):
        # Its own work tree may be gone, as after `git rm`.
        git(store, f"--git-dir={store}", f"--work-tree={store}", "cat-file", "-e", commit)
        return True
    return False
