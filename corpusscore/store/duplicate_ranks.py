"""Copies of one pair: how they are found, and which of them ranks best where they score alike."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards.duplicates import members_by_key
from corpusscore.io.shards import read_table
from corpusscore.run_files import CORPUS
from corpusscore.text.hashing import pair_hashes
from corpusscore.text.ragged import starts_of

# A pair's evidence moves this little with the batch that it is scored in, even at half precision.
ROUNDING = 0.05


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


def level_copies(
    parts: Sequence[Path], first_line: int, evidence: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Level the evidence of copies that only rounding parts. Return each pair's corpus's flagged share.

    That share breaks the ties, so that the cleanest corpus's copy ranks best.
    """
    hashes, pairs, flagged = np.empty(len(evidence), np.uint64), Counter[str](), Counter[str]()
    for path in parts:
        rows = read_table(path, ["line", "source", "target", "flagged", CORPUS])
        hashes[rows["line"].to_numpy() - first_line] = pair_hashes(
            rows["source"].to_pylist(), rows["target"].to_pylist()
        )
        pairs.update(rows[CORPUS].to_pylist())
        flagged.update(rows[CORPUS].filter(rows["flagged"]).to_pylist())
    for members in members_by_key(hashes, lambda block: np.isfinite(evidence[block])):
        _, starts, sizes = np.unique(hashes[members], return_index=True, return_counts=True)
        own, first = evidence[members], np.repeat(evidence[members[starts]], sizes)
        evidence[members] = np.where((abs(own - first) < ROUNDING) & ((own >= 0) == (first >= 0)), first, own)
    del hashes
    shares = np.empty(len(evidence), np.float32)
    for path in parts:
        rows = read_table(path, ["line", CORPUS])
        shares[rows["line"].to_numpy() - first_line] = [
            flagged[name] / pairs[name] for name in rows[CORPUS].to_pylist()
        ]
    return shares
