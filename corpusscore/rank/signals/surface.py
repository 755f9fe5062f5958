"""Signals that need nothing fitted: lengths, shapes, and what the two sides have in common."""

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.rank.signals.texts import Sides, Texts
from corpusscore.run_files import SIDES
from corpusscore.text.characters import LETTER, UPPER, characters
from corpusscore.text.ragged import Floats, Ragged, Starts, means, sums
from corpusscore.text.words import CAPITALISED, MARK, NUMBER, PLAIN, Words

# Added to both lengths, since a few characters say little about a ratio.
LENGTH_SMOOTHING = 4
# Any sentence may say a shorter word twice. Such a word is a repeat only after the same word as before.
REPEATED_LETTERS = 5
_BUCKET_BITS = 16


def surface_signals(sides: Sides) -> Columns:
    source, target = sides
    lengths = [np.log(np.diff(side.characters.starts) + LENGTH_SMOOTHING, dtype=np.float32) for side in sides]
    words = [np.log1p(sums(side.words.shapes != MARK, side.words.starts)) for side in sides]
    marks = [_of_shape(side, MARK) for side in sides]
    columns = {
        "length": (lengths[0] + lengths[1]) / 2,
        "length_ratio": lengths[1] - lengths[0],
        "word_ratio": words[1] - words[0],
        "sentence_ratio": np.log(_sentences(target) / _sentences(source)),
        "shortest_side": np.minimum(*words),
        "overlap": _dice(source.plain, target.plain, 3),
        "copied_words": _dice(_of_shape(source, PLAIN), _of_shape(target, PLAIN), 1),
        "copied_names": _dice(_of_shape(source, CAPITALISED), _of_shape(target, CAPITALISED), 1),
        "number_mismatch": _mismatch(*(_of_shape(side, NUMBER) for side in sides)),
        "punctuation_mismatch": _mismatch(*marks),
        "repeat_mismatch": np.abs(np.log1p(_repeats(source.words)) - np.log1p(_repeats(target.words))),
        "opening_mismatch": (_edge(source, last=False) != _edge(target, last=False)).astype(np.float32),
        "closing_mismatch": (_edge(source, last=True) != _edge(target, last=True)).astype(np.float32),
    }
    for name, side in zip(SIDES, sides, strict=True):
        kinds, shapes = characters().classes[side.characters.values], side.words.shapes
        columns[f"{name}_letters"] = means(kinds & LETTER > 0, side.characters.starts)
        columns[f"{name}_upper_case"] = means(kinds & UPPER > 0, side.characters.starts)
        columns[f"{name}_capitalised"] = means(shapes == CAPITALISED, side.words.starts)
        columns[f"{name}_digits"] = means(shapes == NUMBER, side.words.starts)
    return columns


def surface_clues(side: Texts, other: Texts) -> Columns:
    """Each word's shape, and the share of its letter triples that the other side has, as cognates do."""
    words = side.words
    shapes = {"capitalised": CAPITALISED, "number": NUMBER, "mark": MARK}
    clues = {name: (words.shapes == shape).astype(np.float32) for name, shape in shapes.items()}
    return {**clues, "cognate": _cognates(side.plain, words.starts, words.spans, other.plain)}


def _of_shape(side: Texts, shape: int) -> Ragged:
    words = side.words
    chosen = words.shapes == shape
    return Ragged(words.keys[chosen], np.concatenate([[0], np.cumsum(chosen)])[words.starts])


def _sentences(side: Texts) -> Floats:
    """The sentences of each text: one, and one more for each full stop that a space and text follow."""
    codes, starts = side.plain
    inner = np.zeros(len(codes) + 1, bool)
    inner[:-2] = np.isin(codes[:-1], [ord(sign) for sign in ".!?"]) & (codes[1:] == ord(" "))
    inner[starts[1:] - 1] = False
    return 1 + sums(inner, starts)


