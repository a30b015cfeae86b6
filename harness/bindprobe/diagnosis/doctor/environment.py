"""Examining a Python environment."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from bindprobe.diagnosis.doctor.extensions import check_extensions, find_extensions
from bindprobe.diagnosis.doctor.findings import Findings, counted, unchecked
from bindprobe.diagnosis.doctor.installation import Installation
from bindprobe.diagnosis.doctor.linking import check_linking
from bindprobe.diagnosis.doctor.loader import Loader
from bindprobe.diagnosis.doctor.ownership import check_records


def examine_environment(
    python: Path, variables: Mapping[str, str] | None = None, script: Path | None = None
) -> Findings:
    """`variables` are added to this process's own. The folder of `script` comes first on the search path."""
    variables = {**os.environ, **(variables or {})}
    installation = Installation(python, variables)
    loader = Loader(installation.executable, variables, installation.libraries)
    libraries = counted(len(installation.libraries), "native library", "native libraries")
    distributions = counted(len(installation.distributions), "distribution", "distributions")
    findings = Findings(notes=[f"Examined {libraries} and {distributions} in the environment of {python}."])

    findings.extend(check_records(installation))
    extensions = find_extensions(installation, loader)
    findings.outcomes += check_extensions(installation, extensions, [str(script.resolve().parent)] if script else [])
    if loader.host:
        findings.extend(check_linking(installation, loader, extensions))
    else:
        findings.outcomes.append(unchecked(str(python), "Dependencies and symbols are only checked in ELF files."))
    findings.outcomes += installation.unread
    findings.outcomes += [unchecked(path, error) for path, error in loader.unreadable.items()]
    return findings
