"""How a dump that has only Python's frames is shown."""

import pytest

import bindprobe
from bindprobe.report.excerpts import stack_lines
from bindprobe.report.headlines import headline
from support import write

STANDARD, SITE = "/usr/lib/python3.11", "/work/.venv/lib/python3.11/site-packages"
RUNNER = [
    (f"{SITE}/_pytest/python.py", "pytest_pyfunc_call"),
    (f"{SITE}/pluggy/_callers.py", "_multicall"),
    (f"{SITE}/pytest/__main__.py", "<module>"),
    ("<frozen runpy>", "_run_code"),
]


def triaged(folder, frames):
    lines = [f'  File "{file}", line 7 in {function}' for file, function in frames]
    start = "Fatal Python error: Segmentation fault\n\nCurrent thread 0x00007fe512e2f040 (most recent call first):\n"
    (outcome,) = bindprobe.triage(write(folder / "dump.log", start + "\n".join(lines) + "\n"))
    return outcome


@pytest.mark.parametrize(
    ("frames", "named"),
    [
        ([(f"{STANDARD}/functools.py", "__get__"), ("/a/b.py", "<genexpr>"), ("/a/b.py", "total")], "total (b.py)"),
        ([(f"{STANDARD}/copy.py", "copy"), (f"{SITE}/box/io.py", "load"), ("/a/b.py", "total")], "load (io.py)"),
        ([("<frozen importlib._bootstrap>", "_call"), (f"{SITE}/box/io.py", "<module>")], "<module> (io.py)"),
        ([(f"{STANDARD}/pickle.py", "load"), ("/a/b.py", "<module>")], "load (pickle.py)"),
        ([(f"{STANDARD}/pickle.py", "load"), *RUNNER], "load (pickle.py)"),
    ],
)
def test_the_headline_names_the_frame_that_tells_most(tmp_path, frames, named):
    assert headline(triaged(tmp_path, frames)).endswith(f" in {named}")


def test_a_test_runner_is_folded_in_the_view_alone(tmp_path):
    outcome = triaged(tmp_path, [("/a/test_b.py", "test_total"), *RUNNER])
    assert [line.strip() for line in stack_lines(outcome.frames)][1:] == ["… 4 frames of the test runner"]
    assert len(outcome.frames) == 5
