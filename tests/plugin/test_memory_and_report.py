"""The guard, leaks and the HTML report, by flag and by marker."""

import pytest

QUIET = """
    lib.make.restype = type("Block", (ctypes.c_void_p,), {})
    def test_before(): lib.discard(lib.make(b"malloc", 32))
    MARK
    def test_stale():
        block = lib.make(b"malloc", 32)
        lib.discard(block)
        lib.peek(block, 0)
    MARK
    def test_wrong(): assert 1 == 2
    MARK
    def test_after(tmp_path): lib.discard(lib.make(b"malloc", 32))
"""
RESULTS = {"test_before": "passed", "test_stale": "failure", "test_wrong": "failure", "test_after": "passed"}


@pytest.mark.wide(but=[0])
@pytest.mark.slow
@pytest.mark.parametrize(
    ("mark", "flags"),
    [("", ["--bindprobe-guard"]), ("", ["--bindprobe-guard", "-n2"]), ("@pytest.mark.bindprobe(guard=True)", [])],
    ids=["flag", "xdist", "marker"],
)
def test_the_guard_names_three_lines(suite, run, heap, mark, flags):
    suite(QUIET.replace("MARK", mark), library=heap)
    ran = run(*flags)
    assert ran.results == RESULTS, ran.output
    assert "use after free" in ran.texts["test_stale"]
    for words in ('block = lib.make(b"malloc", 32)', "lib.discard(block)", "lib.peek(block, 0)"):
        assert words in ran.texts["test_stale"]
    assert "assert 1 == 2" in ran.texts["test_wrong"]


def test_without_the_guard_that_bug_is_silent(suite, run, heap):
    suite(QUIET.replace("MARK", ""), library=heap)
    assert run("--bindprobe").results == RESULTS | {"test_stale": "passed"}


@pytest.mark.slow
def test_leaks(suite, run, heap):
    suite(
        """
        import logging, warnings
        pytestmark = pytest.mark.bindprobe(leaks=True)
        @pytest.fixture
        def size(): return 1000
        def test_leaks(size): lib.lose_bytes(size)
        def test_clean(size): warnings.warn("old"); logging.warning("said"); print(bytearray(size)[0])
        def test_wrong(): assert 1 == 2
        @pytest.mark.bindprobe(expect="leak")
        def test_known(): lib.lose_bytes(64)
        """,
        library=heap,
    )
    ran = run()
    assert list(ran.results.values()) == ["failure", "passed", "failure", "passed"], ran.output
    assert "lose_bytes" in ran.texts["test_leaks"] and "1,000" in ran.texts["test_leaks"]
    assert "assert 1 == 2" in ran.texts["test_wrong"]


@pytest.mark.slow
def test_one_report_holds_every_workers_deaths(suite, run, tmp_path, browser):
    suite("""
        @pytest.mark.parametrize("name", ["<b>one</b>", "two", "three"])
        def test_null(name): lib.write_null()
        def test_throw(): lib.throw_range()
        def test_fine(): pass
    """)
    ran = run("--bindprobe", "-n2", "--bindprobe-report", "out")
    assert "report at" in ran.output
    page = browser.new_page()
    page.goto((tmp_path / "out/index.html").as_uri())
    text = page.locator("body").text_content()
    for words in ("test_null[<b>one</b>]", "test_null[three]", "write_null", "no layer named fc7", "4 failed"):
        assert words in text


@pytest.mark.wide
@pytest.mark.slow
def test_a_marked_test_whose_result_follows_unwritten_memory(suite, run, heap):
    text = """
        lib.make.restype = type("Block", (ctypes.c_void_p,), {})
        @pytest.mark.bindprobe(uninit=True)
        def test_unwritten():
            block = lib.make(b"malloc", 32)
            assert lib.peek(block, 20) == 0
    """
    suite(text, library=heap)
    ran = run()
    assert ran.results == {"test_unwritten": "failure"}, ran.output
    for words in ("uninitialised memory", 'block = lib.make(b"malloc", 32)'):
        assert words in ran.texts["test_unwritten"]


LATE = """
    lib.make.restype = type("Block", (ctypes.c_void_p,), {})
    MARK
    def test_late():
        for _ in range(4): lib.hold_blocks(15_000)
        block = [lib.make(b"malloc", 32) for _ in range(30)][-1]
        lib.discard(block)
        lib.peek(block, 0)
"""


@pytest.mark.wide(but=[0, 1])
@pytest.mark.slow
@pytest.mark.parametrize(
    ("mark", "flags", "result"),
    [
        ("", ["--bindprobe-guard"], "passed"),
        ("", ["--bindprobe-guard-all"], "failure"),
        ("", ["--bindprobe-guard", "-n2"], "passed"),
        ("guard=True", [], "passed"),
        ("guard_all=True", [], "failure"),
        ("guard_all=True", ["--bindprobe-guard"], "failure"),
    ],
)
def test_a_sampling_run_says_so_and_a_full_one_finds_more(suite, run, heap, tmp_path, mark, flags, result):
    suite(LATE.replace("MARK", mark and f"@pytest.mark.bindprobe({mark})"), library=heap)
    ran = run(*flags, "--bindprobe-report", str(tmp_path / "report"))
    assert ran.results == {"test_late": result}, ran.output
    if result == "passed":
        assert ran.output.count("bindprobe: The guard sampled: ") == 1
        assert "The guard sampled: " in (tmp_path / "report/index.html").read_text()
    else:
        assert "use after free" in ran.texts["test_late"]
        assert "--bindprobe-guard-all" in (tmp_path / "report/index.html").read_text()
