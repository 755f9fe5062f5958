"""Eight bytes for a line: what tends to survive translation, whatever the languages.

Byte 0 is the length on a logarithmic scale, and 0 for a blank line. The other bytes are sets of marks:
punctuation, hashed numbers, and the hashed beginnings of capitalised words.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from corpusscore.characters import DENSE, DIGIT, INVISIBLE, LETTER, SPACE, UPPER, characters, pack

Sketches = NDArray[np.uint8]  # [lines, SKETCH_BYTES]

SKETCH_BYTES = 8
LENGTH_BYTE, PUNCTUATION_BYTE, FIRST_NUMBER_BYTE, FIRST_NAME_BYTE = 0, 1, 2, 4
NUMBER_BITS, NAME_BITS = 16, 32
# Steps of 4%, well below the spread of length ratios, which reach 40,000 characters in one byte.
STEPS_PER_NAT = 24
# A Han character says about as much as three letters.
DENSE_LENGTH = 3
# Inflection and spelling leave the beginning of a name alone.
NAME_LETTERS = 3

_PUNCTUATION = ("?？؟¿", "!！¡", ":：", ",，、،", '"“”„«»「」', "(（[", "%％٪$€£", "/@&#=<{_")
_BIT_OF_PUNCTUATION = np.zeros(0x10000, np.uint8)
for _bit, _marks in enumerate(_PUNCTUATION):
    _BIT_OF_PUNCTUATION[[ord(mark) for mark in _marks]] = 1 << _bit

LENGTH_OF_CODE = np.concatenate([[0.0], np.exp(np.arange(255) / STEPS_PER_NAT)])


def sketch_lines(texts: Sequence[str]) -> Sketches:
    sketches = np.zeros((len(texts), SKETCH_BYTES), np.uint8)
    lengths = _mark(*pack(texts), *characters(), _BIT_OF_PUNCTUATION, sketches)
    sketches[:, LENGTH_BYTE] = _length_codes(lengths)
    return sketches


def joined(sketches: Sketches) -> Sketches:
    """The sketch of each line with the next one appended. The last line has no next, and is left out."""
    both = sketches[:-1] | sketches[1:]
    lengths = LENGTH_OF_CODE[sketches[:, LENGTH_BYTE]]
    both[:, LENGTH_BYTE] = _length_codes(lengths[:-1] + lengths[1:])
    return both


def is_blank(sketches: Sketches) -> NDArray[np.bool_]:
    return sketches[:, LENGTH_BYTE] == 0


def _length_codes(lengths: NDArray[np.float64]) -> NDArray[np.uint8]:
    codes = np.minimum(1 + np.rint(np.log(np.maximum(lengths, 1)) * STEPS_PER_NAT), 255)
    return np.where(lengths > 0, codes, 0).astype(np.uint8)


@njit(cache=True, nogil=True)
def _mark(
    codes: NDArray[np.uint32],
    starts: NDArray[np.int64],
    classes: NDArray[np.uint16],
    folded: NDArray[np.uint32],
    bit_of_punctuation: NDArray[np.uint8],
    sketches: Sketches,
) -> NDArray[np.float64]:
    """Set the marks in `sketches`, and return each line's visible length."""
    lengths = np.zeros(len(sketches))
    for line in range(len(sketches)):
        length = previous = name = letters = number = 0
        end = starts[line + 1]
        for position in range(starts[line], end):
            code = codes[position]
            kind = classes[code]
            if not kind & (SPACE | INVISIBLE):
                length += DENSE_LENGTH if kind & DENSE else 1
            if kind & LETTER:
                if kind & UPPER and not previous & UPPER:
                    name, letters = folded[code], 1
                elif 0 < letters < NAME_LETTERS:
                    name, letters = name * 131 + folded[code], letters + 1
                    if letters == NAME_LETTERS:
                        bit = (name * 40503 >> 9) % NAME_BITS
                        sketches[line, FIRST_NAME_BYTE + bit // 8] |= 1 << bit % 8
            else:
                letters = 0
                if kind & DIGIT:
                    number = (number * 131 + folded[code]) & 0xFFFFFF
                    if position + 1 == end or not classes[codes[position + 1]] & DIGIT:
                        bit = (number * 40503 >> 9) % NUMBER_BITS
                        sketches[line, FIRST_NUMBER_BYTE + bit // 8] |= 1 << bit % 8
                        number = 0
                elif code < len(bit_of_punctuation):
                    sketches[line, PUNCTUATION_BYTE] |= bit_of_punctuation[code]
            previous = kind
        lengths[line] = length
    return lengths
