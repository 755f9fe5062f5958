"""The copies of a pair, found by its content hash."""

import numpy as np
from numpy.typing import NDArray

from corpusscore.text.ragged import starts_of


class PairIndex:
    """Every pair's content hash, and the pairs that have a given one."""

    def __init__(self, hashes: NDArray[np.uint64]) -> None:
        self.hashes = hashes
        self._order = np.argsort(hashes, kind="stable").astype(np.uint32)

    def find(self, keys: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The indices of the pairs that have these hashes, ascending for each, and the key of each index."""
        starts, ends = (self._bisect(keys, side) for side in (np.less, np.less_equal))
        owners = np.repeat(np.arange(len(keys)), ends - starts)
        places = np.arange(len(owners)) + (starts - starts_of(ends - starts)[:-1])[owners]
        return self._order[places].astype(np.int64), owners

    def _bisect(self, keys: NDArray[np.uint64], is_before: np.ufunc) -> NDArray[np.int64]:
        """As `searchsorted` with a sorter, which would widen and check the whole order at every call."""
        passed = np.zeros(len(keys), np.int64)
        for bit in reversed(range(len(self._order).bit_length())):
            further = np.minimum(passed + (1 << bit), len(self._order))
            passed = np.where(is_before(self.hashes[self._order[further - 1]], keys), further, passed)
        return passed
