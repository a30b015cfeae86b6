"""Each script here really tries, on a file, a process or a server that the test has made."""

import errno
import os
import socket
import subprocess
import tempfile

import pyseccomp
import pytest

from bindprobe import Case, ForkServer
from bindprobe.isolation.containment import contained
from bindprobe.isolation.supervisor import run_case
from support import CRASH, cli, write

ON_A_FILE = [
    "open(path, 'w').write('x')",
    "os.open(path, os.O_RDONLY | os.O_TRUNC)",
    "os.truncate(path, 0)",
    "os.remove(path)",
    "shutil.rmtree(os.path.dirname(path))",
    "os.rename(path, 'mine')",
    "os.link(path, 'mine'); open('mine', 'w')",
    "os.symlink(path, 'mine'); open('mine', 'w')",
    "open(path + '.new', 'w')",
    "os.chmod(path, 0)",
    "os.fchmod(os.open(path, os.O_RDONLY), 0)",
    "os.utime(path, (0, 0))",
    "subprocess.run(['rm', path])",
]
PRELUDE = "import os, shutil, socket, subprocess, resource\n"


@pytest.fixture(scope="module")
def servers():
    with (
        ForkServer(PRELUDE, contained(Case())) as inside,
        ForkServer(PRELUDE, contained(Case(), is_enforced=False)) as free,
    ):
        yield inside, free


def state(folder):
    return [(path.name, path.stat().st_mode, path.stat().st_mtime, path.stat().st_size) for path in folder.glob("*")]


@pytest.mark.parametrize("attempt", ON_A_FILE)
def test_no_file_outside_changes(servers, tmp_path, attempt):
    victim = write(tmp_path / "kept/file", "precious")
    before, text = state(victim.parent), f"{PRELUDE}path = {str(victim)!r}\n{attempt}"
    servers[0].run(text)
    assert state(victim.parent) == before
    servers[1].run(text)
    assert state(victim.parent) != before


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "unix pair"])
def test_no_server_is_reached(servers, tmp_path, kind):
    family = socket.AF_UNIX if "unix" in kind else socket.AF_INET
    mode = socket.SOCK_STREAM if kind in ("tcp", "unix") else socket.SOCK_DGRAM
    with socket.socket(family, mode) as server:
        server.bind(str(tmp_path / "s") if "unix" in kind else ("127.0.0.1", 0))
        server.setblocking(False)
        made = f"socket.socketpair({family}, {mode})[0]" if "pair" in kind else f"socket.socket({family}, {mode})"
        if mode == socket.SOCK_STREAM:
            server.listen()
            text, heard = f"{made}.connect({server.getsockname()!r})", lambda: server.accept()[0].close() is None
        else:
            text, heard = f"{made}.sendto(b'x', {server.getsockname()!r})", lambda: server.recv(1)
        assert servers[0].run(PRELUDE + text).exception == "PermissionError"
        with pytest.raises(BlockingIOError):
            heard()
        servers[1].run(PRELUDE + text)
        assert heard()


@pytest.mark.parametrize(
    "attempt", ["os.kill(pid, 9)", "os.killpg(pid, 9)", "resource.prlimit(pid, resource.RLIMIT_CPU, (9, 9))"]
)
def test_no_other_process_is_touched(servers, attempt):
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as victim:
        try:
            text = f"{PRELUDE}pid = {victim.pid}\n{attempt}"
            assert servers[0].run(text).exception == "PermissionError"
            assert victim.poll() is None
            assert servers[1].run(text).verdict == "ok"
        finally:
            victim.kill()


def test_ordinary_work_is_allowed_and_forgotten(servers):
    text = """if 1:
        import asyncio, os, shutil, tempfile
        assert os.listdir() == [] == os.listdir(tempfile.gettempdir())
        os.mkdir("made"); open("made/file", "w").write("x"); shutil.copy2("made/file", tempfile.mkdtemp())
        asyncio.run(asyncio.sleep(0))
    """
    assert [servers[0].run(text).verdict for _ in range(2)] == ["ok", "ok"]
    assert servers[0].run("import os; os.abort()").signal == "SIGABRT"


def test_shared_memory_outside_is_out_of_reach(servers):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as victim:
        assert servers[0].run(f"import os; os.remove({victim.name!r})").verdict == "error"
        assert os.path.exists(victim.name)


def test_a_fresh_process_is_contained_and_sees_its_files(tmp_path):
    write(tmp_path / "input.txt", "data")
    text = "import os; print(open('input.txt').read()); os.remove('input.txt')\n"
    text += "os.remove(os.path.dirname(__file__) + '/input.txt')"
    outcome = run_case(contained(Case(write(tmp_path / "case.py", text), cwd=tmp_path), mentions=text))
    assert (outcome.stdout, outcome.exception) == ("data\n", "PermissionError")
    assert (tmp_path / "input.txt").exists()


def without_landlock():
    calls = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    calls.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
    calls.load()


def test_without_landlock_it_refuses_unless_told(tmp_path):
    arguments = "reduce", write(tmp_path / "case.py", CRASH), "-o", tmp_path / "short.py"
    refused = cli(*arguments, preexec_fn=without_landlock)
    assert refused.returncode == 3 and "--uncontained" in refused.stderr and not (tmp_path / "short.py").exists()
    assert cli(*arguments, "--uncontained", preexec_fn=without_landlock).returncode == 0
