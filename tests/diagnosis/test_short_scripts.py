"""A short script fails for the original's reason, as often, and passes where the original passes."""

import ast
import os
import subprocess
import sys
from dataclasses import replace

import pytest

import bindprobe
from bindprobe.checks import Plain
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Frame, Outcome, Script, Verdict
from bindprobe.reduction import reducer
from bindprobe.reduction.controls import Control
from bindprobe.reduction.failure import Failure, merges_lines
from bindprobe.reduction.observation import Observation, observe
from bindprobe.reduction.rate import Rate
from bindprobe.reduction.reducer import Reduction
from bindprobe.running.python.edits import dependence, randomness
from support import write

LIBRARY = """
import os, random
IS_FIXED = "FIXED" in os.environ
def half(n):
    return n // 2 + (n == 70 and not IS_FIXED)
class File:
    is_open = False
    def open(self): self.is_open = True
    def rewind(self): self.is_open = IS_FIXED
    def read(self):
        if not self.is_open: raise ValueError("not open")
def shuffled(items):
    return random.sample(items, len(items))
"""
FIXED = Control("when it is fixed", lambda case: replace(case, variables={"FIXED": "1"}))


def reduced(path, **options):
    case = reducer.prepared(Case(path))
    return reducer.reduce_case(case, observe(case, Plain()), 1, **options)


def status(path, text, **variables):
    short = write(path.with_name("short.py"), text)
    return subprocess.run([sys.executable, "-S", short], env=os.environ | variables, capture_output=True).returncode


@pytest.mark.parametrize("controls", [[], [FIXED]], ids=["alone", "controlled"])
@pytest.mark.parametrize(
    "text",
    [
        "def expected(n):\n    return n // 2\nwrong = 0\nfor n in (20, 70):\n    if library.half(n) != expected(n):\n"
        "        wrong += 1\nassert wrong == 0",
        "file = library.File()\nfile.open()\nfile.rewind()\nfile.read()",
    ],
    ids=["assert", "exception"],
)
def test_it_passes_once_the_library_is_fixed(tmp_path, text, controls):
    write(tmp_path / "library.py", LIBRARY)
    path = write(tmp_path / "case.py", f"import library\nspare = library.half(8)\nprint(spare)\n{text}")
    short = reduced(path, controls=controls).text
    assert "spare" not in short
    assert (status(path, short), status(path, short, FIXED="1")) == (1, 0)


def terms(text, line, verdict=Verdict.ERROR):
    outcome = Outcome(verdict, exception="Error", line=line, script=Script("case.py", text))
    return dependence.slice_of(ast.parse(text), outcome).terms


@pytest.mark.parametrize(
    ("text", "line", "verdict", "needed", "spare"),
    [
        ("import m\nif m.f(1) != 2:\n    raise Error", 3, Verdict.ERROR, ".f", None),
        ("import m\ntry:\n    m.f()\nexcept E:\n    raise Error", 5, Verdict.ERROR, ".f", None),
        ("import m, sys\nif m.f():\n    sys.exit(0)\nraise Error", 4, Verdict.ERROR, ".f", None),
        ("import m\nx = m.old()\nx = m.new()\nm.use(x)", 4, Verdict.ERROR, ".new", ".old"),
        ("import m\nm.mode(1)\nm.mode(2)\nm.use()", 4, Verdict.ERROR, "2", "1"),
        ("import m\nwith open('a.db', 'w') as f:\n    f.write('x')\nm.load('a.db')", 4, Verdict.ERROR, ".write", None),
        ("import m\nn = 9\nwhile n:\n    m.work()\n    n -= 1\nm.later()", 4, Verdict.HANG, "Sub", ".later"),
    ],
)
def test_the_slice_has_what_decides_the_failure(text, line, verdict, needed, spare):
    found = terms(text, line, verdict)
    assert needed in found and spare not in found


@pytest.mark.parametrize(
    ("text", "lacks_seed"),
    [
        ("import random\nrandom.choice(x)", True),
        ("import random\nrandom.seed()\nrandom.choice(x)", True),
        ("from random import random\nrandom()", True),
        ("import tensors as t\nt.randn(3)", True),
        ("import arrays as a\na.random.default_rng().normal()", True),
        ("import arrays as a\na.random.default_rng(5).normal()", False),
        ("from arrays import random\nrandom.seed(1)\nrandom.rand()", False),
    ],
)
def test_seeds_are_added_where_they_lack(text, lacks_seed):
    assert bool(randomness.unseeded(ast.parse(text))) == lacks_seed
    seeded = randomness.seeded(text, ["random.seed", "tensors.manual_seed"], 3)
    assert not randomness.unseeded(ast.parse(seeded))


