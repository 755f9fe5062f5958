"""What compiled passes over the characters tell of each text.

They settle most guards, and pick out the few texts that the slower guards need to read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from corpusscore.characters import DIGIT, INVISIBLE, LETTER, SPACE, characters, pack
from corpusscore.guards import mojibake
from corpusscore.guards.controls import CONTROLS, LINE_SEPARATORS
from corpusscore.guards.repetition import Repeats, find_repeats

# Bits of `Traits.holds`.
VISIBLE = 1
CONTROL = 2
LINE_SEPARATOR = 4
MARKUP_SIGN = 8
PLACEHOLDER_SIGN = 16
MOJIBAKE_SIGN = 32
LETTERS = 64
DIGITS = 128
_MOJIBAKE_LEAD = 256
_MOJIBAKE_TRAIL = 512
_NOT_A_SPACE = 1024

_MIX = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@dataclass(frozen=True)
class Traits:
    """Each array has one entry per text."""

    length: NDArray[np.int64]  # in characters
    holds: NDArray[np.uint16]
    letter_key: NDArray[np.uint64]  # a hash of the letters alone, in lower case
    digit_key: NDArray[np.uint64]  # a hash of the digits alone, in any script
    tokens: NDArray[np.int64]  # runs of characters between spaces
    repeats: Repeats

    def having(self, bits: int) -> NDArray[np.bool_]:
        return np.asarray(self.holds & bits != 0)

    def key(self) -> NDArray[np.uint64]:
        """Equal for texts that differ only in case, punctuation, symbols and spacing."""
        return combine_keys(self.letter_key, self.digit_key)


def read_traits(texts: Sequence[str]) -> Traits:
    packed, folded = pack(texts), characters().folded
    holds = np.zeros(len(texts), np.uint16)
    letter_key, digit_key = np.zeros((2, len(texts)), np.uint64)
    tokens = np.zeros(len(texts), np.int64)
    _read_characters(*packed, _signs(), folded, holds, letter_key, digit_key, tokens)
    return Traits(np.diff(packed.starts), holds, letter_key, digit_key, tokens, find_repeats(packed))


def combine_keys(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> NDArray[np.uint64]:
    mixed = first * _MIX
    return np.asarray((mixed ^ (mixed >> _HALF) ^ second) * _MIX)


@cache
def _signs() -> NDArray[np.uint16]:
    """The bits that each code point gives its text."""
    classes = characters().classes
    signs = np.zeros(len(classes), np.uint16)
    signs[classes & (SPACE | INVISIBLE) == 0] = VISIBLE
    signs[classes & SPACE == 0] |= _NOT_A_SPACE
    signs[classes & LETTER != 0] |= LETTERS
    signs[classes & DIGIT != 0] |= DIGITS
    for members, bit in (
        (CONTROLS, CONTROL),
        (LINE_SEPARATORS, LINE_SEPARATOR),
        ("<&[\\", MARKUP_SIGN),
        ("%{", PLACEHOLDER_SIGN),
        (mojibake.REPLACEMENT, MOJIBAKE_SIGN),
        (mojibake.LEADS, _MOJIBAKE_LEAD),
        (mojibake.TRAILS, _MOJIBAKE_TRAIL),
    ):
        signs[[ord(member) for member in members]] |= bit
    return signs


@njit(cache=True, nogil=True)
def _read_characters(
    codes: NDArray[np.uint32],
    starts: NDArray[np.int64],
    signs: NDArray[np.uint16],
    folded: NDArray[np.uint32],
    holds: NDArray[np.uint16],
    letter_key: NDArray[np.uint64],
    digit_key: NDArray[np.uint64],
    tokens: NDArray[np.int64],
) -> None:
    for text in range(len(holds)):
        seen = previous = runs = 0
        letters = digits = np.uint64(0)
        for position in range(starts[text], starts[text + 1]):
            code = codes[position]
            sign = signs[code]
            if sign & LETTERS:
                letters = (letters ^ (letters >> _HALF) ^ np.uint64(folded[code])) * _MIX
            elif sign & DIGITS:
                digits = (digits ^ (digits >> _HALF) ^ np.uint64(folded[code])) * _MIX
            if sign & _MOJIBAKE_TRAIL and previous & _MOJIBAKE_LEAD:
                seen |= MOJIBAKE_SIGN
            runs += (sign & ~previous & _NOT_A_SPACE) != 0
            seen |= sign
            previous = sign
        holds[text], letter_key[text], digit_key[text], tokens[text] = seen, letters, digits, runs
