"""How much of a text is language, and not names, codes and addresses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from corpusscore.characters import INVISIBLE, LETTER, PUNCTUATION, SPACE, UNSPACED, UPPER, characters, pack

# In a script without spaces, about this many letters make a word.
UNSPACED_LETTERS_PER_WORD = 4


class WordCounts(NamedTuple):
    words: NDArray[np.int64]  # tokens of nothing but letters and punctuation
    plain_words: NDArray[np.int64]  # those without a capital, which are unlikely to be names


def count_words(texts: Sequence[str]) -> WordCounts:
    counts = WordCounts(*np.zeros((2, len(texts)), np.int64))
    _count_words(*pack(texts), characters().classes, *counts)
    return counts


@njit(cache=True, nogil=True)
def _count_words(
    codes: NDArray[np.uint32],
    starts: NDArray[np.int64],
    classes: NDArray[np.uint16],
    words: NDArray[np.int64],
    plain_words: NDArray[np.int64],
) -> None:
    for text in range(len(words)):
        end = starts[text + 1]
        seen = previous = letter_runs = unspaced = 0
        for position in range(starts[text], end + 1):
            kind = classes[codes[position]] if position < end else SPACE
            if kind & SPACE:
                # Two runs allow for "don't" and "e-mail", and leave out addresses and paths.
                if 1 <= letter_runs <= 2 and not seen & ~(LETTER | UPPER | PUNCTUATION | INVISIBLE):
                    words[text] += 1
                    if not seen & UPPER:
                        plain_words[text] += 1
                seen = letter_runs = 0
            else:
                seen |= kind
                if kind & UNSPACED:
                    unspaced += 1
                elif kind & LETTER and not previous & LETTER:
                    letter_runs += 1
            previous = kind
        words[text] += unspaced // UNSPACED_LETTERS_PER_WORD
        plain_words[text] += unspaced // UNSPACED_LETTERS_PER_WORD
