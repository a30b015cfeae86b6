"""A fresh run: one case in a new process, judged to an Outcome."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck, DoesNotCompile, UsageError
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.session import MonitorSession, borrowed_session, import_while_waiting
from bindprobe.shortening import listed

MAX_REPEAT = 1_000_000


def run_case(case: Case, repeat: int = 1, prefer: Callable[[Outcome], bool] = lambda _: False) -> Outcome:
    """Run a case `repeat` times, and describe one failure: one that `prefer` accepts, else the commonest.

    What cannot be run is `unchecked`.
    """
    require_valid_repeat(repeat)
    if not (case.script or case.args):
        raise UsageError("Name a script, or give a command after `--`.")
    tally = Tally(prefer)
    try:
        with borrowed_session() as session:
            _run_into(tally, case, repeat, session)
    except CannotCheck as error:
        tally.add(unchecked(case, str(error)))
    return replace(tally.summary(), rerun=case.command_line(options=["--repeat", str(repeat)] if repeat > 1 else []))


def require_valid_repeat(repeat: int) -> None:
    if not 1 <= repeat <= MAX_REPEAT:
        raise UsageError(f"--repeat must be from 1 to {MAX_REPEAT}, not {repeat}.")


def _run_into(tally: Tally, case: Case, repeat: int, session: MonitorSession) -> None:
    # Imported here, while the monitor starts up beside us, and never where cases cannot run.
    from bindprobe.running import sanitizers
    from bindprobe.running.languages import language_of
    from bindprobe.running.launching import launch_command, script_of

    script, source = script_of(case) if case.script else (None, b"")
    while repeat:
        try:
            if script:
                launch = language_of(script.path).launch(case, script, source, session.scratch)
            else:
                launch = launch_command(case, session.scratch)
        except DoesNotCompile as error:
            from bindprobe.running.verdicts import refused_by_compiler

            tally.add(refused_by_compiler(error, case, script))
            return
        import_while_waiting("bindprobe.running.verdicts")
        ending = session.ask(launch)
        from bindprobe.running.verdicts import judge

        if with_runtime := sanitizers.with_runtime(case, launch, ending):
            case = with_runtime
            continue
        repeat -= 1
        for earlier in ending.earlier:
            crash = judge(earlier, case, script, session.scratch)
            for instrument in case.instruments:
                instrument.note_earlier_crash(crash)
        outcome = judge(ending, case, script, session.scratch)
        tally.add(outcome)
        if outcome.verdict is Verdict.UNCHECKED:
            return


def unchecked(case: Case, reason: str) -> Outcome:
    return Outcome(
        Verdict.UNCHECKED, case.source, message=reason, runs=0, failures=0, environment=case.environment.label
    )


class Tally:
    """Repeated runs of one case, keeping one outcome of each kind."""

    def __init__(self, prefer: Callable[[Outcome], bool]) -> None:
        self._prefer = prefer
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, Outcome] = {}

    def add(self, outcome: Outcome) -> None:
        key = outcome.signature or outcome.verdict
        self._counts[key] += 1
        self._examples[key] = min(self._examples.get(key, outcome), outcome, key=self._rank)

    def summary(self) -> Outcome:
        ranked = sorted(self._counts, key=lambda key: (self._rank(self._examples[key]), -self._counts[key]))
        failing = [key for key in ranked if self._examples[key].verdict.is_finding]
        chosen = self._examples[ranked[0]]
        return replace(
            chosen,
            runs=self._counts.total() - self._counts[Verdict.UNCHECKED],
            failures=sum(self._counts[key] for key in failing),
            notes=(*chosen.notes, *self._variety(failing)),
        )

    def _variety(self, failing: Sequence[str]) -> list[str]:
        if len(failing) < 2:
            return []
        kinds = listed((f"{self._counts[key]} as {key}" for key in failing), 10)
        return [f"The runs failed in {len(failing)} ways, of which the first is shown: {kinds}."]

    def _rank(self, outcome: Outcome) -> int:
        if outcome.verdict.is_finding and self._prefer(outcome):
            return -1
        return {Verdict.OK: 3, Verdict.UNCHECKED: 2, Verdict.ERROR: 1}.get(outcome.verdict, 0)
