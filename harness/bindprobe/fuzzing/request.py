"""The one way into a search, for `bindprobe fuzz`, `bindprobe.fuzz` and campaigns."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bindprobe.files import check_writable
from bindprobe.fuzzing import listing
from bindprobe.fuzzing.corpus import Corpus
from bindprobe.fuzzing.coverage.interface import coverage_of
from bindprobe.fuzzing.findings import PYTHON_SCRIPT, Finding
from bindprobe.fuzzing.loop import Budget, FuzzLoop, ProgramGenerator
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.outcome import FindingLabel, KnownBug, Outcome, Verdict
from bindprobe.model.results import FuzzProgress, FuzzResult
from bindprobe.reproducers.workspace import saved_as
from bindprobe.running.containment import anchored_search_paths
from bindprobe.running.python.packages import imported, installed_for
from bindprobe.running.session import require_linux

DEFAULT_SECONDS = 60.0
_MAX_UNCONFIRMED = 10
_SIGNED_BY_A_RUN = (Verdict.CRASH, Verdict.HANG, Verdict.LEAK)


def fuzz(
    case: Case,
    *,
    module: str | None = None,
    suite: str | None = None,
    target: str | None = None,
    skip: Sequence[str] = (),
    seconds: float | None = None,
    programs: int | None = None,
    jobs: int = 1,
    seed: int | None = None,
    corpus: Path | None = None,
    examples: Sequence[Path] = (),
    tests: Sequence[Path] = (),
    samples: Sequence[Path] = (),
    sandboxed: bool = True,
    coverage: bool = True,
    on_progress: Callable[[FuzzProgress], None] | None = None,
) -> FuzzResult:
    """Search a module, or with a suite, in the environment of `case`."""
    name = module or suite
    if not name or (suite and (module or examples or tests or samples)):
        raise UsageError("Name a MODULE, with any --example, --tests or --samples, or else a --suite.")
    if (target and suite != "optimizers") or (skip and not target):
        raise UsageError("--target goes with --suite optimizers, and --skip with --target.")
    budget = Budget(DEFAULT_SECONDS if seconds is None else seconds, programs, jobs)
    folder = corpus or Path("corpus", name)
    check_writable(folder / "finding")
    seed = secrets.randbelow(10**6) if seed is None else seed
    case = case.with_variables(anchored_search_paths(case.variables))  # for the manifests

    with ExitStack() as resources:
        generator: ProgramGenerator[Any, Any, Any]
        if suite:  # Imported here, since Hypothesis is slow to load.
            from bindprobe.fuzzing.suites import drawing
            from bindprobe.fuzzing.suites.generator import SuiteGenerator
            from bindprobe.fuzzing.suites.updates.generator import UpdateGenerator

            resources.enter_context(drawing.temporary_home())
            generator = UpdateGenerator(target, case, seed, skip) if target else SuiteGenerator(suite, case, seed)
            case = generator.case
        else:
            from bindprobe.fuzzing.modules.generator import ModuleGenerator
            from bindprobe.fuzzing.modules.sources import SourcePaths

            paths = SourcePaths(examples, tests, samples)
            generator = ModuleGenerator(
                name,
                case,
                seed,
                budget,
                folder,
                paths,
                sandboxed,
                on_progress,
                coverage_of(name, guides=coverage, must_repeat=bool(programs)),
            )
        loop = FuzzLoop[Any, Any, Any](generator, Corpus(folder, generator.name, case, pins_releases=not suite), budget)
        release = None
        try:
            require_linux()
            loop.run()
            release = _release_of(module, case) if module else None
            obstacle = generator.obstacle()
        except CannotCheck as error:
            obstacle = str(error)

    met = listing.in_order([finding for finding in loop.findings if finding.outcome and finding.folder])
    outcomes = [
        replace(_outcome_of(finding, case, generator.note_on(finding)), finding=FindingLabel(title, finding.rank == 0))
        for finding, title in zip(met, listing.distinct_titles(met), strict=True)
    ]
    if obstacle:
        outcomes.append(Outcome(Verdict.UNCHECKED, name, message=obstacle, environment=case.environment.label))
    result = FuzzResult(outcomes=outcomes, seconds=round(loop.seconds, 3), seed=seed, **asdict(generator.totals))
    result = replace(result, module=module, suite=suite, environment=case.environment.label, release=release)
    result = generator.completed(result)
    if generator.unconfirmed:
        result = replace(result, notes=[*(result.notes or ()), *_notes_on_unconfirmed(generator.unconfirmed)])
    if programs and result.programs < programs and not obstacle:
        note = f"Time ran out before {programs:,} programs, so this search may not repeat. Allow more with --time."
        result = replace(result, notes=[*(result.notes or ()), note])
    return result


def _notes_on_unconfirmed(failures: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(failures))
    notes = [f"Seen, but not confirmed by a fresh process: {words}." for words in distinct[:_MAX_UNCONFIRMED]]
    if len(distinct) > _MAX_UNCONFIRMED:
        notes.append(f"Other failures that were not confirmed: {len(distinct) - _MAX_UNCONFIRMED}.")
    return notes


def _release_of(module: str, case: Case) -> str | None:
    """None unless a distribution installed the module that `import` finds, as it did not a build on PYTHONPATH."""
    installed, top = installed_for(case), module.partition(".")[0]
    folders = [Path(folder) for folder in installed.path]
    found = next((each for each in folders if (each / top).is_dir() or any(each.glob(f"{top}.*"))), None)
    owners = [each for each in imported(f"import {module}", installed) if each.folder.parent == found]
    return str(owners[0]) if len(owners) == 1 else None


def _outcome_of(finding: Finding, case: Case, note: str) -> Outcome:
    assert finding.outcome and finding.folder
    script, check = finding.folder / finding.script_name, finding.check
    if finding.twin:
        check = replace(check, reference_script=str(finding.folder / PYTHON_SCRIPT))  # type: ignore[call-arg]
    return replace(
        saved_as(finding.outcome, script),
        # These keep the signature that `run` and `replay` give them. The finding's own is its key in the corpus.
        signature=finding.outcome.signature if finding.outcome.verdict in _SIGNED_BY_A_RUN else finding.signature,
        known_bug=None if finding.is_new else KnownBug(finding.folder.name, finding.title),
        notes=(f"{finding.title}. {note}", *finding.outcome.notes),
        rerun=check.command_line(replace(case, script=script, cwd=None, timeout=finding.timeout or case.timeout)),
    )
