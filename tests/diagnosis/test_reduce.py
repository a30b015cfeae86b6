import signal
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bindprobe
from bindprobe.running.python.edits import syntax
from bindprobe.running.python.edits.tree import PASSES, PythonTree
from support import BINDPROBE, CRASH, ROOT, cli, cli_json, eventually, need_python, wheel, write

PADDING = "".join(f"pad{n} = [{n}, len(sys.argv)]\nprint(pad{n})\n" for n in range(15))


def reduced(path, **options):
    short = path.parent / "out/short.py"
    outcome = bindprobe.reduce(path, short, **options)
    assert outcome.script.text == short.read_text()
    return outcome, short.read_text()


@pytest.mark.slow
def test_functions_blocks_and_names_are_folded_away(script):
    path = script(
        PADDING
        + """
class Unused:
    def method(self): return 1
def poke(library, address, verbose=False):
    if verbose: print("poking")
    return library.read_at(address)
def main():
    results = []
    with open(os.devnull) as nothing:
        for address in [8, 16]:
            try:
                results.append(poke(lib, address))
            except ValueError:
                pass
if __name__ == "__main__":
    main()
"""
    )
    before = path.read_bytes()
    status, document = cli_json("reduce", path, "-o", short := path.with_name("short.py"))
    (outcome,) = document["outcomes"]
    assert (status, outcome["culprit"]["function"], outcome["line"]) == (0, "read_at", 2)
    assert outcome["source"] == outcome["script"]["path"] == str(short)
    assert short.read_text().startswith("import ctypes\nctypes.CDLL(") and short.read_text().count("\n") == 2
    assert subprocess.run([sys.executable, short]).returncode == -signal.SIGSEGV
    assert path.read_bytes() == before


def test_a_number_keeps_its_sign_and_leaves_the_container_that_held_it():
    tree = PythonTree("ids = make()\nids[0] = -128\nids % other", "case.py")
    texts = {tree.text_with(edit) for edits in tree.passes() for edit in edits()} - {None}
    assert "ids = make()\n-128 % other\n" in texts and not any("= 128" in text for text in texts)


def test_a_unit_test_loses_its_framework(tmp_path):
    text = "import ctypes, unittest\nclass It(unittest.TestCase):\n    def test(self):\n        ctypes.string_at(8)\n"
    assert reduced(write(tmp_path / "case.py", f"{text}unittest.main()"))[1].count("\n") == 2


def test_it_does_not_slip_to_an_easier_bug(script):
    outcome, text = reduced(
        script("safe = True\nif not safe:\n    lib.write_null()\nsize = 40\nlib.copy_from_null(size)")
    )
    assert outcome.culprit.function == "copy_from_null" and "write_null" not in text


@pytest.mark.downloads
def test_a_real_wheel(tmp_path):
    need_python("3.11")
    text = (ROOT / "reproducers/numpy-remainder-intmin/repro.py").read_text()
    outcome, text = reduced(
        write(tmp_path / "case.py", f"import sys\n{PADDING}{text}"), requirements="numpy==1.23.2", python="3.11"
    )
    assert outcome.signal == "SIGFPE" and text.count("\n") == 2


@pytest.mark.slow
def test_a_hang(script):
    outcome, text = reduced(script("count = 3\nwhile count:\n    count -= 1\nlib.deadlock()"), timeout=1)
    assert outcome.verdict == "hang" and text.endswith(".deadlock()\n") and "while" not in text


@pytest.mark.slow
def test_a_bug_that_comes_and_goes(script):
    outcome, text = reduced(script(f"{PADDING}lib.read_at([None, b'1234', b'1234'][os.urandom(1)[0] % 3])"))
    assert outcome.culprit.function == "read_at" and "pad" not in text


