"""`bindprobe diagnose`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bindprobe.cli import options, output
from bindprobe.cli.options import PATH, CaseOptions, OutputOptions, TakesCheck

if TYPE_CHECKING:
    from bindprobe.checks import Check


@click.command("diagnose", cls=TakesCheck)
@click.argument("script", type=PATH, required=False, metavar="[CASE]")
@click.option("-o", "--output", "folder", type=PATH, required=True, metavar="DIR", help="Where to write the results.")
@click.option("--package", metavar="NAME", help="The package to bisect. Default: the one that is blamed.")
@click.option(
    "--time", "seconds", default=300.0, metavar="SECONDS", help="How long all steps may take together. Default: 300."
)
@options.candidate_jobs_option
@options.uncontained_option
@options.with_case_options
@options.with_output_options
def command(
    script: Path | None,
    args: tuple[str, ...],
    folder: Path,
    package: str | None,
    seconds: float,
    jobs: int | None,
    uncontained: bool,
    check: Check | None,
    case_options: CaseOptions,
    output_options: OutputOptions,
) -> None:
    """Find why a case fails, by experiment, and write a bug report and a reproducer folder.

    CASE is a script, a notebook, a test's node id or a file of tests. With no CASE, a command follows `--`.
    """
    from bindprobe import workflows

    output.prepare(output_options)
    case = case_options.case(script, args)
    output.finish(
        workflows.diagnose(case, check, folder, package, seconds, jobs, is_sandboxed=not uncontained), output_options
    )
