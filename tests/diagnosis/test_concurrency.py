"""Races, forks and shutdown: each is told from the bugs that only look like it."""

import subprocess
import time
from dataclasses import replace

import pytest

from bindprobe.checks import Plain
from bindprobe.checks.guard import Guard
from bindprobe.diagnosis import contrast
from bindprobe.diagnosis.concurrency import trials
from bindprobe.diagnosis.concurrency.instruments import hooked
from bindprobe.diagnosis.concurrency.naming import call_in_progress
from bindprobe.diagnosis.experiments import shutdown
from bindprobe.diagnosis.experiments.fork import AvoidFork
from bindprobe.diagnosis.experiments.race import TakeTurns
from bindprobe.diagnosis.experiments.shutdown import SkipShutdown
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.model.case import Case
from bindprobe.model.outcome import Frame, Script
from bindprobe.running.early_end import EndAtDeadlock
from bindprobe.running.runner import Runner
from support import DATA, need, need_python

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "libthreads.so"
    subprocess.run([need("g++"), "-g", "-shared", "-fPIC", "-pthread", DATA / "threads.cpp", "-o", path], check=True)
    return path


@pytest.fixture
def case(script, library):
    return lambda text: Case(script(text, library=library), instruments=(EndAtDeadlock(),), timeout=120)


@pytest.fixture
def diagnose(case, monkeypatch):
    """Only these three experiments, with as few runs as tell a certain bug from none."""
    monkeypatch.setattr(contrast, "SIGNIFICANCE", 0.2)
    monkeypatch.setattr(contrast, "_LEAST_PASSES", 2)
    monkeypatch.setattr(contrast, "_AMPLE_PASSES", 2)
    monkeypatch.setattr(trials, "_LEAST_SECONDS", 100)
    monkeypatch.setattr(shutdown, "_SECONDS_FOR_NAMING", 200)
    monkeypatch.setattr(shutdown, "_SECONDS_FOR_A_NAME", 100)

    def run(text):
        given = case(text)
        outcome = Runner(given, Plain()).fresh()
        assert outcome.verdict.is_finding
        diagnosis = Diagnosis(
            case=given, package=None, jobs=1, is_sandboxed=False, seconds=900, deadline=time.monotonic() + 900,
            check=Plain(), outcome=outcome, is_bug=True, versions={}, failures=[outcome],
        )  # fmt: skip
        for experiment in (AvoidFork(), SkipShutdown(), TakeTurns()):
            experiment.attempt(diagnosis)
        return diagnosis

    return run


def run(case):
    return Runner(case, Plain()).fresh()


def functions(frames):
    return [frame.function for frame in frames]


def explained(diagnosis, kind):
    assert diagnosis.explanation and diagnosis.explanation.kind == kind, diagnosis.steps
    own, control, *_ = diagnosis.explanation.experiments
    assert own.failures and control.runs and not control.failures
    return diagnosis.explanation.text


def unexplained(diagnosis, step):
    assert not diagnosis.explanation
    return next(each.result for each in diagnosis.steps if each.name == step)


# Whenever threads are free to meet, they are given as long as they need.
PATIENCE = "patience = 20 if sys.gettrace() else 100_000"

WAITING_FOR_EACH_OTHER = """
import asyncio, queue, socket, threading, time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
seen = []
def work(*_):
    seen.append(lib.count_inside(3))
def spin():
    while not stop:
        work()
def consume():
    barrier.wait()
    while jobs.get():
        work()
    with lock:
        work()
    near.recv(1)
    work()
    done.set()
stop, jobs, barrier, lock, done = False, queue.Queue(1), threading.Barrier(2), threading.Lock(), threading.Event()
near, far = socket.socketpair()
threads = [threading.Thread(target=each) for each in (spin, consume)]
with lock:
    for thread in threads:
        thread.start()
    barrier.wait()
    for job in (1, 1, 1, 0):
        jobs.put(job)
        work()
far.send(b"x")
while not done.is_set():
    time.sleep(0.001)
with ThreadPoolExecutor(3) as pool:
    list(pool.map(work, range(6)))
    seen += pool.map(lib.count_inside, [3] * 6)
with ThreadPool(3) as pool:
    pool.map(work, range(6))
async def main():
    await asyncio.gather(*(asyncio.get_running_loop().run_in_executor(None, work) for _ in range(4)))
asyncio.run(main())
stop = True
for thread in threads:
    thread.join()
print(len(seen) >= 31, max(seen))
"""


