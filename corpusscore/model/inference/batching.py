"""Deduplication and length-sorted batching. Only the pairs and the budget decide a batch."""

import numpy as np

from corpusscore.model.encoded import Encoded
from corpusscore.text.ragged import Ragged

# A batch takes at most one part in so many of what is left, down to that part of the budget. So the workers
# finish together, and a short list is shared among them too.
TAPER = 4


def plan_batches(
    source_lengths: np.ndarray, target_lengths: np.ndarray, budget: int, taper: int = TAPER
) -> list[np.ndarray]:
    """Row numbers, in batches of at most `budget` padded tokens. A pair over the budget goes alone.

    The longest come first, so that memory runs out early if at all.
    """
    # Sorting by the longer side, then along the edge of that square, keeps both lengths close in a batch.
    longer = np.maximum(source_lengths, target_lengths)
    imbalance = (source_lengths - target_lengths) * np.where(longer % 2, 1, -1)
    order = np.lexsort((imbalance, -longer))
    sources, targets = source_lengths[order], target_lengths[order]
    left = np.cumsum((sources + targets)[::-1])[::-1]
    batches, first = [], 0
    while first < len(order):
        limit = min(max(left[first], budget) // taper, budget)
        window = slice(first, first + max(limit // (sources[first] + targets[first]), 1))
        widths = np.maximum.accumulate(sources[window]) + np.maximum.accumulate(targets[window])
        size = max(int((widths * np.arange(1, len(widths) + 1) <= limit).sum()), 1)
        batches.append(order[first : first + size])
        first += size
    return batches


def padded_tokens(batch: Encoded) -> int:
    return len(batch) * int(sum(lengths.max() for lengths in batch.stack_lengths))


def best_cut(batch: Encoded) -> tuple[int, int]:
    """Where to cut a batch of several pairs in two, and how many tokens of padding that saves."""
    lengths, sizes = np.stack(batch.stack_lengths), np.arange(1, len(batch))
    before = np.maximum.accumulate(lengths, 1).sum(0)[:-1]
    after = np.maximum.accumulate(lengths[:, ::-1], 1).sum(0)[-2::-1]
    tokens = sizes * before + sizes[::-1] * after
    return int(tokens.argmin()) + 1, padded_tokens(batch) - int(tokens.min())


def distinct_pairs(encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct pair, and for every row its place among those."""
    keys = _splitmix64(_row_hashes(encoded.source)) + _row_hashes(encoded.target)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, places


def _row_hashes(rows: Ragged) -> np.ndarray:
    placed = ((rows.positions + 1) << 32 | rows.values).astype(np.uint64)
    return np.add.reduceat(_splitmix64(placed), rows.starts[:-1])


def _splitmix64(x: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)
