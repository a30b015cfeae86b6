"""One sweep for a whole run. xdist's local workers, and a pytest that takes over after a death, read its result."""

from __future__ import annotations

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from bindprobe.files import write_text
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.errors import CannotCheck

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
    answer = Path(os.environ[_FOLDER], name)
    with answer.with_suffix(".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if answer.exists():
            return answer.read_text("utf-8")
        text = make()
        with suppress(CannotCheck):  # On a full disk, each process makes its own.
            write_text(answer, text)
        return text
