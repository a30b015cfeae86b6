"""`run` does not wait out its default limit for a deadlock, and does wait for a case that something can still wake."""

import pytest

import bindprobe


def test_a_deadlock_ends_the_run(script):
    outcome = bindprobe.run(script("lib.deadlock()"))
    assert (outcome.verdict, outcome.culprit.function) == ("hang", "deadlock")
    assert outcome.message.startswith("Deadlocked")


@pytest.mark.slow
def test_a_wait_that_a_child_will_end_is_no_deadlock(script):
    text = (
        "import signal, subprocess, threading\ndone = threading.Event()\n"
        "signal.signal(signal.SIGTERM, lambda *_: done.set())\n"
        "subprocess.Popen('sleep 3; kill $PPID', shell=True)\ndone.wait()"
    )
    assert bindprobe.run(script(text)).verdict == "ok"
