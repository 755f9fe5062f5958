"""A compiled scan of the characters of each text.

It settles most guards, and picks out the few texts that the slower guards need to read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from string import ascii_letters

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.guards.decoration import BULLETS, CIRCLED_NUMBERS, DASHES, EMOJI_RANGES
from corpusscore.guards.mismatch import MAX_QUOTED
from corpusscore.guards.mojibake import MAC_JOINTS, MOJIBAKE_SIGNS, WINDOWS_JOINTS
from corpusscore.guards.normalisation import plain_text
from corpusscore.guards.spelling import BEFORE_OTHER_MARKS, LOOK_ALIKE
from corpusscore.io import separators
from corpusscore.text.characters import DIGIT, INVISIBLE, LETTER, SPACE, characters, marks, pack
from corpusscore.text.hashing import extended
from corpusscore.text.ragged import Ragged
from corpusscore.text.scripts import LATIN, in_scripts
from corpusscore.text.words import Words, split_words

# LF and CRLF are no fault: only a format that can hold them, such as JSON, puts them into a text.
LINE_SEPARATORS = frozenset(separators.LINE_SEPARATORS)
# Joiners and direction marks are left out: Persian, Hebrew and the Indic scripts need them.
CONTROLS = frozenset(map(chr, [*range(0x20), *range(0x7F, 0xA0)])) - LINE_SEPARATORS - {"\t"}

TRIGRAM_SLOTS = 1 << 12

# Bits of `TextScan.holds`. A sign is a character without which a slower guard would find nothing.
VISIBLE = 1
CONTROL = 2
LINE_SEPARATOR = 4
MARKUP_SIGN = 8
PLACEHOLDER_SIGN = 16
_MISREAD, _OTHERWISE_MISREAD = 32, 1 << 11
MOJIBAKE_SIGN = _MISREAD | _OTHERWISE_MISREAD
LETTERS = 64
DIGITS = 128
ADDRESS_SIGN = 1 << 8
DECORATION_SIGN = 1 << 9
ESCAPE_SIGN = 1 << 10
NOT_PLAIN_SIGN = 1 << 12  # `plain_text` may change the text
_LOOSE_MARK, _DOUBLED_MARK, _LATE_MARK, _INTO_LATIN, _OUT_OF_LATIN = (1 << bit for bit in range(13, 18))
SPELLING_SIGN = _LOOSE_MARK | _DOUBLED_MARK | _LATE_MARK | _INTO_LATIN | _OUT_OF_LATIN
_NOT_A_SPACE, _OPENS_DECORATION, _CLOSES_DECORATION = (1 << bit for bit in range(18, 21))
SUBWORD_SIGN = 1 << 21
# A character gives some bits alone, and some as the first of two neighbours, if the second has them too.
# Those lie so much higher in its entry of `_signs`.
_FIRST, _SECOND = 22, 44

_SPACE = ord(" ")
_FNV_PRIME = 0x100000001B3


@dataclass(frozen=True)
class TextScan:
    """The texts of one side, and what the scan found. Each array has one entry per text."""

    texts: Sequence[str]
    packed: Ragged  # their code points, for the other compiled guards
    holds: NDArray[np.int64]  # which kinds of character occur: VISIBLE, CONTROL and so on
    letter_key: NDArray[np.uint64]  # a hash of the letters of the `plain_text` alone, in lower case
    digit_key: NDArray[np.uint64]  # a hash of its digits alone, in any script
    last: NDArray[np.int64]  # the last visible character
    spaced_words: NDArray[np.int64]  # as `count_spaced_words` gives them, without a second pass
    size: NDArray[np.int64]  # in bytes of UTF-8
    echo: NDArray[np.int64]  # the most bytes in a row that each end a trigram which the text had before

    @cached_property
    def words(self) -> Words:
        return split_words(self.packed)

    def having(self, bits: int) -> NDArray[np.bool_]:
        """True for each text that holds any of these kinds of character."""
        return np.asarray(self.holds & bits != 0)

    def holding(self, is_sought: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """True for each text with a code point that is sought. None of ASCII may be."""
        return _holding(self.packed, self.size > self.packed.lengths, is_sought)

    def key(self) -> NDArray[np.uint64]:
        """A hash that is equal where the `plain_text` differs only in case, punctuation and spacing."""
        return combine_keys(self.letter_key, self.digit_key)


def scan_texts(texts: Sequence[str]) -> TextScan:
    """Scan the texts of one side."""
    packed = pack(texts)
    holds, letter_key, digit_key, *rest = _scan(packed, _signs(), characters().folded)
    rows = np.flatnonzero(holds & NOT_PLAIN_SIGN).tolist()
    if changed := {row: plain for row in rows if (plain := plain_text(texts[row])) != texts[row]}:
        rows, plain_texts = list(changed), pack(list(changed.values()))
        _, letter_key[rows], digit_key[rows], *_ = _scan(plain_texts, _signs(), characters().folded)
    return TextScan(texts, packed, holds, letter_key.view(np.uint64), digit_key.view(np.uint64), *rest)


def signs_of(texts: Sequence[str]) -> NDArray[np.int64]:
    """The `holds` of a scan, without the rest."""
    return np.asarray(_scan(pack(texts), _signs(), characters().folded)[0])


def code_points(text: str, among: frozenset[str]) -> str:
    """The first few characters of `among` that the text holds, written as U+2028."""
    held = among.intersection(text.replace("\r\n", "")) - {"\n"}
    return " ".join(f"U+{ord(character):04X}" for character in sorted(held)[:MAX_QUOTED])


@compiled()
def combine_keys(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A hash of two hashes, in that order, for each entry."""
    # Mixing the first on its own keeps two equal hashes from cancelling each other.
    return np.array([extended(extended(np.uint64(0), first[at]), second[at]) for at in range(len(first))])


