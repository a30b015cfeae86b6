"""What `bisect` says of releases that it did not try, could not install, or that were yanked."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import bindprobe
from bindprobe.bisection.trials import ReleaseTester
from support import cli, cli_json, need, wheel, write

GOOD, BAD, BROKEN = "", "import ctypes; ctypes.string_at(8)", "def ("


@pytest.fixture
def case(tmp_path):
    return write(tmp_path / "case.py", "import widget")


def numbered(*codes):
    return {f"1.{number}": code for number, code in enumerate(codes)}


def relist(folder):
    files = [path.name for path in folder.iterdir() if path.suffix in (".whl", ".gz")]
    write(folder / "index.html", "\n".join(f'<a href="{name}">{name}</a>' for name in files))


def publish_source(tmp_path, name, version, code=GOOD):
    """A source distribution, whose build leaves the file `built` behind."""
    project = tmp_path / f"{name}-{version}"
    built = wheel(project, name, version, code)
    write(project / "pyproject.toml", "[build-system]\nrequires = []\nbuild-backend = 'build'\nbackend-path = ['.']")
    write(
        project / "build.py",
        f"""
        import os, shutil
        def build_wheel(folder, *_, **__):
            open({str(tmp_path / "built")!r}, "w").close()
            return os.path.basename(shutil.copy({built.name!r}, folder))
        """,
    )
    (folder := tmp_path / "index" / name).mkdir(exist_ok=True)
    with tarfile.open(folder / f"{project.name}.tar.gz", "w:gz") as archive:
        archive.add(project, project.name)
    relist(folder)


def test_one_judged_release_is_no_bisection(publish, case):
    publish("widget", numbered(BROKEN, BAD, BROKEN))
    found = bindprobe.bisect(case, "widget", requirements="widget==1.1", repeat=1)
    assert found["notes"][0].startswith("Not bisected: widget 1.1 is bad, and no other release was judged: 1.0 could")
    assert "No fix" not in " ".join(found["notes"])


def test_releases_that_were_never_tried_are_called_so(publish, case):
    publish("widget", numbered(*[BROKEN] * 8, BAD, GOOD))
    found = bindprobe.bisect(case, "widget", requirements="widget==1.8", repeat=1)
    assert found["notes"][0].endswith("1.0, 1.4 and 1.6 to 1.7 could not be judged; 1.1 to 1.3 and 1.5 were not tried.")
    assert [each["version"] for each in found["releases"] if each["state"] == "untested"] == [
        "1.1",
        "1.2",
        "1.3",
        "1.5",
    ]


def test_a_fix_between_releases_that_do_not_work_is_found(publish, case):
    publish("widget", numbered(BAD, BROKEN, BROKEN, GOOD, BROKEN))
    assert bindprobe.bisect(case, "widget", requirements="widget==1.0", repeat=1)["first_fixed"] == "1.3"


def test_only_releases_that_ran_are_said_to_show_no_bug(publish, case):
    publish("widget", numbered(BROKEN, GOOD, GOOD))
    with pytest.raises(bindprobe.UsageError, match=r"the 2 releases that it ran on \(1 could not be judged\)"):
        bindprobe.bisect(case, "widget", repeat=1)


@pytest.mark.wide(but=[0])
@pytest.mark.slow
@pytest.mark.parametrize(
    ("mark", "words", "later", "instead"),
    [
        ('data-yanked="Bad upload"', "1.1 was yanked (Bad upload),", [BAD, GOOD], "1.3"),
        ("data-yanked", "1.1 was yanked,", [], None),
    ],
)
def test_a_yanked_fix_is_called_so(publish, case, tmp_path, mark, words, later, instead):
    publish("widget", numbered(BAD, GOOD, *later))
    page = tmp_path / "index/widget/index.html"
    page.write_text(page.read_text().replace(">widget-1.1", f" {mark}>widget-1.1"))
    options = case, "--package", "widget", "--with", "widget==1.0", "--repeat", "1"
    found = cli_json("bisect", *options)[1]
    assert words in found["notes"][2]
    assert (found["first_fixed"], found["yanked"], found["first_fixed_not_yanked"]) == ("1.1", ["1.1"], instead)
    assert any(line.split() == ["1.1", "good", "yanked"] for line in cli("bisect", *options).stdout.splitlines())


@pytest.mark.wide
@pytest.mark.slow
def test_source_is_built_only_when_asked(publish, case, tmp_path):
    publish("widget", {"1.0": BAD, "1.3": GOOD})
    publish("widget", {"1.1": f"import helper\n{BAD}"}, ["helper"])
    publish_source(tmp_path, "widget", "1.2")
    publish_source(tmp_path, "helper", "1.0")
    options = case, "--package", "widget", "--with", "widget==1.0", "--repeat", "1"
    found = cli_json("bisect", *options)[1]
    assert "1.1 could not be judged; 1.2 was not tried, having no wheel" in found["notes"][1]
    assert "needs a package that has no wheel" in found["releases"][1]["reason"] and "--sdists" in found["notes"][2]
    assert not (tmp_path / "built").exists()
    found = cli_json("bisect", *options, "--sdists")[1]
    assert (found["last_bad"], found["first_fixed"], found["skipped"]) == ("1.1", "1.2", [])


@pytest.mark.wide(but=[0])
@pytest.mark.slow
@pytest.mark.parametrize("way", ["activated", "version"])
def test_a_free_threaded_python_is_not_taken_for_the_ordinary_one(publish, case, tmp_path, monkeypatch, way):
    python = Path(need("python3.14t"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    without_gil = f"import sys\nif 't' in sys.abiflags: {BAD}"
    publish("widget", numbered(GOOD, without_gil, GOOD, GOOD))
    for version, abi in [("1.1", "cp314t"), ("1.2", "cp314")]:
        path = tmp_path / f"index/widget/widget-{version}-py3-none-any.whl"
        shutil.move(path, str(path).replace("py3-none-any", f"cp314-{abi}-linux_{os.uname().machine}"))
    relist(tmp_path / "index/widget")
    if way == "activated":
        subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
        monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
        monkeypatch.setenv("PATH", os.defpath)
    found = bindprobe.bisect(case, "widget", python="3.14t" if way == "version" else None, repeat=1)
    assert (found["first_bad"], found["first_fixed"], found["skipped"]) == ("1.1", "1.3", ["1.2"])


@pytest.mark.slow
def test_a_plain_version_never_means_the_free_threaded_build(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(need("python3.14t")).parent), prepend=os.pathsep)
    monkeypatch.setenv("BINDPROBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    case = write(tmp_path / "case.py", "import sys; print(repr(sys.abiflags))")
    assert bindprobe.run(case, python="3.14t").stdout == "'t'\n"
    plain = bindprobe.run(case, python="3.14")
    assert plain.stdout == "''\n" or (plain.verdict == "unchecked" and "3.14t" in plain.message)


def test_without_ptrace_it_claims_no_more_than_it_saw(publish, case, monkeypatch):
    aborts = "import os; os.abort()"
    in_a_child = "import ctypes, os; os.wait() if os.fork() else ctypes.string_at(8)"
    publish("widget", numbered(aborts, BAD, in_a_child, GOOD))
    monkeypatch.setenv("BINDPROBE_PTRACE", "0")
    found = bindprobe.bisect(case, "widget", requirements="widget==1.1", repeat=1)
    assert [each["state"] for each in found["releases"]] == ["skipped", "bad", "skipped", "good"]
    assert "child process" in found["releases"][2]["reason"]
    assert "may have different bugs" in found["notes"][-1]


@pytest.mark.parametrize("how", ["editable", "installed", pytest.param("path", marks=pytest.mark.wide)])
def test_the_users_own_package_goes_along_to_each_release(publish, tmp_path, monkeypatch, how):
    publish("widget", numbered(BAD, GOOD))
    publish("app", {"1.0": "raise SystemExit('a namesake')"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    write(site / "widget.py", BAD)
    write(site / "widget-1.0.dist-info/RECORD", "widget.py,,")
    source = tmp_path / "project/src"
    own_version = "" if how == "path" else "import importlib.metadata as m; assert m.version('app') == '1.0'\n"
    write((site if how == "installed" else source) / "app/job.py", f"{own_version}import widget")
    if how == "path":
        monkeypatch.setenv("PYTHONPATH", str(source))
    else:
        origin = {"url": source.parent.as_uri(), "dir_info": {"editable": how == "editable"}}
        write(site / "app-1.0.dist-info/direct_url.json", json.dumps(origin))
        write(site / "app-1.0.dist-info/RECORD", "app/job.py,," if how == "installed" else "app.pth,,")
        write(site / "app-1.0.dist-info/METADATA", "Name: app\nVersion: 1.0\n")
        write(site / "app.pth", str(source))
    if how == "installed":  # The environment lies inside the checkout that the bisected package came from.
        write(site / "widget-1.0.dist-info/direct_url.json", json.dumps({"url": tmp_path.as_uri(), "dir_info": {}}))
    python = tmp_path / "env/bin/python"
    script = write(tmp_path / "work/main.py", "import app.job")
    case = ["--python", python, script] if how == "installed" else ["--", python, "-m", "app.job"]
    _, found = cli_json("bisect", "--package", "widget", "--repeat", "1", *case, cwd=script.parent)
    assert (found["first_bad"], found["first_fixed"]) == ("1.0", "1.1")


def test_a_release_whose_run_was_cut_off_is_not_called_untried(publish, case, monkeypatch):
    publish("widget", numbered(BAD, GOOD))
    run = ReleaseTester.run

    def run_late(tester, *args):
        monkeypatch.setattr(tester, "_is_late", lambda: tester.has_run and str(args[0].version) == "1.1")
        return run(tester, *args)

    monkeypatch.setattr(ReleaseTester, "run", run_late)
    found = bindprobe.bisect(case, "widget", requirements="widget==1.0", repeat=1)
    assert found["notes"][0].endswith("1.1 was being tried when the time ran out.")
    assert found["releases"][1]["state"] == "untested" and "time ran out" in found["releases"][1]["reason"]
