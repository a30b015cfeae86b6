"""The native libraries on a JVM class path, in the order in which a class loader finds them."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple, cast

from bindprobe.conflicts import elf
from bindprobe.conflicts.findings import is_native
from bindprobe.model.outcome import Provider
from bindprobe.running.jvm.open_jars import UNREADABLE as UNREADABLE
from bindprobe.running.jvm.open_jars import class_path_of, text_in

_MAX_LIBRARY = 4 * 2**30
_MAX_UNPACKED, _MAX_DEPTH = 8 * 2**30, 3
ARCHIVES = (".jar", ".war", ".ear")
_OWN_CLASSES = re.compile(r"^(?:BOOT|WEB)-INF/classes/")
_RELEASE = re.compile(
    r"(?P<family>[A-Za-z0-9]+).*?-(?P<version>\d+(?:\.\d+)+(?:-\d+\b)?(?:-(?:SNAPSHOT|(?i:rc|m|beta|alpha)\d*))?)"
)


class Jar(NamedTuple):
    """A jar or a folder in which a class loader looks."""

    entry: Path
    """As the user knows it, such as `app.jar!/BOOT-INF/lib/mesh.jar`."""
    file: Path
    """Where it can be read."""


@dataclass(frozen=True)
class JarResource:
    """One native library in a jar or a folder."""

    jar: Jar
    member: str

    @property
    def entry(self) -> Path:
        return self.jar.entry

    @property
    def name(self) -> str:
        """As a class loader is asked for it."""
        return _OWN_CLASSES.sub("", self.member)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.jar.file.is_dir():
            with (self.jar.file / self.member).open("rb") as file:
                yield file
        else:
            with zipfile.ZipFile(self.jar.file) as jar, jar.open(self.member) as file:
                yield file

    @cached_property
    def digest(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(cast(BufferedIOBase, file), "sha256").hexdigest()

    @cached_property
    def elf(self) -> elf.Elf | None:
        with self.open() as file, tempfile.TemporaryFile() as copy, suppress(elf.DamagedElf):
            if file.read(4) == elf.MAGIC:
                copy.write(elf.MAGIC)
                shutil.copyfileobj(file, copy)
                copy.flush()
                return elf.Elf(copy)
        return None

    @property
    def release(self) -> tuple[str, str] | None:
        """The first word of its jar's name, and the version in it."""
        match = _RELEASE.match(self.entry.name)
        return (match["family"].lower(), match["version"]) if match else None

    def provider(self, wins: bool) -> Provider:
        return Provider(self.name, os.fspath(self.entry), self.digest, wins)


def entries(classpath: str) -> list[Path]:
    """As the JVM reads it: `folder/*` is the jars there, and a jar brings in those that its manifest names."""
    found: dict[str, Path] = {}
    waiting = [path for word in classpath.strip().split(os.pathsep) if word for path in _expanded(word)]
    while waiting:
        path = waiting.pop(0)
        if (real := os.path.realpath(path)) not in found:
            found[real] = path
            waiting = [each for each in _named_by(path) if each.exists()] + waiting
    return list(found.values())


def classpath_of_command(words: Sequence[str], cwd: Path) -> str | None:
    """What a `java` command names with `-jar` or `-cp`, if any of it exists."""
    if not words or os.path.basename(words[0]) != "java":
        return None
    named = None
    for previous, word in pairwise(words):
        if previous in ("-jar", "-cp", "-classpath", "--class-path"):
            named = word
        elif word.startswith("--class-path="):
            named = word.partition("=")[2]
        if previous == "-jar" or (named and word != named and not word.startswith("-") and previous[:2] != "--"):
            break  # The rest is the program's own.
    classpath = os.pathsep.join(os.fspath(cwd / entry) for entry in named.split(os.pathsep)) if named else ""
    return classpath if any(entry.exists() for entry in entries(classpath)) else None


def _expanded(word: str) -> list[Path]:
    path = Path(word)
    if path.name != "*":
        return [path]
    return sorted(each for each in path.parent.glob("*") if each.suffix.lower() == ".jar")


def _named_by(path: Path) -> list[Path]:
    with suppress(*UNREADABLE), zipfile.ZipFile(path) as jar:
        return [path.parent / named for named in class_path_of(jar)]
    return []


def resources(jar: Jar) -> list[JarResource]:
    """Raises one of UNREADABLE."""
    if jar.file.is_dir():
        files = (file for file in sorted(jar.file.rglob("*")) if is_native(file.name) and file.is_file())
        return [JarResource(jar, file.relative_to(jar.file).as_posix()) for file in files]
    with zipfile.ZipFile(jar.file) as archive:
        members = [member for member in archive.infolist() if is_native(member.filename)]
    if any(member.file_size > _MAX_LIBRARY for member in members):
        raise OSError(f"it holds a library past the limit of {_MAX_LIBRARY // 2**30} GiB")
    return [JarResource(jar, member.filename) for member in members]


class NestedJars:
    """Unpacks the jars inside others, as Spring Boot and web applications have them, into a temporary folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._bytes, self._count = folder, 0, 0

    def inside(self, jar: Jar) -> list[Jar]:
        """In the order in which they are searched, after the outer jar's own classes. Raises one of UNREADABLE."""
        if jar.file.is_dir():
            found = [*sorted(jar.file.glob("BOOT-INF/lib/*.jar")), *sorted(jar.file.glob("WEB-INF/lib/*.jar"))]
            return [Jar(path, path) for path in found]
        with zipfile.ZipFile(jar.file) as archive:
            members = [each for each in archive.infolist() if each.filename.lower().endswith(ARCHIVES)]
            size = sum(each.file_size for each in members)
            if members and (self._bytes + size > _MAX_UNPACKED or os.fspath(jar.entry).count("!/") >= _MAX_DEPTH):
                raise OSError(f"the jars in it pass the limit of {_MAX_UNPACKED // 2**30} GiB or {_MAX_DEPTH} levels")
            self._bytes += size
            order = _stated_order(archive)
            members.sort(key=lambda each: order.get(each.filename, len(order)))
            return [Jar(Path(f"{jar.entry}!/{each.filename}"), self._unpacked(archive, each)) for each in members]

    def _unpacked(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Path:
        self._count += 1
        path = self._folder / str(self._count)
        with archive.open(member) as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        return path


def _stated_order(archive: zipfile.ZipFile) -> dict[str, int]:
    """Spring Boot lists its jars in an index."""
    index = text_in(archive, "BOOT-INF/classpath.idx") or text_in(archive, "WEB-INF/classpath.idx")
    return {name: place for place, name in enumerate(re.findall(r'(?m)^- "(.+)"', index))}
