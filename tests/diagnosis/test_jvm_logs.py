"""The logs of JVMs, of Android, and of the tools that start them."""

import io
import re

import pytest

import bindprobe
from bindprobe.identity.blame import culprit
from bindprobe.logs.reader import read_log
from bindprobe.logs.triage import triage_result
from bindprobe.report.summary import summary
from support import DATA

LOGS = {file.stem: file.read_text() for name in ("captured", "composed") for file in (DATA / "logs" / name).iterdir()}
HS_ERR, LOGCAT, TOMBSTONE = LOGS["jdk25-total.hs_err"], LOGS["logcat-jni"], LOGS["tombstone-file"]
BANNER = HS_ERR.partition("---------------")[0]
TOTAL = ("SIGSEGV", "null-dereference", "ledger_total", "org.demo.Ledger.total")


def outcomes(text):
    return [report.outcome for report in read_log(io.BytesIO(text.encode()))[0]]


def facts(text):
    def of(outcome):
        blamed = culprit(outcome.frames)
        java = next((frame.function for frame in outcome.frames if frame.kind == "java"), None)
        return outcome.log_format, outcome.signal, outcome.cause, blamed and (blamed.function or blamed.library), java

    return [of(outcome) for outcome in outcomes(text)]


def lines(text, first, last=None):
    """From the first line that has one of these to the next that has the other."""
    rest = text[text.rfind("\n", 0, text.index(first)) + 1 :]
    return rest[: rest.index("\n", rest.index(last))] + "\n" if last else rest


def groups(tmp_path, **logs):
    for name, text in logs.items():
        (tmp_path / name).write_text(text)
    found = {}
    for outcome in bindprobe.triage(tmp_path):
        found.setdefault(outcome.signature, []).append(outcome.source.rpartition("/")[2])
    return sorted(found.values())


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "jdk25-total.hs_err": ("hs_err", *TOTAL),
        "jdk8-jump.hs_err": ("hs_err", "SIGSEGV", "null-dereference", None, "org.demo.Ledger.jump"),
        "jdk25-core.gdb": ("gdb", None, None, "ledger_total", None),
        "jdk8-xcheck": ("last_words", None, "fatal-error", None, "org.demo.Ledger.open"),
        "surefire2-console": ("surefire", "SIGABRT", None, None, None),
        "surefire2-total.dumpstream": ("jvm_banner", "SIGSEGV", None, "ledger_total", None),
        "surefire3-xcheck.dumpstream": ("last_words", None, "fatal-error", None, "org.demo.Ledger.open"),
        "tombstone-file": ("tombstone", "SIGSEGV", "null-dereference", "ledger_total", "org.demo.Ledger.run"),
        "logcat-jni": ("tombstone", "SIGABRT", "fatal-error", "use_deleted", "org.demo.Ledger.open"),
        "openj9-console": ("openj9", "SIGSEGV", "null-dereference", "ledger_total", None),
        "openj9-javacore": ("openj9", *TOTAL),
        "jna-wrapped": ("jna_protected", "SIGSEGV", None, None, "com.sun.jna.Native.invokeInt"),
    }.items(),
)
def test_each_format(name, expected):
    assert facts(LOGS[name]) == [expected]


def test_one_bug_is_one_group_whoever_reports_it(tmp_path):
    names = ("jdk25-total.hs_err", "jdk25-core.gdb", "surefire2-total.dumpstream", "tombstone-file", "openj9-console")
    same = {name: LOGS[name] for name in (*names, "openj9-javacore")}
    found = groups(tmp_path, banner=BANNER, other=LOGS["jdk8-jump.hs_err"], **same)
    assert found == [sorted(["banner", *same]), ["other"]]


