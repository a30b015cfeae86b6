import os
import tomllib

import pytest

import bindprobe
from support import ROOT, cli, cli_json, need_python, write

GOOD = "def work(): pass"
BAD = "import ctypes\ndef work(): ctypes.string_at(8)"
OTHER = "import os\ndef work(): os.abort()"
REFUSES = "def work(): raise ValueError('no')"


@pytest.fixture
def case(tmp_path):
    return write(tmp_path / "case.py", "import widget\nwidget.work()\n")


def numbered(*codes):
    return {f"1.{number}": code for number, code in enumerate(codes)}


@pytest.mark.slow
def test_both_edges_with_skipped_releases(publish, case, tmp_path, browser):
    publish("widget", numbered(GOOD, GOOD, BAD, "import absent", BAD, BAD, OTHER, "def (", GOOD, GOOD, BAD))
    status, document = cli_json("bisect", case, "--package", "widget", "--with", "widget==1.4", "--report", tmp_path)
    assert (status, document["first_bad"], document["first_fixed"]) == (0, "1.2", "1.8")
    assert (document["skipped"], document["in_doubt"]) == (["1.3", "1.6", "1.7"], ["1.6", "1.7"])
    assert "or a release before it: 1.6 to 1.7" in document["notes"][1]
    assert [each["environment"] for each in document["outcomes"]][:2] == ["widget==1.0", "widget==1.1"]
    page = browser.new_page()
    page.goto((tmp_path / "index.html").as_uri())
    assert page.locator("#timeline li", has_text="first fixed").locator("b").inner_text() == "1.8"
    assert page.locator("#timeline li.skipped").count() == 3


@pytest.mark.slow
def test_it_finds_a_bad_release_by_itself_and_keeps_to_the_range(publish, case):
    publish("widget", numbered(BAD, GOOD, GOOD, BAD, REFUSES, REFUSES, GOOD))
    found = bindprobe.bisect(case, "widget", oldest="1.1", newest="1.5")
    assert (found["first_bad"], found["first_fixed"], found["last_good"]) == ("1.3", "1.4", "1.2")
    assert "raises ValueError instead" in found["notes"][2]
    assert bindprobe.bisect(case, "widget", oldest="1.1")["skipped"] == ["1.4", "1.5"]


def test_a_regression_whose_fix_lets_a_callbacks_exception_through(publish, tmp_path):
    calls, dies = "def work(then): then()", "import ctypes\ndef work(then): ctypes.string_at(8)"
    publish("widget", numbered("def work(): pass", calls, dies, calls))
    case = write(tmp_path / "case.py", "import widget\ndef then():\n    raise KeyError\nwidget.work(then)")
    found = bindprobe.bisect(case, "widget", requirements="widget==1.2")
    assert (found["last_good"], found["first_bad"], found["first_fixed"]) == ("1.1", "1.2", "1.3")


@pytest.mark.slow
def test_a_bug_that_comes_and_goes(publish, case):
    rare = "import ctypes, os\ndef work(): os.urandom(1)[0] % 2 or ctypes.string_at(8)"
    publish("widget", numbered(rare, rare, rare, GOOD))
    found = bindprobe.bisect(case, "widget", requirements="widget==1.1", repeat=18)
    assert (found["first_bad"], found["first_fixed"]) == ("1.0", "1.3")


@pytest.mark.slow
def test_an_old_release_gets_dependencies_that_fit(publish, case):
    publish("base", {"1.0": "old = new = 1", "2.0": "new = 1"})
    publish("widget", numbered(f"from base import old\n{GOOD}", f"from base import old\n{BAD}", BAD), ["base"])
    found = bindprobe.bisect(case, "widget")
    assert (found["first_bad"], found["first_fixed"], found["skipped"]) == ("1.1", None, [])


