"""Deciding where the doctor looks."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from bindprobe.cases.jvm_project import BUILD_FILES
from bindprobe.conflicts.classpath import examine_classpath
from bindprobe.conflicts.findings import DoctorFindings, counted, unchecked
from bindprobe.conflicts.installation import Installation
from bindprobe.conflicts.jars import ARCHIVES, classpath_of_command
from bindprobe.conflicts.loaded_libraries import check_loaded
from bindprobe.conflicts.loading import Loading
from bindprobe.conflicts.process import examine_process, without_owner
from bindprobe.conflicts.python_environment import examine_environment
from bindprobe.environments import maven
from bindprobe.environments.python import interpreter, variables_for
from bindprobe.logs.formats.hs_err import loaded_libraries
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.running.languages import language_of

_LOG_SUFFIXES = (".log", ".txt", ".md")


def examine(case: Case) -> DoctorFindings:
    """The case's script may be an hs_err file. With nothing to run and no class path, its environment is examined."""
    findings = DoctorFindings()
    if case.script and case.script.suffix.lower() in ARCHIVES:
        classpath = os.pathsep.join(filter(None, [os.fspath(case.script), case.environment.classpath]))
        case = replace(case, script=None, args=(), environment=replace(case.environment, classpath=classpath))
    if case.script and case.script.name in BUILD_FILES:
        raise UsageError(f"{case.script} describes a build. Give the jar that it makes, or its jars with --classpath.")
    script, environment = case.script, case.environment
    has_jars = bool(environment.maven) or environment.classpath is not None
    try:
        if has_jars:
            jars = examine_classpath(os.pathsep.join(maven.classpath(environment)))
            findings.extend(_with_source(jars, environment.classpath or environment.label))
        if script and (script.suffix.lower() in _LOG_SUFFIXES or script.name.startswith("hs_err")):
            findings.extend(_with_source(_examine_log(script), str(script)))
        elif not language_of(script).has_worker or (case.args and not script):
            if not script and (named := classpath_of_command(case.args, case.cwd or Path())):
                findings.extend(_with_source(examine_classpath(named), case.source))
            findings.extend(_with_source(examine_process(case), case.source))
        elif script or not has_jars or environment.requirements or environment.python:
            findings.extend(_examine_python(case))
    except CannotCheck as error:
        findings.outcomes.append(unchecked(case.source or case.environment.label, str(error)))
    rerun = case.command_line("doctor")
    return replace(findings, outcomes=[replace(outcome, rerun=rerun) for outcome in findings.outcomes])


def _examine_python(case: Case) -> DoctorFindings:
    if case.script and case.text is None and not case.given and not case.script.is_file():
        raise UsageError(f"There is no script {case.script}. For jars, use --classpath.")
    python = interpreter(case.environment)
    variables = variables_for(case.environment, python) | dict(case.variables)
    installation = Installation(python, variables)
    findings = _with_source(examine_environment(installation, variables, case.script), case.environment.label)
    if case.script:
        findings.extend(_with_source(examine_process(case, installation), case.source))
    return findings


def loading_of(case: Case) -> Loading | None:
    """Run a Python script, to learn what it loads."""
    python = interpreter(case.environment)
    variables = variables_for(case.environment, python) | dict(case.variables)
    return examine_process(case, Installation(python, variables)).loading


def _examine_log(path: Path) -> DoctorFindings:
    try:
        with path.open("rb") as stream:
            paths = loaded_libraries(stream)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if not paths:
        reason = 'It has no list of libraries. That is the section "Dynamic libraries:" of a whole hs_err file.'
        return DoctorFindings([unchecked(str(path), reason)])
    note = f"Examined the {counted(len(paths), 'library', 'libraries')} that {path} lists."
    return DoctorFindings(list(check_loaded(paths, without_owner)), [note])


def _with_source(findings: DoctorFindings, source: str) -> DoctorFindings:
    return replace(findings, outcomes=[replace(each, source=each.source or source) for each in findings.outcomes])
