"""`bindprobe replay`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bindprobe.cli import output
from bindprobe.cli.options import CaseOptions, OutputOptions, with_groups

if TYPE_CHECKING:
    from bindprobe.report.document import Document


def replay(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Reproducers, or folders of them. Default: reproducers/ and corpus/."),
    ] = None,
    jobs: Annotated[int, typer.Option("-j", "--jobs", metavar="N", help="How many to run at once.")] = 1,
    expression: Annotated[
        str | None, typer.Option("-k", metavar="EXPRESSION", help="Select by name or release, as in pytest.")
    ] = None,
    current: Annotated[
        bool, typer.Option("--current", help="Run only the `ok` expectations, in the active environment.")
    ] = False,
    examples: Annotated[bool, typer.Option("--examples", help="Replay the examples that come with bindprobe.")] = False,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.", rich_help_panel="Output")
    ] = None,
    *,
    where: CaseOptions,
    how: OutputOptions,
) -> None:
    """Replay reproducers, and fail unless each does what its manifest expects."""
    from bindprobe.diagnosis.hints import advise
    from bindprobe.report.document import Document
    from bindprobe.reproducers import gate, plan

    output.prepare(how)
    output.check_writable(junit)
    settings = plan.Settings(where.environment, where.variables, where.cwd, where.timeout, where.memory_bytes, current)
    checks = plan.checks(paths or (), settings, examples=examples, expression=expression)
    with output.progress(len(checks)) as advance:
        document = Document("replay", [advise(outcome) for outcome in gate.replay(checks, jobs, advance)])
    try:
        output.finish(document, how)
    finally:
        _tell_ci(document, junit, how)


def _tell_ci(document: Document, junit_file: Path | None, how: OutputOptions) -> None:
    from bindprobe.files import write_text
    from bindprobe.report import github, junit

    if junit_file:
        write_text(junit_file, junit.render(document))
    if output.on_github():
        for annotation in github.error_commands(document):
            print(annotation, file=sys.stderr if how.as_json else sys.stdout)  # The runner reads both.
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        github.append_step_summary(document, summary)


def register(app: typer.Typer) -> None:
    app.command()(with_groups(replay))
