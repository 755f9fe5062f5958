"""Attention straight on packed tokens: nothing is padded, and no pair reads another's values.

Queries share a vector, one to a lane, so that the softmax over the keys needs no sum across lanes.
"""

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.vectors import (
    WIDE_LANES,
    exp,
    larger,
    store,
    wide_filled,
    wide_gather,
    wide_load,
    wide_load_one,
)

# The sums that `_product` holds in registers.
SUMS = 8


@compiled(forceinline=True)
def _product(
    vectors: np.ndarray,
    vector_at: int,
    vector_step: int,
    scalars: np.ndarray,
    scalar_at: int,
    scalar_step: int,
    apart: int,
    last: int,
    terms: int,
) -> tuple:
    """Eight sums, held in registers. Each term of sum j is a vector times the scalar `j * apart` further on.

    The sums after number `last` repeat it, so that nothing is read out of bounds.
    """
    j1, j2, j3 = min(1, last) * apart, min(2, last) * apart, min(3, last) * apart
    j4, j5, j6, j7 = min(4, last) * apart, min(5, last) * apart, min(6, last) * apart, min(7, last) * apart
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = wide_filled(0)
    for term in range(terms):
        vector, at = wide_load(vectors, vector_at + term * vector_step), scalar_at + term * scalar_step
        s0 = s0 + vector * wide_load_one(scalars, at)
        s1 = s1 + vector * wide_load_one(scalars, at + j1)
        s2 = s2 + vector * wide_load_one(scalars, at + j2)
        s3 = s3 + vector * wide_load_one(scalars, at + j3)
        s4 = s4 + vector * wide_load_one(scalars, at + j4)
        s5 = s5 + vector * wide_load_one(scalars, at + j5)
        s6 = s6 + vector * wide_load_one(scalars, at + j6)
        s7 = s7 + vector * wide_load_one(scalars, at + j7)
    return s0, s1, s2, s3, s4, s5, s6, s7


@compiled(forceinline=True)
def _exponentiate(
    scores: np.ndarray,
    keys: int,
    mask: np.ndarray,
    mask_at: int,
    mask_step: int,
    last: int,
    inverse_sums: np.ndarray,
) -> None:
    """Turn `scores` [keys, lanes] into the softmax's numerators, and fill in `inverse_sums`."""
    highest = wide_filled(-np.inf)
    for key in range(keys):
        score = wide_load(scores, key * WIDE_LANES) + wide_gather(mask, mask_at + key, mask_step, last)
        highest = larger(score, highest)
        store(scores, key * WIDE_LANES, score)
    sums = wide_filled(0)
    for key in range(keys):
        weight = exp(wide_load(scores, key * WIDE_LANES) - highest)
        sums = sums + weight
        store(scores, key * WIDE_LANES, weight)
    store(inverse_sums, 0, wide_filled(1) / sums)


@compiled()
def attend(
    queries: np.ndarray,  # [query tokens, any]: each row begins with the queries of all heads
    memory: np.ndarray,  # [key tokens, any]: each row ends with the keys of all heads, then their values
    query_lengths: np.ndarray,  # int64 [pairs]
    key_lengths: np.ndarray,
    mask: np.ndarray,  # [1, heads or 1, longest query or 1, longest key], added to the scores
    heads: int,
    scale: float,
    causal: bool,  # whether the mask hides every later key, which then need not be read
    context: np.ndarray,  # [query tokens, heads * head width], the result. A head fills a vector or more.
) -> None:
    """Write the attention of each query over the keys of its own pair into `context`."""
    query_row, memory_row, inner = queries.shape[1], memory.shape[1], context.shape[1]
    width = inner // heads
    transposed = np.empty(width * WIDE_LANES, np.float32)
    scores = np.empty((mask.shape[3] + SUMS) * WIDE_LANES, np.float32)
    inverse_sums = np.empty(WIDE_LANES, np.float32)
    mask_step = mask.shape[3] if mask.shape[2] > 1 else 0
    first_query = first_key = 0
    for pair in range(len(query_lengths)):
        for head in range(heads):
            values_at = (first_key + 1) * memory_row - inner + head * width
            plane = min(head, mask.shape[1] - 1)
            for query in range(0, query_lengths[pair], WIDE_LANES):
                token, last = first_query + query, min(query_lengths[pair] - query, WIDE_LANES) - 1
                keys = query + last + 1 if causal else key_lengths[pair]

                for column in range(width):
                    found = wide_gather(queries, token * query_row + head * width + column, query_row, last)
                    store(transposed, column * WIDE_LANES, found * wide_filled(scale))
                for key in range(0, keys, SUMS):
                    keys_at = values_at - inner + key * memory_row
                    sums = _product(
                        transposed, 0, WIDE_LANES, memory, keys_at, 1, memory_row, keys - key - 1, width
                    )
                    for row in range(SUMS):
                        store(scores, (key + row) * WIDE_LANES, sums[row])

                mask_at = plane * mask.shape[2] * mask.shape[3] + query * mask_step
                _exponentiate(scores, keys, mask, mask_at, mask_step, last, inverse_sums)

                for lane in range(0, last + 1, SUMS):
                    for start in range(0, width, WIDE_LANES):
                        column = min(start, width - WIDE_LANES)  # the last vector may overlap the one before
                        at = values_at + column
                        sums = _product(memory, at, memory_row, scores, lane, WIDE_LANES, 1, SUMS - 1, keys)
                        for row in range(SUMS):
                            if lane + row <= last:
                                at = (token + lane + row) * inner + head * width + column
                                store(context, at, sums[row] * wide_load_one(inverse_sums, lane + row))
        first_query += query_lengths[pair]
        first_key += key_lengths[pair]
