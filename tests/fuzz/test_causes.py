"""Crashes are one finding when an experiment shows that they have one cause, and never otherwise."""

import math

import pytest

from bindprobe.fuzzing import listing
from bindprobe.fuzzing.findings import Finding, Symptom
from bindprobe.fuzzing.modules.avoidance import Avoidance
from bindprobe.fuzzing.modules.crashes import CrashedProgram, object_in_state
from bindprobe.fuzzing.modules.description import ModuleDescription
from bindprobe.fuzzing.modules.examination import CrashExamination
from bindprobe.fuzzing.modules.same_bug import symptom_keys
from bindprobe.fuzzing.target.steps import Step
from bindprobe.model.outcome import Frame, Outcome, Script, Verdict
from fuzz.fuzzed import built, fuzz, titles
from support import write

EMPTY_TABLE = "SIGSEGV on a Table that was made with no arguments"


@pytest.mark.wide
@pytest.mark.slow
def test_a_known_crash_of_an_empty_object_does_not_hide_another_in_its_class(tmp_path):
    corpus = tmp_path / "corpus"
    _, first = fuzz("tables", built("tables", tmp_path / "before"), corpus, 1500)
    assert titles(first) == [EMPTY_TABLE]

    status, second = fuzz("tables", built("tables", tmp_path / "after", "RESIZE_BUG"), corpus, 1500)
    (new,) = [outcome for outcome in second["outcomes"] if not outcome["known_bug"]]
    assert (status, new["culprit"]["function"]) == (1, "table_resize")
    assert new["notes"][0] == "SIGSEGV in Table.resize. It takes ordinary use."


@pytest.mark.slow
def test_two_crashes_in_a_class_that_takes_no_arguments_are_two_findings(tmp_path):
    healthy = "".join(f"    def fine{number}(self): return 1\n" for number in range(3))
    write(
        tmp_path / "lib/pair.py",
        "import ctypes\nclass Pair:\n"
        f"    def left(self): ctypes.string_at(8)\n    def right(self): ctypes.wstring_at(8)\n{healthy}",
    )
    _, document = fuzz("pair", tmp_path / "lib", tmp_path / "corpus", 500)
    assert titles(document) == ["SIGSEGV in Pair.left", "SIGSEGV in Pair.right"]


def test_a_class_whose_members_all_die_is_one_finding(tmp_path):
    methods = "".join(
        f"    def get{n}(self): ctypes.{name}(8)\n" for n, name in enumerate(["string_at", "wstring_at"] * 4)
    )
    write(tmp_path / "lib/hollow.py", f"import ctypes\nclass Row:\n{methods}")
    _, document = fuzz("hollow", tmp_path / "lib", tmp_path / "corpus", 500)
    assert titles(document) == ["SIGSEGV on a Row that was made with no arguments"]


@pytest.mark.slow
def test_members_that_die_of_one_cleared_attribute_are_one_finding(tmp_path):
    healthy = "".join(f"    def fine{number}(self): return 1\n" for number in range(3))
    write(
        tmp_path / "lib/leaf.py",
        "import ctypes\nclass Leaf:\n    __slots__ = ['tree']\n    def __init__(self): self.tree = 1\n"
        "    def left(self): getattr(self, 'tree', None) is None and ctypes.string_at(8)\n"
        f"    def right(self): getattr(self, 'tree', None) is None and ctypes.wstring_at(8)\n{healthy}",
    )
    _, document = fuzz("leaf", tmp_path / "lib", tmp_path / "corpus", 500)
    cleared = [title for title in titles(document) if "never initialised" not in title]
    assert cleared == ["SIGSEGV after Leaf.tree is deleted or set to None"]


def test_what_has_killed_is_avoided_narrowly_and_never_for_good():
    avoidance, made_empty = Avoidance(), Step(("lib.Table()",), 1, "lib.Table", role="construct")
    lengths = []
    for _ in range(3):
        start = avoidance.now
        avoidance.blame_call(made_empty, None, good=())
        assert avoidance.current() == {(None, "lib.Table", ())}
        while avoidance.current():
            avoidance.now += 1000
        lengths.append(avoidance.now - start)
    assert lengths == sorted(set(lengths))


@pytest.mark.wide
@pytest.mark.slow
def test_a_family_of_classes_is_one_cause_and_so_is_a_call_that_breaks_its_object(tmp_path):
    _, document = fuzz("nodes", built("nodes", tmp_path / "lib"), tmp_path / "corpus", 1500)
    first, *tricks = [outcome["finding"] for outcome in document["outcomes"]]
    assert first == {"title": "SIGSEGV on an object that Shelf.drop left broken", "is_ordinary": True}
    assert sorted((each["title"], each["is_ordinary"]) for each in tricks) == [
        ("SIGSEGV on a Gauge that was never initialised", False),
        ("SIGSEGV on a Node that was never initialised", False),
    ]
    assert document["waiting"] == 0


def test_a_report_of_undefined_behaviour_is_titled_by_its_cause():
    login = Step(("tiny.login('')",), 1, "tiny.login")
    examination = CrashExamination(CrashedProgram([login]), ModuleDescription(["tiny"]), {}, [], math.inf)
    report = Outcome(Verdict.CRASH, cause="undefined-behaviour", sanitizer="undefined")
    assert examination._title(report, None) == "undefined-behaviour in tiny.login"


def test_one_throw_is_one_cause_whoever_fails_to_catch_it():
    def keys(caller, message):
        frames = [Frame("native", name, "geo.so", offset=at) for name, at in [("check", 16), (caller, 99)]]
        thrown = Outcome(Verdict.CRASH, cause="uncaught-exception", exception="Bad", message=message, frames=frames)
        return symptom_keys([thrown], None)

    assert keys("slice", "out of range") & keys("offset", "out of range")
    assert not keys("slice", "out of range") & keys("offset", "not closed")


def test_a_list_has_no_title_twice_and_shows_each_kind_of_fault_before_any_repeats():
    def finding(title, cause, line, rank=0):
        outcome = Outcome(Verdict.CRASH, cause=cause, line=1, script=Script("repro.py", line))
        return Finding(Symptom(line), f"SIGSEGV:f:{len(line):08}", title, outcome, rank=rank)

    found = [
        finding("SIGSEGV on a Box", "null-dereference", "Box.__new__(Box).size", rank=3),
        finding("SIGSEGV in lib.load", "null-dereference", "lib.load(None)"),
        finding("SIGSEGV in lib.load", "null-dereference", "lib.load('')"),
        finding("SIGFPE in lib.share", "arithmetic-error", "lib.share(0)"),
    ]
    assert listing.distinct_titles(listing.in_order(found)) == [
        "SIGSEGV in lib.load (lib.load(None))",
        "SIGFPE in lib.share",
        "SIGSEGV in lib.load (lib.load(''))",
        "SIGSEGV on a Box",
    ]


@pytest.mark.parametrize("words", ["an iterator", "an Unpacker", "an _Element", "a Union", "a UUID", "a Table"])
def test_a_title_has_the_right_article(words):
    assert object_in_state(("empty", f"library.{words.split()[1]}")).startswith(f"{words} that ")
