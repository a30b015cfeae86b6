"""Making a JVM's threads take turns in native methods, with the agent in `target/Turns.java`."""

from __future__ import annotations

import io
import re
import subprocess
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bindprobe.diagnosis.concurrency.instruments import TARGET
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.environments import jdk
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.case import Case, Instrument
from bindprobe.model.errors import CannotCheck
from bindprobe.model.messages import Launch
from bindprobe.reduction.controls import Control
from bindprobe.running.jvm.compilers import Compiler

_THREADS_IN_SOURCE = re.compile(r"Thread\b|Executor|[pP]arallel|Future\b|\.par\b")
_THREAD_START = re.compile(r"java\.lang\.(?:Virtual)?Thread\.run|java\.util\.concurrent\.")


@dataclass(frozen=True)
class _Agent(Instrument):
    jdk: str | None
    option: str

    def prepare(self, launch: Launch, scratch: Path) -> None:
        path = scratch / "turns.jar"
        path.write_bytes(_agent(jdk.find(self.jdk)))
        others = launch.variables.get("JAVA_TOOL_OPTIONS", "")
        launch.variables["JAVA_TOOL_OPTIONS"] = f'{others} "-javaagent:{path}={self.option}"'.strip()


def _control(change: str, option: str) -> Control:
    def alter(case: Case) -> Case:
        return case.with_instruments(_Agent(case.environment.jdk, option))

    return Control(change, alter, can_fork=False)


TURNS = _control("when threads take turns in native methods", "turns")
PLACEBO = _control("when classes are loaded alike but threads run freely", "placebo")


def may_have_threads(diagnosis: Diagnosis) -> bool:
    """A command's source is not at hand, so there only a failure on a thread other than the first tells."""
    script = diagnosis.outcome.script
    frames = (frame for failure in diagnosis.failures for frame in failure.frames)
    is_on_thread = any(_THREAD_START.match(frame.function or "") for frame in frames)
    return is_on_thread or bool(script and _THREADS_IN_SOURCE.search(script.text))


@cache
def _agent(home: Path) -> bytes:
    """For JDK 8, since a command may start any JVM."""
    content = io.BytesIO()
    with TemporaryFolder() as classes, zipfile.ZipFile(content, "w") as jar:
        try:
            options = ["-nowarn", "-source", "8", "-target", "8", "-d", str(classes)]
            Compiler(home).run([*options, str(TARGET / "Turns.java")])
        except subprocess.CalledProcessError as error:
            raise CannotCheck(f"The agent for threads did not compile: {error.output}") from error
        jar.writestr("META-INF/MANIFEST.MF", "Premain-Class: bindprobe.Turns\n")
        jar.write(classes / "bindprobe/Turns.class", "bindprobe/Turns.class")
    return content.getvalue()
