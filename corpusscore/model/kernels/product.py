"""A linear layer's matrix product, shaped for sixteen vector registers, of AVX2 or of AVX-512.

A row's sums run in one order whatever rows stand beside it, so no batch changes a bit of them.
"""

from typing import NamedTuple

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.vectors import WIDE_LANES, store, wide_filled, wide_gather, wide_load, wide_load_one

# A tile of the result is this many rows of two vectors. That takes twelve registers, and its operands three.
TILE_ROWS = 6
TILE_COLUMNS = 2 * WIDE_LANES
# Terms summed at a time: a tile's rows of states stay in the first cache, and long sums round less.
TERMS = 512
# Weights laid out at a time, which then stay in cache while every row uses them.
PANEL_FLOATS = 2**18


class Matrix(NamedTuple):
    """A matrix whose rows hold the terms of a product, stored by rows or by columns."""

    values: np.ndarray
    rows: int
    row_step: int
    term_step: int

    @classmethod
    def of(cls, array: np.ndarray) -> "Matrix":
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return cls(array.T, len(array), 1, len(array))
        return cls(np.ascontiguousarray(array), len(array), array.shape[1], 1)


@compiled(forceinline=True)
def _lay_out(weight: Matrix, column: int, first: int, terms: int, panel: np.ndarray, at: int) -> None:
    """Put one tile's weights in the order in which they are read. Columns past the last repeat it."""
    values, columns, step, term_step = weight
    for half in range(2):
        start = min(column + half * WIDE_LANES, columns - 1)
        for term in range(terms):
            place = start * step + (first + term) * term_step
            if step == 1 and start + WIDE_LANES <= columns:
                vector = wide_load(values, place)
            else:
                vector = wide_gather(values, place, step, columns - start - 1)
            store(panel, at + term * TILE_COLUMNS + half * WIDE_LANES, vector)


@compiled(forceinline=True)
def _tile(matrix: Matrix, row: int, first: int, terms: int, panel: np.ndarray, at: int) -> tuple:
    """The left and right vector of each row from `row` on. Rows past the last repeat it."""
    states, rows, step, term_step = matrix
    start, last = row * step + first * term_step, rows - row - 1
    row1, row2, row3 = min(1, last) * step, min(2, last) * step, min(3, last) * step
    row4, row5 = min(4, last) * step, min(5, last) * step
    l0 = l1 = l2 = l3 = l4 = l5 = r0 = r1 = r2 = r3 = r4 = r5 = wide_filled(0)
    for term in range(terms):
        left = wide_load(panel, at + term * TILE_COLUMNS)
        right = wide_load(panel, at + term * TILE_COLUMNS + WIDE_LANES)
        state = wide_load_one(states, start)
        l0, r0 = l0 + state * left, r0 + state * right
        state = wide_load_one(states, start + row1)
        l1, r1 = l1 + state * left, r1 + state * right
        state = wide_load_one(states, start + row2)
        l2, r2 = l2 + state * left, r2 + state * right
        state = wide_load_one(states, start + row3)
        l3, r3 = l3 + state * left, r3 + state * right
        state = wide_load_one(states, start + row4)
        l4, r4 = l4 + state * left, r4 + state * right
        state = wide_load_one(states, start + row5)
        l5, r5 = l5 + state * left, r5 + state * right
        start += term_step
    return (l0, r0), (l1, r1), (l2, r2), (l3, r3), (l4, r4), (l5, r5)


@compiled()
def multiply(
    states: Matrix,  # [tokens, width]
    weight: Matrix,  # [columns, width]
    bias: np.ndarray,  # [columns]
    result: np.ndarray,  # [tokens, columns]
) -> None:
    """Write `states @ weight.T + bias` into `result`."""
    (tokens, columns), width = result.shape, weight.values.size // weight.rows
    span = min(PANEL_FLOATS // (min(width, TERMS) * TILE_COLUMNS) * TILE_COLUMNS, columns)
    panel = np.empty((span + TILE_COLUMNS) * min(width, TERMS), np.float32)
    edge = np.empty(TILE_COLUMNS, np.float32)
    for begin in range(0, columns, span):
        end = min(begin + span, columns)
        for first in range(0, width, TERMS):
            terms = min(width - first, TERMS)
            for column in range(begin, end, TILE_COLUMNS):
                _lay_out(weight, column, first, terms, panel, (column - begin) * terms)
            for token in range(0, tokens, TILE_ROWS):
                last = min(tokens - token, TILE_ROWS) - 1
                for column in range(begin, end, TILE_COLUMNS):
                    sums = _tile(states, token, first, terms, panel, (column - begin) * terms)
                    for row in range(TILE_ROWS):
                        if row > last:
                            continue
                        (left, right), at = sums[row], (token + row) * columns + column
                        if column + TILE_COLUMNS > columns:
                            store(edge, 0, left)
                            store(edge, WIDE_LANES, right)
                            for place in range(column, columns):
                                before = result[token + row, place] if first else bias[place]
                                result[token + row, place] = edge[place - column] + before
                        elif first:
                            store(result, at, left + wide_load(result, at))
                            store(result, at + WIDE_LANES, right + wide_load(result, at + WIDE_LANES))
                        else:
                            store(result, at, left + wide_load(bias, column))
                            store(result, at + WIDE_LANES, right + wide_load(bias, column + WIDE_LANES))
