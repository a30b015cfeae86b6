"""Reading logs: every format, however it was pasted."""

import html
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bindprobe.files import decoded
from bindprobe.identity.blame import culprit
from bindprobe.identity.fingerprint import fingerprint
from bindprobe.identity.grouping import group_signatures
from bindprobe.logs import reader
from support import DATA

LABELLED = DATA / "logs/labelled"
LABELS = json.loads((LABELLED / "labels.json").read_text())
FILES = [*(LABELLED / name for name in LABELS), *sorted((DATA / "logs/captured").iterdir())]
FILES += sorted((DATA / "logs/composed").iterdir())
TEXTS = {file.name: decoded(file.read_bytes())[0] for file in FILES}


def read(text):
    return reader.read_log(io.BytesIO(text if isinstance(text, bytes) else text.encode()))[0]


def essence(text):
    def facts(outcome):
        blamed = culprit(outcome.frames)
        managed = next((frame.function for frame in outcome.frames if frame.kind != "native"), None)
        return outcome.signal, outcome.cause, outcome.exception, blamed and (blamed.function or blamed.library), managed

    return [facts(report.outcome) for report in read(text)]


def each_line(form):
    return lambda text: "".join(form.format(n=number, line=line) + "\n" for number, line in enumerate(text.split("\n")))


PASTES = {
    "fenced": lambda text: f"It dies (SIGBUS, I think):\n\n```text\n{text}\n```\nAny idea?\n",
    "quoted twice": each_line("> > {line}"),
    "added in a diff": each_line("+{line}"),
    "removed in a diff": each_line("-{line}"),
    "indented": each_line("    {line}"),
    "github": each_line("2026-03-04T11:22:10.{n:07}Z {line}"),
    "gh run view": each_line("test (3.11)\tRun pytest\t2026-03-04T11:22:10.{n:07}Z {line}"),
    "jenkins": each_line("[2026-03-04T11:22:10.{n:03}Z] {line}"),
    "sbt": each_line("\x1b[0m[\x1b[31merror\x1b[0m] {line}\x1b[0m"),
    "lost escapes": each_line("[31m{line}[0m"),
    "compose": each_line("worker_1  | {line}"),
    "mpi": each_line("[1,0]<stderr>:{line}"),
    "syslog": each_line("Mar  4 11:22:10 box app[{n}]: {line}"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "collapsed": lambda text: re.sub(r"(?m)^ ", "", re.sub(r"[ \t]+", " ", text)),
    "no-break spaces": lambda text: text.replace("  ", "\xa0 "),
    "double spaced": lambda text: re.sub(r"(?<!:)\n", "\n\n", text),
    "html": lambda text: f"<pre>\n{html.escape(text)}</pre>",
    "printed twice": lambda text: f"{text}\n\n--- Captured stderr ---\n{text}",
    "in a long log": lambda text: f"{'compiling unit 123 of many' * 4}\n" * 9985 + text,
}


@pytest.mark.slow
@pytest.mark.parametrize("paste", PASTES)
def test_pasting_changes_nothing(paste):
    assert {name: essence(PASTES[paste](text)) for name, text in TEXTS.items()} == {
        name: essence(text) for name, text in TEXTS.items()
    }


def test_an_unknown_loggers_prefix_is_learnt():
    names = [name for name in TEXTS if name[:3] in ("a01", "a10", "a24", "a29", "a32", "a37", "a45", "a48")]
    prefixed = each_line("INFO pool-{n} Runner: {line}")
    assert [essence(prefixed(TEXTS[name])) for name in names] == [essence(TEXTS[name]) for name in names]


@pytest.mark.slow
def test_any_two_logs_in_one_file_stay_two():
    names = [
        name for name in LABELS if name != "a44.log"
    ]  # One line, which could be the shell's word on the log before.
    alone = {name: essence(TEXTS[name]) for name in names}
    pairs = [(first, second) for first in names[::2] for second in names if first != second]
    assert [
        pair
        for pair in pairs
        if essence("\n\nAnd later:\n\n".join(map(TEXTS.get, pair))) != alone[pair[0]] + alone[pair[1]]
    ] == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("py314-write_null", ("SIGSEGV", None, None, "write_null", "work")),
        ("py314-crash_in_thread", ("SIGSEGV", None, None, "write_null", None)),
        ("py314-throw_range", ("SIGABRT", "uncaught-exception", "std::out_of_range", "throw_range", "work")),
        ("lldb-write_null", ("SIGSEGV", "null-dereference", None, "write_null", None)),
        ("lldb-all", ("SIGSEGV", "null-dereference", None, "write_null", None)),
        ("lldb-free_twice", ("SIGABRT", "double-free", None, "free_twice", None)),
        ("gdb-threads", ("SIGSEGV", None, None, "write_null", None)),
        ("gdb-full", ("SIGSEGV", None, None, "copy_from_null", None)),
        ("gdb-core", ("SIGSEGV", None, None, "write_null", None)),
        ("gdb-ping", ("SIGSEGV", "stack-overflow", None, "pong", None)),
        ("gdb-breakpoint", None),
        ("asan-uaf", (None, "use-after-free", None, "peek", None)),
        ("valgrind-uaf", (None, "use-after-free", None, "peek", None)),
        ("valgrind-over", (None, "buffer-overflow", None, "poke", None)),
    ],
)
def test_the_output_of_real_tools(name, expected):
    assert essence(TEXTS[f"{name}.log"]) == [expected] * bool(expected)


