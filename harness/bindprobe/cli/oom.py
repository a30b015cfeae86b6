"""`bindprobe oom`."""

from __future__ import annotations

from pathlib import Path

import click

from bindprobe.checks.oom import Oom
from bindprobe.cli import output
from bindprobe.cli.options import (
    PATH,
    CaseOptions,
    KeepsArguments,
    OutputOptions,
    with_case_options,
    with_output_options,
)
from bindprobe.running.session import start_ahead


@click.command("oom", cls=KeepsArguments)
@click.argument("script", type=PATH, required=False, metavar="[CASE]")
@click.option(
    "--oom-at",
    "--at",
    "at",
    default="",
    metavar="NAME",
    help="Fail only this allocation, as a finding names it, or those of this function.",
)
@click.option("--oom-imports", "--imports", "imports", is_flag=True, help="Fail the allocations of imports too.")
@click.option(
    "--oom-visits",
    "--visits",
    "visits",
    default=1,
    metavar="N",
    help="Fail the first N allocations of each call stack in turn. Default: 1.",
)
@click.option(
    "--oom-time",
    "--time",
    "seconds",
    default=Oom.oom_time,
    metavar="SECONDS",
    help="Try no further allocation after this long. Default: 600.",
)
@click.option(
    "-o", "--output", "--save", "save", type=PATH, metavar="DIR", help="Write a reproducer for each finding into DIR."
)
@with_case_options
@with_output_options
def command(
    script: Path | None,
    args: tuple[str, ...],
    at: str,
    imports: bool,
    visits: int,
    seconds: float,
    save: Path | None,
    case_options: CaseOptions,
    output_options: OutputOptions,
) -> None:
    """Fail each allocation of a library in turn, and report the error paths that go wrong.

    CASE is a script, a notebook or a test that passes, or with `--` a command that starts Python. An exception or
    success is right. A crash, a hang, a SystemError, a double free or a leak is a finding.
    """
    start_ahead()
    from bindprobe import workflows

    output.prepare(output_options)
    result = workflows.oom(case_options.case(script, args), Oom(at, imports, visits, seconds), save)
    output.finish(result, output_options)
