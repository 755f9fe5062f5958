"""One number for each text, from a value for each of its words, characters or tokens.

Text i has the values `values[starts[i]:starts[i + 1]]`. Each result depends on those values alone.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Starts = NDArray[np.int64]
# Signals by name, each with a value for every pair. NaN means that it was not measured.
Columns = dict[str, Floats]


def sums(values: NDArray, starts: Starts) -> Floats:
    return _accumulate(np.ascontiguousarray(values, np.float32), starts, False)


def means(values: NDArray, starts: Starts) -> Floats:
    """0 for a text without values."""
    return np.divide(sums(values, starts), np.maximum(np.diff(starts), 1), dtype=np.float32)


def best_stretches(values: NDArray, starts: Starts) -> Floats:
    """The largest sum of consecutive values, and at least 0."""
    return _accumulate(np.ascontiguousarray(values, np.float32), starts, True)


def places(starts: Starts) -> Floats:
    """Where each value stands in its text, from 0 to 1."""
    lengths = np.diff(starts)
    within = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
    return ((within + 0.5) / np.repeat(lengths, lengths)).astype(np.float32)


@njit(cache=True, nogil=True)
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
