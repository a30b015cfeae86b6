"""A Java or Scala file as a case: compiling it, the command that runs it, and finding its lines in an outcome."""

from __future__ import annotations

import os
import re
import struct
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bindprobe.environments import jdk, maven
from bindprobe.model.environment import Environment
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Frame, Script
from bindprobe.running.jvm import javac
from bindprobe.running.jvm.scala import source as scala_source
from bindprobe.running.jvm.scala.compiler import compile_scala
from bindprobe.running.jvm.scala.neighbours import sources_used
from bindprobe.running.jvm.scala.toolchain import toolchain_for

CASE_MAIN = "bindprobe.CaseMain"
_STAND_IN = "BindprobeMain"
_NOT_CODE = re.compile(r'''//.*|/\*(?s:.*?)\*/|"""(?s:.*?)"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*\'''')
_DECLARATION = re.compile(
    r"(?P<public>\bpublic\s+(?:\w+\s+)*?)?\b(?:class|enum|interface|record)\s+(?P<name>[\w$]+)"
    r"|\bvoid\s+(?:(?P<main>main)|[\w$]+)\s*\(|[{}]"
)
_STATIC = r"\bstatic\s[^;=(){}]*\s"


@dataclass(frozen=True, slots=True)
class JavaProgram:
    file: str
    """The name that javac demands, whatever the script's own."""
    main: str
    addition: str = ""
    """For a file that has only methods for `leaks` to call: a main class that does nothing, to follow its text."""


def is_scala(script: Script) -> bool:
    return script.path.endswith(".scala")


def program_in(script: Script) -> JavaProgram:
    if is_scala(script):
        return _scala_program(script)
    code = _NOT_CODE.sub(" ", script.text)
    if _is_compact(code):
        name = re.sub(r"^(?=\d)|[^\w$]", "_", Path(script.path).stem)  # It becomes that of the class.
        has_main = any(match["main"] for match, depth in _declarations(code) if not depth)
        return JavaProgram(f"{name}.java", name, "" if has_main else "\nvoid main() {}\n")
    current, public, main = None, None, None
    for match, depth in _declarations(code):
        if match["name"] and not depth:
            current, public = match["name"], public or (match["public"] and match["name"])
        elif match["main"] and depth == 1:
            main = main or current
    addition = ""
    if not main and re.search(_STATIC + r"[\w$]+\s*\(\s*\)", code):
        main, addition = _STAND_IN, f"\nclass {_STAND_IN} {{ public static void main(String[] args) {{}} }}\n"
    if not main:
        raise UsageError(f"{script.path} has no class with a `main` method, nor a static method for `leaks` to call.")
    package = re.search(r"\bpackage\s+([\w.]+)\s*;", code)
    return JavaProgram(f"{public or main}.java", f"{package[1]}.{main}" if package else main, addition)


def _declarations(code: str) -> Iterator[tuple[re.Match[str], int]]:
    """The classes and the `void` methods, each with the number of braces around it."""
    depth = 0
    for match in _DECLARATION.finditer(code):
        if match[0] in "{}":
            depth += 1 if match[0] == "{" else -1
        else:
            yield match, depth


def _is_compact(code: str) -> bool:
    """Whether methods stand outside any class, as JDK 25 allows."""
    return any(not match["name"] and not depth for match, depth in _declarations(code))


def _scala_program(script: Script) -> JavaProgram:
    try:
        return JavaProgram(scala_source.file_name(script), scala_source.main_class(script))
    except UsageError:
        code = scala_source.code_of(script.text)
        if not re.search(r"\bobject\b(?s:.*)\bdef\s+[\w$]+\s*\(\s*\)", code):
            raise
    main = ".".join(filter(None, [scala_source.package_of(code), _STAND_IN]))
    addition = f"\nobject {_STAND_IN} {{ def main(args: Array[String]): Unit = () }}\n"
    return JavaProgram(scala_source.file_name(script), main, addition)


