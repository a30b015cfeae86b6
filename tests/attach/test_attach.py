"""`attach`, on real processes. Each prints a line when it is about to do what the test is about."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

import bindprobe
from bindprobe.attaching import permission
from bindprobe.attaching.returns import ReturnCounter
from support import BINDPROBE, cli, cli_json, eventually, need, write


@pytest.fixture
def start():
    started = []

    def launch(*command, **options):
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
        started.append(process)
        assert process.stdout.readline() == "ready\n"
        return process

    yield launch
    for process in started:
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.communicate()


@pytest.fixture
def python(start, script):
    prelude = "import subprocess, threading, time; ready = lambda: print('ready', flush=True)\n"
    return lambda text: start(sys.executable, script(prelude + textwrap.dedent(text).lstrip("\n")))


def look(process, verdict):
    """A process may not have got to its wait or its loop when it has printed that it is ready."""
    outcome = bindprobe.attach(process.pid, seconds=0.2)
    for _ in range(3):
        if outcome.verdict != verdict:
            outcome = bindprobe.attach(process.pid, seconds=2)
    assert outcome.verdict == verdict, outcome.message
    assert process.poll() is None
    assert "TracerPid:\t0\n" in Path(f"/proc/{process.pid}/status").read_text()
    return outcome


def asleep(process):
    eventually(
        lambda: all(psutil.Process(each.id).status() == "sleeping" for each in psutil.Process(process.pid).threads())
    )
    return process


def test_a_native_loop_is_stuck(python):
    outcome = look(python("ready()\nlib.spin()"), "hang")
    assert (outcome.cause, outcome.culprit.function, outcome.line) == ("spinning", "spin", 4)


def test_a_mutex_names_its_owner(python, tmp_path):
    process = asleep(python("ready()\nlib.deadlock()"))
    code, document = cli_json("attach", process.pid, "--time", "0.2", "--report", tmp_path / "page")
    [outcome] = document["outcomes"]
    assert (code, outcome["verdict"], outcome["cause"], outcome["line"]) == (1, "hang", "blocked", 4)
    assert f"a mutex that thread {process.pid} holds" in outcome["message"]
    assert outcome["culprit"]["function"] == "deadlock"
    assert "Deadlocked" in (tmp_path / "page/index.html").read_text()


def test_a_deadlock_is_found_beside_a_heartbeat(python):
    process = python("""
        a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(3)
        def take(first, second):
            with first:
                both.wait()
                second.acquire()
        for locks in (a, b), (b, a):
            threading.Thread(target=take, args=locks).start()
        both.wait()
        ready()
        while True:
            time.sleep(0.02)
        """)
    outcome = look(process, "hang")
    assert (outcome.cause, outcome.line, len(outcome.threads)) == ("blocked", 7, 3)
    assert ".take:" in outcome.signature and "/" not in outcome.message


def test_a_wait_with_the_gil_held_is_stuck(python):
    process = python("""
        def tick():
            while True:
                time.sleep(0.001)
        threading.Thread(target=tick).start()
        ready()
        ctypes.PyDLL(None).pause()
        """)
    outcome = look(process, "hang")
    assert [thread.holds_gil for thread in outcome.threads] == [True, False]
    assert outcome.line == 8


@pytest.mark.parametrize(
    "text",
    [
        "n = 0\nready()\nwhile True: n += sum(i * i for i in range(100))",
        "ready()\nwhile True: time.sleep(0.01)",
        "ready()\nthreading.Event().wait(1000)",
    ],
)
def test_work_and_sleep_are_not_stuck(python, text):
    look(python(text), "ok")


def test_one_native_call_made_again_and_again_is_not_stuck(python):
    try:
        ReturnCounter(os.getpid(), 4096).close()
    except OSError:
        pytest.skip("This machine allows no perf breakpoints.")
    look(python("import hashlib\nready()\nwhile True: hashlib.pbkdf2_hmac('sha1', b'', b'', 20_000)"), "ok")


def test_a_wait_for_input_is_said_to_be_one_and_is_not_interrupted(python):
    process = python("""
        import select
        poll = select.epoll()
        poll.register(0, select.EPOLLIN)
        ready()
        print(ctypes.CDLL(None).epoll_wait(poll.fileno(), ctypes.create_string_buffer(16), 1, -1))
        """)
    outcome = look(asleep(process), "ok")
    assert "waits for input" in outcome.message
    assert outcome.line == 7
    assert process.communicate("go\n")[0] == "1\n"


def test_a_stuck_child_is_blamed(python, script):
    child = script("os.write(int(sys.argv[1]), b'ready\\n')\nlib.deadlock()", "child.py")
    process = python(f"""
        out = os.dup(1)
        subprocess.run([sys.executable, {str(child)!r}, str(out)], pass_fds=[out], capture_output=True)
        """)
    outcome = look(process, "hang")
    assert (outcome.script.path, outcome.line, len(outcome.threads)) == (str(child), 3, 2)


def test_a_name_that_is_not_ascii_is_read(python):
    process = python("def grüß():\n    ready()\n    threading.Event().wait()\ngrüß()")
    assert "grüß" in [frame.function for frame in look(asleep(process), "hang").frames]


def test_a_stopped_process_stays_stopped(python):
    process = python("ready()\nlib.spin()")
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: psutil.Process(process.pid).status() == "stopped")
    assert look(process, "hang").cause == "stopped"
    assert psutil.Process(process.pid).status() == "stopped"


def test_the_target_outlives_a_killed_bindprobe_and_may_end_meanwhile(python):
    process = python("import select\nready()\nwhile not select.select([0], [], [], 0)[0]: sum(range(10**5))")
    command = [*BINDPROBE, "attach", str(process.pid), "--time", "20"]
    with subprocess.Popen(command) as killed:
        [observer] = eventually(psutil.Process(killed.pid).children)
        eventually(lambda: any("pystack" in each.path for each in observer.memory_maps()))
        killed.kill()
    eventually(lambda: not observer.is_running() or observer.status() == "zombie")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as second:
        eventually(psutil.Process(second.pid).children)
        process.communicate("end\n")
        assert "It ended while" in second.communicate()[0]
    assert process.returncode == 0


def test_bad_requests():
    assert cli("attach", 2**22 + 1).returncode == 2
    with pytest.raises(bindprobe.UsageError, match="--time"):
        bindprobe.attach(os.getpid(), seconds=float("nan"))


def test_a_traced_process_names_its_tracer(python):
    process = python("ctypes.CDLL(None).ptrace(0, 0, 0, 0)\nready()\ninput()")
    outcome = bindprobe.attach(process.pid)
    assert outcome.verdict == "unchecked"
    assert f"Process {os.getpid()} " in outcome.message


def test_a_process_that_is_not_dumpable_is_refused_with_the_remedy(python):
    process = python("ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\nready()\ninput()")
    without_capability = [need("setpriv"), "--bounding-set=-sys_ptrace"] if os.getuid() == 0 else []
    done = subprocess.run([*without_capability, *BINDPROBE, "attach", str(process.pid)], capture_output=True, text=True)
    assert done.returncode == 3
    assert "SYS_PTRACE" in done.stdout


@pytest.mark.parametrize(
    ("uid", "scope", "is_dumpable", "remedy"),
    [
        (7, 1, True, "ptrace_scope=0"),
        (7, 3, True, "restart"),
        (8, 0, True, "-u '#8'"),
        (7, 0, False, "PR_SET_DUMPABLE"),
    ],
)
def test_each_obstacle_has_its_remedy(uid, scope, is_dumpable, remedy):
    ours = {"Uid": "7 7 7 7", "Gid": "7 7 7 7", "CapEff": "0", "CapPrm": "0", "Tgid": "5"}
    first, *_ = permission.obstacles(ours, ours | {"Uid": f"{uid} " * 4}, scope, is_dumpable=is_dumpable)
    assert remedy in first


JAVA = """
    import java.util.concurrent.CountDownLatch;
    public class Job {
        static final CountDownLatch both = new CountDownLatch(2);
        static void take(Object first, Object second) {
            synchronized (first) {
                both.countDown();
                while (both.getCount() > 0) Thread.yield();
                synchronized (second) { }
            }
        }
        public static void main(String[] args) throws Exception {
            System.out.println("ready");
            System.in.read();
            Object a = new Object(), b = new Object();
            new Thread(() -> take(a, b), "left").start();
            new Thread(() -> take(b, a), "right").start();
            System.in.read();
            System.exit(0);
        }
    }
    """


@pytest.mark.slow
def test_a_jvm_is_read_without_a_word_in_its_output(start, tmp_path):
    subprocess.run([need("javac"), write(tmp_path / "Job.java", JAVA)], check=True)
    process = start(need("java"), "-cp", tmp_path, "Job")
    assert "“main” waits for input" in eventually(lambda: "input" in (said := look(process, "ok").message) and said)
    process.stdin.write("1")
    process.stdin.flush()
    outcome = look(process, "hang")
    assert {thread.name for thread in outcome.threads[:2]} == {"left", "right"}
    assert outcome.line == 8
    assert process.communicate("2")[0] == ""

    deaf = start(need("java"), "-XX:+DisableAttachMechanism", "-cp", tmp_path, "Job")
    assert "DisableAttachMechanism" in " ".join(look(deaf, "unchecked").notes)
    assert deaf.communicate("12")[0] == ""
