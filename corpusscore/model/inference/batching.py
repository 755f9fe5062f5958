"""Deduplication and length-sorted batching. Only the pairs and the budget decide a batch."""

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.model.encoded import Encoded
from corpusscore.text.hashing import Keys, extended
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
    keys = _extended_by(encoded.target, _extended_by(encoded.source, np.ones(len(encoded), np.uint64)))
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, places


@compiled()
def _extended_by(rows: Ragged, keys: Keys) -> Keys:
    """The keys, each extended in place by its row's ids and then by a symbol that is no id."""
    for row in range(len(keys)):
        for id_ in rows.values[rows.starts[row] : rows.starts[row + 1]]:
            keys[row] = extended(keys[row], np.uint64(id_ + 1))
        keys[row] = extended(keys[row], np.uint64(0))
    return keys
