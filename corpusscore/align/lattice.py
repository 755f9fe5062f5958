"""The probability of every link in a window, by the forward-backward algorithm.

A path through the lattice pairs a source line with a target line, pairs two with one, passes over lines of
either side, or leaves a run of source lines unaligned. Node (i, k) is reached when i source lines and i + k
target lines are used up, counting the target from the band's lowest offset. A path weighs the same in both
directions, so the backward pass is the forward pass of the reversed lattice.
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
# The chance that a run of unaligned lines begins, and that it ends.
ENTER_UNALIGNED, LEAVE_UNALIGNED = 1e-4, 1e-3


class Lattice(NamedTuple):
    """The weight of every move that a path through a window can make."""

    links: Weights  # [kind, source line, column]: the weight of the link that leaves each node
    source_skips: Weights  # [source line]: a run that is passed over has those of its first and its last line
    target_skips: Weights  # [source line + column]
    begins: Weights  # [column]: the weight of beginning there, in the first row
    ends: Weights  # and that of ending there, in the last


def skip_weights(blank: NDArray[np.bool_]) -> Weights:
    return np.sqrt(np.where(blank, SKIP_BLANK, SKIP))


def link_probabilities(lattice: Lattice) -> Weights:
    """The posterior probability of each link, shaped like `lattice.links`."""
    links, *lines, begins, ends = lattice
    _, rows, columns = links.shape
    # Reversed, a link leaves the node at which it arrived.
    turned = [
        np.roll(own[::-1, ::-1], (1 - sources, sources - targets), (0, 1))
        for own, (sources, targets) in zip(links, LINK_SHAPES, strict=True)
    ]
    before, total = _forward(*lattice)
    after = np.full((rows + 2, columns + 2), -np.inf)  # with a border for the links that leave the window
    after[rows::-1, -2:0:-1] = _forward(
        np.stack(turned), *(own[::-1].copy() for own in (*lines, ends, begins))
    )[0]
    onward = [after[sources:, 1 + targets - sources :][:rows, :columns] for sources, targets in LINK_SHAPES]
    return links * np.exp(before[:-1] + np.stack(onward) - total)


@compiled()
def _forward(
    links: Weights, source_skips: Weights, target_skips: Weights, begins: Weights, ends: Weights
) -> tuple[Weights, float]:
    """The log weight of the paths that may go on with a link from each node, and that of all paths."""
    _, rows, columns = links.shape
    logs, ready, log_scale = np.empty((rows + 1, columns)), np.zeros(columns + 1), 0.0
    # The paths to this row, by their last move. A spare column stands for what lies beyond the band.
    linked, halfway, past_source = np.zeros(columns + 1), np.zeros(columns + 1), np.zeros(columns + 1)
    unaligned = ENTER_UNALIGNED
    for k in range(columns):
        linked[k] = begins[k]
    for row in range(rows + 1):
        past_target, scale = 0.0, unaligned
        for k in range(columns):
            skip = target_skips[row + k - 1]
            past_target = past_target * SKIP_ON + linked[k - 1] * skip
            skipped = past_target * skip + past_source[k] * source_skips[row - 1]
            ready[k] = linked[k] + skipped + unaligned * LEAVE_UNALIGNED
            logs[row, k] = np.log(ready[k]) + log_scale
            scale += linked[k] + past_source[k] + halfway[k]
        unaligned = (unaligned + linked.sum() * ENTER_UNALIGNED) / scale
        log_scale += np.log(scale)
        for k in range(columns if row < rows else 0):
            past_source[k] = (past_source[k + 1] * SKIP_ON + linked[k + 1] * source_skips[row]) / scale
            joined = halfway[k + 1] + ready[k - 1] * links[ONE_TO_TWO, row, k - 1]
            linked[k] = (ready[k] * links[ONE_TO_ONE, row, k] + joined) / scale
            halfway[k] = ready[k] * links[TWO_TO_ONE, row, k] / scale
    total = unaligned * LEAVE_UNALIGNED
    for k in range(columns):
        total += ready[k] / scale * ends[k]
    return logs, np.log(total) + log_scale
