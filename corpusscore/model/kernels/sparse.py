"""ReLU and the product after it, without the terms that ReLU makes zero. In T5 those are 19 of every 20."""

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.vectors import WIDE_LANES, store, wide_load, wide_load_one

# The weight is cut into strips of so many columns, each of which stays in cache while all tokens use it.
STRIP = 4 * WIDE_LANES
# With more of the units active than this, the dense product is the faster.
MAX_ACTIVE_SHARE = 0.3
# So that a few busy tokens at the start do not decide for the batch.
GRACE_TOKENS = 8


@compiled()
def rectified_product(
    inner: np.ndarray,  # [tokens, units], before ReLU
    strips: np.ndarray,  # [width / STRIP, units, STRIP], all finite: a term left out must be a true zero
    bias: np.ndarray,  # [width]
    result: np.ndarray,  # [tokens, width]
) -> bool:
    """Whether it wrote `relu(inner) @ weight + bias` into `result`: not if too many units are active."""
    tokens, units = inner.shape
    allowed = int(MAX_ACTIVE_SHARE * units)
    active = np.empty((tokens + GRACE_TOKENS) * allowed + units + 1, np.uint32)
    values = np.empty(len(active), np.float32)
    starts = np.zeros(tokens + 1, np.uint64)
    for token in range(tokens):
        count = starts[token]
        for unit in range(units):
            active[count] = unit
            count += np.uint64(not inner[token, unit] <= 0)  # so NaN is active
        if count > (token + GRACE_TOKENS) * allowed:
            return False
        for at in range(starts[token], count):
            values[at] = inner[token, active[at]]
        starts[token + 1] = count

    for strip in range(len(strips)):
        column = strip * STRIP
        for token in range(tokens):
            s0, s1 = wide_load(bias, column), wide_load(bias, column + WIDE_LANES)
            s2, s3 = wide_load(bias, column + 2 * WIDE_LANES), wide_load(bias, column + 3 * WIDE_LANES)
            for at in range(starts[token], starts[token + 1]):
                value, row = wide_load_one(values, at), (strip * units + active[at]) * STRIP
                s0 = s0 + value * wide_load(strips, row)
                s1 = s1 + value * wide_load(strips, row + WIDE_LANES)
                s2 = s2 + value * wide_load(strips, row + 2 * WIDE_LANES)
                s3 = s3 + value * wide_load(strips, row + 3 * WIDE_LANES)
            for place, total in enumerate((s0, s1, s2, s3)):
                store(result, token * len(bias) + column + place * WIDE_LANES, total)
    return True
