"""One side of many pairs, in the forms that the signals read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.io.chunk import Pairs
from corpusscore.text.characters import LETTER, characters, pack
from corpusscore.text.hashing import extended
from corpusscore.text.ragged import Ragged
from corpusscore.text.words import CAPITALISED, Words, plain_codes, split_words

_KEY_BLOCK = 8192
# Near duplicates are found by MinHash on word bigrams: so many keys, each of so many minima. Two pairs of
# twenty words a side that differ in one word share a key 97 times in 100, and with a third in common 3 times.
MINHASH_KEYS, MINIMA_A_KEY = 8, 5
# A pair with fewer words is much like many others, and one word of it is worth learning.
MIN_NEAR_WORDS = 14


@dataclass(frozen=True)
class Texts:
    """The same texts as characters, letters and words."""

    characters: Ragged  # every character as it stands
    letters: Ragged
    plain: Ragged  # every character, without case or accents
    words: Words

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        packed = pack(texts)
        plain = Ragged(plain_codes(packed), packed.starts)
        return cls(packed, letters_of(packed), plain, split_words(packed))


def select_pairs(pairs: Pairs, rows: Sequence[int]) -> Pairs:
    return [pairs[0][row] for row in rows], [pairs[1][row] for row in rows]


def letters_of(texts: Sequence[str] | Ragged) -> Ragged:
    """Letters without case, and one space for each run of anything else that follows a letter."""
    return _letters(texts if isinstance(texts, Ragged) else pack(texts), *characters())


@compiled()
def _letters(texts: Ragged, classes: NDArray[np.uint16], folded: NDArray[np.uint32]) -> Ragged:
    letters, starts, count = np.empty(len(texts.values), np.uint32), np.zeros_like(texts.starts), 0
    for text in range(len(starts) - 1):
        follows_letter = False
        for code in texts.values[texts.starts[text] : texts.starts[text + 1]]:
            is_letter = bool(classes[code] & LETTER)
            letters[count] = folded[code] if is_letter else ord(" ")
            count, follows_letter = count + (is_letter | follows_letter), is_letter
        starts[text + 1] = count
    return Ragged(letters[:count], starts)


Sides = tuple[Texts, Texts]


def wording_keys(sources: Sequence[str], targets: Sequence[str]) -> NDArray[np.uint64]:
    """A hash of each pair's words, without case, digits or punctuation.

    Pairs with one key would defeat leave-one-out, so the fitting takes one of them and counts all as seen.
    """
    blocks = (slice(first, first + _KEY_BLOCK) for first in range(0, max(len(sources), 1), _KEY_BLOCK))
    return np.concatenate(
        [keys_of_words(split_words(sources[rows]), split_words(targets[rows])) for rows in blocks]
    )


def keys_of_words(source: Words, target: Words) -> NDArray[np.uint64]:
    keys = np.ones(len(source.starts) - 1, np.uint64)
    _mix_words(keys, source)
    _mix_words(keys, target)
    return keys


@compiled()
def minhash_keys(source: Words, target: Words) -> NDArray[np.uint64]:
    """[pairs, MINHASH_KEYS]: keys of which near duplicates share one. Those of a short pair are 0."""
    keys = np.zeros((len(source.starts) - 1, MINHASH_KEYS), np.uint64)
    bigrams = np.empty(len(source.forms) + len(target.forms), np.uint64)
    for pair in range(len(keys)):
        count = 0
        for words in (source, target):
            before = np.uint64(1)
            for at in range(words.starts[pair], words.starts[pair + 1]):
                if words.shapes[at] <= CAPITALISED:
                    word = np.uint64(words.forms[at] - words.shapes[at])
                    bigrams[count], before = extended(before, word), extended(np.uint64(1), word)
                    count += 1
        for number in range(MINHASH_KEYS * MINIMA_A_KEY if count >= MIN_NEAR_WORDS else 0):
            least = np.uint64(2**63)
            for at in range(count):
                bigrams[at] = extended(bigrams[at], np.uint64(number))
                least = min(least, bigrams[at])
            keys[pair, number % MINHASH_KEYS] = extended(keys[pair, number % MINHASH_KEYS], least)
    return keys


@compiled()
def _mix_words(keys: NDArray[np.uint64], words: Words) -> None:
    for text in range(len(keys)):
        for at in range(words.starts[text], words.starts[text + 1]):
            if words.shapes[at] <= CAPITALISED:
                keys[text] = extended(keys[text], np.uint64(words.forms[at] - words.shapes[at]))
        keys[text] = extended(keys[text], np.uint64(0))
