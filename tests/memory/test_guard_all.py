"""`--guard-all`: a bug is caught however many blocks came before it, and a run says what it could not watch."""

import pytest

import bindprobe
from bindprobe.diagnosis import diagnoser
from bindprobe.diagnosis.experiments.guard import RunOnGuard
from support import cli, cli_json, write

OLD_KERNEL = {"BINDPROBE_GUARD_MARKERS": "0"}
kernels = pytest.mark.parametrize("env", [{}, OLD_KERNEL], ids=["markers", "mprotect"])
# This spends the sample's allowance, and then makes more blocks on one line than are sampled there.
WARM = "for _ in range(4): lib.hold_blocks(15_000)\nblocks = [{make} for _ in range(30)]; block = blocks.pop()\n"
LATE_READ = WARM.format(make='lib.make(b"malloc", 40)') + "lib.discard(block)\nlib.peek(block, 8)\n"


def run(path, **options):
    return bindprobe.run(path, guard_all=True, **{"timeout": 900} | options)


def lines(outcome):
    return outcome.cause, outcome.allocated_line, outcome.freed_line, outcome.line


def test_a_sample_misses_a_late_read_and_says_that_it_sampled(script, tmp_path, browser):
    path = script(LATE_READ)
    done = cli("run", "--guard", path, "--report", tmp_path / "report")
    page = browser.new_page()
    page.goto((tmp_path / "report/index.html").as_uri())
    for text in (done.stdout, page.inner_text("body")):
        assert "The guard sampled: " in text and "--guard-all" in text
    code, document = cli_json("run", "--guard", path)
    (outcome,) = document["outcomes"]
    assert (code, outcome["guarded"]["sampled"]) == (0, True)
    assert "{paged:,} of {blocks:,} blocks".format_map(outcome["guarded"]) in outcome["notes"][0]


@kernels
def test_a_late_read_is_caught(script, env):
    outcome = run(script(LATE_READ), env=env)
    assert lines(outcome) == ("use-after-free", 3, 4, 5)
    assert [event.frames[0].function for event in outcome.story] == ["make", "discard", "peek"]
    assert outcome.rerun.endswith("--guard-all") and not outcome.guarded.sampled


@pytest.mark.slow
@pytest.mark.wide(but=[0, 3])
@pytest.mark.parametrize(
    ("make", "free", "address"),
    [
        ("libc.malloc(40)", "libc.free(P(block))", "block"),
        ("libc.strdup(b'text')", "libc.free(P(block))", "block"),
        ("api.PyMem_Malloc(40)", "api.PyMem_Free(P(block))", "block"),
        ("ctypes.create_string_buffer(40)", "del block", "ctypes.addressof(block)"),
        ("ctypes.c_int(7)", "del block", "ctypes.addressof(block)"),
        ("api.PyBytes_FromStringAndSize(None, 40)", "api.Py_DecRef(P(block))", "block + 40"),
        ("lib.make(b'new', 40)", "lib.unmake(b'new', block)", "block.value"),
    ],
)
def test_each_way_to_get_a_block(script, make, free, address):
    setup = (
        "libc = ctypes.CDLL('libc.so.6'); libc.malloc.restype = libc.strdup.restype = P; "
        "api.PyMem_Malloc.restype = api.PyBytes_FromStringAndSize.restype = P; "
    )
    text = f"{setup}pass\n{WARM.format(make=make)}place = {address}; {free}\nlib.peek(P(place), 0)"
    assert lines(run(script(text))) == ("use-after-free", 4, 5, 6)


@pytest.mark.parametrize(
    ("setup", "make", "free", "address"),
    [
        ("import numpy", "numpy.zeros(5)", "del block", "block.ctypes.data"),
        (
            "api.PyUnicode_AsUTF8String.restype = P",
            "api.PyUnicode_AsUTF8String(O('caf\\xe9'))",
            "api.Py_DecRef(P(block))",
            "block + 32",
        ),
    ],
    ids=["past a pool", "encoded text"],
)
def test_a_block_that_a_library_gets_by_a_detour(script, setup, make, free, address):
    text = f"{setup}\n{WARM.format(make=make)}place = {address}; {free}\nlib.peek(P(place), 0)"
    assert lines(run(script(text))) == ("use-after-free", 4, 5, 6)


