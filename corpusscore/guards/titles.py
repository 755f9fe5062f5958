"""Copies in title case, which are names in one corpus and untranslated labels in another."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from xxhash import xxh32_intdigest

from corpusscore.guards.markup import without_tags
from corpusscore.guards.placeholders import without_placeholders
from corpusscore.guards.sameness import plain_text

# With fewer words that the corpus translates, or a smaller share of them, a copy may well be a name.
MIN_TRANSLATED_WORDS = 3
MIN_TRANSLATED_SHARE = 0.6
# A word counts as translated if the target keeps it in no more than this share of its pairs.
MAX_KEPT_SHARE = 0.25
# The corpus must have so many titles, and translate this share of them, to say anything of a copied one.
MIN_TITLES = 10
MIN_TRANSLATED_TITLES = 0.7

_WORD = re.compile(r"[^\W\d_]{2,}")
# Interface strings mark a shortcut inside a word, as in S_chließen and E&xit.
_SHORTCUT = re.compile(r"[_&~](?=\w)")


def learn_translated_words(sources: Sequence[str], targets: Sequence[str]) -> frozenset[int]:
    """The keys of the words that these pairs translate, or none if they do not as a rule translate titles."""
    titles = [
        _words(one) != _words(other) for one, other in zip(sources, targets, strict=True) if _is_title(one)
    ]
    if len(titles) < MIN_TITLES or sum(titles) < MIN_TRANSLATED_TITLES * len(titles):
        return frozenset()
    uses, kept = Counter[str](), Counter[str]()
    for source, target in zip(sources, targets, strict=True):
        own, other = (set(_words(text)) for text in (source, target))
        if own != other:
            uses.update(own)
            kept.update(own & other)
    return frozenset(word_key(word) for word, count in uses.items() if kept[word] <= MAX_KEPT_SHARE * count)


def is_translatable(text: str, translated_words: Collection[int]) -> bool:
    """Whether the text is mostly of words that the corpus translates."""
    words = set(_words(without_placeholders(without_tags(plain_text(text)))))
    known = sum(word_key(word) in translated_words for word in words)
    return known >= max(MIN_TRANSLATED_WORDS, MIN_TRANSLATED_SHARE * len(words))


def word_key(word: str) -> int:
    """A hash to store in place of the word, which may be a name, or a sentence in a script without spaces."""
    return xxh32_intdigest(word.encode())


def _is_title(text: str) -> bool:
    words = text.split()
    capitalised = sum(map(str.istitle, words))
    return capitalised >= MIN_TRANSLATED_WORDS and sum(map(str.islower, words)) <= len(words) // 4


def _words(text: str) -> list[str]:
    return _WORD.findall(_SHORTCUT.sub("", text).lower())
