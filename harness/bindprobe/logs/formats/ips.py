"""macOS crash reports as JSON. They are long and often pasted in part, so each member is decoded on its own."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from bindprobe.logs.cursor import Log
from bindprobe.logs.formats.frames import HEX, native
from bindprobe.logs.formats.macos import mach_signal, said_on_darwin
from bindprobe.logs.reports import MAX_FRAMES, Format, LogFrame, Report, Stage, crash, stack_of

_OPENER = re.compile(r'"bug_type" ?: ?"309"|"exception" ?: ?\{.{0,300}"EXC_')
_JSON_LINE = re.compile(r'[\[\]{}",]|-?\d+,?$')
_MAX_CHARACTERS = 16 * 2**20
_DECODER = json.JSONDecoder(strict=False)


class _Frame(msgspec.Struct, rename="camel"):
    image_index: int = -1
    image_offset: int = 0
    symbol: str | None = None
    source_file: str | None = None
    source_line: int | None = None


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    lines, size, has_threads = [log.taken.whole], 0, '"threads"' in log.taken.whole
    while (line := log.peek()) and _JSON_LINE.match(line.text) and (size := size + len(line.whole)) < _MAX_CHARACTERS:
        if has_threads and line.text.startswith('{"app_name"'):
            break
        has_threads = has_threads or '"threads"' in line.whole
        lines.append(line.whole)
        log.advance()
    text = "\n".join(lines)
    exception = _member(text, "exception")
    if not isinstance(exception, dict):
        return None
    images = [image.get("name") or image.get("path") for image in _elements(text, "usedImages")]
    crashed = re.compile(r'"triggered" ?: ?true').search(text)
    whole = next((thread for thread in _elements(text, "threads") if thread.get("triggered")), {})
    frames = whole.get("frames") or list(_elements(text[crashed.end() :] if crashed else "", "frames"))
    said = _member(text, "asi")
    messages = said.values() if isinstance(said, dict) else []
    words = said_on_darwin([str(line) for each in messages if isinstance(each, list) for line in each])
    address, pid = re.search(rf" at ({HEX})", str(exception.get("subtype"))), _member(text, "pid")
    return crash(
        "macos_ips",
        Stage.DEBUGGER,
        stack_of(_stack(frames, images)),
        process=str(pid) if pid else None,
        signal=mach_signal(f"{exception.get('type')} {exception.get('signal')}"),
        address=address[1] if address else None,
        words=words,
    )


def _stack(frames: object, images: list[object]) -> Iterator[LogFrame]:
    with suppress(msgspec.ValidationError):
        for frame in msgspec.convert(frames, list[_Frame])[: MAX_FRAMES + 1]:
            image = images[frame.image_index] if 0 <= frame.image_index < len(images) else None
            library, line = image if isinstance(image, str) else None, str(frame.source_line or "")
            yield native(frame.symbol, library, offset=hex(abs(frame.image_offset)), file=frame.source_file, line=line)


def _member(text: str, name: str) -> Any:
    if start := re.search(rf'"{name}"\s?:\s?', text):
        with suppress(ValueError, RecursionError):
            return _DECODER.raw_decode(text, start.end())[0]
    return None


def _elements(text: str, name: str) -> Iterator[dict[str, Any]]:
    """The objects of an array, as far as they are whole."""
    start = re.search(rf'"{name}"\s?:\s?\[\s*', text)
    while start and text.startswith("{", start.end()):
        try:
            element, end = _DECODER.raw_decode(text, start.end())
        except (ValueError, RecursionError):
            return
        yield element
        start = re.compile(r"\s*,\s*").match(text, end)


FORMAT = Format(("bug_type", "EXC_"), _OPENER, _parse)
