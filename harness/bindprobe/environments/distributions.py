"""What is installed in a Python environment: its search path, its distributions, and the owner of each file."""

from __future__ import annotations

import base64
import csv
import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.errors import CannotCheck
from bindprobe.shortening import end_of

_START_LIMIT = 60


@dataclass(frozen=True, slots=True)
class Recorded:
    hash: str
    size: str

    @property
    def digest(self) -> str | None:
        algorithm, _, value = self.hash.partition("=")
        with suppress(ValueError):
            if algorithm == "sha256" and len(value.rstrip("=")) == 43:
                return base64.urlsafe_b64decode(value + "=").hex()
        return None


@dataclass(frozen=True, slots=True, eq=False)
class Distribution:
    name: str
    version: str
    folder: Path
    files: dict[str, Recorded]
    """By absolute path, as the installer recorded them."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def text(self, name: str) -> str:
        """A file of its metadata; empty if there is none."""
        with suppress(OSError):
            return (self.folder / name).read_text("utf-8", "replace")
        return ""

    @property
    def reinstall(self) -> str:
        return f"`pip install --force-reinstall --no-deps {self.name}=={self.version}`"


class InstalledPackages:
    def __init__(self, python: Path, variables: Mapping[str, str]) -> None:
        facts = _describe(python, variables)
        self.path: list[str] = facts["path"]
        self.editable: list[str] = facts["editable"]
        self.suffixes: list[str] = facts["suffixes"]
        self.standard_library = str(facts["standard"])
        self.executable = str(facts["executable"])
        self.version = str(facts["version"])
        self.unread: dict[str, Exception] = {}
        """The paths that could not be read."""
        self.distributions = [found for folder in self.path for found in self._distributions(folder)]
        self.owners: dict[str, list[Distribution]] = defaultdict(list)
        for distribution in self.distributions:
            for file in distribution.files:
                self.owners[file].append(distribution)

    def owner(self, path: str) -> Distribution | None:
        return next(iter(self.owners.get(path, ())), None)

    def _distributions(self, folder: str) -> Iterator[Distribution]:
        for place in sorted(Path(folder).glob("*.dist-info")):
            name, _, version = place.stem.partition("-")
            try:
                with open(place / "RECORD", encoding="utf-8", errors="surrogateescape", newline="") as record:
                    rows = [row for row in csv.reader(record) if len(row) == 3 and not row[0].endswith(".pyc")]
            except (FileNotFoundError, NotADirectoryError):
                continue  # System package managers leave the record out, and keep files from clashing themselves.
            except (OSError, csv.Error) as error:
                self.unread[str(place / "RECORD")] = error
                continue
            files = {os.path.normpath(os.path.join(folder, file)): Recorded(*rest) for file, *rest in rows}
            yield Distribution(name.replace("_", "-"), version, place, files)


def _describe(python: Path, variables: Mapping[str, str]) -> dict[str, list[str]]:
    variables = {**variables, "LSAN_OPTIONS": "detect_leaks=0"}  # or, under ASan, CPython's leaks would fail it
    with TemporaryFolder() as scratch:
        # Not through standard output, where start-up hooks may print.
        answer = scratch / "answer.json"
        command: list[str | Path] = [python, "-B", Path(__file__).with_name("target") / "describe.py", answer]
        try:
            done = subprocess.run(
                command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=_START_LIMIT, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CannotCheck(f"{python} could not be started: {error}") from error
        if done.returncode or not answer.exists():
            said = end_of(done.stderr.decode(errors="replace").strip(), 1000)
            raise CannotCheck(f"{python} did not report its search path. Is it CPython 3.8 or later?\n{said}".strip())
        facts: dict[str, list[str]] = json.loads(answer.read_bytes())
        return facts
