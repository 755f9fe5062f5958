"""Runaway repetition, as a looping decoder or a broken template leaves it."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from corpusscore.characters import DENSE, LETTER, PackedText, characters

# People repeat a word three or four times for effect. A loop has at least so many copies, over at least
# so many characters: a phrase three times, or a word five times.
LOOPS = ((3, 48), (4, 32), (5, 20))
# Nobody does this for effect, so it counts even where the other side does the same.
ENDLESS = (16, 100)

_TABLE_BITS = 12


class Repeats(NamedTuple):
    """Of each text, the longest stretch with letters that repeats itself without a gap."""

    copies: NDArray[np.int64]
    length: NDArray[np.int64]  # in characters, a Han character counting as three


def find_repeats(packed: PackedText) -> Repeats:
    copies, length = np.zeros((2, len(packed.starts) - 1), np.int64)
    _find_repeats(*packed, *characters(), np.full(1 << _TABLE_BITS, -1, np.int64), copies, length)
    return Repeats(copies, length)


def runs_away(side: Repeats, other: Repeats) -> NDArray[np.bool_]:
    """Where a side loops, and the other side does not repeat itself in step with it."""
    loops = np.any([(side.copies >= copies) & (side.length >= length) for copies, length in LOOPS], axis=0)
    endless = (side.copies >= ENDLESS[0]) & (side.length >= ENDLESS[1])
    return np.asarray(endless | (loops & (2 * other.copies < side.copies)))


@njit(cache=True, nogil=True)
def _find_repeats(
    codes: NDArray[np.uint32],
    starts: NDArray[np.int64],
    classes: NDArray[np.uint16],
    folded: NDArray[np.uint32],
    last_seen: NDArray[np.int64],
    copies: NDArray[np.int64],
    length: NDArray[np.int64],
) -> None:
    """Linear time: the period to try is the distance to where the last three characters stood before."""
    for text in range(len(copies)):
        start = starts[text]
        period = matched = seen = trigram = 0
        for position in range(start, starts[text + 1]):
            code = folded[codes[position]]
            trigram = ((trigram << 8) | ((code ^ (code >> 8)) & 0xFF)) & 0xFFFFFF
            slot = ((trigram * 0x9E3779B1) & 0xFFFFFFFF) >> (32 - _TABLE_BITS)
            if period and code == folded[codes[position - period]]:
                matched += 1
                seen |= classes[code]
                # The last copy may lack the space or the comma that ends the others.
                count = (matched + period + min(2, period // 3)) // period
                size = (matched + period) * (3 if seen & DENSE else 1)
                if count >= 2 and seen & LETTER and size > length[text]:
                    copies[text], length[text] = count, size
            elif last_seen[slot] >= start:
                period, matched, seen = position - last_seen[slot], 0, 0
                while matched < 8 and position - matched - period >= start:
                    if folded[codes[position - matched]] != folded[codes[position - matched - period]]:
                        break
                    matched += 1
                if not matched:
                    period = 0
            else:
                period = 0
            last_seen[slot] = position
