"""A workplace that can list all that runs have left in it, empty folders too."""

from __future__ import annotations

import os
from pathlib import Path

from bindprobe.model.case import Case
from bindprobe.model.messages import Launch
from bindprobe.running.workplace import Workplace


class WatchedWorkplace(Workplace):
    _given: frozenset[Path] | None = None
    """The folders that no run has made."""

    def furnish(self, case: Case) -> None:
        super().furnish(case)
        if self._given is None:
            self._given = frozenset(Path(folder) for folder, _, _ in os.walk(self.root))

    def enter(self, launch: Launch) -> None:
        super().enter(launch)
        self._given = (self._given or frozenset()) | set(map(Path, launch.variables.values()))  # its caches

    def leftovers(self) -> list[str]:
        """The names of the files that were written, and of new folders that are empty."""
        empty = {Path(folder) for folder, folders, files in os.walk(self.root) if not (folders or files)}
        return [*self.written(), *(f"{self.name_of(path)}/" for path in sorted(empty - (self._given or empty)))]
