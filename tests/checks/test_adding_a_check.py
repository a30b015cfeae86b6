"""One new file in checks/, in a copy of the package, gives every command and front end a new check."""

import json
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import bindprobe
from support import DATA, cli, cli_json, variables_for_pytest, write

# It warns only where the check has prepared the run, and passes unless the check judges it.
WARNS = "import os, sys\ndef work(): os.environ.get('VERBOSE') and print('Oops', file=sys.stderr)\n"
QUIET = "def work(): pass\n"


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(Path(bindprobe.__file__).parent, folder / "bindprobe")
    shutil.copy(DATA / "noisy.py", folder / "bindprobe/checks")
    return folder


@pytest.fixture(autouse=True)
def project(extended, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(extended))
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "library.py", WARNS)
    write(tmp_path / "case.py", "import library\nunused = 1\nlibrary.work()\nprint(unused)\n")


def test_run():
    assert "Fail if the script prints a warning." in cli("run", "--help").stdout
    assert cli("run", "case.py", "--noisy").returncode == 0
    status, result = cli_json("run", "case.py", "--word", "Oops")
    (outcome,) = result["outcomes"]
    assert (status, outcome["verdict"], outcome["message"]) == (1, "mismatch", "It printed 'Oops'.")
    assert shlex.split(outcome["rerun"]) == ["bindprobe", "run", "case.py", "--noisy", "--word", "Oops"]


def test_reduce():
    done = cli("reduce", "case.py", "-o", "short.py", "--noisy", "--word", "Oops", "-j", "1")
    assert done.returncode == 0, done.stderr
    short = Path("short.py").read_text()
    assert "Oops" in short and "unused" not in short


def test_bisect(publish):
    publish("widget", {"1.0": QUIET, "1.1": WARNS, "1.2": QUIET})
    write(Path("case.py"), "import widget\nwidget.work()\n")
    _, result = cli_json("bisect", "case.py", "--package", "widget", "--word", "Oops", "--repeat", "1")
    assert (result["first_bad"], result["first_fixed"]) == ("1.1", "1.2")


@pytest.mark.wide
@pytest.mark.slow
def test_diagnose_writes_a_manifest_that_replay_follows():
    write(Path("case.py"), WARNS + "work()\n")
    cli("diagnose", "case.py", "-o", "bug", "--word", "Oops", "-j", "1")
    manifest = Path("bug/reproducer/reproducer.toml")
    assert tomllib.loads(manifest.read_text()).items() >= {"mode": "noisy", "word": "Oops"}.items()
    assert cli("replay", manifest).returncode == 0
    manifest.write_text(manifest.read_text().replace('word = "Oops"', 'word = "Other"'))
    assert "unexpected pass" in cli("replay", manifest).stdout
    manifest.write_text(manifest.read_text().replace('word = "Other"', "word = 1"))
    assert "bad value for `word`" in cli("replay", manifest).stderr


def test_the_api():
    code = """if True:
        import bindprobe, json
        runs = [bindprobe.run("case.py", **options) for options in ({"noisy": True}, {"noisy": "Oops"})]
        print(json.dumps([outcome.verdict for outcome in runs]))
        """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert json.loads(done.stdout) == ["ok", "mismatch"], done.stderr


@pytest.mark.slow
def test_the_plugin():
    text = """
        import os, sys, library, pytest

        def test_flagged(): os.environ.get("VERBOSE") and print("Warning", file=sys.stderr)

        @pytest.mark.bindprobe(word="Oops")
        def test_marked(): library.work()

        @pytest.mark.bindprobe(noisy=False)
        def test_exempt(): print("Warning", file=sys.stderr)

        def test_quiet(): pass
        """
    write(Path("test_it.py"), text)
    command = [sys.executable, "-m", "pytest", "--bindprobe-check", "noisy", "--bindprobe-report", "report"]
    printed = subprocess.run(command, env=variables_for_pytest(), capture_output=True, text=True).stdout
    assert "2 failed, 2 passed" in printed
    assert "It printed 'Warning'." in printed and "It printed 'Oops'." in printed
    assert "pytest --bindprobe-check=noisy test_it.py::test_flagged" in Path("report/index.html").read_text()
