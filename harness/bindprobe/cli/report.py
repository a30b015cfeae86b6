"""`bindprobe report`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

import click

from bindprobe.cli import output
from bindprobe.cli.options import PATH, json_option


@click.command("report")
@click.argument("results", nargs=-1, required=True, type=PATH, metavar="RESULT.json...")
@click.option(
    "-o", "--output", "--report", "folder", type=PATH, required=True, metavar="DIR", help="Write DIR/index.html."
)
@click.option("--no-values", is_flag=True, help="Leave out the values of variables, which may be secret.")
@json_option
def command(results: tuple[Path, ...], folder: Path, no_values: bool, as_json: bool) -> None:
    """Make one HTML report from results that were saved with --json."""
    from bindprobe.files import check_writable
    from bindprobe.report import html, saved

    check_writable(folder / html.PAGE)
    result = saved.load_all(results, no_values=no_values)
    output.remark(f"Report: {html.write(result, folder)}")
    if as_json:
        output.write(sys.stdout, f"{replace(result, command='report').to_json()}\n")
