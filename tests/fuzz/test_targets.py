"""`fuzz --suite optimizers --target`: on a small library with planted faults, and on the real ones."""

import shutil
import subprocess
import sys
import tomllib
from itertools import islice
from pathlib import Path

import pytest

import bindprobe
from bindprobe.fuzzing.suites import programs, targets
from bindprobe.fuzzing.suites.updates import features, scripts
from bindprobe.fuzzing.suites.updates.features import UpdateSymptom
from bindprobe.fuzzing.suites.updates.plan import Plan
from bindprobe.fuzzing.suites.updates.strategies import Drawing
from support import DATA, MXNET, ROOT, cli, cli_json, need, need_mxnet, need_python, need_torch, write

DESCENT = DATA / "descent"
ADAPTER = DESCENT / "adapter.py"
WITHOUT_THAT = shutil.ignore_patterns("*clip-gradient-negative*")


def search(target, corpus, count, **keywords):
    return bindprobe.fuzz(
        suite="optimizers", target=target, corpus=corpus, programs=count, seed=1, seconds=float("inf"), **keywords
    )


def search_descent(corpus, fault, count=60, **keywords):
    return search(ADAPTER, corpus, count, env={"PYTHONPATH": str(DESCENT), "FAULT": fault}, **keywords)


def titles(result):
    return sorted(outcome.finding.title for outcome in result.outcomes)


def test_a_fault_is_one_finding_whose_script_stands_alone(tmp_path):
    first = search_descent(tmp_path, "tail")
    assert (first.exit_code, first.target) == (1, "descent")
    assert titles(first) == ["descent SGD: wrong weights with blocked, size>=16"]
    script = Path(first.outcomes[0].source)
    assert len(script.read_text().splitlines()) <= 12 and "range(17)" in script.read_text()

    def run_alone(fault):
        variables = {"PYTHONPATH": str(DESCENT), "FAULT": fault}
        return subprocess.run([sys.executable, "-B", script], env=variables, capture_output=True, text=True)

    broken, mended = run_alone("tail"), run_alone("")
    assert [line.split()[0] for line in broken.stdout.splitlines()] == ["expected", "actual"]
    assert (broken.returncode, mended.returncode, "bindprobe" in script.read_text()) == (1, 0, False)
    assert {outcome.expectation.differences for outcome in bindprobe.replay(tmp_path)} == {()}

    second = search_descent(tmp_path, "tail", 30)
    assert (second.exit_code, len(list(tmp_path.iterdir()))) == (0, 1)
    assert [outcome.message for outcome in second.outcomes if outcome.known_bug] == ["wrong weights"]


@pytest.mark.wide(but=[0])
@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("strides", "wrong memory beside a view with blocked, layout=strided"),
        ("narrow", "wrong weights with blocked"),
        ("crash", "SIGSEGV with blocked, empty"),
        ("slip", "TypeError from update with blocked, momentum"),
        ("odd", "wrong weights with blocked, momentum=1"),
    ],
)
def test_each_kind_of_fault_is_found(tmp_path, fault, words):
    found = titles(search_descent(tmp_path, fault, 150))
    assert f"descent SGD: {words}" in found and len(found) <= 2


@pytest.mark.slow
def test_an_exception_is_a_finding_that_says_what_was_expected(tmp_path):
    (outcome,) = search_descent(tmp_path, "exception", 30).outcomes
    assert outcome.finding.title == "descent SGD: KeyError from update with blocked, momentum"
    assert outcome.stdout.startswith("expected [0.53")
    assert bindprobe.run(outcome.source, env={"PYTHONPATH": str(DESCENT)}).verdict == "ok"


@pytest.mark.slow
def test_neither_rounding_nor_a_refusal_is_a_finding(tmp_path):
    result = search_descent(tmp_path, "refusal", 200)
    assert (result.exit_code, result.outcomes, result.programs) == (0, [], 200)
    assert result.unchecked and "must be contiguous" in result.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("misspelt", ["blocks=True", "blocked=descent.YES"])
