"""A compiled scan of the characters of each text.

It settles most guards, and picks out the few texts that the slower guards need to read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.guards.decoration import BULLETS, CIRCLED_NUMBERS, DASHES, EMOJI_RANGES
from corpusscore.guards.mojibake import MOJIBAKE_LEADS, MOJIBAKE_SIGNS, MOJIBAKE_TRAILS
from corpusscore.guards.normalisation import plain_text
from corpusscore.guards.spelling import BEFORE_OTHER_MARKS, LOOK_ALIKE
from corpusscore.io import separators
from corpusscore.text.characters import DENSE, DIGIT, INVISIBLE, LETTER, SPACE, characters, marks, pack
from corpusscore.text.hashing import extended
from corpusscore.text.ragged import Ragged
from corpusscore.text.scripts import LATIN, in_scripts
from corpusscore.text.words import Words, split_words

# LF and CRLF are no fault: only a format that can hold them, such as JSON, puts them into a text.
LINE_SEPARATORS = frozenset(separators.LINE_SEPARATORS)
# Joiners and direction marks are left out: Persian, Hebrew and the Indic scripts need them.
CONTROLS = frozenset(map(chr, [*range(0x20), *range(0x7F, 0xA0)])) - LINE_SEPARATORS - {"\t"}

# People repeat a word three or four times for effect. A loop has at least so many copies, over at least
# so many characters: a phrase three times, or a word five times.
LOOPS = ((3, 48), (4, 32), (5, 20))
# Nobody does this for effect, so it counts even where the other side does the same.
ENDLESS_LOOP = (16, 100)

_TABLE_BITS = 12

# Bits of `TextScan.holds`. A sign is a character without which a slower guard would find nothing.
VISIBLE = 1
CONTROL = 2
LINE_SEPARATOR = 4
MARKUP_SIGN = 8
PLACEHOLDER_SIGN = 16
_MISREAD, _TURNED_CASE = 32, 1 << 11
MOJIBAKE_SIGN = _MISREAD | _TURNED_CASE
LETTERS = 64
DIGITS = 128
ADDRESS_SIGN = 1 << 8
DECORATION_SIGN = 1 << 9
ESCAPE_SIGN = 1 << 10
NOT_PLAIN_SIGN = 1 << 12  # `plain_text` may change the text
_LOOSE_MARK, _DOUBLED_MARK, _LATE_MARK, _INTO_LATIN, _OUT_OF_LATIN = (1 << bit for bit in range(13, 18))
SPELLING_SIGN = _LOOSE_MARK | _DOUBLED_MARK | _LATE_MARK | _INTO_LATIN | _OUT_OF_LATIN
_NOT_A_SPACE, _OPENS_DECORATION, _CLOSES_DECORATION = (1 << bit for bit in range(18, 21))
# A character gives some bits ALONE, and some as the FIRST of two neighbours, if the SECOND has them too.
_ALONE, _FIRST, _SECOND = range(3)

_CR, _LF, _SPACE = 13, 10, 32


class Repeats(NamedTuple):
    """Of each text, the longest stretch with letters that repeats itself without a gap."""

    copies: NDArray[np.int64]
    length: NDArray[np.int64]  # in characters, a Han character counting as three


@dataclass(frozen=True)
class TextScan:
    """The texts of one side, and what the scan found. Each array has one entry per text."""

    texts: Sequence[str]
    packed: Ragged  # their code points, for the other compiled guards
    holds: NDArray[np.uint32]  # which kinds of character occur: VISIBLE, CONTROL and so on
    letter_key: NDArray[np.uint64]  # a hash of the letters of the `plain_text` alone, in lower case
    digit_key: NDArray[np.uint64]  # a hash of its digits alone, in any script
    last: NDArray[np.uint32]  # the last visible character
    spaced_words: NDArray[np.int64]  # as `count_spaced_words` gives them, without a second pass
    size: NDArray[np.int64]  # in bytes of UTF-8
    repeats: Repeats

    @cached_property
    def words(self) -> Words:
        return split_words(self.packed)

    def having(self, bits: int) -> NDArray[np.bool_]:
        """True for each text that holds any of these kinds of character."""
        return np.asarray(self.holds & bits != 0)

    def key(self) -> NDArray[np.uint64]:
        """A hash that is equal where the `plain_text` differs only in case, punctuation and spacing."""
        return combine_keys(self.letter_key, self.digit_key)


def scan_texts(texts: Sequence[str]) -> TextScan:
    """Scan the texts of one side."""
    packed = pack(texts)
    holds, letter_key, digit_key, last, spaced_words, size = _read(packed)
    rows = np.flatnonzero(holds & NOT_PLAIN_SIGN).tolist()
    if changed := {row: plain for row in rows if (plain := plain_text(texts[row])) != texts[row]}:
        rows = list(changed)
        _, letter_key[rows], digit_key[rows], *_ = _read(pack(list(changed.values())))
    repeats = Repeats(*np.zeros((2, len(texts)), np.int64))
    _find_repeats(*packed, *characters(), np.full(1 << _TABLE_BITS, -1, np.int64), *repeats)
    return TextScan(texts, packed, holds, letter_key, digit_key, last, spaced_words, size, repeats)


def signs_of(texts: Sequence[str]) -> NDArray[np.uint32]:
    """The `holds` of a scan, without the rest."""
    return _read(pack(texts))[0]


def code_points(text: str, among: frozenset[str]) -> list[str]:
    """The characters of `among` that the text holds, written as U+2028."""
    held = among.intersection(text.replace("\r\n", "")) - {"\n"}
    return [f"U+{ord(character):04X}" for character in sorted(held)]


def _read(packed: Ragged) -> tuple[NDArray[Any], ...]:
    kinds = np.uint32, np.uint64, np.uint64, np.uint32, np.int64, np.int64
    columns: tuple[Any, ...] = tuple(np.zeros(packed.row_count, kind) for kind in kinds)
    _read_characters(*packed, _signs(), characters().folded, *columns)
    return columns


@compiled()
def combine_keys(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A hash of two hashes, in that order, for each entry."""
    keys = np.empty(len(first), np.uint64)
    for index in range(len(keys)):
        # Mixing the first on its own keeps two equal hashes from cancelling each other.
        keys[index] = extended(extended(np.uint64(0), first[index]), second[index])
    return keys


