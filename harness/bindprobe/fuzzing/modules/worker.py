"""One job's runners: a plain one, and one for each way in which the guard allocator places a block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bindprobe.checks import Check, Plain
from bindprobe.checks.guard import Guard
from bindprobe.checks.guard_before import GuardBefore
from bindprobe.checks.leaks import Leaks
from bindprobe.fuzzing.coverage.interface import Coverage
from bindprobe.fuzzing.findings import PYTHON_SCRIPT
from bindprobe.fuzzing.loop import ONE_THREAD
from bindprobe.fuzzing.target.batch import BatchOrder
from bindprobe.model.case import DEFAULT_TIMEOUT, Case, Instrument
from bindprobe.model.errors import CannotCheck, UsageError
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.forkserver import SetupFailed
from bindprobe.running.python import gil
from bindprobe.running.runner import Runner

if TYPE_CHECKING:
    from bindprobe.fuzzing.coverage.link import CoverageLink, CoverageOrder, Hits

PLAIN, GUARD, GUARD_BEFORE, LEAKS = Plain(), Guard(), GuardBefore(), Leaks()
Records = list[tuple[str, Any]]

_HOOK = Path(__file__).parents[1] / "target/hook.py"
_GROWTH_HOOK = _HOOK.with_name("growth_hook.py")
_REACH_HOOK = _HOOK.with_name("reach_hook.py")
_QUICK_SECONDS, _FRESH_SECONDS, _GROWTH_SECONDS = 3.0, 20.0, 120.0
_MEMORY = 2 * 10**9
FORK_VARIABLES = ONE_THREAD | {"RUST_BACKTRACE": "0", "PYTHONHASHSEED": "0"}  # The order of a set must repeat.
_NOT_FAULTS = ("SIGALRM", "SIGPROF", "SIGKILL", "SIGXFSZ", "SIGTERM", "SIGINT")
_OUT_OF_MEMORY = ("std::length_error", "std::bad_alloc", "std::bad_array_new_length")


def is_real_crash(outcome: Outcome) -> bool:
    """Running out of time or memory is not, and nor is an abort that says no more than that."""
    is_limit = outcome.signal in _NOT_FAULTS or outcome.exception in _OUT_OF_MEMORY
    return outcome.verdict is Verdict.CRASH and not is_limit


class RecordingHook(Instrument):
    """Installs a hook in the target, and keeps what the last run recorded."""

    def __init__(self, path: Path, options: dict[str, Any]) -> None:
        self._path, self._options = path, options
        self.records: Records = []

    def prepare(self, launch: Launch, scratch: Path) -> None:
        launch.add_hook(self._path, **self._options)

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        self.records = ending.records
        return outcome


class ModuleWorker:
    def __init__(
        self, case: Case, scratch: Path, module: str, imports: Sequence[str], import_seconds: float, coverage: Coverage
    ) -> None:
        (script := scratch / PYTHON_SCRIPT).touch()
        case = replace(case, script=script, memory=case.memory or _MEMORY)
        self._module = module
        self._lacking: set[Check] = set()
        self._preloaded: Sequence[str] = ()
        self.timeout = case.timeout
        library = {"module": module, "import_seconds": import_seconds, "prelude": "\n".join(imports)}
        self._hook = RecordingHook(_HOOK, {"library": library})
        forked = replace(
            case, instruments=(*case.instruments, self._hook), variables=FORK_VARIABLES | dict(case.variables)
        )
        self._links: dict[Check, CoverageLink] = {}
        self._forks: dict[Check, Runner] = {}
        for check in (PLAIN, GUARD, GUARD_BEFORE):
            instruments = forked.instruments
            if link := coverage.link():
                self._links[check], instruments = link, (link, *instruments)
            self._forks[check] = Runner(replace(forked, instruments=instruments), check, f"import {module}")
        self._fresh: dict[Check, Runner] = {check: Runner(case, check) for check in self._forks}
        self._fresh[LEAKS] = Runner(replace(case, timeout=max(case.timeout, DEFAULT_TIMEOUT)), LEAKS)
        self.notes: list[str] = []
        try:
            self._forks[PLAIN].start()
        except SetupFailed as failure:
            outcome = failure.outcome
            if outcome.exception == "ModuleNotFoundError":
                advice = "Name its package with --with, or its folder with --env PYTHONPATH=DIR."
                raise UsageError(f"{outcome.message} in {case.environment.label}. {advice}") from failure
            library["import_seconds"] = 0  # A submodule may be what dies.
            ending = outcome.exception or outcome.signal or outcome.verdict
            self.notes.append(f"Importing all submodules gave {ending}. Fuzz them one at a time.")
            self._forks[PLAIN].start()
        for usable in self._usable_checks():  # Loading must not use up the search's time.
            if link := self._links.get(usable):
                link.survey(self._forks[usable])

    @property
    def runs(self) -> int:
        return sum(runner.runs for runner in (*self._forks.values(), *self._fresh.values()))

    def close(self) -> None:
        for runner in self._forks.values():
            runner.close()

    def preload(self, modules: Sequence[str]) -> None:
        """Have the fork servers import these, which each fork would otherwise import again."""
        if modules != self._preloaded:
            self._preloaded = modules
            ahead = f"for name in {modules!r}:\n    try: __import__(name)\n    except BaseException: pass\n"
            for runner in self._forks.values():
                runner.restart(f"import {self._module}\n{ahead}")
            for link in self._links.values():
                link.is_surveyed = False

    def has_guard(self, guard: Check = GUARD) -> bool:
        if self._lacking.isdisjoint([GUARD, guard]):
            try:
                self._forks[guard].start()
            except CannotCheck as error:
                self._lacking.add(guard)
                self.notes.append(f"Nothing was run {guard.how}. {error}")
        return self._lacking.isdisjoint([GUARD, guard])

    def _usable_checks(self) -> list[Check]:
        return [PLAIN, GUARD] if self.has_guard() else [PLAIN]

    def run_batch(
        self, order: BatchOrder, tables: bytes, check: Check, coverage: CoverageOrder | None
    ) -> tuple[Outcome, Records, Hits | None]:
        options: dict[str, object] = {"order": order._asdict(), "tables": tables}
        runner, link = self._forks[check], self._links.get(check)
        hooks = [(str(_HOOK), options), *(link.begin_batch(runner, coverage) if link else ())]
        outcome = runner.quick("", seconds=order.seconds + 30, hooks=hooks)
        self.notes += [note for note in filter(gil.is_note, outcome.notes) if note not in self.notes]
        return outcome, self._hook.records, link.end_batch() if link else None

    def quick(self, script: str, check: Check, seconds: float = _QUICK_SECONDS) -> Outcome:
        return self._forks[check].quick(script, seconds=seconds)

    def fresh(self, script: str, check: Check, seconds: float = _FRESH_SECONDS) -> Outcome:
        return self._fresh[check].fresh(script, seconds=seconds)

    def growth(self, scripts: Sequence[str], seconds: float = _GROWTH_SECONDS) -> list[float]:
        """The score of each that is begun in time, as target/growth_hook.py gives it.

        One that kills the fork or is too slow scores 0, and is the last.
        """
        options: dict[str, object] = {"scripts": list(scripts), "seconds": seconds}
        self._forks[PLAIN].quick("", seconds=_GROWTH_SECONDS, hooks=[(str(_GROWTH_HOOK), options)])
        scores = [value for kind, value in self._hook.records if kind == "growth"]
        return scores if "ended" in dict(self._hook.records) else [*scores, 0][: len(scripts)]

    def keeps_within_reach(self, script: str) -> bool:
        """Whether each call of its `step` adds to a container that a module can reach, as a registry's `add` does."""
        self._forks[PLAIN].quick("", seconds=_FRESH_SECONDS, hooks=[(str(_REACH_HOOK), {"script": script})])
        return bool(dict(self._hook.records).get("keeps"))

    def deaths(self, script: str) -> dict[Check, Outcome]:
        """How a script dies, if it does: plainly first, then on the guard, or else by a read before a block."""
        checks = self._usable_checks()
        deaths = {check: outcome for check in checks if is_real_crash(outcome := self.quick(script, check))}
        if deaths or not self.has_guard(GUARD_BEFORE):
            return deaths
        outcome = self.quick(script, GUARD_BEFORE)
        return {GUARD_BEFORE: outcome} if is_real_crash(outcome) else {}
