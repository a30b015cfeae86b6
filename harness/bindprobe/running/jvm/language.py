"""Java source files, which are compiled and then run in a JVM."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bindprobe.cases.scripts import script_of
from bindprobe.environments import jdk
from bindprobe.environments.python import interpreter
from bindprobe.files import decoded
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import UsageError
from bindprobe.model.messages import Ending, Launch
from bindprobe.model.outcome import Frame, Outcome, Script
from bindprobe.running.jvm import java_case
from bindprobe.running.jvm.home import give_scratch_home
from bindprobe.running.languages import Language, PackageReleases, PackagesUsed
from bindprobe.running.launching import instrumented, launch_of

if TYPE_CHECKING:
    from bindprobe.running.edits.tree import SyntaxTree
    from bindprobe.running.jvm.edits.reader import JvmReader

# The server takes over an inherited descriptor, which Java has no public way to do.
_SERVER_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "--add-opens=java.base/java.io=ALL-UNNAMED",
    "-Dbindprobe.serves=true",
)


class Java(Language):
    name = "java"
    setup_name = "<set-up>.java"
    handles_faults = True
    entry_point = "main"

    def launch(self, case: Case, script: Script, source: bytes | str, scratch: Path) -> Launch:
        if case.environment.reference:
            raise UsageError("The reference engine runs Python. To compare a Java case with it, give `diff` a --twin.")
        return _launch(java_case.command_for(script, case.args, case.environment, scratch), case, script, scratch)

    def launch_server(self, case: Case, setup: Script, scratch: Path) -> Launch:
        """A JVM cannot fork: each script gets a class loader and a thread, and shares all else with the others.

        Every script must have the main class that `setup` has. A crash or a hang costs a new JVM.
        """
        java_case.save(setup, scratch)
        command = java_case.command_for(setup, (), case.environment, scratch)
        java, *options = java_case.through_case_main(command, setup, scratch)
        return _launch([java, *_SERVER_OPTIONS, *options], case, setup, scratch)

    def send_to_server(self, case: Case, script: Script, scratch: Path) -> dict[str, Any]:
        java_case.save(script, scratch)
        return {}

    def record_printing(self, launch: Launch, scratch: Path, *, masks_errors: bool) -> None:
        assert launch.script
        launch.command = java_case.through_case_main(launch.command, launch.script, scratch)

    def printed(self, ending: Ending, scratch: Path) -> list[tuple[bytes, int | None]]:
        return java_case.printed(scratch)

    def defines(self, script: Script, function: str) -> bool:
        return java_case.defines(script, function)

    def require_main(self, case: Case) -> None:
        if java_case.program_in(script_of(case)[0]).addition:
            raise UsageError(
                f"{case.script} has no class with a `main` method. To repeat another one, use `leaks FILE:METHOD`."
            )

    def declaration(self, function: str) -> str:
        return f"public static void {function}()"

    def start_through(self, launch: Launch, scratch: Path, driver: Path, arguments: Sequence[str]) -> None:
        from bindprobe.running.jvm import drivers

        assert launch.script
        launch.command = drivers.through(driver, arguments, launch.command, launch.script, scratch)

    def for_building(self, environment: Environment) -> Environment:
        """With a JDK named, JAVA_HOME is set, and leads a compiler to jni.h."""
        return environment if environment.jdk else replace(environment, jdk=str(jdk.find(None)))

    def locate(self, frames: Sequence[Frame], case: Case, script: Script, scratch: Path) -> tuple[Frame, ...]:
        return java_case.located(frames, script)

    def packages_used(self, case: Case, outcome: Outcome) -> PackagesUsed:
        from bindprobe.running.jvm import artifacts

        return artifacts.used_by(case, outcome)

    def releases(self, case: Case, package: str, oldest: str | None, newest: str | None) -> PackageReleases:
        from bindprobe.running.jvm.releases import MavenReleases

        return MavenReleases(case, package, oldest, newest)

    def parse(self, source: bytes | str, name: str) -> SyntaxTree:
        from bindprobe.running.jvm.edits.tree import JvmTree

        return JvmTree(source if isinstance(source, str) else decoded(source)[0], name, self.reader().grammar)

    def reader(self) -> JvmReader:
        from bindprobe.running.jvm.edits.reader import JvmReader

        return JvmReader(self.name)

    def sources_beside(self, script: Script) -> list[Path]:
        from bindprobe.running.jvm.scala.neighbours import sources_used

        used = sources_used(script, [str(Path(script.path).parent)])
        return [path for path in used if path.suffix in (".java", f".{self.name}")]

    def catching(self, text: str, error: Outcome) -> str | None:
        return self.reader().catching(text, error)

    def without_statement(self, text: str, line: int) -> str | None:
        return self.reader().without_statement(text, line)


def _launch(command: list[str], case: Case, script: Script, scratch: Path) -> Launch:
    launch = launch_of(command, case, interpreter(case.environment))
    launch.script = script
    (scratch / "printed").touch()  # A contained run may write only to the files that are there before its instruments.
    launch = instrumented(launch, case, scratch)
    if launch.referee:
        give_scratch_home(launch, scratch / "tmp" / "home")
    return launch


LANGUAGE = Java()
