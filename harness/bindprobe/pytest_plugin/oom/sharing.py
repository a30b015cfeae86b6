"""One sweep for a whole run. xdist's local workers, and a pytest that takes over after a death, read its result."""

from __future__ import annotations

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from bindprobe.files.temporary import TemporaryFolder

_FOLDER = "BINDPROBE_OOM_FOLDER"
_made: list[TemporaryFolder] = []


def prepare() -> None:
    if not os.path.isdir(os.environ.get(_FOLDER, "")):
        _made.append(TemporaryFolder())
        os.environ[_FOLDER] = os.fspath(_made[-1].path)


def clean_up() -> None:
    while _made:
        _made.pop().close()
        os.environ.pop(_FOLDER, None)


def once(subject: Iterable[str], make: Callable[[], str]) -> str:
    """The text that the first process to ask has made for this subject. The others wait for it."""
    name = hashlib.sha256(ascii(sorted(subject)).encode()).hexdigest()
    with Path(os.environ[_FOLDER], name).open("a+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (text := file.read()):
            file.write(text := make())
        return text
