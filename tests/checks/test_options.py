"""The command line, the API and the plugin take their options from one declaration."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bindprobe
from bindprobe import api, checks
from bindprobe.checks.diff import Diff
from bindprobe.checks.guard import Guard
from bindprobe.checks.leaks import Leaks
from bindprobe.options import CaseOptions, options_of
from support import ROOT, cli, variables_for_pytest, write

FUNCTIONS = [name for name in bindprobe.__all__ if getattr(bindprobe, name).__module__ == api.__name__]


def test_type_checkers_know_every_keyword():
    assert api.CaseKeywords.__optional_keys__ == options_of(CaseOptions).keys()
    assert api.CheckKeywords.__optional_keys__ - api.CaseKeywords.__optional_keys__ == checks.all_options().keys()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_unknown_keyword_is_a_type_error(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'time_out'"):
        getattr(bindprobe, name)(time_out=5)


def test_a_check_is_refused_where_it_would_be_ignored():
    with pytest.raises(TypeError, match=r"'guard'\. It takes: script, function, args, requirements"):
        bindprobe.leaks("case.py", guard=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_manual_lists_every_keyword(name):
    page = (ROOT / "docs/api.md").read_text()
    (row,) = re.findall(rf"(?m)^\| `{name}\(.*", page)
    for group in re.findall(r"the (case|check) keywords", row):
        row += re.search(rf"(?s)### The {group} keywords\n.*?(?=\n#)", page)[0]
    assert set(inspect.signature(getattr(bindprobe, name)).parameters) <= set(re.findall(r"\w+", row))


@pytest.mark.parametrize(
    ("keywords", "check"),
    [
        ({"guard": False, "leaks": False, "diff": False, "against": [], "function": None}, None),
        ({"guard": True, "timeout": 5}, Guard()),
        ({"leaks": "train"}, Leaks("train")),
        ({"function": "step"}, Leaks()),
        ({"against": "widget==1"}, Diff(("widget==1",))),
        ({"diff": True, "against": iter([Path("w.whl")]), "rtol": 0}, Diff(("w.whl",), rtol=0)),
    ],
)
def test_keywords_choose_a_check(keywords, check):
    assert checks.choose(keywords) == check


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--guard --function f", "Choose one check, not guard and leaks."),
        ("--diff --repeat 0", "from 1 to"),
        ("--rtol -1", "not negative"),
        ("--gaurd", "--guard"),
        ("--env A", "NAME=VALUE"),
    ],
)
def test_bad_flags(tmp_path, flags, words):
    done = cli("run", write(tmp_path / "case.py", ""), *flags.split())
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize(("flags", "loaded"), [([], []), (["--guard"], ["guard"])])
def test_a_run_imports_only_its_own_check(tmp_path, flags, loaded):
    code = """if True:
        import atexit, sys
        from bindprobe.__main__ import main
        names = "guard", "uninit", "leaks", "diff"
        atexit.register(lambda: print([name for name in names if f"bindprobe.checks.{name}" in sys.modules]))
        main()
        """
    command = [sys.executable, "-c", code, "run", write(tmp_path / "case.py", ""), *flags, "--", "--leaks"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.endswith(f"{loaded}\n")


@pytest.mark.parametrize(
    ("name", "words"), [("gaurd", "guard-all, guard-before, uninit"), ("diff", "runs in a second environment")]
)
def test_a_check_that_the_plugin_cannot_use_is_no_pass(tmp_path, name, words):
    write(tmp_path / "test_it.py", "def test_it(): pass")
    command = [sys.executable, "-m", "pytest", "--bindprobe-check", name]
    done = subprocess.run(command, cwd=tmp_path, env=variables_for_pytest(), capture_output=True, text=True)
    assert done.returncode != 0 and words in done.stdout + done.stderr
