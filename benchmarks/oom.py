"""`oom` beside a fresh process for each allocation, and on ten bindings' own examples."""

from __future__ import annotations

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import bindprobe
from benchmarks.timing import ROOT, Ratio, cpu_seconds
from bindprobe import Case, Environment
from bindprobe.checks.oom import Oom
from bindprobe.checks.oom.plan import Mode, Orders, Result
from bindprobe.checks.oom.trials import trial_of
from bindprobe.environments.python import interpreter
from bindprobe.running.containment import contained
from bindprobe.running.session import reusing_monitors
from bindprobe.running.supervisor import run_case

BINDINGS = {
    "bitarray==3.13.0": "bitarray",
    "msgpack==1.2.4": "msgpack",
    "msgspec==0.23.0": "msgspec",
    "orjson==3.13.0": "orjson",
    "python-rapidjson==1.26": "rapidjson",
    "regex==2026.12.32": "regex",
    "rpds-py==2026.9.1": "rpds",
    "simplejson==4.3.0": "simplejson",
    "ujson==6.1.0": "ujson",
    "xxhash==4.1.0": "xxhash",
}
SCRIPTS = ROOT / "benchmarks/scripts"
ENVIRONMENT = Environment((*BINDINGS, "numpy==2.4.6"), python="3.11")
_SAMPLES = 8


def measure() -> Iterator[Ratio]:
    interpreter(ENVIRONMENT)
    yield beside_fresh_processes("a NumPy script", Case(SCRIPTS / "arrays_in_use.py", environment=ENVIRONMENT))
    with tempfile.TemporaryDirectory() as scratch:
        for requirement, module in BINDINGS.items():
            script = Path(scratch, f"examples_of_{module}.py")
            collector = Case(SCRIPTS / "own_examples.py", (requirement.partition("==")[0], module), ENVIRONMENT)
            script.write_text(run_case(contained(collector)).stdout or "")
            result = bindprobe.oom(script, requirements=ENVIRONMENT.requirements, python="3.11", cwd=scratch)
            verdicts = Counter(each.exception or each.verdict.value for each in result.outcomes)
            print(f"{requirement}: {result.allocations.stacks} call stacks, {dict(verdicts)}", file=sys.stderr)
            if module == "simplejson":
                yield beside_fresh_processes("simplejson's examples", Case(script, environment=ENVIRONMENT))


def beside_fresh_processes(what: str, case: Case) -> Ratio:
    """Ours is the whole search. The peer fails a sample of the same allocations, and is scaled up to all."""
    start = cpu_seconds()
    stacks = Oom().examine(case).allocations.stacks
    ours = cpu_seconds() - start

    (side,) = Oom().sides(case)
    run = partial(trial_of, side, partial(run_case, side))
    sites = [site for site in run(Orders()).record.sites if site.result is Result.UNTRIED]
    sample = sites[:: max(len(sites) // _SAMPLES, 1)]
    start = cpu_seconds()
    with reusing_monitors():
        for site in sample:
            run(Orders(Mode.FAIL, site.key))
    peer = (cpu_seconds() - start) / len(sample) * stacks
    return Ratio(f"{what}, {stacks} call stacks, to a fresh process each", ours, peer, unit="s of CPU", at_most=0.1)
