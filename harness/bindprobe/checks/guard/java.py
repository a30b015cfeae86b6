"""What the guard's story says of a block in a JVM: whether the collector had it freed, and who used it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

from bindprobe.identity.runtimes import is_java_platform, is_runtime
from bindprobe.model.outcome import Frame, FreedBy

_FINALIZER = re.compile(r"java\.lang\.ref\.Finalizer\.runFinalizer")
# The JDK's loops over what the collector has found unreachable. `Cleaner.clean` is not one: `close` calls it too.
_JDK_CLEANER = re.compile(
    r"jdk\.internal\.ref\.CleanerImpl\.run|java\.lang\.ref\.Reference\.(?:processPendingReferences|tryHandlePending)"
)
# A library that polls a reference queue of its own can be told only by what it calls the thread's class.
_OWN_CLEANER = re.compile(r"(?:Cleaner|Deallocator|Finalizer|Reaper|Reference)(?:Thread|Daemon|Handler|Service)?\.run$")


def freed_by(frames: Sequence[Frame]) -> FreedBy | None:
    """None if the program itself asked for it."""
    methods = [frame.function or "" for frame in frames if frame.kind == "java"]
    if any(map(_FINALIZER.fullmatch, methods)):
        return "finalizer"
    started = [method for method in methods if not method.startswith("java.lang.Thread.")][-1:]
    if any(map(_JDK_CLEANER.fullmatch, methods)) or any(map(_OWN_CLEANER.search, started)):
        return "cleaner"
    return None


def with_java(frames: Sequence[Frame], java: Sequence[Frame]) -> tuple[Frame, ...]:
    """The failing stack, with the Java frames that the guard read in the place of any others."""
    native = list(takewhile(lambda frame: frame.kind == "native" and frame.library, frames))
    # Unsafe's access is a call into the JVM until the method is compiled. It is the same bug either way.
    if (
        is_java_platform(java[0])
        and all(map(is_runtime, native))
        and any(each.library == "libjvm.so" for each in native)
    ):
        native = []
    return (*native, *java)
