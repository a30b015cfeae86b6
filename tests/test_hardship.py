"""Rivals, and a machine that is in a bad way."""

import json
import os
import resource
import socket
import subprocess
import time

import psutil
import pytest

from bindprobe import ForkServer
from support import BINDPROBE, CRASH, cli, cli_json, wheel, write

BUGGY = "import ctypes\ndef fine(n): return n\ndef take(n: int): n == -1 and ctypes.string_at(8)"


def test_many_crashes_leave_nothing_behind():
    def held():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return len(family), sum(each.num_fds() for each in family)

    with ForkServer("import ctypes") as server:
        counts = []
        for _ in range(2):
            assert {server.run(CRASH).verdict for _ in range(40)} == {"crash"}
            time.sleep(0.2)  # for the next fork to be made
            counts.append(held())
    assert counts[0] == counts[1]


@pytest.mark.slow
def test_two_searches_share_a_corpus_and_a_cache_under_an_odd_path(tmp_path):
    home = tmp_path / "mes données"
    command = [*BINDPROBE, "fuzz", "buggy", "--with", wheel(home, "buggy", code=BUGGY), "--programs", "3000", "--json"]
    command += ["--seed", "1"]
    variables = os.environ | {"BINDPROBE_CACHE": str(home / "le cache"), "TMPDIR": str(home)}
    rivals = [subprocess.Popen(command, cwd=home, env=variables, stdout=subprocess.PIPE) for _ in range(2)]
    assert [len(json.loads(rival.communicate()[0])["outcomes"]) for rival in rivals] == [1, 1]
    assert len(list(home.glob("corpus/buggy/[!.]*"))) == 1
    assert cli("replay", cwd=home, env=variables).returncode == 0


def test_with_no_room_to_write_the_old_file_stays(tmp_path):
    page = write(tmp_path / "out/index.html", "the last report")
    done = cli(
        "triage",
        write(tmp_path / "log", "Segmentation fault"),
        "--report",
        page.parent,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert done.returncode == 3 and "Cannot write" in done.stderr and "Traceback" not in done.stderr
    assert [path.read_text() for path in page.parent.iterdir()] == ["the last report"]


@pytest.mark.slow
def test_an_index_that_does_not_answer(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        variables = {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{closed.getsockname()[1]}/simple", "UV_HTTP_RETRIES": "0"}
        path = write(tmp_path / "case.py", CRASH)
        bisected = cli("bisect", path, "--package", "widget", env=variables)
        status, document = cli_json("diagnose", path, "--package", "widget", "-o", tmp_path / "out", env=variables)
    assert bisected.returncode == 3 and "index" in bisected.stderr and "Traceback" not in bisected.stderr
    assert status == 1 and [step["name"] for step in document["steps"] if step["state"] == "failed"] == ["bisect"]
    assert cli("replay", tmp_path / "out").returncode == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_script_as_windows_saves_it_is_reduced(tmp_path, encoding):
    (path := tmp_path / "case.py").write_bytes(f"name = 'é'\n{CRASH}".replace("\n", "\r\n").encode(encoding))
    assert cli("reduce", path, "-o", tmp_path / "short.py").returncode == 0
    assert (tmp_path / "short.py").read_text().startswith("import ctypes\nctypes.string_at(")


def test_a_pasted_transcript_is_reduced_to_a_script(tmp_path):
    path = write(tmp_path / "case.py", ">>> import ctypes\n>>> ctypes.string_at(8)\nSegmentation fault")
    assert cli("reduce", path, "-o", tmp_path / "short.py").returncode == 0
    assert (tmp_path / "short.py").read_text().startswith("import ctypes\nctypes.string_at(")
