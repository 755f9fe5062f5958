"""The guards that keep a pair from every model: a side that is unread, too long or empty."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.scan import VISIBLE, signs_of
from corpusscore.io.chunk import Chunk
from corpusscore.reasons import UNSCORABLE, Fault

# Without a tokenizer, words bound the tokens from below. This is beyond any sentence-level model.
MAX_WORDS = 4096
# No vocabulary averages more characters a token, so this bounds text without spaces in the same way.
CHARACTERS_PER_TOKEN = 16


def unscorable_faults(
    chunk: Chunk, max_words: int = MAX_WORDS, signs: Sequence[NDArray[np.uint32]] = ()
) -> NDArray[np.uint32]:
    """The reader's `Fault` bits, and TOO_LONG or EMPTY. `signs` are the sides' `signs_of`, if at hand."""
    faults = np.zeros(len(chunk), np.uint32)
    faults[list(chunk.faults)] = list(chunk.faults.values())
    source, target = signs or (signs_of(chunk.sources), signs_of(chunk.targets))
    too_long = _too_long(chunk.sources, max_words) | _too_long(chunk.targets, max_words)
    for fault, found in ((Fault.TOO_LONG, too_long), (Fault.EMPTY, source & target & VISIBLE == 0)):
        faults[found & (faults & UNSCORABLE.value == 0)] |= fault.value
    return faults


def _too_long(texts: Sequence[str], max_words: int) -> NDArray[np.bool_]:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    found = lengths > max_words * CHARACTERS_PER_TOKEN
    # So many words take more than twice as many characters.
    for row in np.flatnonzero(~found & (lengths > 2 * max_words)).tolist():
        found[row] = len(texts[row].split(maxsplit=max_words)) > max_words
    return found
