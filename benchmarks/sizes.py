"""The CPU time of a command on ten times the usual input, to its time on the usual input."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.timing import BINDPROBE, Ratio, Spent, need, spent_by

CRASH = "import ctypes\nctypes.string_at(8)\n"
MODULE = """\
from . import step{parent}
LIMIT = {n}


def weigh(value):
    return min(LIMIT, abs(value) * 2)


def run(sizes):
    return [weigh(size) for size in sizes]
"""
MAIN = """\
import ctypes
from pathlib import Path
{imports}
sizes = [len(path.read_bytes()) for path in sorted(Path("data").iterdir())]
print({calls})
for line in open("data/part0.txt"):
    if line.startswith("fatal"):
        ctypes.string_at(8)
"""
SUITE = """\
import ctypes, pytest
@pytest.mark.parametrize("number", range({tests}))
def test_it(number):
    if number % {every} == {every} // 2:
        ctypes.string_at(8)
"""
THREADS = """\
import ctypes, threading, time
for _ in range({count}):
    threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
ctypes.string_at(8)
"""
FUNCTION = ".globl filler{0}\n.type filler{0},@function\nfiller{0}: .zero 1000\n.size filler{0},1000\n"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def project(folder: Path, scale: int) -> None:
    """20 modules and 5 MB of data, beside 1,000 files each of git's and of an environment's."""
    count = 20 * scale
    _write(folder / "shop/__init__.py", "")
    for n in range(count):
        _write(folder / f"shop/step{n}.py", MODULE.format(n=n, parent=n // 2))
    imports = "\n".join(f"from shop import step{n}" for n in range(count // 2, count))
    _write(folder / "case.py", MAIN.format(imports=imports, calls=f"step{count - 1}.run(sizes)"))
    for n in range(5):
        lines = [f"{row:09},{'x' * 89}\n" for row in range(10_000 * scale)]
        lines[len(lines) * 3 // 5] = "fatal\n"
        _write(folder / f"data/part{n}.txt", "".join(lines))
    _write(folder / ".venv/pyvenv.cfg", "")
    for n in range(1000 * scale):
        _write(folder / f".git/objects/{n % 256:02x}/{n}", "")
        _write(folder / f".venv/lib/python3.11/site-packages/package{n // 20}/module{n}.py", "")


def script(folder: Path, scale: int) -> None:
    """100 lines, each of which uses an earlier one."""
    lines = [f"value{n} = [*value{n // 2}[:3], {n}]\n" for n in range(1, 100 * scale)]
    _write(folder / "case.py", f"import ctypes\nvalue0 = [8]\n{''.join(lines)}ctypes.string_at(value7[0])\n")


def notebook(folder: Path, scale: int) -> None:
    """30 cells, each with a picture of 200 KB."""
    picture = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "AAAA" * 50_000}}
    sources = [*(f"value{n} = {n}\nprint(value{n // 2})" for n in range(30 * scale)), CRASH]
    cells = [{"cell_type": "code", "metadata": {}, "source": each, "outputs": [picture]} for each in sources]
    _write(folder / "case.ipynb", json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}))


def suite(folder: Path, scale: int) -> None:
    """2,000 tests, of which 2 crash at either size."""
    _write(folder / "test_it.py", SUITE.format(tests=2000 * scale, every=1000 * scale))


def crashes(folder: Path, scale: int) -> None:
    """2 crashes, among 2,000 tests at either size."""
    _write(folder / "test_it.py", SUITE.format(tests=2000, every=1000 // scale))


def library(folder: Path, scale: int) -> None:
    """10 MB, in 10,000 functions."""
    need("cc")
    _write(folder / "filler.s", ".text\n" + "".join(map(FUNCTION.format, range(10_000 * scale))))
    _write(folder / "fault.c", "int fault(int *nothing) { return *nothing; }\n")
    _write(folder / "case.py", "import ctypes\nctypes.CDLL('./libbig.so').fault(None)\n")
    build = ["cc", "-shared", "-fPIC", "-Wl,-z,noexecstack", "-o", "libbig.so", "fault.c", "filler.s"]
    subprocess.run(build, cwd=folder, check=True)


def threads(folder: Path, scale: int) -> None:
    _write(folder / "case.py", THREADS.format(count=20 * scale))


def reproducers(folder: Path, scale: int) -> None:
    for n in range(10 * scale):
        _write(folder / f"bug{n}/repro.py", CRASH)
        _write(folder / f"bug{n}/reproducer.toml", f'title = "Bug {n}"\n[[expect]]\nverdict = "crash"\n')


def results(folder: Path, scale: int) -> None:
    """50 saved results, each of another bug."""
    _write(folder / "case.py", CRASH)
    saved = subprocess.run([BINDPROBE, "run", "case.py", "--json"], cwd=folder, capture_output=True, text=True).stdout
    for n in range(50 * scale):
        _write(folder / f"saved/{n}.json", saved.replace("string_at", f"string_at{n}"))


def _usages(write: Callable[[Path, int], None], command: Sequence[str], exit_code: int) -> list[Spent]:
    """At ten times the usual size, and at the usual size. Patterns in the command are expanded."""
    found = []
    for scale in (10, 1):
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "input")).mkdir()
            # A process's peak memory starts from its parent's, so the inputs are made elsewhere.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write, folder, scale).result()
            words = [
                os.fspath(each) for word in command for each in (sorted(folder.glob(word)) if "*" in word else [word])
            ]
            found.append(spent_by(words, exit_code, folder))
    return found


def measure() -> Iterator[Ratio]:
    """The bound is 10 where the job is ten times as large, and lower where most of the input is no part of it."""
    pytest = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q"]
    pytest += ["-p", "bindprobe.pytest_plugin", "--bindprobe"]
    out = ["-o", "../out"]
    jobs = [
        ("reduce, 200 modules and 50 MB to 20 and 5 MB", project, [BINDPROBE, "reduce", "case.py", *out], 0, 3),
        ("diagnose, the same projects", project, [BINDPROBE, "diagnose", "case.py", *out], 1, 3),
        ("reduce, 1,000 lines to 100", script, [BINDPROBE, "reduce", "case.py", *out], 0, 3),
        ("run, 300 cells with pictures to 30", notebook, [BINDPROBE, "run", "case.ipynb"], 1, 3),
        ("pytest, 20,000 tests to 2,000", suite, pytest, 1, 10),
        ("pytest, 20 crashes to 2", crashes, pytest, 1, 10),
        ("run --guard, a library of 100 MB to 10 MB", library, [BINDPROBE, "run", "case.py", "--guard"], 1, 2),
        ("doctor, the same libraries", library, [BINDPROBE, "doctor", "case.py"], 0, 2),
        ("run, a crash among 200 threads to 20", threads, [BINDPROBE, "run", "case.py"], 1, 5),
        ("replay, 100 reproducers to 10", reproducers, [BINDPROBE, "replay", "."], 0, 10),
        ("report, 500 results to 50", results, [BINDPROBE, "report", "saved/*.json", *out], 0, 10),
    ]
    for what, write, command, exit_code, bound in jobs:
        large, usual = _usages(write, command, exit_code)
        yield Ratio(what, large.cpu_seconds, usual.cpu_seconds, at_most=bound)
        if write is project and "reduce" in command:
            yield Ratio("the peak memory of that", large.megabytes, usual.megabytes, "MB", at_most=5)
