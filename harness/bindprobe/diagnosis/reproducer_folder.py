"""The reproducer folder of a diagnosis. Each expectation in it has been seen to hold."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bindprobe.diagnosis.experiment import Experiment
from bindprobe.diagnosis.pins import pins_for
from bindprobe.diagnosis.state import Diagnosis
from bindprobe.environments.builds import build_of
from bindprobe.environments.python import interpreter
from bindprobe.identity.fingerprint import Strictness, is_same_bug
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import CannotCheck
from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.reduction.project.bundle import Bundle, Included
from bindprobe.reduction.project.gathering import bundles
from bindprobe.reproducers import gate, manifest, packing, plan, workspace, writing
from bindprobe.reproducers.plan import Replay
from bindprobe.running.containment import contained
from bindprobe.running.languages import language_of
from bindprobe.running.runner import Runner, runs_to_see_again
from bindprobe.running.shield import added_files, shielded
from bindprobe.shortening import listed

FOLDER = "reproducer"
DEFAULT_SCRIPT = "repro.py"
_SHORT_STEM = "short"
_LEAST_LIMIT, _TIMES_A_DEADLOCK = 5.0, 4
_MATTERS_OF_TIMING, _REPEATS_FOR_TIMING = ("race", "fork", "shutdown"), 4


class _Verified(NamedTuple):
    """A script, and what it did on the bad release and then on the fixed one, if there is one."""

    text: str
    outcomes: list[tuple[Environment, Outcome]]


class WriteReproducer(Experiment):
    """Uses the short script if that tells the bad release from the fixed one, and otherwise the whole."""

    name = "reproducer"
    needs_time = False

    def __init__(self, folder: Path, title: str) -> None:
        self._folder, self._title = folder, title

    def run(self, diagnosis: Diagnosis) -> str:
        assert diagnosis.outcome.script
        short = diagnosis.short_case()
        length, verified = "short", _verify(short, diagnosis) if short else None
        if short and not verified and diagnosis.is_short_of_time:
            verified = _from_earlier_run(short.text, diagnosis.guarded or diagnosis.reduced, diagnosis)
        if not verified:
            whole = replace(diagnosis.case, text=diagnosis.outcome.script.text)
            length, verified = "whole", _verify(whole, diagnosis)
        if not verified:
            first = diagnosis.misuse_in_original or diagnosis.outcome
            verified = _from_earlier_run(diagnosis.outcome.script.text, first, diagnosis)
        is_short = length == "short"
        short_text = short.text if short else None
        fault, left_out, bundle = None, [], None
        for bundle in _bundles(verified, is_short, diagnosis):
            left_out = self._write(verified, short_text, bundle, diagnosis)
            if not (fault := _fault_in_replay(self._folder, is_short, bundle, diagnosis)):
                break
        pins = "" if fault else self._pin(verified, short_text, bundle, diagnosis, is_short=is_short)

        releases = "the bad and the fixed release" if len(verified.outcomes) > 1 else "the bad release"
        lack = f". It names {listed(left_out, 10)}, which could not be copied there" if left_out else ""
        if classpath := diagnosis.case.environment.classpath:
            lack += f". It needs your class path, which is not in the folder: {listed(classpath.split(os.pathsep), 10)}"
        if fault:
            raise CannotCheck(f"The folder was written, but does not hold when replayed: {fault.rstrip('.')}{lack}.")
        return f"the {length} script, on {releases}{lack}" + (f". {pins}" if pins else "")

    def _pin(
        self,
        verified: _Verified,
        short_text: str | None,
        bundle: Bundle | None,
        diagnosis: Diagnosis,
        *,
        is_short: bool,
    ) -> str:
        """Name the packages, where no bisection has. Returns what there is to say of that."""
        (environment, outcome), *fixed = verified.outcomes
        if fixed or environment.requirements:
            return ""
        return pins_for(verified.text, bundle.files if bundle else None, diagnosis).put_in(
            lambda where: self._write(verified._replace(outcomes=[(where, outcome)]), short_text, bundle, diagnosis),
            lambda: _fault_in_replay(self._folder, is_short, bundle, diagnosis),
            diagnosis,
        )

    def _write(
        self, verified: _Verified, short_text: str | None, bundle: Bundle | None, diagnosis: Diagnosis
    ) -> list[str]:
        """Returns the names of the files that the script needs, and that could not be copied."""
        case = bundle.original if bundle else diagnosis.case
        assert case.script
        name = case.script.name if language_of(case.script).depends_on_file_name else DEFAULT_SCRIPT
        heading = {"title": self._title}
        if name != DEFAULT_SCRIPT:
            heading["script"] = name
        heading |= diagnosis.check_for_releases.manifest_keys()
        text = bundle.text if bundle else verified.text
        added = text.count("\n") - verified.text.count("\n")  # The lines that lead it to its files.
        heading |= writing.gate_keys(verified.outcomes[0][1], added)
        expectations = [
            _expectation(replace(outcome, line=outcome.line and outcome.line + added), where, case, diagnosis)
            for where, outcome in verified.outcomes
        ]

        scripts = {name: text}
        short_name = name if short_text == text else _SHORT_STEM + Path(name).suffix
        if short_text is not None:  # The report's line numbers need a file to belong to.
            scripts[short_name] = short_text
        files, left_out = scripts | {manifest.NAME: writing.manifest_text(heading, expectations)}, []
        if bundle:
            packing.pack_files(self._folder, files, bundle.files, bundle.base, diagnosis.opened)
            diagnosis.included = _included(bundle, diagnosis)
        else:
            left_out = packing.pack(self._folder, files, case, "\n".join(scripts.values()), diagnosis.opened)
        diagnosis.has_written_reproducer = True
        if short_text is not None:
            diagnosis.reduced_file = self._folder / short_name
        return left_out


def _bundles(verified: _Verified, is_short: bool, diagnosis: Diagnosis) -> Iterable[Bundle | None]:
    """The script with its files, in each way that is worth a try. None stands for the files that it names."""
    if is_short and diagnosis.reduction and diagnosis.reduction.bundle:
        return [replace(diagnosis.reduction.bundle, text=verified.text)]
    if not diagnosis.own:
        return [None]
    files = {**added_files(diagnosis.case), **((is_short and diagnosis.reduction and diagnosis.reduction.files) or {})}
    return bundles(shielded(replace(diagnosis.case, text=verified.text), files), diagnosis.own)


def _included(bundle: Bundle, diagnosis: Diagnosis) -> tuple[Included, ...]:
    known = diagnosis.reduction.data if diagnosis.reduction else ()
    sizes = {name: len(bundle.files[name]) for name in bundle.data if bundle.files[name]}
    listed_already = [each for each in known if each.is_in_script or sizes.get(each.name) == each.size]
    names = {each.name for each in listed_already if not each.is_in_script}
    return (*listed_already, *(Included(name, size, size) for name, size in sizes.items() if name not in names))


def _fault_in_replay(folder: Path, is_short: bool, bundle: Bundle | None, diagnosis: Diagnosis) -> str | None:
    """Replay the finished folder as its reader will: elsewhere, and unable to read the original."""
    for replay in plan.replays([folder]):
        assert replay.case.script
        with workspace.copy_of(folder) as copy:
            case = replace(replay.case, script=copy / replay.case.script.name, cwd=copy)
            case = shielded(case, also=diagnosis.own.roots if diagnosis.own else ())
            if is_short:
                case = contained(shielded(case), is_sandboxed=diagnosis.is_sandboxed, mentions="")
            case = case.with_instruments(*([bundle.hidden] if bundle else []))
            outcome = _replayed(replace(replay, case=case), diagnosis)
        assert outcome.expectation
        if not outcome.expectation.holds:
            raised = f" ({outcome.exception}: {outcome.message})" if outcome.verdict is Verdict.ERROR else ""
            return "; ".join(outcome.expectation.differences) + (raised if outcome.exception else "")
    return None


def _replayed(replay: Replay, diagnosis: Diagnosis) -> Outcome:
    """One run at a time, until the expected failure shows, or a pass has been repeated, or the time ends."""
    expect = replay.expect
    once = replace(replay, expect=replace(expect, recipe=msgspec.structs.replace(expect.recipe, repeat=1)))
    is_pass_expected = expect.fields["verdict"] == Verdict.OK
    for _ in range(expect.recipe.repeat):
        outcome = gate.judged(once)
        assert outcome.expectation
        if outcome.expectation.holds != is_pass_expected or diagnosis.is_overdue:
            break
    return outcome


def _from_earlier_run(text: str | None, seen: Outcome | None, diagnosis: Diagnosis) -> _Verified:
    """A script with what it was seen to do before. The replay will say whether it still does."""
    assert text is not None and seen
    return _Verified(text, [(diagnosis.case.environment, seen)])


def _verify(case: Case, diagnosis: Diagnosis, *, must_pass: bool = False) -> _Verified | None:
    """None unless the case's text shows the bug on the bad release, and passes or raises on the fixed one."""
    assert case.text is not None
    if diagnosis.is_short_of_time:
        return None
    timeline, check = diagnosis.timeline, diagnosis.check_for_releases
    on_fixed = []
    if timeline and timeline.first_fixed:
        fixed = timeline.trials[timeline.first_fixed].environment
        outcome = Runner(replace(case, environment=fixed), check).fresh()
        if outcome.verdict is Verdict.ERROR and not must_pass:
            # The fix is to raise an exception. A script that catches it makes the better gate.
            catching = language_of(case.script).catching(case.text, outcome)
            if catching and (verified := _verify(replace(case, text=catching), diagnosis, must_pass=True)):
                return verified
        elif outcome.verdict is not Verdict.OK:
            return None
        on_fixed.append((fixed, outcome))

    bad = timeline.trials[timeline.anchor].environment if timeline else case.environment
    known = [diagnosis.guarded] if diagnosis.guarded else [diagnosis.best, *_like_the_first(diagnosis)]
    for outcome in Runner(replace(case, environment=bad), check).repeat(_tries(diagnosis) + 1):
        if any(is_same_bug(replace(each, line=outcome.line), outcome, Strictness.ANY_BUILD) for each in known):
            return _Verified(case.text, [(bad, outcome), *on_fixed])
        if diagnosis.is_overdue:
            break
    return None


