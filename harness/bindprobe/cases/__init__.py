"""From what the user has (a pasted script, a notebook, a test, a command) to an ordinary Case.

Each becomes Python text that runs under the worker, so that every check and experiment applies to it unchanged:

    case = cases.accepted(Case(Path("test_it.py::test_one")))
    outcome = cases.as_given(case, Guard().run(case))

The modules beside this one are imported late, since a plain script needs none of them.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from bindprobe.cases.scripts import MAX_SCRIPT_BYTES, read_script, script_of
from bindprobe.model.case import Case, Origin
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome

_MAY_BE_PASTED = re.compile(r"^[\s>]*(?:>|```|~~~|In \[)|[\xa0\u200b\ufeff]|```|\A(?:[ \t]*(?:#.*)?\n)*[ \t]", re.M)
_NOTEBOOK_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:cells"\s*:\s*\[\s*\{|nbformat(?:_minor)?"\s*:)')


def accepted(case: Case, *, finds_tests: bool = True, opens_commands: bool = True) -> Case:
    """The case that stands for what the user named. Raises UsageError for what cannot be one.

    Without `finds_tests`, a file that only defines tests is a script. Without `opens_commands`, a command that starts
    Python is run as any other.
    """
    if case.origin or case.text is not None:
        return case
    if case.script is None:
        if not case.args:
            raise UsageError("Name a script, or give a command after `--`.")
        if not opens_commands:
            return case
        from bindprobe.cases import commands

        return commands.case_of(case)
    if "::" in os.fspath(case.script) and not os.path.exists(case.script):
        name, _, listing = os.fspath(case.script).partition("::")
        if os.path.isfile(name) and _is_notebook(whole := replace(case, script=Path(name))):
            from bindprobe.cases import notebooks

            return notebooks.case_of(whole, listing)
        from bindprobe.cases import tests

        return tests.from_node_id(case, os.fspath(case.script))
    # A pipe can be read only once, and what is missing is reported when it is run.
    if case.script.suffix in (".java", ".scala") or not os.path.isfile(case.script):
        return case
    if case.script.suffix.lower() in (".jar", ".war", ".class"):
        command = f"java {case.script.stem}" if case.script.suffix == ".class" else f"java -jar {case.script}"
        raise UsageError(f"{case.script} is compiled. Give the command that runs it, as in `-- {command}`.")
    if _is_notebook(case):
        from bindprobe.cases import notebooks

        return notebooks.case_of(case)
    return _from_text(case, finds_tests=finds_tests)


def _is_notebook(case: Case) -> bool:
    """By its content, since an attachment may have been renamed, and a script may have any name."""
    assert case.script
    try:
        with case.script.open("rb") as file:
            start = file.read(MAX_SCRIPT_BYTES)
    except OSError:
        return False
    if case.script.suffix.lower() != ".ipynb":
        return bool(_NOTEBOOK_START.match(start))
    from bindprobe.cases.syntax import parsed

    return start.lstrip()[:1] in (b"{", b"[", b"") or start.startswith(b"\xef\xbb\xbf{") or not parsed(start)


def _from_text(case: Case, *, finds_tests: bool) -> Case:
    assert case.script
    path, (script, source) = case.script, read_script(case.script)
    text, origin = script.text, None
    if _MAY_BE_PASTED.search(text):
        from bindprobe.cases import pasted

        if code := pasted.code_in(text, str(path)):
            text = source = code.text
            origin = Origin("pasted", path, text, os.fspath(path), case.args, notes=code.notes)
    if path.suffix != ".py":
        from bindprobe.cases.other_files import objection

        if reason := objection(path, text, source):
            raise UsageError(f"{path} {reason}")
    elif finds_tests and not origin and "test" in text:
        from bindprobe.cases import syntax, tests

        tree = syntax.parsed(source)
        if tree and tests.only_defines_tests(tree, path):
            return tests.from_node_id(case, f"{path}::")
    return replace(case, origin=origin)


def entry_text(case: Case) -> str:
    """Python which, saved as a script in the folder of `case.script`, does what the case does without bindprobe."""
    return script_of(case)[0].text


def as_script(case: Case) -> Case:
    """The same case as a plain script, whose text no longer depends on its file. It can be moved, and edited."""
    return replace(case, text=entry_text(case), origin=None)


def as_given(case: Case, outcome: Outcome) -> Outcome:
    """For showing: with lines in the user's own cell or file. The outcome of any other text is left as it is."""
    if case.script is None and any(frame.kind == "java" for frame in outcome.frames):
        from bindprobe.cases import jvm_project

        return jvm_project.in_own_source(outcome, case)
    if case.script is None:
        from bindprobe.cases import python_project

        return python_project.in_own_source(outcome, case) if outcome.frames else outcome
    origin = case.given
    if not (origin and outcome.script and outcome.script.text == origin.text):
        return outcome
    from bindprobe.cases import places

    outcome = replace(outcome, notes=tuple(dict.fromkeys([*outcome.notes, *origin.notes])))
    if origin.notebook:
        return places.in_notebook(outcome, origin.notebook)
    return places.in_own_file(outcome, origin) if only_starts_code(case) else outcome


def only_starts_code(case: Case) -> bool:
    """Whether the entry text is not the user's code, but starts it, as for tests and `python -m`."""
    return bool(case.given and case.given.kind in ("tests", "module"))
