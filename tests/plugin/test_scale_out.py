"""Reproducers and campaigns as tests, on workers that share no folder with the controller."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import cli, eventually, reproducer, variables_for_pytest, write

# execnet's own server, on a free loopback port.
SERVER = """
import socket, sys
from execnet.script import socketserver
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
socketserver.execmodel = __import__("execnet").gateway_base.get_execmodel("thread")
socketserver.exec_from_one_connection(listener)
"""
CAMPAIGN = """
    suite = "scopes"
    shards = 4
    time = 120
    programs = 80
    env.BINDPROBE_REFERENCE_FAULTS = "predictor-outputs-escape"
"""


def test_each_expectation_is_a_test(run, tmp_path):
    reproducer(tmp_path / "bugs/holds", '[[expect]]\nverdict = "crash"\n[[expect]]\nverdict = "ok"')
    reproducer(tmp_path / "bugs/broken", "[[expect]]\nverdict = 3")
    ran = run("bugs", "--continue-on-collection-errors", "-n2")
    assert sorted(ran.results.values()) == ["error", "failure", "passed"], ran.output
    assert "string_at" in ran.output and "Traceback" not in ran.output
    assert list(run("bugs/holds", "--bindprobe-current").results.values()) == ["failure"]


def test_a_bad_campaign_is_a_collection_error(run, tmp_path):
    write(tmp_path / "campaign.toml", 'suite = "scopes"\nshard = 2')
    ran = run()
    assert ran.code == 2 and "unknown field `shard`" in ran.output and "Traceback" not in ran.output


@pytest.fixture
def machines(tmp_path):
    started = []

    def start(project):
        home = shutil.copytree(project, tmp_path / f"machine{len(started)}")
        variables = variables_for_pytest()
        server = subprocess.Popen([sys.executable, "-c", SERVER], cwd=home, env=variables, stdout=subprocess.PIPE)
        started.append(server)
        return server, home, f"socket=127.0.0.1:{int(server.stdout.readline())}//chdir={home}"

    yield start
    for server in started:
        server.kill()
        server.wait()


def run_with_a_kill(run, project, machines, campaign, hook):
    """The first machine is killed when it has come to `hook`, where it waits for that."""
    write(project / "campaign.toml", campaign)
    write(project / "pytest.ini", "[pytest]")
    (doomed, first_home, first), (_, second_home, second) = machines(project), machines(project)
    write(
        first_home / "conftest.py", f"import time\ndef {hook}():\n    open('there', 'w').close()\n    time.sleep(300)"
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, "-d", "--tx", first, "--tx", second, cwd=project)
        eventually(lambda: running.done() or (first_home / "there").exists(), 120)
        doomed.send_signal(signal.SIGKILL)
        ran = running.result()
    assert not (first_home / "corpus").exists() and not (second_home / "corpus").exists()
    return ran


@pytest.mark.wide
@pytest.mark.slow
def test_shards_merge_into_one_corpus_though_a_machine_is_killed(run, tmp_path, machines):
    project = tmp_path / "project"
    ran = run_with_a_kill(run, project, machines, CAMPAIGN, "pytest_runtest_call")
    assert sorted(ran.results) == [f"seed {seed}" for seed in (1, 2, 3, 4)], ran.output
    assert "1 skipped" in ran.output and "skipped" not in ran.results.values()
    assert list(ran.results.values()).count("failure") >= 2
    assert len(os.listdir(project / "corpus")) == 1
    assert cli("replay", project / "corpus").returncode == 0
    assert run(cwd=project).code == 0  # What the corpus holds is no longer news.


@pytest.mark.wide
def test_a_machine_can_go_before_it_has_a_shard(run, tmp_path, machines):
    campaign = 'suite = "scopes"\nshards = 2\nprograms = 2'
    ran = run_with_a_kill(run, tmp_path / "project", machines, campaign, "pytest_collection")
    assert ran.results == {"seed 1": "passed", "seed 2": "passed"}, ran.output
