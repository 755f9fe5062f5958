"""A linear layer's matrix product, shaped for sixteen vector registers, of AVX2 or of AVX-512.

A row's sums run in one order whatever rows stand beside it, so no batch changes a bit of them.
"""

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


@compiled(forceinline=True)
def _lay_out(weight: np.ndarray, column: int, first: int, terms: int, panel: np.ndarray, at: int) -> None:
    """Put one tile's weights in the order in which they are read. Columns past the last repeat it."""
    columns, width = weight.shape
    for half in range(2):
        start = min(column + half * WIDE_LANES, columns - 1)
        for term in range(terms):
            vector = wide_gather(weight, start * width + first + term, width, columns - start - 1)
            store(panel, at + term * TILE_COLUMNS + half * WIDE_LANES, vector)


@compiled(forceinline=True)
def _tile(states: np.ndarray, start: int, last: int, panel: np.ndarray, at: int, terms: int) -> tuple:
    """The left and right vector of each row. The rows after number `last` repeat it."""
    width = states.shape[1]
    row1, row2, row3 = min(1, last) * width, min(2, last) * width, min(3, last) * width
    row4, row5 = min(4, last) * width, min(5, last) * width
    l0 = l1 = l2 = l3 = l4 = l5 = r0 = r1 = r2 = r3 = r4 = r5 = wide_filled(0)
    for term in range(terms):
        left = wide_load(panel, at + term * TILE_COLUMNS)
        right = wide_load(panel, at + term * TILE_COLUMNS + WIDE_LANES)
        state = wide_load_one(states, start + term)
        l0, r0 = l0 + state * left, r0 + state * right
        state = wide_load_one(states, start + row1 + term)
        l1, r1 = l1 + state * left, r1 + state * right
        state = wide_load_one(states, start + row2 + term)
        l2, r2 = l2 + state * left, r2 + state * right
        state = wide_load_one(states, start + row3 + term)
        l3, r3 = l3 + state * left, r3 + state * right
        state = wide_load_one(states, start + row4 + term)
        l4, r4 = l4 + state * left, r4 + state * right
        state = wide_load_one(states, start + row5 + term)
        l5, r5 = l5 + state * left, r5 + state * right
    return (l0, r0), (l1, r1), (l2, r2), (l3, r3), (l4, r4), (l5, r5)


@compiled()
def multiply(
    states: np.ndarray,  # [tokens, width]
    weight: np.ndarray,  # [columns, width]
    bias: np.ndarray,  # [columns]
    result: np.ndarray,  # [tokens, columns]
) -> None:
    """Write `states @ weight.T + bias` into `result`."""
    (tokens, width), columns = states.shape, len(weight)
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
                    sums = _tile(states, token * width + first, last, panel, (column - begin) * terms, terms)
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
