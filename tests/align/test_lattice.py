"""The forward-backward kernels against a plain walk through every path."""

import numpy as np
import pytest

from corpusscore.align.lattice import (
    ENTER_UNALIGNED,
    LEAVE_UNALIGNED,
    LINK_SHAPES,
    Lattice,
    link_probabilities,
)

ROWS, COLUMNS = 4, 3


def paths_from(lattice, row, column, state):
    """Yield the weight and the links of each path from a node to the end."""
    if state == "unaligned":
        if row == ROWS:
            yield (LEAVE_UNALIGNED if lattice.last_column >= 0 else 1.0), ()
            return
        moves = [(1.0, (), row + 1, None, "unaligned")]
        moves += [
            (LEAVE_UNALIGNED * move[0], *move[1:])
            for k in range(COLUMNS)
            for move in links_from(lattice, row, k)
        ]
    else:
        moves = list(links_from(lattice, row, column))
        if row == ROWS:
            yield (1.0 if lattice.last_column in (-1, column) else ENTER_UNALIGNED * LEAVE_UNALIGNED), ()
        elif state == "paired":
            moves.append((ENTER_UNALIGNED, (), row + 1, None, "unaligned"))
        further = int(state != "paired")
        if state != "past target" and row < ROWS and column > 0:
            moves.append((lattice.source_skips[row, further], (), row + 1, column - 1, "past source"))
        if state != "past source" and column + 1 < COLUMNS:
            moves.append((lattice.target_skips[row + column, further], (), row, column + 1, "past target"))
    for weight, links, *node in moves:
        for rest, later_links in paths_from(lattice, *node):
            yield weight * rest, links + later_links


def links_from(lattice, row, column):
    for kind, (sources, targets) in enumerate(LINK_SHAPES):
        if row + sources <= ROWS and 0 <= column + targets - sources < COLUMNS:
            link = kind, row, column
            yield lattice.links[link], (link,), row + sources, column + targets - sources, "paired"


@pytest.mark.parametrize("first_column", [-1, 1])
@pytest.mark.parametrize("last_column", [-1, 2])
def test_link_probabilities_sum_over_every_path(first_column, last_column):
    random = np.random.default_rng(0)
    lattice = Lattice(
        np.exp(random.normal(0, 4, (len(LINK_SHAPES), ROWS, COLUMNS))),
        random.random((ROWS, 2)),
        random.random((ROWS + COLUMNS + 1, 2)),
        first_column,
        last_column,
    )
    starts = [(1.0, None, "unaligned")]
    if first_column >= 0:
        starts = [(ENTER_UNALIGNED, None, "unaligned"), (1.0, first_column, "paired")]
    expected, total = np.zeros_like(lattice.links), 0.0
    for start, column, state in starts:
        for weight, links in paths_from(lattice, 0, column, state):
            total += start * weight
            for link in links:
                expected[link] += start * weight

    np.testing.assert_allclose(link_probabilities(lattice), expected / total, rtol=1e-9, atol=1e-300)
