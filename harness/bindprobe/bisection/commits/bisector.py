"""From a range of a repository's history to the first bad commit and the first fixed one."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from bindprobe.bisection.bisector import require_valid_limits, spread
from bindprobe.bisection.commits.history import History
from bindprobe.bisection.commits.judging import Judge
from bindprobe.bisection.commits.search import Edge, Search
from bindprobe.bisection.comparison import is_load_failure, may_lack_something, reason_of
from bindprobe.checks import Check
from bindprobe.checks.diff import Diff
from bindprobe.environments.commits import CommitBuilder
from bindprobe.environments.git import Repository
from bindprobe.environments.requirements import name_of
from bindprobe.identity.refusals import is_refusal
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.outcome import Verdict
from bindprobe.reduction.observation import shows_a_bug
from bindprobe.running.languages import language_of
from bindprobe.running.python.preferring import PreferInstalled

_MAX_PROBES = 12
_PROBES_DESPITE_ERRORS = 5
_RUNS_FOR_A_RARE_BUG, _RUNS_OF_A_SLOW_CHECK = 30, 4


@dataclass(frozen=True, slots=True)
class CommitRequest:
    repository: Path
    oldest: str
    newest: str = "HEAD"
    command: str | None = None
    """A shell line that builds a clone. By default, the project's own back end does."""
    tries: int | None = None
    seconds: float = math.inf


def bisect_commits(case: Case, check: Check, request: CommitRequest) -> History:
    if case.environment.reference or not language_of(case.script).has_worker:
        raise UsageError("`bisect --repo` runs a Python case on the commits of a Python package.")
    require_valid_limits(request.seconds, request.tries)
    deadline = time.monotonic() + request.seconds
    repository = Repository.around(request.repository)
    line, remarks = _range(repository, request)
    builder = CommitBuilder(repository, case.environment, request.command)
    if isinstance(check, Diff) and check.against:
        case, check = _for_comparing(case, check, builder)
    judge = Judge(case, check, builder, deadline)
    rare = _RUNS_FOR_A_RARE_BUG if check.is_quick else _RUNS_OF_A_SLOW_CHECK
    anchor = _find_bad(judge, line, request.tries or 1, request.tries or rare)
    judge.look_for(anchor, request.tries)
    start, end = _edges(repository, judge, line, anchor)
    if refused := _bug_behind_the_exception(judge, line, start):
        judge.look_for(refused, request.tries)
        start, end = _edges(repository, judge, line, refused)
    dates = repository.dates(line[0], line[-1])
    earlier = {
        each: repository.date(each) for each in (*judge.trials, *start.doubtful, *end.doubtful) if each not in dates
    }
    return History(builder.package, repository, judge, earlier | dates, start, end, tuple(remarks))


def _edges(repository: Repository, judge: Judge, line: list[str], anchor: str) -> tuple[Edge, Edge]:
    """Where the anchor's bug came, and where it went."""
    is_bad_at_first, is_bad_at_last = (judge.state(each) == "bad" for each in (line[0], line[-1]))
    if is_bad_at_first and is_bad_at_last:
        raise UsageError(
            f"The bug shows at both ends, {line[0][:12]} and {line[-1][:12]}: {reason_of(judge.bug)}. "
            "Give an earlier --from, or a later --to."
        )
    place = line.index(anchor)
    start, end = Edge(None, line[0]), Edge(line[-1], None)
    if not is_bad_at_first:
        start = Search(repository, judge.state, "good", "bad").edge(line[: place + 1])
    if not is_bad_at_last:
        end = Search(repository, judge.state, "bad", "good").edge(line[place:])
    return start, end


def _bug_behind_the_exception(judge: Judge, line: list[str], start: Edge) -> str | None:
    """If the commits just before an exception die where it is raised, they have the bug and it is their fix.

    A hang does not count, since the search for an exception shortens the time limit.
    """
    for commit in reversed(line):
        if commit in start.doubtful and commit in judge.trials:
            outcome = judge.trials[commit].outcome
            if outcome.verdict in (Verdict.CRASH, Verdict.ERROR) and is_refusal(outcome, judge.bug):
                return commit
    return None


def _range(repository: Repository, request: CommitRequest) -> tuple[list[str], list[str]]:
    """The main line from the oldest commit to the newest, and what the user should know of it."""
    oldest, newest = repository.commit(request.oldest), repository.commit(request.newest)
    base, remarks = repository.merge_base(oldest, newest), []
    if base is None or base == newest:
        raise UsageError(f"--from {request.oldest} must be an earlier commit than --to {request.newest}.")
    if base != oldest:
        remarks.append(f"{request.oldest} is on another branch, so the search starts where that forks, at {base[:12]}.")
    if repository.is_dirty():
        remarks.append("The checkout has uncommitted changes, which were not tested.")
    return repository.line(base, newest), remarks


def _for_comparing(case: Case, check: Diff, builder: CommitBuilder) -> tuple[Case, Diff]:
    """The other side needs the case's requirements too, and must not import the checkout's own build either."""
    replaced = set(map(name_of, check.against))
    others = [each for each in case.environment.requirements if name_of(each) not in replaced]
    preferring = PreferInstalled(tuple(sorted(builder.modules_in_checkout())))
    return case.with_instruments(preferring), replace(check, against=(*check.against, *others))


def _find_bad(judge: Judge, line: list[str], tries: int, tries_for_a_rare_bug: int) -> str:
    """Try the two ends, then the same for a rare bug, and then others in between, for one that came and went."""
    probes = [line[place] for place in islice(spread(len(line)), _MAX_PROBES)]
    attempts = [(each, tries) for each in probes[:2]] + [(each, tries_for_a_rare_bug) for each in probes]
    for commit, runs in attempts:
        outcome = judge.run(commit, runs)
        if outcome and (is_load_failure(outcome) or (shows_a_bug(outcome) and not may_lack_something(outcome))):
            return commit
        outcomes = [trial.outcome for trial in judge.trials.values()]
        is_hopeless = len(judge.unbuilt) == len(outcomes)
        if len(outcomes) >= _PROBES_DESPITE_ERRORS and (is_hopeless or any(map(shows_a_bug, outcomes))):
            break
    return _newest_error(judge, line)


def _newest_error(judge: Judge, line: list[str]) -> str:
    """With no better sign, an exception is the bug if some other commit passes. Otherwise, say why none is bad."""
    outcomes = {commit: judge.trials[commit].outcome for commit in line[::-1] if commit in judge.trials}
    passed = sum(each.verdict is Verdict.OK for each in outcomes.values())
    late = "" if judge.is_finished else " The time ran out."
    if not outcomes:
        raise CannotCheck("The time ran out before any commit was judged.")
    if not passed:
        commit = next((each for each in outcomes if each not in judge.unbuilt), next(iter(outcomes)))
        said = reason_of(outcomes[commit])
        if commit in judge.unbuilt:
            said = (
                f"{outcomes[commit].message}\nA clone holds only what is committed. --build names another way to build."
            )
        raise CannotCheck(
            f"The script ran on none of the {len(outcomes)} commits tried.{late} On {commit[:12]}: {said}"
        )
    if raised := [commit for commit, outcome in outcomes.items() if shows_a_bug(outcome)]:
        return raised[0]
    unjudged = f" ({len(outcomes) - passed} could not be judged)" if passed < len(outcomes) else ""
    dirty = " Uncommitted changes are not tested."
    raise UsageError(
        f"The script shows no bug on the {passed} commits that it ran on{unjudged}.{late}{dirty} "
        "Name a bad commit with --to, or try --guard or --repeat."
    )
