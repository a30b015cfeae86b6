"""The whole `run --uninit` command beside valgrind, and its false alarms on healthy uses of real libraries."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import bindprobe
from benchmarks.timing import BINDPROBE, ROOT, Ratio, compare_with_slow, cpu_seconds_of, need
from bindprobe import Case, Environment
from bindprobe.environments.python import interpreter
from bindprobe.reproducers import plan

HEALTHY = ROOT / "benchmarks/scripts/written"
LIBRARIES = Environment(("numpy", "scipy", "pandas", "pillow", "lxml", "pyarrow"), python="3.11")


def measure() -> Iterator[Ratio]:
    need("valgrind")
    bad, fixed = (each.case for each in plan.replays([ROOT / "reproducers/scipy-medfilt-uninit"]))
    yield _beside_valgrind("scipy-medfilt-uninit, with its block named", bad, 1)
    yield _beside_valgrind("the same on the fixed release", fixed, 0)
    yield _beside_valgrind("an allocation-heavy loop", Case(ROOT / "benchmarks/scripts/churn.py"), 0)
    scripts = sorted(HEALTHY.glob("*.py"))
    run = partial(bindprobe.run, uninit=True, requirements=LIBRARIES.requirements, python=LIBRARIES.python)
    passed = sum(run(script).verdict == "ok" for script in scripts)
    yield Ratio("healthy scripts that are `ok`, to all", passed, len(scripts), unit="scripts", at_least=1)


def _beside_valgrind(what: str, case: Case, exit_code: int) -> Ratio:
    ours = [BINDPROBE, "run", "--uninit", case.script, *case.environment.flags()]
    # Without these settings, valgrind sees no Python object, and does not say where a block was allocated.
    peer = ["env", "PYTHONMALLOC=malloc", "valgrind", "--track-origins=yes", interpreter(case.environment), case.script]
    figures = compare_with_slow(partial(cpu_seconds_of, ours, exit_code), partial(cpu_seconds_of, peer, None))
    return Ratio(f"{what}, to valgrind", *figures, unit="s of CPU", at_most=1 / 5)
