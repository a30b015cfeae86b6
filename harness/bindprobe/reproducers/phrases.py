"""The fields of an expectation in words, for the sentences and tables that speak of one."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from bindprobe.identity.symbols import abridged, base_name
from bindprobe.sizes import in_bytes

if TYPE_CHECKING:
    from bindprobe.reproducers.manifest import Expect, Reproducer


def frame_in_words(frame: str | Mapping[str, Any], keys: Collection[str] | None = None) -> str:
    """Such as `parse (libdemo.so, line 12)`. With `keys`, only those are said beside its name and library."""
    if isinstance(frame, str):
        return abridged(frame)
    known = {key: value for key, value in frame.items() if value is not None}
    if keys is not None:
        wanted = {*keys, "function"} if "function" in known else {*keys, "library", "offset"}
        known = {key: value for key, value in known.items() if key in wanted}
    if "function" in known:
        name = abridged(str(known.pop("function")))
    elif "library" in known and isinstance(known.get("offset"), int):
        name = f"{known.pop('library')}+{known.pop('offset'):#x}"
    else:
        name = "a function"
    details = ", ".join(_detail(key, value) for key, value in known.items())
    return f"{name} ({details})" if details else name


def _detail(key: str, value: Any) -> str:
    if key == "kind":
        return {"python": "Python", "java": "Java"}.get(str(value), str(value))
    if key in ("library", "file"):
        return str(value)
    return f"{key.replace('_', ' ')} {hex(value) if key.endswith('offset') and isinstance(value, int) else value}"


def value_in_words(value: Any) -> str:
    """Text is quoted, so that its spaces show. A table or a list is spelt out, without what it leaves empty."""
    if isinstance(value, Mapping):
        filled = {key: item for key, item in value.items() if item is not False and item not in (None, [])}
        return ", ".join(f"{key.replace('_', ' ')} {value_in_words(item)}" for key, item in filled.items()) or "nothing"
    if isinstance(value, list | tuple):
        return "; ".join(map(value_in_words, value)) or "nothing"
    return "nothing" if value is None else repr(value)


def field_in_words(name: str, value: Any) -> str:
    """One expected field as a part of a sentence, such as `in parse` or `freed at line 3`."""
    if name == "culprit" and isinstance(value, str | Mapping):
        return f"in {frame_in_words(value)}"
    if name == "frames" and isinstance(value, list) and all(isinstance(each, str | Mapping) for each in value):
        return f"through {' and '.join(map(frame_in_words, value))}" if value else "with no stack"
    if name in ("signal", "exception"):
        return str(value)
    if name == "cause":
        return str(value).replace("-", " ")
    if name in ("allocated_line", "freed_line"):
        return f"{name.removesuffix('_line')} at line {value}"
    if name == "bytes_per_call" and isinstance(value, int | float):
        return f"about {in_bytes(value)} a call"
    if name == "stdout" and value:
        return f"prints {value!r}"
    return f"{name.replace('_', ' ')} {value_in_words(value)}"


def variant(reproducer: Reproducer, expect: Expect) -> str | None:
    """How an expectation is run, so far as its manifest's others are run differently, such as `fit.py 3, guard`."""
    recipe, others = expect.recipe, [each.recipe for each in reproducer.expectations]

    def varies(*keys: str) -> bool:
        return any(getattr(other, key) != getattr(recipe, key) for other in others for key in keys)

    words = [f"{name}={value}" for name, value in recipe.env.items() if any(o.env.get(name) != value for o in others)]
    if varies("script", "command", "args"):
        words += [*(recipe.command or [base_name(recipe.script)]), *recipe.args]
    parts = [shlex.join(words)] if words else []
    if varies("mode"):
        parts.append("plain" if recipe.mode == "run" else recipe.mode)
    if varies("python") and recipe.python:
        parts.append(f"Python {recipe.python}")
    if varies("jdk") and recipe.jdk:
        parts.append(f"JDK {recipe.jdk}")
    return ", ".join(parts) or None
