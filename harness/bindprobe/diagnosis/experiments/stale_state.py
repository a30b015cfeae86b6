"""Run the script in a clean folder and home, and then again. If only the second run fails, the first left the cause."""

from __future__ import annotations

import os
import shutil
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from bindprobe.checks import Plain, python_text
from bindprobe.checks.twice import FIRST_RUN, FirstRun, Twice, as_second
from bindprobe.diagnosis.contrast import SIGNIFICANCE, chance
from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.files.usage import OpenWatch
from bindprobe.identity.fingerprint import Strictness, is_same_bug
from bindprobe.model.outcome import Explanation, Outcome, RunCount, Verdict
from bindprobe.reduction.controls import Control
from bindprobe.running.workplace.leftovers import WatchedWorkplace
from bindprobe.shortening import listed

_FIRST, _SECOND = "on a first run in a clean folder and home", "on the second run"
_NO_FILES = "a first run leaves no files behind"
_MAX_PAIRS, _PAIRS_WITHOUT_A_FAILURE = 20, 3
_MAX_SUSPECTS, _MAX_GROUPS = 3, 5
_SECONDS_FOR_A_HANG = 5.0
_SHARE_OF_THE_TIME = 0.5


class RunInCleanFolder(Experiment):
    name = "stale state"
    needs_python = True
    explains = "stale-state"

    def reason_to_skip(self, diagnosis: Diagnosis) -> str | None:
        if not isinstance(diagnosis.check, Plain | Twice):
            return f"The bug shows only when the script is run {diagnosis.check.how}."
        return None if python_text(diagnosis.case) else "It needs a Python script."

    def run(self, diagnosis: Diagnosis) -> str:
        pairs = _Pairs(diagnosis)
        if obstacle := pairs.run():
            first_fails = pairs.has_first_failed or any(FIRST_RUN in each.notes for each in diagnosis.failures)
            if isinstance(diagnosis.check, Twice) and not diagnosis.asked and (first_fails or obstacle == _NO_FILES):
                diagnosis.check = Plain()  # It was only by chance that this check met the bug.
            return obstacle
        runs, failures = pairs.count, len(pairs.failures)
        text = f"Stale state: fails {failures} of {runs} {_SECOND}, 0 of {runs} {_FIRST}."
        if pairs.needed and failures == runs:  # Otherwise one run that passes may be chance.
            needed = " and ".join(f"`{name}`" for name in pairs.needed)
            text += f" Of the {len(pairs.written)} files that the first run leaves, the failure needs {needed}."
        else:
            text += f" The first run leaves {listed((f'`{name}`' for name in pairs.written), 5)}."
        counts = [RunCount(_SECOND, runs, failures), RunCount(_FIRST, runs, 0), *pairs.without]

        diagnosis.check, diagnosis.failures = Twice(pairs.leave_out), pairs.failures
        diagnosis.outcome = replace(
            pairs.failures[0], runs=runs, failures=failures, known_bug=diagnosis.outcome.known_bug
        )
        control = Control(_FIRST, check=FirstRun(pairs.leave_out), can_fork=False)
        diagnosis.explain(Explanation("stale-state", text, tuple(counts)), control)
        return f"{failures} of {runs} second runs failed, and no first run"


