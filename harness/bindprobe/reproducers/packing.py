"""Filling a reproducer's folder: its own files, and copies of those that its script needs."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from bindprobe.files import outputs, space, write_text
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Script
from bindprobe.reproducers.workspace import make_writable
from bindprobe.running.languages import language_of
from bindprobe.running.shield.copied import write_file

_MAX_NAMED_BYTES = 16 * 2**20


def pack(folder: Path, files: Mapping[str, str], case: Case, code: str, opened: Collection[Path]) -> list[str]:
    """Write `files`, and copy what `code` names. Returns the names of what could not be copied.

    The case may have run in this very folder, or have read from it. What it has `opened` there is left where it is.
    """
    assert case.script
    homes = [Path(os.path.abspath(home)) for home in (case.cwd or ".", case.script.parent)]
    named = f"{code} {case.args} {[value for value in case.variables.values() if not os.path.isabs(value)]}"
    needed = _needed(homes[0], homes[1], named)
    for source in language_of(case.script).sources_beside(Script(os.path.abspath(case.script), code)):
        top = source.relative_to(homes[1]).parts[0]
        needed[top] = homes[1] / top
    inputs = [path.resolve() for path in (case.script, *homes, *needed.values())]
    in_place = {name for name, source in needed.items() if (folder / name).resolve() == source.resolve()}
    in_use = {*opened, *(folder / name for name in in_place)}

    with outputs.draft_folder(folder) as draft:
        for name, text in files.items():
            write_text(draft / name, text)
        packed = in_place - set(files)
        for name, source in needed.items():
            holds_the_folder = folder.resolve().is_relative_to(source.resolve())
            if name not in (*files, *in_place) and not holds_the_folder and _copied(source, draft / name):
                packed.add(name)
        for name in os.listdir(draft):
            if (folder / name).is_dir() and any(path.is_relative_to((folder / name).resolve()) for path in inputs):
                raise CannotCheck(f"The script works in {folder / name}, which would have to move. Choose another -o.")
        outputs.install(draft, folder, {name: needed[name] for name in packed}, in_use)
    return sorted((set(needed) | _quoted_entries(homes, named)) - packed)


def pack_files(
    folder: Path, texts: Mapping[str, str], files: Mapping[str, bytes], base: Path | None, in_use: Collection[Path]
) -> None:
    """Write bindprobe's own `texts`, and the `files` that were made from the user's under `base`, by relative path."""
    with outputs.draft_folder(folder) as draft:
        for name, content in files.items():
            (draft / os.path.dirname(name)).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                write_file(draft / name, content)
        tops = set(os.listdir(draft)) - set(texts)
        for name, text in texts.items():
            write_text(draft / name, text)
        originals = {name: base / name for name in tops if base and (base / name).exists()}
        outputs.install(draft, folder, originals, in_use)


def named_by(code: str, cwd: Path, script_folder: Path) -> set[Path]:
    """The files that code names, or that lie in a folder which it names, whether or not it opens them."""
    entries = _needed(cwd, script_folder, code).values()
    paths = (path for entry in entries for path in (entry.rglob("*") if entry.is_dir() else [entry]))
    return {path for path in paths if path.is_file() and "__pycache__" not in path.parts}


def _needed(cwd: Path, script_folder: Path, text: str) -> dict[str, Path]:
    """By name, what the script names, what the modules among those name, and so on."""
    needed = _named(cwd, script_folder, text)
    waiting = list(needed.values())
    while waiting:
        for name, entry in _named(cwd, script_folder, _code_in(waiting.pop())).items():
            if name not in needed and not name.startswith("."):  # A hidden file, such as .env, may hold secrets.
                needed[name] = entry
                waiting.append(entry)
    return needed


def _code_in(entry: Path) -> str:
    """The Python in a module or a package. In a folder that is an earlier reproducer, there is none that matters."""
    texts = []
    for file in entry.rglob("*.py") if entry.is_dir() else [entry]:
        if file.suffix == ".py" and file.is_file() and not file.with_name(outputs.CHECKSUMS).exists():
            with suppress(OSError):
                texts.append(file.read_text("utf-8", "replace"))
    return "\n".join(texts)


def _named(cwd: Path, script_folder: Path, text: str) -> dict[str, Path]:
    """By name, the files that code names in the working directory or beside the script, and its modules."""
    statements = re.findall(r"\b(?:import|from)\s+(\w[\w., \t]*)", text.replace("\\\n", " "))
    modules = [name for names in statements for name in re.findall(r"(?:^|,)\s*(\w+)", names)]
    modules += re.findall(r"""(?:import_module|__import__)\(\s*['"](\w+)""", text)
    files = [f"{module}.py" for module in modules]
    files += [path.name for path in script_folder.glob("*.so") if path.name.partition(".")[0] in modules]
    imported = f"{modules} {files}"
    # Where both folders have a name, a file is opened in the working directory, and a module beside the script.
    searches = [(cwd, imported), (script_folder, text), (cwd, text), (script_folder, imported)]
    return {entry.name: entry for home, names in searches for entry in mentioned(home, names)}


def mentioned(home: Path, text: str) -> list[Path]:
    """The files and folders in `home` that a script names, and that are small enough to copy."""
    with suppress(OSError):
        return [entry for entry in sorted(home.iterdir()) if _is_named(entry.name, text) and _is_small(entry)]
    return []


def _is_named(name: str, text: str) -> bool:
    return any(f"{before}{name}{after}" in text for before in "'\"/" for after in "'\"/")


def _is_small(entry: Path) -> bool:
    room = _MAX_NAMED_BYTES
    for path in entry.rglob("*") if entry.is_dir() else [entry]:
        room -= max(path.lstat().st_size, 16_384)
        if room < 0 or (path.is_symlink() and path != entry):
            return False
    return entry.is_dir() or entry.is_file()


def _quoted_entries(homes: list[Path], text: str) -> set[str]:
    """What the script names by a relative path, whatever its size."""
    names = set(re.findall(r"""['"](?:\./)?([^'"/\s.][^'"/\n]*)(?=['"/])""", text))
    return {name for name in names for home in homes if os.path.exists(home / name)}


def _copied(source: Path, target: Path) -> bool:
    try:
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source, target)
    except OSError as error:
        space.raise_if_full(error, target.parents[1])
        shutil.rmtree(target, ignore_errors=True)
        return False
    make_writable(target)
    return True
