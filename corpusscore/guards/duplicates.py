"""Pairs that repeat an earlier pair."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.normalisation import composed
from corpusscore.guards.pairs import GuardedChunk
from corpusscore.guards.scan import LETTERS, NOT_PLAIN_SIGN, TextScan, combine_keys
from corpusscore.io.shards import Rows
from corpusscore.reasons import FLAGGING, UNSCORABLE, Fault
from corpusscore.text.hashing import pair_hashes

# Keys are sorted a part at a time, since sorting all of them would take five times their memory.
KEYS_PER_PART = 1 << 16
MAX_PARTS = 16
_BLOCK = 1 << 16


def add_duplicate_faults(
    faults: NDArray[np.uint32], exact: NDArray[np.uint64], near: NDArray[np.uint64]
) -> None:
    """Add the duplicate faults to every copy of a pair but the first, given their `duplicate_keys`.

    A flagged pair does not count as a first copy, or its sound variant would be dropped too.
    """
    _add_to_later_copies(faults, exact, Fault.DUPLICATE, UNSCORABLE)
    _add_to_later_copies(faults, near, Fault.NEAR_DUPLICATE, FLAGGING | UNSCORABLE | Fault.DUPLICATE)


def duplicate_keys(rows: Rows, guarded: GuardedChunk) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Each pair's hash in Unicode's composed form, and its near key.

    A pair that was turned for judging trains the other direction, and repeats only others that were.
    """
    exact, turned, chunk = rows.numbers("hash"), rows.numbers("turned"), rows.chunk
    near = near_duplicate_keys(guarded.source, guarded.target, exact)
    odd = np.flatnonzero(
        guarded.source.having(NOT_PLAIN_SIGN) | guarded.target.having(NOT_PLAIN_SIGN)
    ).tolist()
    exact[odd] = pair_hashes(
        *([composed(side[row]) for row in odd] for side in (chunk.sources, chunk.targets))
    )
    return np.where(turned, ~exact, exact), np.where(turned, ~near, near)


def near_duplicate_keys(source: TextScan, target: TextScan, hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A hash for each pair, equal for pairs that differ only in case, punctuation and spacing."""
    keys = combine_keys(source.key(), target.key())
    return np.where(source.having(LETTERS) | target.having(LETTERS), keys, hashes)


def members_by_key(
    keys: NDArray[np.uint64], counts: Callable[[slice], NDArray[np.bool_]]
) -> Iterator[NDArray[np.int64]]:
    """The indices of the keys that count, sorted by key and then by index, a part at a time.

    Equal keys are in one part. `counts` says which do, of a block of them.
    """
    parts = min(MAX_PARTS, 1 << (len(keys) // KEYS_PER_PART).bit_length())
    for part in range(parts):
        blocks = []
        for start in range(0, len(keys), _BLOCK):
            block = slice(start, start + _BLOCK)
            inside = (keys[block] >> np.uint64(48)) & np.uint64(parts - 1) == part
            blocks.append(start + np.flatnonzero(inside & counts(block)))
        members = np.concatenate(blocks)
        yield members[np.argsort(keys[members], kind="stable")]


def _add_to_later_copies(
    faults: NDArray[np.uint32], keys: NDArray[np.uint64], fault: Fault, skip: Fault
) -> None:
    for members in members_by_key(keys, lambda block: faults[block] & skip.value == 0):
        ordered = keys[members]
        faults[members[1:][ordered[1:] == ordered[:-1]]] |= fault.value
