"""`fuzz MODULE`."""

import json
import signal
import socket
import subprocess
import sys

import pytest

from fuzz.fuzzed import built, fuzz
from support import BINDPROBE, cli, eventually, write

PLANTED = {"box_first", "box_item", "box_describe", "view_peek", "tally", "weigh", "visit"}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """The folders that hold the correct extension and its twin."""
    return {name: built("boxes", tmp_path_factory.mktemp(name), name) for name in ("CORRECT", "PLANTED")}


def test_import_discovery_calls_and_confirmation_are_all_contained(tmp_path):
    victim = write(tmp_path / "kept/file", "precious")
    with socket.create_server(("127.0.0.1", 0)) as server, subprocess.Popen(["sleep", "600"]) as process:
        server.setblocking(False)
        write(
            tmp_path / "lib/reckless.py",
            f"""
            import contextlib, ctypes, os, socket
            def wreck(*args):
                with contextlib.suppress(OSError): os.remove({str(victim)!r})
                with contextlib.suppress(OSError): os.kill({process.pid}, 9)
                with contextlib.suppress(OSError): socket.create_connection({server.getsockname()!r})
            def die(): wreck(); ctypes.string_at(8)
            def __dir__(): wreck(); return ["wreck", "die"]
            wreck()
            """,
        )
        try:
            status, document = fuzz("reckless", tmp_path / "lib", tmp_path / "corpus", 50)
            assert process.poll() is None
        finally:
            process.kill()
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (status, len(document["outcomes"])) == (1, 1)
    assert victim.read_text() == "precious"


@pytest.mark.slow
def test_a_correct_extension_gives_nothing(builds, tmp_path):
    status, document = fuzz("boxes", builds["CORRECT"], tmp_path, 4000, "-j", "2")
    assert (status, document["outcomes"]) == (0, [])
    assert document["api"]["returned"] == document["api"]["total"] == 15
    assert document["unchecked"] > 0 < document["guarded"]  # `dawdle` is slow on a huge number


@pytest.mark.wide(but=[0])
@pytest.mark.slow
def test_every_planted_bug_is_found_once(builds, tmp_path, browser):
    corpus = tmp_path / "corpus"
    status, document = fuzz("boxes", builds["PLANTED"], corpus, 6000, "--report", tmp_path)
    outcomes = document["outcomes"]
    stacks = [[frame["function"] for frame in each["frames"] if frame["library"] == "boxes.so"] for each in outcomes]
    found = ["tally" if "tally" in stack[-1] else stack[-1] for stack in stacks]
    assert (status, set(found)) == (1, PLANTED)
    assert found[-1] == "tally" and found.count("tally") == found.count("view_peek") == 1
    assert outcomes[found.index("view_peek")]["cause"] == "use-after-free"
    assert all(
        each["script"]["text"].count("\n") <= 8 and "bindprobe" not in each["script"]["text"] for each in outcomes
    )
    assert cli("replay", corpus).returncode == 0
    assert cli("replay", corpus, "--env", f"PYTHONPATH={builds['CORRECT']}").returncode == 1

    page = browser.new_page()
    page.goto((tmp_path / "index.html").as_uri())
    assert "of 15" in page.locator("#campaign").inner_text() and page.locator("#campaign polyline").count() >= 2

    status, again = fuzz("boxes", builds["PLANTED"], corpus, 1)
    assert status == 0 and all(each["known_bug"] for each in again["outcomes"])
    assert again["api"]["returned"] >= document["api"]["returned"]  # It has gone on from what was learnt.


@pytest.mark.wide(but=[1])
@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_seed_repeats_exactly(builds, tmp_path, jobs):
    """What is learnt holds the arguments and recipes that programs drew, so it differs as soon as they do."""

    def search(name):
        _, document = fuzz("boxes", builds["PLANTED"], tmp_path / name, 150, "-j", jobs)
        figures = [document[key] for key in ("programs", "guarded", "calls", "executions", "api")]
        files = {path.relative_to(tmp_path / name): path.read_text() for path in (tmp_path / name).rglob("*.*")}
        return figures, [(each["calls"], each["findings"]) for each in document["history"]], files

    figures, history, files = search("first")
    assert figures[0] == 150 and history[-1][1] > 0
    assert search("second") == (figures, history, files)


@pytest.mark.slow
def test_objects_that_cannot_be_examined_hide_nothing_else(tmp_path):
    write(tmp_path / "lib/odd/__init__.py", "")
    write(
        tmp_path / "lib/odd/inner.py",
        """
        import ctypes, typing
        class Reader(typing.Protocol):
            size = 1
        class _Lazy:
            def __getattribute__(self, name): raise RuntimeError
        absent = _Lazy()
        def take(count: int): count < 0 and ctypes.string_at(8)
        """,
    )
    _, document = fuzz("odd", tmp_path / "lib", tmp_path / "corpus", 500)
    assert ["odd.inner.take(-" in each["script"]["text"] for each in document["outcomes"]] == [True]


