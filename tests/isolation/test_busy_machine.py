"""A case that has to wait for a CPU gets the verdict that it gets on an idle machine."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from bindprobe.model.case import Case
from bindprobe.model.outcome import Verdict
from bindprobe.running.linux.time_limit import seconds_lost
from bindprobe.running.supervisor import run_case

CPU = min(os.sched_getaffinity(0))
SQUEEZED = f"import os, time\nos.sched_setaffinity(0, [{CPU}])\n"
WORK = "end = time.process_time() + {}\nwhile time.process_time() < end: pass\n"

counts_waits = pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="The kernel counts no waits.")


@pytest.mark.parametrize(
    ("threads", "cpus", "lost"),
    [
        ([], 2, 0),
        ([(1, 0)], 2, 0),
        ([(0.25, 0.75)], 2, 0.75),
        ([(0.1, 0.3)], 2, 0.3),  # It slept for the rest.
        ([(0.25, 0.75)] * 8, 2, 0),  # They kept each other waiting.
        ([(0.125, 0.875)] * 8, 1, 0),
        ([(0.25, 0.75)] * 2, 2, 0.75),
        ([(0.0625, 0.9375)] * 8, 2, 0.75),
    ],
)
def test_only_what_other_programs_take_of_a_second_is_lost(threads, cpus, lost):
    assert seconds_lost(1, threads, cpus) == pytest.approx(lost)


def test_a_long_wait_takes_back_only_what_was_counted_as_sleep():
    assert seconds_lost(1, [(0, 3)], cpus=1, asleep=2) == 3
    assert seconds_lost(1, [(0.1, 2.9)] * 10, cpus=1, asleep=0) == pytest.approx(0)


@contextmanager
def crowded():
    spin = [sys.executable, "-S", "-c", SQUEEZED + "print(flush=True)\nwhile True: pass"]
    rivals = [subprocess.Popen(spin, stdout=subprocess.PIPE, start_new_session=True) for _ in range(3)]
    try:
        for rival in rivals:
            rival.stdout.readline()
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.communicate()


def script(tmp_path, text):
    (path := tmp_path / "case.py").write_text(SQUEEZED + text)
    return path


@counts_waits
def test_work_that_fits_the_limit_passes_however_long_it_waits(tmp_path):
    with crowded():
        outcome = run_case(Case(script(tmp_path, WORK.format(0.25)), timeout=0.7))
    assert outcome.verdict is Verdict.OK


@counts_waits
@pytest.mark.wide
def test_past_a_deadline_a_starved_case_is_unchecked_and_no_hang(tmp_path):
    with crowded():
        outcome = run_case(Case(script(tmp_path, "while True: pass"), timeout=1, deadline=0))
    assert outcome.verdict is Verdict.UNCHECKED
    assert "too busy" in outcome.message


def test_threads_that_starve_each_other_still_hang(tmp_path):
    spin = "import hashlib, threading\ndef spin(): hashlib.pbkdf2_hmac('sha1', b'', b'', 2**30)\n"
    start = "for _ in range(8): threading.Thread(target=spin).start()\n"
    outcome = run_case(Case(script(tmp_path, spin + start), timeout=0.5))
    assert (outcome.verdict, outcome.cause) == (Verdict.HANG, "spinning")


@counts_waits
@pytest.mark.wide
@pytest.mark.parametrize("flags", [["--bindprobe"], []])
def test_the_plugin_waits_for_a_starved_test(tmp_path, flags):
    body = "".join(f"    {line}\n" for line in (SQUEEZED + WORK.format(0.4)).splitlines())
    (tmp_path / "test_it.py").write_text(f"import pytest\n@pytest.mark.bindprobe(timeout=1)\ndef test_it():\n{body}")
    with crowded():
        done = subprocess.run([sys.executable, "-m", "pytest", *flags], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout
