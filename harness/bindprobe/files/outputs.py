"""Writing into a user's folder, under names that bindprobe chooses.

Only what bindprobe wrote, and nobody has changed since, is replaced. Anything else is moved to a free name first,
unless the case uses it.
A checksum tells the two apart: a document carries its own, and a folder has a list of those of its entries.
"""

from __future__ import annotations

import filecmp
import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec

from bindprobe.files import draft_for
from bindprobe.files.temporary import TemporaryFolder, clear_abandoned
from bindprobe.model.errors import CannotCheck

log = logging.getLogger(__name__)

CHECKSUMS = ".bindprobe-checksums.json"
_STAMP = "<!-- bindprobe replaces this file unless it has been edited. Checksum: {} -->\n"
_STAMP_BYTES = len(_STAMP.format(hashlib.sha256().hexdigest()))

Tell = Callable[[str], object]
"""Takes a sentence for the user, about something that was moved."""


def write_document(path: Path, text: str, tell: Tell = log.warning, in_use: Collection[Path] = ()) -> Path:
    """Write HTML or Markdown, with its checksum in a comment on the last line. Returns where it went."""
    if path in in_use and not _is_intact_document(path):
        taken, path = path, path.with_suffix(f".bindprobe{path.suffix}")
        tell(f"Wrote {path} and left your {taken} in place, since the case may read it.")
    content = (text.removesuffix("\n") + "\n").encode("utf-8", "backslashreplace")
    try:
        with draft_for(path) as draft:
            draft.write_bytes(content + _stamp(content).encode())  # First, so that a full disk moves nothing.
            if _is_intact_document(path):
                shutil.copymode(path, draft)
            elif os.path.lexists(path):
                move_aside(path, tell)
            draft.replace(path)
    except OSError as error:
        raise CannotCheck(f"Cannot write {path}: {error.strerror}.") from error
    return path


def _stamp(content: bytes) -> str:
    return _STAMP.format(hashlib.sha256(_with_plain_newlines(content)).hexdigest())


def _with_plain_newlines(content: bytes) -> bytes:
    """Windows and Git change line endings, which is not an edit."""
    return re.sub(rb"\r+\n", b"\n", content)


