"""What a run on the guard could not have seen, so that its `ok` is not taken for more than it is."""

from __future__ import annotations

from bindprobe.checks.guard.ledger import Totals
from bindprobe.model.outcome import Guarded


def counts(totals: Totals, *, sampled: bool) -> Guarded:
    if sampled:
        return Guarded(totals.blocks, totals.paged)
    missed, reopened = totals.no_memory + totals.no_slot, totals.opened + totals.reused
    return Guarded(totals.blocks, totals.paged, False, totals.of_libraries, missed, reopened)


def of_sample(blocks: int, paged: int, flag: str = "--guard-all") -> str:
    return (
        f"The guard sampled: {paged:,} of {blocks:,} blocks had pages of their own, and a read of any other, once "
        f"freed or past its end, may have gone unseen. `{flag}` gives pages to every block that a library allocates."
    )


def of_full_run(totals: Totals, memory_flag: str = "--memory") -> list[str]:
    """Empty if every block of a library's was watched to the end."""
    gaps = []
    if totals.no_memory:
        gaps.append(
            f"The guard stopped paging for want of memory: {_share(totals.no_memory, totals)} had only a canary and a "
            f"quarantine. A live block takes a page or more, and the guard spends up to half of `{memory_flag}`."
        )
    if totals.no_slot:
        gaps.append(
            f"The guard could not page {_share(totals.no_slot, totals)}: they were of 1 GiB or more, or it had run out "
            "of address space or mappings."
        )
    if totals.opened:
        remedy = "Raise vm.max_map_count" + ("" if totals.has_markers else ", or use Linux 6.13 or later")
        gaps.append(
            f"The guard ran short of mappings, and opened the pages around {totals.opened:,} older blocks. A later "
            f"read of one, once freed or past its end, may have gone unseen. {remedy}."
        )
    if totals.reused:
        gaps.append(
            f"The pages of {totals.reused:,} freed blocks, the oldest first, were given to new ones. A use of such a "
            "block after that would have gone unseen."
        )
    return gaps


def _share(count: int, totals: Totals) -> str:
    return f"{count:,} of the libraries' {totals.of_libraries:,} blocks"