def _edge(side: Texts, last: bool) -> np.ndarray:
    """The punctuation mark at one end of each text, or else the shape of the word there."""
    words = side.words
    if not len(words.keys):
        return np.zeros(len(words.starts) - 1)
    at = np.clip(words.starts[1:] - 1 if last else words.starts[:-1], 0, len(words.keys) - 1)
    shapes = np.where(words.shapes[at] == CAPITALISED, PLAIN, words.shapes[at]) if last else words.shapes[at]
    return np.where(np.diff(words.starts) > 0, np.where(shapes == MARK, words.keys[at], shapes), 0)


def _sizes(one: Starts, other: Starts, order: int) -> Floats:
    return np.maximum(np.diff([one, other]) - order + 1, 0).sum(axis=0, dtype=np.float32)


def _dice(one: Ragged, other: Ragged, order: int) -> Floats:
    """The share of the two sides' n-grams that both have."""
    return np.divide(2 * _shared(one, other, order), np.maximum(_sizes(one.starts, other.starts, order), 1))


def _mismatch(one: Ragged, other: Ragged) -> Floats:
    """The share of symbols that one side alone has, damped where there are few."""
    sizes = _sizes(one.starts, other.starts, 1)
    return (sizes - 2 * _shared(one, other, 1)) / (sizes + 1)


@compiled()
def _shared(one: Ragged, other: Ragged, order: int) -> Floats:
    shared = np.zeros(len(one.starts) - 1, np.float32)
    buckets = np.zeros(1 << _BUCKET_BITS, np.int32)
    for pair in range(len(shared)):
        for at in range(one.starts[pair], one.starts[pair + 1] - order + 1):
            buckets[_bucket(one, at, order)] += 1
        for at in range(other.starts[pair], other.starts[pair + 1] - order + 1):
            bucket = _bucket(other, at, order)
            if buckets[bucket]:
                buckets[bucket] -= 1
                shared[pair] += 1
        for at in range(one.starts[pair], one.starts[pair + 1] - order + 1):
            buckets[_bucket(one, at, order)] = 0
    return shared


@compiled()
def _repeats(words: Words) -> Floats:
    """How many words of each text say again what it has said."""
    repeats, stems = np.zeros(len(words.starts) - 1, np.float32), Ragged(words.keys, words.starts)
    seen_in = np.full((2, 1 << _BUCKET_BITS), -1, np.int32)
    for text in range(len(repeats)):
        for at in range(words.starts[text], words.starts[text + 1]):
            word, phrase = _bucket(stems, at, 1), _bucket(stems, max(at - 1, words.starts[text]), 1)
            phrase = (phrase * 40503 + word) % (1 << _BUCKET_BITS)
            is_long = words.spans[at, 1] - words.spans[at, 0] >= REPEATED_LETTERS
            again = seen_in[1, phrase] == text or (is_long and seen_in[0, word] == text)
            repeats[text] += again and words.shapes[at] <= CAPITALISED
            seen_in[0, word] = seen_in[1, phrase] = text
    return repeats


@compiled()
def _cognates(texts: Ragged, starts: Starts, spans: np.ndarray, others: Ragged) -> Floats:
    shares = np.zeros(len(spans), np.float32)
    seen_in = np.full(1 << _BUCKET_BITS, -1, np.int32)
    for pair in range(len(starts) - 1):
        for at in range(others.starts[pair], others.starts[pair + 1] - 2):
            seen_in[_bucket(others, at, 3)] = pair
        for word in range(starts[pair], starts[pair + 1]):
            first, triples = texts.starts[pair] + spans[word, 0], spans[word, 1] - spans[word, 0] - 2
            for at in range(first, first + triples):
                shares[word] += (seen_in[_bucket(texts, at, 3)] == pair) / (triples + 1)
    return shares


@compiled()
def _bucket(symbols: Ragged, first: int, order: int) -> int:
    mixed = 0
    for at in range(first, first + order):
        mixed = ((mixed ^ symbols.values[at]) * 0x5BD1E995 + 1) & 0xFFFFFFFF
    return mixed >> (32 - _BUCKET_BITS)
