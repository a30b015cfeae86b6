"""The commands as functions. A failing case is an Outcome; only a request that makes no sense raises.

Each function imports the code that does its work, so that a program pays only for those that it calls.
"""

from __future__ import annotations

import functools
import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ParamSpec, TypedDict, TypeVar, Unpack

from bindprobe import checks
from bindprobe.checks.diff import Diff
from bindprobe.checks.leaks import Leaks
from bindprobe.checks.oom import Oom
from bindprobe.diagnosis.hints import advise
from bindprobe.files.space import for_callers
from bindprobe.model.case import DEFAULT_TIMEOUT, Case
from bindprobe.model.outcome import Outcome
from bindprobe.model.results import FuzzResult, OomResult
from bindprobe.options import CaseOptions, StrPath, as_words, options_of
from bindprobe.running.early_end import EndAtDeadlock
from bindprobe.running.values.shown import run_shown, shown

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class CaseKeywords(TypedDict, total=False):
    """The fields of CaseOptions as callers may give them, for type checkers."""

    requirements: Iterable[StrPath]
    overrides: Iterable[StrPath]
    python: StrPath | None
    reference: bool
    maven: Iterable[str]
    classpath: str | None
    jdk: StrPath | None
    env: Mapping[str, str] | None
    cwd: StrPath | None
    timeout: float
    memory: int | str | None
    no_values: bool


class CheckKeywords(CaseKeywords, total=False):
    """Those and the checks' options, for type checkers. A check's keywords work before they are listed here."""

    twice: bool
    leave_out: Iterable[StrPath]
    guard: bool
    guard_all: bool
    guard_before: bool
    uninit: bool
    ignore_output: bool
    leaks: bool | str
    function: str | None
    oom: bool | str
    oom_at: str | None
    oom_imports: bool
    oom_visits: int | None
    oom_time: float | None
    diff: bool
    against: Iterable[StrPath]
    rtol: float | None
    atol: float | None


_REPLAY_DEFAULTS = {name: option.default for name, option in options_of(CaseOptions).items()}
_CASE_DEFAULTS = _REPLAY_DEFAULTS | {"timeout": DEFAULT_TIMEOUT}  # In a replay, each manifest has its own.
# To give a setting a value may ask for its check, so the default that is shown is one that says nothing.
_CHECK_DEFAULTS = {
    name: option.default if option.kind in (bool, tuple) else None for name, option in checks.all_options().items()
}