def test_the_same_words_from_two_methods_are_two_bugs(tmp_path):
    opened, jna = LOGS["jdk8-xcheck"], LOGS["jna-wrapped"]
    closed = opened.replace("Ledger.open", "Ledger.close")
    assert [each[-1] for each in facts(opened + closed)] == ["org.demo.Ledger.open", "org.demo.Ledger.close"]
    assert groups(
        tmp_path,
        opened=opened,
        forked=LOGS["surefire3-xcheck.dumpstream"],
        closed=closed,
        total=jna,
        total8=jna.replace("jdk.proxy1/jdk.proxy1.$Proxy0", "com.sun.proxy.$Proxy7"),
        rows=jna.replace("ledger_total", "ledger_rows"),
    ) == [["closed"], ["forked", "opened"], ["rows"], ["total", "total8"]]


def test_a_jvms_words_on_jni_are_no_evidence_without_frames(tmp_path):
    check, own = (
        "FATAL ERROR in native method: Using JNIEnv in non-Java thread",
        "FATAL ERROR in native method: no rows",
    )
    android = lines(LOGCAT, "JNI DETECTED", "JNI DETECTED")
    found = groups(tmp_path, a=check, b=check, c=android, d=LOGCAT, e=own, f=own)
    assert found == [["a"], ["b"], ["c"], ["d"], ["e", "f"]]


NATIVE = "Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)\n"
JAVA = "Java frames: (J=compiled Java code, j=interpreted, Vv=VM code)\n"
SIGINFO = lines(HS_ERR, "siginfo", "siginfo")
STACKS = lines(HS_ERR, "Stack: [").partition("siginfo")[0]
EXCERPTS = {
    "siginfo, then stacks": (SIGINFO + STACKS, TOTAL),
    "stacks, then siginfo": (STACKS + SIGINFO, TOTAL),
    "siginfo alone": (SIGINFO, (*TOTAL[:2], None, None)),
    "Java frames alone": (lines(STACKS, "Java frames"), (None, None, None, TOTAL[3])),
    "no heading": (lines(STACKS, "C  [libledger"), (None, None, *TOTAL[2:])),
    "words after the banner": (BANNER + "It happens on every second run.\n" * 30 + STACKS + SIGINFO, TOTAL),
    "a title before it": ("C  [libledger.so+0x1145]  ledger_total+0xc\nSee below.\n" + HS_ERR, TOTAL),
    "a gap": (HS_ERR.replace("j  org.demo.Ledger.run", "...\nj  org.demo.Ledger.run"), TOTAL),
    "a skipped native method": (re.sub(r"j  org.demo.Ledger.total.*\n", "", HS_ERR, count=1), TOTAL),
    "a second fault": (
        HS_ERR.replace(JAVA, "[error occurred during error reporting (printing native stack), id 0xb, "
                       f"SIGSEGV (0xb) at pc=0x00007f0000001234]\n{JAVA}"), TOTAL),
    "a second try": (
        HS_ERR.replace(NATIVE, f"{NATIVE}Retrying call stack printing without source information...\n{NATIVE}"),
        TOTAL),
    "Windows": (
        f"siginfo: ExceptionCode=0xc0000005, reading address 0x00000018\n{NATIVE}"
        "C  [ledger.dll+0x1145]  _Java_org_demo_Ledger_total@16+0x5",
        (*TOTAL[:2], "Java_org_demo_Ledger_total", None)),
    "Windows, overflowed": (
        "siginfo: EXCEPTION_STACK_OVERFLOW (0xc00000fd), ExceptionInformation=0x1",
        ("SIGSEGV", "stack-overflow", None, None)),
    "the collector's thread": (
        f"{NATIVE}V  [libjvm.so+0x5d6496]\nJavaThread 0x00007f01 (nid = 77) was being processed\n"
        f"{JAVA}j  org.demo.Watcher.idle()V+0",
        (None, None, None, None)),
}  # fmt: skip


@pytest.mark.parametrize("name", EXCERPTS)
def test_any_part_of_an_hs_err_file(name):
    text, expected = EXCERPTS[name]
    assert facts(text) == [("hs_err", *expected)]


