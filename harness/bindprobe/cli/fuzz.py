"""`bindprobe fuzz`."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import click

from bindprobe.cli import output
from bindprobe.cli.options import (
    PATH,
    CaseOptions,
    OutputOptions,
    uncontained_option,
    with_case_options,
    with_output_options,
)
from bindprobe.fuzzing.suites import BUILT_IN_TARGETS, SUITES

_STATUS = "{seconds:.0f} s, {calls:,} calls, {returned:,} of {total:,} callables returned, new findings: {findings}"


@click.command("fuzz")
@click.argument("module", required=False)
@click.option("--suite", metavar="|".join(SUITES), help="Compare with the reference engine, in the place of a MODULE.")
@click.option(
    "--target",
    metavar="|".join([*BUILT_IN_TARGETS, "FILE"]),
    help="With --suite optimizers, the library to test, or its adapter.",
)
@click.option(
    "--skip", multiple=True, metavar="WORD", help="With --target, what to leave out, such as fused or float16."
)
@click.option("--example", "examples", type=PATH, multiple=True, metavar="SCRIPT", help="Working code to build on.")
@click.option("--tests", type=PATH, multiple=True, metavar="PATH", help="The project's tests, to learn calls from.")
@click.option("--samples", type=PATH, multiple=True, metavar="DIR", help="Input files to pass in, and to mutate.")
@click.option("--time", "seconds", default=60.0, metavar="SECONDS", help="How long to search. Default: 60.")
@click.option("--programs", type=int, metavar="N", help="Stop after N programs. A seed then repeats exactly.")
@click.option("--seed", type=int, metavar="N", help="Generate the same programs again. Default: a new seed.")
@click.option("--corpus", type=PATH, metavar="DIR", help="Where findings are kept. Default: corpus/NAME.")
@click.option("-j", "--jobs", default=1, metavar="N", help="How many programs to run at once. Default: 1.")
@click.option("--no-coverage", is_flag=True, help="Do not steer by the native code that programs reach.")
@uncontained_option
@with_case_options
@with_output_options
def command(
    module: str | None,
    suite: str | None,
    target: str | None,
    skip: tuple[str, ...],
    examples: tuple[Path, ...],
    tests: tuple[Path, ...],
    samples: tuple[Path, ...],
    seconds: float,
    programs: int | None,
    seed: int | None,
    corpus: Path | None,
    jobs: int,
    no_coverage: bool,
    uncontained: bool,
    case_options: CaseOptions,
    output_options: OutputOptions,
) -> None:
    """Search for new bugs in MODULE, or with a suite, and save them as reproducers."""
    from bindprobe.diagnosis.hints import advise
    from bindprobe.fuzzing.request import fuzz

    output.prepare(output_options)
    with output.status_line() if module else nullcontext(lambda _: None) as show:
        results = fuzz(
            case_options.case(None, ()),
            module=module,
            suite=suite,
            target=target,
            skip=skip,
            seconds=seconds,
            programs=programs,
            jobs=jobs,
            seed=seed,
            corpus=corpus,
            examples=examples,
            tests=tests,
            samples=samples,
            sandboxed=not uncontained,
            coverage=not no_coverage,
            on_progress=lambda point: show(_STATUS.format_map(asdict(point))),
        )
    output.finish(replace(results, outcomes=[advise(outcome) for outcome in results.outcomes]), output_options)
