"""`diagnose` on the real bugs of reproducers/, each from a clean copy, against the truth in explanations.toml.

A first run has to build their environments, so take the times from a second.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.choices import chosen
from benchmarks.timing import BINDPROBE, ROOT, Ratio
from bindprobe.reproducers import plan

_BUDGET, _SLOW_STEP = 60, 3


def measure() -> Iterator[Ratio]:
    truths = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    names = chosen(truths)
    right = wrong = broken = 0
    for name in names:
        truth = truths[name]
        document, seconds, holds = _diagnose(ROOT / "reproducers" / name, truth.get("options", []))
        explanation = document["outcomes"][0]["explanation"] or {"kind": None, "text": ""}
        kind = explanation["kind"]
        steps = {step["name"]: step.get("seconds") or 0 for step in document.get("steps", ())}
        slow = [f"{step} {took:.0f} s" for step, took in steps.items() if took >= _SLOW_STEP]
        print(f"{name}: {explanation['text']}\n  Slow steps: {', '.join(slow) or 'none'}", file=sys.stderr)
        right += "must" in truth and kind == truth["must"]
        wrong += kind not in (None, truth.get("must"), *truth.get("may", ()))
        broken += not holds
        yield Ratio(
            f"{name}: {kind or 'none'}, to the budget", seconds, _BUDGET, at_most=1 if "must" in truth else None
        )
    if required := sum("must" in truths[name] for name in names):
        yield Ratio("With the explanation that they must have", right, required, "cases", at_least=0.9)
    yield Ratio("With no wrong explanation", len(names) - wrong, len(names), "cases", at_least=1)
    yield Ratio("With no reproducer that fails", len(names) - broken, len(names), "cases", at_least=1)


def _diagnose(folder: Path, options: Sequence[str]) -> tuple[dict[str, Any], float, bool]:
    """The result, its time, and whether its reproducer replays once the copy is gone."""
    case = plan.replays([folder])[0].case
    assert case.script
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "case"), ignore=shutil.ignore_patterns("*.toml", "__pycache__"))
        output = Path(scratch, "out")
        command = [BINDPROBE, "diagnose", case.script.name, "-o", output, "--json", *replace(case, cwd=None).flags()]
        start = time.perf_counter()
        done = subprocess.run([*command, *options], cwd=copy, capture_output=True, check=False)
        seconds = time.perf_counter() - start
        shutil.rmtree(copy)
        replay = [BINDPROBE, "replay", output]
        holds = done.returncode == 0 or subprocess.run(replay, capture_output=True, check=False).returncode == 0
    return json.loads(done.stdout), seconds, holds