# Composed after shapes that public issue threads show.
SHAPES = {
    r"""\# A fatal error has been detected by the Java Runtime Environment:
        \#  SIGBUS (0x7) at pc=0x00007f26c07b1dcc, pid=121, tid=139804314543872
        \# Problematic frame:
        \# C  [libstorejni4560549102675383784..so+0x162dcc]  _ZN5store2DB3GetEPKc+0xdc
        Aborted (core dumped)""": ("SIGBUS", "bus-error", None, "store::DB::Get", None),
    """Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)
        C  [libstore.so+0x1921f4]  store::put(JNIEnv_*, int)+0x4
        J 7652  org.store.DB.put0(JJ)V (0 bytes) @ 0x00007f42adb20c2a [0x00007f42adb20b80+0xaa]""": (
        None, None, None, "store::put", "org.store.DB.put0"),
    """*** Error in `python3': double free or corruption (out): 0x00007f6f2c036910 ***

        ======= Backtrace: =========
        /lib/libc.so.6(+0x777e5)[0x7f6f4bf2c7e5]
        /lib/libc.so.6(cfree+0x4c)[0x7f6f4bf3953c]
        /opt/libqueue-39117701.so.5(queue_close+0x18)[0x7f6f40a06a0c]
        python3[0x52d7ff]
        ======= Memory map: ========""": (None, "double-free", None, "queue_close", None),
    """ml.boost.BoostError: [09:39:34] /src/boost4j.cpp:78: Check failed: rows > 0 (0 vs. 0):
        Stack trace:
          [bt] (0) /tmp/libboost4j169322301632920248.so(dmlc::LogMessageFatal::~LogMessageFatal()+0x57) [0x7f6600a5e947]
          [bt] (1) /tmp/libboost4j169322301632920248.so(boost4j::Matrix::Load(int)+0x2d55) [0x7f6600a5b595]
          [bt] (2) [0x7de52580f710]

          at ml.boost.JNI.checkCall(JNI.java:49)""": (None, "assertion", None, "boost4j::Matrix::Load", "ml.boost.JNI.checkCall"),
    """[11:12:47] src/tree.h:272: Check failed: node.is_leaf()
        terminate called after throwing an instance of 'dmlc::Error'
        what(): [11:12:47] src/tree.h:272: Check failed: node.is_leaf()""": (None, "assertion", "dmlc::Error", None, None),
    """Segmentation fault: 11

        Stack trace:
          [bt] (0) 1   libnet2.so                0x0000000117e062b0 net::Storage::Get() + 4880
          [bt] (1) 2   libsystem_platform.dylib  0x00007fff7f0f3b5d _sigtramp + 29
          [bt] (2) 3   ???                       0x0000000000000000 0x0 + 0
          [bt] (3) 4   libBLAS.dylib             0x00007fff4fac5d44 sgemm + 806""": ("SIGSEGV", None, None, "sgemm", None),
    """Segmentation fault: 11
        Stack trace:
          [bt] (0) /opt/libnet2.so(+0x2f8baa0) [0x7fc99e0e4aa0]""": ("SIGSEGV", None, None, None, None),
    """[node7:4021] *** Process received signal ***
        [node7:4021] Signal: Segmentation fault (11)
        [node7:4021] Failing at address: (nil)
        [node7:4021] [ 0] /lib/libc.so.6(+0x42520)[0x7f1000042520]
        [node7:4021] [ 1] /opt/libmesh.so(mesh_refine+0x31)[0x7f1000142531]""": (
        "SIGSEGV", "null-dereference", None, "mesh_refine", None),
    """*** SIGSEGV (@0x8) received by PID 77 (TID 0x7f10) from PID 8; stack trace: ***
            @     0x7f1000042520 (unknown)
            @     0x7f1000142531 graph::Node::name()""": ("SIGSEGV", "null-dereference", None, "graph::Node::name", None),
    """thread '<unnamed>' panicked at 'called `Option::unwrap()` on a `None` value', src\\lib.rs:17:37
        note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
        thread '<unnamed>' panicked at library/core/src/panicking.rs:221:5:
        panic in a function that cannot unwind
        [1]    11767 IOT instruction (core dumped)  python app.py""": ("SIGABRT", "panic", None, None, None),
    """Exception Type:        EXC_CRASH (SIGABRT)
        Application Specific Information:
        abort() called
        terminating with uncaught exception of type std::length_error: vector

        Thread 0:: Dispatch queue: com.apple.main-thread
        0   libidle.dylib            0x00007fffea2b5d42 idle + 10

        Thread 12 Crashed:
        0   libsystem_kernel.dylib   0x00007fffea2b5d42 __pthread_kill + 10
        1   _grid.cpython-39-darwin.so  0x0000000104a8760 grid::grow(long) + 388 (grid.cpp:9)""": (
        "SIGABRT", "uncaught-exception", "std::length_error", "grid::grow", None),
    """python: tree.c:41: tree_walk: Assertion `depth >= 0' failed.
        Aborted""": ("SIGABRT", "assertion", None, None, None),
    """Fatal Python error: none_dealloc: deallocating None
        Python runtime state: initialized

        Current thread 0x00007f4eb29bbb80 (most recent call first):
          File "/app/fonts.py", line 3 in flags""": (None, "fatal-error", None, None, "flags"),
    """worker 'gw1' crashed while running 'tests/test_io.py::TestIO::test_read[big]'""": (None, None, None, None, "test_read"),
    "Process finished with exit code -1073741819 (0xC0000005)": ("SIGSEGV", None, None, None, None),
    "[9.1] python[411]: segfault at 10 ip 00007f1000142531 sp 00007ffd error 4 in libmesh.so[7f1000140000+9000]": (
        "SIGSEGV", "null-dereference", None, "libmesh.so", None),
    "Epoch 3: 41%|####Segmentation fault (core dumped)": ("SIGSEGV", None, None, None, None),
    json.dumps({"log": TEXTS["a10.log"], "stream": "stderr"}): ("SIGSEGV", None, None, None, "decode"),
    TEXTS["a46.ips"].partition('"symbol":"pk_decode_row"')[0]: ("SIGSEGV", "null-dereference", None, "pk_palette_lookup", None),
}  # fmt: skip


