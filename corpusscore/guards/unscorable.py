"""The guards that keep a pair from every model: a side that is unread, too long or empty."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.scan import VISIBLE, TextScan, signs_of
from corpusscore.io.chunk import Chunk
from corpusscore.reasons import UNSCORABLE, Fault

# The default of --max-length: a novel, where the longest documents in training data are chapters.
MAX_WORDS = 100_000
# No language averages more characters a word, so this bounds text without spaces in the same way.
CHARACTERS_PER_WORD = 16


def unscorable_faults(
    chunk: Chunk, max_words: int = MAX_WORDS, scans: Sequence[TextScan] = ()
) -> NDArray[np.uint32]:
    """The reader's `Fault` bits and EMPTY, and TOO_LONG if the sides' `scans` are given."""
    faults, too_long = np.zeros(len(chunk), np.uint32), np.zeros(len(chunk), bool)
    faults[list(chunk.faults)] = list(chunk.faults.values())
    source, target = [side.holds for side in scans] or (signs_of(chunk.sources), signs_of(chunk.targets))
    for side in scans:
        too_long |= (side.spaced_words > max_words) | (side.packed.lengths > max_words * CHARACTERS_PER_WORD)
    for fault, found in ((Fault.TOO_LONG, too_long), (Fault.EMPTY, source & target & VISIBLE == 0)):
        faults[found & (faults & UNSCORABLE.value == 0)] |= fault.value
    return faults