@pytest.mark.parametrize("python", [None, "3.8", "3.15"])
def test_threads_that_take_turns_never_meet_and_never_deadlock(case, python):
    given = case(WAITING_FOR_EACH_OTHER)
    if python:
        given = replace(given, environment=replace(given.environment, python=need_python(python)))
    outcome = run(hooked("turns")(given))
    assert (outcome.verdict, outcome.stdout, outcome.stderr) == ("ok", "True 1\n", "")


def test_they_take_turns_on_the_guard_too_which_has_a_trace_function_of_its_own(case):
    outcome = Runner(hooked("turns")(case(WAITING_FOR_EACH_OTHER)), Guard()).fresh()
    assert (outcome.verdict, outcome.stdout) == ("ok", "True 1\n")


def test_a_race_with_the_main_thread_names_the_function_that_both_were_in(diagnose):
    diagnosis = diagnose(f"""
        import threading
        def work():
            {PATIENCE}
            lib.use_shared_context(patience)
        threading.Thread(target=work).start()
        work()
    """)
    assert "Two threads were inside `use_shared_context`" in explained(diagnosis, "race")
    assert [thread.state for thread in diagnosis.outcome.threads] == ["crashed", "also in the library"]


def test_a_bug_that_only_needs_a_thread_is_no_race(diagnose):
    diagnosis = diagnose("""
        import threading
        threading.Thread(target=lib.only_on_first_thread).start()
    """)
    assert "fails when threads take turns too" in unexplained(diagnosis, "race")
    assert not diagnosis.outcome.threads


def test_a_bug_that_any_tracing_hides_is_no_race(diagnose):
    diagnosis = diagnose("""
        import threading
        threading.Thread(target=int).start()
        assert sys.gettrace()
    """)
    assert "shows nothing" in unexplained(diagnosis, "race")


