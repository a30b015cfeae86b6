"""Reading the files that users name, and writing results so that none is ever half there."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.errors import CannotCheck, UsageError


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit / 2**20:g} MiB.")
    return data


def decoded(data: bytes) -> tuple[str, str]:
    """Text with plain newlines, and the name of its encoding: UTF-8 unless a byte-order mark says otherwise."""
    text, encoding = webencodings.decode(data, "utf-8")
    return text.replace("\r\n", "\n").replace("\r", "\n"), encoding.name


@contextmanager
def draft_for(path: Path) -> Iterator[Path]:
    """Where to write a file that will then be renamed to `path`. Its folder is made if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFolder(path.parent) as drafts:
        yield drafts / "draft"


def check_writable(file: Path) -> None:
    """Refuse a file that could not be written now, before the work that would fill it is done."""
    nearest = next(path for path in (file, *file.absolute().parents) if os.path.exists(path))
    if nearest == file and nearest.is_dir():
        raise UsageError(f"Cannot write {file}: {nearest} is a folder.")
    if nearest != file and not nearest.is_dir():
        raise UsageError(f"Cannot write {file}: {nearest} is not a folder.")
    if not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write {file}: no permission to change {nearest}.")


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step, making its folder if need be. For names that bindprobe chooses, see `outputs`."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_text(text, "utf-8", "backslashreplace")
            return
        with draft_for(path := path.resolve()) as draft:
            draft.write_text(text, "utf-8", "backslashreplace")
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise CannotCheck(f"Cannot write {path}: {error.strerror}.") from error
