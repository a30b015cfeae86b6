"""Finding the source of frames, from the paths that the compiler or the interpreter recorded."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bindprobe.files import decoded
from bindprobe.identity import cython
from bindprobe.identity.blame import culprit
from bindprobe.identity.runtimes import is_runtime
from bindprobe.model.outcome import Frame, Listing, Outcome
from bindprobe.shortening import start_of

_CONTEXT = 4
_MAX_BYTES = 64 * 2**20
_MAX_LINE = 400
_FOLDERS_UP = 3


def with_source(outcome: Outcome, libraries: Mapping[str, str], folders: Sequence[Path]) -> Outcome:
    """`libraries` has paths by base name. `folders` are the working directory, and others where a checkout may be."""
    sources = _Sources(outcome, libraries, folders)

    def quoted(frames: Sequence[Frame]) -> tuple[Frame, ...]:
        return tuple(map(sources.quoted, frames))

    blamed = culprit(outcome.frames)
    listing = sources.around(blamed) if blamed else None
    notes = list(outcome.notes)
    if listing and blamed and _is_newer(listing.path, libraries.get(blamed.library or "")):
        notes.append(f"{os.path.basename(listing.path)} is newer than {blamed.library}, so its lines may have moved.")
    failed = outcome.failed_allocation
    return replace(
        outcome,
        failed_allocation=failed and replace(failed, frames=quoted(failed.frames)),
        frames=quoted(outcome.frames),
        threads=tuple(replace(each, frames=quoted(each.frames)) for each in outcome.threads),
        story=tuple(replace(each, frames=quoted(each.frames)) for each in outcome.story),
        leaks=tuple(replace(each, frames=quoted(each.frames)) for each in outcome.leaks),
        culprit_source=listing,
        notes=tuple(notes),
    )


def _is_newer(source: str, library: str | None) -> bool:
    with suppress(OSError):
        return library is not None and os.path.getmtime(source) > os.path.getctime(library)
    return False


class _Sources:
    def __init__(self, outcome: Outcome, libraries: Mapping[str, str], folders: Sequence[Path]) -> None:
        self._script, self._libraries, self._folders = outcome.script, libraries, folders
        self._read: dict[Path, list[str]] = {}

    def quoted(self, frame: Frame) -> Frame:
        listing = None if is_runtime(frame) else self.around(frame)
        if not (listing and frame.line):
            return frame
        text = listing.lines[frame.line - listing.start].strip()
        written = cython.source_of(frame, self._lines(Path(listing.path))) if cython.is_cythons(frame) else None
        return replace(frame, source_text=text, cython_source=written)

    def around(self, frame: Frame) -> Listing | None:
        if not (frame.file and frame.line and frame.line > 0):
            return None
        for path, lines in self._candidates(frame, frame.file):
            if frame.line <= len(lines):
                start = max(1, frame.line - _CONTEXT)
                shown = lines[start - 1 : frame.line + _CONTEXT]
                return Listing(path, start, tuple(start_of(line.rstrip(), _MAX_LINE) for line in shown))
        return None

    def _candidates(self, frame: Frame, file: str) -> Iterator[tuple[str, list[str]]]:
        if self._script and file == self._script.path:
            yield file, self._script.text.split("\n")
            return
        recorded = Path(frame.build_folder or self._folders[0], file)
        yield os.path.normpath(recorded), self._lines(recorded)
        if frame.kind != "native":
            return
        # The tree has moved, or was built in a temporary copy. A file of that name counts if it has the function.
        name = re.findall(r"\w+", re.sub(r"<.*>|\.\w+", "", frame.function or ""))[-1:]
        library = self._libraries.get(frame.library or "")
        roots = [*(Path(library).parents[:_FOLDERS_UP] if library else ()), *self._folders]
        parts = Path(os.path.normpath(recorded)).parts
        for path in (root.joinpath(*parts[first:]) for first in range(1, len(parts)) for root in roots):
            if name and any(name[0] in line for line in self._lines(path)):
                yield os.fspath(path), self._lines(path)

    def _lines(self, path: Path) -> list[str]:
        if path not in self._read:
            self._read[path] = []
            with suppress(OSError, ValueError):
                if path.is_file() and path.stat().st_size <= _MAX_BYTES:
                    self._read[path] = decoded(path.read_bytes())[0].removesuffix("\n").split("\n")
        return self._read[path]
