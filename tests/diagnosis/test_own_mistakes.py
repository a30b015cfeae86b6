"""A slip in the user's script is not a bug to send to a library's maintainers."""

from dataclasses import replace

import pytest

from bindprobe import Case
from bindprobe.checks import Plain
from bindprobe.diagnosis.own_mistakes import own_mistake
from bindprobe.model.outcome import Explanation
from diagnosed import diagnosis_of
from support import cli, write

LEAD = "This looks like a mistake in the script, not a library's bug."


def diagnosed(folder, text):
    case = Case(write(folder / "case.py", text))
    return diagnosis_of(case, Plain())


@pytest.mark.parametrize(
    ("text", "is_own"),
    [
        ("import ctypes\ndef load(a): pass\nload()", True),
        ("import ctypes\ndef visit(): pass\nlist(map(visit, [1]))", False),
        ("import ctypes, os\nos.pth", True),
        ("[1][2]", True),
        ("def (", True),
        ("import ctypes\nctypes.c_int('a')", False),
        ("import ctypes\nassert ctypes.c_int(1).value == 2", False),
        ("import broken", False),
        ("import helper", True),
        ("import checkout.core", False),
        ("exec(compile('missing', 'box/core.pyx', 'exec'))", False),
    ],
)
def test_what_a_library_may_have_caused_is_not_put_on_the_user(tmp_path, text, is_own):
    write(tmp_path / "broken.py", "def (")
    for module in ("helper.py", "checkout/core.py"):
        write(tmp_path / module, "missing")
    assert bool(own_mistake(diagnosed(tmp_path, text))) is is_own


def test_an_experiment_or_a_run_that_passes_outweighs_the_exception(tmp_path):
    diagnosis = diagnosed(tmp_path, "missing")
    assert own_mistake(diagnosis)
    assert not own_mistake(replace(diagnosis, explanation=Explanation("race", "A race.", ())))
    assert not own_mistake(replace(diagnosis, outcome=replace(diagnosis.outcome, runs=5, failures=2)))


@pytest.mark.slow
@pytest.mark.wide
def test_diagnose_leads_with_it_and_keeps_its_files_and_exit_code(tmp_path):
    done = cli("diagnose", write(tmp_path / "case.py", "print(total)\n"), "--time", "0.01", "-o", tmp_path / "bug")
    assert done.returncode == 1 and done.stdout.startswith(LEAD)
    for name in ("report.md", "index.html"):
        assert "looks like a mistake in the script" in (tmp_path / "bug" / name).read_text()
    assert (tmp_path / "bug/reproducer/reproducer.toml").exists()