def runs_away(side: Repeats, other: Repeats) -> NDArray[np.bool_]:
    """True where a side loops, and the other side does not repeat itself in step with it."""
    loops = np.any([(side.copies >= copies) & (side.length >= length) for copies, length in LOOPS], axis=0)
    endless = (side.copies >= ENDLESS_LOOP[0]) & (side.length >= ENDLESS_LOOP[1])
    return np.asarray(endless | (loops & (2 * other.copies < side.copies)))


@cache
def _signs() -> NDArray[np.uint32]:
    """The bits that each code point gives its text: [3, code points]."""
    classes = characters().classes
    signs, first, second = table = np.zeros((3, len(classes)), np.uint32)
    signs[classes & (SPACE | INVISIBLE) == 0] = VISIBLE
    signs[classes & SPACE == 0] |= _NOT_A_SPACE
    signs[0x1C:0x20] = 0  # invisible, and `str.split` takes them for spaces
    signs[classes & LETTER != 0] |= LETTERS
    signs[classes & DIGIT != 0] |= DIGITS | _OPENS_DECORATION
    signs[0x80:] |= NOT_PLAIN_SIGN
    signs[0xC0:0x132] &= ~np.uint32(NOT_PLAIN_SIGN)  # the commonest accented letters, which no form changes
    for start, last in EMOJI_RANGES:
        signs[start : last + 1] |= _OPENS_DECORATION | _CLOSES_DECORATION
    for members, bit in (
        (CONTROLS, CONTROL),
        (LINE_SEPARATORS - {"\n"}, LINE_SEPARATOR),
        ("<&[\\", MARKUP_SIGN),
        ("%{$_", PLACEHOLDER_SIGN),
        ("&@", NOT_PLAIN_SIGN),
        ("\\%=", ESCAPE_SIGN),
        (f"{DASHES}{BULLETS}→>*([{CIRCLED_NUMBERS}", _OPENS_DECORATION),
        (DASHES + BULLETS, _CLOSES_DECORATION),
        (MOJIBAKE_SIGNS, _MISREAD),
    ):
        signs[pack(list(members)).values] |= bit
    latin, alike = (
        np.flatnonzero(in_scripts(each)[:0x600]) for each in ([LATIN], LOOK_ALIKE.keys() - {LATIN})
    )
    for before, after, bit in (
        (".:", f"{ascii_letters}/", ADDRESS_SIGN),
        ("\"'U_B", "\"'+x-", ESCAPE_SIGN),
        (MOJIBAKE_LEADS, MOJIBAKE_TRAILS, _MISREAD),
        (np.arange(0x430, 0x450), np.arange(0x410, 0x430), _TURNED_CASE),
        (np.flatnonzero(classes & SPACE), marks(), _LOOSE_MARK),
        (marks(), marks(), _DOUBLED_MARK),
        (marks(), BEFORE_OTHER_MARKS, _LATE_MARK),
        (alike, latin, _INTO_LATIN),
        (latin, alike, _OUT_OF_LATIN),
    ):
        for bits, codes in ((first, before), (second, after)):
            bits[pack([codes]).values if isinstance(codes, str) else codes] |= bit
    return table


