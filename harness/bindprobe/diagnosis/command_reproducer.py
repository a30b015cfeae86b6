"""The reproducer folder of a command that is not Python: a copy of its working folder, and the command."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from bindprobe.diagnosis import jvm_command
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.pins import pins_for
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.files import outputs, write_text
from bindprobe.model.case import DEFAULT_TIMEOUT
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.outcome import Verdict
from bindprobe.reduction.project.ownership import MAX_BYTES, MAX_FILES
from bindprobe.reproducers import gate, manifest, plan, writing
from bindprobe.running.opened import OpenRecorder, source_file
from bindprobe.running.runner import Runner, runs_to_see_again
from bindprobe.running.shield.denial import Denial
from bindprobe.running.shield.roots import is_installation, working_folder
from bindprobe.shortening import listed


class WriteCommandReproducer(Experiment):
    """With the files that the command opens or, if those are not enough, as for `make`, with all of its folder."""

    name = "reproducer"
    needs_time = False

    def __init__(self, folder: Path, title: str) -> None:
        self._folder, self._title = folder, title

    def run(self, diagnosis: Diagnosis) -> str:
        home = working_folder(diagnosis.case)
        fault = None
        for chosen in self._choices(diagnosis, home):
            files = _within_the_limit(chosen, home)
            with outputs.draft_folder(self._folder) as draft:
                for file in files:
                    _copy(file, draft / file.relative_to(home))
                write_text(draft / manifest.NAME, self._manifest(diagnosis, home, diagnosis.case.environment))
                if not (fault := _fault_in_replay(draft, home)):
                    pins = "" if diagnosis.timeline else self._pin(diagnosis, draft, home)
                    originals = {name: home / name for name in os.listdir(draft) if name != manifest.NAME}
                    outputs.install(draft, self._folder, originals, diagnosis.opened)
                    diagnosis.has_written_reproducer = True
                    names = [os.fspath(file.relative_to(home)) for file in files]
                    what = f"the command, with {listed(names, 30)}" if names else "the command"
                    return f"{what}. {pins}" if pins else what
        raise CannotCheck(f"The command does not fail alike in a copy of its working folder: {fault}.")

    def _pin(self, diagnosis: Diagnosis, draft: Path, home: Path) -> str:
        files = filter(Path.is_file, draft.rglob("*.py"))
        modules = {os.fspath(file.relative_to(draft)): file.read_bytes() for file in files}
        if not modules:
            return ""
        return pins_for("", modules, diagnosis).put_in(
            lambda where: write_text(draft / manifest.NAME, self._manifest(diagnosis, home, where)),
            lambda: _fault_in_replay(draft, home),
            diagnosis,
        )

    def _choices(self, diagnosis: Diagnosis, home: Path) -> Iterator[Iterable[Path]]:
        opened = list(self._opened(diagnosis))
        if sources := list(jvm_command.as_sources(opened, home)):
            yield sources
        yield opened
        yield self._all(diagnosis)

    def _opened(self, diagnosis: Diagnosis) -> Iterator[Path]:
        """A program that is only executed is never opened, so what the command's words name counts too."""
        case, recorder = diagnosis.case, OpenRecorder(diagnosis.case)
        Runner(recorder.watched, diagnosis.check).fresh()
        home = working_folder(case)
        named = {Path(os.path.normpath(home / word.rpartition("=")[2])) for word in case.args}
        for path in sorted({*map(source_file, recorder.read), *named}):
            if path.is_relative_to(home) and os.path.isfile(path):
                folders = [folder for folder in path.parents if folder != home and folder.is_relative_to(home)]
                if not any(map(self._is_left_out, folders)):
                    yield path

    def _all(self, diagnosis: Diagnosis) -> Iterator[Path]:
        """But for hidden files, which may hold secrets."""
        for folder, folders, files in os.walk(working_folder(diagnosis.case)):
            folders[:] = sorted(
                name for name in folders if name[0] != "." and not self._is_left_out(Path(folder, name))
            )
            yield from filter(os.path.isfile, (Path(folder, name) for name in sorted(files) if name[0] != "."))

    def _is_left_out(self, folder: Path) -> bool:
        is_output = folder in (self._folder.resolve(), self._folder.resolve().parent)
        return is_output or folder.name in ("__pycache__", ".git") or is_installation(folder)

    def _manifest(self, diagnosis: Diagnosis, home: Path, where: Environment) -> str:
        case, timeline = diagnosis.case, diagnosis.timeline
        seen = [(where, diagnosis.misuse_in_original or diagnosis.outcome)]
        if timeline:
            trials = [timeline.trials[release] for release in (timeline.anchor, timeline.first_fixed) if release]
            seen = [(trial.environment, trial.outcome) for trial in trials]
        tries = runs_to_see_again(diagnosis.outcome)
        expectations = []
        for environment, outcome in seen:
            expectation = writing.expectation(
                replace(outcome, line=None), replace(case, args=(), environment=environment), diagnosis.failures
            )
            if case.timeout > DEFAULT_TIMEOUT:
                expectation["timeout"] = case.timeout
            is_rare = tries > 1 and outcome.verdict is not Verdict.OK
            expectations.append(expectation | ({"repeat": 2 * tries} if is_rare else {}))
        heading = {"title": self._title, "command": [word.replace(f"{home}/", "./") for word in case.args]}
        return writing.manifest_text(
            heading | diagnosis.check_for_releases.manifest_keys() | {"gate": True}, expectations
        )


def _within_the_limit(found: Iterable[Path], home: Path) -> list[Path]:
    files: list[Path] = []
    size = 0
    for file in found:
        size += file.stat().st_size
        if len(files) == MAX_FILES or size > MAX_BYTES:
            raise UsageError(
                f"{home} is past the limit of {MAX_FILES:,} files and {MAX_BYTES // 2**20} MiB for a copy."
            )
        if file != home / manifest.NAME:
            files.append(file)
    return files


def _copy(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(file, target)  # with its time, which `make` goes by


def _fault_in_replay(draft: Path, home: Path) -> str | None:
    """The command cannot read its original files meanwhile, so one that it names by an absolute path is missed."""
    installed = [folder for folder in home.iterdir() if folder.is_dir() and is_installation(folder)]
    originals = [file for file in draft.iterdir() if file.name != manifest.NAME]
    denial = Denial([home / file.name for file in originals], installed, of_reading=True)
    for replay in plan.replays([draft]):
        expectation = gate.judged(replace(replay, case=replace(replay.case, instruments=(denial,)))).expectation
        assert expectation
        if not expectation.holds:
            return "; ".join(expectation.differences).rstrip(".")
    return None