@pytest.mark.parametrize(
    "record", [("step", (("'\0",), 1)), ("step", (("(",), 1)), ("step", (None,)), ("misuse", ("sub\x01lassed", ""))]
)
def test_a_program_whose_record_is_damaged_stays_unconfirmed(tmp_path, record):
    write(
        tmp_path / "lib/scribbler.py",
        f"""
        import ctypes, sys
        def scribble():
            program = sys._getframe(2).f_locals.get("self")
            if hasattr(program, "run"):
                program._record(*{record!r})
                ctypes.string_at(8)
        """,
    )
    status, document = fuzz("scribbler", tmp_path / "lib", tmp_path / "corpus", 30)
    assert (status, document["outcomes"]) == (0, []) and document["unconfirmed"]
    assert any(note.startswith("Seen, but not confirmed by a fresh process: SIGSEGV") for note in document["notes"])


def test_a_failure_that_is_not_confirmed_is_named_with_its_call(tmp_path):
    code = "import ctypes, sys\ndef shy(): sys._getframe(1).f_globals['__name__'] == 'program' and ctypes.string_at(8)"
    write(tmp_path / "lib/moody.py", code)
    status, document = fuzz("moody", tmp_path / "lib", tmp_path / "corpus", 5)
    (note,) = (each for each in document["notes"] if "not confirmed" in each)
    assert status == 0 and "SIGSEGV" in note and note.endswith("at `moody.shy()`.")


def test_a_finding_names_the_release_that_it_was_found_on(publish, tmp_path):
    publish("buggy", {"1.7": "import ctypes\ndef die(): ctypes.string_at(8)"})
    done = cli("fuzz", "buggy", "--with", "buggy", "--programs", "20", "--seed", "1", "--time", "inf", cwd=tmp_path)
    assert (done.returncode, "The search of buggy 1.7 made 1 new finding." in done.stdout) == (1, True)
    assert ['"buggy==1.7"' in path.read_text() for path in tmp_path.glob("corpus/*/*/reproducer.toml")] == [True]


@pytest.mark.wide
@pytest.mark.slow
def test_an_example_opens_a_door(tmp_path):
    write(
        tmp_path / "lib/vault.py",
        """
        import ctypes
        class _Inside:
            def take(self, count: int): count < 0 and ctypes.string_at(8)
        def unlock(word):
            if word != "".join(["open", " sesame"]): raise ValueError
            return _Inside()
        """,
    )
    example = write(
        tmp_path / "use.py",
        "from vault import unlock\nword = 'open' + ' sesame'\nunlock(word).take(1)\nroom = unlock(word)",
    )
    options = "vault", tmp_path / "lib", tmp_path / "corpus", 2000
    assert fuzz(*options)[0] == 0
    status, document = fuzz(*options, "--example", example)
    assert status == 1 and ".take(-" in document["outcomes"][0]["script"]["text"]


@pytest.mark.slow
def test_a_killed_search_leaves_whole_findings(builds, tmp_path):
    command = [*BINDPROBE, "fuzz", "boxes", "--env", f"PYTHONPATH={builds['PLANTED']}", "--corpus", tmp_path]
    command += ["--seed", "1", "--programs", "1000000", "--time", "inf"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as running:
        eventually(lambda: list(tmp_path.glob("[!.]*/finding.json")))
        running.send_signal(signal.SIGKILL)
    assert cli("replay", tmp_path).returncode == 0


@pytest.mark.wide
@pytest.mark.slow
def test_shards_of_a_campaign_share_one_corpus(builds, tmp_path):
    path = json.dumps(str(builds["PLANTED"]))
    settings = f"module = 'boxes'\nshards = 2\nprograms = 40\ntime = inf\nenv.PYTHONPATH = {path}"
    write(tmp_path / "campaign.toml", settings)
    done = subprocess.run([sys.executable, "-m", "pytest", "-n2"], cwd=tmp_path, capture_output=True, text=True)
    symptoms = [json.loads(path.read_text())["symptom"] for path in tmp_path.glob("corpus/*/finding.json")]
    assert done.returncode == 1 and len(symptoms) == len(set(symptoms)) > 0, done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent_module"], "--with"),
        (["os; 1"], "not the name"),
        ([], "Name a MODULE"),
        (["json", "--time", "inf"], "--time"),
        (["json", "--suite", "scopes"], "or else"),
    ],
)
def test_bad_requests(tmp_path, arguments, words):
    done = cli("fuzz", *arguments, cwd=tmp_path)
    assert done.returncode == 2 and words in done.stderr and not list(tmp_path.iterdir())