@pytest.mark.downloads
@pytest.mark.wide(but=[0])
@pytest.mark.parametrize(
    ("make", "free"), [("ffi.new('int[10]')", "del block"), ("libc.malloc(40)", "libc.free(block)")]
)
def test_through_cffi(script, make, free):
    setup = (
        "import cffi; ffi = cffi.FFI(); ffi.cdef('void *malloc(size_t); void free(void *);'); libc = ffi.dlopen('c')"
    )
    text = f"{setup}\n{WARM.format(make=make)}view = ffi.cast('int *', block); {free}\nprint(view[1])"
    assert lines(run(script(text), requirements=["cffi==2.0.0"])) == ("use-after-free", 4, 5, 6)


def test_a_correct_program_has_every_block_of_its_library_paged_and_few_of_the_interpreters(script):
    text = """
        for _ in range(4): lib.hold_blocks(15_000)
        lib.churn_in_threads(200)
        libc = ctypes.CDLL("libc.so.6"); libc.aligned_alloc.restype = P
        aligned = libc.aligned_alloc(65536, 70000); assert aligned % 65536 == 0; ctypes.memset(aligned, 1, 70000)
        lib.discard(P(aligned)), libc.free(lib.make(b"malloc", 8))
        words = [str(n) for n in range(300_000)]
    """
    outcome = run(script(text))
    guarded = outcome.guarded
    assert (outcome.verdict, guarded.missed, guarded.reopened) == ("ok", 0, 0), outcome
    assert len(outcome.notes) == 1 and "before a block" in outcome.notes[0]
    assert 68_000 < guarded.of_libraries <= guarded.paged < 130_000 < 600_000 < guarded.blocks


MANY_ALIVE = """
    import mmap, random
    held = []
    for _ in range(45_000): held.append(lib.make(b"malloc", 24)); lib.discard(lib.make(b"malloc", 24))
    random.Random(1).shuffle(held)
    for block in held[:20_000]: lib.discard(block)
    own = [mmap.mmap(-1, 4096) for _ in range(10_000)]
"""


@pytest.mark.wide
@pytest.mark.slow
def test_more_live_blocks_than_an_older_kernel_has_mappings(script):
    outcome = run(script(MANY_ALIVE + "    lib.discard(held[-1])\n    lib.peek(held[-1], 0)"), env=OLD_KERNEL)
    assert (lines(outcome), outcome.guarded.missed) == (("use-after-free", 4, 8, 9), 0)
    healthy = run(script(MANY_ALIVE), env=OLD_KERNEL)
    assert healthy.verdict == "ok"
    with open("/proc/sys/vm/max_map_count") as limit:
        is_short = int(limit.read()) < 180_000
    assert bool(healthy.guarded.reopened) == ("vm.max_map_count" in "".join(healthy.notes)) == is_short


def test_it_keeps_within_the_memory_limit_and_says_where_it_stopped(script):
    outcome = run(script("lib.hold_blocks(100_000)"), memory="200MB")
    assert outcome.verdict == "ok" and 70_000 < outcome.guarded.missed < 100_000
    assert f"stopped paging for want of memory: {outcome.guarded.missed:,} of" in outcome.notes[0]


def test_little_address_space(tmp_path):
    outcome = run(None, args=["sh", "-c", "ulimit -v 600000; sort /dev/null"])
    assert outcome.verdict == "ok" and "address space" in outcome.notes[0]


def test_a_manifest_and_both_flags(script, tmp_path):
    script(LATE_READ).rename(tmp_path / "repro.py")
    manifest = 'title = "late"\nmode = "guard-all"\n[[expect]]\nverdict = "crash"\ncause = "use-after-free"\n'
    write(tmp_path / "reproducer.toml", manifest)
    assert cli("replay", tmp_path).returncode == 0
    assert cli("run", "--guard", "--guard-all", tmp_path / "repro.py").returncode == 1


@pytest.mark.wide
@pytest.mark.slow
def test_diagnose_tries_it_before_giving_up(script, tmp_path, monkeypatch):
    monkeypatch.setattr(diagnoser, "EXPERIMENTS", (RunOnGuard(),))
    outcome = bindprobe.diagnose(script(LATE_READ), output=tmp_path / "out", seconds=3000)
    assert outcome.explanation.kind == "freed-memory" and "no sampling" in outcome.explanation.experiments[-1].change
    assert 'mode = "guard-all"' in next((tmp_path / "out").rglob("reproducer.toml")).read_text()
