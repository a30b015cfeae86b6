"""Finding the basic blocks that are safe to put a breakpoint on.

A breakpoint in data would change what a program computes. So a block counts only if control can be followed to it from
the start of a function: by jumps, by falling through, or by a table that an indirect jump uses. The trail ends at
anything that does not decode, that jumps into the middle of an instruction, or that some instruction reads.
"""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bindprobe.environments import cache
from bindprobe.fuzzing.coverage.image import Image, Numbers, Unsupported
from bindprobe.fuzzing.coverage.sweep import INDIRECT_JUMP, INVALID, SHORT_BRANCH, SHORT_JUMP, Sweep
from bindprobe.model.errors import CannotCheck, DiskFull

_FORMAT = 1
_FILE = "blocks.npz"
_WORTH_CACHING = 4 * 2**20
_MAX_DECODED = 96 * 2**20
"""Past this much code in one library, each function is one block."""
_INT3 = 0xCC


class Blocks(NamedTuple):
    """Addresses, in order."""

    starts: Numbers
    ends: Numbers
    first_bytes: Numbers
    functions: Numbers


def blocks_of(image: Image, name: str) -> Blocks:
    """Raises Unsupported."""
    if len(image.code) < _WORTH_CACHING:
        return find_blocks(image)

    def build(folder: Path) -> None:
        np.savez(folder / _FILE, **find_blocks(image)._asdict())

    try:
        folder = cache.obtain(
            [_FILE, _FORMAT, hashlib.sha256(image.file).hexdigest()], f"blocks of {name}", build, _FILE
        )
    except (CannotCheck, DiskFull):
        return find_blocks(image)
    with np.load(folder / _FILE) as saved:
        return Blocks(**saved)


def find_blocks(image: Image) -> Blocks:
    if image.has_relocated_code:
        raise Unsupported("the loader changes its code")
    memory = image.loaded()
    functions, function_ends = image.functions(memory)
    if not len(functions):
        raise Unsupported("its unwind tables name no function")
    decoded = max(1, int(np.searchsorted(np.cumsum(function_ends - functions), _MAX_DECODED)))
    starts, ends = _followed(Sweep(memory, functions[:decoded], function_ends[:decoded]), image.pointers[1])
    starts, ends = np.append(starts, functions[decoded:]), np.append(ends, functions[decoded:] + 1)
    is_free = memory[starts] != _INT3
    starts, ends = starts[is_free].astype(np.uint32), ends[is_free].astype(np.uint32)
    if not len(starts):
        raise Unsupported("none of its functions could be decoded")
    return Blocks(starts, ends, memory[starts], functions.astype(np.uint32))


def _followed(sweep: Sweep, pointers: Numbers) -> tuple[Numbers, Numbers]:
    """Where the blocks start and end that control can be followed to."""
    jumps, addresses = sweep.jumps()
    targets = sweep.starting_at(addresses)
    not_code = np.append(np.flatnonzero(sweep.kinds == INVALID), sweep.data_among_code())
    astray = jumps[(targets < 0) & (sweep.holding(addresses) >= 0)]
    switches, cases = _switches(sweep)
    dispatches, labels = _computed_gotos(sweep, pointers, not_code)
    sources = np.concatenate([jumps[targets >= 0], switches, dispatches])
    targets = np.concatenate([targets[targets >= 0], cases, labels])

    is_leader = np.append(True, sweep.kinds[:-1] >= SHORT_BRANCH)
    is_leader[sweep.firsts] = is_leader[targets] = True
    leaders, block_of = np.flatnonzero(is_leader), np.cumsum(is_leader, dtype=np.int32) - 1
    lasts = np.append(leaders[1:], len(is_leader)) - 1
    falls_through = np.flatnonzero(sweep.kinds[lasts[:-1]] < SHORT_JUMP)
    is_barred = np.zeros(len(leaders), bool)
    is_barred[block_of[not_code]] = is_barred[block_of[astray]] = True
    edges = np.append(block_of[sources], falls_through), np.append(block_of[targets], falls_through + 1)
    is_reached = _reachable(block_of[sweep.firsts], *edges, is_barred)
    return sweep.addresses[leaders[is_reached]], sweep.ends(lasts[is_reached])


