"""`bindprobe fuzz`."""

from __future__ import annotations

from pathlib import Path

import click

from bindprobe.cli import output
from bindprobe.cli.options import PATH, CaseOptions, OutputOptions, case_options, output_options


@click.command("fuzz")
@click.option("--suite", required=True, metavar="optimizers|bucketing|scopes", help="What kind of program to draw.")
@click.option("--time", "seconds", default=60.0, metavar="S", help="How long to search. Default: 60.")
@click.option("--programs", type=int, metavar="N", help="Stop sooner, after drawing N programs.")
@click.option("--seed", type=int, metavar="N", help="Draw the same programs again. Default: a new seed.")
@click.option("--corpus", type=PATH, metavar="DIR", help="Where findings are kept. Default: corpus/SUITE.")
@click.option("-j", "--jobs", default=1, metavar="N", help="How many programs to run at once.")
@case_options
@output_options
def command(
    suite: str,
    seconds: float,
    programs: int | None,
    seed: int | None,
    corpus: Path | None,
    jobs: int,
    where: CaseOptions,
    how: OutputOptions,
) -> None:
    """Search for new bugs with drawn programs, and save them as reproducers."""
    from bindprobe.diagnosis.hints import advise
    from bindprobe.fuzz.campaign import fuzz_suite
    from bindprobe.fuzz.search import Budget
    from bindprobe.report.document import Document

    output.prepare(how)
    output.check_writable((corpus or Path("corpus", suite)) / "finding")
    results = fuzz_suite(suite, where.case(None, ()), Budget(seconds, programs, jobs), seed, corpus)
    names = "executions", "seconds", "seed", "programs", "unchecked", "unconfirmed"
    extras = {name: getattr(results, name) for name in names}
    output.finish(Document("fuzz", [advise(outcome) for outcome in results.outcomes], extras), how)
