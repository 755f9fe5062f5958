"""Logistic regression with a normal prior, for the few hundred marks of a review."""

import numpy as np
from numpy.typing import NDArray

MAX_STEPS = 30
_CONVERGED = 1e-3
# Newton's method overshoots where the start is far from the marks.
_LONGEST_STEP = 1.0


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def fit_logistic(
    terms: np.ndarray,
    base: np.ndarray,
    bad: NDArray[np.bool_],
    means: np.ndarray,
    deviations: np.ndarray,
    slips: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest weights for the log odds `base + terms @ weights`, and their covariance.

    `means` and `deviations` are the prior. A share `slips` of the labels is taken to be the wrong way round.
    """
    terms, weights, precision = terms.astype(np.float64), means.astype(np.float64), np.diag(deviations**-2.0)
    # Allowing for slips from the start would write off the marks that show a ranking to be far out.
    for share in dict.fromkeys((0.0, slips)):
        for _ in range(MAX_STEPS):
            chance = sigmoid(base + terms @ weights).clip(1e-9, 1 - 1e-9)
            marked = share + (1 - 2 * share) * chance
            rise = (1 - 2 * share) * chance * (1 - chance)
            pull = rise / (marked * (1 - marked))
            curvature = precision + (terms.T * (rise * pull)) @ terms
            step = np.linalg.solve(
                curvature, terms.T @ ((bad - marked) * pull) - precision @ (weights - means)
            )
            weights += step / max(1.0, np.abs(step).max() / _LONGEST_STEP)
            if np.abs(step).max() < _CONVERGED:
                break
    return weights, np.linalg.inv(curvature)
