"""Notebooks, run with no IPython."""

import json
import shutil

import pytest

import bindprobe
from bindprobe import Case, UsageError, cases
from bindprobe.cases.places import with_cells
from bindprobe.checks import Plain
from bindprobe.diagnosis.experiments.other_bugs import LookForOtherBugs
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.model.outcome import Explanation, Outcome, Script, Verdict
from bindprobe.report import plain
from diagnosed import diagnosis_of
from support import cli, write


def notebook(folder, *sources, name="work.ipynb", language="python"):
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["# Title"]}]
    for source in sources:
        source, *tags = source if isinstance(source, tuple) else [source]
        lines = source.splitlines(keepends=True)
        cells.append({"cell_type": "code", "metadata": {"tags": tags}, "source": lines, "outputs": []})
    metadata = {"kernelspec": {"name": "kernel", "language": language}}
    return write(folder / name, json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}))


def test_a_crash_is_placed_in_its_cell_and_magics_are_named(tmp_path):
    path = notebook(
        tmp_path,
        "%matplotlib inline\n!pip install nothing\nimport ctypes",
        "%%bash\nexit 1",
        "%%time\n\ndef read():\n    return ctypes.string_at(8)",
        "read()",
    )
    outcome = bindprobe.run(path)
    assert (outcome.verdict, outcome.cell, outcome.line) == ("crash", 3, 4)
    assert outcome.notes == (
        "Cell 1: Skipped `%matplotlib inline`.",
        "Cell 1: Skipped `!pip install nothing`.",
        "Cell 2: Skipped `%%bash`.",
    )
    shown = plain.details(outcome)
    assert "work.ipynb, cell 3, line 4: return ctypes.string_at(8)" in shown
    assert "work.ipynb, cell 4:1" in shown


def test_magics_do_what_they_do_in_ipython(tmp_path):
    write(tmp_path / "sub/tool.py", "import sys\nfrom_tool = sys.argv[1]\n")
    path = notebook(
        tmp_path,
        "import os\nname = 'sub'\n%env MODE=fast\n%cd $name\n%run tool.py {name}\nprint(os.environ['MODE'], from_tool)",
        "%%writefile made.py\nvalue = '%d' % 3",
        "%time x = 2\ny = %time x + 1\ncalls = []\nif x:\n    %timeit -n 2 -r 3 calls.append(1)\nx, y, len(calls)",
        "%%timeit -n1 -r2 z = 0\ncalls.append(z)",
        "%%capture kept\nprint('''a\n  b''')",
        "from __future__ import annotations\nkept.stdout, len(calls), open('made.py').read()",
        "import asyncio\ntask = asyncio.create_task(asyncio.sleep(0, 5))\nawait asyncio.sleep(0)",
        "five = await task\nfive",
        "from IPython.display import HTML, display\ndisplay(_ + 1)\nfiles = !ls\nlen?\nfiles;",
        "text = '''\n%not a magic\n'''\n(7\n % 4, len(text))",
        "pip install nothing",
        ("1 / 0", "raises-exception"),
        ("1 / 0", "skip-execution"),
    )
    outcome = bindprobe.run(path)
    assert outcome.verdict == "ok", outcome.stderr
    assert outcome.stdout.splitlines() == [
        "fast sub",
        "(2, 3, 6)",
        repr(("a\n  b\n", 8, "value = '%d' % 3\n")),
        "5",
        "6",
        "(3, 14)",
    ]


def test_any_part_of_ipython_can_be_imported(tmp_path):
    settings = "from IPython.core.interactiveshell import InteractiveShell\nInteractiveShell.ast_node_interactivity = 1"
    assert bindprobe.run(notebook(tmp_path, settings)).verdict == "ok"


def test_a_notebook_is_not_handed_to_python(tmp_path):
    done = cli("reduce", "-o", tmp_path / "short.py", "--", "python", notebook(tmp_path, "1"))
    assert done.returncode == 2 and "is JSON" in done.stderr


def test_a_crash_in_showing_a_value_is_seen(tmp_path):
    kind = "import ctypes\nclass Bad:\n    __repr__ = lambda self: ctypes.string_at(8)"
    outcome = bindprobe.run(notebook(tmp_path, kind, "Bad();", "Bad()", "not valid ]", name="renamed.txt"))
    assert (outcome.verdict, outcome.cell, outcome.line) == ("crash", 1, 3)
    assert any("cell 3" in (each.file or "") for each in outcome.frames)


def test_a_syntax_error_stops_the_run_only_at_its_cell(tmp_path):
    outcome = bindprobe.run(notebook(tmp_path, "print('first')", "x = 1\nx = ]"))
    assert (outcome.exception, outcome.cell, outcome.line, outcome.stdout) == ("SyntaxError", 2, 2, "first\n")


def test_the_guards_story_spans_cells(tmp_path):
    start = "import ctypes\nlibc = ctypes.CDLL(None)\nlibc.malloc.restype = ctypes.c_void_p\nblock = libc.malloc(64)"
    path = notebook(tmp_path, start, "libc.free(ctypes.c_void_p(block))", "\nctypes.string_at(block, 8)")
    outcome = bindprobe.run(path, guard=True)
    assert [(event.cell, event.line) for event in outcome.story] == [(1, 4), (2, 1), (3, 2)]
    assert "Freed at cell 2, line 1: libc.free" in plain.details(outcome)


