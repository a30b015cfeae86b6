"""Sizes as people write them."""

from __future__ import annotations

import re

from bindprobe.model.errors import UsageError

_SIZE = re.compile(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_SMALLEST = 10**6


def memory_limit(size: str | int | None) -> int | None:
    """Bytes from `500MB` (powers of 1000), `2GiB` (powers of 1024) or a plain number."""
    if size is None:
        return None
    parts = _SIZE.fullmatch(str(size))
    if not parts:
        raise UsageError(f"{size!r} is not a size. Write it like 500MB or 2GiB.")
    number, prefix, binary = parts.groups()
    limit = int(float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower()))
    if limit < _SMALLEST:
        raise UsageError(f"No process fits in a memory limit of {limit} bytes. Give at least 1MB, with its unit.")
    return limit


def in_bytes(size: float) -> str:
    return "1 byte" if size == 1 else f"{size:,} bytes"