def test_a_race_in_a_librarys_own_threads(diagnose, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    diagnosis = diagnose("""
        if os.path.exists(__file__ + ".ran"):  # A real race does not always end in the same way either.
            os.environ["ABORTS"] = "1"
        open(__file__ + ".ran", "w").close()
        lib.race_in_pool(100_000)
    """)
    assert "the library's own threads" in explained(diagnosis, "race")


def test_work_that_is_split_wrongly_is_no_race(diagnose, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert "needs threads, yet no race" in unexplained(diagnose("assert lib.split_wrongly() == 4"), "race")


def test_a_hang_blames_the_child_that_is_waited_for(case):
    outcome = run(
        case("""
        import multiprocessing, threading
        def spin():
            while True:
                pass
        def export():
            lib.use_pool()
        lib.use_pool()
        child = multiprocessing.get_context("fork").Process(target=export)
        child.start()
        threading.Thread(target=spin).start()
        child.join()
    """)
    )
    assert (outcome.verdict, outcome.cause, outcome.line) == ("hang", "blocked", 7)
    assert "use_pool" in functions(outcome.frames)
    assert [bool(thread.child_process) for thread in outcome.threads] == [True, False, False, False]
    assert outcome.message.startswith("Deadlocked")


def test_waiting_for_a_timer_or_beside_an_idle_child_is_no_deadlock(case):
    outcome = run(
        case("""
        import multiprocessing, threading
        child = multiprocessing.get_context("fork").Process(target=threading.Event().wait)
        child.start()
        ready = threading.Event()
        threading.Timer(2.5, ready.set).start()
        ready.wait()
        child.kill()
    """)
    )
    assert outcome.verdict == "ok"


def test_a_bare_fork_while_a_thread_holds_a_lock(diagnose):
    diagnosis = diagnose("""
        import threading
        def prefetch():
            lib.hold_table(patience)
        patience = 100_000 if os.fork.__name__ == "fork" else 400  # A paused fork waits for the thread.
        threading.Thread(target=prefetch).start()
        while not lib.has_been_locked():
            pass
        child = os.fork()
        if not child:
            lib.read_table()
            os._exit(0)
        os.waitpid(child, 0)
    """)
    text = explained(diagnosis, "fork")
    assert "thread `prefetch`" in text and "waits in `read_table` at line 11" in text
    assert diagnosis.case.timeout < 120


@pytest.mark.wide
def test_a_pool_that_a_fork_loses_in_a_script_without_a_main_guard(diagnose):
    diagnosis = diagnose("""
        import multiprocessing
        factor = 2
        def task(number):
            lib.use_pool()
            return number * factor
        lib.use_pool()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(task, [3]) == [6]
    """)
    assert "`spawn`" in explained(diagnosis, "fork")
    assert diagnosis.outcome.line == 5


@pytest.mark.parametrize(("task", "verdict"), [("results.put(lib.pool)", "unchecked"), ("results.put(size)", "ok")])
def test_a_spawned_child_gets_the_scripts_queue_and_its_failure_is_no_pass(case, task, verdict):
    given = case(f"""
        import multiprocessing
        def task(results):
            {task}
        if __name__ == "__main__":
            context = multiprocessing.get_context("fork")
            size, results = os.getpid(), context.Queue()
            child = context.Process(target=task, args=(results,))
            child.start()
            child.join()
            assert child.exitcode or results.get() == size
    """)
    assert run(hooked("spawning")(given)).verdict == verdict


def test_a_crash_that_happens_to_be_in_a_child_is_no_fork_bug(diagnose):
    diagnosis = diagnose("""
        import multiprocessing
        def task():
            lib.die_if_poisoned()
        lib.poison()
        child = multiprocessing.get_context("fork").Process(target=task)
        child.start()
        child.join()
        lib.cure()
    """)
    assert "needs the parent's state and no fork" in unexplained(diagnosis, "fork")


def test_shutdown_names_the_object_that_outlives_the_library(diagnose):
    diagnosis = diagnose("""
        import atexit
        class Handle:
            def __del__(self, close=lib.close_handle):
                close()
        atexit.register(lib.unload)
        handle, settings = Handle(), {}
    """)
    assert diagnosis.outcome.phase == "exit"
    assert "`handle` (Handle) is destroyed too late" in explained(diagnosis, "shutdown")


def test_shutdown_names_a_daemon_thread(diagnose):
    diagnosis = diagnose("""
        import threading
        threading.Thread(target=lib.wait_for_exit, name="poller", daemon=True).start()
        while not lib.is_working():
            pass
    """)
    assert "Thread `poller` is still running" in explained(diagnosis, "shutdown")


def test_a_hang_at_exit_names_the_thread_that_never_ends(diagnose):
    diagnosis = diagnose("""
        import queue, threading
        def serve():
            queue.Queue().get()
        threading.Thread(target=serve).start()
    """)
    assert "waits for thread `serve`" in explained(diagnosis, "shutdown")


def test_a_destructor_that_del_trips_too_is_no_shutdown_bug(diagnose):
    diagnosis = diagnose("""
        class Handle:
            def __del__(self, close=lib.die_if_poisoned):
                close()
        handle = Handle()
        lib.poison()
    """)
    assert "needs no shutdown" in unexplained(diagnosis, "shutdown")


def test_an_exit_handler_that_would_crash_anywhere_is_no_shutdown_bug(diagnose):
    diagnosis = diagnose("import atexit\natexit.register(lambda: ctypes.string_at(8))")
    assert "needs no shutdown" in unexplained(diagnosis, "shutdown")


def test_a_crash_in_any_garbage_collection_is_no_shutdown_bug(diagnose):
    diagnosis = diagnose("""
        class Node:
            def __del__(self, read=ctypes.string_at): read(8)
        def work():
            node = Node(); node.next = node
        import gc; gc.disable(); work()
    """)
    assert "a garbage collection before that fails too" in unexplained(diagnosis, "shutdown")


@pytest.mark.wide
def test_memory_misused_in_any_garbage_collection_is_no_shutdown_bug(diagnose):
    diagnosis = diagnose("""
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        block = ctypes.c_void_p(libc.malloc(16))
        class Node:
            def __del__(self, free=libc.free, block=block): free(block); free(block)
        def work():
            node = Node(); node.next = node
        import gc; gc.disable(); work()
    """)
    assert "only notices it" in unexplained(diagnosis, "shutdown")


def test_damage_that_shutdown_only_notices_is_no_shutdown_bug(diagnose):
    diagnosis = diagnose("""
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        block = libc.malloc(16)
        libc["__cxa_atexit"](libc.free, ctypes.c_void_p(block), None)
        ctypes.memset(block - 8, 255, 8)
    """)
    assert "only notices it" in unexplained(diagnosis, "shutdown")


@pytest.mark.parametrize(
    ("symbol", "line", "name"),
    [
        ("py_compress_mt", "return len(zstd.compress2(batch))", "`compress2` (`py_compress_mt`)"),
        ("__pyx_pw_4h5py_8_objects_9FastRLock_9__enter__", "with lock:", "`h5py._objects.FastRLock.__enter__`"),
        ("__pyx_pw_3foo_1f_x", "", "`foo.f_x`"),
        ("pybind11::cpp_function::dispatcher", "a.first(b.second())", "`libx.so`"),
    ],
)
def test_a_call_is_named_as_the_reader_knows_it(symbol, line, name):
    frames = [Frame("native", symbol, "libx.so"), Frame("python", "work", file="/case.py", line=1)]
    assert call_in_progress(frames, Script("/case.py", line)) == name
