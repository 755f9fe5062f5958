"""The probability of every link in a window, by the forward-backward algorithm.

A path through the lattice pairs a source line with a target line, pairs two with one, passes over lines of
either side, or drifts through source lines that match nothing. Node (i, k) is reached when i source lines
and i + k target lines are used up, counting the target from the band's lowest offset.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

Weights = NDArray[np.float64]

# The numbers of source and target lines in each kind of link.
SPANS = ((1, 1), (2, 1), (1, 2))
ONE_TO_ONE, TWO_TO_ONE, ONE_TO_TWO = range(3)
# The chance of passing over a line, and then over each further one. A stray blank line is much likelier.
SKIP, SKIP_ON, SKIP_BLANK = 1e-3, 0.8, 0.05
JOIN = 3e-4
START_DRIFT, END_DRIFT = 1e-4, 1e-3

_PAIRED, _PAST_SOURCE, _PAST_TARGET, _HALFWAY = range(4)


class Lattice(NamedTuple):
    links: Weights  # [kind, source line, column]: the weight of the link that leaves each node
    source_skips: Weights  # [source line, first or further]
    target_skips: Weights  # [source line + column, first or further]
    # The columns of the nodes at which the files begin and end, or -1 if the window does not hold them.
    first_column: int
    last_column: int


def skip_weights(blank: NDArray[np.bool_]) -> Weights:
    return np.where(blank[:, None], (SKIP_BLANK, 1.0), (SKIP, SKIP_ON))


def link_probabilities(lattice: Lattice) -> Weights:
    """Shaped like `lattice.links`."""
    _, rows, columns = lattice.links.shape
    # A spare column at the end takes the moves that leave the band on either side.
    ready, scales = np.zeros((rows + 1, columns)), np.ones(rows + 2)
    probabilities = np.zeros_like(lattice.links)
    total = _forward(lattice, ready, scales, np.zeros((2, 4, columns + 1)))
    _backward(lattice, ready / total, scales, np.zeros((2, 4, columns + 1)), probabilities)
    return probabilities


@njit(cache=True, nogil=True)
def _forward(lattice: Lattice, ready: Weights, scales: Weights, states: Weights) -> float:
    """Fill `ready` with the weight of all paths to each node, each row divided by its entry in `scales`."""
    links, source_skips, target_skips, first_column, last_column = lattice
    rows, columns = links.shape[1], links.shape[2]
    drifting = 1.0
    if first_column >= 0:
        states[0, _PAIRED, first_column], drifting = 1.0, START_DRIFT
    for row in range(rows + 1):
        now, then = states[row % 2], states[1 - row % 2]
        paired = 0.0
        for k in range(columns):
            now[_PAST_TARGET, k + 1] = (
                now[_PAIRED, k] * target_skips[row + k, 0] + now[_PAST_TARGET, k] * target_skips[row + k, 1]
            )
            ready[row, k] = (
                now[_PAIRED, k] + now[_PAST_SOURCE, k] + now[_PAST_TARGET, k] + drifting * END_DRIFT
            )
            paired += now[_PAIRED, k]
        if row == rows:
            break
        scale = drifting = drifting + paired * START_DRIFT
        for k in range(columns):
            then[_PAIRED, k] = ready[row, k] * links[ONE_TO_ONE, row, k] + now[_HALFWAY, k + 1]
            if k > 0:
                then[_PAIRED, k] += ready[row, k - 1] * links[ONE_TO_TWO, row, k - 1]
            then[_HALFWAY, k] = ready[row, k] * links[TWO_TO_ONE, row, k]
            then[_PAST_SOURCE, k] = (
                now[_PAIRED, k + 1] * source_skips[row, 0] + now[_PAST_SOURCE, k + 1] * source_skips[row, 1]
            )
            scale += then[_PAIRED, k] + then[_HALFWAY, k] + then[_PAST_SOURCE, k]
        for k in range(columns):
            for state in (_PAIRED, _PAST_SOURCE, _HALFWAY):
                then[state, k] /= scale
        scales[row + 1], drifting = scale, drifting / scale
    total = drifting * (END_DRIFT if last_column >= 0 else 1.0)
    for k in range(columns):
        total += (ready[rows, k] - drifting * END_DRIFT) * _ending(k, last_column)
    return total


@njit(cache=True, nogil=True)
def _ending(column: int, last_column: int) -> float:
    return 1.0 if last_column < 0 or column == last_column else START_DRIFT * END_DRIFT


@njit(cache=True, nogil=True)
def _backward(
    lattice: Lattice, ready: Weights, scales: Weights, states: Weights, probabilities: Weights
) -> None:
    """`states` holds the weight of all paths from each node to the end, scaled as in `_forward`."""
    links, source_skips, target_skips, _, last_column = lattice
    rows, columns = links.shape[1], links.shape[2]
    drifting = END_DRIFT if last_column >= 0 else 1.0
    for row in range(rows, -1, -1):
        now, then = states[row % 2], states[1 - row % 2]
        scale = scales[row + 1]
        drifting_on = drifting / scale if row < rows else 0.0
        drifting /= scale
        for k in range(columns - 1, -1, -1):
            onward, past_source = _ending(k, last_column), 0.0
            now[_PAIRED, k] = now[_PAST_SOURCE, k] = 0.0
            if row < rows:
                onward = 0.0
                for kind, rest in enumerate((then[_PAIRED, k], then[_HALFWAY, k], then[_PAIRED, k + 1])):
                    weight = links[kind, row, k] * rest / scale
                    probabilities[kind, row, k] = ready[row, k] * weight
                    onward += weight
                drifting += onward * END_DRIFT
                past_source = then[_PAST_SOURCE, k - 1] / scale
                now[_PAIRED, k] = source_skips[row, 0] * past_source + drifting_on * START_DRIFT
                now[_PAST_SOURCE, k] = source_skips[row, 1] * past_source
            now[_PAIRED, k] += onward + target_skips[row + k, 0] * now[_PAST_TARGET, k + 1]
            now[_PAST_SOURCE, k] += onward
            now[_PAST_TARGET, k] = onward + target_skips[row + k, 1] * now[_PAST_TARGET, k + 1]
            now[_HALFWAY, k] = then[_PAIRED, k - 1] / scale
