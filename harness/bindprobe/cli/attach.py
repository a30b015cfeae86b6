"""`bindprobe attach`."""

from __future__ import annotations

import click

from bindprobe.cli import output
from bindprobe.cli.options import OutputOptions, with_output_options


@click.command("attach")
@click.argument("pid", type=int)
@click.option("--time", "seconds", default=3.0, metavar="SECONDS", help="How long to watch. Default: 3.")
@with_output_options
def command(pid: int, seconds: float, output_options: OutputOptions) -> None:
    """Say whether a running Python or JVM process is stuck, and where.

    It reads every thread several times, and leaves the process running.
    """
    from bindprobe.attaching.request import attach
    from bindprobe.model.results import Result

    output.prepare(output_options)
    output.finish(Result("attach", [attach(pid, seconds)]), output_options)
