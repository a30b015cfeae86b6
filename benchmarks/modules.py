"""`fuzz MODULE` beside the same generator running its programs in one plain process, and on planted bugs."""

from __future__ import annotations

import json
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.choices import chosen, search_seconds
from benchmarks.endurance import growth
from benchmarks.timing import BINDPROBE, ROOT, Ratio, compare

SECONDS, LONG_SECONDS = 15, search_seconds(1200)
SEEDS, PROGRAMS = 5, 25_000
PLANTED = {"box_first", "box_item", "box_describe", "view_peek", "tally", "weigh", "visit"}


def _built(folder: Path, *flags: str) -> str:
    options = ["-O1", *flags, "-w", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    subprocess.run(["gcc", *options, ROOT / "tests/data/boxes.c", "-o", folder / "boxes.so"], check=True)
    return f"PYTHONPATH={folder}"


def _planted_bugs_found(seed: int) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--env", _built(Path(scratch), "-O0", "-g", "-DPLANTED"), "--corpus", f"{scratch}/corpus", "--json"]
        budget = ["--programs", str(PROGRAMS), "--time", "inf", "--seed", str(seed)]
        done = subprocess.run([BINDPROBE, "fuzz", "boxes", *options, *budget], capture_output=True)
    culprits = [outcome["culprit"]["function"] for outcome in json.loads(done.stdout)["outcomes"] if outcome["culprit"]]
    return sum(any(culprit.startswith(name) for culprit in culprits) for name in PLANTED)


def measure() -> Iterator[Ratio]:
    parts = chosen(["planted", "speed", "growth"])
    if "planted" in parts:
        found = sum(map(_planted_bugs_found, range(1, SEEDS + 1)))
        yield Ratio(f"planted bugs found with {SEEDS} seeds", found, SEEDS * len(PLANTED), unit="bugs", at_least=1)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as empty:
        path = _built(Path(scratch))
        fuzz: list[str | Path] = [BINDPROBE, "fuzz", "boxes", "--env", path, "--corpus", Path(scratch, "corpus")]

        def isolated() -> float:
            document = json.loads(
                subprocess.check_output(
                    [*fuzz, "--time", str(SECONDS), "--seed", "1", "--json"], stderr=subprocess.DEVNULL
                )
            )
            varying = document["inputs"] / (document["inputs_per_second"] or 1)  # The peer runs only new programs.
            return (document["calls"] - document["inputs"]) / (document["seconds"] - varying)

        def plain() -> float:  # without the one function that would never return
            script = ROOT / "benchmarks/scripts/unisolated.py"
            return float(
                subprocess.check_output(
                    ["env", path, sys.executable, script, "boxes", str(SECONDS), "boxes.dawdle"], cwd=empty
                )
            )

        if "speed" in parts:
            yield Ratio("calls, to no isolation", *compare(isolated, plain, 3), unit="a second", at_least=1 / 3)
        if "growth" in parts:
            yield from growth(f"{LONG_SECONDS / 60:g} minutes", [*fuzz, "--time", str(LONG_SECONDS)], 0)
