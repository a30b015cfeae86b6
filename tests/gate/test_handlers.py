import pytest

import bindprobe
from bindprobe.running.languages import language_of
from support import write


@pytest.mark.parametrize("call", ["json.loads(sys.argv[1])", "int(sys.argv[1])"], ids=["its own", "built in"])
def test_a_handler_for_a_fix_lets_any_other_exception_past(tmp_path, call):
    script = write(tmp_path / "case.py", f"import json, sys\n{call}\n")
    refusal = bindprobe.run(script, args=["wrong"])
    write(script, language_of(script).catching(script.read_text(), refusal))
    assert bindprobe.run(script, args=["wrong"]).stdout.startswith("refused: ")
    assert bindprobe.run(script).exception == "IndexError"
