"""Whether a crash only comes of a number that the library takes for an address, as its API may rightly do.

The values and names in the program show most such crashes at no cost. An experiment shows the rest.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from bindprobe.fuzzing.target.literals import literals_in, with_value
from bindprobe.fuzzing.target.steps import Step
from bindprobe.fuzzing.target.values import HOSTILE, ORDINARY
from bindprobe.model.outcome import Outcome

_NUMBERS: dict[object, int] = {text: eval(text) for text in (*ORDINARY["int"], *HOSTILE["int"]) if eval(text) >= 100}
"""By their source, the fuzzer's own numbers, without the small ones that any null dereference could match."""
_NAME = re.compile(r"(?:addr\w*|ptr|pointer|handle|_c|foreign\w*)$", re.IGNORECASE)
_UNMAPPED, _FARTHEST_FIELD = 0x7654_3000, 4096


def is_passed_in(steps: Sequence[Step], death: Outcome) -> bool:
    """Whether an argument is the very address of the fault, or a number goes where the name is an address's."""
    for step in steps:
        may_be_address = death.signal == "SIGSEGV" and any(isinstance(each.value, int) for each in literals_in(step))
        for keyword, (_, value) in step.arguments:
            if value in _NUMBERS and _NUMBERS[value] == death.fault_address:
                return True
            if may_be_address and any(map(_NAME.search, (step.member, keyword))):
                return True
    return False


def follows_a_number(steps: list[Step], death: Outcome, run: Callable[[list[Step]], Outcome]) -> bool:
    """Whether the address of the fault moves with a number that a plain function is given."""
    if (address := death.fault_address) is None:
        return False
    for place, step in enumerate(steps):
        numbers = [each for each in literals_in(step) if isinstance(each.value, int) and not step.variables]
        for number in (each for each in numbers if abs(address - each.value) < _FARTHEST_FIELD):
            moved = run([*steps[:place], with_value(step, number, _UNMAPPED), *steps[place + 1 :]])
            if abs((moved.fault_address or 0) - _UNMAPPED) < _FARTHEST_FIELD:
                return True
    return False
