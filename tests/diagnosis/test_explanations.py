"""What `diagnose` concludes from the guard, the meter and another release, and what it says when it cannot."""

import math

import pytest

import bindprobe
from bindprobe.diagnosis import diagnoser
from bindprobe.diagnosis.contrast import chance, contrast
from bindprobe.diagnosis.experiments.other_bugs import LookForOtherBugs
from bindprobe.model.case import Case
from bindprobe.reduction.controls import Control
from bindprobe.reduction.observation import RUNS_FOR_A_RARE_BUG, excluded_rate, observe
from bindprobe.running.python.edits.omission import without_statement
from support import cli, cli_json, write

BLOCK = "lib.make.restype = ctypes.c_void_p\nblock = ctypes.c_void_p(lib.make(b'malloc', {size}))\n"
# Counts the runs in a file outside the script's folder, which stands in for chance.
COUNTED = "import os\ncount = os.open({0!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)\nos.write(count, b'.')\n"
COUNTED += "run = os.fstat(count).st_size\n"


@pytest.fixture
def only(monkeypatch):
    """Leaves out all experiments but those named, to save time."""

    def keep(*names):
        monkeypatch.setattr(diagnoser, "EXPERIMENTS", [each for each in diagnoser.EXPERIMENTS if each.name in names])

    return keep


def diagnosed(path, check=None):
    return diagnoser.diagnose_case(Case(path), check, None, 3000, None, is_sandboxed=True)


def counts(explanation):
    return [(each.failures, each.runs) for each in explanation.experiments]


def test_the_chance_is_fishers():
    assert chance(3, 3, 3) == pytest.approx(1 / 20)
    assert chance(5, 20, 20) == pytest.approx(math.comb(20, 5) / math.comb(40, 5))
    assert excluded_rate(RUNS_FOR_A_RARE_BUG) <= 0.05 < excluded_rate(RUNS_FOR_A_RARE_BUG - 1)


def test_a_bug_that_goes_by_itself_is_not_credited_to_a_change(tmp_path, only):
    only()
    path = write(tmp_path / "case/case.py", COUNTED.format(str(tmp_path / "count")) + "run > 1 or os.abort()")
    found = contrast(diagnosed(path), Control("unchanged"), seconds=3)
    assert not found.is_significant and not found.stopped_by


def test_a_time_out_is_no_pass(tmp_path, only):
    only()
    diagnosis = diagnosed(write(tmp_path / "case.py", "import os\nos.abort()"))
    waits = Control("when it waits", lambda case: Case(case.script, text="import time; time.sleep(600)", timeout=0.2))
    found = contrast(diagnosis, waits)
    assert (found.is_significant, found.passes, found.stopped_by.verdict) == (False, [], "hang")


@pytest.mark.slow
def test_a_rare_failure_is_found_and_not_credited_to_a_check(tmp_path, monkeypatch):
    monkeypatch.setattr("bindprobe.reduction.observation._SECONDS_BEFORE_CREDITING_A_CHECK", 3000)
    text = COUNTED.format(str(tmp_path / "count")) + "run in (2, 12) and os.abort()"
    seen = observe(Case(write(tmp_path / "case/case.py", text)), None, 3000)
    assert (seen.check.name, seen.outcome.verdict) == ("run", "crash")


def test_an_ok_says_what_it_could_not_exclude(tmp_path):
    outcome = bindprobe.diagnose(write(tmp_path / "case.py", "print(1)"), tmp_path / "out", seconds=0.001)
    notes = " ".join(outcome.notes)
    assert (outcome.verdict, outcome.explanation, outcome.runs) == ("ok", None, 1)
    assert "before the time ended" in notes and "no time to run it on the guard" in notes
    assert "before the time ended" in (tmp_path / "out/report.md").read_text()


@pytest.mark.parametrize(
    ("misuse", "kind"),
    [("lib.discard(block)\nlib.peek(block, 0)", "freed-memory"), ("lib.poke(block, 32)", "overflow")],
)
def test_a_misuse_that_only_the_guard_shows(script, heap, only, misuse, kind):
    only("guard")
    explanation = diagnosed(script(BLOCK.format(size=32) + misuse, library=heap)).explanation
    assert (explanation.kind, counts(explanation)) == (kind, [(0, 1), (1, 1)])
    assert "In case.py, it was allocated at line 3" in explanation.text


