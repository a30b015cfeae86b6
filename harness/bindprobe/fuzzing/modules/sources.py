"""All that a search starts from beside the module itself: examples, tests, samples and docstrings."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bindprobe.fuzzing.loop import Budget
from bindprobe.fuzzing.modules import docstrings
from bindprobe.fuzzing.modules.examples import read_examples
from bindprobe.fuzzing.modules.project_tests import record_tests
from bindprobe.fuzzing.modules.samples import read_samples
from bindprobe.model.case import Case
from bindprobe.model.results import FuzzSources

_LEAST_TEST_SECONDS, _MOST_TEST_SECONDS = 30.0, 300.0
_ELSEWHERE = re.compile(r"""["'](?:/|~|\.\.)|://""")


@dataclass(frozen=True)
class SourcePaths:
    examples: Sequence[Path] = ()
    tests: Sequence[Path] = ()
    samples: Sequence[Path] = ()


class Sources:
    def __init__(self, paths: SourcePaths, module: str, *, is_sandboxed: bool) -> None:
        self._paths, self._module, self._is_sandboxed = paths, module, is_sandboxed
        self.examples = read_examples(paths.examples)
        self.examples.samples, self._notes = read_samples(paths.samples)
        self.totals = FuzzSources(samples=len(self.examples.samples))

    @property
    def has_calls(self) -> bool:
        """Whether the user has shown how the module is called."""
        return bool(self._paths.tests or self._paths.examples)

    def add_tests(self, case: Case, budget: Budget) -> None:
        """Running them is extra to the search's time. A counted search should not be cut short by a clock."""
        seconds = min(max(budget.seconds / 2, _LEAST_TEST_SECONDS), _MOST_TEST_SECONDS)
        seconds = _MOST_TEST_SECONDS if budget.programs else seconds
        recorded = record_tests(self._paths.tests, self._module, case, seconds, is_sandboxed=self._is_sandboxed)
        self.examples.programs += recorded.programs
        self._notes += recorded.notes
        self.totals = replace(self.totals, tests=recorded.tests, test_programs=len(recorded.programs))

    def add_docstrings(self, found: Sequence[tuple[str, Mapping[str, str]]]) -> None:
        """Nobody has asked for these, so without a sandbox none may name a place outside its own folder."""
        found = [each for each in found if self._is_sandboxed or not _ELSEWHERE.search(each[0])]
        programs = docstrings.programs_in(found, self._module.partition(".")[0])
        self.examples.programs += programs
        self.totals = replace(self.totals, docstrings=len(programs))

    def notes(self) -> list[str]:
        totals = self.totals
        parts = {
            "Tests run": totals.tests,
            "Programs made of them": totals.test_programs,
            "Docstrings with examples": totals.docstrings,
            "Samples": totals.samples,
        }
        used = " ".join(f"{what}: {count:,}." for what, count in parts.items() if count)
        return [used, *self._notes] if used else self._notes
