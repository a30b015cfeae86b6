"""What `diagnose` says of a script is true of the file that it names, and its report shows the code as it is."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import bindprobe
from bindprobe.model.outcome import Script
from bindprobe.report.privacy import Redactor
from bindprobe.running.python.tracebacks import requoted
from support import BINDPROBE, DATA, cli_json, need, write

PADDING = "# A comment.\n# Another.\nunused = 1\nalso_unused = 2\n"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A module here is a library. One beside the script would be merged into it."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    return tmp_path / "site-packages"


def assert_quotes_its_file(stderr, path):
    quotations = re.findall(rf'File "{re.escape(str(path))}", line (\d+), in .*\n +(.*)\n', stderr)
    lines = Path(path).read_text().splitlines()
    assert quotations and all(lines[int(number) - 1].strip() == text for number, text in quotations), stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", ["diagnose", "reduce"])
def test_the_short_scripts_lines_are_given_under_its_own_name(tmp_path, installed, command):
    write(installed / "codec.py", "def decode(): raise ValueError('no')")
    original = write(tmp_path / "case.py", f"{PADDING}import codec\ncodec.decode()\n")
    _, document = cli_json(command, original, "-o", tmp_path / "out", "-j", "1")
    (outcome,) = document["outcomes"]
    short = tmp_path / ("out/reproducer/repro.py" if command == "diagnose" else "out")
    assert outcome["source"] == outcome["script"]["path"] == outcome["frames"][-1]["file"] == str(short)
    assert short.read_text() == outcome["script"]["text"]
    assert short.read_text().splitlines()[outcome["line"] - 1] == "codec.decode()"
    assert_quotes_its_file(outcome["stderr"], short)
    assert str(original) not in outcome["stderr"]
    if command == "diagnose":
        assert outcome["notes"][0].endswith(f"{original}, which fails at its line 6.")
        assert "repro.py:2" in (tmp_path / "out/report.md").read_text()


@pytest.mark.wide
@pytest.mark.slow
def test_a_reproducer_that_catches_the_fixs_error_has_the_short_script_beside_it(publish, tmp_path):
    publish("widget", {"1.0": "import os\ndef work(): os.abort()", "1.1": "def work(): raise ValueError"})
    original = write(tmp_path / "case.py", f"{PADDING}import widget\nwidget.work()\n")
    outcome = bindprobe.diagnose(original, tmp_path / "out", package="widget", requirements="widget==1.0", jobs=1)
    assert "except ValueError" in (tmp_path / "out/reproducer/repro.py").read_text()
    assert outcome.source == str(tmp_path / "out/reproducer/short.py")
    assert Path(outcome.source).read_text().splitlines()[outcome.line - 1] == "widget.work()"


@pytest.mark.parametrize(
    ("printed", "corrected"),
    [
        ('  File "/a.py", line 2, in f\n    # old\n    ^^^^^\nE: x\n', '  File "/a.py", line 2, in f\n    two\nE: x\n'),
        ('  File "/a.py", line 1, in f\nE: x\n', '  File "/a.py", line 1, in f\n    one\nE: x\n'),
        ('  | File "/a.py", line 1, in f\n  |   old\n  | E\n', '  | File "/a.py", line 1, in f\n  |   one\n  | E\n'),
        ("/a.py:2: UserWarning: x\n  old\nnext\n", "/a.py:2: UserWarning: x\n  two\nnext\n"),
        ('/a.py\n  File "/b.py", line 1, in f\n    other\n', '/a.py\n  File "/b.py", line 1, in f\n    other\n'),
    ],
)
def test_tracebacks_and_warnings_quote_the_text_that_ran(printed, corrected):
    assert requoted(printed, Script("/a.py", "one\n  two\n")) == corrected


@pytest.mark.slow
def test_the_report_leaves_code_alone_and_hides_values_in_messages(tmp_path, installed):
    body = "import os\ndef decode(): raise ValueError(' '.join(map(os.getenv, ['TOKEN', 'HOST'])) + __file__)"
    write(installed / "fast_codec.py", body)
    original = write(tmp_path / "case.py", "import fast_codec\nfast_codec.decode()\n")
    variables = {"CONDA_DEFAULT_ENV": "fast_codec", "TOKEN": "Zq9" * 200, "HOST": "build-07.corp "}
    cli_json("diagnose", original, "-o", tmp_path / "out", "-j", "1", env=variables)
    report = (tmp_path / "out/report.md").read_text()
    assert "```python\nimport fast_codec\nfast_codec.decode()\n```" in report and "fast_codec.py:2" in report
    assert "$TOKEN" in report
    assert not any(words in report for words in ("CONDA", "Zq9", "build-07", str(tmp_path), "taken out"))


@pytest.mark.slow
def test_the_report_shows_where_two_releases_differ(publish, tmp_path):
    publish("widget", {"1.0": "", "7.0": ""})
    original = write(tmp_path / "case.py", "import widget\nprint(widget.version)\n")
    bindprobe.diagnose(original, tmp_path / "out", requirements="widget==1.0", against="widget==7.0", jobs=1)
    assert "\n-7.0\n+1.0\n" in (tmp_path / "out/report.md").read_text()


@pytest.mark.wide
@pytest.mark.slow
def test_a_crash_whose_stack_was_not_seen_is_not_called_unknown(script, tmp_path):
    subprocess.run([need("gcc"), DATA / "deny_ptrace.c", "-o", tmp_path / "deny"], check=True)
    command = [tmp_path / "deny", *BINDPROBE, "diagnose", script("lib.write_null()"), "-o", tmp_path / "out"]
    subprocess.run(command, capture_output=True)
    assert "known bugs, failed: `Without a native stack" in (tmp_path / "out/report.md").read_text()


@pytest.mark.parametrize(
    "code",
    [
        "import fast_codec\nfast_codec_2 = __import__('fast_codec')",
        "open('/tmp/scratch.db'); route('/home/nobody-at-all/page'); x = a /tmp/ b",
        "import pg_driver9; connect('pg_driver9')",
        "table['time_stamp'] // 2",
    ],
)
def test_code_is_never_rewritten(code):
    variables = {"CONDA_DEFAULT_ENV": "fast_codec", "DB_PASSWORD": "pg_driver9", "SORT_KEY": "time_stamp"}
    assert Redactor(Path("case.py"), code, [], variables).code(code) == code


def test_secrets_and_this_machines_folders_are_taken_out_of_strings_and_comments(tmp_path):
    code = f"load('{tmp_path}/a.bin', key='sk-12345678')  # from {os.path.expanduser('~')}/b.bin, db://me:pw@host"
    hide = Redactor(tmp_path / "case.py", code, [], {"API_KEY": "sk-12345678", "DSN": "db://me:pw@host"})
    assert hide.code(code) == "load('a.bin', key='$API_KEY')  # from b.bin, $DSN"


def test_a_secret_is_hidden_even_if_it_is_short_or_a_plain_word():
    hide = Redactor(None, "", [], {"PGPASSWORD": "correcthorse", "MY_TOKEN": "aB3dE"})
    assert hide.text("refused correcthorse and xaB3dE") == "refused $PGPASSWORD and x$MY_TOKEN"
