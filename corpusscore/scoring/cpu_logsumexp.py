"""The log-sum-exp and the finiteness check on a CPU, in one pass over each block of logits.

Torch needs five passes for the same work, which for a narrow model cost as much as making the logits.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Exponents are kept in this range, within which no term is subnormal and no sum overflows.
LOWEST = np.float32(-80.0)
HIGHEST = np.float32(60.0)
# A larger sum means that the shift lies far below the largest logit, where subtracting it loses digits.
LARGEST_SUM = np.float32(1e14)

LOG2_E = np.float32(1.4426950408889634)
LN_2 = np.float32(0.6931471805599453)
# Adding this rounds to a whole number, and leaves that number plus the exponent's bias in the low bits.
ROUNDER = np.float32(1.5 * 2**23 + 127)
# A least-squares fit of exp on ±ln(2)/2, from the first power up. Its relative error is about 1e-7.
C1, C2, C3, C4, C5 = np.float32([0.99999953, 0.49999141, 0.16668114, 0.04189873, 0.00826153])


@njit(cache=True, nogil=True, fastmath={"contract"})
def _exp(x: np.float32) -> np.float32:
    """Unlike the C library's, it compiles to vector instructions."""
    x = x if x > LOWEST else LOWEST
    x = x if x < HIGHEST else HIGHEST
    rounded = np.float32(x * LOG2_E + ROUNDER)
    r = x - (rounded - ROUNDER) * LN_2
    power_of_two = np.int32(rounded.view(np.int32) << 23).view(np.float32)
    return power_of_two * (np.float32(1) + r * (C1 + r * (C2 + r * (C3 + r * (C4 + r * C5)))))


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _sum_exp(logits: Floats, bias: Floats, shift: np.float32) -> np.float32:
    """The sum of exp(logit + bias - shift), or NaN if a logit is not finite."""
    total = np.float32(0)
    check = np.float32(0)
    for i in range(len(logits)):
        x = logits[i] + bias[i] - shift
        total += _exp(x)
        check += x * np.float32(0)
    return total + check


@njit(cache=True, nogil=True)
def add_block(
    logits: Floats,
    bias: Floats,
    first_id: int,
    labels: NDArray[np.int64],
    shifts: Floats,
    sums: NDArray[np.float64],
    label_logits: Floats,
) -> None:
    """Add `logits` [tokens, block] to each token's running sum of exp(logit - shift).

    Any of a token's own logits serves as its shift, so the largest is looked for only when a sum grows large.
    """
    for token in range(len(logits)):
        row = logits[token]
        if first_id == 0:
            shifts[token] = row[0] + bias[0]
        shift = shifts[token]
        total = _sum_exp(row, bias, shift)
        if total > LARGEST_SUM:
            for i in range(len(row)):
                if row[i] + bias[i] > shift:
                    shift = row[i] + bias[i]
            sums[token] *= np.exp(np.float64(shifts[token]) - shift)
            shifts[token] = shift
            total = _sum_exp(row, bias, shift)
        sums[token] += total
        label = labels[token] - first_id
        if 0 <= label < len(row):
            label_logits[token] = row[label] + bias[label]
