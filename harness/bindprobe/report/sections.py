"""What the page says of one command's result, in the order in which its reader asks."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from bindprobe.model.outcome import Outcome
from bindprobe.model.results import (
    BisectedRelease,
    Bisection,
    BisectResult,
    DiagnoseResult,
    FuzzResult,
    Result,
    Status,
    status,
)
from bindprobe.report import wording
from bindprobe.report.groups import Numbered, OutcomeGroup, groups
from bindprobe.report.headlines import headline
from bindprobe.report.summary import summary, worst

_LAYOUTS = {"replay": "gate", "triage": "triage", "doctor": "doctor"}
_LAYOUTS_WITH_LISTS = ("gate", "triage", "doctor", "search", "bugs")
_FIRST_SENTENCE = re.compile(r"(?:`[^`]*`|[^`])*?\.(?= [A-Z`]|$)")


@dataclass(frozen=True)
class Section:
    result: Result
    prefix: str = ""
    """Starts the id of each element, on a page with several sections."""

    @property
    def layout(self) -> str:
        """The name of the template that lays it out."""
        if isinstance(self.result, DiagnoseResult):
            return "diagnosis"
        if isinstance(self.result, BisectResult):
            return "bisection"
        if isinstance(self.result, FuzzResult):
            return "search"
        return _LAYOUTS.get(self.result.command, "single" if len(self.result.outcomes) == 1 else "bugs")

    @property
    def tone(self) -> str:
        """`bisect` and `reduce` start from a failure, so that theirs is no bad news."""
        return "plain" if self.result.command in ("bisect", "reduce") else worst(self.result)

    @property
    def headline(self) -> str:
        """A diagnosis leads with the first sentence of its cause."""
        if not self.cause:
            return f"{summary(self.result, with_folder=False)}."
        first = _FIRST_SENTENCE.match(self.cause)
        return first[0] if first else self.cause

    @property
    def cause(self) -> str:
        if not (isinstance(self.result, DiagnoseResult) and self.result.outcomes):
            return ""
        explanation = self.result.outcomes[0].explanation
        return self.result.own_mistake or (explanation.text if explanation else "")

    @property
    def lead(self) -> str:
        """What a diagnosis says below its headline: the rest of the cause and the symptom, or that it has no cause."""
        outcome = self.result.outcomes[0]
        if not self.cause:
            return wording.cause(outcome)
        return f"{self.cause.removeprefix(self.headline)} {headline(outcome, with_folder=False)}.".strip()

    @property
    def listed(self) -> list[Outcome]:
        """The outcomes that can be searched and filtered."""
        if self.layout in _LAYOUTS_WITH_LISTS:
            return list(self.result.outcomes)
        return [self.subject] if self.subject else []

    @property
    def subject(self) -> Outcome | None:
        """The one outcome that it is about, if it is no list. A filter shows or hides such a section as a whole."""
        if self.layout in _LAYOUTS_WITH_LISTS:
            return None
        first_bad = first_bad_run(self.result) if isinstance(self.result, BisectResult) else None
        return first_bad or next(iter(self.result.outcomes), None)

    @cached_property
    def numbered(self) -> list[Numbered]:
        return list(enumerate(self.result.outcomes, 1))

    def with_status(self, state: Status) -> list[Numbered]:
        return [(number, outcome) for number, outcome in self.numbered if status(outcome) == state]

    @cached_property
    def bugs(self) -> list[OutcomeGroup]:
        """The most frequent first."""
        return [group for group in groups(self.result.outcomes) if group.first.verdict.is_finding]

    def findings(self) -> list[tuple[str, list[Numbered]]]:
        """A search's outcomes under their headings."""
        new = self.with_status("failed")
        lists = [
            (heading, [each for each in new if (each[1].finding and each[1].finding.is_ordinary) is is_ordinary])
            for is_ordinary, heading in (*wording.NEW_FINDINGS.items(), (None, "New findings"))
        ]
        return [*lists, ("Not checked", self.with_status("unchecked")), ("Known findings", self.with_status("passed"))]


def fix(result: DiagnoseResult) -> tuple[str, str]:
    """The tone and the words of the answer to "is it fixed?"."""
    found, bug = result.bisection, result.outcomes[0].known_bug
    if found and found.first_fixed:
        words = f"Fixed in {'commit' if found.repository else found.package} {found.first_fixed}"
        if found.first_fixed in found.yanked:
            instead = found.first_fixed_not_yanked
            words += ", which is yanked" + (f"; {instead} is good too" if instead else "")
        return "passed", wording.short_hashes(f"{words}.")
    if bug and bug.fixed_in:
        return "plain", f"It matches a known bug, whose reproducer passes on {bug.fixed_in}."
    if found and found.last_good:
        words = f"No fixed release was found. {found.package} {found.last_good}, from before the bug, is good."
        return "unchecked", wording.short_hashes(words)
    return ("unchecked", "No fixed release was found.") if found else ("plain", "No other release was judged.")


def first_bad_run(result: BisectResult) -> Outcome | None:
    version = re.escape(wording.short_hashes(result.bisection.first_bad))
    pin = re.compile(rf"(?:{re.escape(result.bisection.package)}(?:\[.*?\])?(?:==|:)|^commit ){version}(?!\S)", re.I)
    return next((each for each in result.outcomes if pin.search(each.environment or "")), None)


def timeline(bisection: Bisection) -> list[BisectedRelease]:
    """The releases that were judged, with each long stretch between them as one point."""
    points: list[BisectedRelease] = []
    for is_judged, members in groupby(bisection.releases, lambda release: release.state in ("good", "bad")):
        run = list(members)
        if is_judged or len(run) <= 2:
            points += run
        else:
            is_skipped = all(release.state == "skipped" for release in run)
            span = f"{run[0].version} to {run[-1].version}"
            points.append(BisectedRelease(span, "skipped" if is_skipped else "untested"))
    return points


def notes_beside_steps(result: DiagnoseResult) -> list[str]:
    """Most notes of a diagnosis only repeat its steps."""
    return [note for note in result.notes or () if not any(note.endswith(f": {step.result}") for step in result.steps)]
