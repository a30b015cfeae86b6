"""Which folders are the user's project, and which only hold what is installed."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bindprobe.cases.jvm_project import projects_of
from bindprobe.environments.projects import source_of
from bindprobe.environments.python import interpreter, is_built
from bindprobe.model.case import Case
from bindprobe.model.errors import BindprobeError

OWN_PACKAGE = Path(__file__).resolve().parents[2]

_MARKS_OF_A_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", ".git")
_LIBRARY_FOLDER = re.compile(r"(?:site|dist)-packages|python\d\.\d+t?")


def working_folder(case: Case) -> Path:
    return Path(os.path.realpath(case.cwd or "."))


def script_folder(case: Case) -> Path:
    return Path(os.path.realpath(case.script)).parent if case.script else working_folder(case)


def home_folders(case: Case) -> list[Path]:
    """The projects around the working directory and the script."""
    return outermost(_project_around(folder) for folder in (working_folder(case), script_folder(case)))


def project_roots(case: Case) -> list[Path]:
    """The home folders, and the other folders from which the case can import or build the user's own code."""
    builds = [] if case.script else projects_of(case)
    return outermost([*home_folders(case), *python_path(case), *editable_folders(case), *builds])


def python_path(case: Case) -> list[Path]:
    """The folders on PYTHONPATH, except those that `pip install --target` has filled."""
    environment = case.environment
    inherited = os.pathsep.join(environment.import_path) if is_built(environment) else os.environ.get("PYTHONPATH", "")
    entries = filter(None, case.variables.get("PYTHONPATH", inherited).split(os.pathsep))
    folders = [Path(os.path.realpath(working_folder(case) / entry)) for entry in entries]
    return [each for each in folders if each.is_dir() and not is_installation(each) and each != OWN_PACKAGE.parent]


def editable_folders(case: Case) -> list[Path]:
    """The projects that are installed in editable mode, or put on the path by a .pth file."""
    if is_built(case.environment):
        return []
    try:
        prefix = interpreter(case.environment).parent.parent
    except BindprobeError:  # The run will say so.
        return []
    sites = [*prefix.glob("lib/python3*/site-packages"), *Path.home().glob(".local/lib/python3*/site-packages")]
    folders = [Path(os.path.realpath(folder)) for site in sites for folder in _linked_from(site)]
    return [
        folder
        for folder in folders
        if folder.is_dir() and not OWN_PACKAGE.is_relative_to(folder) and not installation_around(folder, Path("/"))
    ]


def _linked_from(site: Path) -> Iterator[Path]:
    sources = filter(None, map(source_of, site.glob("*.dist-info")))
    yield from (folder for folder, is_editable in sources if is_editable)
    for file in site.glob("*.pth"):
        with suppress(OSError):
            yield from (Path(line) for line in os.fsdecode(file.read_bytes()).splitlines() if line.startswith("/"))


def is_installation(folder: Path) -> bool:
    """Whether a folder is an environment, an interpreter's prefix, or a place that packages are installed into."""
    if _LIBRARY_FOLDER.fullmatch(folder.name) or folder == OWN_PACKAGE:
        return True
    if any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta", "lib/libjava.so")):
        return True
    return any(folder.glob("lib/python3*/os.py")) or any(folder.glob("*.dist-info/RECORD"))


def installation_around(folder: Path, root: Path, test: Callable[[Path], bool] = is_installation) -> Path | None:
    """The outermost installation that holds `folder` and lies inside `root`."""
    inside = [each for each in (*reversed(folder.parents), folder) if each != root and each.is_relative_to(root)]
    return next(filter(test, inside), None)


def outermost(folders: Iterable[Path]) -> list[Path]:
    """Without those that lie in another, and without the root of the file system, which is nobody's project."""
    unique = {folder for folder in folders if folder != folder.parent}
    return sorted(folder for folder in unique if unique.isdisjoint(folder.parents))


def _project_around(folder: Path) -> Path:
    while os.path.exists(folder / "__init__.py") and folder != folder.parent:
        folder = folder.parent
    for each in (folder, *folder.parents):
        if each in (Path.home(), each.parent) or os.path.ismount(each):
            break
        if any(os.path.exists(each / name) for name in _MARKS_OF_A_PROJECT):
            return each
    return folder