def _like_the_first(diagnosis: Diagnosis) -> list[Outcome]:
    """One bug, such as a race, may die at a different place each time."""
    return [each for each in diagnosis.failures if each.verdict is diagnosis.outcome.verdict]


def _tries(diagnosis: Diagnosis) -> int:
    """Enough for the rarer of the two scripts."""
    seen = filter(None, [diagnosis.outcome, diagnosis.reduced])
    return 2 * max(runs_to_see_again(each) for each in seen)


def _expectation(outcome: Outcome, environment: Environment, case: Case, diagnosis: Diagnosis) -> dict[str, Any]:
    if outcome.verdict is Verdict.HANG:  # A deadlock shows long before the limit, which a replay would wait out.
        limit = max(_LEAST_LIMIT, math.ceil(_TIMES_A_DEADLOCK * (outcome.seconds or 0)))
        case = replace(case, timeout=min(case.timeout, limit))
    if environment.requirements and os.sep in (environment.python or ""):  # The path may go with the project.
        environment = replace(environment, python=build_of(interpreter(environment)).series)
    expectation = writing.expectation(outcome, replace(case, environment=environment), diagnosis.failures)
    if outcome.verdict.is_finding and diagnosis.explanation and diagnosis.explanation.kind in _MATTERS_OF_TIMING:
        expectation["repeat"] = _REPEATS_FOR_TIMING
    if outcome.verdict.is_finding and _tries(diagnosis) > 2:  # The bug comes and goes.
        expectation["repeat"] = max(_tries(diagnosis), _REPEATS_FOR_TIMING)
    elif _tries(diagnosis) > 2:  # So one pass would say little.
        expectation["repeat"] = _tries(diagnosis) // 2
    return expectation