@pytest.mark.slow
def test_a_silent_bug_is_found_by_the_guard(script, heap):
    text = "lib.make.restype = ctypes.c_void_p\nblock = ctypes.c_void_p(lib.make(b'malloc', 32))\nlib.discard(block)\n"
    outcome, text = reduced(script(f"{text}{PADDING}lib.peek(block, 0)", library=heap))
    assert outcome.cause == "use-after-free" and outcome.freed_line < outcome.line <= 6 and "--guard" in outcome.rerun


@pytest.mark.slow
def test_a_leak(script, heap):
    path = script("def step():\n    spare = list(range(9))\n    lib.lose_bytes(500)", library=heap)
    outcome, text = reduced(path, leaks=True)
    assert outcome.culprit.function == "lose_bytes" and "spare" not in text


@pytest.mark.slow
def test_a_mismatch(tmp_path):
    old, new = (
        wheel(tmp_path, "halves", version, f"def half(n): return n {how} 2")
        for version, how in (("1", "/"), ("2", "//"))
    )
    path = write(
        tmp_path / "case.py",
        f"import sys, halves\n{PADDING}print(halves.half(4))\nodd = 7\nprint('half', halves.half(odd))",
    )
    outcome, text = reduced(path, requirements=[new], against=[old])
    assert outcome.verdict == "mismatch" and text.count("\n") <= 3


@pytest.mark.slow
def test_a_variable_set_before_an_import_survives(script, tmp_path):
    write(tmp_path / "helper.py", "import os\nMODE = os.environ.get('MODE')")
    _, text = reduced(
        script(f"os.environ['MODE'] = 'x'\n{PADDING}import helper\nlib.read_at(None if helper.MODE else b'1234')")
    )
    assert "pad" not in text


def test_what_a_fresh_process_does_not_confirm_is_taken_back(script, tmp_path):
    write(tmp_path / "patcher.py", "import os\nos.patched = True")
    outcome, text = reduced(script("import patcher\nlib.read_at(b'1234' * (not hasattr(os, 'patched')) or None)"))
    assert bindprobe.run(write(tmp_path / "again.py", text)).signature == outcome.signature


def test_a_candidate_cannot_delete_what_the_script_would_not(script, tmp_path):
    kept = write(tmp_path / "kept.txt", "precious")
    text = f"path = {str(kept)!r}\npath = 'scratch'\nopen(path, 'w')\nos.remove(path)\n"
    text += "lib.read_at(os.path.exists(path) and b'1234')"
    reduced(script(text))
    assert kept.read_text() == "precious"


def test_ctrl_c_keeps_the_best_so_far(script):
    path = script(f"import time\n{PADDING}time.sleep(0.3)\nlib.read_at(time.process_time() and None)")
    short = path.with_name("short.py")
    with subprocess.Popen([*BINDPROBE, "reduce", path, "-o", short], stderr=subprocess.PIPE, text=True) as running:
        eventually(short.exists)
        running.send_signal(signal.SIGINT)
        assert "best so far" in running.stderr.read()
    assert running.returncode == 130 and bindprobe.run(short).culprit.function == "read_at"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "output", "words"),
    [
        ("print(1)", "short.py", "nothing to reduce"),
        ("import absent_module", "short.py", "--with"),
        ("def broken(:", "short.py", "not valid Python"),
        (CRASH, "case.py", "never changed"),
        ("x = 1\n" * 20_001, "short.py", "limit"),
    ],
    ids=["passes", "import", "syntax", "itself", "long"],
)
def test_bad_input(tmp_path, text, output, words):
    done = cli("reduce", write(tmp_path / "case.py", text), "-o", tmp_path / output)
    assert done.returncode == 2 and words in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(ROOT.glob("reproducers/*/repro.py"))), st.sampled_from(PASSES))
def test_every_edit_can_be_taken_back(path, edits):
    tree = syntax.parse(path.read_text())
    before = syntax.text_of(tree)
    for edit in edits(tree):
        edit.apply().apply()
    assert syntax.text_of(tree) == before
