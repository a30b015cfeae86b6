"""How a recorded leak is put into frames and words."""

import pytest

from bindprobe.checks.recorded_stacks import python_frame
from bindprobe.model.outcome import Leak, Script
from bindprobe.report.wording import leak_title

TEXT = """import toy
class TestKeys:
    def test_key(self, key=toy.key()):
        def inner():
            toy.key()
        inner()
"""


@pytest.mark.parametrize(("line", "name"), [(1, "<module>"), (3, "TestKeys"), (5, "inner"), (6, "test_key")])
def test_the_innermost_body_names_the_frame(line, name):
    assert python_frame("test_keys.py", line, Script("test_keys.py", TEXT)).function == name


def test_one_byte_is_singular():
    assert leak_title(Leak("native-heap", "blocks", 1, 1.0)) == "Leaked: blocks (1, or 1 byte a call)"


def test_no_name_is_made_up():
    assert python_frame("other.py", 5, Script("test_keys.py", TEXT)).function is None
    assert python_frame("new.py", 1, Script("new.py", "def (")).function is None
