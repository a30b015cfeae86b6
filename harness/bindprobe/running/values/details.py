"""In the monitor: what a run that will be shown adds to its stacks, before its processes are killed."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from bindprobe.model.messages import CORE_FAILED, Details, Ending
from bindprobe.running.linux import maps, ptrace
from bindprobe.running.linux.tracer import ThreadFault
from bindprobe.running.values.collecting import with_values


def add_details(ending: Ending, details: Details, fault: ThreadFault | None, report: Callable[[], None]) -> None:
    """`report` passes on what there is so far, since reading a damaged process can kill the reader."""
    thread = ending.threads[0]
    if not thread.id or thread.frames in details.seen:
        return
    names = {frame.library for frame in thread.frames if frame.line}
    paths = {each.path for each in maps.mappings(thread.id)} if any(names) else ()
    ending.libraries = {name: path for path in paths if (name := os.path.basename(path)) in names}
    if details.cores and ptrace.is_stopped(thread.id):
        from bindprobe.running.linux.core_file import write_core

        report()
        try:
            ending.core = write_core(details.cores, thread.id, fault, report)
        except OSError as error:
            ending.notes.append(f"{CORE_FAILED}: {error.strerror or error}.")
    if details.values:
        report()
        try:
            frames, notes = with_values(thread.id, thread.frames)
        except OSError as error:
            frames, notes = thread.frames, [f"The values of variables could not be read: {error.strerror}."]
        ending.threads[0] = replace(thread, frames=frames)
        ending.notes += notes
