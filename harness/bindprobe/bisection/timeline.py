"""What is known of each release, and the conclusion."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from bindprobe.bisection.comparison import DOES_NOT_COMPILE, DOES_NOT_RESOLVE
from bindprobe.bisection.trials import ReleaseTrial
from bindprobe.model.outcome import Outcome
from bindprobe.model.results import BisectedRelease, Bisection
from bindprobe.shortening import start_of

NO_WHEEL = "It has no wheel for this interpreter."
NO_FILE = "It has neither a wheel nor source for this interpreter."
NO_DEPENDENCY_WHEEL = "It needs a package that has no wheel for this interpreter."
CUT_SHORT = "It was being tried when the time ran out."
TOO_FEW_RUNS = "It passed, but in too few runs to rule out the bug."
NO_STACK = (
    "There was no native stack, as without ptrace, so failures were told apart only by signal, line and last words. "
    "Releases that are called bad may have different bugs."
)
BORROWED_HOME = "The script needs something in your home, so each release had links to the files there."
NEEDS_SDISTS = "`bisect --sdists` builds the releases and dependencies that have no wheel."


@dataclass(frozen=True, slots=True)
class Timeline:
    package: str
    points: tuple[BisectedRelease, ...]
    trials: dict[str, ReleaseTrial]
    """By version, in order."""
    anchor: str
    """The bad release from which the search went both ways."""
    is_finished: bool
    borrows_home: bool = False

    @property
    def bug(self) -> Outcome:
        """What the releases were compared with."""
        return self.trials[self.anchor].outcome

    def _edge(self, step: int) -> tuple[BisectedRelease, list[BisectedRelease], BisectedRelease | None]:
        """The last bad release in one direction, those after it that are in doubt, and the good one after them."""
        points = self.points[::step]
        last, doubtful = points[0], list[BisectedRelease]()
        for point in points[[each.version for each in points].index(self.anchor) :]:
            if point.state == "good":
                return last, doubtful, point
            last, doubtful = (point, []) if point.state == "bad" else (last, [*doubtful, point])
        return last, doubtful, None

    @property
    def first_bad(self) -> str:
        return self._edge(-1)[0].version

    @property
    def first_fixed(self) -> str | None:
        good = self._edge(1)[2]
        return good.version if good else None

    @property
    def good(self) -> str | None:
        """The first fixed release or, with none, the last one before the bug."""
        good = self._edge(1)[2] or self._edge(-1)[2]
        return good.version if good else None

    @property
    def first_fixed_not_yanked(self) -> str | None:
        """The first release from the fix on that was seen to be good, and that an installer would choose."""
        fixed = self._edge(1)[2]
        later = self.points[self.points.index(fixed) :] if fixed else ()
        return next((point.version for point in later if point.state == "good" and not point.yanked), None)

    def conclusions(self, *, in_brief: bool = False) -> list[str]:
        """`in_brief` does not say why the releases before the first bad one are in doubt."""
        (first, earlier, before), (last, later, fixed) = self._edge(-1), self._edge(1)
        notes = [self._where_it_starts(first, earlier, before, in_brief), self._where_it_ends(last, later, fixed)]
        if not any(point.state in ("good", "bad") for point in self.points if point.version != self.anchor):
            notes = [self._why_not_bisected(earlier[::-1], later)]
        elif in_brief:
            earlier = []
        if fixed and fixed.reason:
            line = self.trials[fixed.version].outcome.line
            where = f", at line {line}" if line and line != self.bug.line else ""
            notes.append(f"{fixed.version} raises {fixed.reason} instead{where}, which is taken for the fix.")
        if fixed and fixed.yanked:
            offered = self.first_fixed_not_yanked
            instead = (
                f"{offered} is good, and is not yanked."
                if offered
                else "No later release that is not yanked was seen to be good."
            )
            notes.append(f"{_yanked(fixed)}, so an upgrade will not install it. {instead}")
        if first.yanked and not in_brief:
            notes.append(f"{_yanked(first)}.")
        if any(point.reason in (NO_WHEEL, NO_DEPENDENCY_WHEEL) for point in (*earlier, *later)):
            notes.append(NEEDS_SDISTS)
        if "culprit" in self.bug.unseen:
            notes.append(NO_STACK)
        if self.borrows_home:
            notes.append(BORROWED_HOME)
        if not self.is_finished:
            notes.append("The time ran out before the search ended.")
        return notes

    def _why_not_bisected(self, *sides: list[BisectedRelease]) -> str:
        text = f"Not bisected: {self.package} {self.anchor} is bad, and no other release was"
        if not any(sides):
            return f"{text} considered."
        doubts = "; ".join(_doubts(side) for side in sides if side)
        return f"{text} judged{'' if self.is_finished else ' in the time given'}: {doubts}."

    def _where_it_starts(
        self, bad: BisectedRelease, doubtful: list[BisectedRelease], good: BisectedRelease | None, in_brief: bool
    ) -> str:
        text = f"First bad: {self.package} {bad.version}"
        if doubtful:
            text += ", or a release before it" if in_brief else f", or a release before it: {_doubts(doubtful[::-1])}"
        if good:
            return f"{text}. {good.version} is good."
        return f"{text}." if doubtful else f"{text}, the oldest release considered."

    def _where_it_ends(
        self, bad: BisectedRelease, doubtful: list[BisectedRelease], good: BisectedRelease | None
    ) -> str:
        if good:
            doubt = f", or a release before it: {_doubts(doubtful)}" if doubtful else ""
            return f"First fixed: {self.package} {good.version}{doubt}. {bad.version} is bad."
        if doubtful:
            return f"No fix was found after {bad.version}: {_doubts(doubtful)}."
        return f"No fix was found up to {bad.version}, the newest release considered."

    def summary(self) -> Bisection:
        (_, earlier, before), (last, later, _) = self._edge(-1), self._edge(1)
        return Bisection(
            package=self.package,
            first_bad=self.first_bad,
            first_fixed=self.first_fixed,
            first_fixed_not_yanked=self.first_fixed_not_yanked,
            yanked=[point.version for point in self.points if point.yanked],
            skipped=[point.version for point in self.points if point.state == "skipped"],
            last_good=before.version if before else None,
            last_bad=last.version,
            in_doubt=[point.version for point in (*earlier[::-1], *later)],
            releases=list(self.points),
        )


def _yanked(point: BisectedRelease) -> str:
    reason = start_of(" ".join((point.yank_reason or "").split()), 200)
    return f"{point.version} was yanked" + (f" ({reason})" if reason else "")


def _doubts(points: list[BisectedRelease]) -> str:
    """Such as `1.1 and 1.4 could not be judged; 1.2 to 1.3 were not tried`. A span holds releases of one kind only."""
    runs: dict[tuple[str, str], list[list[BisectedRelease]]] = {}
    for words, run in groupby(points, _doubt):
        runs.setdefault(words, []).append(list(run))
    clauses = []
    for (of_one, of_many), members in runs.items():
        *others, last = map(_span, members)
        subject = f"{', '.join(others)} and {last}" if others else last
        clauses.append(f"{subject} {of_one if sum(map(len, members)) == 1 else of_many}")
    return "; ".join(clauses)


def _doubt(point: BisectedRelease) -> tuple[str, str]:
    """What to say of one such release, and of several."""
    if point.reason == CUT_SHORT:
        return "was being tried when the time ran out", "were being tried when the time ran out"
    if point.reason == TOO_FEW_RUNS:
        return "passed too few runs to be judged", "passed too few runs to be judged"
    if point.state == "untested":
        return "was not tried", "were not tried"
    if point.reason in (NO_WHEEL, NO_FILE):
        return "was not tried, having no wheel for this Python", "were not tried, having no wheel for this Python"
    if (point.reason or "").startswith(DOES_NOT_COMPILE):
        why = "skipped, as the case does not compile against"
        return f"was {why} it", f"were {why} them"
    if (point.reason or "").startswith(DOES_NOT_RESOLVE):
        return "was skipped, as Maven cannot resolve it", "were skipped, as Maven cannot resolve them"
    return "could not be judged", "could not be judged"


def _span(points: list[BisectedRelease]) -> str:
    return points[0].version + (f" to {points[-1].version}" if points[1:] else "")
