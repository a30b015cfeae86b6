"""Telling bindprobe's manifests from other files that happen to have their names, such as `ad_campaign.toml`.

The keys decide, and are found without parsing, so that a manifest with a mistake in it is still collected and reported.
"""

from __future__ import annotations

import difflib
import re
import sys
import tomllib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import pytest

from bindprobe.files import decoded, read_bytes
from bindprobe.model.errors import BindprobeError

_MAX_BYTES = 2**20
_KEY = re.compile(r"""^[ \t]*["']?([\w-]+)["']?[ \t]*[.=]""", re.MULTILINE)
_TABLE = re.compile(r"""^[ \t]*\[\[?[ \t]*["']?([\w-]+)["']?[ \t]*[.\]]""", re.MULTILINE)
_SUITE = re.compile(r"""^[ \t]*suite[ \t]*=[ \t]*["']?(\w+)""", re.MULTILINE)
_SUITES = ["optimizers", "bucketing", "scopes"]
_OURS_ALONE = {"shards", "with", "corpus", "programs", "examples"}
"""Keys that count even with a wrong value, which is then an error to report."""


class SelfSupervised(pytest.Item):
    """A test from a manifest. It runs its cases in processes of their own, under the manifest's limits."""

    supervises_itself = True

    def setup(self) -> None:
        if sys.platform != "linux":
            pytest.skip(f"bindprobe: unchecked. It needs Linux, and this is {sys.platform}.")


def collector(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    text, is_named = _text_of(path), parent.session.isinitpath(path)
    keys = _top_level_keys(text)
    if path.name == "reproducer.toml":
        if not (is_named or _resemble(keys, ["expect"]) or keys == {"title"}):
            return None
        from bindprobe.pytest_plugin import reproducers

        return reproducers.ReproducerFile.from_parent(parent, path=path)
    if not (is_named or _is_campaign(text, keys)):
        return None
    from bindprobe.pytest_plugin import campaigns

    return campaigns.CampaignFile.from_parent(parent, path=path)


def _is_campaign(text: str, keys: set[str]) -> bool:
    """It names one of our suites, or says what to search and most of what else it says makes sense in a campaign."""
    if _resemble(_SUITE.findall(text), _SUITES):
        return True
    if not _resemble(keys, ["module", "shards"]):
        return False
    from bindprobe.pytest_plugin.campaigns import Campaign

    types = {field.encode_name: field.type for field in msgspec.structs.fields(Campaign)}
    return _resemble(keys - (_mistyped(text, types) - _OURS_ALONE), list(types)) > len(keys) / 2


def _mistyped(text: str, types: dict[str, Any]) -> set[str]:
    """The keys whose values are not of the type that they would have in a campaign, such as `env = "staging"`."""
    mistyped = set()
    with suppress(tomllib.TOMLDecodeError):
        for key, value in tomllib.loads(text).items():
            try:
                msgspec.convert(value, types.get(key, Any))
            except msgspec.ValidationError:
                mistyped.add(key)
    return mistyped


def _resemble(keys: Collection[str], known: list[str]) -> int:
    """How many of the keys are known ones, or nearly."""
    return sum(bool(difflib.get_close_matches(key.lower(), known, cutoff=0.8)) for key in keys)


def _top_level_keys(text: str) -> set[str]:
    first_table = _TABLE.search(text)
    return {*_KEY.findall(text[: first_table.start()] if first_table else text), *_TABLE.findall(text)}


def _text_of(path: Path) -> str:
    try:
        return decoded(read_bytes(path, _MAX_BYTES))[0]
    except BindprobeError:
        return ""
