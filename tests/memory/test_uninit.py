import sys
import time

import pytest

import bindprobe
from bindprobe import Case
from bindprobe.checks import Plain
from bindprobe.checks.uninit import Uninit
from bindprobe.checks.uninit.fills import Fill, Filler, Pattern, Pools
from bindprobe.diagnosis.experiments.uninit import FillNewMemory
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.running.runner import Runner
from support import cli_json, reproducer, write

CAUSE = "uninitialised-memory"
MAKE = 'block = lib.make(b"malloc", 64)\n'
SHOW = "print(lib.peek(block, 20))\n"


def run(path, **options):
    return bindprobe.run(path, uninit=True, **{"timeout": 900} | options)


def found(outcome):
    return outcome.verdict, outcome.cause, outcome.allocated_line, outcome.line


def test_it_names_the_block_among_others_with_both_stacks(script):
    path = script(
        """
        def fresh(): return lib.make(b"new", 48)
        def first(): return ctypes.memset(fresh(), 3, 48)
        def second(): return fresh()
        first(); first(); block = second(); first()
        print("steady"); print("value", lib.peek(block, 0))
        """
    )
    code, document = cli_json("run", path, "--uninit")
    (outcome,) = document["outcomes"]
    assert (code, *map(outcome.get, ("verdict", "cause", "allocated_line", "line"))) == (1, "mismatch", CAUSE, 2, 6)
    frames = outcome["story"][0]["frames"]
    assert [each["function"] for each in frames if each["kind"] == "python"] == ["fresh", "second", "<module>"]
    assert outcome["culprit"]["function"] == "make" and "48 bytes" in outcome["message"]
    assert outcome["difference"]["reference_lines"] == ["steady", "value 0"]


def test_each_allocator_is_filled_and_calloc_and_written_bytes_are_not(script):
    kinds = "malloc realloc reallocarray memalign aligned_alloc posix_memalign valloc pvalloc new calloc"
    path = script(
        f"""
        blocks = {{how: lib.make(how.encode(), 64) for how in {[*kinds.split(), "aligned new"]}}}
        api.PyObject_Malloc.restype = lib.make.restype
        blocks["python"] = api.PyObject_Malloc(64)
        for size in (32, 100_000):
            grown = lib.regrow(lib.make(b"calloc", size), size + 64)
            blocks[f"kept {{size}}"], blocks[f"tail {{size}}"] = P(grown.value + size - 32), P(grown.value + size)
        print(sorted(how for how, block in blocks.items() if not lib.peek(block, 20)))
        """
    )
    filled = Case(path, instruments=(Filler(Pools(), Fill(Pattern.ONES)),))
    assert Runner(filled, Plain()).fresh().stdout == "['calloc', 'kept 100000', 'kept 32']\n"


@pytest.mark.parametrize(
    ("use", "words"),
    [
        ("assert lib.peek(block, 20) == 0", "AssertionError"),
        ("sys.exit(3 if lib.peek(block, 20) == -1 else 0)", "status 3"),
        ("pointer = P.from_address(block.value); pointer and lib.peek(pointer, 0)", "SIGSEGV"),
        ("assert ctypes.c_bool.from_address(block.value)", "With zeros there, it ended with AssertionError"),
        (
            "pair = (ctypes.c_double * 2).from_address(block.value); print(abs(pair[0] - pair[1]) > 0)",
            "True",
        ),
    ],
    ids=["assertion", "exit-code", "crash", "zeros-fail", "uneven-fill"],
)
def test_each_way_in_which_a_result_can_differ(script, use, words):
    outcome = run(script(MAKE + use))
    assert found(outcome) == ("mismatch", CAUSE, 2, 3) and words in outcome.message


def test_a_buffer_that_a_library_recycles(tmp_path):
    text = "import numpy as np\nnp.zeros(5), np.ones(5)\nnp.zeros(5)\nrow = np.empty(5)\nprint(row[0], np.zeros(5))\n"
    outcome = run(write(tmp_path / "case.py", text))
    assert found(outcome) == ("mismatch", CAUSE, 4, 5) and outcome.stdout.endswith(" [0. 0. 0. 0. 0.]\n")


