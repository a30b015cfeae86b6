"""`bindprobe envs`."""

from __future__ import annotations

import sys
from datetime import datetime

import click

from bindprobe.cli import output
from bindprobe.cli.options import json_option


@click.command("envs")
@click.argument("action", type=click.Choice(["list", "clean"]), default="list")
@json_option
def command(action: str, as_json: bool) -> None:
    """List the cached environments, or remove those that are not in use."""
    from bindprobe.running.session import require_linux

    require_linux()

    from rich.filesize import decimal
    from rich.table import Table

    from bindprobe.environments import cache
    from bindprobe.model.results import CachedEnvironment, EnvsResult
    from bindprobe.report.terminal import text
    from bindprobe.report.wording import counted

    removed = [entry.label for entry in cache.clean() if entry.is_environment] if action == "clean" else []
    found = cache.entries()
    entries = [
        (entry, entry.size(), datetime.fromtimestamp(entry.last_used).astimezone())
        for entry in found
        if entry.is_environment
    ]
    other_bytes = sum(entry.size() for entry in found if not entry.is_environment)
    if as_json:
        kept = [
            CachedEnvironment(entry.label, str(entry.path), size, used.isoformat(timespec="seconds"))
            for entry, size, used in entries
        ]
        result = EnvsResult(environments=kept, removed=removed, other_bytes=other_bytes)
        output.write(sys.stdout, f"{result.to_json()}\n")
        return
    table = Table("Environment", "Size", "Last used", "Folder", box=None, pad_edge=False)
    for entry, size, used in entries:
        table.add_row(text(entry.label), decimal(size), f"{used:%Y-%m-%d %H:%M}", entry.path.name)
    if entries:
        output.console().print(table)
    total = f"{counted(len(entries), 'environment')} in {cache.root()}."
    if action == "clean":
        total = f"Removed {counted(len(removed), 'environment')}; kept {len(entries)} in use."
    if other_bytes:
        total += f" The cache also holds {decimal(other_bytes)} of compiled classes and analyses of libraries."
    output.console().print(text(total), soft_wrap=True)
