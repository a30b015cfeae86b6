"""What a result says of the GIL: that a library did without it, or that a module has turned it back on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from bindprobe.identity.blame import interrupted, is_evaluator
from bindprobe.identity.runtimes import is_runtime
from bindprobe.model.messages import Ending
from bindprobe.model.outcome import Thread

NOT_HELD = "The library called Python's C API without holding the GIL."
_OPENING = "The GIL was turned back on"
_WARNING = re.compile(r"\(GIL\) has been enabled to load module '([^'\n]{1,200})'")
_FREE_THREADED_FILE = re.compile(r"(?:python3\.\d+|cpython-3\d+)t")
_API = re.compile(r"_?Py[A-Z_]")
_NEEDS_NO_GIL = re.compile(
    r"""take_gil | drop_gil | _Py_[a-z]
      | Py_(?:Initialize|AddPending|Exit|Fatal|NewInterp|EndInterp|(?:De|En)codeLocale)
      | _?Py(?:Mem_Raw|GILState|Eval_(?:Restore|Acquire|Save|Release)|Thread|Interpreter|OS_|Mutex|TraceMalloc|Time)""",
    re.VERBOSE,
)
_SHUTDOWN = re.compile(r"Py_Finalize|__run_exit_handlers|exit$|_dl_fini|__cxa_finalize")  # There is no GIL to hold.


def note_on(ending: Ending) -> str | None:
    """A command has no worker to tell, but Python warns."""
    modules = ending.recorded("gil") or _WARNING.findall(ending.stderr)
    if not modules:
        return None
    return (
        f"{_OPENING} by importing {modules[0]}, which does not declare that it is safe without it. From then on, "
        "threads did not run in parallel. To keep the GIL off, add `--env PYTHON_GIL=0`."
    )


def is_note(note: str) -> bool:
    return note.startswith(_OPENING)


def is_free_threaded(mapped_files: Iterable[str]) -> bool:
    return any(map(_FREE_THREADED_FILE.search, mapped_files))


def misuse_in(threads: Sequence[Thread]) -> str | None:
    """In words, if the first thread died in Python's C API, which a library had called without the GIL."""
    if not threads or not _lacks_the_gil(threads[0], threads[1:]):
        return None
    native = list(takewhile(lambda frame: frame.kind == "native", interrupted(threads[0].frames)))
    inside = list(takewhile(is_runtime, native))
    if len(inside) == len(native) or any(_SHUTDOWN.match(frame.function or "") for frame in native):
        return None
    caller = native[len(inside)]
    # The caller's own library has only the API's inline functions, many of which need no GIL.
    names = [frame.function for frame in inside if frame.function and frame.library != caller.library]
    if not any(map(_API.match, names)) or any(map(_NEEDS_NO_GIL.match, names)):
        return None
    return NOT_HELD


def _lacks_the_gil(thread: Thread, others: Sequence[Thread]) -> bool:
    """A thread that the library started is unknown to Python, unless it has asked for the GIL."""
    if thread.holds_gil is not None:
        return not thread.holds_gil
    runs_python = any(frame.kind == "python" or is_evaluator(frame) for frame in thread.frames)
    same_process = [each for each in others if each.child_process == thread.child_process]
    return not runs_python and any(each.holds_gil is not None for each in same_process)
