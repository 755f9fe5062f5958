"""The identity of a pair, by its content."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest


def pair_hashes(sources: Sequence[str], targets: Sequence[str]) -> NDArray[np.uint64]:
    """XXH3-64 of each pair's UTF-8 sides, joined by the byte 0xFF, which UTF-8 never holds.

    Samples and users' decisions are keyed by these values, so they must never change.
    """
    hashes = (
        xxh3_64_intdigest(
            b"%b\xff%b" % (source.encode("utf-8", "surrogatepass"), target.encode("utf-8", "surrogatepass"))
        )
        for source, target in zip(sources, targets, strict=True)
    )
    return np.fromiter(hashes, np.uint64, len(sources))
