"""Misused memory as the cause of a failure that is no crash, or that lies in code which a case only starts."""

import sys

import pytest

from bindprobe import Case, cases
from bindprobe.checks import Plain
from bindprobe.diagnosis.experiments.guard import RunOnGuard
from diagnosed import diagnosis_of

# `free` puts a pointer of its own where the size was.
SIZE_FROM_A_FREED_BLOCK = """
    lib.make.restype = P = ctypes.c_void_p
    block = P(lib.make(b"calloc", 64))
    size = ctypes.c_uint64.from_address(block.value + 8)
    lib.discard(block); bytearray((size.value and 1) << 60)
"""


def explained(case):
    return diagnosis_of(cases.accepted(case), Plain(), RunOnGuard())


def test_the_guard_is_tried_on_a_refused_allocation(script):
    diagnosis = diagnosis_of(Case(script("bytearray(1 << 60)")), Plain())
    assert diagnosis.outcome.verdict == "out-of-memory"
    assert RunOnGuard().reason_to_skip(diagnosis) is None


@pytest.mark.wide
def test_a_refused_size_that_came_from_a_freed_block(script, heap):
    diagnosis = explained(Case(script(SIZE_FROM_A_FREED_BLOCK, library=heap)))
    assert diagnosis.outcome.verdict == "out-of-memory"
    assert diagnosis.explanation.kind == "freed-memory"


@pytest.mark.wide
def test_a_size_that_is_only_too_large_is_no_misuse(script):
    diagnosis = explained(Case(script("bytearray(1 << 60)")))
    assert (diagnosis.explanation, diagnosis.steps[-1].result) == (None, "no misuse of a block")


def test_the_lines_of_a_module_are_given_under_its_own_name(script, heap, tmp_path):
    text = """
        lib.make.restype = P = ctypes.c_void_p
        block = P(lib.make(b"malloc", 64))
        lib.discard(block)
        lib.discard(block)
    """
    script(text, name="app.py", library=heap)
    diagnosis = explained(Case(None, (sys.executable, "-m", "app"), cwd=tmp_path))
    assert (
        "In app.py, it was allocated at line 3, freed at line 4, freed again at line 5." in diagnosis.explanation.text
    )
