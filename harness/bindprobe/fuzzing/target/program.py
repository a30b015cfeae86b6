"""One program, which is run a step at a time as it is made up."""

from __future__ import annotations

import functools
import gc
import time
from types import CodeType
from typing import Any, Callable, Iterable, Protocol

from .coverage import Guidance
from .steps import Code, Misuse, Recipe, Step, name_of, source_of, steps_of

_CAUGHT = (TypeError, NameError, Exception, BaseException)


class Journal(Protocol):
    """Records that reach the supervisor even if the fork dies. The worker in running/python/target/ is one."""

    def record(self, kind: str, value: Any) -> None: ...

    def recorder(self, kind: str) -> Callable[[Any], None]: ...

    def checkpoint(self, keeps: bool) -> None: ...


class DeadEnd(Exception):
    """What the program needs could not be made, or is being avoided."""


@functools.lru_cache(maxsize=20_000)
def _compiled(pieces: Code, result: int | None, path: str) -> CodeType:
    return compile(source_of(pieces, result), path, "exec", dont_inherit=True)


class RunningProgram:
    def __init__(
        self, names: dict[str, Any], path: str, record: Callable[[str, Any], None], guidance: Guidance
    ) -> None:
        self.names, self.path, self._record, self.guidance = dict(names), path, record, guidance
        self.last_variable = 0
        self.trace: list[Step] = []
        """All that it has run, with what each raised."""
        self.news: list[tuple[int, tuple[int, ...]]] = []
        """For each step that did something new: the length of the trace then, and the blocks that it reached first."""
        self.misuse: Misuse | None = None
        """Nothing is learnt once this is set."""
        self._done: list[Step] = []

    def __getitem__(self, variable: int) -> Any:
        return self.names[name_of(variable)]

    def new_variable(self) -> int:
        self.last_variable += 1
        return self.last_variable

    def live(self) -> list[int]:
        return [variable for variable in range(1, self.last_variable + 1) if name_of(variable) in self.names]

    def begin_misuse(self, misuse: Misuse) -> None:
        self.misuse = misuse
        self._record("misuse", misuse)

    def run(self, step: Step, record_as: str = "step") -> BaseException | None:
        """The step is on record before it can kill the process. Gives what it raised."""
        if step.caught:
            step = step._replace(caught="")
        self._record(record_as, tuple(step))
        raised = None
        try:
            exec(_compiled(step.code, step.result, self.path), self.names)
        except BaseException as error:
            self._record("raised", isinstance(error, Exception))
            error.__context__ = error.__cause__ = None
            raised = error.with_traceback(None)
            step = step._replace(caught=next(each.__name__ for each in _CAUGHT if isinstance(error, each)))
        else:
            self._done.append(step)
        self.trace.append(step)
        if self.guidance.fresh[0] and (blocks := self.guidance.take()):
            self.news.append((len(self.trace), blocks))
        return raised

    def run_all(self, steps: Iterable[Step]) -> None:
        """Whatever they raise."""
        for step in steps:
            self.run(step)

    @property
    def has_news(self) -> bool:
        """Whether the last step did something new."""
        return bool(self.news) and self.news[-1][0] == len(self.trace)

    def timed(self, step: Step) -> float:
        """Run it, and give the seconds that this took."""
        _compiled(step.code, step.result, self.path)
        start = time.perf_counter()
        self.run(step)
        return time.perf_counter() - start

    def note_news(self) -> None:
        """The last step did something new, whether or not it reached new blocks."""
        if not self.has_news:
            self.news.append((len(self.trace), ()))

    def assign(self, expression: Code, **fields: Any) -> int:
        variable = self.new_variable()
        if self.run(Step(expression, variable, **fields)):
            raise DeadEnd
        return variable

    def follow(self, recipe: Recipe) -> int:
        steps, variable, self.last_variable = steps_of(recipe, self.last_variable)
        for step in steps:
            if self.run(step, "recipe step"):
                raise DeadEnd
        if name_of(variable) not in self.names:
            raise DeadEnd
        return variable

    def recipe(self, variable: int, with_every_use: bool) -> Recipe:
        """The steps that made an object and those that only acted on it, or else all that mention it."""
        needed: set[int] = {variable}
        steps: list[Step] = []
        for step in reversed(self._done):
            mentioned = [step.result, *step.variables] if step.result else step.variables
            if step.result in needed or ((with_every_use or not step.result) and needed.intersection(mentioned)):
                needed.update(mentioned)
                steps.insert(0, step)
        numbers = {old: new for new, old in enumerate(sorted(needed), 1)}
        return tuple(step.renumbered(numbers)[:5] for step in steps), numbers[variable]

    def forget_result(self, variable: int) -> None:
        """A call that gave None was made for its effect."""
        self._done[-1] = self._done[-1]._replace(result=None)
        del self.names[name_of(variable)]

    def end(self) -> None:
        """Destroy its objects, each as a step of its own, since a destructor can crash too."""
        for variable in self.live():
            self._record("step", (("del ", variable),))
            self.names.pop(name_of(variable), None)
        if self.misuse:
            self._record("step", (("gc.collect()",),))
            self.names.clear()
            gc.collect()
        self.guidance.take()  # What the destructors reach must not be credited to the next program.
