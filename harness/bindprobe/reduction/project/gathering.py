"""From the files that a run has opened to a bundle that needs nothing of the user's folders."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bindprobe import cases
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.reduction.project.bundle import SCRIPT, Bundle
from bindprobe.reduction.project.ownership import Ownership
from bindprobe.reproducers.packing import named_by
from bindprobe.running import shield
from bindprobe.running.opened import is_library
from bindprobe.running.python.edits import syntax
from bindprobe.running.shield import roots
from bindprobe.running.shield.denial import Denial

_MAX_SETTINGS_BYTES = 2**16
_FILE_AS_A_PLACE = re.compile(r"\b((?:dirname|split|Path)\((?:[\w.]*(?:abspath|realpath)\()?)__file__")
_STARTS_PROGRAMS = re.compile(r"subprocess|os\.(?:system|popen|exec|spawn)")
_NOT_FOR_A_SCRIPT_TO_SET = ("LD_", "PYTHON", "PATH", "PWD", "OLDPWD", "TMPDIR", "VIRTUAL_ENV", "CONDA_PREFIX")


def bundles(case: Case, own: Ownership) -> Iterator[Bundle]:
    """With what the case opened and then, if there is more, with what it names: it may only test that a file exists."""
    yield (bundle := _gather(case, own))
    code = "\n".join(
        [cases.entry_text(case), str(case.args), *(os.fsdecode(bundle.files[each]) for each in bundle.modules)]
    )
    named = named_by(code, roots.working_folder(case), roots.script_folder(case)) - own.files
    named = {path for path in named if not any(map(path.is_relative_to, own.installed)) and os.access(path, os.R_OK)}
    if named:
        yield _gather(case, replace(own, files=own.files | named, uses_cwd=True))


def _gather(case: Case, own: Ownership) -> Bundle:
    assert case.script
    extra = shield.added_files(case)
    text, script = cases.entry_text(case), Path(os.path.realpath(case.script))
    cwd, folder = roots.working_folder(case), script.parent
    contents = {path: _read(path) for path in sorted(own.files - {script})}
    code = "\n".join([text, *(os.fsdecode(content) for path, content in contents.items() if path.suffix == ".py")])
    if script.suffix == ".py" and script.is_file() and script.name != SCRIPT and _is_named(script, code):
        contents[script] = _read(script)
    contents |= {cwd / name: content for name, content in extra.items()}

    places = [folder, *(path.parent for path in contents), *([cwd] if own.uses_cwd or extra else [])]
    base = Path(os.path.commonpath(places))
    start = cwd if own.uses_cwd or extra else base
    folders = {path for path in (*own.folders, start) if path.is_relative_to(base) and path != base}
    paths = _Paths(base, start, {*contents, *folders, script}, own.roots)

    files = {os.path.relpath(path, base): paths.in_file(content) for path, content in contents.items()}
    files |= {f"{path.relative_to(base)}/": b"" for path in sorted(folders - paths.folders_of(contents))}
    if folder != base and _FILE_AS_A_PLACE.search(text):
        files[f"{folder.relative_to(base)}/"] = b""
    files.pop(SCRIPT, None)
    original, lines = _settings(cases.as_script(case), paths, code, _import_folders(case, base, contents))
    if start != base:
        lines.insert(0, f"os.chdir({_beside_the_script(start, base)})")
    text = paths.in_text(text)
    if folder != base:
        text = _FILE_AS_A_PLACE.sub(lambda found: found[1] + _beside_the_script(script, base), text)
    if lines or ("os.path.join(os.path.dirname(os.path.abspath(__file__))" in text and folder != base):
        text = with_preamble(text, ["import os, sys", *lines])
    return Bundle(text, files, original, base, os.path.relpath(start, base), _hiding(own, set(contents)))


def with_preamble(text: str, lines: list[str]) -> str:
    """The lines go after what must come first, and the rest of the text stays as it was written."""
    end = 0
    with suppress(SyntaxError):
        body = syntax.parse(text).body
        futures = [node for node in body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
        end = (futures[-1].end_lineno or 0) if futures else 0
    old = text.split("\n")
    return "\n".join([*old[:end], *lines, *old[end:]])


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CannotCheck(f"Cannot read {path}: {error.strerror}.") from error


def _is_named(script: Path, code: str) -> bool:
    """Whether the script is also imported, or started by its own name."""
    imported = rf"^\s*(?:import|from)\s+{re.escape(script.stem)}\b"
    return bool(re.search(rf"{imported}|{re.escape(script.name)}['\"]", code, re.MULTILINE))


def _beside_the_script(path: Path, base: Path) -> str:
    return f"os.path.join(os.path.dirname(os.path.abspath(__file__)), {os.path.relpath(path, base)!r})"


def _hiding(own: Ownership, files: set[Path]) -> Denial:
    if not files:
        return Denial([], of_reading=True)
    used = [root for root in own.roots if any(path.is_relative_to(root) for path in files)]
    elsewhere = [path for path in files if not any(map(path.is_relative_to, used))]
    return Denial(roots.outermost([*used, *elsewhere]), sorted(own.installed), of_reading=True)


def _import_folders(case: Case, base: Path, contents: Mapping[Path, bytes]) -> list[Path]:
    """The folders, other than the top of the copy, that were on the path for the user's own modules."""
    modules = [path for path in contents if path.suffix == ".py" or is_library(path.name)]
    folders = [roots.script_folder(case), *roots.python_path(case)]
    for project in roots.editable_folders(case):
        folders += [_above_its_package(path) for path in modules if path.is_relative_to(project)]
    used = (folder for folder in folders if any(path.is_relative_to(folder) for path in modules))
    return [folder for folder in dict.fromkeys(used) if folder != base and folder.is_relative_to(base)]


