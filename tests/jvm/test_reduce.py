"""`reduce` and `diagnose` on Java, with a real JNI library and real JVMs."""

import subprocess

import pytest

import bindprobe
from bindprobe.checks import Plain
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.running.containment import contained
from bindprobe.running.runner import Runner
from support import cli, write

pytestmark = pytest.mark.slow


def statements(path):
    return [line.strip() for line in path.read_text().splitlines()[2:-2]]


def test_a_crash_is_reduced_to_a_case_that_needs_no_bindprobe(java, tmp_path, home):
    case = java("""
        java.util.List<String> names = new java.util.ArrayList<>();
        for (int n = 0; n < 3; n++) names.add("n" + n);
        long address = 8;
        try (AutoCloseable log = () -> System.out.println(names)) {
            if (names.size() > 1) Faults.peek(address);
        }
        """)
    short = tmp_path / "elsewhere" / "Short.java"
    done = cli("reduce", case, "-o", short, "-j1")
    assert done.returncode == 0 and "It needs Faults.java" in done.stdout + done.stderr, done
    assert statements(short) in (["Faults.peek(0);"], ["Faults.peek(8L);"])
    subprocess.run([home / "bin/javac", "-d", tmp_path, short, tmp_path / "Faults.java"], check=True)
    run = subprocess.run([home / "bin/java", "-XX:-UsePerfData", "Case"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode and "read_at" in run.stdout


def test_allocation_free_and_use_keep_their_lines(java, tmp_path):
    case = java("""
        long block = Faults.make();
        System.out.println("made");
        Faults.discard(block);
        Faults.peek(block);
        """)
    outcome = bindprobe.reduce(case, tmp_path / "Short.java", guard=True, jobs=1)
    assert outcome.cause == "use-after-free"
    assert statements(tmp_path / "Short.java") == [
        "long block = Faults.make();",
        "Faults.discard(block);",
        "Faults.peek(block);",
    ]


@pytest.mark.wide
def test_an_exception_keeps_the_values_that_it_depends_on(java, tmp_path):
    case = java("""
        int other = Faults.length("other");
        int length = Faults.length("four");
        System.out.println(other);
        if (length != 2 + 3) throw new IllegalStateException("wrong length");
        """)
    bindprobe.reduce(case, tmp_path / "Short.java", jobs=1)
    assert statements(tmp_path / "Short.java") == [
        'if (Faults.length("four") != 2 + 3) throw new IllegalStateException("wrong length");'
    ]


def test_a_case_that_does_not_compile_is_refused(java, tmp_path):
    done = cli("reduce", java("int x = ;"), "-o", tmp_path / "Short.java")
    assert done.returncode == 2 and "does not compile" in done.stderr, done


def test_a_source_that_the_case_uses_is_never_replaced(java, tmp_path):
    case, before = java("Faults.peek(8);"), (tmp_path / "Faults.java").read_text()
    assert cli("reduce", case, "-o", tmp_path / "Faults.java").returncode == 2
    assert (tmp_path / "Faults.java").read_text() == before


@pytest.mark.downloads
def test_jna_loads_in_a_contained_run(java, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    (cache / "JNA/temp").mkdir(parents=True)  # as any earlier use of JNA leaves it
    path = java("System.out.print(com.sun.jna.Native.POINTER_SIZE);")
    environment = Environment(maven=("net.java.dev.jna:jna:5.14.0",))
    case = Case(path, environment=environment, variables={"XDG_CACHE_HOME": str(cache)})
    outcome = Runner(contained(case), Plain()).fresh()
    assert (outcome.verdict, outcome.stdout) == ("ok", "8")


def test_a_contained_jvm_reads_its_home_and_unpacks_there_without_changing_it(java, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    write(home / ".loader/cache/.lock", "")
    write(home / ".loader/cache/old.so", "old")
    write(home / "data/input.txt", "input")
    write(home / "xdg/models/weights.bin", "weights")
    before = sorted(home.rglob("*"))
    path = java(
        'String home = System.getProperty("user.home");\n'
        'for (String name : ".loader/cache/.lock .loader/cache/new.so .other".split(" "))\n'
        '    new java.io.FileOutputStream(home + "/" + name).close();\n'
        'String cache = System.getenv("XDG_CACHE_HOME");\n'
        'new java.io.FileOutputStream(cache + "/models/new.bin").close();\n'
        'System.out.print((char) new java.io.FileInputStream(cache + "/models/weights.bin").read());\n'
        'for (String name : ".loader/cache/old.so data/input.txt".split(" "))\n'
        '    System.out.print((char) new java.io.FileInputStream(home + "/" + name).read());'
    )
    case = Case(path, variables={"JAVA_TOOL_OPTIONS": f"-Duser.home={home}", "XDG_CACHE_HOME": str(home / "xdg")})
    outcome = Runner(contained(case), Plain()).fresh()
    assert (outcome.verdict, outcome.stdout) == ("ok", "woi")
    assert sorted(home.rglob("*")) == before
