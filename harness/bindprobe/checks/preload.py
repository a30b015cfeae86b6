"""Putting one of our libraries in the place of a case's allocator."""

from __future__ import annotations

import platform
from dataclasses import replace
from pathlib import Path

from bindprobe.model.errors import CannotCheck
from bindprobe.model.messages import Launch
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running import sanitizers
from bindprobe.running.native_libraries import CONNECTION as CONNECTION
from bindprobe.running.native_libraries import library_named

TARGET = Path(__file__).with_name("target")
NOT_LOADED = (
    "bindprobe's allocator did not take over, so nothing was checked. The program must be linked dynamically against "
    "glibc, must not be set-uid, and must not bring a malloc of its own."
)


def preload(launch: Launch, name: str, *, follows_lines: bool = True) -> None:
    if sanitizers.has_allocator(launch):
        raise CannotCheck(sanitizers.NO_OTHER_ALLOCATOR)
    machine, library = platform.machine(), library_named(name)
    if not library.exists():
        raise CannotCheck(f"This installation has no {library.name} for {machine}. It is built for x86_64 and aarch64.")
    if ":" in str(library):
        raise CannotCheck(f"{library} cannot be preloaded, since its path holds a colon. Install bindprobe elsewhere.")
    if " " in str(library):  # which separates the entries of LD_PRELOAD, but not those of the search path
        _put_first(launch, "LD_LIBRARY_PATH", str(library.parent))
    _put_first(launch, "LD_PRELOAD", library.name if " " in str(library) else str(library))
    launch.variables["PYTHONMALLOC"] = "malloc"
    if follows_lines:
        launch.add_hook(CONNECTION)


def not_loaded(outcome: Outcome) -> Outcome:
    """The outcome of a run in which the library did not take over. A failure stands, and a pass does not."""
    if outcome.verdict is Verdict.OK:
        return replace(outcome, verdict=Verdict.UNCHECKED, message=NOT_LOADED)
    return outcome.with_notes(NOT_LOADED)


def _put_first(launch: Launch, variable: str, entry: str) -> None:
    others = [each for each in launch.variables.get(variable, "").split(":") if each and "libbindprobe_" not in each]
    launch.variables[variable] = ":".join([entry, *others])
