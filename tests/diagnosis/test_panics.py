"""Rust panics, and fixes that raise a proper exception."""

from dataclasses import replace

import pytest

import bindprobe
from bindprobe.checks import Plain
from bindprobe.diagnosis.experiments.panic import LocatePanic
from bindprobe.diagnosis.hints import advise
from bindprobe.identity.symbols import abridged
from bindprobe.logs.panics import unless_a_panic_was_ignored, with_panic_site
from bindprobe.model.case import Case
from bindprobe.model.outcome import Frame, Outcome, Thread, Verdict
from bindprobe.report.headlines import headline
from diagnosed import diagnosis_of
from support import ROOT, need_python, write

CAUGHT = "thread '<unnamed>' panicked at src/early.rs:3:1:\nsomething else\n"


@pytest.mark.parametrize(
    "stderr",
    [
        f"{CAUGHT}thread '<unnamed>' (71) panicked at src/rows.rs:12:5:\nindex 7 is out of range\n{CAUGHT}",
        "thread '<unnamed>' panicked at 'index 9 is out of range', src/rows.rs:12:5\n",
        "thread 'thread 'a' panicked at 'b' panicked at 'index 7 is out of range', src/rows.rs:12:5\n",
    ],
)
def test_the_place_is_that_of_the_panic_that_was_raised(stderr):
    raised = Outcome(Verdict.ERROR, exception="PanicException", message="index 7 is out of range", stderr=stderr)
    culprit = with_panic_site(raised).culprit
    assert (culprit.file, culprit.line) == ("src/rows.rs", 12)


def test_a_panic_is_shown_by_its_place_in_its_crate():
    stderr = "thread 'a' panicked at /root/.cargo/registry/src/index-19/rows-0.6.0/src/lib.rs:12:5:\nno row\n"
    raised = Outcome(Verdict.ERROR, "case.py", exception="PanicException", message="no row", stderr=stderr)
    assert headline(with_panic_site(raised)) == "case.py raises PanicException in rows-0.6.0/src/lib.rs:12"


def test_a_long_rust_name_keeps_the_type_that_it_is_implemented_for():
    name = "serde::de::impls::<impl serde::de::Deserialize for alloc::boxed::Box<T>>::deserialize"
    assert abridged(name) == "serde::de::impls::<impl Deserialize for Box<T>>::deserialize"


@pytest.mark.parametrize(("outer", "words"), [("_core.so", "entered it again"), ("other.so", "release the GIL")])
def test_a_wait_under_the_gil_gets_advice_that_fits_its_stack(outer, words):
    frames = Frame("native", "lock", "_core.so"), Frame("python", "factory"), Frame("native", "insert", outer)
    hang = Outcome(Verdict.HANG, cause="blocked", frames=frames, culprit=frames[0])
    for holds_gil in (True, False):
        hints = advise(replace(hang, threads=(Thread(holds_gil=holds_gil, frames=frames),))).hints
        assert any(words in hint.text for hint in hints) is holds_gil


def test_a_panic_that_was_caught_is_not_blamed_for_a_later_error():
    raised = Outcome(Verdict.ERROR, exception="KeyError", message="'rows'", stderr=CAUGHT)
    assert with_panic_site(raised) == raised


RAISED = """Traceback (most recent call last):
  File "/work/app.py", line 7, in <module>
    shrink(page)
{}pyo3_runtime.PanicException: called `Option::unwrap()` on a `None` value
"""
IN_PACKAGE = '  File "/env/site-packages/{0}/core.py", line 51, in {0}\n    return self._inner.run()\n'


def test_the_exception_alone_is_a_panic_and_its_stock_words_merge_no_logs(tmp_path):
    frames = ["", "", IN_PACKAGE.format("rows"), IN_PACKAGE.format("rows"), IN_PACKAGE.format("pages")]
    for number, inner in enumerate(frames):
        write(tmp_path / f"{number}.log", RAISED.format(inner))
    outcomes = bindprobe.triage(tmp_path)
    assert [each.cause for each in outcomes] == ["panic"] * 5
    signatures = [each.signature for each in outcomes]
    assert [signatures.count(each) for each in signatures] == [1, 1, 2, 2, 1]


