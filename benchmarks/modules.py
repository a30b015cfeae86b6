"""`fuzz MODULE` on a correct extension, beside the same generator running its programs in one plain process."""

from __future__ import annotations

import json
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.endurance import growth
from benchmarks.timing import BINDPROBE, ROOT, Ratio, compare

SECONDS, MINUTES = 15, 20


def _built(folder: Path) -> str:
    options = ["-O1", "-w", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    subprocess.run(["gcc", *options, ROOT / "tests/data/boxes.c", "-o", folder / "boxes.so"], check=True)
    return f"PYTHONPATH={folder}"


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as empty:
        path = _built(Path(scratch))
        fuzz: list[str | Path] = [BINDPROBE, "fuzz", "boxes", "--env", path, "--corpus", Path(scratch, "corpus")]

        def isolated() -> float:
            document = json.loads(
                subprocess.check_output(
                    [*fuzz, "--time", str(SECONDS), "--seed", "1", "--json"], stderr=subprocess.DEVNULL
                )
            )
            return document["calls"] / document["seconds"]

        def plain() -> float:  # without the one function that would never return
            script = ROOT / "benchmarks/scripts/unisolated.py"
            return float(
                subprocess.check_output(
                    ["env", path, sys.executable, script, "boxes", str(SECONDS), "boxes.dawdle"], cwd=empty
                )
            )

        yield Ratio("calls, to no isolation", *compare(isolated, plain, 3), unit="a second", at_least=1 / 3)
        yield from growth(f"{MINUTES} minutes", [*fuzz, "--time", str(60 * MINUTES)], 0)
