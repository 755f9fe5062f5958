"""The cross-entropy and its gradient for training, each row of logits done while it is in cache."""

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.vectors import LANES, exp, filled, larger, load, store, total


@compiled(error_model="numpy")
def softmax_errors(
    logits: np.ndarray,  # [tokens, vocabulary], without the bias
    bias: np.ndarray,  # [vocabulary]
    labels: np.ndarray,  # int64 [tokens]
    losses: np.ndarray,  # [tokens], the result. It is not finite if a logit is NaN or +inf.
    bias_gradient: np.ndarray,  # [vocabulary], which is added to
) -> None:
    """Overwrite the logits with the gradient of each token's loss: the softmax, less 1 at the label."""
    tokens, size = logits.shape
    whole, lanes = size - size % LANES, np.empty(LANES, np.float32)
    for token in range(tokens):
        row, label = logits[token], labels[token]
        highest = filled(-np.inf)
        for column in range(0, whole, LANES):
            logit = load(row, column) + load(bias, column)
            highest = larger(logit, highest)
            store(row, column, logit)
        store(lanes, 0, highest)
        shift = lanes.max()
        for column in range(whole, size):
            row[column] += bias[column]
            shift = max(shift, row[column])
        chosen = row[label] - shift

        sums = filled(0)
        for column in range(0, whole, LANES):
            weight = exp(load(row, column) - filled(shift))
            sums = sums + weight
            store(row, column, weight)
        row_sum = total(sums)
        for column in range(whole, size):
            row[column] = np.exp(row[column] - shift)
            row_sum += row[column]

        losses[token] = np.log(row_sum) - chosen
        row[label] = np.expm1(-losses[token]) * row_sum
        scale = np.float32(1) / row_sum
        for column in range(size):
            row[column] *= scale
            bias_gradient[column] += row[column]
