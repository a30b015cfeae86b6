"""The nearest script that passes."""

import time

import pytest

import bindprobe
from bindprobe.checks import Plain
from bindprobe.diagnosis.experiments.input import VaryInput
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.model.case import Case
from support import write

LIBRARY = """
import ctypes
calls = []
def pack(width, level=3):
    if width > 255: ctypes.string_at(8)
def name(text, strict=False):
    if strict: raise KeyError("no table")
def tire():
    calls.append(1)
    if len(calls) == 5: ctypes.string_at(8)
def join(parts):
    if all in parts: ctypes.string_at(8)
def put(key, default=None):
    if default is None: ctypes.string_at(8)
def always(item):
    ctypes.string_at(8)
"""


def explanation(tmp_path, text):
    write(tmp_path / "library.py", LIBRARY)
    path = write(tmp_path / "case.py", f"import library\n{text}\n")
    outcome = bindprobe.run(path, repeat=4)
    assert outcome.failures == 4
    diagnosis = Diagnosis(
        case=Case(path),
        package=None,
        jobs=1,
        is_sandboxed=True,
        seconds=3600,
        deadline=time.monotonic() + 3600,
        check=Plain(),
        outcome=outcome,
        is_bug=True,
        versions={},
        reduced=outcome,
    )
    VaryInput().attempt(diagnosis)
    assert diagnosis.steps[0].state != "failed"
    return diagnosis.explanation


@pytest.mark.slow
def test_the_edge_of_a_number_is_found(tmp_path):
    found = explanation(tmp_path, "library.pack(4000, level=7)")
    assert found.kind == "input" and "with `4000`" in found.text and "with `255` (line 2" in found.text
    assert "`256`, fails" in found.text
    failing, passing = found.experiments
    assert failing.failures == failing.runs >= 4 and passing.failures == 0 and passing.runs >= 5


@pytest.mark.slow
def test_an_item_of_a_list_is_set_against_its_neighbour(tmp_path):
    found = explanation(tmp_path, "library.join([abs, all])")
    assert "with `[abs, abs]`" in found.text


@pytest.mark.slow
def test_a_keyword_is_named(tmp_path):
    assert "with `strict=False`" in explanation(tmp_path, "library.name('abc', strict=True)").text


@pytest.mark.slow
def test_an_argument_that_was_left_out_is_named(tmp_path):
    found = explanation(tmp_path, "library.put('a')")
    assert [each.change for each in found.experiments] == ["with `library.put('a')`", "with `library.put('a', 1)`"]


@pytest.mark.parametrize(
    "text",
    [
        "for _ in range(5):\n    library.tire()",
        "for _ in 'a' * 5:\n    library.tire()",
        "True and library.always(1)",
        "try:\n    library.always(1 // 1)\nexcept Exception:\n    pass",
        "assert library.pack(3) == 1",
    ],
    ids=["count", "length", "skipped", "caught", "expectation"],
)
def test_a_change_that_only_avoids_the_call_explains_nothing(tmp_path, text):
    assert explanation(tmp_path, text) is None