def _indirect_jumps(sweep: Sweep) -> Numbers:
    """For each function, one of its indirect jumps, or -1."""
    numbers = np.flatnonzero(sweep.kinds == INDIRECT_JUMP)
    found = np.full(len(sweep.firsts), -1)
    found[sweep.function_of(numbers)] = numbers
    return found


def _switches(sweep: Sweep) -> tuple[Numbers, Numbers]:
    """Edges from the instruction that names a jump table to each case. An entry is a distance from the table's start.

    Nothing says how long a table is. It ends at the first entry that is not a case, or at the next thing with a name.
    """
    users, tables = sweep.addresses_taken()
    named = np.append(np.sort(tables), len(sweep.words))
    is_possible = (_indirect_jumps(sweep)[sweep.function_of(users)] >= 0) & (tables > 0) & (tables < len(sweep.words))
    users, tables = users[is_possible], tables[is_possible]
    limits = np.minimum(named[np.searchsorted(named[:-1], tables, "right")], len(sweep.words))
    function_ends = sweep.ends(np.append(sweep.firsts[1:], len(sweep.kinds)) - 1)
    sources, cases, done = [users[:0]], [users[:0]], 0
    while len(users):  # A row for each table that has not ended yet, with as many more entries as have been read.
        places, done = tables[:, None] + 4 * np.arange(done, 2 * done + 1), 2 * done + 1
        addresses = tables[:, None] + sweep.words[np.minimum(places, len(sweep.words) - 1)]
        targets, owners = sweep.starting_at(addresses), sweep.function_of(users)[:, None]
        homes = sweep.function_of(targets)
        # A compiler moves unlikely cases to a function of their own.
        is_moved = (sweep.kinds[targets - 1] >= SHORT_JUMP) | (sweep.firsts[homes] == targets)
        is_case = (targets >= 0) & ((homes == owners) | is_moved)
        is_impossible = addresses == function_ends[owners]  # where clang sends a case that cannot happen
        is_entry = np.logical_and.accumulate((is_case | is_impossible) & (places + 4 <= limits[:, None]), axis=1)
        rows, columns = np.nonzero(is_entry & is_case)
        sources.append(users[rows])
        cases.append(targets[rows, columns])
        users, tables, limits = (each[is_entry[:, -1]] for each in (users, tables, limits))
    return np.concatenate(sources), np.concatenate(cases)


def _computed_gotos(sweep: Sweep, pointers: Numbers, not_code: Numbers) -> tuple[Numbers, Numbers]:
    """Edges to the labels that an interpreter's loop keeps in a table, in functions that show no sign of data."""
    labels = sweep.starting_at(pointers)
    labels = labels[labels >= 0]
    jumps = _indirect_jumps(sweep)
    jumps[sweep.function_of(not_code)] = -1
    functions = sweep.function_of(labels)
    is_inner = sweep.firsts[functions] != labels
    has_table = np.bincount(functions[is_inner], minlength=len(jumps)) > 2
    is_label = is_inner & (jumps[functions] >= 0) & has_table[functions]
    return sweep.firsts[functions[is_label]], labels[is_label]


def _reachable(roots: Numbers, sources: Numbers, targets: Numbers, is_barred: Numbers) -> Numbers:
    """Whether a path leads to each block. It is a breadth-first search that takes a whole level at a time."""
    targets = targets[np.argsort(sources, kind="stable")]
    counts = np.bincount(sources, minlength=len(is_barred))
    ends = np.cumsum(counts)
    is_seen, level = is_barred.copy(), roots
    while len(level := _distinct(level[~is_seen[level]])):
        is_seen[level] = True
        so_far = np.cumsum(counts[level])
        level = targets[np.arange(so_far[-1]) + np.repeat(ends[level] - so_far, counts[level])]
    return is_seen & ~is_barred


def _distinct(numbers: Numbers) -> Numbers:
    """Several times quicker than `np.unique`, which hashes."""
    numbers = np.sort(numbers)
    return numbers[np.diff(numbers, prepend=-1) > 0]
