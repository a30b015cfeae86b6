"""Python scripts, which run under the worker in `target/`."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bindprobe import cases
from bindprobe.environments.python import interpreter
from bindprobe.model.case import Case
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome, Script
from bindprobe.running.languages import Language, PackageReleases, PackagesUsed
from bindprobe.running.launching import instrumented, launch_of
from bindprobe.running.python.tracebacks import requoted
from bindprobe.running.session import SOURCE_ROOT

if TYPE_CHECKING:
    from bindprobe.running.edits.reader import ScriptReader
    from bindprobe.running.edits.tree import SyntaxTree

_TEST_RUNNER = ("pytest", "pluggy")
_TARGET = Path(__file__).with_name("target")


class Python(Language):
    """What only `reduce`, `bisect` and `diagnose` need is imported late, to keep a plain run quick."""

    name = "python"
    has_worker = True
    depends_on_file_name = False

    def launch(self, case: Case, script: Script, source: bytes | str, scratch: Path) -> Launch:
        python = interpreter(case.environment)
        launch = launch_of([str(python), *case.interpreter_flags, str(_TARGET / "worker.py")], case, python)
        launch.script, launch.job = script, _job(case, script, source)
        if case.origin and case.origin.kind in ("tests", "module"):  # No __pycache__ in the user's project.
            launch.variables.setdefault("PYTHONDONTWRITEBYTECODE", "1")
        if case.environment.reference:
            launch.add_hook(_TARGET / "reference.py", source_root=SOURCE_ROOT)
        return instrumented(launch, case, scratch)

    def launch_server(self, case: Case, setup: Script, scratch: Path) -> Launch:
        return self.launch(case, setup, setup.text, scratch)

    def send_to_server(self, case: Case, script: Script, scratch: Path) -> dict[str, Any]:
        return _job(case, script, script.text)

    def record_printing(self, launch: Launch, scratch: Path, *, masks_errors: bool) -> None:
        launch.add_hook(_TARGET / "printing.py", masks_errors=masks_errors)

    def printed(self, ending: Ending, scratch: Path) -> list[tuple[bytes, int | None]]:
        return ending.recorded("printed")

    def defines(self, script: Script, function: str) -> bool:
        return bool(re.search(rf"^(?:async )?def {re.escape(function)}\(\s*\)", script.text, re.MULTILINE))

    def declaration(self, function: str) -> str:
        return f"def {function}():"

    def requote(self, outcome: Outcome, script: Script) -> Outcome:
        said = (outcome.message, outcome.stdout, outcome.stderr)
        message, stdout, stderr = (text and requoted(text, script) for text in said)
        return replace(outcome, message=message, stdout=stdout, stderr=stderr)

    def parse(self, source: bytes | str, name: str) -> SyntaxTree:
        from bindprobe.running.python.edits.tree import PythonTree

        return PythonTree(source, name)

    def reader(self) -> ScriptReader:
        from bindprobe.running.python.edits.reader import PythonReader

        return PythonReader()

    def catching(self, text: str, error: Outcome) -> str:
        from bindprobe.running.python.edits import statements

        path = error.script.path if error.script else None
        top_level_line = next((frame.line for frame in reversed(error.frames) if frame.file == path), None)
        return statements.catching(text, top_level_line or 1, error.exception)

    def without_statement(self, text: str, line: int) -> str | None:
        from bindprobe.running.python.edits.omission import without_statement

        return without_statement(text, line)

    def packages_used(self, case: Case, outcome: Outcome) -> PackagesUsed:
        from bindprobe.running.python import packages

        if not (case.given and case.given.kind == "tests"):
            return packages.used_by(case, outcome)
        # pytest is on every test's stack and among its imports, which says nothing against it.
        used = packages.used_by(case, replace(outcome, frames=cases.as_given(case, outcome).frames))
        suspects = tuple(name for name in used.suspects if name not in _TEST_RUNNER)
        to_blame = None if used.to_blame in _TEST_RUNNER else used.to_blame
        return PackagesUsed(used.versions, to_blame or (suspects[0] if len(suspects) == 1 else None), suspects)

    def releases(self, case: Case, package: str, oldest: str | None, newest: str | None) -> PackageReleases:
        from bindprobe.running.python.releases import PythonReleases

        return PythonReleases(case, package, oldest, newest)


def _job(case: Case, script: Script, source: bytes | str) -> dict[str, Any]:
    folder = os.path.dirname(os.path.realpath(script.path))
    job = {"path": script.path, "folder": folder, "source": source, "args": list(case.args), "hooks": []}
    if case.given and case.given.file and script.text == case.given.text:
        job["followed"] = os.fspath(case.given.file)  # Its lines say more than those of the text that starts it.
    return job


LANGUAGE = Python()