def test_a_banner_does_not_take_another_crashs_stack():
    other = STACKS.replace("0x1145", "0x1400").replace("ledger_total", "ledger_rows")
    assert [each[3] for each in facts(f"{BANNER}\nAnd another day:\n{other}")] == ["ledger_total", "ledger_rows"]
    assert [each[3] for each in facts(SIGINFO + STACKS + SIGINFO + other)] == ["ledger_total", "ledger_rows"]


def test_other_threads_write_into_a_banner():
    text = BANNER.replace("# C  [", "# [thread 4121 also had an error]\nC  [")
    assert facts(text) == [("jvm_banner", "SIGSEGV", None, "ledger_total", None)]


ABORT = """Program terminated with signal SIGABRT, Aborted.
#0  0x00007f10ab64527e in raise () from /lib64/libc.so.6
#1  0x00007f10ab6288ff in abort () from /lib64/libc.so.6
"""
REPORTING = """#2  0x00007f10aaf17ecf in VMError::report_and_die (thread=thread@entry=0x7f10a402b800, sig=sig@entry=7,
    pc=pc@entry=0x7f10aa001145 <ledger::Book<int>::total(long)+12> "H\\213\\006", siginfo=0x7f108c8bd470)
    at ./src/hotspot/share/utilities/vmError.cpp:1200
"""
BENEATH = "#3  <signal handler called>\n#4  0x00007f10aa001145 in ledger_total () from /srv/ledger/libledger.so\n"
FAILED_CHECK = """#2  0x00007f10aaf17ecf in VMError::report_and_die() () from /opt/jdk/lib/server/libjvm.so
#3  0x00007f10aa917ecf in report_fatal(char const*, int, char const*) () from /opt/jdk/lib/server/libjvm.so
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ABORT + REPORTING + BENEATH, ("SIGBUS", "bus-error", "ledger_total")),
        (REPORTING + BENEATH, ("SIGBUS", "bus-error", "ledger_total")),
        (ABORT + REPORTING, ("SIGBUS", "bus-error", "ledger::Book<int>::total")),
        (ABORT + re.sub(r' <ledger.*"', "", REPORTING), ("SIGBUS", "bus-error", None)),
        (ABORT + FAILED_CHECK, ("SIGABRT", None, None)),
    ],
    ids=["whole", "without its top", "stops at the handler", "no symbol", "no fault"],
)
def test_a_jvms_core_gives_the_fault_and_not_the_abort(text, expected):
    assert facts(text) == [("gdb", *expected, None)]


def test_a_banner_and_the_core_of_its_process_are_one_crash():
    banner = re.sub(r"pc=0x\w+", "pc=0x00007f10aa001145", BANNER)
    assert facts(f"{banner}\nThe core has this:\n{ABORT}{REPORTING.replace('=7,', '=11,')}{BENEATH}") == [
        ("jvm_banner", "SIGSEGV", None, "ledger_total", None)
    ]


def test_systemds_record_of_a_jvm_joins_its_hs_err_file(tmp_path):
    record = """Process 4121 (java) of user 990 terminated abnormally with signal 6/ABRT, processing...
        Stack trace of thread 4122:
        #0  0x00007f10ab6288ff abort (libc.so.6 + 0x288ff)
        #1  0x00007f10aad07e11 JVM_handle_linux_signal (libjvm.so + 0xd07e11)
        #2  0x00007f10ab642520 n/a (libc.so.6 + 0x42520)
        #3  0x00007f10aa001145 ledger_total (libledger.so + 0x1145)"""
    assert facts(record) == [("systemd_coredump", None, None, "ledger_total", None)]
    assert groups(tmp_path, record=record, file=HS_ERR) == [["file", "record"]]


