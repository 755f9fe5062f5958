"""The log-sum-exp and the finiteness check, in one pass over each block of logits that torch has made.

Torch needs five passes for the same work, which for a narrow model cost as much as making the logits.
"""

import math

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.vectors import LANES, exp, filled, load, load_one, total

# A larger sum means that the shift lies far below the largest logit, where subtracting it loses digits.
MAX_SUM = 1e14


@compiled()
def _sum_exp(logits: np.ndarray, start: int, bias: np.ndarray, shift: np.float32) -> np.float32:
    """The sum of exp(logit + bias - shift) over the row at `start`, or NaN if a logit is not finite."""
    zero, shifts = filled(0), filled(shift)
    sums = checks = zero
    whole = len(bias) - len(bias) % LANES
    for column in range(0, whole, LANES):
        x = load(logits, start + column) + load(bias, column) - shifts
        sums = sums + exp(x)
        checks = checks + x * zero
    for column in range(whole, len(bias)):
        x = load_one(logits, start + column) + load_one(bias, column) - shifts
        sums = sums + exp(x) * filled(1 / LANES)
        checks = checks + x * zero
    return total(sums + checks)


@compiled()
def add_block(
    logits: np.ndarray,  # float32 [tokens, block]
    bias: np.ndarray,  # float32 [block]
    first_id: int,
    labels: np.ndarray,  # int64 [tokens]
    shifts: np.ndarray,  # float32 [tokens]
    sums: np.ndarray,  # float64 [tokens]
    label_logits: np.ndarray,  # float32 [tokens]
) -> None:
    """Add the block to each token's running sum of exp(logit - shift), and note the logit of its label.

    Any of a token's own logits serves as its shift, so the largest is looked for only when a sum grows large.
    """
    tokens, size = logits.shape
    for token in range(tokens):
        shift = shifts[token] if first_id else logits[token, 0] + bias[0]
        block_sum = _sum_exp(logits, token * size, bias, shift)
        if block_sum > MAX_SUM:
            before = shift
            for column in range(size):
                if logits[token, column] + bias[column] > shift:
                    shift = logits[token, column] + bias[column]
            sums[token] *= math.exp(np.float64(before) - shift)
            block_sum = _sum_exp(logits, token * size, bias, shift)
        shifts[token] = shift
        sums[token] += block_sum
        label = labels[token] - first_id
        if 0 <= label < size:
            label_logits[token] = logits[token, label] + bias[label]
