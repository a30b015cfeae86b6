"""A command's whole result as a sentence, such as `3 crashes fall into 2 groups`. It has no full stop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from bindprobe.logs.across_files import SAME_CRASH
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.model.results import (
    Bisection,
    BisectResult,
    EnvsResult,
    FuzzResult,
    MergedResult,
    OomResult,
    Result,
    Status,
    status,
)
from bindprobe.report.headlines import headline
from bindprobe.report.wording import counted, in_a_series, joined, short_hashes

_WHAT_RAN = {"pytest": ("test", "tests"), "run": ("process", "processes"), "attach": ("process", "processes")}
_ENDINGS = {
    Verdict.CRASH: "crashed",
    Verdict.HANG: "hung",
    Verdict.OUT_OF_MEMORY: "ran out of memory",
    Verdict.LEAK: "leaked",
    Verdict.MISMATCH: "gave results that differ",
    Verdict.CONFLICT: "had a conflict",
    Verdict.ERROR: "ended with an error",
    Verdict.UNCHECKED: "could not be checked",
    Verdict.OK: "passed",
}


def summary(result: Result, *, with_folder: bool = True) -> str:
    """`with_folder` says whether a script is named by its path, as a terminal needs to make a link of it."""
    if isinstance(result, MergedResult):
        return _of_merged(result.parts)
    if isinstance(result, FuzzResult):
        return _of_search(result)
    if isinstance(result, BisectResult):
        return of_bisection(result.bisection)
    if isinstance(result, OomResult):
        return _of_failed_allocations(result, with_folder)
    if isinstance(result, EnvsResult):
        return f"The cache holds {counted(len(result.environments), 'environment')}"
    if summarise := {"triage": _of_triage, "doctor": _of_doctor, "replay": _of_replay}.get(result.command):
        return summarise(result)
    if len(result.outcomes) == 1:
        return _of_one(result.command, result.outcomes[0], with_folder)
    return _of_many(result)


def worst(result: Result) -> Status:
    counts = result.counts
    return "failed" if counts["failed"] else "unchecked" if counts["unchecked"] else "passed"


def effort(result: FuzzResult) -> str:
    """How far a search went."""
    return in_a_series(
        f"It ran {counted(result.programs, 'program')} in {result.seconds:.0f} s with seed {result.seed}",
        result.unchecked and f"could not judge {result.unchecked:,} of them",
        result.unconfirmed and f"could not confirm {counted(result.unconfirmed, 'failure')}",
    )


def of_bisection(bisection: Bisection) -> str:
    """It says only what was seen: a release that could not be judged may hide the true edge."""
    noun = "commit" if bisection.repository else "release"
    first = f"{'commit' if bisection.repository else bisection.package} {bisection.first_bad}"
    start = f"The bug is {'first seen in' if bisection.last_good else 'seen as far back as'} {first}"
    if not bisection.first_fixed:
        return short_hashes(f"{start}, and no {noun} that fixes it was found")
    yanked = " (yanked)" if bisection.first_fixed in bisection.yanked else ""
    return short_hashes(f"{start}, and is gone in {bisection.first_fixed}{yanked}")


def _of_one(command: str, outcome: Outcome, with_folder: bool) -> str:
    if command == "reduce" and outcome.script and outcome.verdict.is_finding:
        return headline(outcome, "The short script still", with_folder=with_folder)
    if command == "diff" and outcome.verdict is Verdict.OK:
        return f"{outcome.source} shows no difference between the two sides"
    return headline(outcome, with_folder=with_folder)


def _of_many(result: Result) -> str:
    if not result.outcomes:
        return "No test died, leaked or misused memory" if result.command == "pytest" else "There are no results"
    counts = Counter(outcome.verdict for outcome in result.outcomes)
    first, *rest = (verdict for verdict in _ENDINGS if counts[verdict])
    subject = counted(counts[first], *_WHAT_RAN.get(result.command, ("case", "cases")))
    return in_a_series(f"{subject} {_ENDINGS[first]}", *(f"{counts[each]:,} {_ENDINGS[each]}" for each in rest))


def _of_search(result: FuzzResult) -> str:
    searched = result.module or (result.suite and f"the {result.suite} suite")
    if result.target:
        searched = f"{searched} on {result.target}"
    if result.release and result.release.partition(" ")[0] == result.module:
        searched = result.release
    elif result.release:
        searched = f"{searched} in {result.release}"
    search = joined("The search", searched, separator=" with " if result.suite else " of ")
    new, known = result.counts["failed"], result.counts["passed"]
    if result.counts["unchecked"] and not new:
        return f"{search} could not be carried out"
    found = f"made {counted(new, 'new finding')}" if new else "found nothing new"
    return in_a_series(f"{search} {found}", known and f"met {counted(known, 'known finding')}")


def _of_failed_allocations(result: OomResult, with_folder: bool) -> str:
    counts, first = result.allocations, result.outcomes[0]
    tried = counted(counts.forked + counts.rerun, "call stack")
    if len(result.outcomes) > 1:
        found = f"Failed allocations at {tried} show {counted(result.counts['failed'], 'distinct failure')}"
        return joined(found, counts.untried and f"and {counts.untried:,} more were not tried")
    if first.verdict is Verdict.OK:
        return f"{headline(first, with_folder=with_folder)} with a failed allocation at each of {tried}"
    return headline(first, with_folder=with_folder)


def _of_triage(result: Result) -> str:
    deaths = [outcome for outcome in result.outcomes if outcome.verdict.is_finding and not _is_repeat(outcome)]
    crashes = [outcome for outcome in deaths if outcome.signal != "SIGKILL"]
    kills = len(deaths) - len(crashes)
    logs = {outcome.source for outcome in result.outcomes if status(outcome) == "unchecked"}
    groups = counted(len({outcome.signature for outcome in crashes}), "group")
    found = "1 crash was found" if len(crashes) == 1 else f"{len(crashes):,} crashes fall into {groups}"
    killed = kills and f"{counted(kills, 'process was', 'processes were')} killed for lack of memory"
    unread = len(logs) and f"{counted(len(logs), 'file')} could not be checked"
    return joined(len(crashes) and found, killed, unread, separator=", and ") or "No crash found"


def _is_repeat(outcome: Outcome) -> bool:
    return any(note.startswith(SAME_CRASH) for note in outcome.notes)


def _of_doctor(result: Result) -> str:
    conflicts, unchecked = result.counts["failed"], result.counts["unchecked"]
    found = conflicts and f"{counted(conflicts, 'conflict was', 'conflicts were')} found"
    unread = unchecked and f"{counted(unchecked, 'item')} could not be checked"
    return joined(found, unread, separator=", and ") or "No conflict was found"


def _of_replay(result: Result) -> str:
    words: dict[Status, str] = {"failed": "failed", "unchecked": "could not be checked", "passed": "held"}
    counts, first = result.counts, worst(result)
    rest = (f"{counts[state]:,} {words[state]}" for state in words if counts[state] and state != first)
    return in_a_series(f"{counts[first]:,} of {counted(len(result.outcomes), 'expectation')} {words[first]}", *rest)


def _of_merged(parts: Sequence[Result]) -> str:
    counts = Counter(map(worst, parts))
    failed, unchecked = counts["failed"], counts["unchecked"]
    if failed:
        found = f"{failed} of {len(parts)} results {'shows' if failed == 1 else 'show'} a failure"
        return in_a_series(found, unchecked and f"{unchecked} could not be checked in full")
    if unchecked:
        return f"{unchecked} of {len(parts)} results could not be checked in full"
    return "Both results pass" if len(parts) == 2 else f"All {len(parts)} results pass"
