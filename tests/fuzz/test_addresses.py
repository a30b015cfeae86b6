import pytest

from bindprobe import Outcome, Verdict
from bindprobe.fuzzing.modules.addresses import is_passed_in
from bindprobe.fuzzing.target.steps import Step


@pytest.mark.parametrize(("value", "expected"), [("7", True), ("b'GET /'", False)])
def test_a_name_like_that_of_an_address_excuses_a_crash_only_on_a_number(value, expected):
    step = Step(("web.handle(", value, ")"), 1, "web.handle", (("", ("", value)),))
    assert is_passed_in([step], Outcome(Verdict.CRASH, signal="SIGSEGV", fault_address=16)) is expected
