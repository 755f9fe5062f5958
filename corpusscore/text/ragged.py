"""Rows of unequal length, end to end in one array, and one number from each row."""

from collections.abc import Iterable, Sequence, Sized
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled

Floats = NDArray[np.float32]
Starts = NDArray[np.int64]


def lengths_of(rows: Sequence[Sized]) -> NDArray[np.int64]:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each row begins when rows of these lengths lie end to end, then the total: int64 [rows + 1]."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


class Ragged(NamedTuple):
    """Rows of unequal length: row `i` is `values[starts[i] : starts[i + 1]]`.

    The values are characters, words, token ids or losses. It is a tuple so that numba kernels can take it.
    """

    values: np.ndarray
    starts: np.ndarray  # int64 [rows + 1], from 0

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        starts = starts_of(lengths_of(rows))
        return cls(np.fromiter(chain.from_iterable(rows), np.int32, int(starts[-1])), starts)

    @classmethod
    def repeated(cls, row: Sequence[int], times: int) -> "Ragged":
        return cls(np.tile(np.asarray(row, np.int32), times), np.arange(times + 1, dtype=np.int64) * len(row))

    @classmethod
    def concatenate(cls, parts: Iterable["Ragged"]) -> "Ragged":
        parts = list(parts)
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), starts_of(lengths))

    @property
    def row_count(self) -> int:
        return len(self.starts) - 1

    def row(self, row: int) -> np.ndarray:
        return self.values[self.starts[row] : self.starts[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def positions(self) -> np.ndarray:
        """Each value's place in its row, from 0."""
        return np.arange(len(self.values)) - np.repeat(self.starts[:-1], self.lengths)

    @property
    def ended_starts(self) -> np.ndarray:
        """Where each row begins in an array that has one more value for the end of each row."""
        return self.starts + np.arange(len(self.starts))

    def select(self, indices: np.ndarray | Sequence[int]) -> "Ragged":
        """The rows with these numbers, in this order."""
        rows = np.asarray(indices, np.int64)
        return self._spans(self.starts[rows], self.starts[rows + 1])

    def trimmed(self, head: int | np.ndarray = 0, tail: int | np.ndarray = 0) -> "Ragged":
        """Each row less its first `head` and last `tail` values, which it must have."""
        return self._spans(self.starts[:-1] + head, self.starts[1:] - tail)

    def clipped(self, longest: int) -> "Ragged":
        """The first `longest` values of each row."""
        return self._spans(self.starts[:-1], np.minimum(self.starts[1:], self.starts[:-1] + longest))

    def framed(self, head: Sequence[int] = (), tail: Sequence[int] = ()) -> "Ragged":
        """Each row with `head` put before it and `tail` after it."""
        starts = starts_of(self.lengths + len(head) + len(tail))
        values = np.empty(starts[-1], np.int32)
        values[np.repeat(starts[:-1] + len(head), self.lengths) + self.positions] = self.values
        values[starts[:-1, None] + np.arange(len(head))] = head
        values[starts[1:, None] + np.arange(-len(tail), 0)] = tail
        return Ragged(values, starts)

    def _spans(self, firsts: np.ndarray, ends: np.ndarray) -> "Ragged":
        starts = starts_of(ends - firsts)
        places = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], ends - firsts)
        return Ragged(self.values[places], starts)


def sums(values: NDArray, starts: Starts) -> Floats:
    return _accumulate(np.ascontiguousarray(values, np.float32), starts, False)


def means(values: NDArray, starts: Starts) -> Floats:
    """The mean of each row, or 0 for an empty one."""
    return np.divide(sums(values, starts), np.maximum(np.diff(starts), 1), dtype=np.float32)


def best_stretches(values: NDArray, starts: Starts) -> Floats:
    """The largest sum of consecutive values in each row, and at least 0."""
    return _accumulate(np.ascontiguousarray(values, np.float32), starts, True)


def places(starts: Starts) -> Floats:
    """Where each value stands in its row, from 0 to 1."""
    lengths = np.diff(starts)
    within = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
    return ((within + 0.5) / np.repeat(lengths, lengths)).astype(np.float32)


@compiled()
def _accumulate(values: Floats, starts: Starts, stretch: bool) -> Floats:
    results = np.empty(len(starts) - 1, np.float32)
    for text in range(len(results)):
        total = best = 0.0
        for at in range(starts[text], starts[text + 1]):
            total += values[at]
            if stretch:
                total = max(total, 0.0)
                best = max(best, total)
        results[text] = best if stretch else total
    return results
