"""One script on two sides: the target, and the reference engine or another release."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from bindprobe.checks import Check, python_text
from bindprobe.checks.printed import DEFAULT, Tolerance
from bindprobe.checks.printed_runs import RERUNS, ComparedSide, Comparison, Printing, printed_run
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome
from bindprobe.options import option
from bindprobe.running.languages import language_of

if TYPE_CHECKING:
    from bindprobe.running.runner import Side


@dataclass(frozen=True)
class Diff(Check):
    name = "diff"
    help = "Compare what the script prints with what it prints on the reference engine."
    how = "beside a reference"
    order = 30
    tuning_settings = ("rtol", "atol")

    against: tuple[str, ...] = option((), "REQ", "Compare with this release, not the reference engine.")
    rtol: float = option(
        DEFAULT.rtol, "X", f"How far compared numbers may differ, as a share of their size. Default: {DEFAULT.rtol:g}."
    )
    atol: float = option(DEFAULT.atol, "X", f"How far they may differ on top of that. Default: {DEFAULT.atol:g}.")
    reference_script: str | None = None
    """A script to run on the other side in place of the case's own. It has no flag, since it cannot be reduced."""

    def __post_init__(self) -> None:
        Tolerance(self.rtol, self.atol)  # Raises UsageError.

    def suits(self, case: Case) -> bool:
        from bindprobe.reference import MODELLED

        imports_library = re.search(rf"^\s*(?:import|from) {MODELLED}\b", python_text(case), re.MULTILINE)
        return bool(imports_library) and not case.environment.reference

    def sides(self, case: Case) -> Sequence[Case]:
        if case.script is None:
            raise UsageError("Name the script to compare.")
        script = Path(self.reference_script or case.script)
        other = replace(case, script=script, environment=other_side(case.environment, self.against))
        if other.environment.reference and not language_of(script).has_worker:
            raise UsageError(
                "The reference engine runs Python. Name a Python --twin of this case, or a release --against."
            )
        masks_errors = case.environment.reference != other.environment.reference
        return [side.with_instruments(Printing(masks_errors=masks_errors)) for side in (case, other)]

    def judge(self, sides: Sequence[Side]) -> Outcome:
        target, other = (ComparedSide(side.case, partial(printed_run, side)) for side in sides)
        reruns = RERUNS if sides[0].is_fresh else 1  # What a fork shows is confirmed in a fresh process later.
        return Comparison(target, other, Tolerance(self.rtol, self.atol), reruns).outcome()

    def command_line(self, case: Case) -> str:
        twin = ["--twin", self.reference_script] if self.reference_script else []
        return case.command_line("diff", [*self.setting_flags(), *twin])

    def in_folder(self, folder: Path) -> Self:
        from bindprobe.environments.requirements import locate

        twin = self.reference_script and os.path.join(folder, self.reference_script)
        if twin and not os.path.isfile(twin):
            raise UsageError(f"there is no script {twin}. Add it, or name the right file with `reference_script`.")
        return replace(self, against=tuple(locate(folder, each) for each in self.against), reference_script=twin)


def other_side(target: Environment, against: Sequence[str]) -> Environment:
    """The engine or, with `against`, the target's environment with these requirements in place of their namesakes."""
    if not against:
        return Environment(reference=True)
    from bindprobe.environments import maven  # These are slow to import.
    from bindprobe.environments.builds import OWN, build_of
    from bindprobe.environments.python import interpreter, is_built
    from bindprobe.environments.requirements import name_of

    if artifacts := [each for each in against if maven.is_coordinates(each)]:
        target = replace(target, maven=maven.replacing(target.maven, artifacts))
        against = [each for each in against if each not in artifacts]
    if against and not (target.python or is_built(target)) and build_of(active := interpreter(target)) != OWN:
        target = replace(target, python=os.fspath(active))
    replaced = set(map(name_of, against))
    requirements, overrides = (
        tuple(each for each in group if name_of(each) not in replaced)
        for group in (target.requirements, target.overrides)
    )
    return replace(target, requirements=(*against, *requirements), overrides=overrides, reference=False)
