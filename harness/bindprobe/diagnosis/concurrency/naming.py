"""The words with which an explanation gives its counts, and names a call or a thread."""

from __future__ import annotations

import builtins
import re
from collections.abc import Sequence
from itertools import takewhile

from bindprobe.identity.blame import suspects
from bindprobe.identity.cython import shown_name
from bindprobe.model.outcome import Frame, RunCount, Script
from bindprobe.shortening import listed

# What lies between Python and the function that it means to call.
_GLUE = re.compile(r"^(?:pybind11|nanobind|pyo3|boost)::|^__Pyx_|trampoline|^u?func_generic|vectorcall")
_LONGEST_ASIDE = 40


def counts(own: RunCount, other: RunCount) -> str:
    return f"fails {own.failures} of {own.runs} {own.change}, {other.failures} of {other.runs} {other.change}"


def quoted(names: Sequence[str]) -> str:
    return listed((f"`{name}`" for name in dict.fromkeys(names)), 3)


def call_in_progress(frames: Sequence[Frame], script: Script | None) -> str | None:
    """The call that a thread is in, as Python and the library know it, such as "`compress` (`py_compress`)"."""
    entered = suspects(list(takewhile(lambda frame: frame.kind == "native", frames)))
    named = [shown_name(frame) for frame in entered if frame.function and not _GLUE.search(frame.function)]
    native = named[-1] if named else None
    caller = next((frame for frame in frames if frame.kind == "python"), None)
    python = _python_name(caller, script) if caller else None
    if python and native and python not in re.split(r"\W+", native):
        if len(native) > _LONGEST_ASIDE:
            return f"`{python}`"
        return f"`{python}` (`{native}`)"
    name = native or python or (entered[-1].library if entered else None)
    return f"`{name}`" if name else None


def _python_name(caller: Frame, script: Script | None) -> str | None:
    """A package's own function, or the one call on the script's line."""
    if not script or caller.file != script.path:
        return caller.function if "-packages/" in (caller.file or "") else None
    line = "".join(script.text.splitlines()[(caller.line or 1) - 1 :][:1])
    calls = {name for dot, name in re.findall(r"(\.?)(\w+)\(", line) if dot or not hasattr(builtins, name)}
    return calls.pop() if len(calls) == 1 else None
