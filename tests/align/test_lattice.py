"""The forward-backward kernels against a plain walk through every path."""

import numpy as np

from corpusscore.align.lattice import (
    ENTER_UNALIGNED,
    LEAVE_UNALIGNED,
    LINK_SHAPES,
    SKIP_ON,
    Lattice,
    link_probabilities,
)

ROWS, COLUMNS = 4, 3


def paths_from(lattice, row, column, state):
    """Yield the weight and the links of each path from a node to the end."""
    moves = []
    if state == "unaligned":
        moves += [(LEAVE_UNALIGNED, (), row, k, "ready") for k in range(COLUMNS)]
        if row == ROWS:
            yield LEAVE_UNALIGNED, ()
        else:
            moves.append((1.0, (), row + 1, None, "unaligned"))
    elif state == "ready":
        moves += links_from(lattice, row, column)
        if row == ROWS:
            yield lattice.ends[column], ()
    else:
        moves.append((1.0, (), row, column, "ready"))
        if row == ROWS:
            yield ENTER_UNALIGNED * LEAVE_UNALIGNED, ()
        else:
            moves.append((ENTER_UNALIGNED, (), row + 1, None, "unaligned"))
        for lines in range(1, min(ROWS - row, column) + 1):
            moves.append((run(lattice.source_skips[row:][:lines]), (), row + lines, column - lines, "ready"))
        for lines in range(1, COLUMNS - column):
            moves.append(
                (run(lattice.target_skips[row + column :][:lines]), (), row, column + lines, "ready")
            )
    for weight, links, *node in moves:
        for rest, later_links in paths_from(lattice, *node):
            yield weight * rest, links + later_links


def run(skips):
    return skips[0] * SKIP_ON ** (len(skips) - 1) * skips[-1]


def links_from(lattice, row, column):
    for kind, (sources, targets) in enumerate(LINK_SHAPES):
        if row + sources <= ROWS and 0 <= column + targets - sources < COLUMNS:
            link = kind, row, column
            yield lattice.links[link], (link,), row + sources, column + targets - sources, "paired"


def test_link_probabilities_sum_over_every_path():
    random = np.random.default_rng(0)
    lattice = Lattice(
        np.exp(random.normal(0, 4, (len(LINK_SHAPES), ROWS, COLUMNS))),
        *map(random.random, (ROWS, ROWS + COLUMNS - 1, COLUMNS, COLUMNS)),
    )
    starts = [
        (ENTER_UNALIGNED, None, "unaligned"),
        *((lattice.begins[k], k, "paired") for k in range(COLUMNS)),
    ]
    expected, total = np.zeros_like(lattice.links), 0.0
    for start, column, state in starts:
        for weight, links in paths_from(lattice, 0, column, state):
            total += start * weight
            for link in links:
                expected[link] += start * weight

    np.testing.assert_allclose(link_probabilities(lattice), expected / total, rtol=1e-9, atol=1e-300)
