"""Text as arrays of code points, with a table of character classes, for numba kernels."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.text.ragged import Ragged, lengths_of, starts_of

# Bits of `Characters.classes`.
LETTER = 1  # combining marks too: Thai and Devanagari words are full of them
DIGIT = 2
SPACE = 4
PUNCTUATION = 8
SYMBOL = 16
UPPER = 32
INVISIBLE = 64  # control and format characters
UNSPACED = 128  # of a script that puts no space between words
DENSE = 256  # one character says about as much as a short word: Han

_CLASS_OF_CATEGORY = {"L": LETTER, "M": LETTER, "N": SYMBOL, "Z": SPACE, "P": PUNCTUATION, "S": SYMBOL}
_HAN = ((0x3005, 0x3007), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF))
_UNSPACED = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3040, 0x30FF),  # kana
    (0xFF66, 0xFF9F),  # half-width kana
    *_HAN,
)
# Letters and symbols by category, but nothing is drawn: fillers, variation selectors, the blank Braille cell.
_BLANK = (0x034F, 0x115F, 0x1160, 0x2800, 0x3164, 0xFFA0, *range(0xFE00, 0xFE10))
# Beyond this lie only Han, tags and private use, which ranges describe faster than lookups do.
_LOOKED_UP = 0x20000


class Characters(NamedTuple):
    """The class and the folded form of every code point."""

    classes: NDArray[np.uint16]
    folded: NDArray[np.uint32]  # lower case, with the digits of every script as ASCII digits


def pack(texts: Sequence[str]) -> Ragged:
    """The texts' code points, a row for each text."""
    starts = starts_of(lengths_of(texts))
    return Ragged(np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32), starts)


@cache
def characters() -> Characters:
    classes = np.full(0x110000, SYMBOL, np.uint16)
    folded = np.arange(0x110000, dtype=np.uint32)
    categories = np.array([unicodedata.category(chr(code)) for code in range(_LOOKED_UP)], "U2")
    majors = categories.astype("U1")
    looked_up = classes[:_LOOKED_UP]
    for major, bits in _CLASS_OF_CATEGORY.items():
        looked_up[majors == major] = bits
    looked_up[(categories == "Cc") | (categories == "Cf")] = INVISIBLE
    for code in np.flatnonzero((categories == "Lu") | (categories == "Lt")).tolist():
        classes[code] |= UPPER
        folded[code] = ord(chr(code).lower()[0])
    for code in np.flatnonzero(categories == "Nd").tolist():
        classes[code] = DIGIT
        folded[code] = ord("0") + unicodedata.decimal(chr(code))
    classes[[0x09, 0x0A, 0x0B, 0x0C, 0x0D, 0x85]] = SPACE
    classes[list(_BLANK)] = INVISIBLE
    classes[_LOOKED_UP:0x40000] = LETTER
    classes[0xE0000:0xE1000] = INVISIBLE
    for ranges, bit in ((_UNSPACED, UNSPACED), (_HAN, DENSE)):
        for first, last in ranges:
            span = classes[first : last + 1]
            span[span & LETTER > 0] |= bit
    return Characters(classes, folded)


@cache
def marks() -> NDArray[np.int64]:
    """The code points of the combining marks that are drawn."""
    letters = np.flatnonzero(characters().classes[:_LOOKED_UP] & LETTER)
    return letters[~np.strings.isalpha(letters.astype(np.uint32).view("U1"))]
