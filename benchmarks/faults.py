"""The whole `run` command on programs that handle their own faults, beside gdb passing those faults on."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import BINDPROBE, ROOT, Ratio, compare, need, seconds_of

FAULTS = 20_000
CALLS = {
    "a write barrier": f"lib.barrier({FAULTS}, 1)",
    "a write barrier on 16 threads": f"lib.barrier({FAULTS}, 16)",
    "probes that leave by longjmp": f"for address in range({FAULTS}): lib.probe(address)",
}
NULL_CHECKS = f"""
public class Nulls {{
    static int length(int[] cells) {{ try {{ return cells.length; }} catch (NullPointerException e) {{ return 0; }} }}
    public static void main(String[] arguments) {{ for (int turn = 0; turn < {FAULTS}; turn++) length(null); }}
}}
"""
GDB = ["gdb", "-batch", "-ex", "handle SIGSEGV nostop noprint pass", "-ex", "run", "--args"]


def measure() -> Iterator[Ratio]:
    need("gdb", "javac")
    with tempfile.TemporaryDirectory() as folder:
        library, script, java = (Path(folder, name) for name in ("barrier.so", "case.py", "Nulls.java"))
        source = ROOT / "benchmarks/programs/barrier.c"
        subprocess.run(["gcc", "-O1", "-shared", "-fPIC", "-pthread", source, "-o", library], check=True)
        for name, call in CALLS.items():
            script.write_text(f"import ctypes\nlib = ctypes.CDLL({str(library)!r})\n{call}\n")
            yield _beside_gdb(name, [script, "--python", sys.executable], [sys.executable, script])
        java.write_text(NULL_CHECKS)
        subprocess.run(["javac", java], check=True)
        command = ["java", "-Xint", "-cp", folder, "Nulls"]  # Compiled code soon learns to test for null.
        yield _beside_gdb("a JVM's null checks", ["--", *command], command)


def _beside_gdb(name: str, case: list[object], command: list[object]) -> Ratio:
    times = compare(partial(seconds_of, [BINDPROBE, "run", *case]), partial(seconds_of, [*GDB, *command]), 3)
    return Ratio(f"{FAULTS:,} faults of {name}, to gdb", *times, at_most=1)
