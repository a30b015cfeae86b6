"""What identifies a JVM's crash, in a run, in an hs_err file and in what earlier releases stored."""

import os
import subprocess
import zipfile
from dataclasses import replace

import pytest

import bindprobe
from bindprobe.diagnosis.jvm_command import versions, way_to_a_source_file
from bindprobe.identity.fingerprint import signed
from bindprobe.identity.legacy import has_signature
from bindprobe.logs.java import java_frame
from bindprobe.model.case import Case
from bindprobe.model.outcome import Event, Frame, Outcome, Script, Verdict
from bindprobe.report.headlines import headline
from bindprobe.report.privacy import Redactor
from bindprobe.reproducers import writing
from bindprobe.running.jvm.class_files import with_lines
from support import cli_json, write

PLUMBING = """
    at java.lang.invoke.LambdaForm$MH/0x0000000037047000.invoke(java.base@25.0.3/LambdaForm$MH)
    at jdk.internal.foreign.abi.DowncallStub/0x0000000037048000.invoke(java.base@25.0.3/Unknown Source)
"""


def crash(*frames):
    fields = {"signal": "SIGSEGV", "cause": "null-dereference", "script": Script("Case.java", "")}
    return signed(Outcome(Verdict.CRASH, frames=frames, **fields))


@pytest.mark.parametrize(
    ("line", "function"),
    [
        ("at shop.App$$Lambda$1/791452441.run(Unknown Source)", "shop.App$$Lambda$1.run"),
        ("at App$$Lambda/0x00007f5d54000a00.run(Unknown Source)", "App$$Lambda.run"),
        ("at shop.Stub/0x0000000037048000.invoke(Unknown Source)", "shop.Stub.invoke"),
        ("at java.base/java.lang.Thread.run(Thread.java:840)", "java.lang.Thread.run"),
        ("at app//shop.App.main(App.java:3)", "shop.App.main"),
    ],
)
def test_a_frame_is_named_without_its_module_or_address(line, function):
    assert java_frame(line).function == function


def test_a_downcall_is_signed_by_its_caller_and_its_function():
    java = [*map(java_frame, PLUMBING.strip().split("\n")), Frame("java", "Case.main", file="Case.java", line=7)]
    measuring, copying = (crash(Frame("native", name, "libc.so.6"), *java) for name in ("__strlen_avx2", "memcpy"))
    assert measuring.signature.startswith("SIGSEGV:Case.main:")
    assert measuring.signature != copying.signature
    stored = "SIGSEGV:java.lang.invoke.LambdaFormMH:cd6a961a"  # by release 0.1
    assert (has_signature(measuring, stored), has_signature(copying, stored)) == (True, False)


def through_jna(function, caller):
    names = ["com.sun.jna.Native.invokeInt", "com.sun.jna.Library$Handler.invoke", f"shop.$Proxy8.{function}"]
    return crash(Frame("native", "strtol", "libc.so.6"), *(Frame("java", name) for name in names), caller)


def test_a_call_through_jna_is_signed_by_its_caller_and_its_function():
    number, size = (Frame("java", f"shop.Settings.{name}", file="Settings.java") for name in ("number", "size"))
    outcome = through_jna("atoi", number)
    assert outcome.signature.startswith("SIGSEGV:shop.Settings.number:")
    assert len({each.signature for each in (outcome, through_jna("atol", number), through_jna("atoi", size))}) == 3
    assert headline(replace(outcome, jdk="17")).endswith(" in atoi")
    assert has_signature(outcome, "SIGSEGV:com.sun.jna.Native.invokeInt:a12278f8")  # by release 0.1


def test_a_call_through_jna_keeps_its_signature_wherever_in_the_script_it_is():
    first, second = (through_jna("atoi", Frame("java", name, file="Case.java")) for name in ("Case.main", "Case.read"))
    assert first.signature == second.signature
    assert first.signature.startswith("SIGSEGV:atoi:")


def test_the_numbers_in_a_class_that_jnr_made_identify_nothing():
    def through_jnr(number):
        names = [f"shop.C$jnr$ffi${number}.atoi$jni${number}", f"shop.C$jnr$ffi${number}.atoi", "shop.Settings.number"]
        frames = (Frame("native", "strtol", "libc.so.6"), *(Frame("java", name) for name in names))
        return signed(Outcome(Verdict.CRASH, signal="SIGSEGV", frames=frames, jdk="17"))

    assert through_jnr(4).signature == through_jnr(16).signature
    assert writing.expectation(through_jnr(4), Case())["frames"][0]["function"] == "shop.Settings.number"


def test_a_name_that_is_cut_is_marked_and_a_stored_signature_need_not_be():
    outcome = crash(Frame("native", "Java_com_github_luben_zstd_Zstd_loadFastDictCompress", "libzstd-jni.so"))
    assert outcome.signature.startswith("SIGSEGV:…_com_github_luben_zstd_Zstd_loadFastDictCompress:")
    assert has_signature(outcome, "SIGSEGV:_com_github_luben_zstd_Zstd_loadFastDictCompress:d53f8009")


def test_a_signature_from_before_deleted_libraries_had_symbols():
    library = "libzstd-jni-1.5.7-210142614099654272837.so"
    outcome = crash(Frame("native", "Java_Zstd_load", library, offset=0xCFCC8, is_deleted=True))
    assert has_signature(outcome, "SIGSEGV:zstd-jni+0xcfcc8:cfa7a618")


