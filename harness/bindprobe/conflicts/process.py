"""Running a case to learn which libraries it really loads."""

from __future__ import annotations

import os
import re
from pathlib import Path

from bindprobe.conflicts.bindings import Binding, bindings_in, captures
from bindprobe.conflicts.findings import DoctorFindings, conflict, counted, digest, unchecked
from bindprobe.conflicts.installation import Installation
from bindprobe.conflicts.loaded_libraries import check_loaded
from bindprobe.conflicts.loader import Loader
from bindprobe.conflicts.loading import Loading, is_at_import, registered_twice
from bindprobe.conflicts.name_clashes import ProviderOf, displaced
from bindprobe.model.case import Case, Instrument
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Hint, Outcome, Provider, Verdict
from bindprobe.running.python import gil, import_order
from bindprobe.running.supervisor import run_case
from bindprobe.shortening import start_of


class _LoaderLog(Instrument):
    """glibc's loader can log what it does, in a file for each process. That outlasts a crash, and a `dlclose`."""

    def __init__(self, *, logs_bindings: bool) -> None:
        self._logs_bindings = logs_bindings
        self.processes: list[list[str]] = []
        self.bindings: set[Binding] = set()
        self.imports: list[tuple[str, str]] = []
        self.program = ""

    def prepare(self, launch: Launch, scratch: Path) -> None:
        topics = "files,bindings" if self._logs_bindings else "files"
        (scratch / "tmp").mkdir(exist_ok=True)  # A contained run can write there too.
        launch.variables |= {"LD_DEBUG": topics, "LD_DEBUG_OUTPUT": str(scratch / "tmp/loader")}
        if self._logs_bindings:
            launch.add_hook(import_order.HOOK, records=True)
        self.program, self._cwd = launch.command[0], launch.cwd

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        self.imports = ending.recorded("import")
        for file in sorted(scratch.glob("tmp/loader.*")):
            with file.open("rb") as lines:  # With bindings, it may have hundreds of megabytes.
                self.bindings |= bindings_in(lines, self._cwd)
                lines.seek(0)
                inits = b"".join(line for line in lines if b"calling init: " in line)
            file.unlink()
            # After an `exec`, another program writes to the same file.
            for run in re.split(rb"calling init: \S*/ld-linux.*", inits):
                paths = (os.path.join(self._cwd, os.fsdecode(path)) for path in re.findall(rb"calling init: (.+)", run))
                self.processes.append(list(dict.fromkeys(map(os.path.normpath, paths))))
        return outcome


def without_owner(path: str, wins: bool | None) -> Provider:
    return Provider(path, None, digest(path), wins)


def examine_process(case: Case, installation: Installation | None = None) -> DoctorFindings:
    """With the installation of a Python script, the symbols that cross its packages are examined too."""
    provider_of: ProviderOf = installation.provider if installation else without_owner
    log = _LoaderLog(logs_bindings=installation is not None)
    outcome = run_case(case.with_instruments(log))
    if outcome.verdict is Verdict.UNCHECKED or not any(log.processes):
        return DoctorFindings([unchecked(case.source, outcome.message or "The dynamic loader logged nothing.")])
    loader = Loader(log.program, os.environ)
    libraries = counted(len({path for paths in log.processes for path in paths}), "library", "libraries")
    findings = DoctorFindings(notes=[f"Examined the {libraries} that {case.source} loaded."])
    findings.notes += filter(gil.is_note, outcome.notes)
    for paths in log.processes:
        readable = [path for path in map(os.path.realpath, paths) if loader.read(path)]
        findings.extend(
            DoctorFindings([*check_loaded(paths, provider_of, loader), *displaced(loader, readable, provider_of)])
        )
    if installation and case.script:
        findings.loading = Loading(installation, os.path.dirname(os.path.realpath(case.script)))
        _examine_bindings(findings, findings.loading, log, loader, outcome)
    if outcome.verdict is not Verdict.OK:
        said = " ".join(start_of(outcome.message or "", 300).split())
        why = ": ".join(filter(None, [outcome.signal or outcome.exception, said]))
        early = (
            f"{case.source} ended with the verdict {outcome.verdict} ({why}), so what it loads later was not examined."
        )
        if outcome.verdict is Verdict.ERROR:
            findings.outcomes.append(unchecked(case.source, early))
        else:
            findings.notes.append(early)
    return findings


def _examine_bindings(
    findings: DoctorFindings, loading: Loading, log: _LoaderLog, loader: Loader, outcome: Outcome
) -> None:
    """Most C++ wheels share some of their runtime's code, so that is a conflict only if the victim then fails."""
    paths = [path for paths in log.processes for path in paths] + sorted({each.user for each in log.bindings})
    loading.libraries = [path for path in dict.fromkeys(map(os.path.realpath, paths)) if loader.read(path)]
    loading.note_imports(log.imports)
    loading.conflicts = list(findings.outcomes)
    loading.captures = captures(log.bindings, loading.libraries, loading.package_of, loader)
    if len(loading.modules) > 1 and is_at_import(outcome) and (words := registered_twice(outcome)):
        package = next(iter(loading.packages_at(outcome)), loading.last_imported or "")
        hint = Hint("`bindprobe diagnose` finds the two packages. Keep them in separate processes.", words)
        message = f"An import registers a name that the process has already: {words}"
        findings.outcomes.append(conflict("duplicate-registration", package, message, [], hint, []))
    failing = loading.package_at(outcome) if outcome.verdict in (Verdict.CRASH, Verdict.HANG) else None
    reported = set()
    for each in loading.captures:
        if (each.victim, each.captor) in reported or each.symbols[0] not in loader[each.library].strong_exports:
            continue
        reported.add((each.victim, each.captor))
        is_shared = outcome.verdict is Verdict.OK and each.rival not in loading.libraries  # one copy serves both
        if not (each.is_common or is_shared) or failing in (each.victim, each.captor):
            findings.outcomes.append(each.as_conflict(loading.installation.provider))
        else:
            findings.notes.append(f"{each.sentence()} That is common, and often does no harm.")
