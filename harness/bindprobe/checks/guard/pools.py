"""Turning off the pools in pool_hints.toml. Variables carry it, so it holds in commands and child processes too."""

from __future__ import annotations

from functools import cache
from pathlib import Path


@cache
def variables() -> dict[str, str]:
    """native/guard/agent.c and pools.c read those that are ours."""
    import tomllib  # The monitor loads this package too, and has no use for it.

    found: dict[str, str] = {}
    properties = []
    for pool in tomllib.loads(Path(__file__).with_name("pool_hints.toml").read_text("utf-8"))["pool"]:
        found |= pool.get("variables", {})
        properties += [f"-D{name}={value}" for name, value in pool.get("properties", {}).items()]
        if "code" in pool:  # With a release that it does not fit, the pool stays on and the import goes on.
            found[f"BINDPROBE_BEFORE_{pool['before']}"] = f"try: exec({pool['code']!r}, {{}})\nexcept Exception: pass"
    return found | {"BINDPROBE_PROPERTIES": " ".join(properties)}
