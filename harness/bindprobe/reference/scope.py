"""ResourceScope: each thread's stack of scopes, which free what was made while they were innermost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self, TypeVar

from bindprobe.reference.ledger import mark
from bindprobe.reference.lifetimes import Owner, Resource, current, expect_resource, resources_in

T = TypeVar("T")


class ResourceScope(Owner):
    """Owns the resources that this thread makes between its construction and `close`.

    A `with` block closes it and spares nothing, like Java's try-with-resources. `using` spares what is returned.
    """

    def __init__(self) -> None:
        super().__init__()
        self._entries = 0
        self._push()
        # Construction has opened the scope already, so its first `with` only promises to close it.
        self._awaits_block = True

    def __enter__(self) -> Self:
        if self._awaits_block and self in current.scopes:
            self._awaits_block = False
        else:
            self._push()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @staticmethod
    def stack() -> list[ResourceScope]:
        """This thread's open scopes, outermost first."""
        return [scope for scope in current.scopes if isinstance(scope, ResourceScope)]

    @staticmethod
    def using(body: Callable[[], T], scope: ResourceScope | None = None) -> T:
        """Call `body` in a new scope, or the given one; move the resources it returns outward; close the scope."""
        with scope or ResourceScope() as entered:
            return entered._run(body)

    @staticmethod
    def using_if_scope_exists(scope: ResourceScope | None, body: Callable[[], T]) -> T:
        """As `using`, but enter an open scope once more, so that it stays open. With no scope, just call `body`."""
        if scope is None:
            return body()
        scope._push()
        try:
            return scope._run(body)
        finally:
            scope.close()

    def add(self, resource: Resource) -> None:
        """Take a resource from whatever owns it."""
        self._require_open()
        expect_resource(resource)._check()
        self._take(resource)

    def remove(self, resource: Resource) -> None:
        """Leave a member without an owner."""
        if expect_resource(resource)._handle.owner is self:
            resource._handle.disown()

    def move_to_outer_scope(self, resource: Resource) -> None:
        """Hand a member to the scope around this one, or to nobody if there is none. Others stay where they are."""
        if expect_resource(resource)._handle.owner is not self:
            return
        depth = self._depth()
        if depth:
            current.scopes[depth - 1]._take(resource)
        else:
            resource._handle.disown()

    def close(self) -> None:
        """Leave the scope. Leaving it for the last time disposes its members; after that, nothing happens."""
        if self._closed:
            return
        del current.scopes[self._depth()]
        self._entries -= 1
        if not self._entries:
            self._free_members(mark())

    def _run(self, body: Callable[[], T]) -> T:
        result = body()
        for resource in resources_in(result):
            self.move_to_outer_scope(resource)
        return result

    def _push(self) -> None:
        self._require_open()
        current.scopes.append(self)
        self._entries += 1

    def _depth(self) -> int:
        for depth in reversed(range(len(current.scopes))):
            if current.scopes[depth] is self:
                return depth
        raise RuntimeError("This ResourceScope is not open on this thread. Use it on the thread that opened it.")

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError("This ResourceScope is closed. Open a new one.")
