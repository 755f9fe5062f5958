import numpy as np
import pytest

from corpusscore.align import matrices
from corpusscore.align.lexicon import DIAGONAL_TENSION, OFF_DIAGONAL, diagonal_prior

SHAPES = pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 20), (8, 8), (17, 9), (300, 2)])


@SHAPES
def test_the_kernels_agree_with_numpy_whatever_the_padding(rows, columns):
    chance, cells = np.random.default_rng(0), np.zeros((rows, matrices.padded(columns)), np.float32)
    # Few values, so that there are ties and empty rows.
    dense = cells[:, :columns] = chance.integers(0, 3, (rows, columns))
    weights = matrices.for_each_word(cells, 0.0)
    weights[:] = chance.integers(1, 4, weights.shape)
    sums, (maxima, places) = matrices.weighted_sums(cells, weights), matrices.weighted_maxima(cells, weights)
    for side, products in enumerate((dense * weights[1, :columns], dense.T * weights[0, :rows])):
        words = len(products)
        assert sums[side, :words].tolist() == products.sum(1).tolist()
        assert maxima[side, :words].tolist() == products.max(1).tolist()
        assert places[side, :words].tolist() == np.where(products.any(1), products.argmax(1), -1).tolist()
    matrices.scale(cells, weights)
    assert (cells[:, :columns] == dense * np.outer(weights[0, :rows], weights[1, :columns])).all()


@SHAPES
def test_the_prior_falls_with_the_distance_from_the_diagonal(rows, columns):
    distances = np.abs(np.subtract.outer(*((np.arange(size) + 0.5) / size for size in (rows, columns))))
    expected = (OFF_DIAGONAL + np.exp(-DIAGONAL_TENSION * distances)) / (
        OFF_DIAGONAL + 1.6 / DIAGONAL_TENSION
    )
    prior = diagonal_prior(rows, columns)
    np.testing.assert_allclose(prior[:, :columns], expected, rtol=1e-5)
    assert not prior[:, columns:].any()
