"""`bindprobe replay`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bindprobe.cli import output
from bindprobe.cli.options import PATH, CaseOptions, OutputOptions, with_case_options, with_output_options

if TYPE_CHECKING:
    from bindprobe.model.results import Result


@click.command("replay")
@click.argument("paths", nargs=-1, type=PATH, metavar="[PATH]...")
@click.option("-j", "--jobs", default=1, metavar="N", help="How many reproducers to run at once. Default: 1.")
@click.option("-k", "expression", metavar="EXPRESSION", help="Select by name or release, as in pytest.")
@click.option(
    "--current", is_flag=True, help="Test your own build: run the `ok` expectations, and those of `gate = true`."
)
@click.option("--examples", is_flag=True, help="Replay the examples that come with bindprobe.")
@click.option("--junit", type=PATH, metavar="FILE", help="Write JUnit XML.")
@with_case_options
@with_output_options
def command(
    paths: tuple[Path, ...],
    jobs: int,
    expression: str | None,
    current: bool,
    examples: bool,
    junit: Path | None,
    case_options: CaseOptions,
    output_options: OutputOptions,
) -> None:
    """Replay reproducers, and fail unless each does as expected.

    Each PATH is a reproducer or a folder of them. The default is reproducers/ and corpus/.
    """
    from bindprobe.diagnosis.hints import advise
    from bindprobe.files import check_writable
    from bindprobe.model.results import Result
    from bindprobe.reproducers import gate, plan

    output.prepare(output_options)
    if junit:
        check_writable(junit)
    replays = plan.replays(paths, case_options, current=current, examples=examples, expression=expression)
    with output.progress(len(replays)) as advance:
        result = Result("replay", [advise(outcome) for outcome in gate.replay(replays, jobs, advance)])
    try:
        output.finish(result, output_options)
    finally:
        _tell_ci(result, junit, output_options)


def _tell_ci(result: Result, junit_file: Path | None, output_options: OutputOptions) -> None:
    from bindprobe.files import write_text
    from bindprobe.report import github, junit

    if junit_file:
        write_text(junit_file, junit.render(result))
    if output.on_github():
        stream = sys.stderr if output_options.as_json else sys.stdout  # The runner reads both.
        for annotation in github.error_commands(result):
            output.write(stream, f"{annotation}\n")
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        github.append_step_summary(result, summary)
