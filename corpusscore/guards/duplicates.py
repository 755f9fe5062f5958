"""Exact and near duplicates, from one 64-bit key of each kind per pair."""

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.pairs import Guarded
from corpusscore.guards.traits import LETTERS, combine_keys
from corpusscore.reasons import FLAGGING, UNSCORABLE, Fault

# Keys are sorted a part at a time, since sorting all of them would take three times their memory.
KEYS_PER_PART = 1 << 20
MOST_PARTS = 32
_BLOCK = 1 << 18


def near_keys(guarded: Guarded, hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Equal for pairs that differ only in case, punctuation and spacing."""
    keys = combine_keys(guarded.source.key(), guarded.target.key())
    return np.where(guarded.source.having(LETTERS) | guarded.target.having(LETTERS), keys, hashes)


def mark_duplicates(faults: NDArray[np.uint32], hashes: NDArray[np.uint64], near: NDArray[np.uint64]) -> None:
    """The first copy is spared. A flagged pair is no original, or its sound variant would be dropped too."""
    _mark_later_copies(faults, hashes, Fault.DUPLICATE, UNSCORABLE)
    _mark_later_copies(faults, near, Fault.NEAR_DUPLICATE, FLAGGING | Fault.DUPLICATE)


def _mark_later_copies(
    faults: NDArray[np.uint32], keys: NDArray[np.uint64], fault: Fault, skip: Fault
) -> None:
    parts = min(MOST_PARTS, 1 << (len(keys) // KEYS_PER_PART).bit_length())
    for part in range(parts):
        blocks = []
        for start in range(0, len(keys), _BLOCK):
            block = slice(start, start + _BLOCK)
            inside = ((keys[block] >> np.uint64(48)) & np.uint64(parts - 1) == part) & (
                faults[block] & skip.value == 0
            )
            blocks.append(start + np.flatnonzero(inside))
        members = np.concatenate(blocks)
        members = members[np.argsort(keys[members], kind="stable")]
        ordered = keys[members]
        faults[members[1:][ordered[1:] == ordered[:-1]]] |= fault.value
