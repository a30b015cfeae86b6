"""`bindprobe envs`."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import Annotated

import typer

from bindprobe.cli import output


class Action(StrEnum):
    LIST = "list"
    CLEAN = "clean"


def envs(
    action: Annotated[
        Action, typer.Argument(help="`clean` removes those that no running bindprobe uses.")
    ] = Action.LIST,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")] = False,
) -> None:
    """List the cached environments, or clean them away."""
    from bindprobe.isolation.session import require_linux

    require_linux()

    from rich.filesize import decimal
    from rich.table import Table

    from bindprobe.environments import cache
    from bindprobe.report.document import Document
    from bindprobe.report.terminal import text
    from bindprobe.report.wording import counted

    removed = cache.clean() if action is Action.CLEAN else []
    entries = [(entry, entry.size(), datetime.fromtimestamp(entry.last_used).astimezone()) for entry in cache.entries()]
    if as_json:
        kept = [
            {
                "label": entry.label,
                "path": str(entry.path),
                "bytes": size,
                "last_used": used.isoformat(timespec="seconds"),
            }
            for entry, size, used in entries
        ]
        print(Document("envs", extras={"environments": kept, "removed": [entry.label for entry in removed]}).to_json())
        return
    table = Table("Environment", "Size", "Last used", "Folder", box=None, pad_edge=False)
    for entry, size, used in entries:
        table.add_row(text(entry.label), decimal(size), f"{used:%Y-%m-%d %H:%M}", entry.path.name)
    if entries:
        output.console().print(table)
    total = f"{counted(len(entries), 'environment')} in {cache.root()}."
    if action is Action.CLEAN:
        total = f"Removed {counted(len(removed), 'environment')}; kept {len(entries)} in use."
    output.console().print(text(total), soft_wrap=True)


def register(app: typer.Typer) -> None:
    app.command()(envs)
