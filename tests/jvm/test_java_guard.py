"""The guard in a JVM: who allocated, freed and used a block, in Java's terms."""

import subprocess

import pytest

import bindprobe
from bindprobe.checks.guard.java import freed_by
from bindprobe.checks.java_stacks import java_frames
from bindprobe.model.outcome import Frame
from support import cli_json, write

UNSAFE = """
class Raw {
    static final sun.misc.Unsafe UNSAFE = find();
    static sun.misc.Unsafe find() {
        try {
            java.lang.reflect.Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (sun.misc.Unsafe) field.get(null);
        } catch (Exception error) { throw new Error(error); }
    }
    static long address(java.nio.Buffer buffer) throws Exception {
        return UNSAFE.getLong(buffer, UNSAFE.objectFieldOffset(java.nio.Buffer.class.getDeclaredField("address")));
    }
}
"""
COMPILED = """public class Case {
    static long read(java.nio.ByteBuffer buffer) {
        return buffer.getLong(8);
    }
    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 100; i++) java.nio.ByteBuffer.allocateDirect(64);
        java.nio.ByteBuffer buffer = java.nio.ByteBuffer.allocateDirect(64);
        for (int i = 0; i < 20000; i++) read(buffer);
        Raw.UNSAFE.freeMemory(Raw.address(buffer));
        System.out.println(read(buffer));
    }
}
"""


def lines(outcome):
    return outcome.allocated_line, outcome.freed_line, outcome.line


@pytest.mark.slow
def test_a_direct_buffer_is_the_same_bug_whether_or_not_its_reader_is_compiled(tmp_path, each_jdk):
    path = write(tmp_path / "Case.java", COMPILED + UNSAFE)
    compiled, interpreted = (
        bindprobe.run(path, jdk=each_jdk, guard=True, env={"JAVA_TOOL_OPTIONS": mode}) for mode in ("-Xbatch", "-Xint")
    )
    assert (compiled.cause, lines(compiled), lines(interpreted)) == ("use-after-free", (7, 9, 3), (7, 9, 3))
    assert [frame.line for frame in compiled.frames[-2:]] == [3, 10]
    assert compiled.signature == interpreted.signature
    assert compiled.story[1].by is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("allocation", "by"),
    [
        ("Raw.address(java.nio.ByteBuffer.allocateDirect(64))", "cleaner"),
        ("new Object() { long at = Faults.make(); protected void finalize() { Faults.discard(at); } }.at", "finalizer"),
    ],
    ids=["cleaner", "finalizer"],
)
def test_a_block_that_the_collector_had_freed(java, tmp_path, allocation, by):
    write(tmp_path / "Raw.java", UNSAFE)
    outcome = bindprobe.run(
        java(f"long at = {allocation};\nwhile (true) {{ System.gc(); Faults.peek(at); }}"), guard=True
    )
    assert (outcome.allocated_line, outcome.story[1].by, outcome.line) == (2, by, 3)
    assert f"A {by} freed it" in outcome.message


def test_a_command_has_java_frames_and_prints_nothing_more(java, tmp_path, home):
    path = java("long block = Faults.make();\nFaults.discard(block);\nFaults.discard(block);")
    subprocess.run([home / "bin/javac", "-d", tmp_path / "classes", path, tmp_path / "Faults.java"], check=True)
    _, document = cli_json("run", "--guard", "--", home / "bin/java", "-cp", "classes", "Case", cwd=tmp_path)
    outcome = document["outcomes"][0]
    assert [outcome[key] for key in ("cause", "allocated_line", "freed_line", "line")] == ["double-free", 2, 3, 4]
    assert outcome["stderr"] == "bindprobe guard: double-free\n"


