"""The probability of every link in a window, by the forward-backward algorithm.

A path through the lattice pairs a source line with a target line, pairs two with one, passes over lines of
either side, or leaves a run of source lines unaligned. Node (i, k) is reached when i source lines and i + k
target lines are used up, counting the target from the band's lowest offset.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.compiled import compiled

Weights = NDArray[np.float64]

# The numbers of source and target lines in each kind of link.
LINK_SHAPES = ((1, 1), (2, 1), (1, 2))
ONE_TO_ONE, TWO_TO_ONE, ONE_TO_TWO = range(3)
# The chance of passing over a line, and then over each further one. A stray blank line is much likelier.
SKIP, SKIP_ON, SKIP_BLANK = 1e-3, 0.8, 0.05
# The chance of a link with two lines on one side.
JOIN = 3e-4
# The chance that a run of unaligned lines begins, and that it ends.
ENTER_UNALIGNED, LEAVE_UNALIGNED = 1e-4, 1e-3

_PAIRED, _PAST_SOURCE, _PAST_TARGET, _HALFWAY = range(4)


class Lattice(NamedTuple):
    """The weight of every move that a path through a window can make."""

    links: Weights  # [kind, source line, column]: the weight of the link that leaves each node
    source_skips: Weights  # [source line, first or further]
    target_skips: Weights  # [source line + column, first or further]
    # The columns of the nodes at which the files begin and end, or -1 if the window does not hold them.
    first_column: int
    last_column: int


def skip_weights(blank: NDArray[np.bool_]) -> Weights:
    """The weight of passing over each line, as [line, first or further]."""
    return np.where(blank[:, None], (SKIP_BLANK, 1.0), (SKIP, SKIP_ON))


def link_probabilities(lattice: Lattice) -> Weights:
    """The posterior probability of each link, shaped like `lattice.links`."""
    _, rows, columns = lattice.links.shape
    alphas, scales = np.zeros((rows + 1, columns)), np.ones(rows + 2)
    probabilities = np.zeros_like(lattice.links)
    # A spare column of states takes the moves that leave the band on either side.
    total = _forward(lattice, alphas, scales, np.zeros((2, 4, columns + 1)))
    _backward(lattice, alphas / total, scales, np.zeros((2, 4, columns + 1)), probabilities)
    return probabilities


@compiled()
def _forward(lattice: Lattice, alphas: Weights, scales: Weights, states: Weights) -> float:
    """The weight of all paths. Fills `alphas` with that of the paths to each node, divided by `scales`."""
    links, source_skips, target_skips, first_column, last_column = lattice
    rows, columns = links.shape[1], links.shape[2]
    unaligned = 1.0
    if first_column >= 0:
        states[0, _PAIRED, first_column], unaligned = 1.0, ENTER_UNALIGNED
    for row in range(rows + 1):
        this_row, next_row = states[row % 2], states[1 - row % 2]
        paired = 0.0
        for k in range(columns):
            this_row[_PAST_TARGET, k + 1] = (
                this_row[_PAIRED, k] * target_skips[row + k, 0]
                + this_row[_PAST_TARGET, k] * target_skips[row + k, 1]
            )
            alphas[row, k] = (
                this_row[_PAIRED, k]
                + this_row[_PAST_SOURCE, k]
                + this_row[_PAST_TARGET, k]
                + unaligned * LEAVE_UNALIGNED
            )
            paired += this_row[_PAIRED, k]
        if row == rows:
            break
        scale = unaligned = unaligned + paired * ENTER_UNALIGNED
        for k in range(columns):
            next_row[_PAIRED, k] = alphas[row, k] * links[ONE_TO_ONE, row, k] + this_row[_HALFWAY, k + 1]
            if k > 0:
                next_row[_PAIRED, k] += alphas[row, k - 1] * links[ONE_TO_TWO, row, k - 1]
            next_row[_HALFWAY, k] = alphas[row, k] * links[TWO_TO_ONE, row, k]
            next_row[_PAST_SOURCE, k] = (
                this_row[_PAIRED, k + 1] * source_skips[row, 0]
                + this_row[_PAST_SOURCE, k + 1] * source_skips[row, 1]
            )
            scale += next_row[_PAIRED, k] + next_row[_HALFWAY, k] + next_row[_PAST_SOURCE, k]
        for k in range(columns):
            for state in (_PAIRED, _PAST_SOURCE, _HALFWAY):
                next_row[state, k] /= scale
        scales[row + 1], unaligned = scale, unaligned / scale
    total = unaligned * (LEAVE_UNALIGNED if last_column >= 0 else 1.0)
    for k in range(columns):
        total += (alphas[rows, k] - unaligned * LEAVE_UNALIGNED) * _ending(k, last_column)
    return total


@compiled()
def _ending(column: int, last_column: int) -> float:
    return 1.0 if last_column < 0 or column == last_column else ENTER_UNALIGNED * LEAVE_UNALIGNED


@compiled()
def _backward(
    lattice: Lattice, alphas: Weights, scales: Weights, states: Weights, probabilities: Weights
) -> None:
    """Fill `probabilities`. `states` holds the weight of the paths from each node on, scaled as `alphas`."""
    links, source_skips, target_skips, _, last_column = lattice
    rows, columns = links.shape[1], links.shape[2]
    unaligned = LEAVE_UNALIGNED if last_column >= 0 else 1.0
    for row in range(rows, -1, -1):
        this_row, next_row = states[row % 2], states[1 - row % 2]
        scale = scales[row + 1]
        unaligned_next = unaligned / scale if row < rows else 0.0
        unaligned /= scale
        for k in range(columns - 1, -1, -1):
            onward, past_source = _ending(k, last_column), 0.0
            this_row[_PAIRED, k] = this_row[_PAST_SOURCE, k] = 0.0
            if row < rows:
                onward = 0.0
                for kind, rest in enumerate(
                    (next_row[_PAIRED, k], next_row[_HALFWAY, k], next_row[_PAIRED, k + 1])
                ):
                    weight = links[kind, row, k] * rest / scale
                    probabilities[kind, row, k] = alphas[row, k] * weight
                    onward += weight
                unaligned += onward * LEAVE_UNALIGNED
                past_source = next_row[_PAST_SOURCE, k - 1] / scale
                this_row[_PAIRED, k] = source_skips[row, 0] * past_source + unaligned_next * ENTER_UNALIGNED
                this_row[_PAST_SOURCE, k] = source_skips[row, 1] * past_source
            this_row[_PAIRED, k] += onward + target_skips[row + k, 0] * this_row[_PAST_TARGET, k + 1]
            this_row[_PAST_SOURCE, k] += onward
            this_row[_PAST_TARGET, k] = onward + target_skips[row + k, 1] * this_row[_PAST_TARGET, k + 1]
            this_row[_HALFWAY, k] = next_row[_PAIRED, k - 1] / scale
