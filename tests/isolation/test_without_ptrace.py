"""Under a real seccomp filter that refuses ptrace."""

import json
import subprocess

import pytest

from support import BINDPROBE, DATA, need


@pytest.fixture(scope="module")
def denied(tmp_path_factory):
    wrapper = tmp_path_factory.mktemp("seccomp") / "deny_ptrace"
    subprocess.run([need("gcc"), DATA / "deny_ptrace.c", "-o", wrapper], check=True)

    def run(*arguments):
        done = subprocess.run([wrapper, *BINDPROBE, "run", "--json", *arguments], capture_output=True)
        return json.loads(done.stdout)["outcomes"][0]

    return run


def test_signal_line_and_last_words_remain_and_the_rest_is_said_to_be_missing(denied, script):
    outcome = denied(script("def helper():\n    return 1\ndef work():\n    helper() and lib.throw_range()\nwork()"))
    assert (outcome["verdict"], outcome["signal"], outcome["line"]) == ("crash", "SIGABRT", 5)
    assert (outcome["exception"], outcome["message"]) == ("std::out_of_range", "no layer named fc7")
    assert outcome["culprit"] is None
    assert "ptrace is not available (Operation not permitted)" in outcome["notes"][0]


def test_different_bugs_still_have_different_signatures(denied, script):
    first, second = denied(script("lib.write_null()")), denied(script("lib.read_at(None)"))
    assert first["signal"] == second["signal"] == "SIGSEGV"
    assert first["signature"] != second["signature"]


def test_a_hang_has_its_line(denied, script):
    outcome = denied(script("x = 1\nlib.spin()"), "--timeout", "2")
    assert (outcome["verdict"], outcome["cause"], outcome["line"]) == ("hang", "spinning", 3)


def test_a_pass_says_what_could_not_be_seen(denied, script):
    outcome = denied(script("print('fine')"))
    assert outcome["verdict"] == "ok"
    assert "child process" in outcome["notes"][0]
