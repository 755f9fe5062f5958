"""A sample of a partition's text, for the guards that judge a whole side."""

import numpy as np
from numpy.typing import NDArray

from corpusscore.io.shards import Partition

# The two ends of a longer text say as much about its language, and hold its templates and notes.
MAX_CHARACTERS = 1000

_BLOCK = 1 << 15


def sample_sides(
    partition: Partition, size: int, eligible: NDArray[np.bool_] | None = None
) -> tuple[list[str], list[str]]:
    """The distinct pairs with the lowest hashes, lowest first, so that the corpus's order plays no part."""
    hashes, rows = partition.numbers("hash"), np.zeros(0, np.int64)
    for start in range(0, len(hashes), _BLOCK):
        more = np.arange(start, min(start + _BLOCK, len(hashes)))
        more = more[hashes[more] < hashes[rows[-1]]] if len(rows) == size else more
        rows = np.concatenate([rows, more if eligible is None else more[eligible[more]]])
        rows = rows[np.unique(hashes[rows], return_index=True)[1][:size]]
    pairs = sorted(
        (key, _ends(source), _ends(target))
        for part in partition.select(np.sort(rows))
        for key, source, target in zip(
            part.numbers("hash").tolist(), part.chunk.sources, part.chunk.targets, strict=True
        )
    )
    return [source for _, source, _ in pairs], [target for _, _, target in pairs]


def _ends(text: str) -> str:
    half = MAX_CHARACTERS // 2
    return text if len(text) <= MAX_CHARACTERS else text[:half] + text[-half:]
