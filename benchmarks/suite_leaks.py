"""`pytest --bindprobe-leaks` on bindings' own suites, beside plain pytest and pytest-memray's `limit_leaks`."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.timing import DEPENDENCIES, ROOT, Ratio, compare, unpack_source
from bindprobe import Environment
from bindprobe.environments.python import interpreter

TOOLS = ("pytest==9.2.0", "pytest-memray==1.11.0", "setuptools", "setuptools-scm")
OURS = ("-p", "bindprobe.pytest_plugin", "--bindprobe-leaks")
MEMRAY = ("-p", "pytest_memray.plugin", "-p", "limit_every_test", "--memray")
# The limit is just low enough to see one leaked list.
LIMIT_EVERY_TEST = """
import pytest
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.limit_leaks("50 B"))
"""


@dataclass(frozen=True)
class Suite:
    requirement: str
    tests: tuple[str, ...]
    source: str
    error_path: str
    """In `source`. Its DECREF is removed."""
    is_unittest: bool = False
    """`limit_leaks` passes over unittest's methods."""


SUITES = (
    Suite(
        "ujson==6.1.0",
        ("tests",),
        "src/ujson/decode.c",
        'Py_DECREF(newObj);\n      return SetError(ds, -1, "Unexpected character found when decoding array',
    ),
    Suite(
        "bitarray==3.13.0",
        ("bitarray/test_bitarray.py", "bitarray/test_util.py"),
        "bitarray/_bitarray.c",
        "if (ret < 0) {\n        Py_DECREF(res);",
        is_unittest=True,
    ),
)


def measure() -> Iterator[Ratio]:
    python = interpreter(Environment((*TOOLS, *DEPENDENCIES)))
    for suite in SUITES:
        with tempfile.TemporaryDirectory() as scratch:
            yield from _measure(suite, python, unpack_source(suite.requirement, Path(scratch)))


def _measure(suite: Suite, python: Path, folder: Path) -> Iterator[Ratio]:
    def run(*flags: str) -> tuple[float, list[str]]:
        """Its seconds, and the text of each failure."""
        paths = os.pathsep.join(map(str, (ROOT / "harness", folder, folder / "src")))
        variables = os.environ | {"PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONMALLOC": ""}
        variables |= {"PYTHONMALLOC": "malloc"} if flags == MEMRAY else {}
        command = [python, "-m", "pytest", "-q", "--junitxml=junit.xml", *flags, *suite.tests]
        (folder / "junit.xml").unlink(missing_ok=True)
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=variables, capture_output=True)
        seconds = time.perf_counter() - start
        return seconds, [each.text or "" for each in ElementTree.parse(folder / "junit.xml").iter("failure")]

    def ours_on_correct_code() -> float:
        seconds, failures = run(*OURS)
        if failures:
            raise RuntimeError(f"A false alarm on {suite.requirement}:\n{failures[0]}")
        return seconds

    name = suite.requirement.replace("==", " ")
    (folder / "limit_every_test.py").write_text(LIMIT_EVERY_TEST)
    _build(python, folder)
    ours, plain = compare(ours_on_correct_code, lambda: run()[0], 1)
    yield Ratio(f"{name}, to plain pytest", ours, plain, at_most=30)
    if not suite.is_unittest:
        memray, alarms = run(*MEMRAY)
        yield Ratio(f"{name}, to limit_leaks", ours, memray)
        yield Ratio(f"{name}, false alarms, to limit_leaks at 50 bytes", 0, len(alarms), "tests", at_most=1)

    source = folder / suite.source
    before, found, after = source.read_text().partition(suite.error_path)
    source.write_text(before + found.replace("Py_DECREF", "(void)") + after)
    _build(python, folder)
    seconds, failures = run(*OURS)
    if not (failures and all(f"{source.name}:" in text for text in failures)):
        raise RuntimeError(f"The missing DECREF in {suite.requirement} was not found with its line: {failures}")
    yield Ratio(f"{name} less a DECREF, to plain pytest", seconds, plain, at_most=30)


def _build(python: Path, folder: Path) -> None:
    variables = os.environ | {"CFLAGS": "-g -O1", "UJSON_BUILD_NO_STRIP": "1"}
    command = [python, "setup.py", "build_ext", "--inplace", "--force"]
    subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
