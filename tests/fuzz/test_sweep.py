"""The sweep of a large API."""

from fuzz.fuzzed import fuzz, titles
from support import write


def test_every_member_is_called_and_each_required_argument_is_none_once(tmp_path):
    parameters = "count: int, word: str, ratio: float, flag: bool"
    code = f"""
import ctypes
def _check(*given):
    if any(each is not None and type(each) is not kind for each, kind in zip(given, (int, str, float, bool))):
        raise TypeError
    return [each is None for each in given]
class Writer:
    def put(self, {parameters}):
        if _check(count, word, ratio, flag) == [False, False, True, False]: ctypes.string_at(8)
"""
    code += "".join(f"class Other{number}:\n    def get(self): pass\n" for number in range(150))
    write(tmp_path / "lib/large.py", code)
    _, document = fuzz("large", tmp_path / "lib", tmp_path / "corpus", 600)
    assert document["api"] == dict.fromkeys(["total", "called", "returned"], 302)
    assert titles(document) == ["SIGSEGV in Writer.put"]
