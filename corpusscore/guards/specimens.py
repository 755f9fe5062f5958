"""A few pairs from all over a corpus, for the checks that are too slow to read every pair."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.corpus.chunk import Chunk
from corpusscore.reasons import UNSCORABLE

# Enough to measure a share to within five points.
SPECIMENS = 400
SPECIMEN_CHARACTERS = 1000


class Specimen(NamedTuple):
    source: str
    target: str


class Specimens:
    """The distinct pairs with the lowest hashes, so that the order of the corpus plays no part."""

    def __init__(self) -> None:
        self._by_hash: dict[int, Specimen] = {}
        self._highest = np.iinfo(np.uint64).max

    def offer(self, chunk: Chunk, faults: NDArray[np.uint32], hashes: NDArray[np.uint64]) -> None:
        eligible = np.flatnonzero((hashes <= self._highest) & (faults & UNSCORABLE.value == 0))
        _, first = np.unique(hashes[eligible], return_index=True)
        for index in eligible[first[:SPECIMENS]].tolist():
            self._by_hash[int(hashes[index])] = Specimen(
                chunk.sources[index][:SPECIMEN_CHARACTERS], chunk.targets[index][:SPECIMEN_CHARACTERS]
            )
        if len(self._by_hash) > SPECIMENS:
            self._by_hash = dict(sorted(self._by_hash.items())[:SPECIMENS])
            self._highest = max(self._by_hash)

    def sides(self) -> tuple[list[str], list[str]]:
        pairs = [pair for _, pair in sorted(self._by_hash.items())]
        return [pair.source for pair in pairs], [pair.target for pair in pairs]
