"""What a search has found, what it has left untried, and how it says so."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from bindprobe.checks.oom.naming import Choice, allocator_of, frames_of, own_frames
from bindprobe.checks.oom.plan import Gap, Site
from bindprobe.model.outcome import Outcome
from bindprobe.model.results import AllocationCounts
from bindprobe.shortening import listed

_NAMED = 5
_GAPS = {
    Gap.BLOCKS: "The libraries allocate too much to follow every block, so a leak or a double free may be missed.",
    Gap.OBJECTS: "This Python's objects stay in its own allocator, so their leaks and double frees are not seen.",
    Gap.MEMORY: "The process could not read its own memory through /proc, so no leak was looked for.",
}
TOO_MANY_STACKS = "The libraries allocate at too many call stacks to list them all."
NOTHING_TO_FAIL = (
    "No library allocated, so no error path was run. The interpreter's and the standard library's own allocations do "
    "not count, nor do those of child processes"
)
"""Without its end, since what more does not count depends on the front end."""


@dataclass(eq=False, slots=True)
class Finding:
    outcome: Outcome
    site: Site
    others: list[Site] = field(default_factory=list)
    """The other allocations that lead to the same failure."""

    def described(self) -> Outcome:
        if not self.others:
            return self.outcome
        functions = listed(sorted(set(map(self._telling_function, self.others))), _NAMED)
        note = f"Other call stacks at which a failed allocation ends alike: {len(self.others):,}, in {functions}."
        return self.outcome.with_notes(note)

    def _telling_function(self, other: Site) -> str:
        """The innermost that tells it from this finding's own stack."""
        ours = {frame.function for frame in frames_of(self.site.places)}
        names = (frame.function for frame in own_frames(frames_of(other.places)) if frame.function not in ours)
        return next(filter(None, names), Choice.of(other).function)


class SearchResults:
    def __init__(self) -> None:
        self.sites: dict[tuple[int, int], Site] = {}
        self.findings: list[Finding] = []
        self.untried: dict[Site, str] = {}
        """With the reason for each."""
        self.rerun: set[Site] = set()
        """Those that were failed only in a fresh process."""
        self.in_runtime: list[Site] = []
        """Those at which the faulty error path is Python's or the system's."""
        self.gaps = Gap(0)
        self.remarks: list[str] = []
        self._rust_aborts: list[Site] = []
        self._marked: dict[Hashable, list[Site]] = {}
        """The list that a site with this mark belongs in."""

    def add_finding(self, finding: Finding, marks: Sequence[Hashable]) -> None:
        self.findings.append(finding)
        self._marked |= dict.fromkeys(marks, finding.others)

    def add_rust_abort(self, site: Site, marks: Sequence[Hashable]) -> None:
        self._rust_aborts.append(site)
        self._marked |= dict.fromkeys(marks, self._rust_aborts)

    def joins_group(self, site: Site, marks: Sequence[Hashable]) -> bool:
        """Add the site to the group that shares a mark with it. False if there is none."""
        group = next((self._marked[mark] for mark in marks if mark in self._marked), None)
        if group is None:
            return False
        group.append(site)
        self._marked = dict.fromkeys(marks, group) | self._marked
        return True

    def counts(self) -> AllocationCounts:
        rerun, untried = len(self.rerun - self.untried.keys()), len(self.untried)
        return AllocationCounts(len(self.sites), len(self.sites) - rerun - untried, rerun, untried)

    @property
    def has_unlisted_sites(self) -> bool:
        return Gap.SITES in self.gaps

    def shortfall(self) -> str | None:
        """Why finding nothing would not be a pass."""
        if self.has_unlisted_sites:
            return TOO_MANY_STACKS
        if not self.sites:
            return f"{NOTHING_TO_FAIL}, nor those of imports without --oom-imports."
        reasons = [f"{count:,} since {reason.rstrip('.')}" for reason, count in Counter(self.untried.values()).items()]
        return f"Not every call stack was checked. Left out: {'; '.join(reasons)}." if reasons else None

    def notes(self) -> list[str]:
        notes = [*self.remarks, *(words for gap, words in _GAPS.items() if gap in self.gaps)]
        if self._rust_aborts:
            count = len(self._rust_aborts)
            notes.append(f"Call stacks at which Rust aborts on purpose when memory runs out: {count:,}. No finding.")
        if self.in_runtime:
            names = listed(sorted(set(map(allocator_of, self.in_runtime))), _NAMED)
            notes.append(f"Python's or the system's own error path is at fault in {names}. The library is not.")
        return notes
