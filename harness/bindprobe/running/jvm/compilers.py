"""Running javac or scalac: in a new process or, for a command that compiles many texts, in one that stays warm.

The warm compiler has a JVM to itself and runs no case, so a case that crashes does not take it along.
"""

from __future__ import annotations

import os
import socket
import struct
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from bindprobe.environments.tools import TIME_LIMIT, run_tool
from bindprobe.files import space
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.running import session

JAVAC = "com.sun.tools.javac.Main"
_SERVER_SOURCE = Path(__file__).with_name("target") / "CompilerMain.java"
_JVM_OPTIONS = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xss8m",
    "-Duser.language=en",
    "-Dfile.encoding=UTF-8",
)
_warm: dict[Compiler, _WarmCompiler] = {}


@dataclass(frozen=True, slots=True)
class Compiler:
    home: Path
    """Of the JDK that it runs on."""
    main: str = JAVAC
    classpath: tuple[str, ...] = ()
    """The compiler's own jars."""

    def run(self, arguments: Sequence[str]) -> str:
        """The compiler's output. Raises CalledProcessError, holding that output, if it refuses the sources."""
        try:
            if session.is_reusing():
                with suppress(OSError, struct.error):  # If it has died, a new process says why.
                    return _warm.setdefault(self, _WarmCompiler(self)).run(arguments)
            return self.run_cold(arguments)
        except subprocess.CalledProcessError:  # To javac, a class that cannot be written is an error in its source.
            space.require_room(Path(tempfile.gettempdir()), is_suspect=True)
            raise

    def run_cold(self, arguments: Sequence[str]) -> str:
        if self.main == JAVAC:
            return run_tool([str(self.home / "bin/javac"), *(f"-J{each}" for each in _JVM_OPTIONS), *arguments])
        return run_tool([*self.java(), self.main, *arguments])

    def java(self, *more_classes: str) -> list[str]:
        return [str(self.home / "bin/java"), *_JVM_OPTIONS, "-cp", os.pathsep.join([*self.classpath, *more_classes])]


class _WarmCompiler:
    """It starts when it is needed, and serves one thread at a time."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler, self._lock = compiler, threading.Lock()
        self._connection: socket.socket | None = None
        self._resources = ExitStack()

    def run(self, arguments: Sequence[str]) -> str:
        texts = [struct.pack(">i", len(text)) + text for text in map(os.fsencode, arguments)]
        with self._lock:
            try:
                connection = self._connection or self._start()
                connection.sendall(struct.pack(">i", len(texts)) + b"".join(texts))
                with connection.makefile("rb") as reply:
                    status, length = struct.unpack(">ii", reply.read(8))
                    output = reply.read(length).decode(errors="replace")
            except BaseException:
                self.close()
                raise
        if status:
            raise subprocess.CalledProcessError(status, self._compiler.main, output)
        return output

    def close(self) -> None:
        self._connection = None
        self._resources.close()

    def _start(self) -> socket.socket:
        session.when_reuse_ends(self.close)
        classes = str(self._resources.enter_context(TemporaryFolder()))
        Compiler(self._compiler.home).run_cold(["-proc:none", "-cp", classes, "-d", classes, str(_SERVER_SOURCE)])
        connection, far_end = socket.socketpair()
        self._resources.enter_context(connection).settimeout(TIME_LIMIT)
        with far_end:
            server = subprocess.Popen(
                [*self._compiler.java(classes), "bindprobe.CompilerMain", self._compiler.main],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._resources.callback(server.wait)
        self._resources.callback(server.kill)
        self._connection = connection
        return connection
