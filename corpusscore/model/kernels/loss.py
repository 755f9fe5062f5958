"""The output projection and the cross-entropy in one kernel, whose logits never leave the first cache.

Each lane of a vector holds a token of its own, so no sum runs across lanes, and no batch changes a loss.
"""

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.model.kernels.product import TILE_COLUMNS, TILE_ROWS, Matrix, _lay_out, _tile
from corpusscore.vectors import WIDE_LANES, exp, larger, store, wide_filled, wide_load, wide_load_one

# The ids that are taken at a time. Their weights stay in the second cache while every token uses them.
SPAN = 32 * TILE_ROWS


@compiled()
def token_losses(states: np.ndarray, weight: np.ndarray, bias: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """float32 [tokens]: the losses of `states @ weight.T + bias`, or NaN where a logit is not finite."""
    (tokens, width), padded = states.shape, len(states) + TILE_COLUMNS
    panel = np.empty(padded * width, np.float32)
    logits = np.empty((SPAN + TILE_ROWS, TILE_COLUMNS), np.float32)
    for token in range(0, tokens, TILE_COLUMNS):
        _lay_out(Matrix(states, tokens, width, 1), token, 0, width, panel, token * width)
    # Of each token: the highest logit so far, and the sum of exp(logit - highest).
    highest, sums = np.full(padded, -np.inf, np.float32), np.zeros(padded, np.float32)
    entries, label_logits = Matrix(weight, len(weight), width, 1), np.empty(tokens, np.float32)
    for first in range(0, len(weight), SPAN):
        size = min(SPAN, len(weight) - first)
        for token in range(0, tokens, TILE_COLUMNS):
            left, right = wide_load(highest, token), wide_load(highest, token + WIDE_LANES)
            for entry in range(0, size, TILE_ROWS):
                last = min(size - entry, TILE_ROWS) - 1
                tile = _tile(entries, first + entry, 0, width, panel, token * width)
                for row in range(TILE_ROWS):
                    at = (entry + row) * TILE_COLUMNS
                    offset = wide_load_one(bias, first + entry + min(row, last))
                    left, right = larger(tile[row][0] + offset, left), larger(tile[row][1] + offset, right)
                    store(logits, at, tile[row][0] + offset)
                    store(logits, at + WIDE_LANES, tile[row][1] + offset)
            for at, shift in ((0, left), (WIDE_LANES, right)):
                added = zero_or_nan = wide_filled(0)
                for entry in range(size):
                    logit = wide_load(logits, entry * TILE_COLUMNS + at)
                    added, zero_or_nan = added + exp(logit - shift), zero_or_nan + logit * wide_filled(0)
                before = wide_load(sums, token + at) * exp(wide_load(highest, token + at) - shift)
                store(sums, token + at, before + added + zero_or_nan)
                store(highest, token + at, shift)
            for lane in range(min(TILE_COLUMNS, tokens - token)):
                if first <= labels[token + lane] < first + size:
                    label_logits[token + lane] = logits[labels[token + lane] - first, lane]
    return np.log(sums[:tokens]) + (highest[:tokens] - label_logits)