def test_the_third_format_is_converted(tmp_path):
    cell = {"cell_type": "code", "input": ["x = 1"], "language": "python", "outputs": [], "metadata": {}}
    old = {"metadata": {}, "nbformat": 3, "nbformat_minor": 0, "worksheets": [{"cells": [cell]}]}
    assert "x = 1" in cases.entry_text(cases.accepted(Case(write(tmp_path / "old.ipynb", json.dumps(old)))))


@pytest.mark.parametrize(
    "text",
    [
        '{"cells": [{"cell_type": "code"',
        "[]",
        "",
        "<!DOCTYPE html>",
        '{"nbformat": 9, "cells": []}',
        '{"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "code", "metadata": {}, "source": 3}]}',
    ],
)
def test_a_damaged_notebook_is_refused(tmp_path, text):
    with pytest.raises(UsageError, match="cannot be read as a notebook"):
        bindprobe.run(write(tmp_path / "work.ipynb", text))


def test_a_notebook_without_python_is_refused(tmp_path):
    with pytest.raises(UsageError, match="a notebook for R"):
        bindprobe.run(notebook(tmp_path, "x <- 1", language="R"))
    with pytest.raises(UsageError, match=r"no Python to run.*%%bash"):
        bindprobe.run(notebook(tmp_path, "%%bash\nls"))


@pytest.mark.slow
def test_a_notebook_ends_in_a_reproducer_that_stands_alone(tmp_path):
    notebook(tmp_path / "project", "%load_ext autoreload\nimport ctypes", "size = 8", "ctypes.string_at(size)")
    done = cli("diagnose", "project/work.ipynb", "-o", "out", cwd=tmp_path)
    assert "cell 3, line 1" in done.stdout and "Reduce, done: 4 lines to 2" in done.stdout
    assert "cell 3, line 1" in (tmp_path / "out/report.md").read_text()
    shutil.rmtree(tmp_path / "project")
    assert len((tmp_path / "out/reproducer/repro.py").read_text().splitlines()) == 2
    (replayed,) = bindprobe.replay(tmp_path / "out/reproducer")
    assert replayed.verdict == "crash" and replayed.expectation.holds


def test_cells_can_run_in_the_order_that_the_saved_counts_show(tmp_path):
    path = notebook(
        tmp_path, "import ctypes", "place = b'a'", "ctypes.string_at(place)", "place = 8", "", name="a b.ipynb"
    )
    assert not cases.accepted(Case(path)).origin.notes
    saved = json.loads(path.read_text())
    for cell, count in zip(saved["cells"][1:], [1, 2, None, 7, None], strict=True):
        cell["execution_count"] = count
    path.write_text(json.dumps(saved))
    plainly = bindprobe.run(path)
    assert plainly.verdict == "ok" and plainly.notes[0].endswith(f" '{path}::1-2,4,3'")
    outcome = bindprobe.run(f"{path}::1-2,4,3")
    assert (outcome.verdict, outcome.cell, outcome.line, outcome.notes) == ("crash", 3, 1, ())
    assert f"'{path}::1-2,4,3'" in outcome.rerun


@pytest.mark.parametrize("listing", ["0", "3", "2-1", "1,,2", "test_it", "1-" + "9" * 5000])
def test_a_list_of_cells_that_the_notebook_lacks_is_refused(tmp_path, listing):
    path = notebook(tmp_path, "a = 1", "b = 2")
    with pytest.raises(UsageError, match="code cells are 1 to 2"):
        cases.accepted(Case(path.with_name(f"{path.name}::{listing}")))


def test_an_explanation_beside_a_short_script_names_the_cell(tmp_path):
    case = cases.accepted(Case(notebook(tmp_path, "a = 1", "b = 2\nfree(a)")))
    line = case.origin.notebook.places.index((2, 2)) + 1
    whole = Outcome(Verdict.CRASH, script=Script(str(case.script), case.origin.text))
    short = Outcome(Verdict.CRASH, script=Script(str(case.script), "free(1)"))
    settings = {"package": None, "jobs": 1, "is_sandboxed": True, "seconds": 1, "deadline": 0, "versions": {}}
    diagnosis = Diagnosis(case=case, check=Plain(), outcome=whole, reduced=short, is_bug=True, **settings)
    diagnosis.explain(Explanation("freed-memory", f"It was freed at line {line}.", ()))
    assert cases.as_given(case, diagnosis.best).explanation.text == "It was freed at line 2 of cell 2."


def test_only_bindprobes_own_words_get_a_cells_lines_and_only_once(tmp_path):
    book = cases.accepted(Case(notebook(tmp_path, "a = 1", "b = 2\nfree(a)"))).origin.notebook
    first, last = (book.places.index(place) + 1 for place in [(1, 1), (2, 2)])
    kept = f'"bad at line {last}" (line {last} of the short script)'
    named = with_cells(f"without line {first}, {last}; at line 1; {kept}", book)
    assert named == f"without line 1 of cell 1, line 2 of cell 2; at a line outside the cells; {kept}"
    assert with_cells(named, book) == named


@pytest.mark.wide
def test_a_step_and_a_further_bug_name_cells(tmp_path, faults):
    first = f"import ctypes\nlib = ctypes.CDLL({str(faults)!r})\nctypes.string_at(8)"
    case = cases.accepted(Case(notebook(tmp_path, first, "lib.free_twice()")))
    diagnosis = diagnosis_of(case, Plain(), LookForOtherBugs())
    assert diagnosis.steps[0].result == "double-free at line 1 of cell 2"
    assert diagnosis.other_findings[0].notes[0].endswith("without line 3 of cell 1.")
