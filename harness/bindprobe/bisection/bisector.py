"""From one bad release, the search outwards for the nearest good one on each side."""

from __future__ import annotations

import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from bindprobe.bisection.comparison import (
    MAY_BE_HIDDEN,
    is_load_failure,
    may_hide,
    may_lack_something,
    reason_of,
    shows,
)
from bindprobe.bisection.rate import measured
from bindprobe.bisection.timeline import (
    CUT_SHORT,
    NEEDS_SDISTS,
    NO_DEPENDENCY_WHEEL,
    NO_FILE,
    NO_WHEEL,
    TOO_FEW_RUNS,
    Timeline,
)
from bindprobe.bisection.trials import ReleaseTester, ReleaseTrial
from bindprobe.checks import Check
from bindprobe.environments.releases import Release
from bindprobe.environments.venv import NEEDS_BUILDING
from bindprobe.identity.refusals import CANNOT_LINK, is_at_the_same_line, is_refusal
from bindprobe.model.budgets import require_valid_time
from bindprobe.model.case import Case
from bindprobe.model.errors import BindprobeError, CannotCheck, UsageError
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.model.results import BisectedRelease, ReleaseState
from bindprobe.reduction.observation import CANNOT_START, shows_a_bug
from bindprobe.running.languages import CANNOT_BISECT, language_of

log = logging.getLogger(__name__)

_MAX_PROBES = 24
_NEAR = 2
_PROBES_FOR_A_HIDDEN_FIX = 8
_RUNS_FOR_A_RARE_BUG = 8
_BUGS = ("AssertionError", "java.lang.AssertionError", "PanicException", "SystemError")


@dataclass(frozen=True, slots=True)
class BisectRequest:
    package: str
    oldest: str | None = None
    newest: str | None = None
    tries: int | None = None
    """How many runs a release must pass. By default, as many as the bug's rate calls for."""
    builds_sources: bool = False
    seconds: float = math.inf
    saves_installs: bool = False
    """Whether to take the releases between two bad ones for bad, which misses a bug that was fixed and came back."""
    known: tuple[Outcome, ...] = ()
    """The failures of the case in its own environment, if it has been run. Only that bug is then looked for."""


def bisect_case(case: Case, check: Check, request: BisectRequest) -> Timeline:
    if case.environment.reference:
        raise UsageError(CANNOT_BISECT)
    require_valid_limits(request.seconds, request.tries)
    deadline = time.monotonic() + request.seconds
    package = language_of(case.script).releases(case, request.package, request.oldest, request.newest)
    tester = ReleaseTester(case, check, package, builds_sources=request.builds_sources, deadline=deadline)
    with closing(tester):
        return _Bisector(tester, replace(request, package=package.package), deadline).run(package.installed)


def require_valid_limits(seconds: float, tries: int | None) -> None:
    require_valid_time(seconds)
    if tries is not None and not 1 <= tries <= 1000:
        raise UsageError(f"--repeat must be from 1 to 1000, not {tries}.")


