"""Learning more about a test that crashed, in workers whose reports go nowhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pytest

from bindprobe.isolation.keeper import Death
from bindprobe.pytest_plugin import settings
from bindprobe.pytest_plugin.worker import Order
from bindprobe.pytest_plugin.workers import Workers

_MAX_NAMED = 5


class Retries:
    def __init__(self, session: pytest.Session, workers: Workers) -> None:
        self._session, self._workers = session, workers

    def explain(self, order: Order, earlier: Sequence[Order]) -> tuple[bool, str]:
        """Whether a test crashes by itself, and what to say of that."""
        if self._dies([order]):
            return True, "It crashes when it is run alone, too."
        alone = "It does not crash when it is run alone."
        if not self._dies([*earlier, order]):
            return False, f"{alone} Nor did it again after the tests before it, so the crash is intermittent."
        needed = self._needed([], list(earlier), order)
        names = ", ".join(self._session.items[each.item].nodeid for each in needed[:_MAX_NAMED])
        more = f" and {len(needed) - _MAX_NAMED} more" if len(needed) > _MAX_NAMED else ""
        return False, f"It passes alone. To crash, it needs to run after {names}{more}."

    def _needed(self, kept: list[Order], suspects: list[Order], order: Order) -> list[Order]:
        """Those of `suspects` that the crash needs beside `kept`, by halving."""
        if len(suspects) == 1 or len(kept) > 64 * len(suspects):
            return suspects
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        for half in (second, first):
            if self._dies([*self._in_order(kept + half), order]):
                return self._needed(kept, half, order)
        from_first = self._needed(kept + second, first, order)
        return from_first + self._needed(kept + from_first, second, order)

    @staticmethod
    def _in_order(orders: list[Order]) -> list[Order]:
        return sorted(orders, key=lambda order: order.item)

    def _dies(self, orders: Sequence[Order]) -> bool:
        items, capture = self._session.items, self._session.config.pluginmanager.get_plugin("capturemanager")
        child = self._workers.start(settings.of_item(items[orders[-1].item]), is_muted=True)
        following = [*(order.item for order in orders[1:]), None]
        try:
            for order, place in zip(orders, following, strict=True):
                order = replace(order, following=place, is_last=place is None, onward=0)
                self._workers.run(child, order, settings.of_item(items[order.item]).timeout, lambda *_: None)
        except Death as death:
            if capture and capture.is_globally_capturing():
                capture.read_global_capture()
            return death.ending.how == "signal"
        return False