def test_a_build_tools_summary_counts_with_the_crash_that_it_sums_up():
    console = LOGS["surefire2-console"]
    gradle = "> Process 'Gradle Test Executor {}' finished with non-zero exit value {}\n".format
    assert outcomes(console)[0].message.endswith("while running org.demo.LedgerTest")
    assert facts(BANNER + console) == facts(BANNER + gradle(1, 134) * 2) == facts(BANNER)
    assert facts(LOGS["jdk8-xcheck"] + console)[0][0] == "last_words"
    assert facts(lines(console, "Process Exit Code")) == facts(console)
    assert len(facts(console + console.replace("surefirebooter", "surefirebooter1"))) == 2
    assert facts(gradle(1, 134) + gradle(2, -1073740940) + gradle(3, 1)) == [
        ("gradle", "SIGABRT", None, None, None),
        ("gradle", "SIGABRT", "heap-corruption", None, None),
    ]


def test_a_dumpstream_may_hold_two_crashes():
    first = LOGS["surefire2-total.dumpstream"]
    second = first.replace("ledger_total", "ledger_rows").replace("pid=", "pid=1")
    assert [each[3] for each in facts(first + second)] == ["ledger_total", "ledger_rows"]
    assert [each[0] for each in facts(LOGS["surefire3-xcheck.dumpstream"] + first)] == ["last_words", "jvm_banner"]


def test_a_fork_that_ended_for_no_stated_reason_is_unchecked(tmp_path):
    (tmp_path / "mvn.log").write_text(LOGS["surefire2-console"].replace("Code: 134", "Code: 1").replace("Aborted", ""))
    (outcome,) = bindprobe.triage(tmp_path)
    assert (outcome.verdict, "saying goodbye" in outcome.message) == ("unchecked", True)


def one_crash_in_files(folder, *names):
    console = LOGS["surefire2-console"]
    command = re.search(r"-jar (.*)", console)[1]
    files = {
        "mvn.log": console,
        f"{command.split()[2]}.dumpstream": LOGS["surefire2-total.dumpstream"],
        "banner.log": BANNER,
        "hs_err.log": re.sub(r"(?m)^Command Line: .*", f"Command Line: {command}", HS_ERR),
        "other.log": console.replace("surefirebooter5", "surefirebooter6").replace("jvmRun1", "jvmRun2"),
    }
    for name, text in files.items():
        if name.endswith(names):
            (folder / name).write_text(text)
    return triage_result([folder])


@pytest.mark.parametrize("others", [(".dumpstream",), ("hs_err.log",), ("banner.log", "hs_err.log")])
def test_the_files_of_one_crash_count_once(tmp_path, others):
    result = one_crash_in_files(tmp_path, "mvn.log", *others)
    assert [each.signature.split(":")[1] for each in result.outcomes] == ["ledger_total"] * (1 + len(others))
    assert summary(result) == "1 crash was found"


def test_the_log_of_another_fork_stays_apart(tmp_path):
    result = one_crash_in_files(tmp_path, "other.log", "hs_err.log")
    assert summary(result) == "2 crashes fall into 2 groups"
    assert "whatever its fault was" in result.outcomes[1].notes[0]


def test_the_shells_line_may_overtake_a_dumpstreams():
    whole = LOGS["surefire2-total.dumpstream"]
    late = lines(whole, "Stream '# Java VM")
    assert facts(whole.replace(late, f"Aborted (core dumped)\n{late}")) == facts(whole)


OPEN = ("fatal-error", "use_deleted", "org.demo.Ledger.open")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (lines(LOGCAT, "JNI DETECTED", "from void"), ("android_jni", None, "fatal-error", None, OPEN[2])),
        (lines(LOGCAT, "JNI ERROR", "Ledger.run"), ("android_jni", None, *OPEN)),
        (lines(LOGCAT, "Fatal signal"), ("tombstone", "SIGABRT", *OPEN)),
        (lines(LOGCAT, "Abort message"), ("tombstone", None, *OPEN)),
        (lines(TOMBSTONE, "backtrace:", "#05"), ("tombstone", None, None, "ledger_total", "org.demo.Ledger.run")),
        (lines(TOMBSTONE, "signal 11", "#00").replace("+", " "), ("tombstone", *TOTAL[:3], None)),
        (lines(TOMBSTONE, "Fatal signal"), ("tombstone", "SIGSEGV", "null-dereference", None, None)),
    ],
    ids=["the error", "the threads", "the tombstone", "its end", "the backtrace", "no plus signs", "one line"],
)
def test_any_part_of_an_android_crash(text, expected):
    assert facts(text) == [expected]


