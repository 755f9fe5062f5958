"""Pairs as token ids, in flat arrays, and what every tokenizer must offer. No torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol, Self

import numpy as np

# Tokens on each side, unless the model has a lower limit of its own or the user sets another.
DEFAULT_MAX_LENGTH = 512


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """int64 [rows + 1]: where each row begins when rows of these lengths lie end to end, then the total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


@dataclass(frozen=True)
class Sequences:
    """Rows of integers, end to end. Row `i` is `ids[starts[i] : starts[i + 1]]`."""

    ids: np.ndarray  # int32 [tokens]
    starts: np.ndarray  # int64 [rows + 1], from 0

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        starts = starts_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        return cls(np.fromiter(chain.from_iterable(rows), np.int32, int(starts[-1])), starts)

    @classmethod
    def repeated(cls, row: Sequence[int], times: int) -> Self:
        return cls(np.tile(np.asarray(row, np.int32), times), np.arange(times + 1, dtype=np.int64) * len(row))

    @classmethod
    def concatenate(cls, parts: Iterable["Sequences"]) -> Self:
        parts = list(parts)
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.ids for part in parts]), starts_of(lengths))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.ids[self.starts[row] : self.starts[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def positions(self) -> np.ndarray:
        """int64 [tokens]: each id's place in its row."""
        return np.arange(len(self.ids)) - np.repeat(self.starts[:-1], self.lengths)

    def select(self, indices: np.ndarray | Sequence[int]) -> Self:
        """The rows with these numbers, in this order."""
        rows = np.asarray(indices, np.int64)
        return self._spans(self.starts[rows], self.starts[rows + 1])

    def trimmed(self, head: int = 0, tail: int = 0) -> Self:
        """Each row less its first `head` and last `tail` ids, which it must have."""
        return self._spans(self.starts[:-1] + head, self.starts[1:] - tail)

    def clipped(self, longest: int) -> Self:
        """The first `longest` ids of each row."""
        return self._spans(self.starts[:-1], np.minimum(self.starts[1:], self.starts[:-1] + longest))

    def framed(self, head: Sequence[int] = (), tail: Sequence[int] = ()) -> Self:
        """Each row with `head` put before it and `tail` after it."""
        starts = starts_of(self.lengths + len(head) + len(tail))
        ids = np.empty(starts[-1], np.int32)
        ids[np.repeat(starts[:-1] + len(head), self.lengths) + self.positions] = self.ids
        ids[starts[:-1, None] + np.arange(len(head))] = head
        ids[starts[1:, None] + np.arange(-len(tail), 0)] = tail
        return type(self)(ids, starts)

    def _spans(self, firsts: np.ndarray, ends: np.ndarray) -> Self:
        starts = starts_of(ends - firsts)
        places = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], ends - firsts)
        return type(self)(self.ids[places], starts)


@dataclass(frozen=True)
class Encoded:
    """Pairs as one model reads them.

    A source is the whole encoder input: `source_prefix` ids of tag or prompt, the text, the end token.
    A target is the whole decoder sequence: `prefix` ids of start token and tags, which are never scored,
    then the text and the end token, which are.
    """

    source: Sequences
    target: Sequences
    prefix: int
    source_prefix: int = 0

    def __len__(self) -> int:
        return len(self.source)

    @property
    def source_tokens(self) -> np.ndarray:
        """The tokens of each source's text, and its end token. 1 means that the text encoded to nothing."""
        return self.source.lengths - self.source_prefix

    @property
    def target_tokens(self) -> np.ndarray:
        """The scored tokens of each target. 1 means that the text encoded to nothing."""
        return self.target.lengths - self.prefix

    def select(self, indices: np.ndarray | Sequence[int]) -> Self:
        return replace(self, source=self.source.select(indices), target=self.target.select(indices))


class Tokenizer(Protocol):
    """Text to ids for one direction. It never cuts a sentence, and reads `</s>` in a sentence as text."""

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded: ...

    def without_source(self, encoded: Encoded) -> Encoded:
        """The same targets, after a source that says nothing. The source contrast is measured against it."""
        ...

    def token_ends(self, targets: Sequence[str]) -> Sequences:
        """The character offset at which each scored token ends. The end token's is the text's length."""
        ...

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        """The vocabulary's own spelling of each target id."""
        ...