@pytest.mark.parametrize("text", SHAPES, ids=lambda text: text[:40])
def test_other_shapes(text):
    assert essence(text) == [SHAPES[text]]


@pytest.mark.parametrize(
    "text",
    [
        "We keep getting Fatal Python error: Segmentation fault on the big inputs.",
        "Yesterday it just said `Segmentation fault (core dumped)`",
        "I then got the message free(): double free detected in tcache 2",
        "## Segmentation fault\n\nFixed in 2.1, see #12 (thanks).",
        "Health Check failed: no answer from the database\nAborted!",
        "RuntimeError: Check failed: try again",
        "Direct leak of 7 byte(s) in 1 object(s) allocated from:\n #0 0x4af01b in malloc a.cc:52:3\n #1 0x4da26a in make b.c:4:7",
        'Timeout (0:00:10)!\nThread 0x00007f01 (most recent call first):\n  File "a.py", line 1 in f\n  File "a.py", line 2 in g',
        'Windows fatal exception: code 0x8001010d\n\nCurrent thread 0x01 (most recent call first):\n  File "a.py", line 1 in f',
        "Program received signal SIGINT, Interrupt.\n#0  0x00007f0586fac202 in spin () from /opt/libspin.so",
        "==7== ERROR SUMMARY: 0 errors from 0 contexts\nProcess completed with exit code 1.",
        "#1 0.532 Collecting numpy (from -r requirements.txt) at line:3\n#2 DONE 0.1s",
    ],
)
def test_what_is_no_crash(text):
    assert essence(text) == []


