"""Java frames for the threads of a JVM that the monitor is watching."""

from __future__ import annotations

import io
import os
import re
import signal
import socket
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from bindprobe.identity.blame import fold_recursion
from bindprobe.logs.java import dumped_threads
from bindprobe.model.outcome import Frame, Outcome, Thread, innermost
from bindprobe.running.linux import maps
from bindprobe.running.linux.signals import disposition
from bindprobe.running.linux.time_limit import TimeLimit, threads_in

Stacks = Mapping[int, Sequence[Frame]]

_DUMP_SECONDS, _LONGEST_DUMP_SECONDS = 4.0, 30.0
_MAX_FRAMES = 500
_VERSION = re.compile(rb" JRE (?:\([^)\0]{1,80}\) )?\((\d[\d._]*)")  # A vendor's own version may come first.


def is_jvm(space: Sequence[maps.Mapping]) -> bool:
    return any(each.path.endswith("/libjvm.so") for each in space)


def version_of(paths: Iterable[str]) -> str | None:
    """That of the JVM whose library is among these files. The library states it, and not every JDK has a `release`."""
    for path in (each for each in paths if each.endswith("/libjvm.so")):
        with suppress(OSError):
            if stated := _VERSION.search(Path(path).read_bytes()):
                return stated[1].decode()
    return None


def can_pause(space: tuple[maps.Mapping, ...], pc: int) -> bool:
    """A dump waits for every thread that runs Java or the JVM's own code, so one that is stopped there rules it out."""
    code = maps.holding(space, pc, "x")
    return code is None or not (code.path.endswith("/libjvm.so") or not code.path)


def thread_dump(pid: int, wait: Callable[[float], None]) -> Stacks:
    """Ask as `jstack` does. The answer comes through a socket, so the case's output stays its own."""
    request, address = (Path(f"/tmp/{name}{pid}") for name in (".attach_pid", ".java_pid"))
    has_time, dump = _time_for_a_dump(pid), b""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        if (
            not disposition(pid, signal.SIGQUIT)[2]
            or b"+DisableAttachMechanism" in Path(f"/proc/{pid}/cmdline").read_bytes()
        ):
            return {}
        request.touch(0o600)
        os.kill(pid, signal.SIGQUIT)
        while connection.connect_ex(str(address)) and has_time():
            wait(0.005)
        connection.sendall(b"1\0threaddump\0\0\0\0")
        connection.setblocking(False)
        while has_time():
            wait(0.005)
            with suppress(BlockingIOError):
                if not (data := connection.recv(2**20)):
                    break
                dump += data
    for leftover in (request, address):  # The JVM is about to be killed, and will not clean up.
        with suppress(OSError):
            leftover.unlink()
    return dumped_threads(dump.decode(errors="replace"))


def printed_thread_dump(pid: int, wait: Callable[[float], None], printed: bytearray) -> Stacks:
    """Ask as Ctrl-\\ does. `printed` is where the JVM's standard output arrives."""
    has_time = _time_for_a_dump(pid)
    with suppress(OSError):
        if disposition(pid, signal.SIGQUIT)[2]:
            os.kill(pid, signal.SIGQUIT)
            while b"\nJNI global ref" not in printed and has_time():
                wait(0.005)
    return dumped_threads(printed.decode(errors="replace"))


def _time_for_a_dump(pid: int) -> Callable[[], bool]:
    limit = TimeLimit(_DUMP_SECONDS, time.monotonic() + _LONGEST_DUMP_SECONDS)
    return lambda: not limit.is_over(lambda: threads_in([pid]))


def is_reporting(pid: int) -> bool:
    """Whether it has begun its hs_err file, which takes thousands of system calls and is followed by `abort`."""
    with suppress(OSError):
        may_exit = b"CreateCoredumpOnCrash" in Path(f"/proc/{pid}/environ").read_bytes()
        return not may_exit and Path(f"/proc/{pid}/cwd/hs_err_pid{pid}.log").exists()
    return False


def take_error_file(pid: int, since: float) -> Outcome | None:
    """What the JVM's hs_err file says. The file is removed, unless the command asked for it by name."""
    from bindprobe.logs.reader import read_log
    from bindprobe.running.jvm.class_files import with_lines

    with suppress(OSError):
        settings = os.fsdecode(b"\0".join(Path(f"/proc/{pid}/{name}").read_bytes() for name in ("environ", "cmdline")))
        named = [
            name.replace("%p", str(pid)) for name in re.findall(r"-XX:ErrorFile=([^\0]+?)(?=\0| -|$)", settings)[-1:]
        ]
        for name in (*named, f"hs_err_pid{pid}.log", f"/tmp/hs_err_pid{pid}.log"):
            path = Path(f"/proc/{pid}/cwd", name)
            if path.is_file() and path.stat().st_mtime >= since:
                content = path.read_bytes()
                reports, _ = read_log(io.BytesIO(content))
                if name not in named:
                    path.unlink()
                for report in reports:
                    frames = with_lines(report.outcome.frames, content.decode(errors="replace"), pid)
                    return replace(report.outcome, frames=frames)
    return None


def with_java(thread: Thread, stacks: Stacks) -> Thread:
    """Native frames as far as the JVM's generated code, which no unwinder can name, and Java's from there."""
    java = stacks.get(thread.id or 0)
    if not java:
        return thread
    native = takewhile(lambda frame: frame.library, thread.frames)
    return replace(thread, frames=innermost(fold_recursion([*native, *java]), _MAX_FRAMES))
