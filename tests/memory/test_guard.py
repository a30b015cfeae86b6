import shutil
import subprocess

import pytest

import bindprobe
from bindprobe import Case, ForkServer
from bindprobe.checks.guard import Guard
from bindprobe.reproducers import plan
from bindprobe.running.supervisor import run_case
from support import ROOT, cli, cli_json, need, write

ALLOCATORS = "malloc calloc realloc reallocarray memalign aligned_alloc posix_memalign valloc pvalloc strdup new"
ALLOCATORS = [*ALLOCATORS.split(), "aligned new"]
OLD_KERNEL = {"BINDPROBE_GUARD_MARKERS": "0"}
kernels = pytest.mark.parametrize("env", [{}, OLD_KERNEL], ids=["markers", "mprotect"])
USE_AFTER_FREE = 'block = lib.make(b"malloc", 40)\nlib.discard(block)\nlib.peek(block, 8)\n'
# After this, a block that is made on the same line no longer gets pages.
PAST_ALLOWANCE = 'lib.hold_blocks(100_000); block = [lib.make(b"malloc", 40) for _ in range(20)][-1]\n'


def run(path, **options):
    return bindprobe.run(path, guard=True, **{"timeout": 900} | options)


def lines(outcome):
    return outcome.cause, outcome.allocated_line, outcome.freed_line, outcome.line


def functions(event):
    return [frame.function for frame in event.frames]


@pytest.mark.parametrize("how", ALLOCATORS)
def test_use_after_free_for_each_allocator(script, how):
    outcome = run(script(f"block = lib.make(b'{how}', 64)\nlib.unmake(b'{how}', block)\nlib.peek(block, 0)"))
    assert lines(outcome) == ("use-after-free", 2, 3, 4)
    allocated, freed, used = map(functions, outcome.story)
    assert "make" in allocated and "unmake" in freed and used[0] == outcome.culprit.function == "peek"


@pytest.mark.slow
@kernels
@pytest.mark.parametrize(
    ("mistake", "expected", "words"),
    [
        ("lib.discard(block)\nlib.poke(block, 47)", ("use-after-free", 2, 3, 4), "48 bytes was used, at offset 47"),
        ("lib.regrow(block, 49)\nlib.peek(block, 0)", ("use-after-free", 2, 3, 4), "at offset 0"),
        ("lib.discard_in_thread(block)\nlib.peek_in_thread(block)", ("use-after-free", 2, 3, 4), "offset 0"),
        ("lib.discard(block)\nlib.discard(block)", ("double-free", 2, 3, 4), "freed twice"),
        ("lib.discard(block)\nlib.regrow(block, 9)", ("double-free", 2, 3, 4), "freed twice"),
        ("lib.discard(P(block.value + 16))", ("invalid-free", 2, None, 3), "16 bytes from the start"),
        ("lib.discard(lib.make)", ("invalid-free", None, None, 3), "never returned"),
        ("lib.discard(P(4096))", ("invalid-free", None, None, 3), "never returned"),
        ("lib.peek(block, 48)", ("buffer-overflow", 2, None, 3), "offset 48, past the end of a block of 48 bytes"),
        ("lib.poke(block, 4000)", ("buffer-overflow", 2, None, 3), "offset 4,000"),
        ("lib.poke(block, -1)\npass", ("buffer-underflow", 2, None, 3), "1 byte before"),
    ],
)
def test_each_kind_of_mistake(script, env, mistake, expected, words):
    outcome = run(script(f'block = lib.make(b"malloc", 48)\n{mistake}'), env=env)
    assert (outcome.verdict, lines(outcome)) == ("crash", expected)
    assert words in outcome.message


@pytest.mark.parametrize("size", [100_000, 30_000_000])
def test_large_blocks(script, size):
    made = f'block = lib.make(b"malloc", {size})\n'
    assert lines(run(script(f"{made}lib.poke(block, {size})"))) == ("buffer-overflow", 2, None, 3)
    assert lines(run(script(f"{made}lib.discard(block)\nlib.peek(block, {size // 2})"))) == ("use-after-free", 2, 3, 4)


def test_one_byte_too_many_is_pinned_to_its_line(script):
    outcome = run(script('block = lib.make(b"malloc", 10)\nlib.poke(block, 10)\nprint("later")'))
    assert (lines(outcome), outcome.stdout) == (("buffer-overflow", 2, None, 3), "")
    assert outcome.culprit.function == "make"


def test_a_block_made_while_the_library_was_imported(script, tmp_path):
    script("").rename(tmp_path / "binding.py")
    text = "from binding import lib\nblock = lib.block_made_on_load()\nlib.discard(block)\nlib.peek(block, 0)"
    assert lines(run(write(tmp_path / "user.py", text))) == ("use-after-free", 1, 3, 4)


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.8", "3.11", "3.15"], indirect=True)
@pytest.mark.parametrize("value", ["[n]", "(n, n)", "{n: n}", "n / 2", "n + 100_000", "str(n) * 9", "bytearray(n)"])
def test_python_objects_even_those_with_free_lists(script, python, value):
    text = f"n = 7\nvalue = {value}\napi.Py_DecRef(P(id(value)))\nprint(value)"
    assert lines(run(script(text), python=python)) == ("use-after-free", 3, 4, 5)


