"""The two ideas of a word: words of any script, and what lies between spaces.

`split_words` finds words with no knowledge of the language. A word is a run of letters, a run of digits, or
one punctuation mark. Where a script has no spaces, a Han character is a word, a run of one kana script is a
word, and Thai, Lao, Khmer, Myanmar and Tibetan become overlapping pairs of letter clusters. `count_words`
estimates how many words a reader would see, so it leaves out numbers, marks and addresses.

`count_spaced_words` counts what lies between spaces, as word budgets and length limits do. To it, a whole
Chinese sentence is one word.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.text import characters as classes
from corpusscore.text.characters import (
    INVISIBLE,
    LETTER,
    PUNCTUATION,
    SPACE,
    UNSPACED,
    UPPER,
    characters,
    pack,
)
from corpusscore.text.ragged import Ragged

if TYPE_CHECKING:
    import pyarrow as pa

# In a script without spaces, about this many letters make a word.
UNSPACED_LETTERS_PER_WORD = 4

# Cutting words to this many letters joins inflected forms, which a small corpus cannot afford to keep apart.
STEM_LETTERS = 5

# Values of `Words.shapes`.
PLAIN, CAPITALISED, NUMBER, MARK = range(4)

# What a character does to a word. Those from _LETTER on form runs with their like.
_BREAK, _SILENT, _SIGN, _HAN, _CLUSTERED, _ATTACHED, _LETTER, _HANGUL, _HIRAGANA, _KATAKANA, _DIGIT = range(
    11
)
_QUOTATION_MARKS = "\"'`«»‘’‚“”„‹›「」『』"
_PRIME = 16777619
_MASK = 0xFFFFFFFF
_ONE = np.uint64(1)


class Words(NamedTuple):
    """The words of many texts, as hashes. Those of text i are at `starts[i]:starts[i + 1]` in each array."""

    keys: NDArray[np.uint32]  # a hash of the stem, without case or accents
    starts: NDArray[np.int64]
    forms: NDArray[np.uint32]  # a hash of the whole word, with its capital
    endings: NDArray[np.uint32]  # a hash of the capital and the last two letters; of a short word, all of it
    shapes: NDArray[np.uint8]  # PLAIN, CAPITALISED, NUMBER or MARK
    spans: NDArray[np.int32]  # [words, 2]: the offsets in its text at which each word starts and ends

    @property
    def stems(self) -> Ragged:
        return Ragged(self.keys, self.starts)


class WordCounts(NamedTuple):
    """For each text, how many words of running text it has."""

    words: NDArray[np.int64]  # tokens of nothing but letters and punctuation
    plain_words: NDArray[np.int64]  # those without a capital, which are unlikely to be names


def split_words(texts: Sequence[str] | Ragged) -> Words:
    """The words of each text, given as strings or as packed code points."""
    return _split(texts if isinstance(texts, Ragged) else pack(texts), *_tables(), characters().classes)


def count_words(texts: Sequence[str]) -> WordCounts:
    """The words of running text in each text. In a script without spaces, a few letters count as one."""
    return _count_words(pack(texts), characters().classes)


def count_spaced_words(texts: "Sequence[str] | pa.Array") -> NDArray[np.int64]:
    """How many runs of characters lie between the spaces of each text: `len(text.split())`, in bulk."""
    import pyarrow as pa
    import pyarrow.compute as pc

    trimmed = pc.utf8_trim_whitespace(texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string()))
    counts = np.asarray(pc.list_value_length(pc.utf8_split_whitespace(trimmed)), np.int64)
    return np.where(np.asarray(pc.equal(trimmed, "")), 0, counts)


def plain_codes(text: Ragged) -> NDArray[np.uint32]:
    """The code points without case or accents, and with one form of each digit and of quotation marks."""
    return _tables()[1][text.values]


@cache
def _tables() -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """Each code point's role in a word, and its plain form."""
    kinds, plain = characters().classes, characters().folded.copy()
    roles = np.full(len(kinds), _SIGN, np.uint8)
    for bit, role in (
        (classes.SPACE, _BREAK),
        (classes.INVISIBLE, _SILENT),
        (classes.DIGIT, _DIGIT),
        (classes.LETTER, _LETTER),
        (classes.UNSPACED, _CLUSTERED),
        (classes.DENSE, _HAN),
    ):
        roles[kinds & bit > 0] = role
    roles[0x3041:0x30A0], roles[0x30A1:0x30FB], roles[0x30FC:0x3100] = _HIRAGANA, _KATAKANA, _KATAKANA
    roles[0xFF66:0xFFA0], roles[0xAC00:0xD7A4] = _KATAKANA, _HANGUL
    for code in np.flatnonzero(roles == _CLUSTERED).tolist():
        if unicodedata.category(chr(code)).startswith("M"):
            roles[code] = _ATTACHED
    # Accents, Hebrew points and Arabic vowel signs: the same word is written with and without them.
    roles[0x0300:0x0370] = roles[0x05B0:0x05BE] = roles[0x064B:0x0653] = _SILENT
    for code in (*range(0xC0, 0x250), *range(0x1E00, 0x1F00), *range(0xFF01, 0xFF5F)):
        plain[code] = plain[ord(unicodedata.normalize("NFKD", chr(code))[0])]
    for signs, form in (
        (_QUOTATION_MARKS, '"'),
        ("。।۔።։។။", "."),
        ("、،", ","),
        ("؟", "?"),
        ("؛", ";"),
        ("–—‐‑", "-"),
    ):
        plain[[ord(sign) for sign in signs]] = ord(form)
    return roles, plain


