"""The whole `run --guard` and `--guard-all` commands beside valgrind, and `leaks` beside its time budget."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import BINDPROBE, ROOT, Ratio, compare_with_slow, need, seconds_of
from bindprobe import Case
from bindprobe.environments.python import interpreter
from bindprobe.reproducers import plan

USES_AFTER_FREE = (
    "tree-sitter-point-row",
    "bitarray-encode-freed-symbol",
    "onnxruntime-passthrough-output",
    "port-adam-state-freed",
)
LONG_RUNS = ("churn.py", "native_blocks.py", "small_arrays.py")
LEAKS_BUDGET = 15


def measure() -> Iterator[Ratio]:
    need("valgrind")
    checks = plan.replays([ROOT / "reproducers"])
    for name in USES_AFTER_FREE:
        case = next(check.case for check in checks if check.name == name)
        yield Ratio(f"{name}, to valgrind", *_beside_valgrind(case, 1), at_most=1 / 20)
    loop = Case(ROOT / "benchmarks/scripts/churn.py")
    yield Ratio("an allocation-heavy loop, to valgrind", *_beside_valgrind(loop, 0), at_most=1 / 3)
    for name in LONG_RUNS:
        case = Case(ROOT / "benchmarks/scripts" / name)
        yield Ratio(f"--guard-all on {name}, to valgrind", *_beside_valgrind(case, 0, "--guard-all"), at_most=1 / 5)
    for check in checks:
        if check.expect.check.calls_a_function:
            interpreter(check.case.environment)
            command = [BINDPROBE, *shlex.split(check.expect.check.command_line(check.case))[1:]]
            seconds = seconds_of(command, int(check.expect.fields["verdict"] == "leak"))
            yield Ratio(f"leaks of {check.id}, to the budget", seconds, LEAKS_BUDGET, at_most=1)


def _beside_valgrind(case: Case, exit_code: int, flag: str = "--guard") -> tuple[float, float]:
    ours = [BINDPROBE, "run", flag, case.script, *case.environment.flags()]
    # Without this setting, valgrind cannot see Python's objects.
    peer = ["env", "PYTHONMALLOC=malloc", "valgrind", interpreter(case.environment), case.script]
    return compare_with_slow(partial(seconds_of, ours, exit_code), partial(seconds_of, peer, None))
