"""`bindprobe run`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from bindprobe.cli import output
from bindprobe.cli.options import AFTER_DASHES, CaseOptions, KeepsArguments, OutputOptions, with_groups


def run(
    context: typer.Context,
    script: Annotated[Path | None, typer.Argument(metavar="[SCRIPT] [-- ARG...]", help="A Python script.")] = None,
    repeat: Annotated[int, typer.Option(metavar="N", help="Run N times, and say how many failed.")] = 1,
    *,
    where: CaseOptions,
    how: OutputOptions,
) -> None:
    """Run one script in a disposable process, and say how it ended.

    The script's own arguments follow `--`. With no script, what follows `--` is a whole command.
    """
    from bindprobe.isolation.case import DEFAULT_TIMEOUT, Case
    from bindprobe.isolation.supervisor import run_case

    output.prepare(how)
    timeout = DEFAULT_TIMEOUT if where.timeout is None else where.timeout
    args = context.meta[AFTER_DASHES]
    outcome = run_case(
        Case(script, args, where.environment, where.variables, where.cwd, timeout, where.memory_bytes), repeat
    )

    from bindprobe.diagnosis.hints import advise
    from bindprobe.report.document import Document

    output.finish(Document("run", [advise(outcome)]), how)


def register(app: typer.Typer) -> None:
    app.command(cls=KeepsArguments)(with_groups(run))
