"""Terminal output that is piped or pasted."""

import io

from rich.console import Console

from bindprobe.model.outcome import Hint, Outcome, Provider, Verdict
from bindprobe.model.results import BisectedRelease, Bisection, BisectResult, Result
from bindprobe.report import terminal

PATH = "/opt/some-long-folder/" * 4 + "libmesh-1.5.so"


def lines(result):
    terminal.show(result, Console(file=(file := io.StringIO()), width=60))
    return file.getvalue().split("\n")


def test_no_path_is_broken_and_no_line_ends_in_a_space():
    conflict = Outcome(
        Verdict.CONFLICT,
        cause="duplicate-library",
        message=f"{PATH} is there twice.",
        providers=(Provider(PATH, "mesh 1.5", "ab" * 32, True), Provider("linux-gpu/libmesh.so", wins=True)),
        hints=(Hint(f"Remove {PATH} now.", ""), Hint("Or not.", "")),
    )
    shown = lines(Result("doctor", [conflict]))
    assert all(PATH in line for line in shown if "/opt" in line) and sum(PATH in line for line in shown) >= 3
    assert [line.split()[:2] for line in shown if "linux-gpu" in line] == [["comes", "first"]]
    releases = [BisectedRelease("1.0", "bad"), BisectedRelease("1.10.1", "good")]
    edges = {"first_bad": "1.0", "last_bad": "1.0", "first_fixed": "1.10.1", "last_good": None}
    bisection = Bisection(package="mesh", skipped=[], in_doubt=[], releases=releases, **edges)
    shown += lines(BisectResult(bisection=bisection))
    assert shown == [line.rstrip() for line in shown]
