"""No command deletes or replaces a file that bindprobe did not write, unless the user named that very file."""

import json
import shutil
import subprocess
import sys

import pytest

import bindprobe
from compatibility.scenarios import DATA, RECORDED
from support import cli, cli_json, reproducer, write

SAVED = RECORDED / "results/crash.json"
FAILS = "raise ValueError('no')\n"
# The error's text is the file's, so no shorter script can do without the file. A .pkl is never put in the script.
READS = "raise ValueError(open({!r}).read())\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def diagnose(*options, script="case.py"):
    done = cli("diagnose", script, "-j", "1", *options)
    assert done.returncode == 1, done.stderr
    return " ".join((done.stdout + done.stderr).split())


def kept(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.kept*"))


@pytest.mark.slow
def test_diagnose_keeps_the_users_files_and_replaces_only_its_own(here):
    write(here / "case.py", FAILS)
    names = ["index.html", "report.md", "reproducer/repro.py", "reproducer/reproducer.toml"]
    for name in [*names, "reproducer/notes.txt"]:
        write(here / name, f"my {name}")
    said = diagnose("-o", ".")
    moved = ["index.kept.html", "report.kept.md", "reproducer/repro.kept.py", "reproducer/reproducer.kept.toml"]
    for name, new_name in zip(names, moved, strict=True):
        assert (here / new_name).read_text() == f"my {name}" and f"Kept your {name} as {new_name}" in said
    assert (here / "reproducer/notes.txt").read_text() == "my reproducer/notes.txt"

    write(here / "case.py", "raise KeyError\n")
    assert "Kept" not in diagnose("-o", ".", "--report", ".") and kept(here) == moved
    assert all("KeyError" in (here / name).read_text() for name in names)
    assert cli("replay", "reproducer").returncode == 0

    edited = {name: (here / name).read_text().replace("KeyError", "LookupError") for name in names}
    for name, text in edited.items():
        (here / name).write_text(text)
    diagnose("-o", ".")
    for name, new_name in zip(names, moved, strict=True):
        assert (here / new_name.replace("kept", "kept-2")).read_text() == edited[name]
        assert (here / new_name).read_text() == f"my {name}"


@pytest.mark.slow
def test_what_the_release_wrote_may_have_been_edited_so_it_is_kept(here, caplog):
    shutil.copytree(RECORDED / "stored/bug", here / "bug")
    bindprobe.diagnose(write(here / "case.py", FAILS), "bug", jobs=1)
    assert len(kept(here / "bug")) == caplog.text.count("Kept your") == 4
    assert (here / "bug/report.kept.md").read_text() == (RECORDED / "stored/bug/report.md").read_text()
    assert [each.expectation.holds for each in bindprobe.replay("bug")] == [True]


@pytest.mark.wide
def test_links_and_folders_are_moved_and_never_written_through(here):
    precious = write(here / "elsewhere/precious", "mine")
    write(here / "bug/index.html/inside", "mine")
    (here / "bug/report.md").symlink_to("../elsewhere/precious")
    (here / "bug/reproducer").symlink_to("../absent")
    bindprobe.diagnose(write(here / "case.py", FAILS), "bug", jobs=1)
    assert precious.read_text() == (here / "bug/report.kept.md").read_text() == "mine"
    assert (here / "bug/index.kept.html/inside").read_text() == "mine"
    assert (here / "bug/reproducer.kept").is_symlink() and not (here / "absent").exists()
    assert (here / "bug/reproducer/repro.py").is_file()


@pytest.mark.wide(but=[1])
@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "options"),
    [("data/word.pkl", ["--cwd", "bug/reproducer"]), ("bug/reproducer/data/word.pkl", []), ("link/word.pkl", [])],
)
def test_input_inside_the_output_stays_where_it_is(here, path, options):
    """Even the copy that an earlier diagnosis made, which may now be the only one."""
    write(here / "data/word.pkl", "refused")
    write(here / "case.py", READS.format("data/word.pkl"))
    diagnose("-o", "bug")
    shutil.rmtree(here / "data")
    (here / "link").symlink_to("bug/reproducer/data")
    write(here / "case.py", READS.format(path))
    said = diagnose("-o", "bug", *options)
    assert (here / "bug/reproducer/data/word.pkl").read_text() == "refused" and kept(here) == []
    assert "Reproducer, done" in said and cli("replay", "bug").returncode == 0


