"""The two variables that make a long group shorter."""

from __future__ import annotations

import os
from collections.abc import Collection


def chosen(parts: Collection[str]) -> list[str]:
    """Those of a group's parts that BINDPROBE_BENCH_ONLY names, such as `cost,cbor2`. All, if it names none of them."""
    named = os.environ.get("BINDPROBE_BENCH_ONLY", "").split(",")
    return [part for part in parts if part in named] or list(parts)


def search_seconds(usual: int) -> int:
    return int(os.environ.get("BINDPROBE_BENCH_SECONDS", usual))
