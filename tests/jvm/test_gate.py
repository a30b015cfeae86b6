"""`replay --current` on the JVM, which must test the build in hand, and never pass without it."""

import ctypes
import shutil

import pytest

import bindprobe
from bindprobe.running.languages import language_of
from support import cli, write

_DROP_CAPABILITY, _DAC_OVERRIDE, _DAC_READ_SEARCH, _SYS_ADMIN = 24, 1, 2, 21
BUG = '[[expect]]\nverdict = "crash"\n'
SOURCE, TEST = "src/main/java/Codec.java", "src/test/java/CodecTest.java"
QUERY = """public class Case { public static void main(String[] args) throws Exception {
    if (args.length == 0) java.sql.DriverManager.getConnection("jdbc:absent:");
    throw new java.sql.SQLException("The query is null at " + System.nanoTime());
}}
"""


def gate(folder):
    (outcome,) = bindprobe.replay(folder, current=True)
    return outcome


def bound_by_permissions():
    """As any user but root is, who then cannot simply remove what the last run's overlay has left."""
    for capability in (_DAC_OVERRIDE, _DAC_READ_SEARCH, _SYS_ADMIN):
        ctypes.CDLL(None).prctl(_DROP_CAPABILITY, capability, 0, 0, 0)


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """A project in the working folder, and a reproducer with its copy. Its build is a shell line, which is quick."""
    project = tmp_path / "project"
    write(project / "pom.xml", "<project/>")
    write(project / SOURCE, "kill -SEGV $$")
    write(project / TEST, "touch built; . $(ls src/main/java/*)")
    folder = shutil.copytree(project, tmp_path / "reproducer")
    write(folder / "reproducer.toml", f'title = "t"\ngate = true\nrepeat = 2\ncommand = ["sh", "{TEST}"]\n{BUG}')
    monkeypatch.chdir(project)
    return project, folder


def test_a_command_is_gated_on_the_project_in_hand(kept):
    project, folder = kept
    (project / SOURCE).unlink()
    write(project / "src/main/java/Renamed.java", "true")
    done = cli("replay", "--current", folder, cwd=project, preexec_fn=bound_by_permissions)
    assert done.returncode == 0, done.stdout
    assert not (project / "built").exists()
    write(project / "src/main/java/Renamed.java", "kill -ABRT $$")
    assert gate(folder).signal == "SIGABRT"


def test_a_project_without_the_test_does_not_pass(kept):
    project, folder = kept
    write(project / SOURCE, "true")
    (project / TEST).unlink()
    outcome = gate(folder)
    assert outcome.verdict == "crash" and f"lacks {TEST}" in outcome.notes[-1]


def test_a_project_that_is_named_stays_as_it_is_too(kept):
    project, folder = kept
    write(project / SOURCE, "true")
    (outcome,) = bindprobe.replay(folder, current=True, cwd=project)
    assert outcome.expectation.holds and not (project / "built").exists()


@pytest.mark.parametrize("library", ['maven = ["a:b:1"]', 'classpath = "lib/b.jar"'])
def test_a_file_is_not_gated_without_its_library(tmp_path, library):
    write(tmp_path / "Case.java", QUERY)
    write(tmp_path / "reproducer.toml", f'title = "t"\ngate = true\nscript = "Case.java"\n{BUG}{library}\n')
    outcome = gate(tmp_path)
    assert outcome.verdict == "unchecked" and "--classpath" in outcome.message and not outcome.expectation.holds


@pytest.mark.wide
def test_a_missing_driver_is_not_taken_for_a_fix_that_raises(tmp_path):
    script = write(tmp_path / "Case.java", QUERY)
    refusal = bindprobe.run(script, args=["present"])
    write(script, language_of(script).catching(script.read_text(), refusal))
    assert bindprobe.run(script, args=["present"]).stdout.startswith("refused: ")
    write(tmp_path / "reproducer.toml", f'title = "t"\ngate = true\nscript = "Case.java"\n{BUG}')
    outcome = gate(tmp_path)
    assert "No suitable driver" in outcome.message and not outcome.expectation.holds
