"""The measurements of some pairs: signals for each pair, and features, called clues, for each word."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled
from corpusscore.io.chunk import Pairs
from corpusscore.rank.signals.catalogue import Columns
from corpusscore.text.ragged import Floats, Ragged, starts_of
from corpusscore.text.words import split_words


@dataclass(frozen=True)
class WordClues:
    """The words of one side, with the features that say whether the other side translates each."""

    starts: NDArray[np.int64]  # [pairs + 1]: where each pair's words begin in the other arrays
    spans: NDArray[np.int32]  # [words, 2]: the character offsets of each word's start and end
    clues: Columns  # a value for each word, or NaN where it was not measured

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
            np.concatenate([part.spans for part in parts]),
            _concatenated([part.clues for part in parts]),
        )

    @property
    def sizes(self) -> Floats:
        """The characters of each word."""
        return np.diff(self.spans)[:, 0].astype(np.float32)

    def select(self, rows: Sequence[int] | np.ndarray) -> Self:
        words, starts = Ragged(np.arange(len(self.spans)), self.starts).select(rows)
        return type(self)(starts, self.spans[words], {name: clue[words] for name, clue in self.clues.items()})

    def with_clues(self, clues: Columns) -> Self:
        return replace(self, clues=self.clues | clues)

    def sum_tokens(self, sizes: Ragged, values: Floats) -> Floats:
        """Each word's sum of the values of its tokens, or NaN for the words of a pair without tokens.

        `values` is [tokens] or [clues, tokens], and `sizes` has the visible characters of each pair's tokens.
        A token that spans two words is shared between them. That needs no offsets from the tokenizer.
        """
        tokens = Ragged(np.asarray(sizes.values, np.float32), sizes.starts)
        by_clue = np.ascontiguousarray(np.atleast_2d(values), np.float32)
        sums = _share_out(tokens, by_clue, Ragged(self.sizes, self.starts))
        return sums if values.ndim > 1 else sums[0]

    def average_tokens(self, sizes: Ragged, values: Floats) -> Floats:
        """Each word's mean of the values of its tokens, by their characters."""
        characters = self.sum_tokens(sizes, sizes.values)
        return np.divide(self.sum_tokens(sizes, values * sizes.values), np.maximum(characters, 1e-6))


@dataclass(frozen=True)
class Measurements:
    """The signals of some pairs, and the clues of each side's words."""

    signals: Columns
    source: WordClues
    target: WordClues

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            _concatenated([part.signals for part in parts]),
            WordClues.concatenate([part.source for part in parts]),
            WordClues.concatenate([part.target for part in parts]),
        )

    @classmethod
    def of_bare_words(cls, pairs: Pairs) -> Self:
        """The pairs' words, with nothing measured yet."""
        return cls({}, *(WordClues(words.starts, words.spans, {}) for words in map(split_words, pairs)))

    def __len__(self) -> int:
        return len(self.source.starts) - 1

    def select(self, rows: Sequence[int] | np.ndarray) -> Self:
        places = np.asarray(rows, np.int64)
        signals = {name: values[places] for name, values in self.signals.items()}
        return type(self)(signals, self.source.select(places), self.target.select(places))

    def with_more(self, signals: Columns, source: Columns, target: Columns) -> Self:
        """These measurements, with more signals and more clues for the words of each side."""
        return type(self)(
            self.signals | signals, self.source.with_clues(source), self.target.with_clues(target)
        )

    def joined(self, other: Self) -> Self:
        """These measurements, and other ones of the same pairs."""
        return self.with_more(other.signals, other.source.clues, other.target.clues)


def piece_sizes(ids: NDArray[np.integer], spell: Callable[[list[int]], Sequence[str]]) -> Floats:
    """The visible characters of each token, by its spelling in a SentencePiece vocabulary."""
    sizes = np.bincount(ids).astype(np.float32)
    distinct = np.flatnonzero(sizes)
    sizes[distinct] = [_piece_size(piece) for piece in spell(distinct.tolist())]
    return sizes[ids]


def _piece_size(piece: str) -> int:
    if piece.startswith("<0x"):
        return int(piece[3] not in "89AB")  # a character that is spelt in bytes counts at its first
    return 0 if piece == "</s>" else 1 if piece == "<unk>" else len(piece.strip("▁"))


def _concatenated(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@compiled()
def _share_out(tokens: Ragged, values: Floats, words: Ragged) -> Floats:
    sums = np.zeros((len(values), len(words.values)), np.float32)
    for row in range(len(words.starts) - 1):
        word, last = words.starts[row], words.starts[row + 1] - 1
        first, end = tokens.starts[row], tokens.starts[row + 1]
        characters = tokens.values[first:end].sum()
        if word > last or characters == 0:
            sums[:, word : last + 1] = np.nan
            continue
        # Normalisation can change the number of characters, so the tokens are stretched to fit.
        scale, room = words.values[word : last + 1].sum() / characters, words.values[word]
        for token in range(first, end):
            size = left = tokens.values[token] * scale
            if size == 0 and token + 1 < end:
                for clue in range(len(values)):  # a bare space belongs to the word that it begins
                    sums[clue, word] += values[clue, token]
            while left > 1e-4:
                taken = left if word == last else min(left, room)
                share = taken / size
                for clue in range(len(values)):
                    sums[clue, word] += values[clue, token] * share
                left, room = left - taken, room - taken
                if room < 1e-4 and word < last:
                    word += 1
                    room = words.values[word]
    return sums