def test_a_python_object_made_during_an_import(script, tmp_path):
    write(tmp_path / "binding.py", "TABLE = list(range(3))")
    outcome = run(script("import binding\napi.Py_DecRef(P(id(binding.TABLE)))\nprint(binding.TABLE)"))
    assert lines(outcome) == ("use-after-free", 2, 3, 4)


def test_each_thread_has_its_own_line(script):
    outcome = run(
        script("""
            import threading, time
            def work():
                global block
                block = lib.make(b"malloc", 40)
                time.sleep(0.05) or lib.discard(block)
            thread = threading.Thread(target=work)
            thread.start()
            while thread.is_alive():
                pass
            lib.peek(block, 0)
        """)
    )
    assert lines(outcome) == ("use-after-free", 5, 6, 11)


def test_the_locals_of_a_threads_function_are_freed_at_its_last_line(script):
    outcome = run(
        script("""
            import threading
            def work():
                global address
                owner = ctypes.create_string_buffer(4000)
                address = ctypes.addressof(owner)
            thread = threading.Thread(target=work); thread.start(); thread.join()
            ctypes.string_at(address, 8)
        """)
    )
    assert lines(outcome) == ("use-after-free", 5, 6, 8)


def test_a_handler_that_recovers_hides_nothing(script):
    assert run(script(f"import signal; signal.signal(signal.SIGSEGV, print)\n{USE_AFTER_FREE}")).freed_line == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ("lib.discard(block)\nlib.discard(block)", ("double-free", 2, 3, 4)),
        ("lib.discard(block)\nlib.peek(P.from_address(block.value), 0)", ("use-after-free", 2, 3, 4)),
        ("lib.discard(block)\nlib.poke(block, 3)", ("use-after-free", 2, 3, None)),
        ("lib.poke(block, 40)\nlib.discard(block)", ("buffer-overflow", 2, None, 4)),
    ],
)
def test_blocks_without_pages_are_still_checked(script, mistake, expected):
    assert lines(run(script(PAST_ALLOWANCE + mistake))) == expected


@pytest.mark.slow
@kernels
def test_millions_of_live_blocks(script, env):
    outcome = run(
        script(f"held = [str(n) for n in range(2_000_000)]\nlib.hold_blocks(2_000_000)\n{USE_AFTER_FREE}"), env=env
    )
    assert lines(outcome) == ("use-after-free", 4, 5, 6)
    assert outcome.guarded.blocks > 4_000_000 > 200_000 > outcome.guarded.paged > 5000


@pytest.mark.slow
@kernels
def test_a_correct_program_passes(script, env):
    text = """
        import asyncio, multiprocessing, os, subprocess, json
        for how in %r:
            for size in (int("realloc" in how), 1, 4096, 5000):
                block = lib.make(how.encode(), size)
                assert block.value %% (64 if "align" in how else 4096 if "valloc" in how else 16) == 0
                ctypes.memset(block, 7, ctypes.CDLL(None).malloc_usable_size(block))
                lib.unmake(how.encode(), block)
        assert not lib.make(b"malloc", ctypes.c_size_t(2**62)).value
        assert ctypes.string_at(lib.make(b"calloc", 9000), 9000) == bytes(9000)
        lib.churn_in_threads(5000)
        ctypes.CDLL("libm.so.6", os.RTLD_DEEPBIND)
        nested = []
        for _ in range(200_000):
            nested = [(nested,), {}]
        del nested
        with multiprocessing.Pool(2) as pool:
            print(pool.map(json.dumps, [1, 2]), subprocess.check_output(["sort"], input="b\\na\\n", text=True).split())
    """
    outcome = run(script(text % ALLOCATORS), env=env)
    assert (outcome.verdict, outcome.stdout) == ("ok", "['1', '2'] ['a', 'b']\n"), outcome


@pytest.mark.wide
@pytest.mark.slow
def test_part_of_numpys_own_suite_passes(tmp_path):
    modules = [
        "numpy._core.tests.test_indexing",
        "numpy._core.tests.test_arraymethod",
        "numpy.lib.tests.test_shape_base",
    ]
    options = ["-qq", "-pno:faulthandler", "-pno:cacheprovider", "--pyargs", *modules]
    text = f"import pytest\nraise SystemExit(pytest.main({options}))"
    outcome = run(write(tmp_path / "suite.py", text), cwd=tmp_path, timeout=600)
    assert outcome.verdict == "ok", outcome
    assert "[100%]" in outcome.stdout and outcome.guarded.paged > 50_000