def _takes(defaults: Mapping[str, Any]) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """Make a function's `**options` act as these keywords written out: `help` lists them, and others are refused."""

    def decorate(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        written = inspect.signature(function)
        *own, _ = written.parameters.values()
        shared = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name]) for name in defaults]
        signature = written.replace(parameters=[*own, *shared])

        @functools.wraps(function)
        def call(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
            for name in keywords:
                if name not in signature.parameters:
                    raise TypeError(
                        f"{function.__name__}() got an unexpected keyword argument {name!r}. "
                        f"It takes: {', '.join(signature.parameters)}."
                    )
            with for_callers():
                return function(*args, **keywords)

        vars(call)["__signature__"] = signature
        return call

    return decorate


def _case(script: StrPath | None, args: Iterable[StrPath], options: CaseKeywords) -> Case:
    return CaseOptions.from_keywords(options).case(script, args)


@_takes(_CASE_DEFAULTS | _CHECK_DEFAULTS)
def run(
    script: StrPath | None = None,
    args: Iterable[StrPath] = (),
    *,
    repeat: int = 1,
    core: StrPath | None = None,
    **options: Unpack[CheckKeywords],
) -> Outcome:
    """Run a script, or with no script the command `args`, in a disposable process, as `bindprobe run` does.

    `requirements` and `overrides` are `--with` and `--override`. Raises UsageError for bad input. What cannot be
    run, such as a release that does not install, gives the verdict `unchecked`.
    """
    check = checks.choose(options) or checks.Plain()
    case = _case(script, args, options)
    if options.get("timeout") is None:
        case = case.with_instruments(EndAtDeadlock("standstill"))
    return advise(run_shown(check.run_in_full, case, repeat, Path(core) if core else None))


@_takes(_CASE_DEFAULTS)
def leaks(
    script: StrPath, function: str = Leaks.function, args: Iterable[StrPath] = (), **options: Unpack[CaseKeywords]
) -> Outcome:
    """Call one of a script's functions again and again, as `bindprobe leaks` does, and say what grows for good."""
    return advise(Leaks(function).run_as_given(shown(_case(script, args, options))))


@_takes(_CASE_DEFAULTS)
def oom(
    script: StrPath | None = None,
    args: Iterable[StrPath] = (),
    *,
    at: str | None = None,
    imports: bool = False,
    visits: int = Oom.oom_visits,
    seconds: float = Oom.oom_time,
    output: StrPath | None = None,
    **options: Unpack[CaseKeywords],
) -> OomResult:
    """Fail each of a library's allocations in turn, as `bindprobe oom` does. Findings are saved under `output`."""
    from bindprobe import workflows

    check = Oom(at or "", imports, visits, seconds)
    return workflows.oom(_case(script, args, options), check, None if output is None else Path(output))


@_takes(_CASE_DEFAULTS)
def diff(
    script: StrPath | None,
    args: Iterable[StrPath] = (),
    *,
    against: Iterable[StrPath] = (),
    rtol: float = Diff.rtol,
    atol: float = Diff.atol,
    twin: StrPath | None = None,
    **options: Unpack[CaseKeywords],
) -> Outcome:
    """Compare what a script prints on the target and on the reference engine, or `against` another release."""
    check = Diff(as_words(against), rtol, atol, None if twin is None else os.fspath(twin))
    return advise(check.run_as_given(shown(_case(script, args, options)), finds_tests=True))


@_takes(_CASE_DEFAULTS | _CHECK_DEFAULTS)
def reduce(
    script: StrPath | None,
    output: StrPath,
    args: Iterable[StrPath] = (),
    *,
    seconds: float = math.inf,
    jobs: int | None = None,
    uncontained: bool = False,
    **options: Unpack[CheckKeywords],
) -> Outcome:
    """Shrink a script into the file `output`, as `bindprobe reduce` does, and give the outcome of that."""
    from bindprobe import workflows

    case, check = _case(script, args, options), checks.choose(options)
    return workflows.reduce(case, check, Path(output), jobs, seconds, is_sandboxed=not uncontained).outcomes[0]


@_takes(_CASE_DEFAULTS | _CHECK_DEFAULTS)
def bisect(
    script: StrPath | None,
    package: str | None = None,
    args: Iterable[StrPath] = (),
    *,
    repo: StrPath | None = None,
    build: str | None = None,
    oldest: str | None = None,
    newest: str | None = None,
    repeat: int | None = None,
    sdists: bool = False,
    seconds: float = math.inf,
    **options: Unpack[CheckKeywords],
) -> Mapping[str, Any]:
    """The fields that `bindprobe bisect --json` adds, such as `first_bad` and `first_fixed`, and its `outcomes`."""
    from bindprobe import workflows
    from bindprobe.bisection.request import request_for

    case, check = _case(script, args, options), checks.choose(options) or checks.Plain()
    checkout = None if repo is None else Path(repo)
    request = request_for(
        package, checkout, oldest, newest, build=build, tries=repeat, builds_sources=sdists, seconds=seconds
    )
    result = workflows.bisect(case, check, request)
    return {**result.added_fields(), "outcomes": list(result.outcomes)}


@_takes(_CASE_DEFAULTS | _CHECK_DEFAULTS)
def diagnose(
    script: StrPath | None,
    output: StrPath,
    args: Iterable[StrPath] = (),
    *,
    package: str | None = None,
    seconds: float = 300,
    jobs: int | None = None,
    uncontained: bool = False,
    **options: Unpack[CheckKeywords],
) -> Outcome:
    """Write a bug report and a reproducer into the folder `output`, as `bindprobe diagnose` does."""
    from bindprobe import workflows

    case, check = _case(script, args, options), checks.choose(options)
    result = workflows.diagnose(case, check, Path(output), package, seconds, jobs, is_sandboxed=not uncontained)
    return result.outcomes[0]


@_takes(_REPLAY_DEFAULTS)
def replay(
    *paths: StrPath,
    examples: bool = False,
    select: str | None = None,
    current: bool = False,
    jobs: int = 1,
    **options: Unpack[CaseKeywords],
) -> list[Outcome]:
    """Replay reproducers as `bindprobe replay` does. Each outcome's `expectation.holds` says how it went."""
    from bindprobe.reproducers import gate, plan

    folders, where = [Path(path) for path in paths], CaseOptions.from_keywords(options)
    replays = plan.replays(folders, where, current=current, examples=examples, expression=select)
    return [advise(outcome) for outcome in gate.replay(replays, jobs)]


@_takes(_CASE_DEFAULTS)
def fuzz(
    module: str | None = None,
    *,
    suite: str | None = None,
    target: StrPath | None = None,
    skip: str | Iterable[str] = (),
    examples: Iterable[StrPath] = (),
    tests: StrPath | Iterable[StrPath] = (),
    samples: StrPath | Iterable[StrPath] = (),
    seconds: float | None = None,
    programs: int | None = None,
    seed: int | None = None,
    corpus: StrPath | None = None,
    jobs: int = 1,
    uncontained: bool = False,
    coverage: bool = True,
    **options: Unpack[CaseKeywords],
) -> FuzzResult:
    """Search for bugs in a module, or with a suite, as `bindprobe fuzz` does. Findings are saved in `corpus`."""
    from bindprobe.fuzzing import request

    result = request.fuzz(
        _case(None, (), options),
        module=module,
        suite=suite,
        target=None if target is None else str(target),
        skip=as_words(skip),
        seconds=seconds,
        programs=programs,
        jobs=jobs,
        seed=seed,
        corpus=None if corpus is None else Path(corpus),
        examples=[Path(example) for example in as_words(examples)],
        tests=[Path(path) for path in as_words(tests)],
        samples=[Path(path) for path in as_words(samples)],
        sandboxed=not uncontained,
        coverage=coverage,
    )
    return replace(result, outcomes=[advise(outcome) for outcome in result.outcomes])


@for_callers()
def attach(pid: int, *, seconds: float = 3.0) -> Outcome:
    """Watch a running process, as `bindprobe attach` does, and say whether it is stuck and where."""
    from bindprobe.attaching import request

    return request.attach(pid, seconds)


@for_callers()
def triage(*paths: StrPath, known: Iterable[StrPath] = ()) -> list[Outcome]:
    """One outcome for each crash in these logs, core files and folders. Those of one bug have one signature."""
    from bindprobe.logs import triage as logs

    return logs.triage([Path(path) for path in paths], [Path(folder) for folder in as_words(known)])


@_takes(_CASE_DEFAULTS)
def doctor(
    script: StrPath | None = None, args: Iterable[StrPath] = (), **options: Unpack[CaseKeywords]
) -> list[Outcome]:
    """One outcome for each conflict between native libraries, as `bindprobe doctor` finds them."""
    from bindprobe.conflicts.examination import examine

    return examine(_case(script, args, options)).outcomes
