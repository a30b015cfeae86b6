"""A read just before a block is caught by the guard's other placement, which nobody has to ask for."""

import math

import pytest

import bindprobe
from bindprobe.checks import guard_all
from bindprobe.diagnosis import diagnoser
from bindprobe.diagnosis.experiments.guard import RunOnGuard
from support import cli

READ = 'block = lib.make(b"malloc", {size})\nlib.peek(block, -1)'
UPSET = 'block = lib.make(b"malloc", 48)\nassert lib.peek(block, -1) == 0'  # glibc's header has a zero there.


@pytest.fixture
def any_run_is_short(monkeypatch):
    monkeypatch.setattr(guard_all, "_SECONDS_OF_A_SHORT_RUN", math.inf)


@pytest.mark.parametrize(("size", "markers"), [(0, "1"), (48, "0"), (255 * 4096, "1")])
def test_a_read_before_a_block(script, size, markers):
    outcome = bindprobe.run(script(READ.format(size=size)), guard_before=True, env={"BINDPROBE_GUARD_MARKERS": markers})
    assert (outcome.cause, outcome.allocated_line, outcome.line) == ("buffer-underflow", 2, 3)
    assert f"1 byte before the start of a block of {size:,} bytes" in outcome.message


def test_a_read_before_a_freed_block_is_not_blamed_on_its_neighbour(script):
    text = 'kept, block = [lib.make(b"malloc", 12288) for _ in "ab"]\nlib.discard(block)\nlib.peek(block, -1)'
    outcome = bindprobe.run(script(text), guard_before=True)
    assert (outcome.cause, outcome.freed_line) == ("use-after-free", 3)


@pytest.mark.parametrize("text", [READ.format(size=48), UPSET], ids=["passes", "raises"])
def test_guard_all_tries_it(script, text, any_run_is_short):
    outcome = bindprobe.run(script(text), guard_all=True)
    assert outcome.cause == "buffer-underflow" and outcome.rerun.endswith("--guard-before")


def test_the_second_run_leaves_no_trace(script, tmp_path, any_run_is_short):
    outcome = bindprobe.run(script("with open('log', 'a') as log: log.write('ran')"), guard_all=True, cwd=tmp_path)
    assert (outcome.verdict, (tmp_path / "log").read_text()) == ("ok", "ran")
    assert len(outcome.notes) == 1 and "a second time" in outcome.notes[0]


def test_a_long_run_says_what_it_left_out(script, monkeypatch):
    monkeypatch.setattr(guard_all, "_SECONDS_OF_A_SHORT_RUN", 0)
    outcome = bindprobe.run(script(READ.format(size=48)), guard_all=True)
    assert outcome.verdict == "ok" and "--guard-before" in outcome.notes[-1]


@pytest.mark.slow
@pytest.mark.wide(but=[0])
@pytest.mark.parametrize("text", [UPSET, READ.format(size=48)], ids=["raises", "passes"])
def test_diagnose_finds_it_and_the_reproducer_repeats_it(script, tmp_path, monkeypatch, text):
    monkeypatch.setattr(diagnoser, "EXPERIMENTS", (RunOnGuard(),))
    outcome = bindprobe.diagnose(script(text), output=tmp_path / "out", seconds=3000)
    assert outcome.explanation.kind == "overflow" and outcome.explanation.text.startswith("An underflow: fails 0 of")
    assert 'mode = "guard-before"' in next((tmp_path / "out").rglob("reproducer.toml")).read_text()
    assert cli("replay", tmp_path / "out").returncode == 0
