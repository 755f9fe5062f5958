"""Whether each pair is in its declared languages.

The identifier takes ten times as long as all the other guards. So it reads a sample, and the lines that it
confirms teach what the side's letters look like. From then on it is asked only about lines that look unlike.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.guards.addresses import without_addresses
from corpusscore.guards.language_id import CHARACTERS_READ, identify
from corpusscore.guards.markup import without_tags
from corpusscore.guards.normalisation import plain_text
from corpusscore.guards.placeholders import without_placeholders
from corpusscore.guards.scan import TextScan
from corpusscore.io.identifier import NO_LANGUAGE, identifier, known_group, language_group, likelihoods
from corpusscore.text.characters import LETTER, UPPER, characters, pack
from corpusscore.text.ragged import Floats, Ragged, means
from corpusscore.text.words import count_words

LEARNT_LINES = 1000
# With less of a side in its language, the tag is wrong, or the identifier does not know this spelling.
MIN_CONFIRMED_SHARE = 0.3
# Fewer lines teach too little of the letters, and the identifier is asked about every line.
MIN_LINES_FOR_LETTERS = 100
# It is asked about this share of the lines that are in the language.
ASKED_SHARE = 0.005
# Where this share of the sample is in other languages, it is asked about up to so many, to reach those too.
COMMON_SHARE, MAX_ASKED_SHARE = 0.02, 0.2
# Names and short text belong to no language.
MIN_WORDS, MIN_PLAIN_WORDS = 3, 2
# Another language must be this likely, and the declared one less than this.
MIN_OTHER, MAX_OWN = 0.3, 0.003

_BUCKET_BITS = 15


@dataclass(frozen=True)
class SideLanguage:
    """A side's language, and its letter trigrams."""

    language: str  # as `language_group` names it
    counts: Mapping[int, int]  # by the trigram's bucket; empty if too little was seen
    usual: float = 0.0  # the median of a line's nats a trigram
    limit: float = 0.0  # of `_oddness`, beyond which the identifier is asked

    @classmethod
    def learn(cls, texts: Sequence[str], declared: str | None) -> Self | None:
        """What a sample shows of the side. None unless the identifier knows its language, and finds it."""
        if not (language := known_group(declared)):
            return None
        texts = texts[:LEARNT_LINES]
        groups = [label and language_group(label) for label in identify(texts)]
        if groups.count(language) < max(MIN_CONFIRMED_SHARE * sum(map(bool, groups)), 1):
            return None
        trigrams = _trigrams(pack(texts))
        own = trigrams.select([row for row, group in enumerate(groups) if group == language])
        if own.row_count < MIN_LINES_FOR_LETTERS:
            return cls(language, {})
        counts = np.bincount(own.values, minlength=1 << _BUCKET_BITS)
        # Each line is measured without its own counts, as an unseen one will be.
        nats = means(_surprisals(np.maximum(counts - 1, 0))[own.values], own.starts)
        usual = float(np.median(nats))
        limit, lowest = np.quantile(
            _oddness(nats, own, usual), [1 - ASKED_SHARE, 1 - MAX_ASKED_SHARE]
        ).tolist()
        others = trigrams.select([row for row, group in enumerate(groups) if group not in (language, None)])
        if others.row_count >= COMMON_SHARE * len(texts):
            oddness = _oddness(means(_surprisals(counts)[others.values], others.starts), others, usual)
            limit = float(np.clip(np.quantile(oddness, ASKED_SHARE), lowest, limit))
        return cls(language, {at: int(counts[at]) for at in np.flatnonzero(counts).tolist()}, usual, limit)

    def unlike(self, texts: Ragged) -> NDArray[np.bool_]:
        """True for each text whose letters do not look like the side's."""
        if not self.counts:
            return np.ones(texts.row_count, bool)
        trigrams = _trigrams(texts)
        return (
            _oddness(means(self._table[trigrams.values], trigrams.starts), trigrams, self.usual) > self.limit
        )

    def to_json(self) -> dict[str, Any]:
        return {"language": self.language, "counts": self.counts, "usual": self.usual, "limit": self.limit}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "counts": {int(at): int(count) for at, count in stored["counts"].items()}})

    @cached_property
    def _table(self) -> Floats:
        counts = np.zeros(1 << _BUCKET_BITS)
        counts[list(self.counts)] = list(self.counts.values())
        return _surprisals(counts)


