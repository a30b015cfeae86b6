"""`reduce` on three real bugs, each buried in a project of 20 modules and 5 MB of data, beside picire."""

from __future__ import annotations

import json
import random
import shlex
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.timing import BINDPROBE, ROOT, Ratio, cpu_seconds
from bindprobe import Environment
from bindprobe.environments.python import interpreter
from bindprobe.reproducers import plan

STEPS, FILES, FILE_BYTES = 15, 5, 10**6
PEER_SECONDS = 60
"""picire is stopped when the time that bindprobe is allowed has passed."""

STEP = '''\
"""Step {n} of the pipeline."""
import math
from ..settings import SCALE
{previous}
LIMIT = {limit}


def weigh(value):
    return min(LIMIT, math.sqrt(abs(value)) * SCALE)


class Tally:
    def __init__(self):
        self.total = 0

    def add(self, value):
        self.total += weigh(value)


def run(sizes):
    tally = Tally()
    for size in {sizes}:
        tally.add(size)
    return [*sizes, tally.total]
'''
PLUMBING = {
    "main.py": "from shop import pipeline\n\nif __name__ == '__main__':\n    pipeline.run()\n",
    "shop/__init__.py": "__version__ = '1.0'\n",
    "shop/steps/__init__.py": "",
    "shop/settings.py": "from pathlib import Path\n\nDATA = Path(__file__).parent.parent / 'data'\nSCALE = 2\n",
    "shop/pipeline.py": f"""\
from . import native, settings
from .steps import step{STEPS - 1} as last


def run():
    paths = sorted(settings.DATA.glob('part*'))
    print(last.run([path.stat().st_size for path in paths]))
    for path in paths:
        native.process(path)
""",
}


@dataclass(frozen=True)
class Bug:
    """`content` gives a file of harmless records or, with True, one that has the fatal record among them."""

    module: str
    suffix: str
    content: Callable[[random.Random, bool], bytes]


