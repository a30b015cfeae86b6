import fcntl
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import bindprobe
from bindprobe.environments import requirements
from support import BINDPROBE, cli, cli_json, eventually, is_running, need_python, wheel, write


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BINDPROBE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def shows_version(tmp_path):
    return write(tmp_path / "case.py", "import probe_toy; print(probe_toy.version)")


def labels():
    return [entry["label"] for entry in cli_json("envs")[1]["environments"]]


def test_a_wheel_is_cached_by_its_content(tmp_path, shows_version):
    path = wheel(tmp_path / "my wheels", "probe_toy")
    first, second = cli("run", shows_version, "--with", path), cli("run", shows_version, "--with", path)
    assert ("Installing" in first.stderr, "Installing" in second.stderr) == (True, False)
    wheel(tmp_path / "my wheels", "probe_toy", code="version = 'rebuilt'")
    assert bindprobe.run(shows_version, requirements=[path]).stdout == "rebuilt\n"


def test_environments_share_the_bytecode_of_the_same_files_and_of_no_others(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))  # on the same file system
    script = write(tmp_path / "case.py", "import probe_base, probe_toy; print(probe_toy.version)")
    base = wheel(tmp_path / "wheels", "probe_base")
    for word in ("old", "new"):  # Both have one version and one size, and perhaps one time.
        toy = wheel(tmp_path / word, "probe_toy", code=f"version = {word!r}")
        assert bindprobe.run(script, requirements=[base, toy]).stdout == f"{word}\n"
    links = {name: [path.stat().st_nlink for path in cache.rglob(f"probe_{name}.*.pyc")] for name in ("base", "toy")}
    assert links == {"base": [2, 2], "toy": [1, 1]}


def test_a_version_that_uv_cannot_get_is_met_by_an_interpreter_once_given_by_its_path(tmp_path, monkeypatch):
    script = write(tmp_path / "case.py", "import sys; print(sys.version_info[:2])")
    python = bindprobe.run(args=["python", "-c", "import sys; print(sys._base_executable)"], python=need_python("3.15"))
    path = os.path.realpath(python.stdout.strip())
    for name in ("BINDPROBE_CACHE", "UV_PYTHON_INSTALL_DIR", "PYENV_ROOT", "PATH"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    assert "Python 3.15 is not available" in bindprobe.run(script, python="3.15").message
    assert bindprobe.run(script, python=path, requirements=[wheel(tmp_path, "probe_toy")]).verdict == "ok"
    assert bindprobe.run(script, python="3.15").stdout == "(3, 15)\n"


def test_the_environment_holds_only_what_was_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "stray/probe_toy.py", "version = 'shadow'").parent))
    path = write(tmp_path / "case.py", "import probe_toy; print(probe_toy.version); import bindprobe")
    outcome = bindprobe.run(path, requirements=[wheel(tmp_path / "wheels", "probe_toy")])
    assert (outcome.stdout, outcome.exception) == ("1.0\n", "ModuleNotFoundError")


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_index_settings_are_honoured_and_an_override_beats_a_pin(tmp_path, shows_version, installer):
    index = tmp_path / "index"
    for name, version, requires in [("probe_toy", "2.0", []), ("probe_old", "1.0", ["probe_toy==0.1"])]:
        folder = index / name.replace("_", "-")
        path = wheel(folder, name, version, requires=requires)
        write(folder / "index.html", f'<a href="{path.name}">{path.name}</a>')
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("UV_", "PIP_"))}
    config = write(tmp_path / "pip.conf", f"[global]\nindex-url = {index.as_uri()}")
    setting = {"UV_DEFAULT_INDEX": index.as_uri()} if installer == "uv" else {"PIP_CONFIG_FILE": str(config)}

    def run(*options):
        command = [*BINDPROBE, "run", shows_version, "--with", "probe_old", *options]
        variables = plain | setting | {"XDG_CONFIG_HOME": str(tmp_path)}
        return subprocess.run(command, env=variables, capture_output=True, text=True, cwd=tmp_path)

    assert run().returncode == 3
    assert "| 2.0" in run("--override", "probe_toy==2.0").stdout