SideLanguages = tuple[SideLanguage | None, SideLanguage | None]


def in_other_languages(
    languages: SideLanguages, source: TextScan, target: TextScan, open_rows: NDArray[np.bool_]
) -> list[int]:
    """Those of the `open_rows` with a side in another language. Swapped sides are another fault."""
    found = set()
    for own, other, side, partners in zip(
        languages, languages[::-1], (source, target), (target.texts, source.texts), strict=True
    ):
        if own is None:
            continue
        texts, rows = side.texts, np.flatnonzero(own.unlike(side.packed) & open_rows).tolist()
        rows = list(compress(rows, _is_long_enough([texts[row] for row in rows])))
        wordings = [_own_wording(texts[row], partners[row]) for row in rows]
        for at in np.flatnonzero(_is_long_enough(wordings)).tolist():
            read = _other_language(wordings[at], own.language)
            if read and not _is_swapped(read, own, other, partners[rows[at]]):
                found.add(rows[at])
    return sorted(found)


def _is_long_enough(texts: Sequence[str]) -> NDArray[np.bool_]:
    words, plain_words = count_words(texts)
    return np.asarray((words >= MIN_WORDS) & (plain_words >= MIN_PLAIN_WORDS))


def _own_wording(text: str, partner: str) -> str:
    """The text without what a translation keeps: codes, addresses, and the words of the other side."""
    bare = without_addresses(without_placeholders(without_tags(plain_text(text[: 2 * CHARACTERS_READ]))))
    kept = set(partner.split())
    return " ".join(word for word in bare.split() if word not in kept)[:CHARACTERS_READ]


def _other_language(text: str, declared: str) -> str | None:
    if language_group(identifier().classify(text)[0]) == declared:  # as most are, and this is quicker
        return None
    chances = likelihoods(text)
    likeliest = max(chances, key=chances.__getitem__)
    is_other = chances[likeliest] >= MIN_OTHER and chances.get(declared, 0.0) < MAX_OWN
    return likeliest if is_other and likeliest != NO_LANGUAGE else None


def _is_swapped(read: str, own: SideLanguage, other: SideLanguage | None, partner: str) -> bool:
    """Whether a side that reads as another language has only changed places with its partner."""
    if other and read != other.language:
        return False
    chances = likelihoods(partner[:CHARACTERS_READ])
    return chances.get(own.language, 0) > (chances.get(read, 0) if other else MIN_OTHER)


def _surprisals(counts: np.ndarray) -> Floats:
    return np.asarray(np.log((counts.sum() + len(counts) / 4) / (counts + 0.25)), np.float32)


def _oddness(nats: Floats, trigrams: Ragged, usual: float) -> Floats:
    """How far each text's mean lies above the usual one, in proportion to the error of such a mean."""
    return np.asarray((nats - usual) * np.sqrt(trigrams.lengths))


def _trigrams(packed: Ragged) -> Ragged:
    buckets, starts = np.empty(len(packed.values), np.uint16), np.zeros(len(packed.starts), np.int64)
    _fill_trigrams(packed, *characters(), Ragged(buckets, starts))
    return Ragged(buckets[: starts[-1]], starts)


@compiled()
def _fill_trigrams(
    texts: Ragged, classes: NDArray[np.uint16], folded: NDArray[np.uint32], out: Ragged
) -> None:
    """The bucket of each trigram of letters and spaces. Capitalised words are left out, for the names."""
    count = 0
    for text in range(len(texts.starts) - 1):
        before = last = 0
        in_name = False
        for at in range(
            texts.starts[text], min(texts.starts[text + 1], texts.starts[text] + CHARACTERS_READ)
        ):
            code = texts.values[at]
            is_letter = classes[code] & LETTER != 0
            in_name = is_letter and (in_name or (not last and classes[code] & UPPER != 0))
            symbol = int(folded[code]) if is_letter and not in_name else 0
            # A sample has too few trigrams of a script with hundreds of letters, so neighbours count as one.
            if symbol >= 0x1100:
                symbol |= 0x7 if symbol < 0x3100 else 0xFFF
            if symbol or last:
                mixed = ((before * 40503 + last) * 40503 + symbol) & 0x7FFFFFFF
                out.values[count] = (mixed * 0x61C88647 & 0xFFFFFFFF) >> (32 - _BUCKET_BITS)
                before, last, count = last, symbol, count + 1
        out.starts[text + 1] = count
