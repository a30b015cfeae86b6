"""What /proc says of a thread. Reading it disturbs nothing."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bindprobe.running.linux.waits import SystemCall, system_call


@dataclass(frozen=True, slots=True)
class Task:
    name: str
    state: str
    """The kernel's letter, such as `R` or `S`."""
    wait: SystemCall | None
    """Where it sleeps in the kernel."""
    sleeps: int
    """How often it has gone to sleep."""
    transferred: int
    """Bytes read and written."""


def read(path: str) -> str:
    """A file under /proc; empty if the process has gone, or the file is forbidden."""
    with suppress(OSError):
        return os.fsdecode(Path("/proc", path).read_bytes())
    return ""


def _fields(path: str) -> dict[str, str]:
    rows = (line.partition(":") for line in read(path).split("\n") if line)
    return {name: value.strip() for name, _, value in rows}


def status(tid: int) -> dict[str, str]:
    return _fields(f"{tid}/status")


def living_threads(pid: int) -> list[int]:
    with suppress(OSError):
        tids = map(int, os.listdir(f"/proc/{pid}/task"))
        return [tid for tid in tids if status(tid).get("State", "X")[0] not in "ZX"]
    return []


def task(tid: int) -> Task | None:
    if not (fields := status(tid)):
        return None
    io = _fields(f"{tid}/task/{tid}/io")
    transferred = int(io.get("rchar", 0)) + int(io.get("wchar", 0))
    return Task(
        fields["Name"], fields["State"][0], system_call(tid), int(fields["voluntary_ctxt_switches"]), transferred
    )


def memory(tid: int, address: int, size: int) -> bytes:
    """Empty if it cannot be read."""
    with suppress(OSError, OverflowError), open(f"/proc/{tid}/mem", "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, address)
    return b""


def descriptor(tid: int, number: int) -> str:
    """What a descriptor is open on, such as `pipe:[123]` or a path."""
    with suppress(OSError):
        return os.readlink(f"/proc/{tid}/fd/{number}")
    return ""


def pipe_ends(pid: int) -> set[tuple[str, bool]]:
    """Each pipe that a process holds, and whether that is the end that is written to."""
    ends = set()
    with suppress(OSError):
        for number in map(int, os.listdir(f"/proc/{pid}/fd")):
            if (name := descriptor(pid, number)).startswith("pipe:"):
                flags = int(_fields(f"{pid}/fdinfo/{number}").get("flags", "0"), 8)
                ends.add((name, flags & os.O_ACCMODE == os.O_WRONLY))
    return ends


def path_in(pid: int, file: str) -> str:
    """The path by which a file that a process names is reached from here, even in a container."""
    return f"/proc/{pid}/root{file}" if file.startswith("/") else f"/proc/{pid}/cwd/{file}"
