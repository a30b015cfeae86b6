"""The parts of starting a case that are the same in every language."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from bindprobe.cases.scripts import read_script as read_script
from bindprobe.cases.scripts import script_of as script_of
from bindprobe.environments.python import interpreter, variables_for
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import UsageError
from bindprobe.model.messages import Launch
from bindprobe.running import sanitizers
from bindprobe.running.jvm import gradle


def launch_command(case: Case, scratch: Path) -> Launch:
    """For a case that has no script."""
    if case.environment.reference:
        raise UsageError("The reference engine can stand in only under a script, not under a command.")
    launch = launch_of(case.args, case, interpreter(case.environment))
    gradle.prepare(launch)
    return instrumented(launch, case, scratch)


def launch_of(command: Sequence[str], case: Case, python: Path) -> Launch:
    """A command in the case's environment, whose interpreter is `python`, with the case's variables and limits."""
    environment = case.environment
    variables = variables_for(environment, python)
    variables["PYTHONUNBUFFERED"] = "1"  # Output from just before a crash is the most useful.
    if environment.maven or environment.classpath or environment.jdk:
        variables |= _java_variables(environment, variables.get("PATH", os.defpath))
    return Launch(list(command), variables | dict(case.variables), os.path.abspath(case.cwd or "."), case.limits)


def instrumented(launch: Launch, case: Case, scratch: Path) -> Launch:
    for instrument in case.instruments:
        instrument.prepare(launch, scratch)
    sanitizers.prepare(launch, scratch)
    return launch


def _java_variables(environment: Environment, path: str) -> dict[str, str]:
    """For a JVM that a command or a Python script starts."""
    from bindprobe.environments import jdk, maven

    variables = {"CLASSPATH": os.pathsep.join(entries)} if (entries := maven.classpath(environment)) else {}
    if environment.jdk:
        home = jdk.find(environment.jdk)
        variables |= {"JAVA_HOME": str(home), "PATH": os.pathsep.join([str(home / "bin"), path])}
    return variables
