"""Holding an outcome against what was expected of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from bindprobe.outcome import Outcome, Verdict

_EXCERPTS = ("message", "stdout", "stderr")
_RATE_FACTOR = 2
_MAX_SHOWN = 200


def differences(expected: Mapping[str, Any], outcome: Outcome) -> tuple[str, ...]:
    """One sentence for each expected field that does not hold."""
    wanted = expected["verdict"]
    if outcome.verdict is Verdict.UNCHECKED:
        return (f"could not be checked: {outcome.message}",)
    if outcome.verdict is Verdict.OK and wanted != Verdict.OK:
        return (f'unexpected pass: expected {wanted}, observed ok. If the bug is fixed, set `verdict = "ok"`.',)
    if outcome.verdict != wanted:
        return (f"verdict: expected {wanted}, observed {outcome.verdict}",)
    observed = {name: msgspec.json.decode(msgspec.json.encode(getattr(outcome, name))) for name in expected}
    return tuple(
        f"{name}: expected {_shown(value)}, observed {_shown(observed[name])}"
        for name, value in expected.items()
        if not _holds(name, value, observed[name])
    )


def _holds(name: str, expected: Any, observed: Any) -> bool:
    if observed is None:
        return False
    if name in _EXCERPTS and expected:
        return expected in observed
    if name == "bytes_per_call":
        return bool(expected / _RATE_FACTOR <= observed <= expected * _RATE_FACTOR)
    return _is_part(expected, observed)


def _is_part(expected: Any, observed: Any) -> bool:
    """A table may leave keys out and a list may leave items out. A frame may be given as its function's name."""
    if isinstance(observed, dict):
        if isinstance(expected, str):
            return expected in (observed.get("function"), (observed.get("function") or "").partition("<")[0])
        return all(_is_part(value, observed.get(key)) for key, value in expected.items())
    if isinstance(observed, list) and expected:
        remaining = iter(observed)
        return all(any(_is_part(item, candidate) for candidate in remaining) for item in expected)
    return bool(expected == observed)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        value = {key: item for key, item in value.items() if item is not None}
    text = "nothing" if value is None else repr(value)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}…"
