"""Texts as their letters and digits alone, and an index that finds sentences in that form."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.text.characters import DENSE, DIGIT, LETTER, UNSPACED, UPPER, Characters, characters, pack
from corpusscore.text.hashing import Keys, extended, slot_of, tabulate
from corpusscore.text.ragged import Ragged

# What a letter and a word add to a text's weight, so that scripts weigh alike.
LETTER_WEIGHT, WORD_WEIGHT, UNSPACED_WEIGHT, SYLLABLE_WEIGHT, HAN_WEIGHT = 2, 6, 3, 5, 8
# A text of this weight is evidence within a longer one: five words of 20 letters, or nine Han characters.
EVIDENCE = 70
MIN_LETTERS = -(-EVIDENCE // HAN_WEIGHT)
# With fewer letters it may be a turn of phrase, as in "we thank you for your support today". Then it does
# not count where a word in lower case shows that the sentence around it goes on.
MIN_RUN_ON_LETTERS = 40

# What lies before a letter.
_SAME_WORD, _WORD_BREAK, _CLAUSE_BREAK = range(3)
_SPACE, _COMMA = ord(" "), ord(",")
_LAST_CASED = 0x58F  # Latin, Greek, Cyrillic and Armenian
_SYLLABARIES = ((0x1200, 0x137F), (0x3040, 0x30FF), (0xAC00, 0xD7A3))  # Ethiopic, kana, Hangul


class Letters(NamedTuple):
    """The letters and digits of many texts, in lower case. Text i has those at `starts[i]:starts[i + 1]`."""

    codes: NDArray[np.uint32]
    breaks: NDArray[np.uint8]  # what lies before each, and after the last
    starts: NDArray[np.int64]
    weights: NDArray[np.int64]  # of each text; 0 without a letter


class SentenceIndex(NamedTuple):
    """Sentences and paragraphs, hashed for `matches`."""

    sentences: Keys  # a hash table, as are the next two
    beginnings: Keys  # their first MIN_LETTERS letters, and twice and four times as many, and so on
    phrases: Keys  # the texts under the weight of EVIDENCE
    paragraphs: Letters
    places: NDArray[np.int64]  # where their words start, in the order of the next field
    openings: Keys  # sorted: the MIN_LETTERS letters from each place


def letters_of(texts: Sequence[str]) -> Letters:
    return _fold(pack(texts), characters(), _weights())


def index_sentences(sentences: Sequence[str], paragraphs: Sequence[str]) -> SentenceIndex:
    keys = _sentence_keys(letters_of(sentences))
    whole, beginnings, phrases = (tabulate(each, np.empty((len(each), 0), np.float32))[0] for each in keys)
    letters = letters_of(paragraphs)
    places = np.flatnonzero(letters.breaks[:-MIN_LETTERS])
    openings = _opening_keys(letters.codes, places)
    order = openings.argsort()
    return SentenceIndex(whole, beginnings, phrases, letters, places[order], openings[order])


@compiled()
def matches(texts: Letters, index: SentenceIndex, min_weight: int) -> NDArray[np.bool_]:
    """True for each text that holds a sentence, is a phrase of `min_weight`, or is part of a paragraph."""
    found = np.zeros(len(texts.weights), np.bool_)
    for text, weight in enumerate(texts.weights):
        first, stop = texts.starts[text], texts.starts[text + 1]
        if weight >= min_weight and (stop - first) * LETTER_WEIGHT < EVIDENCE:
            found[text] = index.phrases[slot_of(index.phrases, _key(texts.codes, first, stop))] != 0
        if weight >= EVIDENCE:
            found[text] |= _is_in_paragraph(texts.codes[first:stop], index)
        found[text] |= _holds_sentence(texts, first, stop, index.sentences, index.beginnings)
    return found


@compiled(_nrt=False)  # without counting references in its loop
def _holds_sentence(texts: Letters, first: int, stop: int, sentences: Keys, beginnings: Keys) -> bool:
    """From each word, read on for as long as some sentence begins so."""
    codes, breaks = texts.codes, texts.breaks
    for start in range(first, stop - MIN_LETTERS + 1):
        if breaks[start]:
            key, checked = _key(codes, start, start + MIN_LETTERS - 1), MIN_LETTERS
            for end in range(start + MIN_LETTERS, stop + 1):
                key = extended(key, np.uint64(codes[end - 1]))
                if end - start == checked:
                    if not beginnings[slot_of(beginnings, key)]:
                        break
                    checked *= 2
                if _stands_apart(breaks, start, end) and sentences[slot_of(sentences, key)]:
                    return True
    return False


@compiled()
def _is_in_paragraph(codes: NDArray[np.uint32], index: SentenceIndex) -> bool:
    key, paragraphs = _key(codes, 0, MIN_LETTERS), index.paragraphs
    for at in range(np.searchsorted(index.openings, key), np.searchsorted(index.openings, key, "right")):
        start, end = index.places[at], index.places[at] + len(codes)
        if end <= len(paragraphs.codes) and _stands_apart(paragraphs.breaks, start, end):  # noqa: SIM102
            if np.array_equal(paragraphs.codes[start:end], codes):
                return True
    return False


@compiled(inline="always")
def _stands_apart(breaks: NDArray[np.uint8], start: int, end: int) -> bool:
    needed = _CLAUSE_BREAK if end - start < MIN_RUN_ON_LETTERS else _WORD_BREAK
    return bool(min(breaks[start], breaks[end]) >= needed)


@compiled(inline="always")
def _key(codes: NDArray[np.uint32], start: int, stop: int) -> np.uint64:
    key = np.uint64(0)
    for at in range(start, stop):
        key = extended(key, np.uint64(codes[at]))
    return key


@compiled()
def _opening_keys(codes: NDArray[np.uint32], places: NDArray[np.int64]) -> Keys:
    return np.array([_key(codes, place, place + MIN_LETTERS) for place in places], np.uint64)


@compiled()
def _sentence_keys(texts: Letters) -> tuple[Keys, Keys, Keys]:
    """The keys of the texts for the first three fields of `SentenceIndex`."""
    whole, beginnings = np.zeros(len(texts.weights), np.uint64), []
    for text, weight in enumerate(texts.weights):
        first, stop, checked = texts.starts[text], texts.starts[text + 1], MIN_LETTERS
        whole[text] = _key(texts.codes, first, stop)
        while weight >= EVIDENCE and first + checked <= stop:
            beginnings.append(_key(texts.codes, first, first + checked))
            checked *= 2
    is_long = texts.weights >= EVIDENCE
    return whole[is_long], np.array(beginnings, np.uint64), whole[~is_long & (texts.weights > 0)]


@cache
def _weights() -> NDArray[np.uint8]:
    classes = characters().classes
    weights = np.where(classes & (LETTER | DIGIT), LETTER_WEIGHT, 0).astype(np.uint8)
    weights[classes & UNSPACED != 0] = UNSPACED_WEIGHT
    for first, last in _SYLLABARIES:
        weights[first : last + 1][weights[first : last + 1] > 0] = SYLLABLE_WEIGHT
    weights[classes & DENSE != 0] = HAN_WEIGHT
    return weights


@compiled()
def _fold(texts: Ragged, table: Characters, weights: NDArray[np.uint8]) -> Letters:
    codes: NDArray[np.uint32] = texts.values
    starts, (classes, folded) = texts.starts, table
    letters, breaks = np.empty(len(codes), np.uint32), np.empty(len(codes) + 1, np.uint8)
    kept_starts, totals = np.zeros(len(starts), np.int64), np.zeros(len(starts) - 1, np.int64)
    kept = 0
    for text in range(len(totals)):
        before, total, has_letter, gap = 0, 0, 0, _CLAUSE_BREAK
        for code in codes[starts[text] : starts[text + 1]]:
            kind = classes[code]
            if not weights[code]:
                gap = max(gap, _WORD_BREAK if code in (_SPACE, _COMMA) else _CLAUSE_BREAK)
                continue
            if gap or kind != before or kind & UNSPACED:
                is_glued = (kind ^ before) & DIGIT or kind & ~before & UPPER or (kind | before) & UNSPACED
                if is_glued or (gap and (kind & (UPPER | DIGIT) or code > _LAST_CASED)):
                    gap = _CLAUSE_BREAK
                total += WORD_WEIGHT * (gap != _SAME_WORD and kind & (LETTER | UNSPACED) == LETTER)
                has_letter |= kind & LETTER
            letters[kept], breaks[kept] = folded[code], gap
            kept, total, before, gap = kept + 1, total + weights[code], kind, _SAME_WORD
        kept_starts[text + 1], totals[text] = kept, total * has_letter
    breaks[kept] = _CLAUSE_BREAK
    return Letters(letters[:kept], breaks[: kept + 1], kept_starts, totals)
