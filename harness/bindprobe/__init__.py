"""Diagnose crashes in Python and JVM bindings of native libraries, and keep them from coming back."""

# Names load on first use: the monitor and the worker import this package too, and must start fast.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from bindprobe.api import attach, bisect, diagnose, diff, doctor, fuzz, leaks, oom, reduce, replay, run, triage
    from bindprobe.isolating import isolated
    from bindprobe.model.case import Case
    from bindprobe.model.environment import Environment
    from bindprobe.model.errors import BindprobeError, CannotCheck, Died, DiskFull, UsageError
    from bindprobe.model.outcome import Frame, Outcome, Verdict
    from bindprobe.model.results import FuzzResult, OomResult
    from bindprobe.running.public_forkserver import ForkServer

__all__ = [
    "BindprobeError",
    "CannotCheck",
    "Case",
    "Died",
    "DiskFull",
    "Environment",
    "ForkServer",
    "Frame",
    "FuzzResult",
    "OomResult",
    "Outcome",
    "UsageError",
    "Verdict",
    "attach",
    "bisect",
    "diagnose",
    "diff",
    "doctor",
    "fuzz",
    "isolated",
    "leaks",
    "oom",
    "reduce",
    "replay",
    "run",
    "triage",
]
_HOMES = {
    "model.environment": ("Environment",),
    "model.errors": ("BindprobeError", "CannotCheck", "Died", "DiskFull", "UsageError"),
    "isolating": ("isolated",),
    "model.case": ("Case",),
    "running.public_forkserver": ("ForkServer",),
    "model.outcome": ("Frame", "Outcome", "Verdict"),
    "model.results": ("FuzzResult", "OomResult"),
}
"""The modules of the names that are not in `api`."""


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'bindprobe' has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), "api")
    return getattr(import_module(f"bindprobe.{home}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
