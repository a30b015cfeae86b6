"""The whole `run` command on real crashes, beside gdb printing a backtrace with values of the same script."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import BINDPROBE, ROOT, Ratio, compare, need, seconds_of
from bindprobe import Case
from bindprobe.environments.python import interpreter
from bindprobe.reproducers import plan

REPRODUCERS = (
    "multidict-new-without-init",
    "numpy-remainder-intmin",
    "outlines-core-recursive-schema",
    "pyarrow-parquetwriter-none-schema",
    "mxnet-unnamed-layer",
)


SOURCES = {
    "C": ("gcc", "fault.c", "int cell(int *cells, int index) { int step = 2; return cells[index * step]; }"),
    "C++": (
        "g++",
        "fault.cpp",
        """#include <map>
        #include <string>
        static int look(const std::map<std::string, int *> &table, const std::string &key) { return *table.at(key); }
        extern "C" int cell(int *cells, int index) { return look({{"a", cells}}, "a") + index; }""",
    ),
}


def measure() -> Iterator[Ratio]:
    need("gdb")
    cases = {name: plan.replays([ROOT / "reproducers" / name])[0].case for name in REPRODUCERS}
    for name, case in {"a two-line ctypes script": Case(ROOT / "benchmarks/scripts/null.py"), **cases}.items():
        ours = [BINDPROBE, "run", case.script, *case.environment.flags()]
        gdb = ["gdb", "-batch", "-ex", "run", "-ex", "bt full", "--args", interpreter(case.environment), case.script]
        yield Ratio(f"{name}, to gdb", *compare(partial(seconds_of, ours, 1), partial(seconds_of, gdb), 9), at_most=1)
    yield from _with_values()


def _with_values() -> Iterator[Ratio]:
    """Libraries with debug information, for which bindprobe starts a gdb of its own."""
    for language, (compiler, file, source) in SOURCES.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, file).write_text(source)
            subprocess.run([compiler, "-g", "-O2", "-shared", "-fPIC", file, "-o", "fault.so"], cwd=folder, check=True)
            script = Path(folder, "case.py")
            script.write_text(f"import ctypes\ndef work(n): ctypes.CDLL('{folder}/fault.so').cell(None, n)\nwork(3)\n")
            ours = [BINDPROBE, "run", script, "--python", sys.executable]
            gdb = ["gdb", "-batch", "-ex", "run", "-ex", "bt full", "--args", sys.executable, script]
            times = compare(partial(seconds_of, ours, 1), partial(seconds_of, gdb), 9)
            yield Ratio(f"{language} built with -g, to gdb", *times, at_most=1)
