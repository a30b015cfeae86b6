"""Coverage beside `--no-coverage`: what it costs once warm, how long it takes to start, and what it gains."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

from benchmarks.choices import chosen, search_seconds
from benchmarks.timing import BINDPROBE, Ratio, compare

SECONDS = search_seconds(60)
COUNTING = {"BINDPROBE_COUNT_BLOCKS": "1"}
# None of these played a part in writing the rules of the search. Replace any that comes to.
UNSEEN = {
    "apsw": "apsw==3.54.1.0",
    "cbor2": "cbor2==6.2.1",
    "cmarkgfm": "cmarkgfm==2025.10.22",
    "gdstk": "gdstk==1.0.2",
    "hiredis": "hiredis==3.5.0",
    "marisa_trie": "marisa-trie==1.4.1",
    "pyjson5": "pyjson5==2.0.1",
    "pyroaring": "pyroaring==1.2.0",
    "selectolax": "selectolax==1.0.2",
    "uharfbuzz": "uharfbuzz==0.57.0",
}
STEADY = "orjson", "orjson==3.13.0"
"""Its calls are short, so any cost of the breakpoints shows."""
LARGE = "llvmlite.binding", "llvmlite==0.44.0"
"""One library of 127 MB."""
START_SECONDS = 10


def _search(module: str, requirement: str, *options: object, **variables: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as corpus:
        command = [BINDPROBE, "fuzz", module, "--with", requirement, "--corpus", corpus, "--seed", "1", "--json"]
        done = subprocess.run([*command, *map(str, options)], capture_output=True, env=os.environ | variables)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"fuzz {module} exited with {done.returncode}:\n{(done.stdout + done.stderr).decode()}")
    return json.loads(done.stdout)


def _warm_rate(**variables: str) -> float:
    """Calls a second in the second half of a search. Neither side is guided, so both run the same kind of program."""
    history = _search(*STEADY, "--no-coverage", "--time", max(SECONDS / 3, 8), **variables)["history"]
    steps = [
        (after["calls"] - before["calls"], after["seconds"] - before["seconds"]) for before, after in pairwise(history)
    ]
    batches = [step for step in steps if step[0]]  # The other steps examined a crash.
    calls, seconds = map(sum, zip(*batches[len(batches) // 2 :], strict=True))
    return calls / seconds


def _cost() -> Iterator[Ratio]:
    rates = compare(lambda: _warm_rate(**COUNTING), _warm_rate, 3)
    yield Ratio("calls once warm, to no breakpoints", *rates, unit="a second", at_least=0.9)


def _start() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as cache:

        def seconds(*options: str) -> float:
            start = time.perf_counter()
            document = _search(*LARGE, "--programs", 1, *options, BINDPROBE_CACHE=cache)
            assert options or document["coverage"]["blocks"] > 500_000
            return time.perf_counter() - start

        seconds("--no-coverage")  # This builds the environment.
        without = seconds("--no-coverage")
        for when in ("the first time", "later"):
            yield Ratio(f"added to the start on 127 MB, {when}", seconds() - without, START_SECONDS, at_most=1)


def _places(document: dict[str, Any]) -> set[str]:
    """Of its findings. A signature's last part depends on the path to the place, which two searches may vary."""
    return {each["signature"].rpartition(":")[0] for each in document["outcomes"] if each["signature"]}


def _gain(modules: list[str]) -> Iterator[Ratio]:
    gains, kept, of_guided, of_blind, with_findings = [], 0, 0, 0, 0
    for module in modules:
        search = partial(_search, module, UNSEEN[module], "--time", SECONDS)
        with ThreadPoolExecutor() as pool:  # Both at once, so that they meet the same load.
            started = pool.submit(search), pool.submit(search, "--no-coverage", **COUNTING)
        guided, blind = (each.result() for each in started)
        ours, theirs = _places(guided), _places(blind)
        kept, of_guided, of_blind = kept + len(ours & theirs), of_guided + len(ours), of_blind + len(theirs)
        with_findings += bool(ours)
        lost = f"; lost {', '.join(sorted(theirs - ours))}" if theirs - ours else ""
        what = f"{module}, with {len(ours)} places of crashes to {len(theirs)}{lost}"
        gains.append(Ratio(what, guided["coverage"]["reached"], blind["coverage"]["reached"], unit="blocks"))
        yield gains[-1]
    yield Ratio("blocks, at the median", statistics.median(each.value for each in gains), 1, unit="times", at_least=1.5)
    yield Ratio(f"with findings in {SECONDS:g} s, to all", with_findings, len(modules), unit="bindings")
    if of_blind:
        yield Ratio("places of crashes", of_guided, of_blind, unit="places")
        yield Ratio("of those found without coverage, found with it", kept, of_blind, unit="places", at_least=1)


def measure() -> Iterator[Ratio]:
    parts = chosen(["cost", "start", "gain", *UNSEEN])
    if "cost" in parts:
        yield from _cost()
    if "start" in parts:
        yield from _start()
    if modules := [module for module in UNSEEN if "gain" in parts or module in parts]:
        yield from _gain(modules)
