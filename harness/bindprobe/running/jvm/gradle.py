"""Having Gradle run its tests again, and in a process that can be watched."""

from __future__ import annotations

import os
from itertools import dropwhile

from bindprobe.model.messages import Launch

_PROGRAMS = ("gradle", "gradlew")
_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_STARTERS = ("env", "sh", "bash")


def prepare(launch: Launch) -> None:
    """A daemon that is already running is out of the tracer's sight, and outside any overlay.

    Gradle also skips a test that has passed since the last change, though not under this check.
    """
    words = dropwhile(lambda word: os.path.basename(word) in _STARTERS or "=" in word, launch.command)
    is_gradle = os.path.basename(next(words, "")) in _PROGRAMS
    if is_gradle:
        launch.command.append("--rerun-tasks")
    if is_gradle or any(os.path.isfile(os.path.join(launch.cwd, name)) for name in _FILES):  # A script may start it.
        launch.variables["GRADLE_OPTS"] = f"{launch.variables.get('GRADLE_OPTS', '')} -Dorg.gradle.daemon=false".strip()