@pytest.mark.parametrize(
    ("printed", "file"),
    [
        (r"/home/jos\xe9/\u6570\U0001f600.py", "/home/josé/数😀.py"),
        (r"/tmp/\x41\udce9.py", r"/tmp/\x41\udce9.py"),
        (r"C:\xfeatures\\u6570.py", r"C:\xfeatures\数.py"),
    ],
)
def test_the_escapes_in_pythons_dump_are_undone(printed, file):
    heading = "Fatal Python error: Segmentation fault\n\nCurrent thread 0x01 (most recent call first):"
    (report,) = read(f'{heading}\n  File "{printed}", line 3 in d\\xe9code')
    assert [(frame.file, frame.function) for frame in report.outcome.frames] == [(file, "décode")]


def test_each_crashed_worker_counts_once():
    dumps = [
        TEXTS["a19.log"].replace("gw0", f"gw{n}").replace("7fe6af", f"7fe6a{n}").replace("huge", f"huge{n}")
        for n in range(3)
    ]
    head, tail = zip(*(dump.split("= test session starts =") for dump in dumps), strict=True)
    assert [report.outcome.log_format for report in read("\n".join(head + tail))] == ["xdist"] * 3


def test_reading_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_DEATHS", 3)
    deaths, line = reader.read_log(io.BytesIO(b"".join(b"a.sh: line 1: %d Aborted app\n" % n for n in range(9))))
    assert (len(deaths), line) == (3, 4)


LINES = sorted({line for text in TEXTS.values() for line in text.split("\n")[:45]})
damaged_lines = st.builds(
    lambda line, cut, junk, times: line[: cut % (len(line) + 1)] + junk * times + line[cut % (len(line) + 1) :],
    st.sampled_from(LINES),
    st.integers(0, 400),
    st.text(max_size=3) | st.sampled_from(["(", "<", "9", "0x", " ", "[", ":", '"', "a/", "#1 "]),
    st.sampled_from([0, 1, 30, 5000]),
)


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(
    st.sampled_from(sorted(TEXTS)),
    st.integers(0, 60),
    st.integers(0, 9),
    st.lists(damaged_lines, max_size=6),
    st.binary(max_size=9),
)
def test_no_damage_breaks_a_parser(name, place, dropped, inserted, ending):
    lines = TEXTS[name].split("\n")
    lines[place : place + dropped] = inserted
    reports = read("\n".join(lines).encode(errors="replace") + ending)
    assert len(group_signatures([fingerprint(report.outcome) for report in reports])) == len(reports)
    assert all(report.outcome.verdict.is_finding and report.first_line > 0 for report in reports)


def test_an_hs_err_files_two_stacks_become_one():
    (report,) = read(TEXTS["a03.log"])
    java = [frame.function.rpartition(".")[2] for frame in report.outcome.frames if frame.kind == "java"]
    assert java == ["resizeCanvas", "run", "main"]