def _above_its_package(module: Path) -> Path:
    return next(folder for folder in module.parents if not (folder / "__init__.py").exists())


def _settings(case: Case, paths: _Paths, code: str, imports: list[Path]) -> tuple[Case, list[str]]:
    """The case without the arguments and variables that name the user's files, and lines that set them instead."""
    lines, variables = [], dict(case.variables)
    if imports:
        places = ", ".join(f"os.path.abspath({paths.relative(folder)!r})" for folder in imports)
        lines.append(f"sys.path[:0] = [{places}]")
        if _STARTS_PROGRAMS.search(code):
            lines.append(f"os.environ['PYTHONPATH'] = os.pathsep.join([{places}])")
    if "PYTHONPATH" in variables:
        entries = variables.pop("PYTHONPATH").split(os.pathsep)
        real = [Path(os.path.realpath(roots.working_folder(case) / entry)) for entry in entries]
        if others := [os.fspath(path) for path in real if not paths.is_own(path)]:
            variables["PYTHONPATH"] = os.pathsep.join(others)
    if any(paths.is_named_by(word.rpartition("=")[2]) for word in case.args):
        # A child process that runs this file has arguments of its own.
        lines.append(
            f"sys.argv[1:] = {'sys.argv[1:] or ' * ('__file__' in code)}{list(map(paths.in_text, case.args))!r}"
        )
        case = replace(case, args=())
    for name, value in _variables_in_use(case, code):
        if name.startswith("LD_") and name in variables:
            variables[name] = paths.in_text(value)
        elif not name.startswith(_NOT_FOR_A_SCRIPT_TO_SET) and paths.is_named_by(value):
            lines.append(f"os.environ[{name!r}] = {paths.in_text(value)!r}")
            variables.pop(name, None)
    return replace(case, variables=variables), lines


def _variables_in_use(case: Case, code: str) -> Iterator[tuple[str, str]]:
    for name, value in (os.environ | dict(case.variables)).items():
        is_home = name == "HOME" and ("expanduser" in code or ".home()" in code)
        if name in case.variables or is_home or f"'{name}'" in code or f'"{name}"' in code:
            yield name, value


class _Paths:
    """Turns absolute paths of the user's own files into paths from `start`, the working directory."""

    def __init__(self, base: Path, start: Path, own: set[Path], folders: tuple[Path, ...]) -> None:
        self._start, self._roots = start, folders
        self._own = own | {folder for folder in self.folders_of(own) if folder.is_relative_to(base)}
        self._prefix = os.fspath(base).rstrip("/")
        self._absolute = re.compile(rf"""(?<![\w./~}}-]){re.escape(self._prefix)}(?:/[^\s'"\\:,;]*)?(?![\w.-])""")

    @staticmethod
    def folders_of(paths: Mapping[Path, bytes] | set[Path]) -> set[Path]:
        return {folder for parent in {path.parent for path in paths} for folder in (parent, *parent.parents)}

    def is_own(self, path: Path) -> bool:
        return path in self._own and path != path.parent

    def is_named_by(self, word: str) -> bool:
        return bool(word) and self.is_own(Path(os.path.normpath(self._start / word)))

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self._start)

    def in_text(self, text: str) -> str:
        return self._absolute.sub(self._in_copy, text)

    def in_file(self, content: bytes) -> bytes:
        """For modules, and for settings that name other files."""
        if len(content) > _MAX_SETTINGS_BYTES or b"\0" in content:
            return content
        return os.fsencode(self.in_text(os.fsdecode(content)))

    def _in_copy(self, found: re.Match[str]) -> str:
        path = Path(found[0])
        is_output = any(map(path.is_relative_to, self._roots)) and not os.path.exists(path)
        if not (found[0] and (self.is_own(path) or is_output)):
            return found[0]
        relative = self.relative(path) + "/" * found[0].endswith("/")
        return f"./{relative}" if is_library(relative) and "/" not in relative else relative