@pytest.mark.wide(but=[0])
@pytest.mark.slow
@pytest.mark.parametrize("draw", ["random.sample(items, 2)", "library.shuffled(items)"], ids=["script", "library"])
def test_random_numbers_get_a_seed_that_fails(tmp_path, draw):
    write(tmp_path / "library.py", LIBRARY)
    text = "import ctypes, random, library\nitems = [b'a', 8]\nfor _ in range(60):\n"
    path = write(tmp_path / "case.py", f"{text}    ctypes.string_at({draw}[0])")
    reduction = reduced(path)
    assert reduction.outcome.failures == reduction.outcome.runs > 1
    assert all(status(path, reduction.text) < 0 for _ in range(12))


@pytest.mark.wide
@pytest.mark.slow
def test_a_hash_seed_is_pinned(tmp_path):
    path = write(tmp_path / "case.py", "import ctypes\nctypes.string_at([b'a', 8][hash('key') % 2])")
    case = reducer.prepared(Case(path))
    first = bindprobe.run(path, repeat=20)
    reduction = reducer.reduce_case(case, Observation(Plain(), first), 1)
    assert "PYTHONHASHSEED" in reduction.variables and "PYTHONHASHSEED" in reduction.text
    assert all(status(path, reduction.text, **reduction.variables) < 0 for _ in range(5))


def crash(inner, entry="compress", line=1):
    frames = tuple(Frame("native", name, "libpack.so") for name in (inner, entry))
    script = Script("case.py", "pack.first()\npack.second()\n")
    return Outcome(Verdict.CRASH, signal="SIGSEGV", line=line, frames=frames, signature=inner, script=script)


def test_a_crash_may_move_within_one_call_and_not_to_another_bug():
    other_bug = crash("parse", "load", line=2)
    assert not Failure(crash("match"), [other_bug]).is_alike(crash("hash"))
    failure = Failure(crash("match"), [crash("hash"), other_bug])
    assert failure.is_alike(crash("copy")) and not failure.is_alike(other_bug)
    assert failure.is_shown_by([crash("hash"), crash("copy")])
    assert not failure.is_shown_by([crash("hash"), crash("hash")])


def test_allocation_free_and_use_keep_their_lines():
    original = Outcome(Verdict.CRASH, allocated_line=4, freed_line=9, line=12)
    assert not merges_lines(original, Outcome(Verdict.CRASH, allocated_line=2, freed_line=3, line=4))
    assert merges_lines(original, Outcome(Verdict.CRASH, allocated_line=2, freed_line=2, line=3))
    assert merges_lines(original, Outcome(Verdict.CRASH, allocated_line=2, line=3))


def test_a_rate_is_worse_only_on_evidence():
    assert Rate(2, 10).is_worse_than(Rate(9, 10)) and Rate(15, 16).is_worse_than(Rate(8, 8))
    assert not Rate(4, 16).is_worse_than(Rate(5, 16))


def test_layout_does_not_change_the_verdict(tmp_path):
    text = '# A comment.\n\nimport ctypes, inspect\ndef kernel():\n    return "source"\n'
    path = write(
        tmp_path / "case.py", f"{text}ctypes.string_at(b'a' if 'source' not in inspect.getsource(kernel) else 8)"
    )
    assert reduced(path).text.count("\n") == 2


@pytest.mark.slow
def test_a_script_that_has_become_slow_is_given_more_time(tmp_path):
    path = write(tmp_path / "case.py", "import ctypes, time\ntime.sleep(1.2)\nctypes.string_at(8)")
    case = reducer.prepared(Case(path))
    on_an_idle_machine = replace(observe(case, Plain()).outcome, seconds=0.01)
    assert "sleep" not in reducer.reduce_case(case, Observation(Plain(), on_an_idle_machine), 1).text


@pytest.mark.slow
def test_time_outs_do_not_say_that_the_bug_has_gone(tmp_path):
    path = write(tmp_path / "case.py", "import ctypes\nctypes.string_at(8)")
    seen = replace(bindprobe.run(path), seconds=0.001)
    stuck = Case(path, timeout=0.05, text="import time\ntime.sleep(600)")
    with pytest.raises(CannotCheck, match="says nothing about the bug"):
        reducer.reduce_case(reducer.prepared(stuck), Observation(Plain(), seen), 1)


def test_a_script_that_is_left_whole_does_not_gain_its_blank_lines(tmp_path):
    original = bindprobe.run(write(tmp_path / "case.py", "a = 1\nb = 2"))
    whole = Reduction(original.script.text + "\n\n", original, executions=0, is_finished=False)
    assert whole.lines_before_and_after(Case(tmp_path / "case.py"), original) == (2, 2)