@pytest.mark.wide(but=[1])
@pytest.mark.parametrize(("is_read", "has_original"), [(True, True), (True, False), (False, False)])
def test_a_copy_that_is_read_by_any_route_or_is_the_last_one_stays(here, is_read, has_original):
    write(here / "data/word.pkl", "refused")
    write(here / "case.py", READS.format("data/word.pkl"))
    diagnose("-o", "bug")
    if not has_original:
        shutil.rmtree(here / "data")
    write(here / "case.py", "import os\nraise ValueError(open(os.environ['IN']).read())\n" if is_read else FAILS)
    said = diagnose("-o", "bug", "--env", f"IN={here}/bug/reproducer/data/word.pkl")
    assert (here / "bug/reproducer/data/word.pkl").read_text() == "refused" and "Reproducer, done" in said


@pytest.mark.wide
def test_input_in_the_way_of_a_copy_is_not_moved(here):
    word = write(here / "bug/reproducer/data/word.pkl", "re")
    write(here / "data/word.pkl", "fused")
    write(
        here / "case.py", "import os\nraise ValueError(open(os.environ['IN']).read() + open('data/word.pkl').read())\n"
    )
    assert "Reproducer, failed: The script may read" in diagnose("-o", "bug", "--env", f"IN={word}")
    assert word.read_text() == "re"


@pytest.mark.wide(but=[0, 2])
@pytest.mark.parametrize(
    ("line", "name"),
    [("diagnose -o .", "index.html"), ("diagnose -o .", "report.md"), ("run --report .", "index.html")],
)
def test_a_page_that_the_case_reads_stays_where_it_is(here, line, name):
    page = write(here / name, "mine")
    write(here / "case.py", "import os\nraise KeyError(open(os.environ['IN']).read())\n")
    ours = name.replace(".", ".bindprobe.")
    assert ours in cli(*line.split(), "case.py", "--env", f"IN={name}").stderr
    assert page.read_text() == "mine" and "KeyError" in (here / ours).read_text() and kept(here) == []


@pytest.mark.wide
@pytest.mark.slow
def test_a_folder_in_the_way_of_a_copy_is_kept_and_an_outdated_copy_goes(here):
    write(here / "data/word.pkl", "refused")
    write(here / "bug/reproducer/data/other", "mine")
    write(here / "case.py", READS.format("data/word.pkl"))
    diagnose("-o", "bug")
    assert (here / "bug/reproducer/data.kept/other").read_text() == "mine"
    assert cli("replay", "bug").returncode == 0
    write(here / "case.py", FAILS)
    diagnose("-o", "bug")
    assert not (here / "bug/reproducer/data").exists() and kept(here / "bug") == ["reproducer/data.kept"]


@pytest.mark.slow
def test_the_working_directory_is_never_moved(here):
    word = write(here / "bug/reproducer/data/data/word.pkl", "refused")
    write(here / "case.py", READS.format("data/word.pkl"))
    said = diagnose("-o", "bug", "--cwd", "bug/reproducer/data")
    assert word.exists() and "Reproducer, done" in said


@pytest.mark.parametrize("script", ["bug/reproducer/repro.py", "bug/reproducer/repro.py/case.py", "bug/report.md"])
def test_the_script_itself_is_never_moved(here, script):
    with pytest.raises(bindprobe.UsageError, match="Choose another place"):
        bindprobe.diagnose(write(here / script, FAILS), "bug")


