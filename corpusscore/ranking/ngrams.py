"""N-gram counts of characters or words, from which a text's own counts can be left out."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from corpusscore.alignment.hashing import Keys, extended, slot_of

Floats = NDArray[np.float32]

ORDER = 3
_START, _END, _ROOT = np.uint64(1 << 32), np.uint64(1 << 33), np.uint64(1)
# A symbol that was never seen is taken to be one of so many.
UNSEEN_SYMBOLS = 1000.0


class Symbols(NamedTuple):
    """Text i is `codes[starts[i]:starts[i + 1]]`."""

    codes: NDArray[np.uint32]
    starts: NDArray[np.int64]

    @property
    def ended_starts(self) -> NDArray[np.int64]:
        """Where each text's values begin, in an array that has one more for the end of each text."""
        return self.starts + np.arange(len(self.starts))


class Ngrams(NamedTuple):
    """A table in the sense of `alignment.hashing`."""

    table: Keys
    counts: Floats


class Judged(NamedTuple):
    """Nats for each symbol, and for the end of each text."""

    surprisal: Floats  # given the symbols before it
    rarity: Floats  # surprisal by frequency alone
    cohesion: Floats  # how much oftener than chance it follows the symbols before it


def count_ngrams(texts: Symbols) -> Ngrams:
    size = 1 << 14
    while True:
        ngrams = Ngrams(np.zeros(size, np.uint64), np.zeros(size, np.float32))
        if _count(ngrams, texts):
            return ngrams
        size *= 4


def judge_symbols(ngrams: Ngrams, texts: Symbols, own: Symbols, counted: NDArray[np.bool_]) -> Judged:
    """Judge each text without the counts of the same row of `own`, where `counted` says that they are in."""
    values = np.empty((3, len(texts.codes) + len(counted)), np.float32)
    _judge(ngrams, texts, own, counted, values)
    return Judged(*values)


@njit(cache=True, nogil=True)
def _fill_keys(texts: Symbols, text: int, keys: Keys) -> int:
    """Row p of `keys` gets the n-grams that end at place p, shortest first. Return the number of rows.

    Place 0 is the start, and the last is the end. The empty n-gram in column 0 counts all places.
    """
    first, length = texts.starts[text], texts.starts[text + 1] - texts.starts[text]
    for place in range(length + 2):
        symbol = (
            _START if place == 0 else _END if place > length else np.uint64(texts.codes[first + place - 1])
        )
        keys[place, 0] = _ROOT
        for order in range(1, ORDER + 1):
            keys[place, order] = extended(keys[place - 1, order - 1] if place else np.uint64(order), symbol)
    return length + 2


@njit(cache=True, nogil=True)
def _longest(texts: Symbols) -> int:
    longest = 0
    for text in range(len(texts.starts) - 1):
        longest = max(longest, texts.starts[text + 1] - texts.starts[text])
    return longest + 2


@njit(cache=True, nogil=True)
def _count(ngrams: Ngrams, texts: Symbols) -> bool:
    """False if the table is too small."""
    keys = np.empty((_longest(texts), ORDER + 1), np.uint64)
    used = 0
    for text in range(len(texts.starts) - 1):
        for place in range(_fill_keys(texts, text, keys)):
            for order in range(ORDER + 1):
                slot = slot_of(ngrams.table, keys[place, order])
                used += ngrams.table[slot] == 0
                if 2 * used > len(ngrams.table):
                    return False
                ngrams.table[slot] = keys[place, order]
                ngrams.counts[slot] += 1
    return True


@njit(cache=True, nogil=True, fastmath=True)
def _judge(ngrams: Ngrams, texts: Symbols, own: Symbols, counted: NDArray[np.bool_], values: Floats) -> None:
    keys = np.empty((max(_longest(texts), _longest(own)), ORDER + 1), np.uint64)
    own_slots = np.empty(keys.shape, np.int64)
    left_out = np.zeros(len(ngrams.counts), np.float32)
    counts = np.empty(keys.shape, np.float32)
    at = 0
    for text in range(len(counted)):
        own_places = _fill_keys(own, text, keys) if counted[text] else 0
        for place in range(own_places):
            for order in range(ORDER + 1):
                own_slots[place, order] = slot_of(ngrams.table, keys[place, order])
                left_out[own_slots[place, order]] += 1
        for place in range(_fill_keys(texts, text, keys)):
            for order in range(ORDER + 1):
                slot = slot_of(ngrams.table, keys[place, order])
                counts[place, order] = max(ngrams.counts[slot] - left_out[slot], 0)
            if place:
                _judge_place(counts, place, values, at)
                at += 1
        for place in range(own_places):
            for order in range(ORDER + 1):
                left_out[own_slots[place, order]] = 0


@njit(cache=True, nogil=True, fastmath=True)
def _judge_place(counts: Floats, place: int, values: Floats, at: int) -> None:
    plain = (counts[place, 1] + 0.5) / (counts[place, 0] + UNSEEN_SYMBOLS / 2)
    chance, cohesion = plain, 1.0
    for order in range(2, ORDER + 1):
        context = counts[place - 1, order - 1]
        cohesion *= (counts[place, order] + 0.5) / (context * chance + 0.5)
        # A context has about this many different followers, which is what Witten-Bell smoothing weighs.
        followers = 1 + 2 * np.sqrt(context)
        chance = (counts[place, order] + followers * chance) / (context + followers)
    values[0, at], values[1, at], values[2, at] = -np.log(chance), -np.log(plain), np.log(cohesion)
