"""Diagnose crashes in Python and JVM bindings of native libraries, and keep them from coming back."""

# Names load on first use: the monitor and the worker import this package too, and must start fast.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from bindprobe.api import bisect, diagnose, diff, doctor, leaks, reduce, replay, run, triage
    from bindprobe.environments.spec import Environment
    from bindprobe.errors import BindprobeError, CannotCheck, Died, UsageError
    from bindprobe.isolating import isolated
    from bindprobe.isolation.case import Case
    from bindprobe.isolation.forkserver import ForkServer
    from bindprobe.outcome import Frame, Outcome, Verdict

__all__ = [
    "BindprobeError",
    "CannotCheck",
    "Case",
    "Died",
    "Environment",
    "ForkServer",
    "Frame",
    "Outcome",
    "UsageError",
    "Verdict",
    "bisect",
    "diagnose",
    "diff",
    "doctor",
    "isolated",
    "leaks",
    "reduce",
    "replay",
    "run",
    "triage",
]
_HOMES = {
    "api": ("bisect", "diagnose", "diff", "doctor", "leaks", "reduce", "replay", "run", "triage"),
    "environments.spec": ("Environment",),
    "errors": ("BindprobeError", "CannotCheck", "Died", "UsageError"),
    "isolating": ("isolated",),
    "isolation.case": ("Case",),
    "isolation.forkserver": ("ForkServer",),
    "outcome": ("Frame", "Outcome", "Verdict"),
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bindprobe.{home}"), name)
    raise AttributeError(f"module 'bindprobe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