@pytest.mark.slow
@pytest.mark.parametrize("line", ["run case.py", "replay one", f"triage {DATA}/project/crash.log", f"report {SAVED}"])
def test_a_report_keeps_the_users_page(here, line):
    write(here / "case.py", "pass")
    reproducer(here / "one", '[[expect]]\nverdict = "ok"', "pass")
    write(here / "docs/index.html", "mine")
    assert "docs/index.kept.html" in cli(*line.split(), "--report", "docs").stderr
    assert "Kept" not in cli(*line.split(), "--report", "docs").stderr
    assert sorted(path.name for path in (here / "docs").iterdir()) == ["index.html", "index.kept.html"]
    assert (here / "docs/index.kept.html").read_text() == "mine"


def test_other_line_endings_are_no_edit(here):
    cli("report", SAVED, "-o", ".")
    (here / "index.html").write_bytes((here / "index.html").read_bytes().replace(b"\n", b"\r\n"))
    assert cli("report", SAVED, "-o", ".").returncode == 0 and kept(here) == []


def test_the_plugins_report_keeps_the_users_page(here):
    write(here / "test_it.py", "def test_it(): pass")
    write(here / "docs/index.html", "mine")
    output = subprocess.check_output([sys.executable, "-m", "pytest", "--bindprobe-report", "docs"], text=True)
    assert "index.kept.html" in output and (here / "docs/index.kept.html").read_text() == "mine"


def test_a_file_that_the_user_named_is_replaced_and_keeps_its_permissions(here):
    write(here / "short.py", "old").chmod(0o700)
    bindprobe.reduce(write(here / "case.py", FAILS), "short.py", jobs=1)
    assert "ValueError" in (here / "short.py").read_text() and (here / "short.py").stat().st_mode & 0o777 == 0o700


@pytest.fixture
def fixed_finding(here, monkeypatch):
    """A finding whose script now passes, with the name that the module's crash will be given."""
    shutil.copytree(DATA / "project", here, dirs_exist_ok=True)
    monkeypatch.setenv("PYTHONPATH", str(here / "lib"))
    (old,) = (RECORDED / "stored/corpus/brittle").glob("sig*")
    return write(shutil.copytree(old, here / "corpus/brittle" / old.name) / "repro.py", "import brittle\n")


def assert_both_are_saved(old):
    (new,) = set(old.parent.parent.glob("*/repro.py")) - {old}
    assert old.read_text() == "import brittle\n" and "brittle.die(" in new.read_text()
    return new


@pytest.mark.slow
def test_a_new_finding_with_the_name_of_a_fixed_one_is_saved(here, fixed_finding):
    search = "fuzz", "brittle", "--seed", "1", "--programs", "200"
    code, document = cli_json(*search)
    new = assert_both_are_saved(fixed_finding)
    assert (code, [here / each["source"] for each in document["outcomes"]]) == (1, [new])
    assert cli(*search).returncode == 0


@pytest.mark.wide
@pytest.mark.slow
def test_a_campaign_saves_such_a_finding_once(here, fixed_finding):
    write(here / "campaign.toml", 'module = "brittle"\nshards = 2\nprograms = 200\ncorpus = "corpus/brittle"')
    done = subprocess.run([sys.executable, "-m", "pytest", "campaign.toml"], capture_output=True, text=True)
    assert done.returncode == 1 and done.stdout.count("bindprobe: new finding") == 1
    assert_both_are_saved(fixed_finding)


def test_a_search_does_not_empty_the_folder_that_a_module_moves_to(here):
    precious = write(here / "mine/precious", "mine")
    write(here / "lib/mover.py", f"import os\nos.chdir({str(precious.parent)!r})\ndef work(): pass")
    done = cli(
        "fuzz", "mover", "--env", f"PYTHONPATH={here / 'lib'}", "--uncontained", "--programs", "40", "--seed", "1"
    )
    assert done.returncode == 0 and precious.exists()


def test_a_search_does_not_take_other_json_for_what_it_has_learnt(here):
    other = write(here / "corpus/.learnt-json.json", json.dumps({"name": "mine"}))
    assert cli("fuzz", "json", "--corpus", "corpus", "--programs", "1").returncode == 2
    assert json.loads(other.read_text()) == {"name": "mine"}
