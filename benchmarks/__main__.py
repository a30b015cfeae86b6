"""Runs the groups named, or all, and prints their figures and the conditions as Markdown.

Exits 1 if a target is missed, and 3 if a group could not be measured. The other groups run all the same.
"""

from __future__ import annotations

import compileall
import importlib
import sys
import traceback
from pathlib import Path

from benchmarks.conditions import Usage, machine
from benchmarks.timing import ROOT, Ratio

MET, MISSED, BAD_USAGE, NOT_MEASURED = range(4)


def main(names: list[str]) -> int:
    known = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "def measure(" in path.read_text())
    if unknown := set(names) - set(known):
        print(f"No benchmark named {', '.join(sorted(unknown))}. Choose from: {', '.join(known)}.", file=sys.stderr)
        return BAD_USAGE
    compileall.compile_dir(ROOT / "harness", quiet=1)  # as installing does
    print(machine())
    codes = {name: _run_group(name) for name in names or known}
    for code, words in ((MISSED, "Missed a target"), (NOT_MEASURED, "Could not be measured")):
        if code in codes.values():
            print(f"\n{words}: {', '.join(name for name in codes if codes[name] == code)}.")
    return max(codes.values())


def _run_group(name: str) -> int:
    print(f"\n## {name}\n\n| Measurement | bindprobe | Peer | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    code, usage = MET, Usage()
    try:
        for ratio in importlib.import_module(f"benchmarks.{name}").measure():
            print(_row(ratio), flush=True)
            code = code if ratio.met else MISSED
    except Exception as error:
        traceback.print_exc()
        print(f"\n**Could not be measured to its end:** {traceback.format_exception_only(error)[0].splitlines()[0]}")
        code = NOT_MEASURED
    print(f"\n{usage.so_far()}", flush=True)
    return code


def _row(ratio: Ratio) -> str:
    target = f"≤ {ratio.at_most:g}" if ratio.at_most else f"≥ {ratio.at_least:g}" if ratio.at_least else "none"
    ours, peer = (f"{_figure(each)} {ratio.unit}".strip() for each in (ratio.ours, ratio.peer))
    miss = "" if ratio.met else ", **missed**"
    return f"| {ratio.what} | {ours} | {peer} | {_figure(ratio.value)} | {target}{miss} |"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


sys.exit(main(sys.argv[1:]))
