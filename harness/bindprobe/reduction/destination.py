"""Where `reduce` puts its result: a file where one is enough, and otherwise a reproducer folder."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from bindprobe.checks import Check
from bindprobe.files import write_text
from bindprobe.model.case import Case
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Script
from bindprobe.reduction import reducer
from bindprobe.reduction.failure import Failure
from bindprobe.reduction.project.bundle import SCRIPT
from bindprobe.reduction.project.steps import MAX_EMBEDDED_BYTES
from bindprobe.reduction.reducer import Reduction
from bindprobe.reproducers import manifest, packing, writing
from bindprobe.running.languages import language_of
from bindprobe.running.launching import read_script
from bindprobe.running.runner import Runner, runs_to_see_again
from bindprobe.shortening import listed

_MAX_EMBEDDED_FOR_A_FILE = 2**20


class Destination:
    """`inputs` are the user's files that the case reads. None of them is ever replaced or moved."""

    def __init__(self, path: Path, inputs: Collection[Path], script: Path) -> None:
        self._path, self._inputs, self._script = path, inputs, Path(os.path.abspath(script))
        if path.is_file():
            inputs = [*inputs, *self._sources_beside(read_script(script)[0].text if script.is_file() else "").values()]
        self._name = script.name if language_of(script).depends_on_file_name else SCRIPT
        """Of the script, in a folder."""
        if path.is_file() and any(map(path.samefile, inputs)):
            raise UsageError(f"The case reads {path}, which is never changed. Choose another place with -o.")
        self._is_stream = path.exists() and not (path.is_file() or path.is_dir())  # such as /dev/stdout
        self._wants_file = self._is_stream or (path.suffix == ".py" and not path.is_dir())
        self._unsaved: tuple[str, Mapping[str, bytes]] | None = None
        self._is_saved = False

    @property
    def max_embedded(self) -> int:
        return _MAX_EMBEDDED_FOR_A_FILE if self._wants_file else MAX_EMBEDDED_BYTES

    def keep(self, text: str, files: Mapping[str, bytes]) -> None:
        """The best so far. A folder is written only at the end, or by `save_the_best`."""
        self._unsaved = (text, files) if files or self._path.is_dir() else None
        if not (self._unsaved or self._is_stream):
            write_text(self._path, text)
            self._is_saved = True

    def save_the_best(self) -> bool:
        """After an interruption. False if there is nothing yet."""
        if self._unsaved and not self._is_stream:
            self._write_folder({self._name: self._unsaved[0]}, self._unsaved[1], None)
            return True
        return self._is_saved

    def save(
        self, reduction: Reduction, case: Case, check: Check, title: str, *, is_sandboxed: bool
    ) -> tuple[Case, list[str]]:
        """Returns the case that runs the saved script, and notes for the user."""
        bundle, files = reduction.bundle, reduction.files or {}
        alone = replace(bundle.original if bundle else case, text=None, instruments=case.instruments)
        alone = alone.with_variables(reduction.variables)
        beside = self._sources_beside(reduction.text)
        if not (files or self._path.is_dir()):
            write_text(self._path, reduction.text)
            if not beside or self._path.absolute().parent.samefile(self._script.parent):
                return replace(alone, script=self._path), []
            entries = filter(None, [alone.environment.classpath, str(self._script.parent)])
            environment = replace(alone.environment, classpath=os.pathsep.join(entries))
            return replace(alone, script=self._path, environment=environment), [
                f"It needs {listed(sorted(beside), 10)} from your project."
            ]
        files = {**files, **{name: source.read_bytes() for name, source in beside.items()}}
        if self._is_stream or (self._wants_file and _runs_beside_its_libraries(reduction, case, check, is_sandboxed)):
            write_text(self._path, reduction.text)
            return replace(case, script=self._path, variables={**case.variables, **reduction.variables}), [
                f"It needs {listed(_names(files), 10)} from your project."
            ]

        expectation = writing.expectation(reduction.outcome, alone)
        if (tries := runs_to_see_again(reduction.outcome)) > 1:
            expectation["repeat"] = 2 * tries
        heading = {"title": title, **check.manifest_keys(), **writing.gate_keys(reduction.outcome)}
        if self._name != SCRIPT:
            heading["script"] = self._name
        text = writing.manifest_text(heading, [expectation])
        self._write_folder({self._name: reduction.text, manifest.NAME: text}, files, bundle.base if bundle else None)
        notes = [f"It needs {listed(_names(files), 10)}, so {self._path} is a folder."] if files else []
        return replace(alone, script=self._path / self._name, cwd=self._path), notes

    def _sources_beside(self, text: str) -> dict[str, Path]:
        sources = language_of(self._script).sources_beside(Script(str(self._script), text))
        return {str(source.relative_to(self._script.parent)): source for source in sources}

    def _write_folder(self, texts: Mapping[str, str], files: Mapping[str, bytes], base: Path | None) -> None:
        folder = Path(os.path.realpath(self._path))
        inside = (path.relative_to(folder) for path in self._inputs if path.is_relative_to(folder))
        packing.pack_files(self._path, texts, files, base, {self._path / path.parts[0] for path in inside})


def _names(files: Mapping[str, bytes]) -> list[str]:
    return sorted(name for name in files if not name.endswith("/")) or sorted(files)


def _runs_beside_its_libraries(reduction: Reduction, case: Case, check: Check, is_sandboxed: bool) -> bool:
    """Whether it needs only compiled libraries, and finds them when it runs in the place of the original."""
    if not (bundle := reduction.bundle) or bundle.modules or bundle.data:
        return False
    in_place = reducer.prepared(replace(case, text=reduction.text), is_sandboxed=is_sandboxed)
    return any(
        map(
            Failure(reduction.outcome).is_alike,
            Runner(in_place, check).repeat(2 * runs_to_see_again(reduction.outcome)),
        )
    )