def test_the_reproducer_of_a_stripped_library_knows_its_error_file(java, jni, home, tmp_path):
    case = java("Faults.peek(8);")
    subprocess.run([home / "bin/javac", "-J-XX:TieredStopAtLevel=1", case, tmp_path / "Faults.java"], check=True)
    outcome = bindprobe.run(args=[str(home / "bin/java"), "-XX:ErrorFile=crash.log", "Case"], cwd=tmp_path)
    log = write(tmp_path / "bare.log", (tmp_path / "crash.log").read_text().replace("read_at+", "+"))
    for shift, is_known in ((0, True), (16, False)):
        top = Frame("native", library=jni.name, offset=outcome.frames[0].offset + shift)
        nameless = signed(Outcome(Verdict.CRASH, signal="SIGSEGV", frames=(top, *outcome.frames[2:]), jdk=outcome.jdk))
        text = writing.manifest_text({"title": "A fault"}, [writing.expectation(nameless, Case())])
        folder = write(tmp_path / "known/reproducer.toml", text).parent
        assert bool(cli_json("triage", log, "--known", folder)[1]["outcomes"][0]["known_bug"]) == is_known


def test_a_report_hides_the_secrets_in_its_command():
    words = ["mvn", "test", "-Ddb.password=hunter2", "--token", "abc", "-Durl=pg://me:pw@host", "-Dsize=3"]
    shown = Redactor(None, "", [], {}).command(words)
    assert shown == "mvn test -Ddb.password=... --token ... -Durl=pg://...@host -Dsize=3"


def test_the_number_of_a_proxy_class_identifies_nothing():
    def logged(number):
        names = ["com.sun.jna.Native.invokeLong", f"shop.$Proxy{number}.strlen", "shop.Names.length"]
        frames = (Frame("native", library="libc.so.6"), *(Frame("java", name) for name in names))
        return signed(Outcome(Verdict.CRASH, signal="SIGSEGV", frames=frames, log_format="hs_err", jdk="17"))

    assert logged(8).signature == logged(11).signature
    assert writing.expectation(logged(8), Case())["frames"] == [{"kind": "java", "function": "shop.Names.length"}]


def test_overloads_that_stop_at_one_index_keep_their_own_lines(home, tmp_path):
    text = "class Two {\nvoid call(int n) { call(); }\nvoid call() { toString(); }\n}\n"
    subprocess.run([home / "bin/javac", "-J-XX:TieredStopAtLevel=1", write(tmp_path / "Two.java", text)], check=True)
    log = f"j  Two.call()V+1\nj  Two.call(I)V+1\njava_class_path (initial): {tmp_path}\n"
    frames = with_lines([Frame("java", "Two.call", offset=1)] * 2, log, os.getpid())
    assert [frame.line for frame in frames] == [3, 2]


def test_the_version_of_a_jar_inside_a_jar(tmp_path):
    with zipfile.ZipFile(tmp_path / "inner", "w") as inner:
        inner.writestr("mesh/Mesh.class", "")
    with zipfile.ZipFile(tmp_path / "shop-1.0.jar", "w") as outer:
        outer.write(tmp_path / "inner", "BOOT-INF/lib/mesh-jni-2.1-3.jar")
    assert versions(crash(Frame("java", "mesh.Mesh.load")), [tmp_path / "shop-1.0.jar"]) == {"mesh-jni": "2.1-3"}


@pytest.mark.parametrize(
    ("path", "artifact"),
    [
        (".m2/repository/org/shop/mesh-jni/2.1-3/mesh-jni-2.1-3.jar", "org.shop:mesh-jni:2.1-3"),
        (".m2/repository/org/shop/mesh/2.1/mesh-2.1-linux64.jar", "org.shop:mesh:2.1:linux64"),
        (".gradle/caches/modules-2/files-2.1/org.shop/mesh/2.1/0a1b/mesh-2.1.jar", "org.shop:mesh:2.1"),
        ("lib/mesh-2.1.jar", "GROUP:ARTIFACT:VERSION"),
    ],
)
def test_the_advice_for_a_command_names_the_artifact(tmp_path, path, artifact):
    jars = {
        tmp_path / path: "mesh/Mesh.class",
        tmp_path / ".m2/repository/org/junit/api/5/api-5.jar": "org/junit/Run.class",
    }
    for jar, member in jars.items():
        jar.parent.mkdir(parents=True)
        with zipfile.ZipFile(jar, "w") as archive:
            archive.writestr(member, "")
    outcome = crash(Frame("java", "mesh.Mesh.load"), Frame("java", "org.junit.Run.test"))
    assert f"diagnose Case.java --maven {artifact} -o" in way_to_a_source_file(outcome, jars).text


def test_a_block_that_the_cases_own_code_misuses_is_signed_by_the_method_that_freed_it():
    own = Frame("java", "Case.main", file="Case.java", line=3)

    def used_after(freeing):
        story = (Event("freed", 2, (Frame("java", freeing), own)), Event("used", 3, (own,)))
        fields = {"cause": "use-after-free", "script": Script("Case.java", ""), "story": story}
        return signed(Outcome(Verdict.CRASH, frames=(Frame("java", "java.nio.ByteBuffer.get"), own), **fields))

    assert used_after("shop.Image.close").signature.startswith("use-after-free:shop.Image.close:")
    assert used_after("shop.Image.close").signature != used_after("shop.Table.close").signature