def _among(records: list, fatal: object, has_it: bool) -> list:
    return [*records[: len(records) * 3 // 5], *[fatal] * has_it, *records[len(records) * 3 // 5 :]]


def _pairs_of_integers(draw: random.Random, is_fatal: bool) -> bytes:
    pairs = [(draw.randrange(-(10**9), 10**9), draw.randrange(1, 1000)) for _ in range(FILE_BYTES // 8)]
    return b"".join(struct.pack("<ii", *pair) for pair in _among(pairs, (-(2**31), -1), is_fatal))


def _corrections(draw: random.Random, is_fatal: bool) -> bytes:
    words = ["".join(draw.choices("abcdefgh", k=49)) for _ in range(FILE_BYTES // 200)]
    return "".join(_among([f"{each},{each},{each},{each}\n" for each in words], "k,,,z\n", is_fatal)).encode()


def _schemas(draw: random.Random, is_fatal: bool) -> bytes:
    def form(schema: object) -> dict:
        return {"id": draw.randrange(10**6), "notes": draw.randbytes(1000).hex(), "schema": schema}

    forms = [form({"type": "object", "properties": {"n": {"type": "integer"}}}) for _ in range(FILE_BYTES // 2080)]
    fatal = form({"type": "object", "properties": {"next": {"$ref": "#"}}})
    return json.dumps({"forms": _among(forms, fatal, is_fatal)}).encode()


BUGS = {
    "numpy-remainder-intmin": Bug(
        "import numpy\n\n\ndef process(path):\n    pairs = numpy.fromfile(path, numpy.int32).reshape(-1, 2)\n"
        "    print((pairs[:, 0] % pairs[:, 1]).sum())\n",
        "bin",
        _pairs_of_integers,
    ),
    "rapidfuzz-remove-subsequence": Bug(
        "from rapidfuzz.distance import Levenshtein\n\n\ndef process(path):\n    for line in open(path):\n"
        "        a, b, c, d = line.strip().split(',')\n"
        "        Levenshtein.editops(a, b).remove_subsequence(Levenshtein.editops(c, d))\n",
        "csv",
        _corrections,
    ),
    "outlines-core-recursive-schema": Bug(
        "import json\nfrom outlines_core.fsm.json_schema import build_regex_from_schema\n\n\ndef process(path):\n"
        "    for form in json.loads(path.read_text())['forms']:\n"
        "        build_regex_from_schema(json.dumps(form['schema']))\n",
        "json",
        _schemas,
    ),
}


def write_project(folder: Path, bug: Bug) -> Path:
    """Returns the file that holds the fatal record."""
    draw, files = random.Random(1), {**PLUMBING, "shop/native.py": bug.module}
    for n in range(STEPS):
        previous, sizes = (f"from . import step{n - 1}\n", f"step{n - 1}.run(sizes)") if n else ("", "sizes")
        files[f"shop/steps/step{n}.py"] = STEP.format(n=n, previous=previous, limit=draw.randint(9, 99), sizes=sizes)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "data").mkdir()
    for n in range(FILES):
        (path := folder / f"data/part{n}.{bug.suffix}").write_bytes(bug.content(draw, n == FILES - 1))
    return path


def _picire(project: Path, fatal: Path, python: Path) -> tuple[int, int]:
    """It takes one file, so it is told which, and reduces no module. Returns the least size that died, and its runs."""
    picire = interpreter(Environment(("picire==21.8", "setuptools<80"))).with_name("picire")
    start, test, log = (project.with_name(name) for name in (fatal.name, "still-dies.sh", "runs"))
    start.write_bytes(fatal.read_bytes())
    test.write_text(
        f'#!/bin/sh\ncp "$1" {shlex.quote(str(fatal))}\n'
        f"timeout 10 {shlex.join(map(str, [python, project / 'main.py']))} >/dev/null 2>&1\n"
        f'status=$?\necho $status $(wc -c < "$1") >> {shlex.quote(str(log))}\n[ $status -gt 128 ]\n'
    )
    test.chmod(0o755)
    atom = "line" if fatal.suffix == ".csv" else "char"
    command = [picire, "--input", start, "--test", test, "--out", project.with_name("picire"), "--atom", atom]
    _run_for(PEER_SECONDS, [*command, "--encoding", "latin-1"])
    runs = [list(map(int, line.split())) for line in log.read_text().splitlines()]
    return min((size for status, size in runs if status > 128), default=start.stat().st_size), len(runs)


def _run_for(seconds: float, command: Sequence[object]) -> None:
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            process.wait(seconds)
        except psutil.TimeoutExpired:
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.Error):
                    each.kill()


def _measure(name: str, bug: Bug, scratch: Path) -> Iterator[Ratio]:
    environment = plan.replays([ROOT / "reproducers" / name])[0].case.environment
    python, project, out = interpreter(environment), scratch / "project", scratch / "out"
    fatal = write_project(project, bug)
    command = [BINDPROBE, "reduce", "main.py", "-o", out, "--json", *environment.flags()]
    start, cpu = time.perf_counter(), cpu_seconds()
    result = json.loads(subprocess.run(command, cwd=project, capture_output=True, check=True).stdout)
    seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu
    files = [path for path in out.rglob("[!.]*") if path.is_file()] if out.is_dir() else [out]
    files = [path for path in files if path.name != "reproducer.toml"]
    lines = sum(path.read_text().count("\n") for path in files if path.suffix in ("", ".py"))
    size = sum(path.stat().st_size for path in files)
    yield Ratio(f"{name}, to 10 lines", lines, 10, "lines", at_most=1)
    yield Ratio(f"{name}, script and data, to 1 KB", size, 1000, "bytes", at_most=1)
    yield Ratio(f"{name}, to a minute", seconds, 60, at_most=1)
    yield Ratio(f"{name}, CPU time, to a minute", cpu, 60)
    peer_size, peer_runs = _picire(project, fatal, python)
    yield Ratio(f"{name}, to what picire leaves of one data file", size, peer_size, "bytes")
    yield Ratio(f"{name}, to picire's runs", result["executions"], peer_runs, "runs")


def measure() -> Iterator[Ratio]:
    for name, bug in BUGS.items():
        with tempfile.TemporaryDirectory() as scratch:
            yield from _measure(name, bug, Path(scratch))