def test_a_misuse_is_the_cause_of_a_later_failure_that_needs_it(script, heap, only):
    only("guard")
    text = "ctypes.memset(block, 1, 32)\nlib.discard(block)\nkept = lib.peek(block, 8) == lib.peek(block, 0) == 1\n"
    diagnosis = diagnosed(script(f"{BLOCK.format(size=32)}{text}assert kept", library=heap))
    assert (diagnosis.explanation.kind, diagnosis.other_findings) == ("freed-memory", [])
    assert "fails 0 of" in diagnosis.explanation.text and "freed blocks are kept" in diagnosis.explanation.text


@pytest.mark.slow
@pytest.mark.parametrize("failure", ["lib.peek(block, 0) + {}['typo']", "value = lib.peek(block, 0)\nvalue.size"])
def test_a_misuse_is_not_the_cause_of_a_mistake_beside_it(script, heap, only, failure):
    only("guard")
    diagnosis = diagnosed(script(f"{BLOCK.format(size=32)}lib.discard(block)\n{failure}", library=heap))
    assert (diagnosis.explanation, [each.cause for each in diagnosis.other_findings]) == (None, ["use-after-free"])


@pytest.mark.slow
def test_three_bugs_are_told_apart(script, heap, tmp_path, browser):
    text = "lib.discard(block)\nlib.peek(block, 0)\nvalue = ctypes.string_at(8)\nprint(value)\nlib.poke(None, 0)"
    status, document = cli_json("diagnose", script(BLOCK.format(size=32) + text, library=heap), "-o", tmp_path / "out")
    (outcome,) = document["outcomes"]
    assert (status, outcome["cause"]) == (1, "null-dereference")
    assert (outcome["explanation"] or {"kind": None})["kind"] != "freed-memory"
    others = [(each["cause"], each["line"]) for each in document["other_findings"]]
    assert others == [("use-after-free", 5), ("null-dereference", 8)]
    assert document["bug_report"].count("Another bug") == 2
    assert (tmp_path / "out/report.md").read_text().startswith(document["bug_report"])
    page = browser.new_page()
    page.goto((tmp_path / "out/index.html").as_uri())
    assert page.locator("section.other").count() == 2


@pytest.mark.wide
@pytest.mark.slow
def test_of_failures_that_take_turns_a_crash_leads_and_the_other_is_listed(script, tmp_path, only):
    only()
    turns = "assert run > 1\nrun == 2 and lib.write_null()\nrun == 3 and lib.read_at(None)"
    diagnosis = diagnosed(script(COUNTED.format(str(tmp_path / "count")) + turns, "case/case.py"))
    diagnosis.run_again()
    diagnosis.run_again()
    LookForOtherBugs().attempt(diagnosis)
    assert [each.culprit.function for each in (diagnosis.outcome, *diagnosis.other_findings)] == [
        "write_null",
        "read_at",
    ]


@pytest.mark.slow
def test_a_leak_is_set_against_an_empty_function(script, heap, only):
    only("leak")
    explanation = diagnosed(script("def step():\n    lib.lose_bytes(640)", library=heap)).explanation
    assert (explanation.kind, counts(explanation)) == ("leak", [(1, 1), (0, 1)])
    assert "`lose_bytes`, at line 3 of case.py" in explanation.text


@pytest.mark.wide
@pytest.mark.slow
def test_a_wrong_result_leads_every_view_with_its_cause(publish, tmp_path, browser):
    publish("widget", {"1.0": "def work(): return 'right'", "1.1": "def work(): return '<b>@wrong</b>'"})
    case = write(tmp_path / "case.py", "import widget\nprint(widget.work())\n")
    done = cli("diagnose", case, "-o", tmp_path / "out", "--with", "widget==1.1", "--against", "widget==1.0")
    lead = "It depends on the release: differs in "
    assert done.returncode == 1 and done.stdout.startswith(lead)
    paragraph = (tmp_path / "out/report.md").read_text().split("\n\n")[1]
    assert paragraph.startswith(lead) and "wrong" in paragraph and not {"<", "@"} & set(paragraph)
    page = browser.new_page()
    page.goto((tmp_path / "out/index.html").as_uri())
    assert page.locator("h1").inner_text().startswith(lead) and "<b>@wrong</b>" in page.inner_text("main .lead")


@pytest.mark.parametrize(
    ("text", "line", "left"),
    [
        ("a = 1\nb = f(\n  2)\nc = 3\n", 3, "a = 1\npass\n\nc = 3\n"),
        ("for x in y:\n    é = 1; g(x)\n", 2, "for x in y:\n    é = 1; pass\n"),
        ("with f():\n    g()\nh()", 1, "pass\n\nh()"),
        ("pass", 1, None),
    ],
)
def test_a_statement_is_left_out_and_no_line_moves(text, line, left):
    assert without_statement(text, line) == left
