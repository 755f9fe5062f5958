"""The product in int16 is as precise as one in fp16, at any scale, and hides no NaN."""

import numpy as np
import pytest

from corpusscore.model.kernels import int16
from corpusscore.model.products import OWN_KERNEL


def product(states, weight):
    bias = np.zeros(len(weight), np.float32)
    if not OWN_KERNEL:  # the instruction is x86's, so elsewhere only the rounding can be tested
        (one, rows), (other, columns) = int16.quantise(states), int16.quantise(weight)
        return one.view(np.int16).astype(int) @ other.view(np.int16).T * np.outer(rows, columns)
    return int16.multiply(states, *int16.laid_out(weight), bias)


@pytest.mark.parametrize("tokens", [1, 6, 13])
def test_the_error_is_a_small_share_of_the_rows_lengths(tokens):
    rng = np.random.default_rng(tokens)
    states = (rng.normal(size=(tokens, 3072)) * 10.0 ** rng.integers(-9, 9, (tokens, 1))).astype(np.float32)
    weight = rng.normal(size=(96, 3072)).astype(np.float32)
    # The largest sums and the largest value that there can be.
    weight[0], weight[1], weight[2, 0] = states[0], -states[0], 1e9
    lengths = np.outer(np.linalg.norm(states, axis=1), np.linalg.norm(weight, axis=1))
    assert (abs(product(states, weight) - states.astype(float) @ weight.T) < 1e-4 * lengths).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_row_that_is_not_finite_spoils_only_itself(value):
    states = np.ones((3, 16), np.float32)
    states[1, 5], states[2] = value, 0
    found = product(states, np.ones((32, 16), np.float32))
    np.testing.assert_allclose(found[:, 0], [16, np.nan, 0], rtol=1e-4)
