"""The user's project behind a command that starts a JVM, and their own source lines in its stacks."""

from __future__ import annotations

import os
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from bindprobe.cases.scripts import MAX_SCRIPT_BYTES
from bindprobe.files import decoded
from bindprobe.identity.runtimes import is_java_platform
from bindprobe.model.case import Case
from bindprobe.model.outcome import Frame, Outcome, Script
from bindprobe.shortening import start_of

BUILD_FILES = ("pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts", "build.sbt")
_BUILD_OUTPUTS = ("target", "build")
_PACKAGE = re.compile(r"^[ \t]*package[ \t]+(?!object\b)([\w.`]+)(\s*\{|[ \t]*:)?", re.MULTILINE)
_MAX_FOLDERS = 50_000
_MAX_LINE = 400


def projects_of(case: Case) -> list[Path]:
    """The builds around a command's working folder, and around the files and folders that its words name."""
    cwd = Path(os.path.realpath(case.cwd or "."))
    named = (cwd / part for word in case.args[1:] for part in word.rpartition("=")[2].split(os.pathsep) if part)
    places = [cwd, *(Path(os.path.realpath(path)) for path in named if os.path.exists(path))]
    return list(dict.fromkeys(filter(None, map(_build_around, places))))


def _build_around(path: Path) -> Path | None:
    """With the builds that it is a module of."""
    found = None
    for folder in (path, *path.parents):
        if folder in (Path.home(), folder.parent) or (found and not is_build(folder)):
            break
        found = folder if is_build(folder) else None
    return found


def is_build(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in BUILD_FILES)


def is_build_output(folder: Path) -> bool:
    return folder.name in _BUILD_OUTPUTS and is_build(folder.parent)


def in_own_source(outcome: Outcome, case: Case) -> Outcome:
    """With the paths and text of the user's own lines. The innermost of them becomes the outcome's `line`."""
    stacks = [outcome.frames, *(each.frames for each in outcome.threads), *(each.frames for each in outcome.story)]
    names = {frame.file for stack in stacks for frame in stack if frame.file and _may_be_own(frame)}
    cwd = Path(os.path.realpath(case.cwd or "."))
    sources = _Sources(names, list(dict.fromkeys([*projects_of(case), cwd])))

    def placed(frames: Sequence[Frame]) -> tuple[Frame, ...]:
        return tuple(map(sources.placed, frames))

    frames = placed(outcome.frames)
    own = next((frame for frame in frames if frame.file in sources.texts and frame.line), None)
    script = Script(own.file, sources.texts[own.file]) if own and own.file else None

    def line_in_script(stack: Sequence[Frame]) -> int | None:
        return next((frame.line for frame in stack if script and frame.file == script.path), None)

    story = [replace(each, frames=placed(each.frames)) for each in outcome.story]
    story = [replace(each, line=line_in_script(each.frames)) for each in story]
    return replace(
        outcome.with_story(story),
        frames=frames,
        threads=tuple(replace(each, frames=placed(each.frames)) for each in outcome.threads),
        script=script,
        line=own.line if own else outcome.line,
    )


def _may_be_own(frame: Frame) -> bool:
    return frame.kind == "java" and not is_java_platform(frame)


class _Sources:
    """A frame has its file's name and its class's package. A file of that name counts if it declares that package."""

    def __init__(self, names: Collection[str], roots: Sequence[Path]) -> None:
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in _files_named(names, roots) if names else ():
            self._paths[path.name].append(path)
        self._text_of = cache(_text_of)
        self.texts: dict[str, str] = {}
        """Of the files that frames were placed in, by path."""

    def placed(self, frame: Frame) -> Frame:
        if not _may_be_own(frame):
            return frame
        owner, _, method = (frame.function or "").rpartition(".")
        paths = self._paths.get(frame.file or "", ())
        fitting = [path for path in paths if _could_hold(self._text_of(path), owner.rpartition(".")[0], frame.line)]
        # Two modules may each have such a file.
        fitting.sort(key=lambda path: method not in self._text_of(path))
        if not fitting:
            return frame
        file, text = os.fspath(fitting[0]), self._text_of(fitting[0])
        self.texts[file] = text
        quoted = start_of(text.split("\n")[frame.line - 1].strip(), _MAX_LINE) if frame.line else None
        return replace(frame, file=file, source_text=quoted)


def _could_hold(text: str, package: str, line: int | None) -> bool:
    """Scala may state a package in several clauses. One that opens a block, as a package object does, may not count."""
    declared = {""}
    for name, opens_block in [*_PACKAGE.findall(text), *re.findall(r"(?m)^package object (\w+)(\s)", text)]:
        longer = {f"{outer}.{name}".replace("`", "").lstrip(".") for outer in declared}
        declared = {each for each in longer if package.startswith(each)} | (declared if opens_block else set())
    return bool(text) and package in declared and (line or 0) <= text.count("\n") + 1


def _text_of(path: Path) -> str:
    with suppress(OSError):
        if path.stat().st_size <= MAX_SCRIPT_BYTES:
            return decoded(path.read_bytes())[0]
    return ""


def _files_named(names: Collection[str], roots: Sequence[Path]) -> Iterator[Path]:
    """The shallowest first, and none from hidden folders or from a reproducer that holds a copy of the project."""
    waiting, seen = deque(roots), set(roots)
    while waiting and len(seen) - len(waiting) < _MAX_FOLDERS:
        folder = waiting.popleft()
        with suppress(OSError):
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            if folder not in roots and any(entry.name == "reproducer.toml" for entry in entries):
                continue
            yield from (Path(entry.path) for entry in entries if entry.name in names and entry.is_file())
            below = (each for each in entries if each.is_dir(follow_symlinks=False) and not each.name.startswith("."))
            new = [path for each in below if each.name != "node_modules" and (path := Path(each.path)) not in seen]
            waiting += new
            seen.update(new)
