"""A linear layer's matrix product in int16, of which x86 does twice as much at a time as of fp32.

Every row of either operand is scaled to the same length, and rounded. No dot product of two such rows can
overflow, so the sums are exact, and a product is about as precise as in fp16.
"""

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.model.kernels.product import TILE_COLUMNS, TILE_ROWS, Matrix, _tile
from corpusscore.vectors import (
    LANES,
    WIDE_LANES,
    as_floats,
    filled,
    load,
    store,
    total,
    wide_filled,
    wide_load,
)

# The length of a scaled row. Its largest value fits int16, and its square fits int32 with room for rounding.
LENGTH = 32_000
# The bytes of weights that stay in the second cache while every row uses them.
PANEL_BYTES = 2**18


@compiled(error_model="numpy")
def quantise(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows as pairs of int16, int32 [rows, width / 2], and what one unit of each row is worth.

    That is NaN for a row whose squares are not finite. The width is a multiple of 8.
    """
    count, width = rows.shape
    whole, units = np.empty((count, width), np.int16), np.empty(count, np.float32)
    for row in range(count):
        squares = filled(0)
        for at in range(row * width, (row + 1) * width, LANES):
            squares = squares + load(rows, at) * load(rows, at)
        unit = max(np.sqrt(total(squares)) / LENGTH, 1e-20)
        units[row], factor = unit + total(squares) * 0, np.float32(1 / unit)
        for column in range(width):
            whole[row, column] = np.int32(np.rint(rows[row, column] * factor))
    return whole.view(np.int32), units


def laid_out(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A weight [columns, width], quantised, in the order in which `multiply` reads it. It has whole tiles."""
    pairs, units = quantise(weight)
    return pairs.reshape(-1, TILE_COLUMNS, pairs.shape[1]).transpose(0, 2, 1).flatten(), units


@compiled()
def multiply(states: np.ndarray, weight: np.ndarray, units: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """[tokens, columns]: `states` [tokens, width] times a weight that was `laid_out`, plus the bias."""
    pairs, row_units = quantise(states)
    (tokens, terms), columns = pairs.shape, len(units)
    result = np.empty((tokens, columns), np.float32)
    span = max(PANEL_BYTES // (4 * terms * TILE_COLUMNS), 1) * TILE_COLUMNS
    for begin in range(0, columns, span):
        for token in range(0, tokens, TILE_ROWS):
            last = min(tokens - token, TILE_ROWS) - 1
            for column in range(begin, min(begin + span, columns), TILE_COLUMNS):
                sums = _tile(Matrix(pairs, tokens, terms, 1), token, 0, terms, weight, column * terms)
                for row in range(TILE_ROWS):
                    if row <= last:
                        for half in range(2):
                            at = column + half * WIDE_LANES
                            unit = wide_filled(row_units[token + row]) * wide_load(units, at)
                            value = as_floats(sums[row][half]) * unit + wide_load(bias, at)
                            store(result, (token + row) * columns + at, value)
    return result
