"""Short seeded searches: each suite finds what is there to find, and nothing where there is nothing."""

import json
import shutil
import tomllib
from itertools import islice

import pytest

import bindprobe
from bindprobe.fuzzing.suites import bucketing, drawing, optimizers, programs, scopes
from support import MXNET, ROOT, cli, cli_json, need_for_replay, need_mxnet, need_python, need_torch, write

OLD_MXNET = ["--with", "mxnet==1.0.0.post4", "--override", "numpy==1.23.5", "--python", "3.11"]
FAULTS = "BINDPROBE_REFERENCE_FAULTS"


def search(suite, corpus, count, *options, **keywords):
    arguments = ["--suite", suite, "--corpus", corpus, "--programs", count, "--seed", "1", "--time", "inf"]
    return cli_json("fuzz", *arguments, *options, **keywords)


def script_of(outcome):
    with open(outcome["source"]) as file:
        return file.read()


def assert_replays(corpus, **keywords):
    assert {outcome.expectation.differences for outcome in bindprobe.replay(corpus, **keywords)} == {()}


@pytest.mark.wide
@pytest.mark.downloads
def test_optimizers_finds_the_nag_defect_and_then_knows_it(tmp_path):
    need_mxnet()
    corpus = shutil.copytree(ROOT / "corpus/optimizers", tmp_path / "corpus", ignore=shutil.ignore_patterns("*-nag-*"))
    code, first = search("optimizers", corpus, 250, *MXNET.flags())
    new = [outcome for outcome in first["outcomes"] if not outcome["known_bug"]]
    assert (code, first["programs"], {outcome["verdict"] for outcome in new}) == (1, 250, {"mismatch"})
    for outcome in new:
        assert "NAG(" in script_of(outcome) and "momentum" in script_of(outcome)
        assert len(script_of(outcome).splitlines()) <= 12
    folders = sorted(corpus.iterdir())

    code, second = search("optimizers", corpus, 250, *MXNET.flags(), "-j", "2")
    assert (code, sorted(corpus.iterdir())) == (0, folders)
    assert {outcome["signature"] for outcome in new} <= {outcome["signature"] for outcome in second["outcomes"]}
    assert second["executions"] > second["programs"]  # It went on past them.
    assert_replays(new[0]["source"].removesuffix("repro.py"))


@pytest.mark.wide
@pytest.mark.downloads
def test_bucketing_finds_the_unnamed_layer_abort(tmp_path):
    need_mxnet()
    corpus = shutil.copytree(
        ROOT / "corpus/bucketing", tmp_path / "corpus", ignore=shutil.ignore_patterns("*-df9ded57")
    )
    code, document = search("bucketing", corpus, 60, *OLD_MXNET)
    (abort,) = [outcome for outcome in document["outcomes"] if outcome["exception"] == "std::out_of_range"]
    assert (code, abort["signal"], "name=" in script_of(abort)) == (1, "SIGABRT", False)
    assert_replays(abort["source"].removesuffix("repro.py"))
    assert bindprobe.diff(abort["source"], requirements=MXNET.requirements, python="3.11").verdict == "ok"


@pytest.mark.wide
@pytest.mark.downloads
def test_bucketing_agrees_with_mxnet_apart_from_the_corpus(tmp_path):
    need_mxnet()
    corpus = shutil.copytree(ROOT / "corpus/bucketing", tmp_path / "corpus")
    code, document = search("bucketing", corpus, 150, *MXNET.flags())
    assert (code, document["programs"], document["unchecked"]) == (0, 150, 0)


@pytest.mark.wide(but=[1])
@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ("optimizer-state-freed", 'optimizer="adam"', "epoch 0"),
        ("predictor-outputs-escape", "predict_with", "Predictor"),
    ],
)
def test_scopes_finds_each_fault_in_a_few_lines(tmp_path, fault, code, words):
    status, document = search("scopes", tmp_path, 80, env={FAULTS: fault})
    assert status == 1
    assert any(code in script_of(outcome) and words in outcome["message"] for outcome in document["outcomes"])
    for outcome in document["outcomes"]:
        assert len(script_of(outcome).splitlines()) <= 14
        assert bindprobe.run(outcome["source"], reference=True, cwd=tmp_path).verdict == "ok"
    assert_replays(tmp_path)


@pytest.mark.wide
@pytest.mark.slow
def test_scopes_finds_nothing_without_a_fault_and_leaves_nothing(tmp_path):
    options = ["--suite", "scopes", "--programs", "200", "--seed", "1", "--time", "inf"]
    done = cli("fuzz", *options, cwd=tmp_path)
    assert (done.returncode, "found nothing new. It ran 200 programs" in done.stdout) == (0, True)
    assert list(tmp_path.iterdir()) == []


def test_a_target_without_the_library_is_unchecked(tmp_path):
    need_python("3.11")
    code, document = search("optimizers", tmp_path, 5, "--python", "3.11")
    assert (code, "No module named 'mxnet'" in document["outcomes"][0]["message"]) == (3, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--suite", "scope"], "Choose from"),
        (["--suite", "scopes", "--time", "0"], "--time"),
        (["--suite", "scopes", "--with", "numpy"], "engine alone"),
        (["--suite", "scopes", "--env", f"{FAULTS}=typo"], "The faults are"),
        (["--suite", "scopes", "--corpus", "damaged"], "finding.json is damaged"),
        (["--suite", "scopes", "--corpus", "damaged/a/finding.json"], "not a folder"),
    ],
)
def test_bad_requests(tmp_path, options, words):
    write(tmp_path / "damaged/a/finding.json", "{")
    done = cli("fuzz", *options, cwd=tmp_path)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("suite", [optimizers.SUITE, bucketing.SUITE, scopes.SUITE], ids=lambda suite: suite.name)
def test_a_seed_repeats_and_whatever_is_left_of_a_program_is_a_script(suite):
    drawn = list(islice(drawing.programs(suite.strategies, 5), 40))
    assert drawn == list(islice(drawing.programs(suite.strategies, 5), 40))
    assert drawn != list(islice(drawing.programs(suite.strategies, 6), 40))
    for program in drawn:
        assert (
            programs.shrunk(program, lambda smaller: compile(suite.listings(smaller)[0].text, "", "exec") is None)
            == program
        )


def test_shrinking_keeps_just_what_is_needed():
    program = {"a": 1, "b": 0.0, "body": [{"do": "x"}, {"do": "block", "body": [{"do": "y", "c": "d", "e": 2}]}]}
    smallest = programs.shrunk(program, lambda smaller: {"b=0", "c=d"} <= programs.features(smaller))
    assert smallest == {"b": 0.0, "body": [{"do": "y", "c": "d"}]}


FINDINGS = sorted(path.parent for path in (ROOT / "corpus").rglob("finding.json"))
LAST_IN = {folder.parent.name: place for place, folder in enumerate(FINDINGS)}
ONE_OF_EACH = [LAST_IN[name] for name in ("bucketing", "optimizers", "scopes", "multidict", "rapidjson")]


@pytest.mark.wide(but=ONE_OF_EACH)
@pytest.mark.downloads
@pytest.mark.parametrize("folder", FINDINGS, ids=lambda folder: folder.name)
def test_the_corpus_replays_and_is_explained(folder):
    need_for_replay(folder)
    manifest = tomllib.loads((folder / "reproducer.toml").read_text())
    assert manifest["description"]
    assert json.loads((folder / "finding.json").read_text())["format"] == 1
    assert_replays(folder, python=need_torch() if "needs" in manifest else None)
