"""How `triage` grows with its input: memory on one huge log, and time on ten times the logs."""

from __future__ import annotations

import itertools
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import BINDPROBE, ROOT, Ratio, compare, seconds_of, spent_by

LOGS = sorted((ROOT / "tests/data/logs/labelled").glob("a*"))
MEGABYTE = 10**6
NOISE = """\
#{n} 0.{n} Collecting package{n} (from -r requirements.txt (line {n}))
tests/test_unit.py::test_case[{n}] \x1b[32mPASSED\x1b[0m    [ 41%]
  File "/src/app/module{n}.py", line {n}, in handler
gcc -O2 -fPIC -Iinclude -c src/unit{n}.c -o build/unit{n}.o -Wall -Wextra -fvisibility=hidden -DNDEBUG
INFO worker-{n}: request served in {n} ms, status 200, path /api/items/{n}
"""


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as scratch:
        few, many, short, long = (Path(scratch, name) for name in ("few", "many", "short.log", "long.log"))
        _fill(few, 10)
        _fill(many, 100)
        _write_ci_log(short, 50)
        _write_ci_log(long, 500)
        on_short, on_long = (spent_by([BINDPROBE, "triage", "--json", log], 1) for log in (short, long))
        yield Ratio("peak memory on a 500 MB log, to the budget", on_long.megabytes, 200, "MB", at_most=1)
        yield Ratio("500 MB, to 50 MB", on_long.cpu_seconds, on_short.cpu_seconds, "s of CPU", at_most=12)
        stretched = [_stretch(Path(scratch, f"stretched-{length}"), length) for length in (3000, 300)]
        for what, paths in (
            ("5,400 logs, to 540", (many, few)),
            ("lines with 3,000 repeats of a token, to 300", stretched),
        ):
            timers = (partial(seconds_of, [BINDPROBE, "triage", "--json", path], 1) for path in paths)
            yield Ratio(what, *compare(*timers, 1), at_most=12)


def _fill(folder: Path, copies: int) -> None:
    """Each copy has functions of its own, so the number of groups grows too."""
    folder.mkdir()
    for copy in range(copies):
        for log in LOGS:
            (folder / f"{copy}-{log.name}").write_bytes(log.read_bytes().replace(b"pk_", b"pk%d_" % copy))


def _stretch(folder: Path, length: int) -> Path:
    """Logs that would set off a pattern that backtracks: every few lines have a long run of one token in them."""
    folder.mkdir()
    tokens = itertools.cycle([b"(", b"<", b"9", b"[", b":", b'"', b"a", b"/", b"a ", b"-", b"."])
    for log in LOGS:
        lines = log.read_bytes().split(b"\n")[:60]
        lines[::4] = [line[: len(line) // 2] + next(tokens) * length + line[len(line) // 2 :] for line in lines[::4]]
        (folder / log.name).write_bytes(b"\n".join(lines))
    return folder


def _write_ci_log(path: Path, megabytes: int) -> None:
    noise = re.sub(r"(?m)^(?=.)", "2026-03-04T11:22:10.1204518Z ", "".join(NOISE.format(n=n) for n in range(2000)))
    with path.open("wb") as file:
        while file.tell() < megabytes * MEGABYTE:
            file.write(noise.encode() + LOGS[file.tell() % len(LOGS)].read_bytes() + b"\n")
