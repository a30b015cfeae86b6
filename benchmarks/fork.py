"""An empty case in the fork server, beside a bare fork and wait after the same import."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Ratio, compare
from bindprobe import Case, Environment, ForkServer
from bindprobe.environments.python import interpreter

CASES = 200
IMPORTS = {
    "os": Environment(),
    "numpy": Environment(("numpy==2.1.0",), python="3.11"),
    "mxnet": Environment(("mxnet==1.9.1", "numpy<1.24"), python="3.11"),
}
BARE = """
import os, time
start = time.perf_counter()
for _ in range({cases}):
    os.waitpid(os.fork() or os._exit(0), 0)
print((time.perf_counter() - start) / {cases} * 1000)
"""


def _served(server: ForkServer) -> float:
    start = time.perf_counter()
    verdicts = {server.run("pass").verdict for _ in range(CASES)}
    assert verdicts == {"ok"}
    return (time.perf_counter() - start) / CASES * 1000


def _bare(python: Path, module: str) -> float:
    return float(subprocess.check_output([python, "-c", f"import {module}" + BARE.format(cases=CASES)]))


def measure() -> Iterator[Ratio]:
    for module, environment in IMPORTS.items():
        with ForkServer(f"import {module}", Case(environment=environment)) as server:
            figures = compare(partial(_served, server), partial(_bare, interpreter(environment), module))
        yield Ratio(f"a case after `import {module}`, to fork and wait", *figures, unit="ms", at_most=3)