@pytest.mark.parametrize(
    "prefix",
    [
        "03-04 11:22:10.512  5301  5301 F DEBUG   : ",
        "F/DEBUG   ( 5301): ",
        "11:22:10.512  5301-5301  DEBUG  pid-5301  A  ",
    ],
)
def test_logcats_prefixes_and_two_crashes_in_one_log(prefix):
    first = lines(TOMBSTONE, "***", "#05")
    second = first.replace("5188", "5190").replace("ledger_total", "ledger_rows")
    assert [each[3] for each in facts(re.sub("(?m)^", prefix, first + second))] == ["ledger_total", "ledger_rows"]


@pytest.mark.parametrize(
    ("words", "cause", "exception"),
    [
        (
            "terminating due to uncaught exception of type std::out_of_range: vector",
            "uncaught-exception",
            "std::out_of_range",
        ),
        ("Scudo ERROR: invalid chunk state when deallocating address 0x2000007b1c0f6a10", "double-free", None),
        ('ledger.c:9: int ledger_total(): assertion "rows > 0" failed', "assertion", None),
    ],
)
def test_an_abort_message_gives_the_cause(words, cause, exception):
    (outcome,) = outcomes(f"signal 6 (SIGABRT), code -1 (SI_QUEUE), fault addr --------\nAbort message: '{words}'\n")
    assert (outcome.cause, outcome.exception) == (cause, exception)


def test_openj9s_console_and_javacore_are_one_crash():
    console = LOGS["openj9-console"]
    assert facts(console + LOGS["openj9-javacore"]) == [("openj9", *TOTAL)]
    assert facts(console.partition("Target=")[0]) == facts(console)
    other = console.replace("ledger_total", "ledger_rows").replace("4121", "4200").replace("7F3C6C", "7F116C")
    assert [each[3] for each in facts(console + other)] == ["ledger_total", "ledger_rows"]


def test_openj9s_check_of_jni():
    error = (
        "JVMJNCK028E JNI error in GetObjectClass: bad object\nJVMJNCK077E Error detected in org/demo/Ledger.open()V\n"
    )
    assert facts(f"{error}JVMJNCK024E JNI error detected. Aborting.") == [
        ("openj9", None, "fatal-error", None, OPEN[2])
    ]
    assert facts(f"{error}JVMJNCK026E JNI error detected. Continuing...") == []


@pytest.mark.parametrize(
    "text",
    [
        LOGS["surefire2-console"].replace("Code: 134", "Code: 1").replace("Aborted", ""),
        "Corrupted channel by directly writing to native stream in forked JVM 1. Stream '[0.1s][info][gc] Using G1'.",
        LOGS["jdk8-xcheck"].replace("FATAL ERROR", "WARNING"),
        re.sub(r"1XHEXCP.*\n", "", LOGS["openj9-javacore"]).replace('"gpf"', '"user"'),
        '"main" tid=1 Native\n' + lines(TOMBSTONE, "#00", "#05"),
        lines(LOGCAT, '"Signal Catcher"', "Watcher.idle"),
        "It ends in java.lang.Error: Invalid memory access on one machine.",
    ],
    ids=["System.exit", "stray output", "a warning", "a javacore on request", "a hang", "a thread dump", "a sentence"],
)
def test_what_is_no_crash(text):
    assert facts(text) == []
