"""`fuzz MODULE`, with no driver, beside Atheris with a driver and an instrumented build, on three parsers.

Each searches its own build of one source distribution, from nothing, on one core. What each has kept is then replayed
on a third build, whose lines gcov counts.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.choices import chosen, search_seconds
from benchmarks.timing import BINDPROBE, ROOT, Ratio, unpack_source
from bindprobe.environments.python import interpreter
from bindprobe.fuzzing.modules import pool
from bindprobe.fuzzing.target.steps import source_of
from bindprobe.model.environment import Environment

SECONDS = search_seconds(45)
PARSERS = {"ujson": "ujson==5.11.0", "msgpack": "msgpack==1.1.2", "httptools": "httptools==0.7.1"}
TOOLS = Environment(("atheris==3.0.0", "setuptools", "setuptools-scm", "cython"), python="3.11")
DRIVERS = ROOT / "benchmarks/scripts/drivers.py"
BUILDS = {
    "stock": ("gcc", "g++", "-O2", "-s"),
    "instrumented": ("clang-14", "clang++-14", "-O2 -fsanitize=fuzzer-no-link", ""),
    "counted": ("gcc", "g++", "-O0 --coverage", "--coverage"),
}


def measure() -> Iterator[Ratio]:
    python = interpreter(TOOLS)
    for module in chosen(PARSERS):
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            source = unpack_source(PARSERS[module], scratch)
            stock, instrumented, counted = (_built(python, source, scratch / name) for name in BUILDS)
            document, programs = _search(python, module, stock, scratch / "ours")
            their_rate, inputs = _search_with_atheris(python, module, instrumented, scratch / "theirs")
            lines = (_lines(python, module, counted, *kept) for kept in (("programs", programs), ("inputs", inputs)))
            yield Ratio(f"{module}, lines reached, to Atheris", *lines, unit="lines", at_least=0.8)
            rates = document["inputs_per_second"] or 0, document["inputs"] / document["seconds"]
            yield Ratio(f"{module}, inputs while varying them", rates[0], their_rate, unit="a second", at_least=1 / 3)
            yield Ratio(f"{module}, inputs over the whole search", rates[1], their_rate, unit="a second")


def _built(python: Path, source: Path, folder: Path) -> Path:
    c, cpp, flags, link_flags = BUILDS[folder.name]
    variables = {"CC": c, "CXX": cpp, "CFLAGS": flags, "CXXFLAGS": flags, "LDFLAGS": link_flags}
    variables |= {"LDSHARED": f"{c} -shared", "LDCXXSHARED": f"{cpp} -shared"}
    command = [python, "setup.py", "build", "--build-lib", "built"]
    subprocess.run(
        command, cwd=shutil.copytree(source, folder), env=os.environ | variables, check=True, capture_output=True
    )
    return folder / "built"


def _search(python: Path, module: str, build: Path, corpus: Path) -> tuple[dict, Path]:
    """Its result, and a file of the programs in its pool."""
    options = ["--python", python, "--env", f"PYTHONPATH={build}", "--corpus", corpus, "--seed", "1", "--json"]
    done = subprocess.run([BINDPROBE, "fuzz", module, "--time", str(SECONDS), *options], capture_output=True)
    document = json.loads(done.stdout)
    kept = pool.load(pool.file_in(corpus, module))
    programs = corpus / "programs.json"
    programs.write_text(json.dumps([[source_of(step.code, step.result) for step in each.steps] for each in kept]))
    return document, programs


def _search_with_atheris(python: Path, module: str, build: Path, corpus: Path) -> tuple[float, Path]:
    """The runtime that it loads has libFuzzer without AddressSanitizer, which would slow it."""
    corpus.mkdir()
    runtime = next(python.parent.parent.glob("lib/*/site-packages/ubsan_with_fuzzer.so"))
    command = [python, DRIVERS, module, "search", corpus, f"-max_total_time={SECONDS}", "-seed=1"]
    command.append("-rss_limit_mb=8192")  # A parser that leaks on bad input grows by 100 MB a second.
    variables = os.environ | {"PYTHONPATH": str(build), "LD_PRELOAD": str(runtime)}
    log = subprocess.run(
        command, cwd=corpus.parent, env=variables, capture_output=True, text=True, errors="replace"
    ).stderr
    if not (done := re.search(r"Done (\d+) runs in (\d+) second", log)):
        raise RuntimeError(f"Atheris did not get to the end of its time on {module}:\n{log[-2000:]}")
    return int(done[1]) / int(done[2]), corpus


def _lines(python: Path, module: str, build: Path, kind: str, kept: Path) -> int:
    """How many lines of the distribution's own native source it runs."""
    project = build.parent
    for counts in project.rglob("*.gcda"):
        counts.unlink()
    with tempfile.TemporaryDirectory() as empty:
        variables = os.environ | {"PYTHONPATH": str(build)}
        subprocess.run([python, DRIVERS, module, kind, kept], cwd=empty, env=variables, check=True, capture_output=True)
    report = subprocess.check_output(["gcov", "--json-format", "--stdout", *project.rglob("*.gcda")], cwd=project)
    files = [file for line in report.splitlines() for file in json.loads(line)["files"]]
    own = [file for file in files if (project / file["file"]).is_relative_to(project)]
    return len({(file["file"], line["line_number"]) for file in own for line in file["lines"] if line["count"]})
