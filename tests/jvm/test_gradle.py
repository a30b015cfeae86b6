"""A Gradle build, whose daemon and memory of passed tests would each hide a failure."""

import os
import subprocess

import pytest

import bindprobe
from bindprobe import Environment
from bindprobe.environments import maven
from support import need, write

FREED = """import com.sun.jna.*;
public class FreedTest {
    @org.junit.Test public void writesAfterFree() {
        long block = Native.malloc(4096);
        Native.free(block);
        new Pointer(block).setLong(512, 7);
    }
}
"""


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["env", "A=1", "sh", "gradlew", "test"], "test --rerun-tasks"),
        (["sh", "-c", "sh gradlew test"], "test"),
    ],
)
def test_the_daemon_is_turned_off_however_the_build_is_started(tmp_path, command, words):
    write(tmp_path / "build.gradle", "")
    write(tmp_path / "gradlew", 'echo "$* $GRADLE_OPTS"')
    outcome = bindprobe.run(args=command, cwd=tmp_path, env={"GRADLE_OPTS": "-Xmx1g"})
    assert outcome.stdout == f"{words} -Xmx1g -Dorg.gradle.daemon=false\n"


@pytest.mark.wide
@pytest.mark.downloads
def test_a_test_that_passed_in_a_running_daemon_fails_on_the_guard(tmp_path):
    jars = maven.classpath(Environment(maven=("junit:junit:4.12", "net.java.dev.jna:jna:5.14.0")))
    project, variables = tmp_path / "project", {"GRADLE_USER_HOME": str(tmp_path / "home")}
    write(project / "build.gradle", f"plugins {{ id 'java' }}\ndependencies {{ implementation files({list(jars)}) }}\n")
    write(project / "src/test/java/FreedTest.java", FREED)
    command = [need("gradle"), "--offline", "test"]
    try:
        subprocess.run(command, cwd=project, env=os.environ | variables, check=True, capture_output=True)
        outcome = bindprobe.run(args=command, cwd=project, env=variables, guard=True, timeout=600)
    finally:
        subprocess.run([command[0], "--stop"], env=os.environ | variables, capture_output=True)
    assert (outcome.cause, outcome.allocated_line, outcome.freed_line, outcome.line) == ("use-after-free", 4, 5, 6)
