"""Signals from n-gram counts: is each side in its language, and do its words come in a natural order?"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.rank.signals.texts import Sides, Texts
from corpusscore.run_files import SIDES
from corpusscore.text.hashing import Keys, extended, slot_of
from corpusscore.text.ragged import Floats, Ragged, best_stretches, means

ORDER = 3
_START, _END, _ROOT = np.uint64(1 << 32), np.uint64(1 << 33), np.uint64(1)
# A symbol that was never seen is taken to be one of so many.
UNSEEN_SYMBOLS = 1000.0

# One letter of a foreign name must not outweigh the words around it.
MAX_NATS = 4.0


class Ngrams(NamedTuple):
    """N-gram counts, as a hash table of `text.hashing`."""

    table: Keys
    counts: Floats


class SymbolScores(NamedTuple):
    """Nats for each symbol, and for the end of each text."""

    surprisal: Floats  # given the symbols before it
    rarity: Floats  # surprisal by frequency alone
    cohesion: Floats  # how much oftener than chance it follows the symbols before it


def count_ngrams(texts: Ragged) -> Ngrams:
    size = 1 << 14
    while True:
        ngrams = Ngrams(np.zeros(size, np.uint64), np.zeros(size, np.float32))
        if _count(ngrams, texts):
            return ngrams
        size *= 4


class LeaveOneOut:
    """An n-gram model that scores each text without the counts of the same row of `own`, where `counted`."""

    def __init__(self, ngrams: Ngrams, own: Ragged, counted: NDArray[np.bool_]) -> None:
        self._ngrams, self._own, self._counted = ngrams, own, counted
        self._own_slots = _slots(ngrams.table, own)

    def score(self, texts: Ragged) -> SymbolScores:
        return SymbolScores(*np.log(self._ratios(texts)))

    def surprisal(self, texts: Ragged) -> Floats:
        return np.log(self._ratios(texts)[0])

    def _ratios(self, texts: Ragged) -> Floats:
        slots = self._own_slots if texts.values is self._own.values else _slots(self._ngrams.table, texts)
        left_out = np.zeros(len(self._ngrams.counts) * self._counted.any(), np.float32)
        return _chances(self._ngrams, slots, self._own_slots, self._counted, left_out)


@compiled()
def _fill_keys(texts: Ragged, text: int, keys: Keys) -> int:
    """Fill row p of `keys` with the n-grams that end at place p, shortest first. Return the rows filled.

    Place 0 is the start, and the last is the end. The empty n-gram in column 0 counts all places.
    """
    first, length = texts.starts[text], texts.starts[text + 1] - texts.starts[text]
    for place in range(length + 2):
        symbol = (
            _START if place == 0 else _END if place > length else np.uint64(texts.values[first + place - 1])
        )
        keys[place, 0] = _ROOT
        for order in range(1, ORDER + 1):
            keys[place, order] = extended(keys[place - 1, order - 1] if place else np.uint64(order), symbol)
    return length + 2


@compiled()
def _longest(texts: Ragged) -> int:
    longest = 0
    for text in range(len(texts.starts) - 1):
        longest = max(longest, texts.starts[text + 1] - texts.starts[text])
    return longest + 2


@compiled()
def _count(ngrams: Ngrams, texts: Ragged) -> bool:
    """Add the texts' n-grams to the table, or return False if it is too small."""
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


@compiled()
def _slots(table: Keys, texts: Ragged) -> Ragged:
    """The slots of the n-grams that end at each place of each text. The values are [places, ORDER]."""
    starts = texts.starts + 2 * np.arange(len(texts.starts))
    keys, slots = np.empty((_longest(texts), ORDER + 1), np.uint64), np.empty((starts[-1], ORDER), np.uint32)
    for text in range(len(starts) - 1):
        own = slots[starts[text] :]
        for place in range(_fill_keys(texts, text, keys)):
            for order in range(ORDER):
                own[place, order] = slot_of(table, keys[place, order + 1])
    return Ragged(slots, starts)


