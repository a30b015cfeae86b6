"""Resources: objects that stand for native memory, and so have an owner and an end."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Protocol, Self

from bindprobe.reference import faults
from bindprobe.reference.errors import MXNetError
from bindprobe.reference.ledger import Handle, Mark, ledger, mark


class DisposedError(MXNetError):
    """A resource was used after its handle was freed. A real binding would read freed memory."""


class Keeper(Protocol):
    """A scope or a collector."""

    def _take(self, resource: Resource) -> None: ...

    def _forget(self, handle: Handle) -> None: ...


class _Current(threading.local):
    def __init__(self) -> None:
        self.scopes: list[Keeper] = []
        self.collector: Keeper | None = None


current = _Current()


@contextmanager
def unscoped() -> Iterator[None]:
    """Hide the thread's scopes and collector, for what must outlive the call that happens to make it."""
    before = current.scopes, current.collector
    current.scopes, current.collector = [], None
    try:
        yield
    finally:
        current.scopes, current.collector = before


class Resource:
    """The base of arrays, symbols, executors and updaters."""

    __slots__ = ("__weakref__", "_handle", "_parts")

    _collectable: ClassVar[bool] = False

    def __init__(self, *, collect: bool = True) -> None:
        self._handle = Handle(type(self).__name__, mark())
        self._parts: _Parts | None = None
        if current.scopes:
            current.scopes[-1]._take(self)
        if collect and self._collectable and current.collector is not None:
            current.collector._take(self)

    def __del__(self, abandon: Any = ledger._abandon) -> None:
        # The default keeps the ledger within reach while the interpreter shuts down.
        try:
            handle = self._handle
        except AttributeError:  # A subclass refused its arguments first.
            return
        abandon(handle)

    @property
    def handle(self) -> Handle:
        """The ledger's entry, which knows where the resource was `made` and `freed`."""
        return self._handle

    @property
    def is_disposed(self) -> bool:
        return self._handle._freed is not None

    @property
    def is_deallocated(self) -> bool:
        """Whether the ledger has stopped listing the handle."""
        return self._handle.address not in ledger._table

    def dispose(self) -> None:
        """Free the handle. A second call does nothing."""
        self._free(mark())

    def dispose_deps(self) -> Self:
        """Dispose every array that this one was computed from, the caller's own operands included."""
        return self.dispose_deps_except()

    def dispose_deps_except(self, *spared: Resource) -> Self:
        """As `dispose_deps`, but spare these arrays and all that they were computed from."""
        kept: set[Handle] = set()
        for resource in spared:
            kept.update(expect_resource(resource)._handle.recorded(), [resource._handle])
        place = mark()
        for handle in self._handle.recorded():
            if handle not in kept:
                handle.free(place)
        return self

    def _free(self, place: Mark) -> None:
        if self._handle.free(place) and self._parts is not None:
            self._parts.free(place)

    def _check(self) -> None:
        """Refuse to go on if the handle is freed."""
        handle = self._handle
        if handle._freed is not None:
            raise DisposedError(
                f"This {handle.kind} was used after it was disposed. "
                f"It was made by {handle.made} and freed by {handle.freed}."
            )

    def _record(self, *operands: object) -> Self:
        """Note the operands of the operator that made this array. Scalars among them are passed over."""
        self._handle.record([operand._handle for operand in operands if isinstance(operand, Resource)])
        return self

    def _adopt(self, parts: object) -> None:
        """Take the resources in `parts` from their scope and collector: they now end when this one does."""
        if self._parts is None:
            self._parts = _Parts()
        for part in resources_in(parts):
            self._parts._take(part)
            if current.collector is not None:
                current.collector._forget(part._handle)

    def _adopt_state(self, state: object, optimizer_name: str) -> None:
        """Adopt an optimizer's new state, unless the fault leaves it to the scope of the first update."""
        # The faulty release made an exception for the momentum of SGD alone.
        if faults.OPTIMIZER_STATE_FREED not in faults.active() or optimizer_name.lower() == "sgd":
            self._adopt(state)


class Members:
    """Resources that have one owner in common, and are freed together."""

    def __init__(self) -> None:
        self._members: dict[int, Resource] = {}

    def _take(self, resource: Resource) -> None:
        handle = resource._handle
        if handle._freed is None:
            handle.disown()
            handle.owner = self
            self._members[handle.address] = resource

    def _forget(self, handle: Handle) -> None:
        self._members.pop(handle.address, None)

    def _listed(self) -> list[Resource]:
        return [resource for _, resource in sorted(self._members.items())]


class _Parts(Members):
    def free(self, place: Mark) -> None:
        for part in self._listed():
            part._free(place)


def resources_in(value: object) -> list[Resource]:
    """The resources in a value, looking through lists, tuples, sets and mappings to any depth."""
    found: list[Resource] = []
    seen: set[int] = set()
    pending = [value]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Resource):
            found.append(item)
        elif isinstance(item, Mapping):
            pending += [*item.keys(), *item.values()]
        elif isinstance(item, list | tuple | set | frozenset):
            pending += item
    return found


def expect_resource(value: object) -> Resource:
    if not isinstance(value, Resource):
        raise TypeError(f"Expected an array, symbol, executor or updater, not {type(value).__name__}.")
    return value