@pytest.mark.parametrize(
    ("methods", "by"),
    [
        (["sun.misc.Cleaner.clean", "App.close", "App.main"], None),
        (["Owner.finalize", "App.main"], None),
        (["Pool.free", "jdk.internal.ref.CleanerImpl.run", "java.lang.Thread.run"], "cleaner"),
        (["Memory.free", "lib.Cleaner$CleanerThread.run"], "cleaner"),
        (["Memory.free", "lib.Memory$Deallocator.run", "App.main"], None),
    ],
)
def test_only_the_collectors_threads_count_as_cleaners(methods, by):
    assert freed_by([Frame("java", method) for method in methods]) == by


def test_the_text_of_a_stack():
    text = b"La/B;\tfree\t\t0\nLa/B$$Lambda.0x01;\trun\t\t0\nLa/C$1;\tmain\tC.java\t7\n\0La/Next;\tstack\t\t0\n"
    assert java_frames(text) == (Frame("java", "a.B.free"), Frame("java", "a.C$1.main", file="C.java", line=7))


@pytest.mark.slow
def test_a_healthy_program_is_left_alone(java, each_jdk):
    """The JVM allocates while it loads these classes, in the middle of a call of its own."""
    path = java("""
        java.util.concurrent.ExecutorService pool = java.util.concurrent.Executors.newFixedThreadPool(2);
        System.out.println(pool.submit(() -> {
            long sum = 0;
            for (int i = 0; i < 5000; i++) sum += java.nio.ByteBuffer.allocateDirect(9).put(8, (byte) 1).get(8);
            System.gc();
            return sum;
        }).get());
        pool.shutdown();
    """)
    outcome = bindprobe.run(path, jdk=each_jdk, guard=True)
    assert (outcome.verdict, outcome.stdout, outcome.stderr) == ("ok", "5000\n", "")


@pytest.mark.slow
def test_a_mapped_buffer_that_is_read_after_it_was_unmapped(java, tmp_path):
    write(tmp_path / "Raw.java", UNSAFE)
    path = java("""
        var file = java.nio.channels.FileChannel.open(java.nio.file.Paths.get("Raw.java"));
        java.nio.ByteBuffer buffer = file.map(java.nio.channels.FileChannel.MapMode.READ_ONLY, 0, 100);
        Raw.UNSAFE.invokeCleaner(buffer);
        System.out.println(buffer.get(7));
    """)
    outcome = bindprobe.run(path, guard=True, cwd=tmp_path)
    assert (outcome.cause, lines(outcome), outcome.story[1].by) == ("use-after-free", (3, 4, 5), None)


@pytest.mark.downloads
def test_a_binding_that_looks_up_free_in_glibc_gets_the_guards(java):
    path = java("""
        com.sun.jna.NativeLibrary libc = com.sun.jna.NativeLibrary.getInstance("c");
        com.sun.jna.Pointer copy = libc.getFunction("strdup").invokePointer(new Object[] {"name"});
        libc.getFunction("free").invokeVoid(new Object[] {copy});
        copy.getByte(0);
    """)
    outcome = bindprobe.run(path, maven=["net.java.dev.jna:jna:5.14.0"], guard=True)
    assert (outcome.cause, lines(outcome)) == ("use-after-free", (3, 4, 5))


WARM = """import org.rocksdb.*;
public class Case {
    public static void main(String[] args) throws Exception {
        RocksDB.loadLibrary();
        for (int i = 0; i < 30000; i++) new Options().close();
        Options options = new Options().setMaxOpenFiles(77);
        options.close();
        System.out.println(options.maxOpenFiles());
    }
}
"""


@pytest.mark.wide
@pytest.mark.downloads
def test_guard_all_catches_a_read_after_a_long_warm_up(tmp_path):
    path, jar = write(tmp_path / "Case.java", WARM), "org.rocksdb:rocksdbjni:6.25.3:linux64"
    outcome = bindprobe.run(path, guard_all=True, maven=[jar], timeout=900)
    assert (outcome.cause, lines(outcome)) == ("use-after-free", (6, 7, 8))
