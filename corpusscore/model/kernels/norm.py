"""LayerNorm and RMSNorm, with the check for squares that overflow, while a token's state is in cache."""

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.vectors import LANES, filled, load, store, total


@compiled(error_model="numpy")
def normalise(
    states: np.ndarray,  # [tokens, width]. The width is a multiple of 8.
    weight: np.ndarray,  # [width]
    bias: np.ndarray,  # [width]
    epsilon: float,
    centred: bool,  # whether the mean is taken off, as in LayerNorm
    result: np.ndarray,  # [tokens, width]
) -> None:
    """Write the normalised states into `result`, with NaN for a token whose squares overflow."""
    tokens, width = states.shape
    for start in range(0, tokens * width, width):
        sums = squares = deviations = filled(0)
        for at in range(start, start + width, LANES):
            state = load(states, at)
            sums, squares = sums + state, squares + state * state
        mean = filled(total(sums) / width if centred else 0)
        for at in range(start, start + width, LANES):
            deviation = load(states, at) - mean
            deviations = deviations + deviation * deviation
        zero_or_nan = total(squares) * 0
        scale = filled(1 / np.sqrt(total(deviations) / width + epsilon) + zero_or_nan)
        for column in range(0, width, LANES):
            normalised = (load(states, start + column) - mean) * scale
            store(result, start + column, normalised * load(weight, column) + load(bias, column))
