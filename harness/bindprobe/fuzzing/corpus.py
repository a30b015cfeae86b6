"""Findings on disk. Each is an ordinary reproducer folder, with a finding.json by which a search recognises it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Literal

import msgspec

from bindprobe.files import decoded, read_bytes
from bindprobe.files.temporary import TemporaryFolder, clear_abandoned
from bindprobe.fuzzing.findings import JAVA_SCRIPT, MISSING_ERROR, PYTHON_SCRIPT, WRONG_NUMBER, Finding, Symptom
from bindprobe.fuzzing.target.steps import MISUSES, Misuse
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.reproducers import manifest, writing
from bindprobe.running.launching import read_script
from bindprobe.running.python.packages import pinned

RECORD = "finding.json"


class _FindingFile(msgspec.Struct, omit_defaults=True):
    format: Literal[1]
    suite: str
    symptom: str
    features: list[str]
    signature: str
    rank: int = 0
    misuse: Misuse | None = None
    unlike: list[str] = []
    """The folders of older findings that look like this one, but whose scripts did not show it, as after a fix."""

    def as_symptom(self) -> Symptom:
        family = next((each for each in (WRONG_NUMBER, MISSING_ERROR) if self.symptom.startswith(each)), self.symptom)
        keys = [] if self.signature.startswith("mismatch:") else [self.symptom]
        return Symptom(self.symptom, frozenset(keys), family, frozenset(self.features))

    def as_misuse(self, title: str) -> Misuse | None:
        """The first release had no such field, and said it in the symptom or the title."""
        kind, _, subject = self.symptom.partition(" ")
        if self.misuse or (kind in MISUSES and MISUSES[kind].state and "." in subject):
            return self.misuse or (kind, subject)
        return ("callback", "") if title.endswith("with a callback") else None


def module_key(module: str) -> str:
    return f"module {module}"


class Corpus:
    """The findings of one suite or module in one folder. New ones are saved with the environment of `case`."""

    def __init__(self, folder: Path, name: str, case: Case, *, pins_releases: bool) -> None:
        self._folder, self._name, self._case, self._pins_releases = folder, name, case, pins_releases
        clear_abandoned(folder)
        self.saved = _load(folder, name)
        """What it held when the search began."""
        self._as_loaded = [replace(finding) for finding in self.saved]  # The search changes those.

    @cached_property
    def _replayed_case(self) -> Case:
        """A saved crash must not stop replaying when a fix is released."""
        return pinned(self._case) if self._pins_releases else self._case

    def save(self, finding: Finding) -> Path:
        """Write its folder whole or not at all, under a name that is free. Nothing in `saved` explains it."""
        outcome, symptom = finding.outcome, finding.symptom
        assert outcome and outcome.script
        record = _FindingFile(1, self._name, symptom.words, sorted(symptom.features), finding.signature, finding.rank)
        record.misuse = finding.misuse
        record.unlike = list(_lookalikes(self._as_loaded, record, self._folder))
        for rival in _load(self._folder, self._name):  # Another search may have saved it since.
            assert rival.folder
            if rival.signature == finding.signature and _name(rival.folder, self._folder) not in record.unlike:
                return rival.folder
        heading = {"title": finding.title, "mode": finding.check.name, **writing.gate_keys(outcome)}
        heading |= finding.manifest_keys
        if finding.script_name == JAVA_SCRIPT:
            heading["script"] = JAVA_SCRIPT
        if finding.twin:
            heading["reference_script"] = PYTHON_SCRIPT
        case = replace(self._replayed_case, timeout=finding.timeout or self._case.timeout)
        files = {
            **({PYTHON_SCRIPT: finding.twin} if finding.twin else {}),
            finding.script_name: outcome.script.text,
            manifest.NAME: writing.manifest_text(heading, [writing.expectation(outcome, case)]),
            RECORD: json.dumps(msgspec.to_builtins(record), indent=2) + "\n",
        }
        words = writing.folder_name(finding.title.replace("<0", " negative"))
        return _write(self._folder / f"{words}-{finding.signature[-8:]}", files)


def _load(corpus: Path, suite: str) -> list[Finding]:
    found = []
    for path in sorted(corpus.rglob(RECORD)):
        if any(part.startswith(".") for part in path.relative_to(corpus).parts):  # a draft that was never finished
            continue
        try:
            record = msgspec.json.decode(decoded(read_bytes(path, manifest.MAX_BYTES))[0], type=_FindingFile)
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is damaged: {error}. Restore it, or delete its folder.") from error
        if record.suite == suite:
            folder, title = path.parent, manifest.load(path.parent).title
            finding = Finding(
                record.as_symptom(), record.signature, title, rank=record.rank, folder=folder, is_new=False
            )
            finding.misuse = record.as_misuse(title)
            finding.is_java = (folder / JAVA_SCRIPT).exists()
            if finding.is_java and (folder / PYTHON_SCRIPT).exists():
                finding.twin = read_script(folder / PYTHON_SCRIPT)[0].text
            found.append(finding)
    return found


def adopt(corpus: Path, suite: str, name: str, files: Mapping[str, str]) -> Path | None:
    """Keep a finding that was made elsewhere, unless the corpus already explains it."""
    if not all(re.fullmatch(r"\w[\w.-]*", each) for each in (name, *files)) or RECORD not in files:
        raise CannotCheck(f"A worker sent a finding that makes no sense: {name!r}.")
    record = msgspec.json.decode(files[RECORD], type=_FindingFile)
    if set(_lookalikes(_load(corpus, suite), record, corpus)) - set(record.unlike):
        return None
    return _write(corpus / name, files)


def _lookalikes(findings: Iterable[Finding], record: _FindingFile, corpus: Path) -> Iterator[str]:
    """The folders of the findings that would explain this one, judging by their records alone."""
    for known in findings:
        if known.folder and (known.signature == record.signature or known.symptom.explains(record.as_symptom())):
            yield _name(known.folder, corpus)


def _name(folder: Path, corpus: Path) -> str:
    return folder.relative_to(corpus).as_posix()


def _write(folder: Path, files: Mapping[str, str]) -> Path:
    corpus = folder.parent
    try:
        corpus.mkdir(parents=True, exist_ok=True)
        with TemporaryFolder(corpus) as drafts:
            (draft := drafts / "finding").mkdir()
            for name, text in files.items():
                (draft / name).write_text(text, "utf-8")
            places = chain([folder], (corpus / f"{folder.name}-{number}" for number in count(2)))
            return next(place for place in places if _holds_the_same(place, draft) or _moved_to(place, draft))
    except OSError as error:
        script = files.get(JAVA_SCRIPT) or files[PYTHON_SCRIPT]
        raise CannotCheck(f"Cannot save a finding in {corpus}: {error.strerror}. Its script was:\n{script}") from error


def _holds_the_same(folder: Path, draft: Path) -> bool:
    """Whether this very script and manifest are there, as when a bug that comes and goes is found again."""
    pairs = [(folder / file.name, file) for file in draft.iterdir() if file.name != RECORD]
    is_same = all(saved.is_file() and saved.read_bytes() == new.read_bytes() for saved, new in pairs)
    return is_same and (folder / RECORD).is_file()


def _moved_to(folder: Path, draft: Path) -> bool:
    if os.path.lexists(folder):
        return False
    try:
        draft.rename(folder)
    except OSError:
        if os.path.lexists(folder):  # Another search was quicker.
            return False
        raise
    return True
