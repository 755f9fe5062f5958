"""Stretches of one side that stand untranslated in the other.

The corpus says which words carry over: those that both of its sides use. A stretch that a pair's sides share
weighs as much as it has of the other words. So close languages, and the terms of a trade, count for little.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.guards.markup import without_tags
from corpusscore.guards.placeholders import without_placeholders
from corpusscore.guards.scan import TextScan
from corpusscore.text.characters import DENSE, UNSPACED, characters, pack
from corpusscore.text.hashing import Keys, extended, slot_of
from corpusscore.text.ragged import Floats, Ragged
from corpusscore.text.words import CAPITALISED, MARK, PLAIN, UNSPACED_LETTERS_PER_WORD, Words, split_words

# A word weighs 1 if one side uses it so many times as often as the other, and 0 if they use it alike.
FULL_RATIO = 20.0
# A stretch of this weight is untranslated. Lighter ones are mostly terms and sayings.
MIN_WEIGHT = 2.5
# What a word with a capital takes from a stretch within a sentence, which may then be a name or a title.
NAME_WEIGHT = 0.6
# A longer text has more room for a saying, so a stretch within a sentence weighs less, by this power.
SENTENCE_WORDS, LENGTH_POWER = 40, 0.2
# A whole sentence of so many words is no name, whatever its capitals.
MIN_HEADING_WORDS = 8
WORDS_PER_HAN = 0.4
# The corpus must have so many titles, and translate this share of them, to say anything of a copied one.
MIN_TITLES, MIN_TRANSLATED_TITLES, MIN_TITLE_WORDS = 10, 0.7, 3

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`]{1,400}+`|<(code|pre)\b.{0,4000}?</\1>", re.DOTALL)
# What a mark does. These bits lie above those of `Characters.classes`.
_ENDS, _ENCLOSES, _JOINS, _IS_CODE = (1 << bit for bit in range(16, 20))
_MARKS = {
    _ENDS: ".!?…。！？।۔؟።։။",
    _ENCLOSES: "\"'«»‘’‚“”„‹›「」『』《》()（）[]",
    _JOINS: "-'’",
    _IS_CODE: "=\\{}<>",
}


class _Weights(NamedTuple):
    """`TranslatedWords`, as the kernels take it."""

    keys: NDArray[np.uint32]  # ascending
    values: Floats
    unseen: float
    titles: bool


@dataclass(frozen=True)
class TranslatedWords:
    """How surely a corpus translates each word, from 0 to 1. Empty, it finds nothing."""

    weights: Mapping[str, float] = field(default_factory=dict)  # by the word's hash, as JSON has it
    unseen: float = 0.0  # the weight of any other word in lower case
    titles: bool = False  # whether it translates text in title case, which elsewhere is a name

    @classmethod
    def learn(cls, sources: Sequence[str], targets: Sequence[str]) -> Self:
        """What a sample shows. A copy shows nothing of which words are translated."""
        pairs = list(zip(sources, targets, strict=True))
        titles = [source != target for source, target in pairs if _is_title(source)]
        sides = [split_words([pair[side] for pair in pairs if pair[0] != pair[1]]) for side in (0, 1)]
        uses = [np.sort((side.forms - side.shapes)[side.shapes <= CAPITALISED]) for side in sides]
        keys = np.union1d(*uses)
        fewer, more = np.sort([np.diff(side.searchsorted(keys), append=len(side)) for side in uses], axis=0)
        plain = np.isin(keys, np.concatenate([side.forms[side.shapes == PLAIN] for side in sides]))
        carried = (fewer[plain & (more == 1)].sum() + 1) / ((plain & (more == 1)).sum() + 2)
        # The use that is being judged may be among those counted, so one is taken from each side.
        shares = np.append((np.maximum(fewer - 1, 0) + 2 * carried) / (more + 1), carried)
        weights = np.clip(-np.log(shares) / np.log(FULL_RATIO), 0, 1).round(2)
        return cls(
            dict(zip(map(str, keys[more > 1].tolist()), weights[:-1][more > 1].tolist(), strict=True)),
            float(weights[-1]) / 2,  # it may be in neither language
            len(titles) >= MIN_TITLES and sum(titles) >= MIN_TRANSLATED_TITLES * len(titles),
        )

    def copied_in(
        self, source: TextScan, target: TextScan, open_rows: NDArray[np.bool_]
    ) -> NDArray[np.int64]:
        """Those of the `open_rows` that have an untranslated stretch."""
        weights, _ = _heaviest(source.words, target.words, target.packed, _kinds(), self._weights)
        rows = np.flatnonzero(open_rows & (weights >= MIN_WEIGHT))
        sources, targets = ([side.texts[row] for row in rows.tolist()] for side in (source, target))
        return rows[np.array(list(map(bool, self.stretches(sources, targets))), bool)]

    def stretches(self, sources: Sequence[str], targets: Sequence[str]) -> list[str]:
        """The heaviest untranslated stretch of each pair, or nothing. Tags and code are not looked at."""
        sides = [
            [without_placeholders(without_tags(_CODE.sub(" ", text))) for text in side]
            for side in (sources, targets)
        ]
        words = [split_words(side) for side in sides]
        weights, spans = _heaviest(words[0], words[1], pack(sides[1]), _kinds(), self._weights)
        return [
            text[start:end] if weight >= MIN_WEIGHT else ""
            for text, weight, (start, end) in zip(sides[1], weights, spans.tolist(), strict=True)
        ]

    @cached_property
    def _weights(self) -> _Weights:
        keys = np.array(list(map(int, self.weights)), np.uint32)
        values = np.array(list(self.weights.values()), np.float32)
        return _Weights(np.sort(keys), values[np.argsort(keys)], float(self.unseen), self.titles)


def quote_untranslated(source: str, target: str) -> str:
    """The stretch to show of a pair that is not a mere copy. It needs no profile."""
    return "" if source == target else TranslatedWords(unseen=1).stretches([source], [target])[0]


def _is_title(text: str) -> bool:
    words = text.split()
    return sum(map(str.islower, words)) <= len(words) // 4 and sum(map(str.istitle, words)) >= MIN_TITLE_WORDS


@cache
def _kinds() -> NDArray[np.uint32]:
    kinds = characters().classes.astype(np.uint32)
    for bit, marks in _MARKS.items():
        kinds[list(map(ord, marks))] |= bit
    return kinds


@compiled(inline="always")
def _bigram(words: Words, at: int) -> np.uint64:
    return extended(np.uint64(words.forms[at - 1]) << np.uint64(32), np.uint64(words.forms[at]))


@compiled()
def _heaviest(
    sources: Words, targets: Words, text: Ragged, kinds: NDArray[np.uint32], weights: _Weights
) -> tuple[Floats, NDArray[np.int32]]:
    """The weight of each pair's heaviest stretch, and where that starts and ends in the target.

    A run of the target's words is shared for as long as each word follows the last in the source too.
    """
    rows = len(text.starts) - 1
    best, spans = np.zeros(rows, np.float32), np.zeros((rows, 2), np.int32)
    bigrams: Keys = np.zeros(0, np.uint64)
    for row in range(rows):
        size = 256
        while size < 4 * (sources.starts[row + 1] - sources.starts[row]):
            size *= 2
        if size != len(bigrams):
            bigrams = np.empty(size, np.uint64)
        bigrams[:] = 0
        for at in range(sources.starts[row] + 1, sources.starts[row + 1]):
            bigrams[slot_of(bigrams, _bigram(sources, at))] = _bigram(sources, at)
        first, end = targets.starts[row], targets.starts[row + 1]
        for stop in range(first + 1, end + 1):
            if stop < end and bigrams[slot_of(bigrams, _bigram(targets, stop))]:
                continue
            if stop - first > 2:
                weight, start, last = _weigh_run(targets, text, row, first, stop, kinds, weights)
                if weight > best[row]:
                    best[row], spans[row, 0], spans[row, 1] = weight, start, last
            first = stop
    return best, spans


@compiled()
def _weigh_run(
    words: Words, text: Ragged, row: int, first: int, stop: int, kinds: NDArray[np.uint32], weights: _Weights
) -> tuple[float, int, int]:
    """The heaviest stretch of a shared run, with its offsets.

    Within a translated sentence, a quotation counts for nothing and a capital counts against. In a sentence
    that is shared whole, neither does.
    """
    begin, end = words.starts[row], words.starts[row + 1]
    while first > begin and words.shapes[first - 1] == MARK:  # each language has its own marks
        first -= 1
    while stop < end and words.shapes[stop] == MARK:
        stop += 1
    shapes, spans = words.shapes[first:stop], words.spans[first:stop]
    own = kinds[text.values[text.starts[row] + spans[:, 0]]]
    ends, plain = np.flatnonzero(own & _ENDS), np.flatnonzero(shapes == PLAIN)
    whole_from = 0 if first == begin else ends[0] if len(ends) else len(own)
    whole_to = len(own) if stop == end else ends[-1] if len(ends) else 0
    is_title = whole_to - whole_from >= MIN_HEADING_WORDS or (weights.titles and len(own) == end - begin)
    within = min(SENTENCE_WORDS / (end - begin), 1) ** LENGTH_POWER
    opens = closes = False
    for mark in np.flatnonzero(own & _ENCLOSES) if len(plain) else plain:
        lean = _lean(words.spans[begin:end], first - begin + mark)
        opens, closes = opens or (mark < plain[0] and lean >= 0), closes or (mark > plain[-1] and lean <= 0)
    within *= not (opens and closes)
    best, total, start = (0.0, 0, 0), 0.0, 0
    for at, shape in enumerate(shapes):
        if total <= 0:
            total, start = 0.0, spans[at, 0]
        is_whole = whole_from <= at < whole_to
        if shape == MARK:
            # A mark between two words makes them one word, or else code or an address.
            if 0 < at < len(own) - 1 and shapes[at - 1] == PLAIN and not own[at - 1] & UNSPACED:
                is_between = shapes[at + 1] != MARK and spans[at + 1, 0] - spans[at - 1, 1] == 1
                total -= is_between * (1 if own[at] & _JOINS else 2)
            total -= own[at] & _IS_CODE != 0
        elif shape == CAPITALISED and not (is_whole and is_title):
            total -= 0 if is_whole else NAME_WEIGHT * within
        elif shape <= CAPITALISED:
            key = np.uint32(words.forms[first + at] - shape)
            place = np.searchsorted(weights.keys, key)
            is_seen = place < len(weights.keys) and weights.keys[place] == key
            size = (spans[at, 1] - spans[at, 0]) / UNSPACED_LETTERS_PER_WORD if own[at] & UNSPACED else 1.0
            weight = weights.values[place] if is_seen else weights.unseen * (shape == PLAIN)
            total += weight * (WORDS_PER_HAN if own[at] & DENSE else size) * (1 if is_whole else within)
        if total > best[0]:
            best = total, int(start), int(spans[at, 1])
    return best


@compiled(inline="always")
def _lean(spans: NDArray[np.int32], at: int) -> int:
    """1 for a mark that touches only the next word, as an opening one does, and -1 for a closing one."""
    touches_next = at + 1 < len(spans) and spans[at + 1, 0] == spans[at, 1]
    return int(touches_next) - int(at > 0 and spans[at - 1, 1] == spans[at, 0])
