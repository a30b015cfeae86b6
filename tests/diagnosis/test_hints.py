"""Advice fits what is known of a failure."""

import pytest

from bindprobe.diagnosis.hints import advise
from bindprobe.model.outcome import Explanation, Outcome, Verdict

INDEX_CHECK = "/usr/include/c++/12/bits/stl_vector.h:1142: operator[](size_type): Assertion '__n < this->size()' failed"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cause": "use-after-free"}, "keep_alive"),
        ({"cause": "invalid-address", "explanation": Explanation("freed-memory", "", ())}, "keep_alive"),
        ({"cause": "invalid-address", "explanation": Explanation("freed-memory", "", ()), "jdk": "17"}, "Fence"),
        ({"cause": "heap-corruption", "explanation": Explanation("overflow", "", ())}, "edge of a buffer"),
        ({"cause": "assertion", "message": INDEX_CHECK}, "standard library"),
        ({"cause": "assertion", "message": "grid.cpp:12: Assertion 'n > 0' failed"}, "library's own check"),
    ],
)
def test_the_first_hint(fields, words):
    assert words in advise(Outcome(Verdict.CRASH, **fields)).hints[0].text