@compiled()
def _holding(texts: Ragged, found: NDArray[np.bool_], is_sought: NDArray[np.bool_]) -> NDArray[np.bool_]:
    for text in np.flatnonzero(found):
        holds = False
        for code in texts.values[texts.starts[text] : texts.starts[text + 1]]:
            holds |= bool(is_sought[code])
        found[text] = holds
    return found


@cache
def _signs() -> NDArray[np.int64]:
    """The bits that each code point gives its text."""
    classes = characters().classes
    signs = np.zeros(len(classes), np.int64)
    signs[classes & (SPACE | INVISIBLE) == 0] = VISIBLE
    signs[classes & SPACE == 0] |= _NOT_A_SPACE
    signs[0x1C:0x20] = 0  # invisible, and `str.split` takes them for spaces
    signs[classes & LETTER != 0] |= LETTERS
    signs[classes & DIGIT != 0] |= DIGITS | _OPENS_DECORATION
    signs[0x80:] |= NOT_PLAIN_SIGN
    signs[0xC0:0x132] &= ~NOT_PLAIN_SIGN  # the commonest accented letters, which no form changes
    for start, last in EMOJI_RANGES:
        signs[start : last + 1] |= _OPENS_DECORATION | _CLOSES_DECORATION
    for members, bit in (
        (CONTROLS, CONTROL),
        (LINE_SEPARATORS - {"\r", "\n"}, LINE_SEPARATOR),
        ("<&[\\", MARKUP_SIGN),
        ("%{$_", PLACEHOLDER_SIGN),
        ("&@", NOT_PLAIN_SIGN),
        ("▁@", SUBWORD_SIGN),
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
        ("\r", np.arange(len(signs)) != ord("\n"), LINE_SEPARATOR),
        (".:", f"{ascii_letters}/", ADDRESS_SIGN),
        ("\"'U_B", "\"'+x-", ESCAPE_SIGN),
        (*WINDOWS_JOINTS, _MISREAD),
        (*MAC_JOINTS, _OTHERWISE_MISREAD),
        (np.arange(0x430, 0x450), np.arange(0x410, 0x430), _OTHERWISE_MISREAD),  # as KOI8-R turns case
        (np.flatnonzero(classes & SPACE), marks(), _LOOSE_MARK),
        (marks(), marks(), _DOUBLED_MARK),
        (marks(), BEFORE_OTHER_MARKS, _LATE_MARK),
        (alike, latin, _INTO_LATIN),
        (latin, alike, _OUT_OF_LATIN),
    ):
        for shift, codes in ((_FIRST, before), (_SECOND, after)):
            signs[pack([codes]).values if isinstance(codes, str) else codes] |= bit << shift
    return signs


@compiled(inline="always")
def next_trigram(trigram: int, code: int) -> tuple[int, np.uint64]:
    """The trigram that ends in this character, and its slot among `TRIGRAM_SLOTS`."""
    trigram = ((trigram << 8) | ((code ^ (code >> 8)) & 0xFF)) & 0xFFFFFF
    return trigram, np.uint64((trigram * 0x9E3779B1 >> 20) & (TRIGRAM_SLOTS - 1))


@compiled()
def _scan(texts: Ragged, signs: NDArray[np.int64], folded: NDArray[np.uint32]) -> NDArray[np.int64]:
    """The arrays of a `TextScan`. It masks where it could branch, since words end unpredictably."""
    found, last_text = np.zeros((7, len(texts.starts) - 1), np.int64), np.full(TRIGRAM_SLOTS, -1, np.int32)
    for text in range(found.shape[1]):
        codes: NDArray[np.uint32] = texts.values[texts.starts[text] : texts.starts[text + 1]]
        seen = letters = digits = runs = size = trigram = echo = longest_echo = 0
        before, previous = _SPACE, signs[_SPACE]
        for code in codes:
            sign, form = signs[code], int(folded[code])
            is_letter = -int(sign & LETTERS != 0)
            letters = (letters ^ form & is_letter) * (1 + (_FNV_PRIME - 1 & is_letter))
            if sign & DIGITS:
                digits = (digits ^ form) * _FNV_PRIME
            seen |= sign | (previous >> _FIRST & sign >> _SECOND & ~(_DOUBLED_MARK * (code != before)))
            runs += sign & ~previous & _NOT_A_SPACE != 0
            width = 1 + (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF)
            trigram, slot = next_trigram(trigram, form)
            echo = (echo + width) & -int(last_text[slot] == text)
            last_text[slot], longest_echo = text, max(longest_echo, echo)
            before, previous, size = code, sign, size + width
        seen |= previous >> _FIRST & signs[_SPACE] >> _SECOND
        first, last = _first_visible(codes, signs), _first_visible(codes[::-1], signs)
        if signs[first] & _OPENS_DECORATION or signs[last] & _CLOSES_DECORATION:
            seen |= DECORATION_SIGN
        found[:, text] = seen, letters, digits, last, runs, size, longest_echo
    return found


@compiled(inline="always")
def _first_visible(codes: NDArray[np.uint32], signs: NDArray[np.int64]) -> int:
    for code in codes:
        if signs[code] & VISIBLE:
            return int(code)
    return 0
