"""The pool, and the bugs that lie behind content."""

import json
import platform
import random
import subprocess
import sys

import pytest

from bindprobe.fuzzing.modules import pool
from bindprobe.fuzzing.target.coverage import Words
from bindprobe.fuzzing.target.data import DataMutator
from bindprobe.fuzzing.target.literals import literals_in, shrunk, source_for, with_value
from bindprobe.fuzzing.target.steps import Step, source_of
from fuzz.fuzzed import built, fuzz, titles
from support import cli, write

needs_coverage = pytest.mark.skipif(platform.machine() != "x86_64", reason="coverage needs x86-64")
FAULTS = {0x10: "header", 0x20: "constant", 0x30: "option", 0x40: "key", 0x50: "order", 0x60: "digits", 0x70: "$ref"}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Optimised and stripped, as a wheel is."""
    return {
        name: built("vaults", tmp_path_factory.mktemp(name), name, flags=["-O2", "-s"])
        for name in ("CORRECT", "PLANTED")
    }


def sources(corpus, module):
    programs = pool.load(pool.file_in(corpus, module))
    return ["; ".join(source_of(step.code, step.result) for step in each.steps) for each in programs]


@needs_coverage
@pytest.mark.slow
def test_bugs_behind_content_are_found_and_their_inputs_shrunk(builds, tmp_path):
    example = write(tmp_path / "use.py", 'import vaults\nprint(vaults.scan(\'{"name": 12, "$rel": 3}\'))')
    status, document = fuzz("vaults", builds["PLANTED"], tmp_path / "corpus", 6000, "--example", example)
    scripts = {FAULTS[each["fault_address"]]: each["script"]["text"] for each in document["outcomes"]}
    assert (status, sorted(scripts), len(document["outcomes"])) == (1, sorted(FAULTS.values()), len(FAULTS))
    assert '"$ref"' in scripts["$ref"] and len(scripts["$ref"]) < len("import vaults\nvaults.scan('')") + 12
    assert "{'storage': {'cache': {'eviction': " in scripts["key"]
    assert "SIGSEGV in vaults.scan" in titles(document)
    assert cli("replay", tmp_path / "corpus").returncode == 0


@needs_coverage
@pytest.mark.slow
def test_the_correct_twin_stays_clean_and_its_pool_is_kept_and_pruned(builds, tmp_path):
    status, first = fuzz("vaults", builds["CORRECT"], tmp_path, 4000, "-j", "2")
    assert (status, first["outcomes"], first["unconfirmed"]) == (0, [], 0)
    assert first["inputs"] > 5 * first["programs"] and first["pool"] == len(sources(tmp_path, "vaults"))

    file = pool.file_in(tmp_path, "vaults")
    idle = [pool.PooledProgram([Step((f"vaults.lookup({n})",), member="vaults.lookup")]) for n in range(9000, 9050)]
    pool.merge_into(file, idle)
    _, second = fuzz("vaults", builds["CORRECT"], tmp_path, 1)
    assert second["coverage"]["reached"] >= 0.9 * first["coverage"]["reached"]
    assert sum("lookup(90" in each for each in sources(tmp_path, "vaults")) <= 1
    assert json.loads(file.read_text())["format"] == 1


@pytest.mark.wide
@needs_coverage
@pytest.mark.slow
def test_a_seed_repeats_with_its_pool(builds, tmp_path):
    def search(name):
        _, document = fuzz("vaults", builds["CORRECT"], tmp_path / name, 1500, "-j", "2")
        return document["calls"], document["inputs"], sources(tmp_path / name, "vaults")

    first = search("first")
    assert first[1] > 0 and search("second") == first


@pytest.mark.wide
@needs_coverage
@pytest.mark.slow
def test_bugs_beside_a_new_program_are_found_and_those_of_a_shared_helper_only_once(tmp_path):
    library, corpus = built("dialects", tmp_path / "lib", flags=["-O2", "-s"]), tmp_path / "corpus"
    _, first = fuzz("dialects", library, corpus, 2500, "--timeout", 1)
    assert sorted(title.replace("peek", "scan") for title in titles(first)) == [
        "Hang in dialects.scan",
        "Leak in dialects.scan",
        "SIGFPE in dialects.fit",
        "SIGSEGV in dialects.scan",
        "SIGSEGV in dialects.style",
        "buffer-overflow in dialects.frame",
    ]
    both = [write(tmp_path / f"{name}.py", f"import dialects\ndialects.{name}('!!bin')") for name in ("scan", "peek")]
    status, second = fuzz("dialects", library, corpus, 20, "--timeout", 1, "--example", both[0], "--example", both[1])
    assert (status, len(second["outcomes"])) == (0, 6)


def test_a_bool_is_replaced_by_the_number_that_it_was_compared_with():
    mutator = DataMutator(random.Random(1), Words(), True)
    assert 48611 in mutator.substituted(False, [(bytes(4), (48611).to_bytes(4, "little"))])


def test_a_program_is_offered_for_solving_until_a_batch_of_each_strategy_gets_through_it(tmp_path):
    programs = pool.Pool(tmp_path / "pool.json", 1)
    programs.digest(
        [("pooled", ({"steps": [((f"f({n})",),)], "has_input": True}, [n], False, True)) for n in (1, 2)], []
    )
    parents, unsolved = programs.sample("inputs")
    programs.note_solving([("solving", 0), ("solving", 0), ("solving", 1)], parents, "inputs")
    assert (unsolved, programs.sample("inputs")[1], programs.sample("mutate")[1]) == (2, 1, 2)


def test_the_fatal_one_of_many_inputs_is_kept_even_without_coverage(tmp_path):
    write(
        tmp_path / "lib/feeds.py",
        """
        import ctypes
        class Feed:
            def take(self, text):
                if isinstance(text, str) and text.startswith("id=") and text[3:40].isdigit() and len(text) > 40:
                    ctypes.string_at(8)
        """,
    )
    example = write(tmp_path / "use.py", "from feeds import Feed\nline = 'id=7'\nFeed().take(line)")
    _, document = fuzz("feeds", tmp_path / "lib", tmp_path / "corpus", 1500, "--example", example)
    assert titles(document) == ["SIGSEGV in Feed.take"] and document["unconfirmed"] == 0 < document["inputs"]


@pytest.mark.wide
@pytest.mark.slow
def test_a_shard_that_cannot_see_the_corpus_gets_the_pool_and_adds_to_it(tmp_path):
    """Only the controller's pool knows the word, and only the worker's folder has the campaign without a corpus."""
    write(
        tmp_path / "lib/gate.py",
        "import ctypes\ndef enter(word):\n    if word == 'open' + 'sesame': ctypes.string_at(8)\ndef knock(): pass",
    )
    settings = f"module = 'gate'\nprograms = 30\ntime = inf\nenv.PYTHONPATH = {json.dumps(str(tmp_path / 'lib'))}"
    for machine in ("controller", "worker"):
        write(tmp_path / machine / "campaign.toml", settings)
    corpus = tmp_path / "controller/corpus"
    pool.merge_into(pool.file_in(corpus, "gate"), [pool.PooledProgram([Step(("gate.enter('opensesame')",))])])
    command = [sys.executable, "-m", "pytest", "-d", "--tx", f"popen//chdir={tmp_path / 'worker'}"]
    done = subprocess.run(command, cwd=corpus.parent, capture_output=True, text=True)
    assert done.returncode == 1 and len(list(corpus.glob("*/finding.json"))) == 1, done.stdout + done.stderr
    assert any("gate.knock()" in each for each in sources(corpus, "gate"))
    assert not (tmp_path / "worker/corpus").exists()


@pytest.mark.parametrize(
    "text",
    ['{"name": "mine"}', '{"format": 2, "programs": []}', '{"format": 1, "programs": [{"steps": []}]}', "[" * 9999],
)
def test_a_damaged_pool_is_refused_and_left_alone(tmp_path, text):
    file = write(tmp_path / "corpus/.pool-json.json", text)
    done = cli("fuzz", "json", "--corpus", file.parent, "--programs", "1")
    assert done.returncode == 2 and "is damaged" in done.stderr and file.read_text() == text


def test_a_full_pool_loses_what_reached_least(monkeypatch):
    monkeypatch.setattr(pool, "MAX_PROGRAMS", 2)
    programs = [pool.PooledProgram([Step((f"f({blocks})",))], blocks=blocks) for blocks in (5, 1, 9, 5)]
    assert [each.blocks for each in pool.pruned(programs)] == [5, 9]


@pytest.mark.parametrize(
    "start", ['{"a": [1, "é"]}', b"\x89AB\0\0\1", {"a": [1, 2.5, (None, b"x")]}, [[1]], 7, 0.5, ""]
)
def test_a_script_holds_exactly_the_value_that_was_run(start):
    mutator = DataMutator(random.Random(1), Words(["key"], ["key"], [77], [b"key", b"\xff\x01"]), True)
    before, value, seen = repr(start), start, set()
    for turn in range(600):
        value = mutator.changed(value if turn % 6 else start)
        source = source_for(value)
        assert repr(eval(source)) == repr(value)
        assert repr([each.value for each in literals_in(Step(("f(", source, ")")))]) == repr([value])
        seen.add(source)
    assert len(seen) > 100 and repr(start) == before


def test_outside_the_sandbox_no_string_leads_out_of_the_folder():
    paths = ["/kept/file", "~/notes", "../up"]
    mutator = DataMutator(random.Random(1), Words(paths, [], [], [each.encode() for each in paths]), False)
    made = [value for _ in range(2000) for value in (mutator.made("str"), mutator.changed("a/b"))]
    assert not [each for each in made if isinstance(each, str) and (each.startswith(("/", "~")) or ".." in each)]


def test_literals_are_found_by_their_place_and_nothing_is_run():
    step = Step((1, ".put('é', ", "2**31 - 1", ", {'k': ", 2, "}, bytearray(2), 9**9**9, 'a' * 2**40)"))
    found = literals_in(step)
    assert [each.value for each in found[:4]] == ["é", 2**31 - 1, "k", b"\0\0"]
    assert source_of(with_value(step, found[1], [None]).code).startswith("v1.put('é', [None], {'k': v2}")


def test_shrinking_keeps_only_what_is_needed():
    assert shrunk("xx{yyyyyyy}zzzzz" * 3, lambda text: "{" in text and "}" in text, 100) in ("{}", "}{")
    value = {"a": 1, "b": [5, {"c": "needle in hay", "d": 2}]}
    assert shrunk(value, lambda less: "needle" in repr(less), 200) == {"b": [{"c": "needle"}]}