def test_the_exception_and_rusts_own_report_count_once_however_far_apart(tmp_path):
    log = write(tmp_path / "ci.log", RAISED.format("") + "collecting\n" * 40 + CAUGHT)
    assert [each.log_format for each in bindprobe.triage(log)] == ["rust_panic"]


@pytest.mark.parametrize("heading", ["Exception in thread Thread-1 (work):", "Exception ignored in: <function f>"])
def test_a_panic_that_python_only_prints_is_no_pass(heading):
    earlier = RAISED.format("").replace("pyo3_runtime.PanicException", "KeyError")
    chained = f"{earlier}\nDuring handling of the above exception, another exception occurred:\n\n"
    for before in ("", chained):
        stderr = f"{CAUGHT}{heading}\n{before}{RAISED.format(IN_PACKAGE.format('rows'))}"
        outcome = unless_a_panic_was_ignored(Outcome(Verdict.OK, stderr=stderr))
        assert (outcome.verdict, [frame.line for frame in outcome.frames]) == (Verdict.ERROR, [51, 7])
    handled = Outcome(Verdict.OK, stderr=f"{heading}\n{earlier}{RAISED.format('')}")
    assert unless_a_panic_was_ignored(handled) == handled


@pytest.mark.downloads
def test_a_real_panic_that_ends_only_a_thread(tmp_path):
    code = "import threading, pycrdt\ndoc = pycrdt.Doc()\nthreading.Thread(target=lambda: doc.get_state()).start()"
    outcome = bindprobe.run(
        write(tmp_path / "case.py", code), requirements="pycrdt==0.8.24", python=need_python("3.11")
    )
    assert (outcome.verdict, outcome.cause, outcome.line, outcome.phase) == (Verdict.ERROR, "panic", 3, None)
    assert "unsendable" in advise(outcome).hints[0].text


@pytest.mark.downloads
def test_a_real_panic_on_a_pool_of_threads(monkeypatch):
    monkeypatch.delenv("RUST_BACKTRACE", raising=False)
    environment = bindprobe.Environment(("tokenizers==0.13.3",), python=need_python("3.11"))
    case = Case(ROOT / "reproducers/tokenizers-stride-panic/repro.py", environment=environment)
    diagnosis = diagnosis_of(case, Plain(), LocatePanic())
    assert (diagnosis.outcome.culprit.line, diagnosis.outcome.line) == (319, 17)
    assert diagnosis.explanation.text.startswith("A Rust panic at tokenizers/src/tokenizer/encoding.rs:319")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("later", "fixed"),
    [
        ("def size(n): raise ValueError('too large')", "1.1"),
        ("def work(): raise ValueError('too large')", "1.1"),
        ("def size(): pass", None),
        ("def size(n): raise ValueError('size() is no longer supported')", None),
        ("def label(): raise ValueError('too long')", None),
    ],
)
def test_a_proper_exception_is_a_fix_and_a_changed_api_is_not(publish, tmp_path, later, fixed):
    bad = "n = 0\ndef label(): pass\ndef size(m): globals()['n'] = m\ndef work():\n    if n: raise SystemError('NULL')"
    publish("widget", {"1.0": bad, "1.1": f"{bad}\n{later}"})
    case = write(tmp_path / "case.py", "import widget\nwidget.label()\nwidget.size(9)\nwidget.work()")
    assert bindprobe.bisect(case, "widget", requirements="widget==1.0", repeat=1)["first_fixed"] == fixed


@pytest.mark.slow
def test_a_run_that_the_time_limit_stops_judges_nothing(publish, tmp_path):
    publish("widget", {"1.0": "import os; os.abort()", "1.1": "import time; time.sleep(600)"})
    case = write(tmp_path / "case.py", "import widget")
    found = bindprobe.bisect(case, "widget", requirements="widget==1.0", repeat=1, seconds=3, timeout=900)
    assert [each["state"] for each in found["releases"]] == ["bad", "untested"]
    assert "The time ran out" in found["notes"][-1]
