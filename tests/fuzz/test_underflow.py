"""A share of the guarded programs has the closed page before each block."""

import pytest

from fuzz.fuzzed import built, fuzz
from support import cli


@pytest.mark.slow
@pytest.mark.wide
def test_a_read_before_a_block_is_found_and_replayed(tmp_path):
    status, document = fuzz("tails", built("tails", tmp_path / "lib"), tmp_path / "corpus", 5000)
    (outcome,) = document["outcomes"]
    assert (status, outcome["cause"]) == (1, "buffer-underflow") and outcome["rerun"].endswith("--guard-before")
    assert cli("replay", tmp_path / "corpus").returncode == 0
