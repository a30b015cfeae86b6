"""Commands that start a JVM: the user's own lines, libraries that are deleted, and crashes one after another."""

import ctypes
import json
import shutil
import subprocess
import tomllib
import zipfile

import pytest

import bindprobe
from bindprobe.checks import Plain
from bindprobe.diagnosis.concurrency import jvm_turns
from bindprobe.model.case import Case
from support import cli, cli_json, need, write

FAULTS = """
import java.nio.file.*;

public class Faults {
    static {
        try {
            Path copy = Files.createTempFile("libfaultsjni", ".so");
            String original = System.getProperty("library");
            java.io.InputStream content =
                original == null ? Faults.class.getResourceAsStream("/libfaultsjni.so") : Files.newInputStream(Paths.get(original));
            Files.copy(content, copy, StandardCopyOption.REPLACE_EXISTING);
            System.load(copy.toString());
            Files.delete(copy);
        } catch (java.io.IOException error) { throw new RuntimeException(error); }
    }
    public static native int peek(long address);
    public static native void raise();
    public static native int length(String text);
}
"""  # noqa: E501
APP = """
public class App {
    static int measure(int unused) { return 0; }
    static int measure(String text) {
        long wide = 1L << 40;
        return Faults.length(text) + (int) wide;
    }
    public static void main(String[] args) {
        if (args[0].equals("peek")) Faults.peek(8);
        if (args[0].equals("raise")) Faults.raise();
        Runnable later = () -> measure(null);
        later.run();
    }
}
"""
_DROP_CAPABILITY, _SYS_ADMIN, _CHECKPOINT_RESTORE = 24, 21, 40


@pytest.fixture(scope="module")
def built(tmp_path_factory, jni, home):
    folder = tmp_path_factory.mktemp("built") / "my shop"
    sources = [write(folder / f"src/main/java/{name}.java", text) for name, text in [("App", APP), ("Faults", FAULTS)]]
    write(folder / "pom.xml", "<project/>")
    write(folder / "other/App.java", "package other;\n" + "\n" * 20)
    classes = folder / "target/classes"
    classes.mkdir(parents=True)
    subprocess.run([home / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, *sources], check=True)
    with zipfile.ZipFile(folder / "target/app.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Main-Class: App\n")
        jar.write(jni, jni.name)
        for file in classes.iterdir():
            jar.write(file, file.name)
    return folder


@pytest.fixture
def project(built, tmp_path):
    return shutil.copytree(built, tmp_path / built.name)


def without_privileges():
    """Root can open the file behind any mapping. Other users have nothing to drop."""
    for capability in (_SYS_ADMIN, _CHECKPOINT_RESTORE):
        ctypes.CDLL(None).prctl(_DROP_CAPABILITY, capability, 0, 0, 0)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("limit", "is_in_jar"), [(None, True), (without_privileges, True), (without_privileges, False)]
)
def test_a_deleted_library_has_symbols(project, jni, limit, is_in_jar):
    start = ["-jar", "target/app.jar"] if is_in_jar else [f"-Dlibrary={jni}", "-cp", "target/classes", "App"]
    _, document = cli_json("run", "--no-values", "--", "java", *start, "peek", cwd=project, preexec_fn=limit)
    (outcome,) = document["outcomes"]
    assert [frame["function"] for frame in outcome["frames"][:2]] == ["read_at", "Java_Faults_peek"]
    assert outcome["culprit"]["is_deleted"]
    assert bool(outcome["culprit"]["line"]) == is_in_jar  # What is mapped of a file has no debug information.
    assert outcome["line"] == 8


def test_frames_from_an_error_file_have_the_users_lines(project, tmp_path):
    outcome = bindprobe.run(args=["java", "-jar", str(project / "target/app.jar"), "length"], cwd=tmp_path)
    java = [(frame.function, frame.line) for frame in outcome.frames if frame.kind == "java"]
    assert [place for place in java if place[1]] == [("App.measure", 5), ("App.lambda$main$0", 10), ("App.main", 11)]
    assert not any("0x" in function for function, _ in java)
    assert (outcome.script.path, outcome.line) == (str(project / "src/main/java/App.java"), 5)
    assert outcome.jdk


def test_going_on_after_each_crash(project):
    command = ["--", "sh", "-c", 'for fault in peek raise; do java -jar target/app.jar $fault; echo "got $?"; done']
    code, document = cli_json("run", "--no-values", "--keep-going", *command, cwd=project)
    first, second = document["outcomes"]
    assert (code, first["line"], second["line"], second["exception"]) == (1, 8, 9, "std::out_of_range")
    assert "got 134" in second["stdout"]  # The parent saw the death that it would have seen unwatched.
    assert document["notes"] == ["The case went on to its end, and exited with status 0."]
    assert not list(project.glob("hs_err*"))


@pytest.mark.slow
def test_a_diagnosis_gives_a_reproducer_that_knows_the_error_file(project, tmp_path):
    before, found, command = contents(project), tmp_path / "found", ["java", "-jar", "target/app.jar"]
    done = cli("diagnose", "-o", found, "--json", "--", *command, "length", cwd=project)
    (outcome,) = json.loads(done.stdout)["outcomes"]
    report = (found / "report.md").read_text()
    assert "App.java:5: return Faults.length(text) + (int) wide;" in report
    assert f"JDK {outcome['jdk']}" in report
    assert not any(word in report + done.stdout for word in ("Python", "--with", "--python", "def step"))
    assert "bindprobe diagnose Case.java --maven" in outcome["hints"][0]["text"]
    assert contents(project) == before

    (expected,) = tomllib.loads((found / "reproducer/reproducer.toml").read_text())["expect"]
    assert expected["culprit"] == "Java_Faults_length"
    assert cli("replay", found / "reproducer").returncode == 0
    for fault, is_known in (("length", True), ("peek", False)):
        log = tmp_path / f"{fault}.log"
        subprocess.run([need("java"), f"-XX:ErrorFile={log}", *command[1:], fault], cwd=project, capture_output=True)
        _, document = cli_json("triage", log, "--known", found / "reproducer")
        assert bool(document["outcomes"][0]["known_bug"]) == is_known


@pytest.mark.parametrize(("control", "is_synchronized"), [(jvm_turns.TURNS, "true"), (jvm_turns.PLACEBO, "false")])
def test_the_agent_for_races_marks_native_methods(java, control, is_synchronized):
    case = java("""
        int flags = Faults.class.getMethod("make").getModifiers();
        Faults.discard(Faults.make());
        System.out.print(java.lang.reflect.Modifier.isSynchronized(flags));
    """)
    outcome = control.runner(Case(case), Plain()).fresh()
    assert (outcome.verdict, outcome.stdout) == ("ok", is_synchronized)
