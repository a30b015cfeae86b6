"""The conditions that figures were taken in: the machine, and how much else it was doing."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.timing import ROOT, cpu_seconds

PEERS = ("gdb", "valgrind")


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}",
        f"Linux {platform.release().partition('-')[0]}",
        f"CPython {platform.python_version()}",
        *(_first_line(peer, "--version") or f"no {peer}" for peer in PEERS),
    ]
    commit = _first_line("git", "describe", "--always", "--dirty") or "no commit"
    return f"bindprobe at {commit}, on {', '.join(parts)}."


def _first_line(*command: str) -> str:
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.partition("\n")[0]
    except FileNotFoundError:
        return ""


class Usage:
    """Of the machine, since this was made."""

    def __init__(self) -> None:
        self._start = time.monotonic(), _busy_seconds() - cpu_seconds()

    def so_far(self) -> str:
        seconds, others = time.monotonic() - self._start[0], _busy_seconds() - cpu_seconds() - self._start[1]
        return f"This took {seconds / 60:.1f} minutes, and other work used {max(others, 0) / seconds:.1f} cores."


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system
