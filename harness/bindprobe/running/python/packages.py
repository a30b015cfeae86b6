"""Which installed distributions a script uses, and which of them a failure lies in."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from bindprobe.cases.started import started_files
from bindprobe.environments.builds import build_of
from bindprobe.environments.distributions import Distribution, InstalledPackages
from bindprobe.environments.python import interpreter, variables_for
from bindprobe.environments.requirements import is_path, name_of
from bindprobe.identity.blame import suspects
from bindprobe.identity.signature import failing_line
from bindprobe.model.case import Case
from bindprobe.model.outcome import Frame, Outcome
from bindprobe.running.languages import PackagesUsed
from bindprobe.running.python import own_code

_MAX_MODULES = 200
_TESTING = re.compile(r"/_?testing\b")
_TEST_RUNNER = re.compile(r"/(?:_pytest|pluggy)/")
_BARE = re.compile(r"\w[\w.-]*(?:\[[\w,.-]*\])?")
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import|import[ \t]+([\w., \t]+))", re.MULTILINE)
_IMPORT_BY_CALL = re.compile(r"""\b(?:run_module|import_module|importorskip|__import__)\(\s*["'](\w+)""")


def installed_for(case: Case) -> InstalledPackages:
    python = interpreter(case.environment)
    return InstalledPackages(python, variables_for(case.environment, python) | dict(case.variables))


def pinned(case: Case) -> Case:
    """With each bare name among its requirements fixed at the version that is installed."""
    named = case.environment.requirements
    bare = {each for each in named if _BARE.fullmatch(each) and not is_path(each)}
    if not bare:
        return case
    versions = {name_of(each.name): each.version for each in reversed(installed_for(case).distributions)}
    pins = tuple(
        f"{each}=={versions[name_of(each)]}" if each in bare and name_of(each) in versions else each for each in named
    )
    return replace(case, environment=replace(case.environment, requirements=pins))


def with_own_modules(case: Case, text: str, homes: Mapping[str, Path]) -> str:
    """A script's text, and that of the modules which it imports, directly or not, from beside it or from `homes`."""
    folder = Path(os.path.realpath(case.script)).parent if case.script else Path(os.path.realpath(case.cwd or "."))
    waiting = started_files(case)
    texts, seen = [text], set[Path]()
    while len(seen) < _MAX_MODULES:
        for name in sorted(names_imported(texts[-1])):
            for home in dict.fromkeys([folder, homes.get(name, folder)]):
                waiting.append(home / f"{name}.py")
                waiting += islice((home / name).rglob("*.py"), _MAX_MODULES) if (home / name).is_dir() else ()
        waiting = [path for path in dict.fromkeys(waiting) if path not in seen and path.is_file()]
        if not waiting:
            break
        seen.add(waiting[0])
        with suppress(OSError):
            texts.append(waiting[0].read_text("utf-8", "replace"))
    return "\n".join(texts)


def homes_used(case: Case, text: str, homes: Mapping[str, Path]) -> dict[str, Path]:
    """Those of the modules that `text` imports, or that the case starts."""
    names, started = names_imported(text), [path.resolve().with_suffix("") for path in started_files(case)]
    return {
        name: home
        for name, home in homes.items()
        if name in names or any(path.is_relative_to(home / name) for path in started)
    }


def names_imported(text: str) -> set[str]:
    found = _IMPORT.findall(text)
    modules = {module for module, _ in found if module} | set(_IMPORT_BY_CALL.findall(text))
    return modules | {name for _, names in found for name in re.findall(r"(?:^|,)\s*(\w+)", names)}


def imported(text: str, installed: InstalledPackages) -> list[Distribution]:
    modules = names_imported(text)
    return [each for each in installed.distributions if modules & _modules(each)]


def _modules(distribution: Distribution) -> set[str]:
    start = len(str(distribution.folder.parent)) + 1
    return {re.split(r"[/.]", file[start:])[0] for file in distribution.files} - {""}


def used_by(case: Case, outcome: Outcome) -> PackagesUsed:
    installed = installed_for(case)
    text = outcome.script.text if outcome.script else ""
    used = imported(with_own_modules(case, text, own_code.homes(installed)), installed)
    blamed = _to_blame(outcome, installed, used)
    is_free_threaded = build_of(Path(installed.executable)).is_free_threaded
    versions = {"Python": f"{installed.version} (free-threaded)" if is_free_threaded else installed.version}
    versions |= {each.name: each.version for each in (blamed, *used) if each}
    return PackagesUsed(versions, blamed.name if blamed else None, _by_likelihood(case, outcome, used))


def _by_likelihood(case: Case, outcome: Outcome, used: list[Distribution]) -> tuple[str, ...]:
    """First what the user pinned, then what builds on the others, then the failing line's."""
    pinned = {name_of(each) for each in case.environment.requirements if "==" in each}
    declared = "".join(each.text("METADATA") for each in used)
    needed = {name_of(each) for each in re.findall(r"(?m)^Requires-Dist: (.+)", declared) if "extra ==" not in each}
    text, words = outcome.script.text if outcome.script else "", set(re.findall(r"\w+", failing_line(outcome)))
    on_the_line = names_imported(
        "\n".join(line for line in text.split("\n") if words & set(re.findall(r"\w+", line)) - {"as", "import"})
    )

    def rank(each: Distribution) -> tuple[bool, ...]:
        name, is_native = name_of(each.name), any(".so" in file for file in each.files)
        return name not in pinned, name in needed, not is_native, not on_the_line & _modules(each)

    return tuple(name_of(each.name) for each in sorted(used, key=rank))


def likeliest_frames(outcome: Outcome) -> list[Frame]:
    """In the order of blame: the culprit, the native frames of each stack, and then all of the failing thread's."""
    frames = [outcome.culprit] if outcome.culprit else []
    for stack in (outcome.frames, *(event.frames for event in reversed(outcome.story))):
        frames += suspects(stack)
    return [*frames, *outcome.frames]


def _to_blame(outcome: Outcome, installed: InstalledPackages, used: list[Distribution]) -> Distribution | None:
    """The owner of the culprit's library; failing that, of the nearest frame; failing that, the only import."""
    by_library: dict[str, Distribution] = {}
    for distribution in (*installed.distributions, *used):  # Of two with one library, the one that is imported.
        by_library |= {os.path.basename(file): distribution for file in distribution.files if ".so" in file}
    if outcome.exception == "AssertionError" and any(_TESTING.search(each.file or "") for each in outcome.frames[:1]):
        return used[0] if len(used) == 1 else None  # That package only made the comparison.
    for frame in likeliest_frames(outcome):
        if _TEST_RUNNER.search(frame.file or ""):
            continue
        if owner := by_library.get(frame.library or "") or installed.owner(os.path.realpath(frame.file or os.devnull)):
            return owner
    return used[0] if len(used) == 1 else None
