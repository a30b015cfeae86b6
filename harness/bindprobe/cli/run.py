"""`bindprobe run`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bindprobe.cli import output
from bindprobe.cli.options import PATH, CaseOptions, OutputOptions, TakesCheck, with_case_options, with_output_options
from bindprobe.running.session import while_waiting

if TYPE_CHECKING:
    from bindprobe.checks import Check
    from bindprobe.model.outcome import Outcome


@click.command("run", cls=TakesCheck)
@click.argument("script", type=PATH, required=False, metavar="[CASE]")
@click.option("--repeat", default=1, metavar="N", help="Run N times, and say how many failed.")
@click.option("--core", type=PATH, metavar="FILE", help="Keep a core file of a crash or a hang, for gdb.")
@click.option("--keep-going", is_flag=True, help="Go on when a child process crashes, and report each crash.")
@with_case_options
@with_output_options
def command(
    script: Path | None,
    args: tuple[str, ...],
    repeat: int,
    core: Path | None,
    keep_going: bool,
    check: Check | None,
    case_options: CaseOptions,
    output_options: OutputOptions,
) -> None:
    """Run one case in a disposable process, and say how it ended.

    CASE is a script, a notebook or a test's node id. Its own arguments follow `--`. With no CASE,
    what follows `--` is a whole command.
    """
    from bindprobe.checks import Plain
    from bindprobe.running.early_end import EndAtDeadlock
    from bindprobe.running.values.shown import run_shown

    output.prepare(output_options)
    case = case_options.case(script, args)
    if case_options.timeout is None:
        case = case.with_instruments(EndAtDeadlock("standstill"))
    while_waiting(lambda: output.warm_up(output_options))
    check = check or Plain()
    if keep_going:
        from bindprobe.cli.keep_going import run_to_the_end

        outcomes, notes = run_to_the_end(check, case, repeat, core)
    else:
        outcomes, notes = [_offering_to_go_on(run_shown(check.run_in_full, case, repeat, core))], []
    from bindprobe.diagnosis.hints import advise
    from bindprobe.model.results import Result

    output.finish(Result("run", list(map(advise, outcomes)), notes), output_options)


def _offering_to_go_on(outcome: Outcome) -> Outcome:
    if not outcome.signal:
        return outcome
    from bindprobe.running.verdicts import IN_CHILD  # which loads only where cases can run

    if not any(note.startswith(IN_CHILD) for note in outcome.notes):
        return outcome
    offer = "The case was ended there. With `--keep-going` it goes on, and each crash is reported."
    return outcome.with_notes(offer)
