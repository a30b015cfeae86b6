"""A notebook as one script: its code cells in order, after what they expect of IPython."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bindprobe.cases import cell_order, cells
from bindprobe.files import decoded, read_bytes
from bindprobe.model.case import Case, Notebook, Origin
from bindprobe.model.errors import UsageError
from bindprobe.shortening import start_of

MAX_NOTEBOOK_BYTES = 256 * 2**20
"""Saved outputs make up most of it."""
_MAX_NOTES = 20
_FUTURE = re.compile(r"^from __future__ import [\w, ]+$", re.MULTILINE)

_DISPLAY = """\
def display(*values, **options):
    for value in values:
        print(repr(value))
        for form in ("html", "markdown", "latex", "svg", "png", "jpeg", "json", "mimebundle"):
            try:
                getattr(value, f"_repr_{form}_")()
            except Exception:
                pass
"""
_OUTPUT = """\
Out = {}
def _output(value):
    if value is not None:
        Out[len(Out)] = __import__("builtins")._ = value
        display(value)
"""
_CAPTURED = """\
class _Captured(__import__("contextlib").redirect_stdout):
    stderr = ""
    stdout = property(lambda self: self._text.getvalue())
    def __init__(self):
        self._text = __import__("io").StringIO()
        super().__init__(self._text)
    def show(self):
        print(self.stdout, end="")
    __call__ = show
"""
_LOOP = """\
_loop = __import__("asyncio").new_event_loop()
__import__("asyncio").set_event_loop(_loop)
"""
_IPYTHON = """\
if not __import__("importlib.util").util.find_spec("IPython"):
    _stand_in = __import__("unittest.mock").mock.Mock(display=display, get_ipython=lambda: None)
    for _name in IPYTHON_MODULES:
        __import__("sys").modules[_name] = _stand_in
"""
# Each part is put first if the cells hold its cue.
_PRELUDE = {
    r"": "del __file__  # A notebook has none, so child processes do not run it again.\n",
    r"\b(?:display|_output|IPython)\b": _DISPLAY,
    r"\b_output\(": _OUTPUT,
    r"\b_Captured\(": _CAPTURED,
    r"\b_loop\.run_until_complete\(": _LOOP,
    r"\b(?:import|from) IPython\b": _IPYTHON,
    r"\bget_ipython\(": 'get_ipython = __import__("unittest.mock").mock.MagicMock()\n',
    r"\b(?:matplotlib|seaborn|pylab)\b": '__import__("os").environ.setdefault("MPLBACKEND", "agg")\n',
}


def case_of(case: Case, listing: str = "") -> Case:
    """It runs in the notebook's folder, as in Jupyter, unless the case names another. Raises UsageError.

    `listing` names the cells to run, in their order. By default they all run, from top to bottom.
    """
    assert case.script
    code_cells = _code_cells(case.script)
    sources = [re.sub(r"\r\n?", "\n", cell.source) for cell in code_cells]
    tags = [cell.get("metadata", {}).get("tags", ()) for cell in code_cells]
    order = cell_order.parsed(listing, len(sources)) if listing else range(1, len(sources) + 1)
    draft, _, _ = _script(sources, tags, order, "")
    futures = "".join(f"{line}\n" for line in dict.fromkeys(_FUTURE.findall("\n".join(sources))))
    prelude = futures + "".join(part for cue, part in _PRELUDE.items() if re.search(cue, draft))
    prelude = prelude.replace("IPYTHON_MODULES", repr(_ipython_modules(draft)))
    text, places, notes = _script(sources, tags, order, prelude)
    if not any(places):
        raise UsageError(f"{case.script} has no Python to run. {' '.join(notes)}".strip())
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES} more magics were skipped."]
    if not listing and (note := cell_order.note_on_saved_order(case.script, code_cells)):
        notes.insert(0, note)
    name = f"{case.script}::{listing}" if listing else str(case.script)
    notebook = Notebook(tuple(sources), tuple(places))
    origin = Origin("notebook", case.script, text, name, case.args, notes=tuple(notes), notebook=notebook)
    is_here = case.script.parent.resolve() == Path.cwd()
    return replace(case, origin=origin, cwd=case.cwd or (None if is_here else case.script.parent))


def _ipython_modules(text: str) -> list[str]:
    """Those that the cells import, with the packages that hold them."""
    named = [name.split(".") for name in re.findall(r"\b(?:import|from) (IPython[\w.]*)", text)]
    return sorted({".".join(parts[:length]) for parts in named for length in range(1, len(parts) + 1)})


def _script(
    sources: list[str], tags: list[Any], order: Sequence[int], prelude: str
) -> tuple[str, list[tuple[int, int] | None], list[str]]:
    """The text, the cell and line that each of its lines stands for, and what was skipped."""
    lines = prelude.splitlines()
    places: list[tuple[int, int] | None] = [None] * len(lines)
    notes = []
    for number in order:
        source, tagged = sources[number - 1], tags[number - 1]
        if "skip-execution" in tagged:
            notes.append(f"Cell {number}: Skipped, as its tag asks.")
            continue
        lines += ["", f"# Cell {number}"]
        places += [None, None]
        skipped = ["Skipped the calls to `get_ipython()`."] if "get_ipython()." in source else []
        code = cells.as_python(_FUTURE.sub("", source), len(lines) + 1, skipped, may_raise="raises-exception" in tagged)
        lines += [line.text for line in code]
        places += [(number, line.number) for line in code]
        notes += [f"Cell {number}: {note}" for note in skipped]
    return "\n".join(lines) + "\n", places, notes


def _code_cells(path: Path) -> list[Any]:
    import nbformat

    text, _ = decoded(read_bytes(path, MAX_NOTEBOOK_BYTES))
    try:
        with warnings.catch_warnings(action="ignore"):
            notebook = nbformat.reader.reads(text)
            notebook = nbformat.convert(notebook, 4)
        metadata = notebook.get("metadata", {})
        language = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get("name")
        code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for cell in code_cells:
            cell.source.encode()
            list(cell.get("metadata", {}).get("tags", ()))
    except Exception as error:  # For a damaged file, nbformat raises whatever its code runs into.
        reason = start_of(str(error.__cause__ or error).partition("\n")[0], 200)
        raise UsageError(f"{path} cannot be read as a notebook: {reason}. Save it again from Jupyter.") from error
    if language and "python" not in str(language).lower():
        raise UsageError(f"{path} is a notebook for {start_of(str(language), 40)}. Only Python notebooks can be run.")
    return code_cells
