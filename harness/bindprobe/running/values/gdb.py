"""Asking gdb for the variables of some frames. It reads the debug information of their libraries, and of no other."""

from __future__ import annotations

import os
import re
import select
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple, Self

from bindprobe.files.temporary import TemporaryFolder
from bindprobe.running.values.remote import ARCHITECTURE, Stub

SECONDS = 30
_SOCKET = "target"
_SETTINGS = (
    "auto-load off",
    "debuginfod enabled off",
    "may-call-functions off",
    "confirm off",
    "osabi none",
    f"architecture {ARCHITECTURE}",
    f"remotetimeout {SECONDS}",
    "charset UTF-8",
    "backtrace past-main on",
    "max-value-size 1048576",
    "print elements 100",
    "print null-stop on",
    "print static-members off",
    "print entry-values no",
    "print frame-arguments none",
)
_RESULT = re.compile(r"^(\d+)\^(.*)", re.MULTILINE)
_FIELD = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class RawVariable(NamedTuple):
    name: str
    type: str
    value: str
    is_argument: bool


class Scope(NamedTuple):
    """A function, inlined or not, as gdb sees it."""

    line: int | None
    variables: list[RawVariable]


class Gdb:
    """It starts at once, and reads its symbols while the caller does other work."""

    def __init__(self, program: str, biases: Mapping[str, int], depths: Sequence[int]) -> None:
        """`biases` says where each library is loaded, and `depths` how many scopes each of the stub's threads has."""
        self._depths = depths
        self._deadline = time.monotonic() + SECONDS
        with ExitStack() as stack:
            self._folder = folder = stack.enter_context(TemporaryFolder())
            self._listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            descriptor = os.open(folder, os.O_PATH)  # The folder's own path may be too long for a socket.
            stack.callback(os.close, descriptor)
            self._listener.bind(f"/proc/self/fd/{descriptor}/{_SOCKET}")
            self._listener.listen()
            # With an empty data directory, gdb has no scripts of its own to load either.
            words = [program, "-nx", "-q", "--interpreter=mi", "--data-directory", os.fspath(folder)]
            words += [word for setting in _SETTINGS for word in ("-iex", f"set {setting}")]
            for path, bias in biases.items():
                quoted = re.sub(r"[^\w/.-]", r"\\\g<0>", path)
                words += ["-ex", f"add-symbol-file {quoted} -o {bias:#x}"]
            words += ["-ex", f"target remote {_SOCKET}"]
            (folder / "in").write_text("".join(f"{n}{command}\n" for n, command in enumerate(self._commands())))
            with open(folder / "in", "rb") as commands, open(folder / "out", "wb") as out:
                self._process = subprocess.Popen(words, stdin=commands, stdout=out, stderr=out, cwd=folder)
            stack.callback(self._process.wait)
            stack.callback(self._process.kill)
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _commands(self) -> Iterator[str]:
        for thread, depth in enumerate(self._depths, 1):
            for level in range(depth):
                place = f"--thread {thread} --frame {level}"
                yield f"-stack-info-frame {place}"
                yield f"-stack-list-variables {place} --simple-values"  # for the types
                yield f"-stack-list-variables {place} --all-values"
        yield "-target-disconnect"

    def scopes(self, stub: Stub) -> list[list[Scope]]:
        """For each thread, innermost first. Those that gdb failed on, or had no time for, are missing."""
        with suppress(OSError):
            if self._is_calling():
                with self._listener.accept()[0] as connection:
                    stub.serve(connection, self._deadline)
        output = (self._folder / "out").read_text("latin-1")
        results = {int(number): text for number, text in _RESULT.findall(output)}
        found, number = [], 0
        for depth in self._depths:
            answers = [[results.get(number + 3 * level + part, "") for part in range(3)] for level in range(depth)]
            number += 3 * depth
            found.append(list(_scopes(answers)))
        return found

    def _is_calling(self) -> bool:
        while time.monotonic() < self._deadline and self._process.poll() is None:
            if select.select([self._listener], [], [], 0.05)[0]:
                return True
        return False


def _scopes(answers: Sequence[Sequence[str]]) -> Iterator[Scope]:
    address = None
    for frame, types, values in answers:
        place = dict(_FIELD.findall(frame))
        address = address or place.get("addr")
        if not values.startswith("done") or place.get("addr") != address:  # It has gone on to the caller.
            return
        variables = [
            RawVariable(each["name"], typed.get("type", ""), each.get("value", ""), "arg" in each)
            for typed, each in zip(_variables(types), _variables(values), strict=False)
        ]
        yield Scope(int(place.get("line", 0)) or None, variables)


def _variables(result: str) -> list[dict[str, str]]:
    variables: list[dict[str, str]] = []
    for key, text in _FIELD.findall(result):
        if key == "name":
            variables.append({})
        if variables:  # The text is a C string.
            variables[-1][key] = (
                text.encode("latin-1").decode("unicode_escape").encode("latin-1").decode(errors="replace")
            )
    return variables
