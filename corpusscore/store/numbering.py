"""The numbers of a run's pairs. Those of a removed corpus are never used again, so they may have gaps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

Gaps = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Numbering:
    """The way between a pair's `line` and its index, which is the same in the table and in the input."""

    pairs: int
    gaps: Gaps = ()  # the first and last of each range of retired numbers, ascending

    @property
    def last(self) -> int:
        """The highest number ever given, which may be retired."""
        return self.pairs + int(self._retired[-1])

    def indices(self, lines: ArrayLike) -> np.ndarray:
        """The row of each line. For a retired one, that of the next line that is left."""
        lines = np.asarray(lines, np.int64)
        if not self.gaps:
            return lines - 1
        gap = self._ends.searchsorted(lines)
        return np.minimum(lines, self._starts[gap]) - 1 - self._retired[gap]

    def lines(self, indices: ArrayLike) -> np.ndarray:
        """The line of each row."""
        lines = np.asarray(indices, np.int64) + 1
        if not self.gaps:
            return lines
        return lines + self._retired[(self._starts - self._retired).searchsorted(lines, "right")]

    def exists(self, lines: ArrayLike) -> np.ndarray:
        """Whether each is the number of a pair that the run has."""
        lines = np.asarray(lines, np.int64)
        return (lines >= 1) & (lines <= self.last) & (lines < self._starts[self._ends.searchsorted(lines)])

    def by_row(self, by_line: np.ndarray) -> np.ndarray:
        """The values of the rows, given one for each number up to the `last`."""
        edges = [edge for first, last in self.gaps for edge in (first - 1, last)]
        return np.concatenate(np.split(by_line, edges)[::2])

    def why_missing(self, line: int) -> str:
        """Why the run has no such line, or nothing if it has."""
        if not 1 <= line <= self.last:
            return f"there is no line {line}: the run has lines 1 to {self.last}."
        return "" if self.exists(line) else f"there is no line {line} any more: its corpus was removed."

    @cached_property
    def _starts(self) -> np.ndarray:
        """The first line of each gap, and then of one that no line reaches."""
        return np.array([*(first for first, _ in self.gaps), np.iinfo(np.int64).max])

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.array([last for _, last in self.gaps], np.int64)

    @cached_property
    def _retired(self) -> np.ndarray:
        """How many numbers are retired before each of `_starts`."""
        return np.append(0, (self._ends - self._starts[:-1] + 1).cumsum())
