"""Many Java cases in one JVM."""

from __future__ import annotations

from bindprobe.isolation import java
from bindprobe.isolation.forkserver import ForkServer
from bindprobe.isolation.launching import launch_for
from bindprobe.isolation.messages import Fork, Launch, Limits
from bindprobe.outcome import Script


class JavaServer(ForkServer):
    """As a fork server, but a JVM cannot fork: each case has a class loader and a thread, and shares all else.

    `setup` is a Java program, and every case must have the same main class. A crash or a hang costs a new JVM.
    """

    _SETUP_NAME = "<set-up>.java"

    def _launch(self, script: Script) -> Launch:
        scratch, case = self._session.scratch, self._case
        java.save(script, scratch)
        program, *options = java.through_runner(
            java.command_for(script, (), case.environment, scratch), script, scratch
        )
        # The runner takes over an inherited descriptor, which Java has no public way to do.
        opening = [
            "-XX:+IgnoreUnrecognizedVMOptions",
            "--add-opens=java.base/java.io=ALL-UNNAMED",
            "-Dbindprobe.serves=true",
        ]
        return launch_for(case, None, scratch, [program, *opening, *options], script)

    def _request(self, script: Script, job: dict[str, object], limits: Limits, finalize: bool) -> Fork:
        java.save(script, self._session.scratch)
        return Fork({}, limits)
