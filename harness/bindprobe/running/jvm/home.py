"""A home folder for a JVM in the sandbox, where the real one only seems to be writable.

Many jars unpack their native libraries into a hidden folder under `user.home`, which a JVM takes from the password
file, whatever HOME says. An empty home would not do: a case may read data there, or a library that was downloaded.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bindprobe.model.messages import Launch

_CACHE = ".cache"
_MAX_IN_A_FOLDER, _MAX_IN_ALL = 1000, 3000
_NAMED_HOME = re.compile(r"""(["'])-Duser\.home=(.+?)\1|-Duser\.home=(["'])(.+?)\3|-Duser\.home=(\S+)""")


def give_scratch_home(launch: Launch, home: Path) -> None:
    """`home` is made, and shows what the real one holds. Its smaller hidden folders take new files too."""
    home.mkdir(parents=True, exist_ok=True)
    entries = _entries(_real_home(launch.variables))
    hidden = {
        each: list(islice(_below(each), _MAX_IN_A_FOLDER + 1))
        for each in entries
        if each.name.startswith(".") and os.path.isdir(each)
    }
    left = _MAX_IN_ALL
    for folder, paths in sorted(hidden.items(), key=lambda pair: len(pair[1])):
        if len(paths) <= min(left, _MAX_IN_A_FOLDER):  # All or nothing: a loader may check where each file really is.
            left -= len(paths)
            (home / folder.name).mkdir(exist_ok=True)
            for path in paths:
                _mirror(path, home / path.relative_to(folder.parent))
    (home / _CACHE).mkdir(exist_ok=True)  # If it is too large to mirror, what it holds is linked below.
    for path in [*entries, *(inner for each in entries if each.name == _CACHE for inner in _entries(each))]:
        with suppress(OSError):
            (home / path.relative_to(entries[0].parent)).symlink_to(path)
    launch.variables["XDG_CACHE_HOME"] = os.fspath(home.with_name("cache"))
    home.with_name("cache").mkdir(exist_ok=True)
    launch.command = [launch.command[0], f"-Duser.home={home}", *launch.command[1:]]


def _real_home(variables: Mapping[str, str]) -> Path | None:
    import pwd

    options = " ".join(variables.get(name, "") for name in ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"))
    if named := _NAMED_HOME.findall(options):
        _, quoted, _, quoted_value, plain = named[-1]
        return Path(quoted or quoted_value or plain).absolute()
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return Path(variables["HOME"]) if "HOME" in variables else None


def _entries(folder: Path | None) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir()) if folder else []
    return []


def _below(folder: Path) -> Iterator[Path]:
    """Each folder before what it holds."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in (*folders, *files))


def _mirror(path: Path, copy: Path) -> None:
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            copy.mkdir()
        elif path.is_file() and not path.stat().st_size:  # such as a lock, which is opened for writing
            copy.touch()
        else:
            copy.symlink_to(path)
