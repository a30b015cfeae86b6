"""Many cases after one import."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from bindprobe.files import space
from bindprobe.model.case import Case
from bindprobe.model.errors import CannotCheck
from bindprobe.model.messages import Ending, Fork, Launch, Limits
from bindprobe.model.outcome import Outcome, Script
from bindprobe.running import sanitizers
from bindprobe.running.languages import language_of
from bindprobe.running.session import MonitorSession
from bindprobe.running.verdicts import judge

_SETUP_SECONDS = 120.0
_TRIES = 3


class SetupFailed(CannotCheck):
    """The fork server's set-up did not finish. `outcome` says how it ended."""

    def __init__(self, outcome: Outcome) -> None:
        why = ": ".join(filter(None, [outcome.exception or outcome.signal, outcome.message]))
        super().__init__(f"The fork server's set-up ended with the verdict {outcome.verdict}. {why}".strip())
        self.outcome = outcome


class ForkServer:
    """Runs `setup`, typically imports, once; then each script in a fork of that process, with globals of its own.

    Threads do not survive a fork, and a script cannot set variables before imports that are already done, so confirm
    a finding with `run_case`. `case` gives the environment, limits and instruments, and its script only a name,
    whose suffix gives the language. One server runs one script at a time, and restarts itself if it dies.
    """

    def __init__(self, setup: str = "", case: Case | None = None) -> None:
        case = case or Case()
        self._setup = setup
        self._case = replace(case, script=case.script or Path("case.py"))
        self._path = os.path.abspath(self._case.script or "")
        self._language = language_of(self._path)
        self._session = MonitorSession()
        self._serving = False
        self._hooks: list[tuple[str, dict[str, object]]] = []
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    def run(
        self,
        source: str,
        *,
        timeout: float | None = None,
        cwd: Path | None = None,
        hooks: Sequence[tuple[str, dict[str, object]]] = (),
        finalize: bool = False,
        deadline: float = math.inf,
    ) -> Outcome:
        """Run a script's text. Its threads are joined, its exit functions called and its globals destroyed;
        with `finalize`, the whole interpreter is then shut down too, which is slower.
        """
        script = Script(self._path, source)
        limits = Limits(timeout or self._case.timeout, self._case.memory, deadline)
        for _ in range(_TRIES):
            if not self._serving:
                self._start()
            with space.writing_in(self._session.scratch.parent):
                for instrument in self._case.instruments:
                    instrument.renew(self._session.scratch)
                job = self._language.send_to_server(self._case, script, self._session.scratch)
            job |= {"cwd": cwd and os.path.abspath(cwd), "hooks": [*self._hooks, *hooks]}
            ending = self._ask(Fork(job, limits, finalize))
            if ending.how != "ready" and not self._adds_runtime(ending):  # `ready`: the server had died before
                return judge(ending, self._case, script, self._session.scratch)
        raise CannotCheck("The fork server dies by itself after its set-up, so this library needs fresh processes.")

    def _start(self) -> None:
        script = Script(os.path.join(os.path.dirname(self._path), self._language.setup_name), self._setup)
        with space.writing_in(self._session.scratch.parent):
            launch = self._language.launch_server(self._case, script, self._session.scratch)
        if launch.job:
            self._hooks = [hook for hook in launch.job["hooks"] if hook[0] in launch.hooks_for_each_case]
            launch.job["hooks"] = [hook for hook in launch.job["hooks"] if hook not in self._hooks]
        launch.serve, launch.limits = True, Limits(max(self._case.timeout, _SETUP_SECONDS), self._case.memory)
        self._launch = launch
        ending = self._ask(launch)
        if self._adds_runtime(ending):
            self._start()
        elif not ending.serving:
            raise SetupFailed(judge(ending, self._case, script, self._session.scratch))

    def _adds_runtime(self, ending: Ending) -> bool:
        """Whether it failed for want of a sanitizer's runtime. The next server will then have that."""
        if with_runtime := sanitizers.with_runtime(self._case, self._launch, ending):
            self._case, self._serving = with_runtime, False
        return bool(with_runtime)

    def _ask(self, request: Launch | Fork) -> Ending:
        self._serving = False
        ending = self._session.ask(request)
        self._serving = ending.serving
        return ending