def test_a_command(script):
    outcome = bindprobe.run(args=["sh", "-c", f'"{sys.executable}" "{script(MAKE + SHOW)}"'], uninit=True)
    assert (outcome.cause, outcome.culprit.function) == (CAUSE, "make")


@pytest.mark.parametrize(
    ("text", "options", "verdict"),
    [
        (MAKE + "lib.poke(block, 20)\n" + SHOW + "print({'a', 'b', 'c', 'd', 'e'})", {}, "ok"),
        ("import os; print(os.urandom(8).hex())", {}, "unchecked"),
        ("import os; print(os.urandom(8).hex())", {"ignore_output": True}, "ok"),
        ("open('turns', 'a').write('x'); print(len(open('turns').read()) % 2)", {}, "unchecked"),
        (MAKE + "import os; print(os.urandom(8).hex(), lib.peek(block, 20))", {}, "mismatch"),
        ("assert 1 == 2", {}, "error"),
    ],
    ids=["written", "random", "ignored", "alternating", "beside-random", "fails-anyway"],
)
def test_only_what_follows_the_fill_is_a_finding(script, tmp_path, text, options, verdict):
    assert run(script(text), cwd=tmp_path, **options).verdict == verdict


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (MAKE + "lib.discard(block)\n" + SHOW, "use-after-free"),
        ('block = lib.make(b"calloc", 64)\nother = lib.make(b"malloc", 64)\nprint(lib.peek(block, 70))', None),
    ],
    ids=["freed", "past-the-end"],
)
def test_other_misuse_is_not_called_uninitialised(script, misuse, cause):
    assert run(script(misuse)).cause == cause


def test_a_manifest(script, tmp_path):
    manifest = f'mode = "uninit"\n[[expect]]\nverdict = "mismatch"\ncause = "{CAUSE}"\nallocated_line = 2'
    code, document = cli_json("replay", reproducer(tmp_path / "bug", manifest, script(MAKE + SHOW).read_text()))
    assert code == 0 and document["outcomes"][0]["expectation"]["holds"]


def test_a_candidate_keeps_the_signature_in_a_few_runs(script, tmp_path):
    path = script("open('runs', 'a').write('x')\n" + MAKE + SHOW)
    with Runner(Case(path, cwd=tmp_path), Uninit(), setup="import ctypes") as runner:
        known = runner.fresh()
        (tmp_path / "runs").unlink()
        moved = runner.quick("\n\n" + path.read_text())
    assert (moved.signature, moved.allocated_line) == (known.signature, 5)
    assert len((tmp_path / "runs").read_text()) <= 6


def attempted(path):
    case = Case(path, timeout=900, variables={"MALLOC_PERTURB_": "1"})  # so that no new block is zero by luck
    outcome = Runner(case, Plain()).fresh()
    assert outcome.verdict.is_finding
    diagnosis = Diagnosis(
        case=case,
        package="heap",
        jobs=1,
        is_sandboxed=False,
        seconds=900,
        deadline=time.monotonic() + 900,
        check=Plain(),
        outcome=outcome,
        is_bug=True,
        versions={},
    )
    FillNewMemory().attempt(diagnosis)
    return diagnosis


def test_diagnose_explains_a_failure_that_follows_the_fill(script):
    diagnosis = attempted(script('block = lib.make(b"malloc", 3000)\nassert not lib.peek(block, 2000)'))
    filled, zeroed = diagnosis.explanation.experiments
    assert diagnosis.explanation.kind == CAUSE and "`make` at line 2" in diagnosis.explanation.text
    assert filled.failures == filled.runs == zeroed.runs > 1 and zeroed.failures == 0
    (control,) = diagnosis.controls
    assert control.runner(diagnosis.case, diagnosis.check).fresh().verdict == "ok"


@pytest.mark.parametrize("failure", [SHOW + "assert 1 == 2", SHOW + "ctypes.string_at(8)"])
def test_diagnose_does_not_blame_it_for_another_failure(script, failure):
    assert attempted(script(MAKE + failure)).explanation is None