class _Bisector:
    """A `place` is an index into the releases that can be installed. The anchor is the first found to be bad."""

    def __init__(self, tester: ReleaseTester, request: BisectRequest, deadline: float) -> None:
        self._all, self._tester, self._request = tester.package.releases, tester, request
        self._releases = [each for each in self._all if each.has_wheel or (request.builds_sources and each.has_source)]
        self._deadline = deadline
        self._unrelated: dict[int | None, bool] = {}
        self._tried: dict[int, ReleaseTrial] = {}
        self._cut_short: set[int] = set()
        self._passed_too_few: set[int] = set()
        self._tries = request.tries or 1
        self._is_finished = True

    def run(self, installed: Release | None) -> Timeline:
        if not self._releases:
            raise CannotCheck("No release in that range has a wheel for this interpreter. Try --python or --sdists.")
        self._tester.is_bug_known = bool(self._request.known)
        self._anchor = self._find_bad(installed)
        self._tester.is_bug_known = True
        self._known = self._tried[self._anchor].outcome
        if self._request.tries is None and self._known.difference is None:  # A difference has been seen to repeat.
            bad = self._tried[self._anchor]
            self._tried[self._anchor], self._tries = measured(self._tester, bad, self._shows, self._has_time)
        for place, trial in list(self._tried.items()):  # These were run before it was known what to look for.
            if trial.outcome.verdict is Verdict.OK and (trial.outcome.runs or 0) < self._tries:
                del self._tried[place]
                self._passed_too_few.add(place)
        for step in (1, -1):
            self._walk(step)
        self._pass_yanked_fix()
        trials = {str(self._releases[place].version): self._tried[place] for place in sorted(self._tried)}
        anchor = str(self._releases[self._anchor].version)
        points = tuple(map(self._point, self._all))
        return Timeline(self._request.package, points, trials, anchor, self._is_finished, self._tester.borrows_home)

    def _find_bad(self, installed: Release | None) -> int:
        """Try the installed release, and then others all over the range. If all pass, try them for a rare bug."""
        own = [place for place, each in enumerate(self._releases) if each == installed]
        places = list(dict.fromkeys([*own, *spread(len(self._releases))]))[:_MAX_PROBES]
        many_tries = self._request.tries or _RUNS_FOR_A_RARE_BUG
        if own and self._shows_on_installed(own[0], max(many_tries, 2 * self._tries if self._request.known else 0)):
            return own[0]
        if self._request.known and own:
            raise BindprobeError(self._why_not_shown(own[0]))
        for tries in dict.fromkeys([self._tries, many_tries]):
            for place in places:
                if place in own or (place in self._tried and self._tried[place].outcome.verdict is not Verdict.OK):
                    continue
                if self._tester.has_run and not self._has_time():
                    break
                outcome = self._try(place, next(iter(self._request.known), None), tries)
                # On a release that the user did not choose, an exception may only mean that a feature is missing.
                if self._is_a_bug(outcome) and (self._request.known or not may_lack_something(outcome)):
                    return place
        if self._request.known:
            raise BindprobeError(f"No release of {self._request.package} that was tried fails as the installed one.")
        return self._newest_error()

    def _is_a_bug(self, outcome: Outcome) -> bool:
        if self._request.known:
            return any(shows(known, outcome) for known in self._request.known)
        return shows_a_bug(outcome) or is_load_failure(outcome)

    def _shows_on_installed(self, place: int, tries: int) -> bool:
        """If an empty home makes the script fail in another way, it needs something there, such as a model."""
        known = next(iter(self._request.known), None)
        outcome = self._try(place, known, tries)
        is_in_doubt = not self._is_a_bug(outcome) if known else outcome.verdict is Verdict.ERROR
        if is_in_doubt and outcome.verdict.is_finding and outcome.exception not in _BUGS and self._has_time():
            trial = self._tried[place]
            self._tester.borrow_home(borrows=True)
            again = self._try(place, known, tries)
            if again.verdict is Verdict.UNCHECKED or shows(outcome, again):
                self._tester.borrow_home(borrows=False)
                self._tried[place] = trial
            else:
                outcome = again
        return self._is_a_bug(outcome)

    def _why_not_shown(self, place: int) -> str:
        release = f"{self._request.package} {self._releases[place].version}"
        if place not in self._tried:
            return f"The time ran out before {release} was judged."
        outcome = self._tried[place].outcome
        if outcome.verdict is Verdict.OK:
            return f"The bug does not show on the index's {release}, in a folder and a home of its own."
        return f"The index's {release} fails in another way than the installed one: {reason_of(outcome)}"

    def _newest_error(self) -> int:
        """With no better sign, an exception is the bug if some other release passes. Otherwise, say why none is bad."""
        outcomes = {place: trial.outcome for place, trial in self._tried.items()}
        errors = [
            place
            for place, each in outcomes.items()
            if each.verdict is Verdict.ERROR and each.exception not in CANNOT_START | CANNOT_LINK
        ]
        passed = sum(each.verdict is Verdict.OK for each in outcomes.values())
        advice = f" {NEEDS_SDISTS}" if any(map(_needs_building, outcomes.values())) else ""
        if not outcomes:
            raise CannotCheck("The time ran out before any release was judged.")
        if not passed:
            raise CannotCheck(
                f"The script ran on none of the {len(outcomes)} releases tried. "
                f"On one: {reason_of(next(iter(outcomes.values())))}{advice}"
            )
        if errors:
            return max(errors)
        cut_short = len(self._cut_short - outcomes.keys())
        others = {
            "could not be judged": len(outcomes) - passed,
            "cut off by --time": cut_short,
            "not tried": len(self._all) - len(outcomes) - cut_short,
        }
        counts = ", ".join(f"{count} {words}" for words, count in others.items() if count)
        problem = f"The script shows no bug on the {passed} releases that it ran on"
        problem += f" ({counts})." if counts else "."
        if not self._is_finished:
            problem += " The time ran out."
        option = "--with" if language_of(self._tester.case.script).has_worker else "--maven"
        raise UsageError(f"{problem} Name a bad one with {option}, or try --guard or --repeat.{advice}")

    def _walk(self, step: int) -> None:
        """Away from the anchor, in growing strides until a release is good, and then by halves.

        `bad` and `good` are distances from the anchor. Until a good release is found, `good` lies past the last.
        """
        line = list(range(self._anchor, len(self._releases) if step > 0 else -1, step))
        bad, good = 0, len(line)
        for distance in _strides(len(line)):
            is_far = self._request.saves_installs and distance > _NEAR
            if is_far and self._state(line[-1], may_run=True) == "bad":
                return
            state = self._state(line[distance], may_run=True)
            if state == "good":
                good = distance
                break
            if state == "bad":
                bad = distance
        spare = _PROBES_FOR_A_HIDDEN_FIX if step > 0 else 0
        while untested := [distance for distance in range(bad + 1, good) if line[distance] not in self._tried]:
            if good == len(line):  # A run of releases that do not work may be long, so few beyond it are tried.
                skipped = next((each for each in range(bad + 1, good) if line[each] in self._tried), good)
                near = [distance for distance in untested if distance < skipped]
                if near or not spare:
                    untested = near
                else:
                    untested, spare = untested[:1], spare - 1
            if not (untested and self._has_time()):
                return
            distance = untested[len(untested) // 2]
            state = self._state(line[distance], may_run=True)
            if state == "good":
                good = distance
            elif state == "bad":
                bad = distance

    def _pass_yanked_fix(self) -> None:
        """Nobody gets a yanked fix by upgrading, so go on to the first good release that they do get."""
        later = range(self._anchor + 1, len(self._releases))
        fix = next((place for place in later if self._state(place) == "good"), None)
        if fix is not None and self._releases[fix].is_yanked:
            offered = [place for place in later if place > fix and not self._releases[place].is_yanked]
            for place in offered[:_MAX_PROBES]:
                if self._state(place, may_run=True) == "good":
                    return

    def _has_time(self) -> bool:
        if time.monotonic() >= self._deadline:
            self._is_finished = False
        return self._is_finished

    def _try(self, place: int, known: Outcome | None, tries: int) -> Outcome:
        trial = self._tester.run(self._releases[place], known, tries)
        if trial.is_cut_short:
            self._is_finished = False
            self._cut_short.add(place)
        else:
            self._tried[place] = trial
        log.info("%s %s: %s", self._request.package, self._releases[place].version, reason_of(trial.outcome))
        return trial.outcome

    def _outcome(self, place: int, *, may_run: bool) -> Outcome | None:
        if may_run and place not in self._tried and self._has_time():
            self._try(place, self._known, self._tries)
        return self._tried[place].outcome if place in self._tried else None

    def _state(self, place: int, *, may_run: bool = False) -> ReleaseState:
        if (outcome := self._outcome(place, may_run=may_run)) is None:
            return "untested"
        if self._shows(outcome):
            return "bad"
        if is_refusal(self._known, outcome):
            return "good" if self._is_right_to_refuse(place, outcome, may_run) else "skipped"
        return "good" if outcome.verdict is Verdict.OK and not may_hide(self._known, outcome) else "skipped"

    def _shows(self, outcome: Outcome) -> bool:
        """A race dies in many ways, so any that the case has been seen to die in counts."""
        return any(shows(known, outcome) for known in (self._known, *self._request.known))

    def _is_right_to_refuse(self, place: int, outcome: Outcome, may_run: bool) -> bool:
        """An old release may only lack the feature, so it must raise what the fix does."""
        is_earlier = not is_at_the_same_line(self._known, outcome)
        if place < self._anchor:
            good = [each for each in self._tried if each > self._anchor and self._state(each) == "good"]
            fixes = [self._tried[each].outcome for each in good]
            return any(
                fix.exception == outcome.exception and (fix.line == outcome.line or not is_earlier) for fix in fixes
            )
        if is_earlier and self._is_unrelated(outcome, may_run):
            return False
        newest = self._outcome(len(self._releases) - 1, may_run=may_run)
        return not (newest and (self._shows(newest) or newest.verdict is Verdict.OK))

    def _is_unrelated(self, refusal: Outcome, may_run: bool) -> bool:
        if refusal.line not in self._unrelated and may_run:
            bad = self._tried[self._anchor].environment
            self._unrelated[refusal.line] = self._tester.may_fail_without(refusal, bad, self._shows)
        return self._unrelated.get(refusal.line, True)

    def _point(self, release: Release) -> BisectedRelease:
        state, reason = self._judged(release)
        date = release.date.date().isoformat() if release.date else None
        return BisectedRelease(str(release.version), state, date, reason, release.is_yanked, release.yank_reason)

    def _judged(self, release: Release) -> tuple[ReleaseState, str | None]:
        if release not in self._releases:
            return "skipped", NO_WHEEL if release.has_source else NO_FILE
        place = self._releases.index(release)
        state, outcome = self._state(place), self._outcome(place, may_run=False)
        if not outcome and place in self._cut_short:
            return state, CUT_SHORT
        if not outcome and place in self._passed_too_few:
            return state, TOO_FEW_RUNS
        if outcome and may_hide(self._known, outcome):
            return state, MAY_BE_HIDDEN
        if outcome and state == "skipped":
            return state, NO_DEPENDENCY_WHEEL if _needs_building(outcome) else reason_of(outcome)
        return state, outcome.exception if outcome and state == "good" else None


def _strides(length: int) -> Iterator[int]:
    yield from (2**power for power in range(length.bit_length()) if 2**power < length - 1)
    if length > 1:
        yield length - 1


def spread(count: int) -> Iterator[int]:
    """The newest, the oldest, and then the middles of ever smaller gaps."""
    yield from (count - 1, 0)
    gaps = deque([(0, count - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            yield (middle := (low + high) // 2)
            gaps += [(middle, high), (low, middle)]


def _needs_building(outcome: Outcome) -> bool:
    return outcome.verdict is Verdict.UNCHECKED and NEEDS_BUILDING in (outcome.message or "")
