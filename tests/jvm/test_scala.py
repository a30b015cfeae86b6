"""Scala files as cases."""

import zipfile

import pytest

import bindprobe
from bindprobe import UsageError
from bindprobe.cases.jvm_project import in_own_source
from bindprobe.model.case import Case
from bindprobe.model.outcome import Frame, Outcome, Script, Verdict
from bindprobe.running.jvm.compilers import Compiler
from bindprobe.running.jvm.java_case import located
from bindprobe.running.jvm.scala.neighbours import sources_used
from bindprobe.running.jvm.scala.source import main_class
from bindprobe.running.jvm.scala.toolchain import Toolchain, version_for
from support import need, write

MAIN = "def main(args: Array[String]): Unit = ()"


@pytest.mark.parametrize(
    ("text", "main"),
    [
        (f"class A {{ {MAIN} }}\nobject B {{ object Inner; {MAIN} }}", "B"),
        (f"object A {{ val x = 1 }}; object B {{ {MAIN} }}", "B"),
        ("package a.b\npackage c\nobject Tool extends Base\nobject Job extends Base with App { }", "a.b.c.Job"),
        (f"package a {{\n  object Job {{ {MAIN} }}\n}}", "a.Job"),
        (f"/* /* */ object No {{ {MAIN} }} */\nobject Yes {{ val brace = '}}'; val s = \"}}\"\n  {MAIN} }}", "Yes"),
        (f"object Tools:\n  val n = 1\n\nobject Job:\n  object Inner:\n    val m = 2\n  {MAIN}\n", "Job"),
        ("def helper = 1\n@main def start(): Unit = println(helper)", "start"),
        ("object Job extends Logging\n  with App {\n}", "Job"),
        ("object Util { def main(n: Int) = n }\nobject Site extends WebApp\nobject Job extends App", "Job"),
        ("package a.`type`\n@main @nowarn def start() = ()", "a.type.start"),
        (f"trait Base {{ {MAIN} }}\nobject Job extends Base", "Job"),
        (f"package a {{\n  object Util\n}}\npackage b {{\n  object Job {{ {MAIN} }}\n}}", "b.Job"),
        ("package top\npackage a { package b { object Job extends App } }\npackage c { class Tool }", "top.a.b.Job"),
        ("package a\n{\n  class Tool\n}\nobject Job extends App", "Job"),
        ("package a; package b; object Job extends App", "a.b.Job"),
        ("package a:\n  class Tool\npackage b:\n  package c:\n    class Part\n  @main def start() = ()", "b.start"),
        ("package a { class Tool }\npackage b {\n  object Jobs { @main def start() = () }\n}", "b.start"),
    ],
)
def test_the_main_class(text, main):
    assert main_class(Script("/Case.scala", text)) == main


def test_each_package_of_a_file_has_the_users_lines(tmp_path):
    text = f"package top\npackage a {{ object Util }}\npackage b {{ object Job {{ {MAIN} }} }}\n"
    path = write(tmp_path / "Two.scala", text)
    frames = [Frame("java", f"{name}.run", file=path.name, line=2) for name in ("top.a.Util$", "top.b.Job$", "a.Util$")]
    expected = [str(path), str(path), path.name]
    assert [frame.file for frame in located(frames, Script(str(path), text))] == expected
    of_command = in_own_source(Outcome(Verdict.CRASH, frames=tuple(frames)), Case(args=("sbt",), cwd=tmp_path))
    assert [frame.file for frame in of_command.frames] == expected


def test_a_file_with_nothing_to_run_is_refused():
    with pytest.raises(UsageError, match="nothing to run"):
        main_class(Script("/Case.scala", f"class A {{ {MAIN} }}"))


@pytest.mark.parametrize(
    ("names", "version"),
    [
        (["zstd-jni-1.5.7-3.jar"], (2, 13, 18)),
        (["tensorflow_2.11-0.2.4-linux-cpu-x86_64.jar", "scala-library-2.11.8.jar"], (2, 11, 12)),
        (["mxnet-full_2.11-linux-x86_64-cpu-1.4.0.jar"], (2, 11, 12)),
        (["target/scala-2.12/classes"], (2, 12, 21)),
        (["cats_3-2.9.0.jar", "other_2.13-1.0.jar", "scala-library-2.13.10.jar"], (3, 3, 7)),
        (["cats_3-2.9.0.jar", "scala3-library_3-3.6.4.jar"], (3, 6, 4)),
    ],
)
def test_the_class_path_chooses_the_compiler(names, version):
    assert version_for([f"/lib/{name}" for name in names]) == version


def test_an_assembly_tells_its_scala_and_a_mixture_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.jar", "w") as jar:
        jar.writestr("library.properties", "version.number=2.12.8\n")
    assert version_for([str(tmp_path / "app.jar")]) == (2, 12, 21)
    with pytest.raises(UsageError, match=r"a_2.11-1.jar is for 2.11 and b_2.13-1.jar is for 2.13"):
        version_for(["/a_2.11-1.jar", "/b_2.13-1.jar"])


def test_a_jdk_that_does_not_fit_is_named():
    assert "supports JDKs up to 11" in Toolchain((2, 11, 12), (), ()).misfit(21)
    assert "needs JDK 17 or later" in Toolchain((3, 8, 1), (), ()).misfit(8)
    assert Toolchain((2, 13, 18), (), ()).misfit(25) is None


def test_only_the_sources_that_it_uses_go_along(tmp_path):
    used = [
        write(tmp_path / "util.scala", "object Util { new a.b.Deep }"),
        write(tmp_path / "a/b/Deep.java", "package a.b;"),
    ]
    write(tmp_path / "Draft.scala", "object Job { broken")
    write(tmp_path / "Unused.java", "class Unused {")
    script = Script(str(tmp_path / "Job.scala"), "object Job extends App { Util // not Unused\n}")
    assert sources_used(script, [str(tmp_path)]) == used


@pytest.mark.downloads
def test_a_crash_is_at_its_scala_line_and_is_compiled_once(java, tmp_path, monkeypatch):
    need("mvn")
    path = tmp_path / "my case.scala"
    lines = ["// é", "object Job {", "def main(args: Array[String]): Unit =", "List(8L).foreach {", "Faults.peek(_) }}"]
    path.write_text("\r\n".join(lines), "utf-8-sig")
    outcome = bindprobe.run(path, cwd=tmp_path)
    assert (outcome.verdict, outcome.line, outcome.culprit.function) == ("crash", 5, "read_at")
    assert (outcome.frames[-1].function, outcome.frames[-1].file) == ("Job$.main", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(Compiler, "run", lambda *_: pytest.fail("It was compiled again."))
        assert bindprobe.run(path, cwd=tmp_path).signature == outcome.signature

    write(tmp_path / "Faults.java", "public class Faults {}")
    refused = bindprobe.run(path, cwd=tmp_path)
    assert (refused.verdict, refused.exception, refused.line) == ("error", "CompileError", 5)
    assert f"{path}:5" in refused.message
