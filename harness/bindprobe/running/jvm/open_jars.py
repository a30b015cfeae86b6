"""Reading jars, and finding those that a living JVM has open, from which it has taken classes or libraries."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from bindprobe.files import decoded
from bindprobe.model.outcome import Frame

UNREADABLE = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError)
_MAX_NESTED_BYTES = 2**30
_MAX_TEXT_BYTES = 2**20
_MAVEN_NOTE = re.compile(r"META-INF/maven/([^/]+)/([^/]+)/pom\.properties")


def open_jars(pid: int) -> Iterator[zipfile.ZipFile]:
    """In the order of their descriptors, each followed by the jars inside it. Taking one closes the last."""
    descriptors: list[Path] = []
    with suppress(OSError):
        descriptors = sorted(Path(f"/proc/{pid}/fd").iterdir(), key=lambda each: int(each.name))
    for descriptor in descriptors:
        with suppress(*UNREADABLE):
            if descriptor.readlink().name.removesuffix(" (deleted)").lower().endswith((".jar", ".war", ".zip")):
                with zipfile.ZipFile(descriptor) as jar:
                    yield jar
                    yield from (inner for _, inner in nested(jar))


def nested(jar: zipfile.ZipFile) -> Iterator[tuple[Path, zipfile.ZipFile]]:
    """The jars inside a jar, with their names. Taking one closes the last."""
    for member in jar.infolist():
        if member.filename.endswith(".jar") and member.file_size <= _MAX_NESTED_BYTES:
            with suppress(*UNREADABLE), zipfile.ZipFile(io.BytesIO(jar.read(member))) as inner:
                yield Path(member.filename), inner


def text_in(jar: zipfile.ZipFile, name: str) -> str:
    """Empty if the jar has no such member."""
    with suppress(KeyError), jar.open(name) as member:
        return decoded(member.read(_MAX_TEXT_BYTES))[0]
    return ""


def class_path_of(jar: zipfile.ZipFile) -> list[str]:
    """The paths that its manifest adds to the class path, from the jar's own folder. A folder's ends in a slash."""
    manifest = text_in(jar, "META-INF/MANIFEST.MF").replace("\n ", "")
    urls = " ".join(re.findall(r"(?mi)^Class-Path: (.*)", manifest)).split()
    return [unquote(url.removeprefix("file:")) for url in urls]


def artifacts_in(jar: zipfile.ZipFile) -> Iterator[tuple[str, str, str]]:
    """The group, name and version of each artifact that Maven has noted in it."""
    for note in filter(None, map(_MAVEN_NOTE.fullmatch, jar.namelist())):
        if version := re.search(r"(?m)^version=(\S+)", text_in(jar, note[0])):
            yield note[1], note[2], version[1]


def class_file_of(frame: Frame) -> str:
    """The name, within a jar, of the class that a Java frame is in."""
    return (frame.function or "").rpartition(".")[0].replace(".", "/") + ".class"
