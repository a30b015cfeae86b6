"""Finding the block whose fill changes a result: its site, then its stack, then which of that stack's blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate

from bindprobe.checks.uninit.fills import Fill, Origin, Site
from bindprobe.checks.uninit.runs import NotJudged, Part, Runs, Sample
from bindprobe.model.outcome import Outcome

# How likely each kind of site is to be the one. The sites of a kind share its weight.
_WEIGHTS: dict[int, float] = {Origin.LIBRARY: 16, Origin.INTERPRETER: 3, Origin.IMPORT: 1}
_WEIGHT_IF_SUSPECTED = 100
# A part that is a coin's toss survives a pair of runs one time in four. Where something is known to vary, many parts
# may have had that chance.
_PAIRS_TO_GO_ON, _PAIRS_IF_QUICK, _PAIRS_AMID_NOISE = 2, 7, 10
_PAIRS_WITHOUT_BLOCK = 5  # Naming a block takes runs that would have exposed chance too.
_QUICK_SECONDS = 0.02
_MAX_PARTS_TRIED = _MAX_LINES_TRIED = 3


@dataclass(frozen=True, slots=True)
class Block:
    site: Site
    stack: Site
    size: int | None
    stopped: Outcome | None
    """A run that was stopped as the block was allocated."""


@dataclass(frozen=True, slots=True)
class Dependence:
    """A part of the result that follows the fill."""

    part: Part
    fill: Fill
    zeroed: Sample
    filled: Sample
    runs: int
    """How many runs with the fill showed it, and as many with zeros."""
    block: Block | None
    seconds: float | None = None
    """Of a run in a fresh process, if the samples are of forks."""


class Search:
    """`suspect` is tried first.

    Unless `is_thorough`, only the run with zeros is repeated, and any block of a stack does.
    """

    def __init__(self, runs: Runs, suspect: Block | None, *, is_thorough: bool) -> None:
        self._runs, self._suspect, self._is_thorough = runs, suspect, is_thorough

    def dependence(self, fill: Fill, filled: Sample) -> Dependence | None:
        """None if what differs in `filled` does not differ again. Raises NotJudged."""
        runs = self._runs
        if runs.changes(filled):
            runs.repeat_zeroed(fill)
        for _ in range(_MAX_PARTS_TRIED):
            if not (parts := runs.changes(filled)):
                break
            if found := self._confirmed(parts[0], fill, filled):
                return found
            runs.varying[parts[0]] = None
        return None

    def _confirmed(self, part: Part, fill: Fill, filled: Sample) -> Dependence | None:
        runs, pairs = self._runs, self._pairs_needed()
        if not runs.varying and (known := self._through_suspect(Dependence(part, fill, runs.zeroed, filled, 2, None))):
            return known
        if not runs.follows_fill(part, fill, pairs):
            return None
        found = Dependence(part, fill, runs.zeroed, filled, pairs + 1, None)
        with suppress(NotJudged):  # The dependence stands, even if its block cannot be named.
            found = self._narrowed(found)
        if found.block or pairs >= _PAIRS_WITHOUT_BLOCK:
            return found
        if not runs.follows_fill(part, fill, _PAIRS_WITHOUT_BLOCK - pairs):
            return None
        return replace(found, runs=_PAIRS_WITHOUT_BLOCK + 1)

    def _through_suspect(self, found: Dependence) -> Dependence | None:
        """If the block of an earlier finding is enough to change the part, there is nothing to search for."""
        if not (suspect := self._suspect):
            return None
        sites = [each for each in found.filled.allocations.sites if each.caller == suspect.site.caller]
        for site in sites if len(sites) <= _MAX_LINES_TRIED else ():
            fill = Fill(found.fill.pattern, site.key, (suspect.stack.key,))
            filled = self._runs.sample(fill)
            if filled.allocations.blocks and found.part in self._runs.changes(filled):
                return self._with_block(replace(found, fill=fill, filled=filled), site, suspect.stack)
        return None

    def _pairs_needed(self) -> int:
        if not self._is_thorough:
            return 0
        if self._runs.varying:
            return _PAIRS_AMID_NOISE
        return _PAIRS_IF_QUICK if (self._runs.zeroed.outcome.seconds or 0) < _QUICK_SECONDS else _PAIRS_TO_GO_ON

    def _narrowed(self, found: Dependence) -> Dependence:
        """As it is, if no one site is enough to change the part."""
        runs, suspect, pattern = self._runs, self._suspect, found.fill.pattern

        def shows(fill: Fill) -> bool:
            return found.part in runs.changes(runs.sample(fill))

        sites = found.filled.allocations.sites
        suspected = {each for each in sites if suspect and each.caller == suspect.site.caller}
        site = _halved(sites, suspected, lambda keys: shows(Fill(pattern, chosen=keys)))
        if not site:
            return found
        fill = Fill(pattern, site.key)
        filled = runs.sample(fill)
        stacks = filled.allocations.sites
        suspected = {each for each in stacks if suspect and each.key == suspect.stack.key}
        if found.part not in runs.changes(filled):
            return found
        stack = _halved(stacks, suspected, lambda keys: shows(Fill(pattern, site.key, keys)))
        if not stack:
            return found
        if len(stacks) > 1:
            fill = replace(fill, chosen=(stack.key,))
            filled = runs.sample(fill)
            if found.part not in runs.changes(filled):
                return found
        return self._with_block(replace(found, fill=fill, filled=filled), site, stack)

    def _with_block(self, found: Dependence, site: Site, stack: Site) -> Dependence:
        """Stop a run at the first of this stack's blocks that matters."""
        runs, fill, turn = self._runs, found.fill, 1

        def shows(limit: int) -> bool:
            return found.part in runs.changes(runs.sample(replace(fill, limit=limit)))

        if self._is_thorough:
            turn = _fewest(found.filled.allocations.blocks, shows)
        stopped = runs.sample(replace(fill, limit=turn, stop_at=turn))
        size = stopped.allocations.size if stopped.allocations.blocks >= turn else None
        block = Block(site, stack, size, None if size is None else stopped.outcome)
        return replace(found, block=block)


def _halved(sites: Sequence[Site], suspected: set[Site], shows: Callable[[tuple[int, ...]], bool]) -> Site | None:
    """The site that is left after trying the likelier half again and again. It may not have been tried itself."""

    def kind(site: Site) -> tuple[bool, int]:
        return site in suspected, site.origin

    sizes = Counter(map(kind, sites))

    def weight(site: Site) -> float:
        return _WEIGHTS.get(site.origin, 1) * (_WEIGHT_IF_SUSPECTED if site in suspected else 1) / sizes[kind(site)]

    left = sorted(sites, key=weight, reverse=True)
    while len(left) > 1:
        sums = list(accumulate(map(weight, left)))
        count = max(1, sum(each <= sums[-1] / 2 for each in sums))
        left = left[:count] if shows(tuple(site.key for site in left[:count])) else left[count:]
    return left[0] if left else None


def _fewest(most: int, shows: Callable[[int], bool]) -> int:
    """The least number that shows, given that `most` does. It is usually small."""
    too_few = 0
    while most - too_few > 1:
        trial = min(4 * too_few + 1, (too_few + most) // 2)
        too_few, most = (too_few, trial) if shows(trial) else (trial, most)
    return max(most, 1)
