"""Pieces: the aligned sentences of a paragraph or a document, and the exchanges of a chat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.glossary import Glossary, fit_glossary
from corpusscore.align.piece_path import LAST_RESORT, OMISSION, Fragments, Integers, Model, find_path
from corpusscore.io.chunk import EXCHANGE_BREAK, Pairs
from corpusscore.io.records.shapes import exchanges_of
from corpusscore.text.ragged import Ragged, lengths_of, starts_of
from corpusscore.text.sentences import SURE, cuts_of, sentence_starts
from corpusscore.text.words import split_words

# A pair is divided if a side has so many sentences in so many bytes, which weigh all scripts about alike,
MIN_SENTENCES, MIN_BYTES = 3, 160
# or else if it has more characters than this.
MAX_WHOLE = 700
# So many characters are divided at a time, and a first aligner learns from as many.
BLOCK_CHARACTERS = 1_500_000
# The spread of the length ratio in close translations. None is taken to be less.
ASSUMED_SPREAD = 0.13
# Translators who stray further also merge more sentences, so an omission costs this much for each unit more.
FREEDOM = 25.0
# The path through an exchange that is not cut, and its margin.
_WHOLE = np.array([[0, 0], [1, 1]]), np.zeros(1)


class Pieces(NamedTuple):
    """The pieces of some pairs, in order. Each word is in one. A piece with an empty side is an omission."""

    rows: Integers  # the pair that each is part of
    exchanges: Integers  # which exchange of that pair, from 0
    spans: Integers  # [pieces, side, start or end]: offsets in the pair's text
    margins: NDArray[np.float64]  # the log odds of each omission, and 0 for other pieces

    @property
    def has_text(self) -> NDArray[np.bool_]:
        """[pieces, side]"""
        return np.asarray(self.spans[:, :, 1] > self.spans[:, :, 0])

    def select(self, wanted: np.ndarray | np.bool_) -> "Pieces":
        return Pieces(self.rows[wanted], self.exchanges[wanted], self.spans[wanted], self.margins[wanted])

    def links(self) -> "Pieces":
        """Those that have both sides."""
        return self.select(self.has_text.all(axis=1))

    def texts(self, pairs: Pairs) -> tuple[list[str], list[str]]:
        rows = self.rows.tolist()
        sources, targets = (
            [
                texts[row][start:end]
                for row, (start, end) in zip(rows, self.spans[:, side].tolist(), strict=True)
            ]
            for side, texts in enumerate(pairs)
        )
        return sources, targets


def is_chat(source: str, target: str) -> bool:
    return EXCHANGE_BREAK in source and len(exchanges_of(source, target)) > 1


def rows_to_divide(sources: Sequence[str], targets: Sequence[str]) -> list[int]:
    """The pairs that are more than can be judged as one."""
    pairs = enumerate(zip(sources, targets, strict=True))
    return [
        row
        for row, (source, target) in pairs
        if _is_long(source) or _is_long(target) or is_chat(source, target)
    ]


def _is_long(text: str) -> bool:
    return len(text) > MAX_WHOLE or (
        len(text if text.isascii() else text.encode()) >= MIN_BYTES
        and len(sentence_starts(text)) + 1 >= MIN_SENTENCES
    )


def _stems(texts: Sequence[str]) -> Ragged:
    return split_words(texts).stems


@dataclass(frozen=True)
class Aligner:
    """The divider of long pairs in two languages. A pair's pieces depend on no other pair."""

    glossary: Glossary
    ratio: float  # as in `Model`
    spread: float = ASSUMED_SPREAD
    split: Callable[[Sequence[str]], Ragged] = _stems  # into the glossary's words
    has_words: bool = True  # whether the glossary knows any

    @classmethod
    def fit(cls, pairs: Pairs, rows: Sequence[int]) -> Self:
        """Learn from the first of these rows: divide them by lengths alone, then by what that has taught."""
        ratio = float(np.median(np.log(lengths_of(pairs[1]) / lengths_of(pairs[0]))))
        aligner = cls(fit_glossary(_stems([]), _stems([])), ratio, has_words=False)
        linked = aligner.divide(pairs, _blocks(pairs, rows)[0].tolist()).links()
        return cls(fit_glossary(*map(_stems, linked.texts(pairs))), ratio)

    def divide(self, pairs: Pairs, rows: Sequence[int]) -> Pieces:
        """The pieces of these rows, of which there is at least one."""
        blocks = [self._divide_block(pairs, block) for block in _blocks(pairs, rows)]
        pieces = Pieces(*map(np.concatenate, zip(*blocks, strict=True)))
        return pieces.select(pieces.has_text.any(axis=1))

    def _divide_block(self, pairs: Pairs, rows: Integers) -> Pieces:
        of_rows = [exchanges_of(pairs[0][row], pairs[1][row]) for row in rows.tolist()]
        exchanges, counts = [exchange for own in of_rows for exchange in own], lengths_of(of_rows)
        is_cut = [len(own) == 1 or any(map(_is_long, exchange)) for own in of_rows for exchange in own]
        source, target = (_Side(texts, is_cut, self.split) for texts in zip(*exchanges, strict=True))
        model = Model(self.glossary.forward, self.glossary.backward, self.ratio, self.spread)
        omission = OMISSION - FREEDOM * (self.spread - ASSUMED_SPREAD) if self.has_words else LAST_RESORT / 2
        paths = [
            find_path(model, source.fragments_of(at), target.fragments_of(at), omission) if cut else _WHOLE
            for at, cut in enumerate(is_cut)
        ]
        margins = np.concatenate([margins for _, margins in paths])
        owners = np.repeat(np.arange(len(paths)), [len(margins) for _, margins in paths])
        begins, ends = (np.concatenate([path[part] for path, _ in paths]) for part in np.s_[:-1, 1:])
        firsts = np.repeat(starts_of(counts)[:-1], counts)[owners]  # the first exchange of each piece's row
        spans = [
            side.spans(owners, begins[:, at], ends[:, at]) - side.text_starts[firsts, None]
            for at, side in enumerate((source, target))
        ]
        return Pieces(np.repeat(rows, counts)[owners], owners - firsts, np.stack(spans, axis=1), margins)


