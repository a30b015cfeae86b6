"""A hook that changes how a script ends: it lets go of some globals early, keeps some for ever, or skips shutdown."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from bindprobe.running.python.target.worker import Worker


def install(
    worker: Worker,
    *,
    delete: Sequence[str] = (),
    keep: Sequence[str] = (),
    leave_at: str = "",
    only_handlers: bool = False,
    only_collecting: bool = False,
) -> None:
    """`leave_at` is the phase before which the process leaves with `os._exit`, if any.

    With `only_handlers`, it calls the exit handlers as the script's last act, and then leaves. With
    `only_collecting`, that act is to collect garbage twice, since one collection may only do the damage.
    """
    if only_handlers:
        worker.at_end.extend([atexit._run_exitfuncs, _leave])
        return
    if only_collecting:
        worker.at_end.extend([gc.collect, gc.collect, _leave])
        return

    def before_exit() -> None:
        namespace = vars(sys.modules["__main__"])
        for name in delete:
            namespace.pop(name, None)
            gc.collect()
        for name in keep:
            import ctypes

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(namespace.get(name)))
        if leave_at:
            _leave()

    worker.at_end.append(_leave if leave_at == "joining-threads" else lambda: atexit.register(before_exit))


def _leave() -> None:
    with suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(0)
