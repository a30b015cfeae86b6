"""Compiling a Scala case. scalac takes seconds, so its classes are kept for the next run of the same sources."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bindprobe.environments import cache, jdk
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Script
from bindprobe.running.jvm import javac
from bindprobe.running.jvm.compilers import Compiler
from bindprobe.running.jvm.scala.neighbours import sources_used
from bindprobe.running.jvm.scala.toolchain import Toolchain
from bindprobe.shortening import end_of

_KEPT = 200
_CANNOT_READ_JDK = re.compile(r"error while loading|class file .* is broken|bad constant pool|compiler mirror")


def compile_scala(home: Path, toolchain: Toolchain, source: Path, script: Script, classes: Path) -> None:
    """`source` is the script's copy. Raises DoesNotCompile, or CannotCheck if the compiler itself does not work."""
    others = sources_used(script, javac.source_folders(script, toolchain.classpath))
    store = cache.obtain(["scala classes"], "compiled Scala cases", lambda folder: None)
    kept = store / f"{_digest(home, toolchain, [source, *others, *javac.HELPERS])}.zip"
    with suppress(OSError, shutil.ReadError):
        os.utime(kept)
        shutil.unpack_archive(kept, classes)
        return
    try:
        _run_scalac(home, toolchain, [source, *others], classes)
    except subprocess.CalledProcessError as error:
        raise _failure(error, home, toolchain, source, script) from error
    try:
        in_java = [path for path in others if path.suffix == ".java"]  # scalac has only read their declarations.
        javac.compile_java(home, in_java, script, toolchain.classpath, classes)
    except subprocess.CalledProcessError as error:
        raise javac.refusal(error, source, script) from error
    _keep(classes, kept)


def _run_scalac(home: Path, toolchain: Toolchain, sources: Sequence[Path], classes: Path) -> None:
    options = [*toolchain.options, "-d", str(classes), "-classpath", os.pathsep.join(toolchain.classpath)]
    Compiler(home, toolchain.main, toolchain.compiler).run([*options, *map(str, sources)])


def _failure(
    error: subprocess.CalledProcessError, home: Path, toolchain: Toolchain, source: Path, script: Script
) -> CannotCheck:
    blames_source = re.search(r"\.(?:scala|java):\d+: error|Error: .*\.(?:scala|java):\d+", error.output)
    misfit = toolchain.misfit(jdk.version_of(home))
    if misfit and (not blames_source or _CANNOT_READ_JDK.search(error.output)):
        return CannotCheck(misfit)
    if not blames_source:
        return CannotCheck(f"The compiler of {toolchain.name} failed:\n{end_of(error.output, 2000)}")
    return javac.refusal(error, source, script, f"The compiler was that of {toolchain.name}.")


def _digest(home: Path, toolchain: Toolchain, sources: Sequence[Path]) -> str:
    inputs = [str(home.resolve()), toolchain.version, [(path.name, path.read_bytes()) for path in sources]]
    inputs += [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in _files(toolchain.classpath)]
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def _files(entries: Sequence[str]) -> Iterator[Path]:
    for entry in map(Path, entries):
        found = sorted([*entry.rglob("*.class"), *entry.rglob("*.tasty")]) if entry.is_dir() else [entry]
        yield from filter(Path.exists, found)


def _keep(classes: Path, kept: Path) -> None:
    """Another bindprobe may be doing the same, and a cache that cannot be written only costs time."""
    with suppress(OSError), TemporaryFolder(kept.parent) as draft:
        os.replace(shutil.make_archive(os.path.join(draft, "classes"), "zip", classes), kept)
        for old in sorted(kept.parent.glob("*.zip"), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()
