"""Runs of one case under different fills, and the parts of their results that follow the fill and not chance."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, zip_longest
from typing import NamedTuple

from bindprobe.cases.tests import runs_tests, steady
from bindprobe.checks.printed import lines_of
from bindprobe.checks.printed_runs import PrintedRun, Printing
from bindprobe.checks.uninit.fills import Allocations, Fill, Filler, Pattern
from bindprobe.model.case import Case
from bindprobe.model.outcome import Outcome, Verdict

PASSED, ENDING, MESSAGE, STDOUT, STDERR = "passed", "ending", "message", "stdout", "stderr"
_WORD = re.compile(r"[\w.+-]+|\S")
_MAX_PARTS = 50_000


class Part(NamedTuple):
    """One word of a run's result. Parts are compared singly, so a printed time does not hide the number beside it."""

    stream: str
    line: int
    word: int


@dataclass(frozen=True)
class Sample:
    """The result of one run."""

    outcome: Outcome
    ending: Outcome
    """The same, but a test that failed under the plugin is an error here."""
    printed: PrintedRun
    allocations: Allocations
    ignores_output: bool
    is_of_tests: bool = False

    @property
    def is_judged(self) -> bool:
        """A limit of time or memory may be reached for reasons that have nothing to do with the fill."""
        return self.outcome.verdict not in (Verdict.UNCHECKED, Verdict.HANG, Verdict.OUT_OF_MEMORY)

    @cached_property
    def is_whole(self) -> bool:
        """False if some of what it printed was dropped."""
        from bindprobe.running.linux.capture import has_gap

        return self.ignores_output or not has_gap("\n".join(self.streams[STDOUT]))

    @cached_property
    def streams(self) -> dict[str, list[str]]:
        """The lines of each, with the most telling stream first."""
        from bindprobe.running.linux.capture import has_gap

        end = self.ending
        facts = [end.verdict, end.exception, end.signal, end.cause, end.exit_code, end.line]
        streams = {
            PASSED: [str(end.verdict is Verdict.OK)],
            ENDING: list(map(str, facts)),
            MESSAGE: lines_of(end.message or ""),
        }
        if self.ignores_output:
            return streams
        stdout = end.stdout or ""
        if has_gap(stdout) and len(self.printed.text) > len(stdout):
            stdout = self.printed.text
        lines = list(map(steady, lines_of(stdout))) if self.is_of_tests else lines_of(stdout)
        return streams | {STDOUT: lines, STDERR: lines_of(end.stderr or "")}

    def line_at(self, part: Part) -> str | None:
        lines = self.streams[part.stream]
        return lines[part.line] if part.line < len(lines) else None

    def column_of(self, part: Part) -> int:
        word = next(islice(_WORD.finditer(self.line_at(part) or ""), part.word, None), None)
        return word.start() if word else 0

    def script_line_of(self, part: Part) -> int | None:
        """The line of the script that printed a part, if it was the script that did."""
        own, text = lines_of(self.printed.text), self.line_at(part)
        if part.stream != STDOUT or text is None or text not in own:
            return None
        return self.printed.line_that_printed(part.line if own == self.streams[STDOUT] else own.index(text))

    def differences(self, other: Sample) -> dict[Part, None]:
        """In order, the most telling first."""
        return dict.fromkeys(part for stream in self.streams for part in islice(self._in(stream, other), _MAX_PARTS))

    def _in(self, stream: str, other: Sample) -> Iterator[Part]:
        for number, (ours, theirs) in enumerate(zip_longest(self.streams[stream], other.streams[stream])):
            if ours != theirs:
                words = zip_longest(*([] if line is None else [*_WORD.findall(line), "\n"] for line in (ours, theirs)))
                yield from (Part(stream, number, index) for index, (a, b) in enumerate(words) if a != b)


def filler_of(case: Case) -> Filler:
    return next(each for each in case.instruments if isinstance(each, Filler))


class NotJudged(Exception):
    """A run reached a limit, or could not be made."""

    def __init__(self, outcome: Outcome, fill: Fill) -> None:
        self.outcome, self.fill = outcome, fill


class Runs:
    """Runs a case that has a Filler among its instruments. The first run, with zeros, is what others are held against.

    Each method raises NotJudged.
    """

    def __init__(self, case: Case, run: Callable[[], Outcome], *, ignores_output: bool, deadline: float) -> None:
        self.case, self.run, self.ignores_output = case, run, ignores_output
        self.filler, self._deadline = filler_of(case), deadline
        self._printing = next((each for each in case.instruments if isinstance(each, Printing)), None)
        self.varying: dict[Part, None] = {}
        """The parts that have been seen to change by themselves."""
        self.failure: Sample | None = None
        """The first run that failed, other than by being stopped."""
        self.zeroed = self.sample(Fill())

    def sample(self, fill: Fill) -> Sample:
        if time.monotonic() > self._deadline:
            raise NotJudged(Outcome(Verdict.UNCHECKED, message="The time ran out."), fill)
        self.filler.fill = fill
        ending = outcome = self.run()
        if outcome.verdict is Verdict.OK and (test := self.filler.failed_test):
            ending = replace(outcome, verdict=Verdict.ERROR, message=test.message, line=test.line)
        printed = PrintedRun(outcome, self._printing.pieces if self._printing else ())
        sample = Sample(outcome, ending, printed, self.filler.allocations, self.ignores_output, runs_tests(self.case))
        if not sample.is_judged:
            raise NotJudged(outcome, fill)
        if outcome.verdict.is_finding and not (fill.stop_at or self.failure):
            self.failure = sample
        return sample

    def changes(self, sample: Sample) -> list[Part]:
        """Where a run differs from the first, leaving out what is known to vary."""
        return [part for part in self.zeroed.differences(sample) if part not in self.varying]

    def repeat_zeroed(self, like: Fill) -> None:
        """A run that does all that `like` does, but with zeros. Whatever changes in it varies by itself."""
        self.varying |= self.zeroed.differences(self.sample(replace(like, pattern=Pattern.ZEROS)))

    def follows_fill(self, part: Part, fill: Fill, pairs: int) -> bool:
        """Whether a part changes in each of so many runs with the fill, and in none of as many without it."""
        for pair in range(pairs):
            # The order keeps changing, since state that a script keeps between runs may alternate too.
            for is_filled in (True, False) if pair.bit_count() % 2 else (False, True):
                if not is_filled:
                    self.repeat_zeroed(fill)
                if part in self.varying or (is_filled and part not in self.changes(self.sample(fill))):
                    return False
        return True
