"""Files and lines for the Java frames of an hs_err file, which has only an index into each method's bytecode."""

from __future__ import annotations

import io
import os
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bindprobe.identity.runtimes import is_java_platform, is_java_plumbing
from bindprobe.model.outcome import Frame
from bindprobe.running.jvm.open_jars import UNREADABLE, class_file_of, class_path_of, open_jars

_PLACE = re.compile(r"^j +([^\s(]+)(\(\S*\)\S+)\+(\d+)", re.MULTILINE)
_INITIAL_PATH = re.compile(r"^java_class_path \(initial\): (.*)", re.MULTILINE)
_FOLDERS_IN_A_JAR = ("", "BOOT-INF/classes/", "WEB-INF/classes/")
_UTF8, _LONG, _DOUBLE = 1, 5, 6
_TAGS_BY_SIZE = {2: (7, 8, 16, 19, 20), 3: (15,), 4: (3, 4, 9, 10, 11, 12, 17, 18), 8: (_LONG, _DOUBLE)}
_CONSTANT_SIZES = {tag: size for size, tags in _TAGS_BY_SIZE.items() for tag in tags}


class ClassFile:
    """The debug information of a class (JVM specification, chapter 4). Raises LookupError or struct.error."""

    def __init__(self, content: bytes) -> None:
        stream = io.BytesIO(content[8:])
        self._texts = _texts(stream)
        stream.read(6)  # its flags, itself and its superclass
        stream.read(2 * _number(stream))  # its interfaces
        self._members(stream)  # its fields
        self._methods = self._members(stream)
        source = dict(self._attributes(stream)).get("SourceFile")
        self.source_file = self._texts[int.from_bytes(source)] if source else None

    def line(self, method: str, descriptor: str, index: int) -> int | None:
        if not (code := self._methods.get((method, descriptor), {}).get("Code")):
            return None
        stream = io.BytesIO(code[4:])
        stream.read(_number(stream, ">I"))  # the bytecode
        stream.read(8 * _number(stream))  # the exception handlers
        tables = [body[2:] for name, body in self._attributes(stream) if name == "LineNumberTable"]
        starts = [entry for entry in struct.iter_unpack(">HH", b"".join(tables)) if entry[0] <= index]
        return max(starts)[1] if starts else None

    def _members(self, stream: io.BytesIO) -> dict[tuple[str, str], dict[str, bytes]]:
        members = {}
        for _ in range(_number(stream)):
            _, name, descriptor = struct.unpack(">HHH", stream.read(6))
            members[self._texts[name], self._texts[descriptor]] = dict(self._attributes(stream))
        return members

    def _attributes(self, stream: io.BytesIO) -> list[tuple[str, bytes]]:
        return [(self._texts[_number(stream)], stream.read(_number(stream, ">I"))) for _ in range(_number(stream))]


def _number(stream: io.BytesIO, layout: str = ">H") -> int:
    number: int = struct.unpack(layout, stream.read(struct.calcsize(layout)))[0]
    return number


def _texts(stream: io.BytesIO) -> dict[int, str]:
    """The strings of the constant pool, by their index."""
    texts, index, count = {}, 1, _number(stream)
    while index < count:
        tag = _number(stream, "B")
        if tag == _UTF8:
            texts[index] = stream.read(_number(stream)).decode(errors="replace")
        else:
            stream.read(_CONSTANT_SIZES[tag])
        index += 2 if tag in (_LONG, _DOUBLE) else 1
    return texts


def with_lines(frames: Sequence[Frame], error_file: str, pid: int) -> tuple[Frame, ...]:
    """`error_file` is the text that the frames were read from, and `pid` the JVM that wrote it, which still exists."""
    wanted = {
        frame: class_file_of(frame)
        for frame in frames
        if frame.kind == "java" and frame.function and not (is_java_platform(frame) or is_java_plumbing(frame))
    }
    initial = _INITIAL_PATH.search(error_file)
    classes = _read(set(wanted.values()), initial[1].split(os.pathsep) if initial else [], pid)

    def placed(frame: Frame, descriptor: str) -> Frame:
        with suppress(LookupError, struct.error):
            found = ClassFile(classes[wanted[frame]])
            line = found.line((frame.function or "").rpartition(".")[2], descriptor, frame.offset or 0)
            return replace(frame, file=found.source_file, line=line)
        return frame

    return tuple(map(placed, frames, _descriptors(frames, error_file)))


def _descriptors(frames: Sequence[Frame], error_file: str) -> Iterator[str]:
    """Which overload each frame is in. It is empty for a method in machine code, which has no index and so no line."""
    listed: dict[tuple[str | None, int | None], list[str]] = defaultdict(list)
    for method, descriptor, index in _PLACE.findall(error_file):
        listed[method, int(index)].append(descriptor)
    is_folded = any(frame.repeats for frame in frames)
    for frame in frames:
        waiting = listed[frame.function, frame.offset]
        if len(set(waiting)) == 1:
            yield waiting[0]
        else:  # Two overloads have stopped at one index, so only their order tells them apart.
            yield waiting.pop(0) if waiting and not is_folded else ""


def _read(names: Collection[str], classpath: Sequence[str], pid: int) -> dict[str, bytes]:
    """From the class path in its order, and then from the jars that other class loaders have opened."""
    found: dict[str, bytes] = {}
    for entry in _entries(classpath, pid) if names else ():
        for name in set(names) - found.keys():
            if content := _member(entry, name):
                found[name] = content
        if len(found) == len(names):
            break
    return found


def _entries(classpath: Sequence[str], pid: int) -> Iterator[Path | zipfile.ZipFile]:
    """Paths go through /proc, since the process may see other files than we do."""
    for word in classpath:
        path = _as_seen_by(pid, word)
        if path.is_dir():
            yield path
            continue
        with suppress(*UNREADABLE), zipfile.ZipFile(path) as jar:
            yield jar
            # Build tools start a JVM with one jar, whose manifest names the real class path.
            for named in class_path_of(jar):
                if named.endswith("/"):
                    yield _as_seen_by(pid, os.path.join(os.path.dirname(word), named))
    yield from open_jars(pid)


def _as_seen_by(pid: int, path: str) -> Path:
    return Path(f"/proc/{pid}/{'root' if os.path.isabs(path) else 'cwd'}/{path}")


def _member(entry: Path | zipfile.ZipFile, name: str) -> bytes | None:
    for folder in _FOLDERS_IN_A_JAR:
        with suppress(KeyError, *UNREADABLE):
            return (entry / folder / name).read_bytes() if isinstance(entry, Path) else entry.read(folder + name)
    return None