@pytest.mark.downloads
def test_a_release_that_does_not_install_is_unchecked_and_leaves_nothing(shows_version):
    code, document = cli_json("run", shows_version, "--with", "multidict==0.0.999")
    (outcome,) = document["outcomes"]
    assert (code, outcome["verdict"], outcome["runs"]) == (3, "unchecked", 0)
    assert "no version of multidict" in " ".join(outcome["message"].split())
    assert labels() == []


def test_parallel_runs_share_one_build(tmp_path, shows_version):
    path = wheel(tmp_path, "probe_toy")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: cli("run", shows_version, "--with", path), range(4)))
    assert [run.returncode for run in runs] == [0] * 4
    assert sum("Installing" in run.stderr for run in runs) == 1


def test_a_killed_build_leaves_no_process_and_no_half_environment(tmp_path, shows_version):
    built, pid = wheel(tmp_path, "probe_toy"), tmp_path / "builder.pid"
    write(
        tmp_path / "project/pyproject.toml",
        "[build-system]\nrequires = []\nbuild-backend = 'slow'\nbackend-path = ['.']",
    )
    write(
        tmp_path / "project/slow.py",
        f"""
        import os, pathlib, shutil, time
        def build_wheel(folder, *_, **__):
            pid = pathlib.Path({str(pid)!r})
            if not pid.exists():
                pid.write_text(str(os.getpid()))
                time.sleep(1000)
            return os.path.basename(shutil.copy({str(built)!r}, folder))
        """,
    )
    process = subprocess.Popen([*BINDPROBE, "run", shows_version, "--with", tmp_path / "project"])
    builder = eventually(lambda: pid.exists() and pid.read_text())
    process.send_signal(signal.SIGKILL)
    process.wait()
    eventually(lambda: not is_running(builder))
    assert labels() == []
    assert bindprobe.run(shows_version, requirements=[tmp_path / "project"]).stdout == "1.0\n"


def test_clean_spares_an_environment_in_use(tmp_path, shows_version):
    idle, busy = wheel(tmp_path, "probe_toy", "1.0"), wheel(tmp_path, "probe_toy", "2.0")
    cli("run", shows_version, "--with", idle)
    waits = write(tmp_path / "waits.py", "import time; open('started', 'w'); time.sleep(1000)")
    with subprocess.Popen([*BINDPROBE, "run", waits, "--with", busy], cwd=tmp_path) as process:
        try:
            eventually((tmp_path / "started").exists)
            assert idle.name in cli("envs").stdout
            assert cli_json("envs", "clean")[1]["removed"] == [idle.name]
        finally:
            process.terminate()
    assert labels() == [busy.name]


def test_clean_spares_what_the_user_keeps_in_the_folder(cache):
    mine = write(cache / "envs/notes/today.txt", "mine")
    write(cache / "envs/notes.use", "")
    assert cli("envs", "clean").returncode == 0 and mine.exists()


def test_the_locks_are_those_of_earlier_releases(tmp_path, shows_version, cache):
    cli("run", shows_version, "--with", wheel(tmp_path, "probe_toy"))
    (lock,) = cache.glob("envs/*.use")
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        assert cli_json("envs", "clean")[1]["removed"] == []
    assert len(cli_json("envs", "clean")[1]["removed"]) == 1


def test_the_active_environment_is_the_default_and_a_path_is_used_as_it_is(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "mine"], check=True)
    path = write(tmp_path / "case.py", "import sys; print(sys.prefix, end='')")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    assert bindprobe.run(path).stdout == sys.prefix
    assert bindprobe.run(path, python=tmp_path / "mine/bin/python").stdout == str(tmp_path / "mine")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "mine"))
    assert bindprobe.run(path).stdout == str(tmp_path / "mine")


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("target/__init__.py", True),
        ("build/plan.py", True),
        ("src/mine/target/code.c", True),
        ("src/mine/venv/__init__.py", True),
        ("redist/libmine.so", True),
        ("target/release/libmine.so", False),
        ("build/lib/mine/__init__.py", False),
        ("_skbuild/mine.o", False),
        ("mine.egg-info/PKG-INFO", False),
        ("env/pyvenv.cfg", False),
    ],
)
def test_a_local_project_changes_with_its_sources_and_not_with_what_a_build_writes(tmp_path, file, counts):
    write(tmp_path / "pyproject.toml", "")
    before = requirements.identity(str(tmp_path))
    write(tmp_path / file, "new")
    assert (requirements.identity(str(tmp_path)) != before) == counts
