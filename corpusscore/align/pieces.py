"""Pieces: the aligned sentences of a paragraph or a document, and the exchanges of a chat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.glossary import Glossary, fit_glossary
from corpusscore.align.piece_path import Fragments, Integers, Model, find_path
from corpusscore.io.chunk import EXCHANGE_BREAK
from corpusscore.io.records.shapes import exchanges_of
from corpusscore.text.ragged import lengths_of, starts_of
from corpusscore.text.sentences import SURE, cuts_of, sentence_starts
from corpusscore.text.words import split_words

# A pair is divided if a side has so many sentences in so many bytes, which weigh all scripts about alike,
MIN_SENTENCES, MIN_BYTES = 3, 160
# or else if it has more characters than this.
MAX_WHOLE = 700
# An aligner learns from so many characters of a corpus, this many times over.
LEARNT_CHARACTERS, ROUNDS = 1_500_000, 2
ASSUMED_SPREAD = 0.13

Pairs = tuple[Sequence[str], Sequence[str]]


class Pieces(NamedTuple):
    """The pieces of some pairs, in order. Each word is in one. A piece with an empty side is an omission."""

    rows: Integers  # the pair that each is part of
    exchanges: Integers  # the exchange that it is part of, counted through all the pairs
    spans: Integers  # [pieces, side, start or end]: offsets in the pair's text
    margins: NDArray[np.float64]  # the evidence for each omission, and 0 for other pieces

    @property
    def has_text(self) -> NDArray[np.bool_]:
        """[pieces, side]"""
        return np.asarray(self.spans[:, :, 1] > self.spans[:, :, 0])

    def select(self, wanted: np.ndarray) -> "Pieces":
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


@dataclass(frozen=True)
class Aligner:
    """The divider of long pairs in two languages. A pair's pieces depend on no other pair."""

    glossary: Glossary
    ratio: float  # as in `Model`
    spread: float = ASSUMED_SPREAD

    @classmethod
    def fit(cls, sources: Sequence[str], targets: Sequence[str]) -> Self:
        """Learn from the first of these pairs: divide them by lengths alone, then by what that has taught."""
        sizes = lengths_of(sources), lengths_of(targets)
        rows = range(
            min(np.searchsorted(np.cumsum(sizes[0] + sizes[1]), LEARNT_CHARACTERS) + 1, len(sources))
        )
        ratio = float(np.median(np.log(sizes[1] / sizes[0])))
        aligner = cls(fit_glossary(split_words([""]), split_words([""])), ratio)
        for _ in range(ROUNDS):
            linked = aligner.divide((sources, targets), rows).links().texts((sources, targets))
            aligner = cls(fit_glossary(*map(split_words, linked)), ratio)
        return aligner

    def divide(self, pairs: Pairs, rows: Sequence[int]) -> Pieces:
        """The pieces of these rows, of which there is at least one."""
        of_rows = [exchanges_of(pairs[0][row], pairs[1][row]) for row in rows]
        exchanges = [exchange for own in of_rows for exchange in own]
        is_long = [_is_long(source) or _is_long(target) for source, target in exchanges]
        sides = [_Side.of(texts, is_long) for texts in zip(*exchanges, strict=True)]
        model = Model(self.glossary.forward, self.glossary.backward, self.ratio, self.spread)
        paths = [
            find_path(model, sides[0].of_text(at), sides[1].of_text(at)) if is_long[at] else _UNDIVIDED
            for at in range(len(exchanges))
        ]
        margins = np.concatenate([margins for _, margins in paths])
        owners = np.repeat(np.arange(len(paths)), [len(margins) for _, margins in paths])
        cuts = np.stack(
            [np.concatenate([path[ends] for path, _ in paths]) for ends in np.s_[:-1, 1:]], axis=2
        )
        numbers = np.repeat(np.arange(len(rows)), lengths_of(of_rows))
        firsts = starts_of(lengths_of(of_rows))[numbers]
        spans = []
        for number, side in enumerate(sides):
            before = side.text_starts[owners] - side.text_starts[firsts[owners]]
            spans.append(side.spans(owners, cuts[:, number]) + before[:, None])
        pieces = Pieces(np.asarray(rows, np.int64)[numbers[owners]], owners, np.stack(spans, axis=1), margins)
        return pieces.select(pieces.has_text.any(axis=1))


_UNDIVIDED = np.array([[0, 0], [1, 1]]), np.zeros(1)


class _Side(NamedTuple):
    """One side of many exchanges, as fragments."""

    fragments: Fragments  # of all, end to end
    cut_starts: Integers  # where the cuts of each begin
    word_spans: NDArray[np.int32]
    text_starts: Integers  # where each would begin if all were one chat

    @classmethod
    def of(cls, texts: Sequence[str], is_long: Sequence[bool]) -> Self:
        words = split_words(texts)
        text_starts = starts_of(lengths_of(texts) + len(EXCHANGE_BREAK))
        cuts = [
            cuts_of(text) if own else [(0, SURE), (len(text), SURE)]
            for text, own in zip(texts, is_long, strict=True)
        ]
        places, chances = np.array([cut for own in cuts for cut in own]).T
        offsets = places.astype(np.int64) + np.repeat(text_starts[:-1], lengths_of(cuts))
        of_words = words.spans[:, 0] + np.repeat(text_starts[:-1], np.diff(words.starts))
        fragments = Fragments(
            words.keys, np.searchsorted(of_words, offsets), offsets, np.log(chances / (1 - chances))
        )
        return cls(fragments, starts_of(lengths_of(cuts)), words.spans, text_starts)

    def of_text(self, text: int) -> Fragments:
        return self.fragments.between(self.cut_starts[text], self.cut_starts[text + 1] - 1)

    def spans(self, texts: Integers, cuts: Integers) -> Integers:
        """[pieces, start or end]: from the first word to the last, between two cuts of each text."""
        cuts = cuts + self.cut_starts[texts, None]
        first, end = self.fragments.words[cuts].T
        spans = np.repeat(self.fragments.offsets[cuts[:, :1]] - self.text_starts[texts, None], 2, axis=1)
        filled = end > first
        spans[filled, 0], spans[filled, 1] = (
            self.word_spans[first[filled], 0],
            self.word_spans[end[filled] - 1, 1],
        )
        return spans
