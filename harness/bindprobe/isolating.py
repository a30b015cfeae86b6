"""Calling a function in a fork, so that its death becomes an exception. Hypothesis can then shrink across it."""

from __future__ import annotations

import functools
import gc
import inspect
import mmap
import os
import pickle
import sys
import tempfile
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from bindprobe.model.case import DEFAULT_TIMEOUT, Case
from bindprobe.model.errors import Died, UsageError
from bindprobe.model.messages import Examiner
from bindprobe.model.outcome import Outcome
from bindprobe.report import plain
from bindprobe.running.python.fork_outcome import outcome_of
from bindprobe.running.session import require_linux
from bindprobe.sizes import memory_limit

if TYPE_CHECKING:
    from bindprobe.running.python.fork_watcher import ForkWatcher

P = ParamSpec("P")
R = TypeVar("R")
_KEPT_BYTES = 65_536
_threads = threading.local()
_undisturbed: list[object] = []


@overload
def isolated(function: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def isolated(*, timeout: float = ..., memory: int | str | None = ...) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def isolated(function: Any = None, /, *, timeout: float = DEFAULT_TIMEOUT, memory: int | str | None = None) -> Any:
    """Run each call in a fork. If that crashes, hangs, outgrows `memory` or exits, raise `Died`.

    The result or the exception comes back pickled, and whatever else the call changes in memory is lost.
    """
    if function is None:
        return functools.partial(isolated, timeout=timeout, memory=memory)
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise UsageError(f"{function.__qualname__} runs nothing when it is called, so it cannot be isolated.")
    code = getattr(inspect.unwrap(function), "__code__", None)
    forks = Forks(Case(code and Path(code.co_filename), timeout=timeout, memory=memory_limit(memory)))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_drawing = any(type(value).__module__.startswith("hypothesis.") for value in (*args, *kwargs.values()))
        return (forks.rehearse if is_drawing else forks.call)(functools.partial(function, *args, **kwargs))

    return call


class Forks:
    """Calls under the limits of `case`, whose script is the file to give lines of."""

    def __init__(self, case: Case, examiners: tuple[Examiner, ...] = (), scratch: Path = Path()) -> None:
        self._case, self._examiners, self._scratch = case, examiners, scratch

    def call(self, task: Callable[[], R], *, is_quiet: bool = False) -> R:
        require_linux()
        from bindprobe.running.linux.time_limit import TimeLimit
        from bindprobe.running.python.fork_watcher import Death, leave

        watcher = _watcher_of_thread()
        with tempfile.TemporaryFile(buffering=0) as errors:
            child = watcher.fork()
            if not child.pid:
                try:
                    child.connection.recv()
                    os.dup2(errors.fileno(), 2)
                    if is_quiet:
                        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
                        os.dup2(sys.stdout.fileno(), 1)
                    _answer(task, child.connection.send)
                finally:
                    leave()
            try:
                watcher.watch(child, self._case.memory, self._examiners)
                child.connection.send(None)
                is_value, result = pickle.loads(watcher.receive(child, TimeLimit(self._case.timeout)))
            except Death as death:
                errors.seek(max(0, errors.tell() - _KEPT_BYTES))
                ending = replace(death.ending, stderr=errors.read().decode(errors="replace"))
                is_value, result, is_quiet = False, _exception_for(outcome_of(ending, self._case, self._scratch)), True
            except BaseException:
                del _threads.owner
                raise
            watcher.release(child)
            errors.seek(0)
            sys.stderr.write("" if is_quiet else errors.read().decode(errors="replace"))
        if not is_value:
            raise result
        return result  # type: ignore[no-any-return]

    def rehearse(self, example: Callable[[], object]) -> None:
        """Run one example of a Hypothesis test, which may draw as it goes.

        What a fork draws is lost with it. So after the fork, the example runs here too, as far as the last exchange
        with Hypothesis that the fork lived to see.
        """
        with mmap.mmap(-1, 8) as shared, memoryview(shared) as view, view.cast("Q") as reached:

            def count(_: FrameType) -> None:
                reached[0] += 1

            def trial() -> bool:
                with _at_each_exchange(count):
                    try:
                        example()
                    except BaseException:
                        return False
                return True

            try:
                has_passed, death = self.call(trial, is_quiet=True), None
            except Died as died:
                has_passed, death = False, died
            exchanges = reached[0]
        if death is None:
            if exchanges or not has_passed:
                example()
            return

        def stop(frame: FrameType) -> None:
            nonlocal exchanges
            exchanges -= 1
            if not exchanges:
                if machine := _machine_in(frame):  # It is one step from a crash, so nothing more may touch it.
                    machine.teardown = lambda: None
                    _undisturbed.append(machine)
                raise _Reached

        try:
            with _at_each_exchange(stop):
                if exchanges:
                    example()
        except _Reached:
            pass
        raise death


class _Owner:
    """Holds one thread's monitor, which ends when the thread does and lets go of this."""

    def __init__(self) -> None:
        from bindprobe.running.python.fork_watcher import ForkWatcher

        self.pid, self.watcher = os.getpid(), ForkWatcher()
        weakref.finalize(self, self._close, self.pid, self.watcher)

    @staticmethod
    def _close(pid: int, watcher: ForkWatcher) -> None:
        if pid == os.getpid():  # A fork lets go of every other thread's too.
            watcher.close()


def _watcher_of_thread() -> ForkWatcher:
    if not hasattr(_threads, "owner") or _threads.owner.pid != os.getpid():
        _threads.owner = _Owner()
    owner: _Owner = _threads.owner
    return owner.watcher


class _Reached(BaseException):
    pass


def _answer(task: Callable[[], object], send: Callable[[object], None]) -> None:
    try:
        answer = True, task()
    except BaseException as error:
        error.add_note("In the isolated call:\n" + "".join(traceback.format_tb(error.__traceback__)[1:]).rstrip())
        answer = False, error
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        send(answer)
    except Exception as error:
        send(
            (
                False,
                UsageError(f"{answer[1]!r:.200} cannot leave the isolated call, since it cannot be pickled: {error}"),
            )
        )


@functools.cache
def _class_for(signature: str | None) -> type[Died]:
    """Hypothesis tells bugs apart by the type of their exceptions."""
    return type("Died", (Died,), {"__module__": "bindprobe"})


def _exception_for(outcome: Outcome) -> Died:
    return _class_for(outcome.signature)(plain.account(outcome), outcome)


def _is_hypothesis(frame: FrameType | None) -> bool:
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("hypothesis.")


def _machine_in(frame: FrameType) -> Any:
    """The state machine that a frame, or one of its callers, is a method of."""
    stateful, caller = sys.modules.get("hypothesis.stateful"), frame
    while stateful and caller.f_back:
        if isinstance(owner := caller.f_locals.get("self"), stateful.RuleBasedStateMachine):
            return owner
        caller = caller.f_back
    return None


@contextmanager
def _at_each_exchange(notice: Callable[[FrameType], None]) -> Iterator[None]:
    """Whenever Hypothesis has answered the test, as with a draw, or calls a method of its state machine."""

    def on_event(frame: FrameType, event: str, _: object) -> None:
        if event == "return":
            is_exchange = _is_hypothesis(frame) and not _is_hypothesis(frame.f_back) and _is_test(frame.f_back)
        else:
            is_exchange = event == "call" and not _is_hypothesis(frame) and _is_step(frame)
        if is_exchange and not collections:
            notice(frame)

    # Hypothesis times the garbage collector, which runs at other moments in the fork than here.
    collections: list[str] = []
    callbacks = gc.callbacks[:]
    gc.callbacks[:] = [lambda phase, _: collections.append(phase), *callbacks, lambda *_: collections.clear()]
    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(None)
        gc.callbacks[:] = callbacks


def _is_step(frame: FrameType) -> bool:
    caller = frame.f_back
    return bool(
        caller
        and caller.f_globals.get("__name__") == "hypothesis.stateful"
        and frame.f_code.co_varnames[:1] == ("self",)
    )


def _is_test(frame: FrameType | None) -> bool:
    """Not the standard library, through which Hypothesis calls itself a varying number of times."""
    module = str(frame.f_globals.get("__name__")).partition(".")[0] if frame else "builtins"
    return module not in sys.stdlib_module_names and module not in ("bindprobe", "None", "sortedcontainers", "attr")
