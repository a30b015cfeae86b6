"""Which files and folders the first runs of a case open."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from bindprobe.model.case import Case, Instrument
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Outcome
from bindprobe.running import shield
from bindprobe.running.confinement import Step, add_step

_HOOK = Path(__file__).parent / "python/target/opening.py"
_LOG = "opened.jsonl"
_LIBRARY = re.compile(r"\.so(?:\.\d+)*$")
_RUNS = 8  # One under each check. Those that follow only repeat the first, and need not be slowed.


class OpenRecorder(Instrument):
    """Run `watched`, and then read the other attributes. Paths are absolute, and may lead nowhere."""

    def __init__(self, case: Case) -> None:
        self._case, self._runs = case, 0
        self.watched = case.with_instruments(self)
        self.read: set[Path] = set()
        """What was opened for what it held before the run."""
        self.written: set[Path] = set()
        self.relative: set[Path] = set()
        """Those of both that were named by a relative path."""

    def prepare(self, launch: Launch, scratch: Path) -> None:
        self._runs += 1
        if self._runs > _RUNS or launch.writable:  # The second is a run in other folders than the user's.
            return
        launch.add_hook(_HOOK)
        if launch.has_untraced_forks:
            return
        try:
            from bindprobe.running.linux.sandbox import openings
        except (RuntimeError, OSError):  # There is no libseccomp.
            return
        add_step(launch, Step.RECORD, openings.stop_at_each_opening)
        launch.referee = openings.Scribe(scratch / _LOG, launch.referee)

    def refine(self, outcome: Outcome, ending: Ending, scratch: Path) -> Outcome:
        log = scratch / _LOG
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        made = set()
        for folder, name, flags in [*map(json.loads, lines), *ending.recorded("opened")]:
            path = Path(shield.original_path(self._case, os.path.normpath(os.path.join(folder, name)), scratch))
            if not os.path.isabs(name):
                self.relative.add(path)
            if flags & (os.O_TRUNC | os.O_EXCL) or flags & os.O_ACCMODE == os.O_WRONLY:
                made.add(path)
            elif path not in made:
                self.read.add(path)
        self.written |= made
        return outcome


def source_file(path: Path) -> Path:
    """The module that a file of bytecode stands for, or else the file. Python opens only bytecode that is current."""
    if path.parent.name == "__pycache__":
        return path.parent.with_name(f"{path.name.partition('.')[0]}.py")
    return path


def is_library(name: str) -> bool:
    return bool(_LIBRARY.search(name))