def _blocks(pairs: Pairs, rows: Sequence[int]) -> list[Integers]:
    sizes = np.array([len(pairs[0][row]) + len(pairs[1][row]) for row in rows])
    numbers = (sizes.cumsum() - sizes) // BLOCK_CHARACTERS
    return np.split(np.asarray(rows, np.int64), np.flatnonzero(np.diff(numbers)) + 1)


class _Side:
    """One side of many exchanges, joined as if they were one chat, and cut into fragments."""

    def __init__(
        self, texts: Sequence[str], is_cut: Sequence[bool], split: Callable[[Sequence[str]], Ragged]
    ) -> None:
        cuts = [
            cuts_of(text) if cut else [(0, SURE), (len(text), SURE)]
            for text, cut in zip(texts, is_cut, strict=True)
        ]
        self.text_starts = starts_of(lengths_of(texts) + len(EXCHANGE_BREAK))
        self._cut_starts, self._joined = starts_of(lengths_of(cuts)), EXCHANGE_BREAK.join(texts)
        places, chances = np.array([cut for own in cuts for cut in own]).T
        offsets = places.astype(np.int64) + np.repeat(self.text_starts[:-1], lengths_of(cuts))
        words = split([self._joined[first:end] for first, end in pairwise(offsets.tolist())])
        self._fragments = Fragments(*words, offsets, np.log(chances / (1 - chances)))

    def fragments_of(self, text: int) -> Fragments:
        return self._fragments.between(self._cut_starts[text], self._cut_starts[text + 1] - 1)

    def spans(self, texts: Integers, begins: Integers, ends: Integers) -> Integers:
        """[pieces, start or end]: from the first word to the last, between two cuts of each text."""
        spans = self._fragments.offsets[np.column_stack([begins, ends]) + self._cut_starts[texts, None]]
        words = split_words([self._joined]).spans
        first, end = np.searchsorted(words[:, 0], spans).T
        # A forced cut may lie within a word, and so may an empty span, which then moves behind it.
        spans[:] = np.maximum(spans[:, 0], np.append(0, words[:, 1])[first])[:, None]
        filled = end > first
        spans[filled] = np.column_stack([words[first[filled], 0], words[end[filled] - 1, 1]])
        return spans
