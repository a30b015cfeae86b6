"""A manifest's `needs`: what is missing is `unchecked`, and nothing is installed."""

import sys

import pytest

import bindprobe
from bindprobe.reproducers import plan
from support import ROOT, cli, write

MANIFEST = """
    title = "It needs something heavy"
    needs = ["Heavy_Thing==2.1"]
    install = "conda install heavy-thing=2.1"
    {keys}
    [[expect]]
    verdict = "ok"
"""


def replayed(folder, version=None, keys="", **keywords):
    write(folder / "bug/reproducer.toml", MANIFEST.format(keys=keys))
    write(folder / "bug/repro.py", "print('ran')")
    if version:
        write(folder / f"site/heavy_thing-{version}.dist-info/METADATA", f"Name: heavy-thing\nVersion: {version}\n")
    (outcome,) = bindprobe.replay(folder / "bug", env={"PYTHONPATH": str(folder / "site")}, **keywords)
    return outcome


@pytest.mark.parametrize(("version", "words"), [(None, "has no Heavy_Thing"), ("2.2", "has Heavy_Thing 2.2")])
def test_what_is_missing_is_unchecked_with_how_to_get_it(tmp_path, version, words):
    outcome = replayed(tmp_path, version)
    assert (outcome.verdict, outcome.stdout or "") == ("unchecked", "")
    assert words in outcome.message and outcome.message.endswith("To get it: conda install heavy-thing=2.1")


def test_a_local_build_of_the_release_will_do(tmp_path):
    assert replayed(tmp_path, "2.1+cpu").stdout == "ran\n"


def test_the_build_in_hand_may_be_of_any_version_but_must_be_there(tmp_path):
    assert replayed(tmp_path, current=True).verdict == "unchecked"
    assert replayed(tmp_path, "3.0", current=True).verdict == "ok"


def test_the_path_of_an_interpreter_gives_way(tmp_path):
    assert replayed(tmp_path, "2.1", keys='python = "/elsewhere/bin/python"').verdict == "ok"
    assert replayed(tmp_path, "2.1", keys='python = "/bin/false"', python=sys.executable).verdict == "ok"
    assert replayed(tmp_path, "2.1", keys='python = "/bin/false"').verdict == "unchecked"


def test_a_bad_requirement_is_refused(tmp_path):
    write(tmp_path / "reproducer.toml", MANIFEST.format(keys="").replace("==2.1", "=2.1=cpu*"))
    write(tmp_path / "repro.py", "")
    with pytest.raises(bindprobe.UsageError, match="`needs` cannot have"):
        bindprobe.replay(tmp_path)


@pytest.mark.wide
def test_the_default_gate_does_without_what_is_optional_unless_it_is_asked_for(tmp_path):
    def replay(*options):
        return cli("replay", *options, cwd=tmp_path)

    assert replayed(tmp_path / "corpus", keys="optional = true").verdict == "unchecked"
    assert replay().returncode == 3  # Nothing else would be checked.
    write(tmp_path / "reproducers/light/reproducer.toml", 'title = "Light"\n[[expect]]\nverdict = "ok"\n')
    write(tmp_path / "reproducers/light/repro.py", "")
    done = replay()
    assert (done.returncode, "1 of 1 expectation held" in done.stdout) == (0, True)
    assert "Not replaying 1 optional expectation." in done.stderr and "conda install heavy-thing" in done.stderr
    assert replay("-k", "bug or light").returncode == 3

    replayed(tmp_path / "corpus", "2.1", keys="optional = true")
    assert "2 of 2" in replay("--env", f"PYTHONPATH={tmp_path / 'corpus/site'}").stdout
    replayed(tmp_path / "corpus")
    assert replay().returncode == 3


def test_the_project_s_own_gate_needs_nothing_heavy():
    recipes = [each.expect.recipe for each in plan.replays([ROOT / "reproducers", ROOT / "corpus"])]
    assert {recipe.optional for recipe in recipes if recipe.needs} == {True}