@pytest.mark.slow
def test_the_guard_sees_through_a_release_that_only_stopped_crashing(publish, case, heap):
    start = f"import ctypes as c\nlib = c.CDLL({str(heap)!r})\nlib.make.restype = c.c_void_p\n"
    stale = start + "def work(): block = c.c_void_p(lib.make(b'malloc', 9)); lib.discard(block); lib.peek(block, 0)"
    publish("widget", numbered(f"{stale}; c.string_at(8)", stale, GOOD))
    assert bindprobe.bisect(case, "widget")["first_fixed"] == "1.1"
    assert bindprobe.bisect(case, "widget", guard=True)["first_fixed"] == "1.2"


@pytest.mark.slow
def test_bad_requests(publish, case):
    publish("widget", numbered(GOOD))
    for options, status, words in [
        (["widget"], 2, "shows no bug"),
        (["widget==1"], 2, "bare name"),
        (["widget", "--from", "soon"], 2, "not a version"),
        (["widget", "--from", "7"], 2, "They go from"),
        (["absent"], 3, "no releases"),
    ]:
        done = cli("bisect", case, "--package", *options)
        assert done.returncode == status and words in done.stderr, done.stderr


@pytest.mark.wide
@pytest.mark.downloads
def test_diagnose_a_real_bug(tmp_path):
    need_python("3.11")
    text = (ROOT / "reproducers/multidict-new-without-init/repro.py").read_text()
    path = write(tmp_path / "case.py", f"import json\nsettings = json.dumps([1])\n{text}")
    options = "--with", "multidict==6.7.1", "--python", "3.11", "--env", "TOKEN=hunter2-Hunter2", "--time", "3000"
    status, document = cli_json("diagnose", path, "-o", tmp_path / "out", *options)
    assert (status, document["package"], document["first_fixed"]) == (1, "multidict", "6.8.0")
    assert "failed" not in {step["state"] for step in document["steps"]}, document["steps"]
    assert document["outcomes"][0]["known_bug"]["name"] == "multidict-new-without-init"
    report = (tmp_path / "out/report.md").read_text()
    for words in (
        "```python\nimport multidict\n",
        "md_calc_identity",
        "multidict 6.7.1",
        "First fixed: multidict 6.8.0",
    ):
        assert words in report
    assert not any(words in report for words in ("hunter2", str(tmp_path), os.path.expanduser("~") + "/", "json"))
    manifest = tomllib.loads((tmp_path / "out/reproducer/reproducer.toml").read_text())
    assert [each["verdict"] for each in manifest["expect"]] == ["crash", "ok"]
    assert cli("replay", tmp_path / "out").returncode == 0
    assert "first fixed" in (tmp_path / "out/index.html").read_text()


@pytest.mark.wide
@pytest.mark.slow
def test_a_step_that_does_not_apply_is_named_and_the_rest_arrives(script, heap, tmp_path):
    text = "lib.make.restype = ctypes.c_void_p\nblock = ctypes.c_void_p(lib.make(b'malloc', 32))\nlib.discard(block)\n"
    outcome = bindprobe.diagnose(script(f"{text}lib.peek(block, 0)", library=heap), tmp_path / "out")
    report = (tmp_path / "out/report.md").read_text()
    assert outcome.cause == "use-after-free"
    for words in ("Allocated at line", "Freed at line", "Used at line", "bisect, skipped", "--package"):
        assert words in report
    assert str(heap.parent) not in report
    assert cli("replay", tmp_path / "out").returncode == 0


@pytest.mark.slow
def test_diagnose_a_script_that_passes(tmp_path):
    done = cli("diagnose", write(tmp_path / "case.py", "print(1)"), "-o", tmp_path / "out")
    assert done.returncode == 0 and "No bug was found" in (tmp_path / "out/report.md").read_text()
    assert not (tmp_path / "out/reproducer").exists()


@pytest.mark.wide
@pytest.mark.slow
def test_a_pasted_function_that_nothing_runs_does_not_pass(tmp_path):
    text = "def main():\n    import ctypes; ctypes.string_at(8)"
    done = cli("reduce", write(tmp_path / "case.py", text), "-o", tmp_path / "short.py")
    assert done.returncode == 3 and done.stderr.strip().endswith("main()")
    assert bindprobe.run(write(tmp_path / "case.py", f"{text}\nmain()")).verdict == "crash"