def defines(script: Script, method: str) -> bool:
    """Whether the script seems to have such a method without parameters: a static one, or any in Scala or beside a
    `main` that is not static.
    """
    name = re.escape(method)
    if is_scala(script):
        return bool(re.search(rf"\bdef\s+{name}\s*(?:\(\s*\)\s*)?[:={{]", scala_source.code_of(script.text)))
    code = _NOT_CODE.sub(" ", script.text)
    has_instance = _is_compact(code) or re.search(r"\bvoid\s+main\s*\(", code)
    if has_instance and not re.search(rf"{_STATIC}main\s*\(", code) and re.search(rf"\bvoid\s+{name}\s*\(\s*\)", code):
        return True
    return bool(re.search(rf"{_STATIC}{name}\s*\(\s*\)", code))


def save(script: Script, scratch: Path) -> Path:
    program = program_in(script)
    path = scratch / "source" / program.file
    path.parent.mkdir(exist_ok=True)
    path.write_text(script.text + program.addition, "utf-8")
    return path


def classpath(script: Script, environment: Environment) -> list[str]:
    """What the script is compiled against and runs with."""
    return list(toolchain_for(environment).classpath) if is_scala(script) else maven.classpath(environment)


def _compile(script: Script, environment: Environment, scratch: Path) -> None:
    home, source, classes = jdk.find(environment.jdk), save(script, scratch), scratch / "classes"
    classes.mkdir(exist_ok=True)
    if is_scala(script):
        compile_scala(home, toolchain_for(environment), source, script, classes)
        return
    try:
        javac.compile_java(home, [source, *_in_its_package(script)], script, maven.classpath(environment), classes)
    except subprocess.CalledProcessError as error:
        raise javac.refusal(error, source, script) from error


def _in_its_package(script: Script) -> list[Path]:
    """The sources that a script with a package uses beside it. javac would look for them in that package's folder."""
    if "." not in program_in(script).main:
        return []
    return [path for path in sources_used(script, [os.path.dirname(script.path)]) if path.suffix == ".java"]


def command_for(script: Script, args: Sequence[str], environment: Environment, scratch: Path) -> list[str]:
    """Compiles the script, once for each scratch folder, with the sources that it uses."""
    home, entries, classes = jdk.find(environment.jdk), classpath(script, environment), scratch / "classes"
    if not (classes / "bindprobe").exists():
        _compile(script, environment, scratch)
    # A JVM that dies leaves behind its file of statistics, and the libraries that it has unpacked.
    (temporary := scratch / "tmp").mkdir(exist_ok=True)  # where a contained run may write too
    options = ["-XX:-UsePerfData", f"-Djava.io.tmpdir={temporary}", "-cp", os.pathsep.join([str(classes), *entries])]
    return [str(home / "bin/java"), *options, program_in(script).main, *args]


def through_case_main(command: Sequence[str], script: Script, scratch: Path) -> list[str]:
    """The command, changed so that CaseMain calls the script's `main` and notes what the script prints."""
    program, main = program_in(script), command.index("-cp") + 2
    if command[main] == CASE_MAIN:
        return list(command)
    return [*command[:main], CASE_MAIN, str(scratch), program.file, *command[main:]]


def printed(scratch: Path) -> list[tuple[bytes, int | None]]:
    """What CaseMain noted of the last case: each piece that the script wrote, with its line."""
    pieces: list[tuple[bytes, int | None]] = []
    with suppress(FileNotFoundError), (scratch / "printed").open("rb") as notes:
        while len(header := notes.read(8)) == 8:
            line, length = struct.unpack(">ii", header)
            pieces.append((notes.read(length), line if line > 0 else None))
    return pieces


def located(frames: Sequence[Frame], script: Script) -> tuple[Frame, ...]:
    """Frames with the script's path, and without the classes of bindprobe's that called it."""
    own = "bindprobe."
    if start := next((index for index, frame in enumerate(frames) if (frame.function or "").startswith(own)), None):
        frames = frames[:start]
        while frames and re.search(r"\.reflect\.|^java\.lang\.invoke\.", frames[-1].function or ""):
            frames = frames[:-1]
    program = program_in(script)
    packages = {program.main.rpartition(".")[0]}
    if is_scala(script):
        packages.update(package for package, _ in scala_source.declarations(scala_source.code_of(script.text)))

    def place(frame: Frame) -> Frame:
        if frame.kind != "java":
            return frame
        owner = (frame.function or "").rpartition(".")[0]
        # A library may have a file of the same name, though not in the same package.
        is_own = frame.file == program.file and owner.rpartition(".")[0] in packages
        return replace(frame, file=script.path) if is_own else frame

    return tuple(map(place, frames))