@compiled(error_model="numpy")
def _chances(
    ngrams: Ngrams, slots: Ragged, own: Ragged, counted: NDArray[np.bool_], left_out: Floats
) -> Floats:
    """The three ratios whose logarithms make `SymbolScores`. `left_out` is zeros, to work in."""
    table, totals = ngrams
    values = np.empty((3, len(slots.values) - len(counted)), np.float32)
    counts = np.empty((ORDER, _longest(slots)), np.float32)
    all_places, half, one = totals[slot_of(table, _ROOT)], np.float32(0.5), np.float32(1)
    for text in range(len(counted)):
        here = slots.values[slots.starts[text] : slots.starts[text + 1]]
        own_slots = own.values[own.starts[text] : own.starts[text + counted[text]]].ravel()
        for slot in own_slots:
            left_out[slot] += one
        for place in range(len(here)):
            for order in range(ORDER):
                slot = here[place, order]
                counts[order, place] = (
                    max(totals[slot] - left_out[slot], 0) if counted[text] else totals[slot]
                )
        for slot in own_slots:
            left_out[slot] = 0

        first, size = slots.starts[text] - text, len(here) - 1
        inverse, plain, cohesion = values[0, first:], values[1, first:], values[2, first:]
        whole = np.float32(max(all_places - len(own_slots) // ORDER, 0) + UNSEEN_SYMBOLS / 2)
        for at in range(size):
            inverse[at] = plain[at] = whole / (counts[0, at + 1] + half)
            cohesion[at] = one
        for order in range(1, ORDER):
            contexts, seen = counts[order - 1], counts[order, 1:]
            for at in range(size):
                context, chance = contexts[at], one / inverse[at]
                cohesion[at] *= (seen[at] + half) / (context * chance + half)
                # A context has about this many different followers, which Witten-Bell smoothing weighs.
                followers = one + np.float32(2) * np.sqrt(context)
                inverse[at] = (context + followers) / (seen[at] + followers * chance)
    return values


# What is counted. Endings stand in for parts of speech, which a small corpus has seen in most orders.
VIEWS: dict[str, Callable[[Texts], Ragged]] = {
    "letters": lambda side: side.letters,
    "forms": lambda side: Ragged(side.words.forms, side.words.starts),
    "endings": lambda side: Ragged(side.words.endings, side.words.starts),
}
NAMES = [f"{side}_{view}" for side in SIDES for view in VIEWS]


def fit_fluency(sides: Sides) -> dict[str, Ngrams]:
    return {
        f"{name}_{view}": count_ngrams(symbols(side))
        for name, side in zip(SIDES, sides, strict=True)
        for view, symbols in VIEWS.items()
    }


def fluency_signals(
    counts: Mapping[str, Ngrams], sides: Sides, own: Sides, counted: NDArray[np.bool_]
) -> Columns:
    columns: Columns = {}
    letters, own_letters = [side.letters for side in sides], [side.letters for side in own]
    by_side = letter_scores([counts[f"{name}_letters"] for name in SIDES], letters, own_letters, counted)
    for name, side, own_side, (surprisal, preference) in zip(SIDES, sides, own, by_side, strict=True):
        forms, endings = (
            LeaveOneOut(counts[f"{name}_{view}"], VIEWS[view](own_side), counted).score(VIEWS[view](side))
            for view in ("forms", "endings")
        )
        by_letter, by_word = side.letters.ended_starts, VIEWS["forms"](side).ended_starts
        signals: Columns = {
            "spelling": means(surprisal, by_letter),
            "language": means(preference, by_letter),
            "borrowing": np.divide(
                best_stretches(-preference, by_letter), np.diff(by_letter), dtype=np.float32
            ),
            "rarity": means(forms.rarity, by_word),
            "fluency": means(forms.cohesion, by_word),
            "grammar": means(endings.cohesion, by_word),
            "break": best_stretches(-endings.cohesion, by_word),
            "opening": endings.cohesion[by_word[:-1]],
            "closing": endings.surprisal[by_word[1:] - 1],
        }
        columns |= {f"{name}_{signal}": values for signal, values in signals.items()}
    return columns


def letter_scores(
    counts: Sequence[Ngrams], letters: Sequence[Ragged], own: Sequence[Ragged], counted: NDArray[np.bool_]
) -> list[tuple[Floats, Floats]]:
    """For the letters of each side: their surprisal there, and how much more it is on the other side."""
    models, scores = [LeaveOneOut(*each, counted) for each in zip(counts, own, strict=True)], []
    for side in range(2):
        here, there = (models[at].surprisal(letters[side]) for at in (side, 1 - side))
        scores.append((here, np.clip(there - here, -MAX_NATS, MAX_NATS)))
    return scores