@compiled()
def _read_characters(
    codes: NDArray[np.uint32],
    starts: NDArray[np.int64],
    signs: NDArray[np.uint32],
    folded: NDArray[np.uint32],
    holds: NDArray[np.uint32],
    letter_key: NDArray[np.uint64],
    digit_key: NDArray[np.uint64],
    last: NDArray[np.uint32],
    spaced_words: NDArray[np.int64],
    size: NDArray[np.int64],
) -> None:
    for text in range(len(holds)):
        seen = previous = runs = visible = extra = 0
        before = np.uint32(_SPACE)
        letters = digits = np.uint64(0)
        for position in range(starts[text], starts[text + 1]):
            code = codes[position]
            sign = signs[_ALONE, code]
            if sign & LETTERS:
                letters = extended(letters, np.uint64(folded[code]))
            elif sign & DIGITS:
                digits = extended(digits, np.uint64(folded[code]))
            if sign & VISIBLE:
                if not visible and sign & _OPENS_DECORATION:
                    seen |= DECORATION_SIGN
                visible = code
            elif code == _CR and position + 1 < starts[text + 1] and codes[position + 1] == _LF:
                sign = 0
            joint = np.int64(signs[_FIRST, before] & signs[_SECOND, code])
            seen |= int(joint if code == before else joint & ~_DOUBLED_MARK)
            extra += (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF)
            runs += (sign & ~previous & _NOT_A_SPACE) != 0
            seen |= sign
            previous, before = sign, code
        if signs[_ALONE, visible] & _CLOSES_DECORATION:
            seen |= DECORATION_SIGN
        last[text], size[text] = visible, starts[text + 1] - starts[text] + extra
        holds[text], letter_key[text], digit_key[text], spaced_words[text] = seen, letters, digits, runs


@compiled()
def _find_repeats(
    codes: NDArray[np.uint32],
    starts: NDArray[np.int64],
    classes: NDArray[np.uint16],
    folded: NDArray[np.uint32],
    last_seen: NDArray[np.int64],
    copies: NDArray[np.int64],
    length: NDArray[np.int64],
) -> None:
    """Fill in each text's `Repeats`, in linear time.

    The period to try is the distance to where the last three characters stood before.
    """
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
