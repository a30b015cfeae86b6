"""Whole pytest runs under the plugin, beside plain pytest, pytest-forked and pytest-isolate."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import DEPENDENCIES, ROOT, Ratio, compare, seconds_of
from bindprobe import Environment
from bindprobe.environments.python import interpreter

PEERS = ("pytest==8.4.2", "pytest-forked==1.7.5", "pytest-isolate==0.0.17", "numpy", "hypothesis")
TRIVIAL = """
import numpy, pytest
@pytest.mark.parametrize("number", range(2000))
def test_it(number): assert numpy.int64(number) == number
"""
PROPERTY = """
import numpy
from hypothesis import given, settings, strategies as st
@settings(max_examples=1000, derandomize=True)
@given(st.lists(st.integers(-9, 9)))
def test_it(values): assert numpy.sum(values) == sum(values)
"""


def measure() -> Iterator[Ratio]:
    python = interpreter(Environment((*PEERS, *DEPENDENCIES)))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "test_trivial.py").write_text(TRIVIAL)
        Path(scratch, "test_property.py").write_text(PROPERTY)
        variables = [f"PYTHONPATH={ROOT / 'harness'}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]

        def pytest(*words: str) -> partial[float]:
            return partial(seconds_of, ["env", "-C", scratch, *variables, python, "-m", "pytest", "-q", *words])

        ours = ("-p", "bindprobe.pytest_plugin", "--bindprobe")
        plain, each = pytest("test_trivial.py"), pytest("test_trivial.py", *ours, "--bindprobe-isolation=each")
        yield Ratio("shared, to plain pytest", *compare(pytest("test_trivial.py", *ours), plain, 15), at_most=1.1)
        forked = pytest("test_trivial.py", "-p", "pytest_forked", "--forked")
        in_forks, peer = compare(each, forked, 2)
        yield Ratio("each, to pytest-forked", in_forks, peer, at_most=0.6)
        isolate = pytest("test_trivial.py", "-p", "pytest_isolate.plugin", "--isolate")
        yield Ratio("each, to pytest-isolate", in_forks, isolate())
        figures = compare(pytest("test_property.py", *ours), pytest("test_property.py"))
        yield Ratio("a passing Hypothesis test, to plain pytest", *figures, at_most=1.5)