def test_an_optimizer_that_the_adapter_miscalls_is_neither_blamed_nor_passed(tmp_path, misspelt):
    text = ADAPTER.read_text().replace(
        "blocked={plan.implementation == 'blocked'}", f"{{'{misspelt}' if plan.implementation else ''}}"
    )
    result = search(write(tmp_path / "adapter.py", text), tmp_path / "corpus", 30, env={"PYTHONPATH": str(DESCENT)})
    (outcome,) = result.outcomes
    assert result.exit_code == 3 and outcome.message.startswith("No program for blocked SGD could be judged.")


def test_the_first_type_can_be_skipped_like_any_other():
    drawn = islice(Drawing(targets.load(str(ADAPTER)), ["float32"]).programs(1), 20)
    assert {each.get("dtype") for program in drawn for each in program["parameters"]} == {"float64", "float16"}
    with pytest.raises(bindprobe.UsageError, match="leaves no type"):
        Drawing(targets.load(str(ADAPTER)), ["float32", "float64", "float16"])


def test_what_is_skipped_is_not_drawn():
    def drawn(skipped):
        return set().union(*map(programs.features, islice(Drawing(targets.load("torch"), skipped).programs(1), 64)))

    unwanted = {"implementation=fused", "dtype=float16", "nesterov", "reload", "optimizer=Adam"}
    assert unwanted <= drawn([]) and not unwanted & drawn(["fused", "float16", "nesterov", "reload", "Adam"])


@pytest.mark.parametrize("name", ["mxnet", "torch", str(ROOT / "examples/mlx_adapter.py")])
def test_a_seed_repeats_and_whatever_is_left_of_a_program_is_a_script(name):
    target = targets.load(name)
    drawn = list(islice(Drawing(target).programs(5), 8))
    assert drawn == list(islice(Drawing(target).programs(5), 8)) != list(islice(Drawing(target).programs(6), 8))

    def fails_to_compile(program):
        return compile(scripts.printing_all(Plan(program, target)).text, "", "exec") is None

    assert [features.shrunk(program, fails_to_compile) for program in drawn] == drawn


def test_alternatives_explain_only_what_they_list():
    def wrong(*needed, subject="weights"):
        return UpdateSymptom(f"wrong {subject}", family="wrong", features=frozenset(needed))

    known = wrong("dtype=bfloat16|float16", "size>=16")
    assert known.explains(wrong("dtype=float16", "size>=16", "momentum"))
    assert not known.explains(wrong("dtype=float64", "size>=16"))
    assert not known.explains(wrong("dtype=float16|float64", "size>=16"))
    assert known.is_narrowed_by(wrong("dtype=bfloat16|float16"))
    assert not wrong("nesterov", subject="gradient").explains(wrong("nesterov"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--suite", "optimizers", "--target", "pytorch"], "Choose from mxnet, torch, djl"),
        (["--suite", "scopes", "--target", "torch"], "--target goes with"),
        (["--suite", "optimizers", "--target", "torch", "--skip", "fuzed"], "not drawn for torch"),
        (["--suite", "optimizers", "--target", "torch", "--maven", "a:b:1"], "drop --maven"),
    ],
)
def test_bad_requests(tmp_path, options, words):
    done = cli("fuzz", *options, cwd=tmp_path)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("TARGET = ", "OTHER = ", "must set TARGET"),
        ("from typing", "import no_such_library\nfrom typing", r"adapter.py:1: .*must not import its library"),
        ('"momentum"}', '"inertia"}', "has no field 'inertia'"),
        ('"float16")', '"half")', "`dtypes` cannot have 'half'"),
        ("plan.keywords", "plan.kwargs", r"adapter.py:\d+: AttributeError"),
        ("def values(", "def elements(", "abstract"),
        ('return "\\n".join(f"descent', '"\\n".join(f"descent', "must return a string, not NoneType"),
        ("{plan.keywords}", "{plan.keywords + ' ' * (1 // (len(plan.steps) < 3))}", r"adapter.py:\d+: ZeroDivision"),
    ],
)
def test_a_mistake_in_an_adapter_is_named(tmp_path, old, new, words):
    adapter = write(tmp_path / "adapter.py", ADAPTER.read_text().replace(old, new))
    with pytest.raises(bindprobe.UsageError, match=words):
        search(adapter, tmp_path / "corpus", 5, env={"PYTHONPATH": str(DESCENT)})