@compiled()
def _split(
    texts: Ragged, roles: NDArray[np.uint8], plain: NDArray[np.uint32], kinds: NDArray[np.uint16]
) -> Words:
    codes, text_starts = texts
    keys, forms, endings = np.empty((3, len(codes)), np.uint32)
    shapes, spans = np.empty(len(codes), np.uint8), np.empty((len(codes), 2), np.int32)
    starts = np.zeros(len(text_starts), np.int64)
    count = np.uint64(0)
    for text in range(len(text_starts) - 1):
        own = codes[text_starts[text] : text_starts[text + 1]]
        at, end = np.uint64(0), np.uint64(len(own))  # numba tests a signed index for wrapping around
        cluster = 0  # the hash of the letter cluster just before, if there is one
        while at < end:
            role = roles[own[at]]
            if role <= _SILENT:
                cluster = cluster if role == _SILENT else 0
                at += _ONE
                continue
            capital = 1 if kinds[own[at]] & classes.UPPER else 0
            clustered = role in (_CLUSTERED, _ATTACHED)
            goes_on = _ATTACHED if clustered else role if role >= _LETTER else 255
            longest = 2 if role == _HANGUL else 99 if role == _DIGIT else STEM_LETTERS
            spans[count, 0], last, before_last, letters = at, int(plain[own[at]]), 0, 1
            whole = stem = (last * _PRIME + 1) & _MASK
            at += _ONE
            while at < end:
                if roles[own[at]] == goes_on:
                    before_last, last = last, int(plain[own[at]])
                    whole = ((whole ^ last) * _PRIME + 1) & _MASK
                    stem ^= (stem ^ whole) & (letters - longest) >> 63  # a branch would often be mispredicted
                    letters += 1
                elif roles[own[at]] != _SILENT:
                    break
                at += _ONE
            ending = 0 if role == _DIGIT else whole if letters <= 3 else (before_last * _PRIME + last) * 31
            if clustered:
                stem = (whole + cluster * 40503) & _MASK
            cluster = whole if clustered else 0
            keys[count] = stem
            forms[count] = 0 if role == _DIGIT else (whole + capital) & _MASK
            endings[count] = (ending + capital) & _MASK
            shapes[count] = NUMBER if role == _DIGIT else MARK if role == _SIGN else capital
            spans[count, 1] = at
            count += _ONE
        starts[text + 1] = count
    used = starts[-1]
    keys, forms, endings = keys[:used].copy(), forms[:used].copy(), endings[:used].copy()
    return Words(keys, starts, forms, endings, shapes[:used].copy(), spans[:used].copy())


@compiled()
def _count_words(texts: Ragged, classes: NDArray[np.uint16]) -> WordCounts:
    codes, starts = texts
    words, plain_words = np.zeros((2, len(starts) - 1), np.int64)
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
    return WordCounts(words, plain_words)