def test_a_command_and_its_children(tmp_path):
    source = tmp_path / "main.c"
    source.write_text("#include <stdlib.h>\nint main() { volatile int *p = malloc(4); free((int *)p); *p; }")
    for name, flags in {"dynamic": [], "static": ["-static"]}.items():
        subprocess.run([need("gcc"), "-w", source, *flags, "-o", tmp_path / name], check=True)
    outcome = run(None, args=["sh", "-c", f"{tmp_path}/dynamic; true"])
    assert (outcome.cause, functions(outcome.story[1])[0]) == ("use-after-free", "main")
    code, document = cli_json("run", "--guard", "--", tmp_path / "static")
    assert code == 3 and "nothing was checked" in document["outcomes"][0]["message"]


def test_a_program_at_a_fixed_address_as_debians_python_is(tmp_path):
    text = "#include <stdlib.h>\nint main() { void *(*volatile make)(size_t) = malloc; free(make(1)); }"
    options = ["-no-pie", "-fno-pic", "-o", tmp_path / "fixed"]
    subprocess.run([need("gcc"), *options, write(tmp_path / "fixed.c", text)], check=True)
    assert cli("run", "--guard", "--", tmp_path / "fixed").returncode == 0


def test_other_failures_keep_their_causes(script):
    assert run(script("ctypes.string_at(8)")).cause == "null-dereference"
    assert lines(run(script("1 / 0"))) == (None, None, None, 2)


def test_the_fork_server(script):
    prelude = script("").read_text()
    with ForkServer("import ctypes", Guard().added_to(Case())) as server:
        found = [lines(server.run(prelude + text)) for text in (USE_AFTER_FREE, "pass", f"\n{USE_AFTER_FREE}")]
    assert found == [("use-after-free", 2, 3, 4), (None,) * 4, ("use-after-free", 3, 4, 5)]


def test_without_ptrace_it_still_fails_and_says_what_is_missing(script):
    code, document = cli_json("run", "--guard", script(USE_AFTER_FREE), env={"BINDPROBE_PTRACE": "0"})
    (outcome,) = document["outcomes"]
    assert (code, outcome["line"]) == (1, 4) and "cannot name the block" in outcome["notes"][-1]


def test_installed_under_a_path_with_a_space(script, tmp_path):
    shutil.copytree(ROOT / "harness", tmp_path / "my tools")
    code, document = cli_json("run", "--guard", script(USE_AFTER_FREE), env={"PYTHONPATH": f"{tmp_path}/my tools"})
    assert (code, document["outcomes"][0]["freed_line"]) == (1, 3)


def test_the_story_is_told_in_order(script, tmp_path, browser):
    done = cli("run", "--guard", script(USE_AFTER_FREE), "--report", tmp_path / "report")
    titles = ["Allocated at line 2", "Freed at line 3", "Used at line 4"]
    places = [done.stdout.index(title) for title in titles]
    assert places == sorted(places) and done.stdout.rstrip().endswith("--guard") and "pages of their own" in done.stdout
    page = browser.new_page()
    page.goto((tmp_path / "report/index.html").as_uri())
    assert page.locator(".story > li > strong").all_inner_texts() == titles
    assert "discard" in page.locator(".story > li").nth(1).locator(".stack").inner_text()


PLAIN_CRASHES = "bitarray-encode-freed-symbol treesitter-point-refcount"


@pytest.mark.downloads
@pytest.mark.parametrize("name", PLAIN_CRASHES.split())
def test_real_crashes_that_are_uses_after_free(name):
    bad, good = (check.case for check in plan.replays([ROOT / "reproducers" / name]))
    assert (run_case(Guard().added_to(bad)).cause, run_case(Guard().added_to(good)).verdict) == ("use-after-free", "ok")


MAPPED = """import ctypes, mmap
file = open(__file__, "rb")
view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
address = ctypes.addressof(ctypes.c_char.from_buffer(view))
view.close()
"""


def test_a_file_that_is_read_after_it_was_unmapped(tmp_path):
    # Without the guard, the new mapping takes the old one's place, and the read finds it.
    text = MAPPED + "other = mmap.mmap(-1, 100)\nctypes.string_at(address + 5, 1)\n"
    outcome = run(write(tmp_path / "case.py", text))
    assert lines(outcome) == ("use-after-free", 3, 5, 7)
    assert outcome.message == f"A mapped file of {len(text)} bytes was used, at offset 5, after it was unmapped."


def test_the_addresses_of_unmapped_files_are_given_back(tmp_path):
    text = (
        MAPPED
        + """
libc = ctypes.CDLL(None)
libc.mmap.restype, libc.mmap.argtypes = ctypes.c_size_t, [ctypes.c_size_t] * 6
assert libc.mmap(address, 100, mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), 0) == address
for _ in range(2000):
    mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).close()
assert ctypes.string_at(address, 6) == b"import"
with open("data", "w+b") as data:
    data.truncate(10)
    growing = mmap.mmap(data.fileno(), 0)
    growing.resize(2**24)
    growing[-1] = 1
    growing.close()
"""
    )
    outcome = run(write(tmp_path / "case.py", text), cwd=tmp_path)
    assert (outcome.verdict, outcome.stderr) == ("ok", "")
