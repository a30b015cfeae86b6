"""Regular expressions must mean the same on every Python that bindprobe runs on."""

import re

from support import ROOT

POSSESSIVE_GROUP = re.compile(r"\(\?:.*(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")


def test_no_group_has_a_possessive_quantifier():
    """Early releases of 3.11, such as Debian 12's, keep what a failed round of one has read. `(?>(?:…)*)` is safe."""
    assert POSSESSIVE_GROUP.search(r"\d+(?:, \d+)*+")
    files = [file for suffix in ("py", "toml") for file in (ROOT / "harness").rglob(f"*.{suffix}")]
    assert [file for file in files if POSSESSIVE_GROUP.search(file.read_text("utf-8"))] == []