def test_a_missing_library_is_unchecked_with_how_to_get_it(tmp_path):
    code, document = cli_json("fuzz", "--suite", "optimizers", "--target", "torch", "--python", need_python("3.11"))
    assert (code, "'pytorch=2.13.0=cpu_generic*'" in document["outcomes"][0]["message"]) == (3, True)


@pytest.mark.downloads
def test_torch_s_fused_kernels_are_caught(tmp_path):
    skipped = ["default", "foreach", "Adam", "AdamW", "Adagrad", "layout", "missing"]
    result = search("torch", tmp_path, 30, python=need_torch(), skip=skipped)
    found = titles(result)
    assert len(found) == 2 and "fused, gradient_layout=" in found[0]
    assert found[1] == "torch SGD: wrong weights with fused, bfloat16 or float16, size>=16"
    folder = Path(result.outcomes[0].source).parent
    assert tomllib.loads((folder / "reproducer.toml").read_text())["needs"] == ["torch==2.13.0"]
    unfused = write(tmp_path / "unfused.py", (folder / "repro.py").read_text().replace("fused=True", "fused=False"))
    assert bindprobe.run(unfused, python=need_torch()).verdict == "ok"


@pytest.mark.wide
@pytest.mark.downloads
def test_torch_agrees_with_the_rules_apart_from_the_corpus(tmp_path):
    corpus = shutil.copytree(ROOT / "corpus/optimizers/torch", tmp_path / "corpus")
    result = search("torch", corpus, 96, python=need_torch())
    assert (result.exit_code, result.programs, result.unconfirmed) == (0, 96, 0)
    assert result.unchecked < 5 and result.outcomes


@pytest.mark.downloads
def test_mxnet_s_negative_clip_bound_is_found_and_the_earlier_findings_are_known(tmp_path):
    need_mxnet()
    corpus = shutil.copytree(ROOT / "corpus/optimizers", tmp_path / "c", ignore=WITHOUT_THAT)
    skipped = ["SGD", "NAG", "Adam", "RMSProp", "multi_precision", "dtype", "shape"]
    result = search("mxnet", corpus, 60, requirements=MXNET.requirements, python="3.11", skip=skipped)
    (new,) = [outcome for outcome in result.outcomes if not outcome.known_bug]
    assert new.finding.title == "mxnet AdaDelta, AdaGrad, DCASGD: wrong weights with clip_gradient<0"
    assert "clip_gradient=-1.0" in new.script.text and len(result.outcomes) > 1


@pytest.mark.wide
@pytest.mark.downloads
def test_djl_s_nag_defect_is_found(tmp_path):
    need("mvn")
    skipped = ["Sgd", "Adam", "AdamW", "Adagrad", "Adadelta", "RmsProp", "scheduler", "shape"]
    result = search("djl", tmp_path, 12, skip=skipped)
    assert titles(result) == ["djl Nag: wrong weights with optWeightDecays, setMomentum"]
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["Repro.java", "finding.json", "reproducer.toml"]
    assert result.outcomes[0].stdout.startswith("expected [")


@pytest.mark.wide
@pytest.mark.downloads
def test_the_example_adapter_agrees_with_mlx_and_would_not_with_another_convention(tmp_path):
    adapter, environment = ROOT / "examples/mlx_adapter.py", {"requirements": ["mlx[cpu]==0.32.4"], "python": "3.11"}
    assert len(adapter.read_text().splitlines()) < 60
    result = search(adapter, tmp_path / "corpus", 120, **environment)
    assert (result.exit_code, result.outcomes, result.unchecked < 10) == (0, [], True)

    mistaken = adapter.read_text().replace("RMSProp(rho=0.99", 'RMSProp(epsilon_at="inside root", rho=0.99')
    result = search(write(tmp_path / "mistaken.py", mistaken), tmp_path / "corpus", 72, **environment)
    assert titles(result) == ["mlx RMSprop: wrong weights with eps"]
