"""A reproducer from the user's own environment names its packages, though no release was bisected."""

import subprocess
import sys
import tomllib

import pytest

from bindprobe import Case, Environment
from bindprobe.checks import Plain
from bindprobe.diagnosis.command_reproducer import WriteCommandReproducer
from bindprobe.diagnosis.pins import pins_for
from bindprobe.diagnosis.reproducer_folder import WriteReproducer
from diagnosed import diagnosis_of
from support import CRASH, write


@pytest.fixture
def site(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    monkeypatch.setenv("PATH", str(tmp_path / "env/bin"), prepend=":")
    (folder,) = (tmp_path / "env").glob("lib/*/site-packages")
    for name, code in {"widget": CRASH, "gadget": "", "unused": ""}.items():
        write(folder / f"{name}.py", code)
        write(folder / f"{name}-1.0.dist-info/RECORD", f"{name}.py,,")
    return folder


def diagnosed(folder, text):
    case = Case(write(folder / "work/case.py", text), environment=Environment())
    return diagnosis_of(case, Plain())


@pytest.mark.slow
@pytest.mark.wide(but=[0])
@pytest.mark.parametrize(
    ("released", "pins", "words"),
    [(CRASH, ["widget==1.0"], "It pins widget==1.0"), ("", None, "It pins no package, since it does not hold")],
)
def test_pins_are_kept_if_they_replay(site, publish, tmp_path, released, pins, words):
    publish("widget", {"1.0": released})
    diagnosis = diagnosed(tmp_path, "import widget\n")
    WriteReproducer(tmp_path / "bug", "A crash").attempt(diagnosis)
    (expected,) = tomllib.loads((tmp_path / "bug/reproducer.toml").read_text())["expect"]
    assert expected.get("with") == pins
    assert diagnosis.steps[0].state == "done" and words in diagnosis.steps[0].result


@pytest.mark.slow
@pytest.mark.wide
def test_a_commands_reproducer_has_pins_too(site, publish, tmp_path):
    publish("widget", {"1.0": CRASH})
    write(tmp_path / "work/job.py", "import widget\n")
    write(tmp_path / "work/run.sh", "python job.py\n")
    case = Case(None, ("sh", "run.sh"), cwd=tmp_path / "work")
    diagnosis = diagnosis_of(case, Plain(), WriteCommandReproducer(tmp_path / "bug", "A crash"))
    assert diagnosis.steps[0].result.endswith("It pins widget==1.0")
    assert 'with = ["widget==1.0"]' in (tmp_path / "bug/reproducer.toml").read_text()


def test_what_cannot_be_pinned_is_named(site, publish, tmp_path):
    publish("widget", {"1.0": CRASH})
    text = "import gadget, widget\n"
    diagnosis = diagnosed(tmp_path, text)
    assert "the package index does not offer gadget 1.0" in pins_for(text, {}, diagnosis).sentence
    write(site / "gadget-1.0.dist-info/direct_url.json", '{"url": "file:///gadget.whl", "archive_info": {}}')
    assert pins_for(text, {}, diagnosis).sentence == (
        "It pins no package, since it needs gadget 1.0, which did not come from an index. "
        "Elsewhere, install widget==1.0 first"
    )


def test_a_conda_package_is_a_release_though_it_names_the_folder_it_was_built_in(site, publish, tmp_path):
    publish("widget", {"1.0": CRASH})
    write(site / "widget-1.0.dist-info/direct_url.json", '{"dir_info": {}, "url": "file:///feedstock_root/work"}')
    write(site / "widget-1.0.dist-info/INSTALLER", "conda\n")
    assert pins_for("import widget", {}, diagnosed(tmp_path, "import widget")).sentence == "It pins widget==1.0"
