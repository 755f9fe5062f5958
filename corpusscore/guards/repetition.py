"""Runaway repetition: a side that loops, as a model's output does."""

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.guards.scan import TRIGRAM_SLOTS, TextScan, next_trigram
from corpusscore.text.characters import DENSE, LETTER, Characters, characters
from corpusscore.text.ragged import Ragged

# People repeat a word three or four times for effect. A loop has at least so many copies, over at least
# so many characters: a phrase three times, or a word five times.
LOOPS = ((3, 48), (4, 32), (5, 20))
# Nobody does this for effect, so it counts even where the other side does the same.
ENDLESS_LOOP = (16, 100)
# No loop has a shorter `TextScan.echo`.
_MIN_ECHO = 10


def looping_rows(source: TextScan, target: TextScan, usable: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The `usable` rows in which a side loops, and the other side does not repeat itself in step with it."""
    rows = np.flatnonzero(usable & (np.maximum(source.echo, target.echo) >= _MIN_ECHO))
    copies, length = np.stack([_repeats(side.packed, rows, characters()) for side in (source, target)], 1)
    loops = np.any([(copies >= fewest) & (length >= shortest) for fewest, shortest in LOOPS], axis=0)
    endless = (copies >= ENDLESS_LOOP[0]) & (length >= ENDLESS_LOOP[1])
    return rows[np.any(endless | (loops & (2 * copies[::-1] < copies)), axis=0)]


@compiled()
def _repeats(texts: Ragged, rows: NDArray[np.int64], table: Characters) -> NDArray[np.int64]:
    """[2, rows]: the copies and the length of each text's longest gapless repeat with letters.

    A Han character counts as three. The period to try is the distance to where the last three characters
    stood before, which keeps the time linear.
    """
    found, last_seen = np.zeros((2, len(rows)), np.int64), np.full(TRIGRAM_SLOTS, -1)
    codes, (classes, folded) = texts.values, table
    for text, row in enumerate(rows):
        start = texts.starts[row]
        period = matched = seen = trigram = 0
        for position in range(start, texts.starts[row + 1]):
            code = folded[codes[position]]
            trigram, slot = next_trigram(trigram, code)
            if period and code == folded[codes[position - period]]:
                matched += 1
                seen |= classes[code]
                # The last copy may lack the space or the comma that ends the others.
                copies = (matched + period + min(2, period // 3)) // period
                length = (matched + period) * (3 if seen & DENSE else 1)
                if copies >= 2 and seen & LETTER and length > found[1, text]:
                    found[:, text] = copies, length
            elif last_seen[slot] >= start:
                period, matched, seen = position - last_seen[slot], 0, 0
                while matched < 8 and position - matched - period >= start:
                    if folded[codes[position - matched]] != folded[codes[position - matched - period]]:
                        break
                    matched += 1
                period *= matched > 0
            else:
                period = 0
            last_seen[slot] = position
    return found
