"""How a JVM's crash is shown."""

from bindprobe.diagnosis.hints import advise
from bindprobe.model.outcome import Frame, Outcome, Verdict
from bindprobe.report.excerpts import stack_lines
from support import cli


def test_the_banner_gives_way_to_the_programs_own_output(java, tmp_path):
    case = java('System.out.println("last words");\nFaults.peek(8);')
    done = cli("run", case, "--no-values", "--report", "report", cwd=tmp_path)
    for view in (done.stdout, (tmp_path / "report/index.html").read_text()):
        assert "last words\n" in view and "crash banner" in view
        assert "hs_err_pid" not in view


def test_a_test_runner_is_folded_around_the_users_frames():
    names = """com.sun.jna.Native.invokeInt shop.CartTest.lambda$add$0 org.junit.Assert.assertThrows shop.CartTest.add
        java.lang.reflect.Method.invoke org.junit.Runner.run java.util.ArrayList.forEach org.gradle.Worker.main"""
    shown = [line.split(maxsplit=1)[1] for line in stack_lines([Frame("java", name) for name in names.split()])]
    assert shown == [*names.split()[:4], "4 frames of the test runner"]


def test_a_build_tools_log_gets_advice_for_java():
    hints = advise(Outcome(Verdict.CRASH, signal="SIGABRT", log_format="surefire")).hints
    assert "--maven" in hints[-1].text
