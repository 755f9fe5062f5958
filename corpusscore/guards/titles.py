"""Copies in title case, which are names in one corpus and untranslated labels in another."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from corpusscore.guards.markup import without_tags
from corpusscore.guards.normalisation import plain_text
from corpusscore.guards.placeholders import without_placeholders
from corpusscore.text.characters import pack
from corpusscore.text.words import PLAIN, split_words

# With fewer words that the corpus translates, or a smaller share of them, a copy may well be a name.
MIN_TRANSLATED_WORDS = 3
MIN_TRANSLATED_SHARE = 0.6
# A word counts as translated if the target keeps it in no more than this share of its pairs.
MAX_KEPT_SHARE = 0.25
# The corpus must have so many titles, and translate this share of them, to say anything of a copied one.
MIN_TITLES = 10
MIN_TRANSLATED_TITLES = 0.7

_WORD = re.compile(r"[^\W\d_]{2,}")
# Interface strings show a shortcut inside a word, as in S_chließen and E&xit.
_SHORTCUT = re.compile(r"[_&~](?=\w)")


def learn_translated_words(sources: Sequence[str], targets: Sequence[str]) -> frozenset[int]:
    """The keys of the words that these pairs translate, or none if they do not as a rule translate titles."""
    titles = [
        _words(one) != _words(other) for one, other in zip(sources, targets, strict=True) if _is_title(one)
    ]
    if len(titles) < MIN_TITLES or sum(titles) < MIN_TRANSLATED_TITLES * len(titles):
        return frozenset()
    (own, spelt, spans), (other, _, _) = _word_uses(sources), _word_uses(targets)
    is_kept, is_added = np.isin(own, other, True), ~np.isin(other, own, True)
    # A copy shows nothing of which words are translated.
    uses = np.flatnonzero(np.isin(own >> 32, np.append(own[~is_kept], other[is_added]) >> 32))
    _, firsts, words = np.unique(own[uses].astype(np.uint32), return_index=True, return_inverse=True)
    translated = uses[firsts[np.bincount(words, is_kept[uses]) <= MAX_KEPT_SHARE * np.bincount(words)]]
    return frozenset(word_key(spelt[start:end]) for start, end in spans[translated].tolist())


def is_translatable(text: str, translated_words: Collection[int]) -> bool:
    """Whether the text is mostly of words that the corpus translates."""
    words = set(_words(without_placeholders(without_tags(plain_text(text)))))
    known = sum(word_key(word) in translated_words for word in words)
    return known >= max(MIN_TRANSLATED_WORDS, MIN_TRANSLATED_SHARE * len(words))


def word_key(word: str) -> int:
    """A hash to store in place of the word, which may be a name, or a sentence in a script without spaces."""
    return xxh32_intdigest(word.encode())


def _word_uses(texts: Sequence[str]) -> tuple[NDArray[np.int64], str, NDArray[np.int64]]:
    """Each text's distinct words, as its row above a 32-bit hash; the texts joined; and the words' spans."""
    texts = [_SHORTCUT.sub("", text).lower() for text in texts]
    words = split_words(packed := pack(texts))
    rows = np.repeat(np.arange(len(texts)), np.diff(words.starts))
    spans = words.spans + packed.starts[rows, None]
    # A form's hash ignores accents, and the sum of its code points does not.
    sums = np.append(np.uint32(0), packed.values).cumsum(dtype=np.uint32)
    uses = rows << 32 | (words.forms + sums[spans[:, 1]] - sums[spans[:, 0]])
    chosen = np.flatnonzero((words.shapes == PLAIN) & (spans[:, 1] - spans[:, 0] > 1))
    uses, firsts = np.unique(uses[chosen], return_index=True)
    return uses, "".join(texts), spans[chosen[firsts]]


def _is_title(text: str) -> bool:
    words = text.split()
    capitalised = sum(map(str.istitle, words))
    return capitalised >= MIN_TRANSLATED_WORDS and sum(map(str.islower, words)) <= len(words) // 4


def _words(text: str) -> list[str]:
    return _WORD.findall(_SHORTCUT.sub("", text).lower())
