"""Which wrong frees are of the kind `freed-memory`."""

import pytest

from bindprobe import Case
from bindprobe.checks import Plain
from bindprobe.diagnosis.experiments.guard import RunOnGuard
from bindprobe.report import bug_report
from diagnosed import diagnosis_of

START = 'lib.make.restype = P = ctypes.c_void_p\nblock = P(lib.make(b"malloc", 64))\n'


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("lib.discard(block)\nlib.discard(block)", "freed-memory", "freed twice"),
        ("lib.discard(P(block.value + 16))", None, "An invalid free"),
    ],
)
def test_a_second_free_is_and_one_of_no_block_is_named_without_a_kind(script, heap, text, kind, words):
    case = Case(script(START + text, library=heap))
    diagnosis = diagnosis_of(case, Plain(), RunOnGuard())
    assert (diagnosis.explanation and diagnosis.explanation.kind) == kind
    assert words in bug_report.render(diagnosis, "A crash").split("\n\n")[1]
