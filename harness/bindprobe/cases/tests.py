"""Tests as a script that runs them under the target's own pytest, in its own process."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bindprobe.cases.scripts import NO_TEST_RAN, entry_path
from bindprobe.model.case import Case, Origin
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome, Verdict

_ROOT_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")
_NOT_RUN = "No test ran: "
_OF_ONE_RUN = re.compile(
    r"^(?:cachedir: |Using --random\S+seed=).*"
    r"|^(?:=+ )?\d+ (?:passed|failed|skipped|deselected|xfailed|xpassed|errors?)(?:, \d+ [a-z ]+)*"
    r" in \d+\.\d\ds(?: \([\d:]+\))?(?: =+)?$"
)
_DRIVER = '''\
import os
import shutil
import sys
import tempfile

import pytest


class Plugin:
    """Keeps the tests in this process and their by-products out of this folder, and notes how they end."""

    errors = []
    passes = 0

    def pytest_addoption(self, parser):
        parser.addini("faulthandler_timeout", "")
        parser.addini("faulthandler_exit_on_timeout", "")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config):
        early_config.known_args_namespace.cov_source = []
        error = (yield).excinfo
        if error and error[1].__cause__:
            self.errors.append(error[1].__cause__)

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config):
        config.pluginmanager.set_blocked("rerunfailures")  # It opens a socket, which a contained run cannot.
        config.addinivalue_line("markers", "flaky: runs once here")
        options = vars(config.option)
        options.update(numprocesses=0, dist="no", tx=[], forked=False, usepdb=False)
        options.update(xmlpath=None, htmlpath=None, basetemp=None, log_file=os.devnull)
        options.update({{name: None for name in options if name.startswith("bindprobe")}})

    def pytest_exception_interact(self, call):
        error = call.excinfo.value
        self.errors.append(call.when == "collect" and error.__cause__ or error)

    def pytest_runtest_logreport(self, report):
        self.passes += report.when == "call" and report.passed


arguments = [{arguments}]
del __file__  # Child processes must not run this again.
sys.dont_write_bytecode = True
cache = os.path.join(tempfile.gettempdir(), "pytest-cache-" + os.urandom(8).hex())
os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", cache)
plugin = Plugin()
status = pytest.main(["-p", "no:faulthandler", "-o", "cache_dir=" + cache, *arguments, "--capture=no"], [plugin])
shutil.rmtree(cache, ignore_errors=True)
if status and plugin.errors:
    raise plugin.errors[0]
if status == 4:
    sys.exit("No test ran: pytest refused its arguments or its settings.")
if status == 5:
    {none_collected}
if not status and not plugin.passes:
    sys.exit("No test ran: each was skipped, or is expected to fail.")
sys.exit(int(status))
'''


def from_node_id(case: Case, node_id: str) -> Case:
    """`FILE::` stands for all the tests in a file. The case's arguments go to pytest. Raises UsageError."""
    name, _, selection = node_id.partition("::")
    file, folder = Path(os.path.abspath(name)), Path(os.path.abspath(case.cwd or "."))
    if not (file.is_file() and file.suffix == ".py"):
        raise UsageError(f"There is no Python file {name}, which {node_id} names.")
    is_inside = file.is_relative_to(folder)
    folder = folder if is_inside else _root_of(file)
    target = repr(os.fspath(file.relative_to(folder)) + (f"::{selection}" if selection else ""))
    if not is_inside or target.startswith("'-"):
        target = f"os.path.join(os.path.dirname(__file__), {target})"
    return _case(case, folder, [target, *map(repr, case.args)], node_id, case.args, file)


def from_command(case: Case, arguments: Sequence[str], words: tuple[str, ...]) -> Case:
    """`arguments` are those of pytest, in the command `words`."""
    folder = Path(os.path.abspath(case.cwd or "."))
    files, relative = set(), []
    for argument in arguments:
        argument = argument.removeprefix(f"{folder}/")  # so that a copy of the project runs its own tests
        relative.append(argument)
        if (name := argument.partition("::")[0]).endswith(".py") and os.path.isfile(folder / name):
            files.add(Path(os.path.abspath(folder / name)))
    return _case(case, folder, list(map(repr, relative)), None, words, files.pop() if len(files) == 1 else None)


def _case(
    case: Case, folder: Path, arguments: list[str], name: str | None, words: tuple[str, ...], file: Path | None
) -> Case:
    script, text = entry_path(folder), _DRIVER.format(arguments=", ".join(arguments), none_collected=NO_TEST_RAN)
    return replace(case, script=script, args=(), origin=Origin("tests", script, text, name, words, file))


def runs_tests(case: Case) -> bool:
    return bool(case.given and case.given.kind == "tests")


def steady(line: str) -> str:
    """A line of pytest's output, or nothing if it is one of its own that differs from run to run."""
    return _OF_ONE_RUN.sub("", line)


def short_driver(driver: str) -> str:
    """For a test that kills its process, which needs nothing to pass an exception on."""
    (arguments,) = re.findall(r"(?m)^arguments = \[(.*)\]$", driver)
    words = ", ".join(filter(None, ["'-p', 'no:faulthandler', '--capture=no'", arguments]))
    return f"import os, sys\nimport pytest\nsys.exit(int(pytest.main([{words}])))\n"


def _root_of(file: Path) -> Path:
    """The folder of the project's settings or, with none, the one above its conftest.py files and packages."""
    for folder in file.parents:
        if any((folder / name).is_file() for name in _ROOT_FILES):
            return folder
    root = file.parent
    while root != root.parent and ((root / "__init__.py").exists() or (root.parent / "conftest.py").exists()):
        root = root.parent
    return root


def only_defines_tests(tree: ast.Module, path: Path) -> bool:
    """Whether it has tests, and would run none of them as a script."""
    tests = {each.name for each in tree.body if isinstance(each, _DEFINITIONS) and _is_test(each)}
    others = [each for each in tree.body if not isinstance(each, _DEFINITIONS)]
    code = "\n".join(map(ast.unparse, others))
    if not tests or "__main__" in code or re.search(r"\bmain\(", code) or tests & set(re.findall(r"\w+", code)):
        return False
    if path.stem.startswith("test") or path.stem.endswith("_test"):
        return True
    return not any(isinstance(each, ast.For | ast.While | ast.With) or _is_work(each) for each in others)


_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def _is_test(node: ast.stmt) -> bool:
    if isinstance(node, ast.ClassDef):
        is_named = node.name.startswith("Test") or any("TestCase" in ast.unparse(base) for base in node.bases)
        return is_named and any(map(_is_test, node.body))
    return isinstance(node, _DEFINITIONS) and node.name.startswith("test")


def _is_work(node: ast.stmt) -> bool:
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    return is_call and not ast.unparse(node).startswith(("sys.path.", "pytest.", "os.environ.", "warnings."))


def unless_no_test_ran(outcome: Outcome) -> Outcome:
    """The outcome, or `unchecked` if it says nothing about the tests."""
    message = outcome.message or ""
    if outcome.verdict is not Verdict.ERROR:
        return outcome
    if outcome.exception == "ModuleNotFoundError" and message == "No module named 'pytest'":
        message = (
            "The target has no pytest. Install it there or, if you name packages with --with, add `--with pytest`."
        )
    elif not outcome.exception and message.startswith(_NOT_RUN):
        said = re.findall(r"(?m)^(?:ERROR: (?!usage).*|.*: error: .*)", outcome.stderr or "")
        message = " ".join([message, *said[:2]])
    else:
        return outcome
    return replace(outcome, verdict=Verdict.UNCHECKED, exception=None, message=message, frames=(), line=None)
