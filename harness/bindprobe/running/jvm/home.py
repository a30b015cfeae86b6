"""A home folder for a JVM in the sandbox, where the real one only seems to be writable.

Many jars unpack their native libraries into a hidden folder under `user.home`, which a JVM takes from the password
file, whatever HOME says. An empty home would not do: a case may read data there, or a library that was downloaded.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bindprobe.model.messages import Launch

_CACHE = ".cache"
_MAX_IN_A_FOLDER, _MAX_IN_ALL = 1000, 3000
_NAMED_HOME = re.compile(r"""(["'])-Duser\.home=(.+?)\1|-Duser\.home=(["'])(.+?)\3|-Duser\.home=(\S+)""")


def give_scratch_home(launch: Launch, home: Path) -> None:
    """`home` is made, and shows what the real one holds. Its smaller hidden folders take new files too.

    So do the smaller folders in a cache. Each is counted alone, since a cache as a whole is mostly too large.
    """
    real_home, variables = _real_home(launch.variables), launch.variables
    home_cache = real_home and real_home / _CACHE
    entries = [each for each in _entries(real_home) if each != home_cache]
    _show(entries, home, writable=[each for each in entries if each.name.startswith(".")])
    _show_cache(home_cache, home / _CACHE)
    cache, real_cache = home / _CACHE, _real_cache(variables) or home_cache
    if real_cache != home_cache:
        _show_cache(real_cache, cache := home.with_name("cache"))
    variables["XDG_CACHE_HOME"] = os.fspath(cache)
    launch.command = [launch.command[0], f"-Duser.home={home}", *launch.command[1:]]


def _show_cache(real: Path | None, scratch: Path) -> None:
    entries = _entries(real)
    _show(entries, scratch, writable=entries)


def _show(entries: Sequence[Path], scratch: Path, writable: Sequence[Path]) -> None:
    """Each entry appears in `scratch`: as a link or, if it is `writable` and a small folder, as a folder of links."""
    scratch.mkdir(parents=True, exist_ok=True)
    folders = {each: list(islice(_below(each), _MAX_IN_A_FOLDER + 1)) for each in writable if os.path.isdir(each)}
    left = _MAX_IN_ALL
    for folder, paths in sorted(folders.items(), key=lambda pair: len(pair[1])):
        if len(paths) <= min(left, _MAX_IN_A_FOLDER):  # All or nothing: a loader may check where each file really is.
            left -= len(paths)
            (scratch / folder.name).mkdir(exist_ok=True)
            for path in paths:
                _mirror(path, scratch / path.relative_to(folder.parent))
    for path in entries:
        with suppress(OSError):
            (scratch / path.name).symlink_to(path)


def _real_cache(variables: Mapping[str, str]) -> Path | None:
    """Where a library that follows the XDG rules looks. They ignore a relative path."""
    named, home = variables.get("XDG_CACHE_HOME", ""), variables.get("HOME", "")
    if os.path.isabs(named):
        return Path(named)
    return Path(home, _CACHE) if os.path.isabs(home) else None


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
