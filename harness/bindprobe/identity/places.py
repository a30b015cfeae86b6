"""The few places on a stack that identify a failure, for each kind of failure."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import dropwhile, takewhile

from bindprobe.identity.blame import interrupted, is_evaluator, is_in_target, suspects
from bindprobe.identity.runtimes import (
    is_java_dispatch,
    is_java_platform,
    is_java_plumbing,
    is_java_proxy,
    is_module_runner,
)
from bindprobe.identity.signature import page_place, place_of
from bindprobe.identity.symbols import base_name, library_stem
from bindprobe.model.outcome import Frame, Outcome
from bindprobe.shortening import unmarked

MAX_PLACES = 3
_FEWEST_TURNS = 3
_ABORT_PATH = re.compile(r"_*(?:pthread_kill|raise|gsignal|abort|kill|libc_message|malloc_printerr|assert_fail)")
_COLLECTOR = re.compile(r"gc_collect|_?PyGC_|_Py_RunGC|collect(?:_with_callback|_generations)?$")
_BINDING_GLUE = re.compile(r"(?:pybind11|nanobind|pyo3|boost::python)::|__Pyx_")
# Functions that many bugs end in, and that say nothing without their callers.
_NATIVE_HELPER = re.compile(
    r"(?i)(?:mem(?:cpy|move|set)|strn?(?:cpy|len|dup)|copy|free|alloc|abort|fail(?:ed|ure)?|fatal|die|panic|error"
    r"|assert|check|throw|terminate|(?:in|de)cref|operator\W+)(?:<.*>)?$"
)
_MANAGED_HELPER = re.compile(
    r"(?:^|\.)_*(?:\w+_)?(?:call|invoke|wrapper|wrapped|inner|dispatch|apply|execute|impl|check_?[Cc]all)\w*$|^<lambda>$"
)
_INSTALLED = re.compile(r"(?:site|dist)-packages")
_STANDARD_FILE = re.compile(r"^<frozen |[/\\]lib[/\\]python[\d.]+t?[/\\]|(?i:python)[\d.-]*[/\\]Lib[/\\]")
_IN_LIB = re.compile(r"[/\\]Lib[/\\](\w+)")


class Stack:
    """The failing thread of an outcome, without signal handlers and the code that started the script."""

    def __init__(self, outcome: Outcome) -> None:
        self._script, self._story = outcome.script, outcome.story
        frames = [frame for frame in interrupted(outcome.frames) if not _is_launcher(frame.file or "")]
        if outcome.story:  # Which of the JDK's methods touches a direct buffer depends on what has been compiled.
            frames = list(dropwhile(is_java_platform, frames))
        self.frames = [frame for frame in frames if not is_java_plumbing(frame)]
        self._native = list(takewhile(lambda frame: frame.kind == "native", frames))
        self._is_downcall = any(map(is_java_plumbing, frames[len(self._native) :][:1]))
        self.own = suspects(list(takewhile(lambda frame: not is_evaluator(frame), self._native)))
        """The library's frames inside the innermost Python or Java call. Those outside it only led to that call."""

    def is_in_script(self, frame: Frame) -> bool:
        if frame.kind == "native" or not (self._script and frame.file):
            return False
        path = self._script.path
        return frame.file in (path, base_name(path)) or frame.file.endswith(f"/{path.removeprefix('./')}")

    def through_helpers(self) -> list[Frame]:
        """The library's innermost frame and, while that is a helper such as `xmemcpy`, its callers."""
        return _through_helpers(self.own, _NATIVE_HELPER.search)

    def in_runtime(self) -> list[str]:
        """Where a thread stopped that is in no library: the Python or Java caller, and the runtime's functions."""
        inner = takewhile(lambda frame: not (frame.function or "").startswith("_PyEval_"), self._native)
        places = [place_of(frame) for frame in inner if not _ABORT_PATH.match(frame.function or "")]
        places = [place for place in places if place][:MAX_PLACES]
        if self._is_collecting():
            return places[:1]
        caller = self.frames[len(self._native) :][:1]
        if caller and is_java_dispatch(caller[0]):
            return self._dispatched_call() + places
        # A downcall has no native method to be named after, so its caller counts wherever that is.
        return [place_of(frame) for frame in caller if self._is_downcall or not self.is_in_script(frame)] + places

    def foreign_function(self) -> str | None:
        """The C function that was called through JNA or JNR. The method of an interface's proxy has its name."""
        proxy = next(filter(is_java_proxy, takewhile(_passes_call_on, self.frames[len(self._native) :])), None)
        return (proxy.function or "").rpartition(".")[2].partition("$")[0] if proxy else None

    def _dispatched_call(self) -> list[str]:
        """The method that called JNA or JNR, unless it is the script's, and then what it called."""
        java = self.frames[len(self._native) :]
        caller = list(dropwhile(_passes_call_on, java))[:1]
        callers = [place_of(frame) for frame in caller if frame.kind == "java" and not self.is_in_script(frame)]
        return [*callers, self.foreign_function() or place_of(java[0])]

    def block_owner(self) -> list[str]:
        """For a block that the script's own Java code misused: the library's method that freed it, or else made it."""
        if not (self.frames and self.frames[0].kind == "java"):
            return []
        for event in reversed(self._story[:-1]):
            for frame in takewhile(lambda frame: not self.is_in_script(frame), event.frames):
                if frame.kind == "java" and not (is_java_platform(frame) or is_java_plumbing(frame)):
                    return [place_of(frame)]
        return []

    def entry(self) -> list[str]:
        """The call that never returned: all that samples taken at arbitrary moments have in common."""
        called = list(takewhile(lambda frame: not self.is_in_script(frame), self.frames))
        managed = [frame for frame in called if frame.kind != "native"]
        if managed and len(called) < len(self.frames):
            return [place_of(managed[-1])]
        native = self.native_entry()
        if native and native is self.frames[0] and not native.function:
            return [library_stem(native.library or "")]  # Its offset is only where the sample fell.
        return [place_of(native)] if native else [place_of(frame) for frame in managed[:1]]

    def native_entry(self) -> Frame | None:
        """The library's function that the binding called."""
        return next((frame for frame in reversed(self.own) if not _BINDING_GLUE.match(frame.function or "")), None)

    def cycle(self, name: Callable[[Frame], str] = page_place) -> list[str]:
        """The functions that fill an overflowed stack, in an order that does not depend on which of them was last."""
        own = suspects(self.frames)
        for candidates in (own, [frame for frame in self.frames if not self.is_in_script(frame)]):
            counts: Counter[str] = Counter()
            for frame in candidates:
                counts[name(frame)] += frame.repeats or 1
            # A function that is much rarer than the commonest is on the way into the recursion, and no part of it.
            threshold = max(_FEWEST_TURNS, max(counts.values(), default=0) // 8)
            if members := sorted(place for place, count in counts.items() if place and count >= threshold):
                return members
        return [frame.function or library_stem(frame.library or "") for frame in own[-1:]]

    def managed(self) -> list[str]:
        """The innermost Python or Java function outside the standard library, with its callers if it is a wrapper."""
        if self._is_collecting() and not self.own:
            return []
        managed = (frame for frame in self.frames if frame.kind != "native")
        own = [frame for frame in managed if not (is_standard(frame.file or "") or is_java_platform(frame))]
        if own and own[0].function == "<module>" and not _INSTALLED.search(own[0].file or ""):
            return []  # Many a report has a line 3 of test.py.
        return [_managed_place(frame) for frame in _through_helpers(own, _MANAGED_HELPER.search) if frame.function]

    def _is_collecting(self) -> bool:
        """The garbage collector runs under whichever line happens to allocate, and finds damage done earlier."""
        return any(_COLLECTOR.match(frame.function or "") for frame in self._native)


def _passes_call_on(frame: Frame) -> bool:
    return is_java_dispatch(frame) or is_java_platform(frame)


@lru_cache(maxsize=4096)
def _is_launcher(file: str) -> bool:
    return is_in_target(file) or is_module_runner(file)


def _through_helpers(frames: Sequence[Frame], is_helper: Callable[[str], object]) -> list[Frame]:
    helpers = takewhile(lambda frame: is_helper(unmarked(frame.function or "")[-200:]), frames[: MAX_PLACES - 1])
    return list(frames[: len(list(helpers)) + 1])


@lru_cache(maxsize=4096)
def is_standard(file: str) -> bool:
    """Windows keeps the standard library in `Lib`, which is a likely name for a folder of the user's too."""
    if _INSTALLED.search(file):
        return False
    in_lib = _IN_LIB.findall(file)
    return bool(_STANDARD_FILE.search(file)) or not sys.stdlib_module_names.isdisjoint(in_lib)


def _managed_place(frame: Frame) -> str:
    if frame.kind == "java":
        return frame.function or ""
    path = (frame.file or "").replace("\\", "/").removesuffix(".py").removesuffix("/__init__")
    place = f"{base_name(path)}.{frame.function}"
    return f"{place}:{frame.line}" if (frame.function or "").startswith("<") else place