@dataclass
class _Pairs:
    """Pairs of a first and a second run, each pair in a workplace of its own."""

    diagnosis: Diagnosis
    leave_out: tuple[str, ...] = ()
    """What an earlier run has left in the user's folder."""
    count: int = 0
    has_first_failed: bool = False
    failures: list[Outcome] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    without: list[RunCount] = field(default_factory=list)
    """Further runs, each without some of those files."""
    needed: list[str] = field(default_factory=list)

    def run(self) -> str | None:
        """Returns why nothing can be concluded, if that is so."""
        own = self.diagnosis.outcome
        self._deadline = time.monotonic() + self.diagnosis.seconds_left * _SHARE_OF_THE_TIME
        if isinstance(check := self.diagnosis.check, Twice):
            self.leave_out, failures = check.leave_out, self.diagnosis.failures
            if not any(FIRST_RUN in each.notes for each in failures):  # Its runs so far are pairs too.
                self.count, self.failures = own.runs or 0, list(failures)
        has_passed = (own.failures or 0) < (own.runs or 0) and FIRST_RUN not in own.notes
        self._has_passed = has_passed or isinstance(check, Twice)
        obstacle = self._first_pair()
        while not obstacle and (not self.written or chance(len(self.failures), self.count, self.count) > SIGNIFICANCE):
            if self.count >= (_MAX_PAIRS if self.failures else _PAIRS_WITHOUT_A_FAILURE) or not self._has_time():
                failed = f"{len(self.failures)} of {self.count} second runs failed, and no first run"
                return f"{failed}, which does not rule out chance"
            with WatchedWorkplace(self.leave_out) as place:
                obstacle = self._complete(place, self._run(place))
        return obstacle

    def _first_pair(self) -> str | None:
        """The user's folder may hold the state already. A file there is state if a run without it makes it again."""
        with WatchedWorkplace(self.leave_out) as place:
            place.furnish(self.diagnosis.case)
            inputs = place.inputs()
            with closing(OpenWatch(inputs.values())) as watch:
                first = self._run(place)
                opened = watch.opened()
            obstacle = self._complete(place, first)
        if not first.verdict.is_finding:
            return obstacle
        text, script = python_text(self.diagnosis.case), self.diagnosis.case.script
        folders = [Path(self.diagnosis.case.cwd or "."), *([script.parent] if script else [])]
        suspects = [name for name, path in inputs.items() if path in opened or _is_quoted(name, text)]
        suspects.sort(key=lambda name: -max(_changed_at(folder / name) for folder in folders))
        choices = [suspects, *([name] for name in suspects[:_MAX_SUSPECTS]), suspects[:-1]]
        for names in dict.fromkeys(map(tuple, filter(None, choices))):
            if not self._has_time():
                break
            with WatchedWorkplace((*self.leave_out, *names)) as place:
                first = self._run(place)
                made = {Path(name).parts[0] for name in place.leftovers()}
                if first.verdict is Verdict.OK and (remade := [name for name in names if name in made]):
                    self.leave_out += tuple(remade)
                    return self._complete(place, first)
        return obstacle

    def _complete(self, place: WatchedWorkplace, first: Outcome) -> str | None:
        if first.verdict is not Verdict.OK or "verdict" in first.unseen:
            if self._is_the_bug(first):
                self.has_first_failed = True
                return f"it fails {_FIRST} too"
            return f"no conclusion: {_FIRST} it ends otherwise ({first.exception or first.verdict})"
        written, left = place.written(), place.leftovers()
        if not left:
            return _NO_FILES
        with TemporaryFolder() as saved:
            for number, path in enumerate(() if self.written else written.values()):
                shutil.copy2(path, saved / str(number))
            second = self._run(place)
            self.count += 1
            if self._is_the_bug(second):
                self.failures.append(as_second(second, left))
                if not self.written:
                    self.written = left
                    self._try_without_some(place, written, saved)
                return None
        if second.verdict is not Verdict.OK:
            return f"no conclusion: a second run ends otherwise ({second.exception or second.verdict})"
        return None

    def _try_without_some(self, place: WatchedWorkplace, written: dict[str, Path], saved: Path) -> None:
        """Take away one group of the first run's files after another. A group goes back if the bug needs it."""
        groups, gone = _grouped(written), list[Path]()
        for name, group in groups.items() if len(groups) > 1 else ():
            if not self._has_time():
                return
            for path in place.written().values():
                path.unlink()
            for number, path in enumerate(written.values()):
                if path not in gone + group:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(saved / str(number), path)
            outcome = self._run(place)
            is_failure = self._is_the_bug(outcome)
            if is_failure or outcome.verdict is Verdict.OK:
                self.without.append(RunCount(f"without {name} too" if gone else f"without {name}", 1, int(is_failure)))
            if is_failure:
                gone += group
            elif outcome.verdict is Verdict.OK:
                self.needed.append(name)

    def _run(self, place: WatchedWorkplace) -> Outcome:
        case, seconds = self.diagnosis.case, max(self.diagnosis.seconds_left, 1.0)
        if self.diagnosis.outcome.verdict is Verdict.HANG and not self._has_passed:
            seconds = min(seconds, _SECONDS_FOR_A_HANG)
        return place.run(replace(case, timeout=min(case.timeout, seconds)))

    def _is_the_bug(self, outcome: Outcome) -> bool:
        known = [self.diagnosis.outcome, *self.diagnosis.failures]
        return any(is_same_bug(each, outcome, Strictness.ANY_BUILD) for each in known)

    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline


def _grouped(written: dict[str, Path]) -> dict[str, list[Path]]:
    """The finest grouping that has few groups: by file, by the start of its name, or by ever higher folders."""
    groups = {name: [path] for name, path in written.items()}
    while len(groups) > _MAX_GROUPS and list(groups) != ["*"]:
        wider: dict[str, list[Path]] = defaultdict(list)
        for name, paths in groups.items():
            start = name.removesuffix("*")[:-1]
            wider[start[: max(start.rfind("."), start.rfind("/")) + 1] + "*"] += paths
        groups = wider
    return groups


def _is_quoted(name: str, text: str) -> bool:
    return any(f"{quote}{name}" in text for quote in "'\"/")


def _changed_at(path: Path) -> float:
    return os.path.getmtime(path) if os.path.exists(path) else 0.0
