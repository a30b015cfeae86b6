"""Running a case in its own folders, through an overlay that takes whatever it writes there."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from bindprobe.files.temporary import remove
from bindprobe.model.case import Case, Instrument
from bindprobe.model.messages import Launch
from bindprobe.running.confinement import Step, add_step, confinement_of
from bindprobe.running.shield.copied import add_placing_hook, scratch_folders


@cache
def can_overlay(roots: tuple[Path, ...]) -> bool:
    from bindprobe.running.linux.sandbox import overlay  # which needs Linux

    return overlay.can_cover(list(map(os.fspath, roots)))


class Overlaid(Instrument):
    def __init__(self, case: Case, roots: Sequence[Path], files: Mapping[Path, bytes]) -> None:
        self._roots = roots
        self._script = Path(os.path.realpath(case.script)) if case.script else None
        # Only what an overlay covers may be written, or it would be the user's own file.
        self._files = {path: content for path, content in files.items() if self._covers(path)}

    def prepare(self, launch: Launch, scratch: Path) -> None:
        from bindprobe.running.linux.sandbox import overlay

        layers = scratch / "overlay"
        remove(layers)  # An earlier run of the same case may have left it.
        uncovered = [os.fspath(folder) for folder in scratch_folders() if self._covers(folder)]
        cover = partial(overlay.cover, list(map(os.fspath, self._roots)), os.fspath(layers), uncovered)
        add_step(launch, Step.MOUNT, partial(_enter, cover, self._files))
        confinement_of(launch).overlaid += self._roots
        if self._script and self._covers(self._script):
            add_placing_hook(launch, script=os.fspath(self._script))

    def _covers(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self._roots)


def _enter(cover: Callable[[], None], files: Mapping[Path, bytes]) -> None:
    from bindprobe.running.linux.sandbox import namespaces

    cwd = os.getcwd()
    if not (namespaces.leave() and namespaces.make_mounts_private()):
        raise OSError("no mount namespace can be made")
    cover()
    os.chdir(cwd)  # The process is still in the folder beneath.
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(content)
