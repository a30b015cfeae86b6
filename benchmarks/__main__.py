"""Runs the benchmarks named, or all, and prints a Markdown table. Exits 1 if a target is missed."""

from __future__ import annotations

import compileall
import importlib
import sys
from pathlib import Path

from benchmarks.timing import ROOT


def main(names: list[str]) -> int:
    known = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "def measure(" in path.read_text())
    if unknown := set(names) - set(known):
        print(f"No benchmark named {', '.join(sorted(unknown))}. Choose from: {', '.join(known)}.", file=sys.stderr)
        return 2
    compileall.compile_dir(ROOT / "harness", quiet=1)  # as installing does
    print("| Benchmark | Measurement | bindprobe | Peer | Ratio | Target |\n|---|---|---|---|---|---|")
    all_met = True
    for name in names or known:
        for ratio in importlib.import_module(f"benchmarks.{name}").measure():
            target = f"≤ {ratio.at_most:g}" if ratio.at_most else f"≥ {ratio.at_least:g}" if ratio.at_least else "none"
            figures = f"{ratio.ours:.4g} {ratio.unit} | {ratio.peer:.4g} {ratio.unit} | {ratio.value:.3g}"
            print(f"| {name} | {ratio.what} | {figures} | {target}{'' if ratio.met else ', **missed**'} |", flush=True)
            all_met &= ratio.met
    return 0 if all_met else 1


sys.exit(main(sys.argv[1:]))