def _is_intact_document(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return False
    content = _with_plain_newlines(path.read_bytes())
    return content[-_STAMP_BYTES:] == _stamp(content[:-_STAMP_BYTES]).encode()


def move_aside(path: Path, tell: Tell = log.warning) -> None:
    """Rename `report.md` to `report.kept.md`, or the like. Of a symbolic link, only the link is moved."""
    free = next(name for name in _kept_names(path) if not os.path.lexists(name))
    path.rename(free)
    tell(f"Kept your {path} as {free}, since it may hold work of your own.")


def _kept_names(path: Path) -> Iterator[Path]:
    yield path.with_name(f"{path.stem}.kept{path.suffix}")
    yield from (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in count(2))


@contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    """An empty folder to fill, and then `install` as `folder`. Raises CannotCheck if something cannot be written."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned(folder.parent)
        with TemporaryFolder(folder if folder.is_dir() else folder.parent) as draft:
            yield draft
    except OSError as error:
        raise CannotCheck(f"Cannot write {folder}: {error.strerror or error}.") from error


def install(draft: Path, folder: Path, originals: Mapping[str, Path], in_use: Collection[Path]) -> None:
    """Move the entries of `draft` into `folder`, which is on the same file system.

    `originals` says which of them are copies, and of what. What an earlier call put there goes if nothing is lost by
    that, and otherwise stays for good. Raises CannotCheck, with nothing changed, rather than move what is `in_use`.
    """
    if os.path.lexists(folder) and not folder.is_dir():
        _refuse_to_move(folder, in_use)
        move_aside(folder)
    folder.mkdir(exist_ok=True)
    record = _read_record(folder)
    spare = [entry for entry in folder.iterdir() if _is_spare(entry, record, in_use)]
    checksums = {entry.name: _checksum(entry) for entry in sorted(draft.iterdir())}
    present = [folder / name for name in checksums if os.path.lexists(folder / name) and folder / name not in spare]
    in_the_way = [entry for entry in present if _checksum(entry) != checksums[entry.name]]
    for entry in in_the_way:
        _refuse_to_move(entry, in_use)
    # An equal file of the user's own is as good, and stays theirs.
    equal = {entry.name for entry in present if entry not in in_the_way}
    written = {name: checksum for name, checksum in checksums.items() if name not in equal}
    sources = {
        name: os.path.relpath(originals[name].resolve(), folder.resolve()) if name in originals else None
        for name in written
    }
    reduced = [name for name in written if name in originals and not _is_copy(draft / name, originals[name])]
    contents = {"format": 1, "sha256": written, "original": sources, "reduced": reduced}
    with TemporaryFolder(folder) as replaced:
        (replaced / CHECKSUMS).write_text(json.dumps(contents, indent=2) + "\n", "utf-8")
        # From here on there are only renames, in an order that leaves each entry with its checksum after a kill.
        for entry in sorted(spare, key=_is_manifest, reverse=True):
            entry.rename(replaced / entry.name)
        for entry in in_the_way:
            move_aside(entry)
        (replaced / CHECKSUMS).replace(folder / CHECKSUMS)
        for entry in sorted((draft / name for name in written), key=_is_manifest):
            entry.rename(folder / entry.name)


def _is_manifest(entry: Path) -> bool:
    """It is the first to go and the last to come, so that half a folder is never taken for a reproducer."""
    return entry.name == "reproducer.toml"


def _is_copy(entry: Path, original: Path) -> bool:
    """Names and sizes are compared first, since the original may be far larger than what was taken from it."""
    if entry.is_dir() and original.is_dir():
        names = set(os.listdir(original)) - {"__pycache__"}
        return names == set(os.listdir(entry)) and all(_is_copy(entry / name, original / name) for name in names)
    return entry.is_file() and original.is_file() and filecmp.cmp(entry, original, shallow=False)


class _Record(msgspec.Struct):
    sha256: dict[str, str]
    original: dict[str, str | None] = {}
    """From the folder, the path of what each entry is a copy of. None for what bindprobe made itself."""
    reduced: list[str] = []
    """The entries that are only a part of their original."""


def _read_record(folder: Path) -> _Record:
    path = folder / CHECKSUMS
    if path.is_file() and not path.is_symlink():
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(path.read_bytes(), type=_Record)
    if os.path.lexists(path):
        move_aside(path)
    return _Record({})


def _is_spare(entry: Path, record: _Record, in_use: Collection[Path]) -> bool:
    """Whether it is unchanged, and either bindprobe's own work or an unused copy of something that still exists."""
    checksum = record.sha256.get(entry.name)
    if checksum is None or entry.name not in record.original or _checksum(entry) != checksum:
        return False
    if (source := record.original[entry.name]) is None:
        return True
    home = entry.parent.resolve()
    original = Path(os.path.realpath(home / source))
    if entry in in_use or original.is_relative_to(home):
        return False
    return original.exists() if entry.name in record.reduced else _checksum(original) == checksum


def _refuse_to_move(path: Path, in_use: Collection[Path]) -> None:
    if path in in_use:
        raise CannotCheck(f"The script may read {path}, which would have to move. Choose another -o.")


def _checksum(path: Path) -> str | None:
    """Of a file, or of the names and contents in a folder. None for what bindprobe never writes, such as a link."""
    with suppress(OSError):
        if path.is_symlink():
            return None
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if path.is_dir():
            inside = {entry.name: _checksum(entry) for entry in sorted(path.iterdir()) if entry.name != "__pycache__"}
            if all(inside.values()):
                return "folder " + hashlib.sha256(json.dumps(inside).encode()).hexdigest()
    return None
