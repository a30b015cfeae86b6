"""`bindprobe reduce`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bindprobe.cli import options, output
from bindprobe.cli.options import PATH, CaseOptions, OutputOptions, TakesCheck

if TYPE_CHECKING:
    from bindprobe.checks import Check


@click.command("reduce", cls=TakesCheck)
@click.argument("script", type=PATH, required=False, metavar="[CASE]")
@click.option("-o", "--output", "file", type=PATH, required=True, metavar="PATH", help="The file, or folder, to write.")
@click.option(
    "--time", "seconds", default=math.inf, metavar="SECONDS", help="Stop after this long, with the best so far."
)
@options.candidate_jobs_option
@options.uncontained_option
@options.with_case_options
@options.with_output_options
def command(
    script: Path | None,
    args: tuple[str, ...],
    file: Path,
    seconds: float,
    jobs: int | None,
    uncontained: bool,
    check: Check | None,
    case_options: CaseOptions,
    output_options: OutputOptions,
) -> None:
    """Shrink a case while its bug stays the same.

    CASE is a Python, Java or Scala file, a notebook, a test's node id or a file of tests.
    With no CASE, a command follows `--`.
    A script that passes is tried with --twice, --guard, --uninit, --leaks and --diff, where those apply.
    """
    from bindprobe import workflows

    output.prepare(output_options)
    result = workflows.reduce(case_options.case(script, args), check, file, jobs, seconds, is_sandboxed=not uncontained)
    output.finish(result, output_options)
