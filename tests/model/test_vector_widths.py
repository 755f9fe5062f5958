"""The kernels on wide vectors give the same bits with AVX2 as with AVX-512."""

import os
import subprocess
import sys

import numpy as np

from corpusscore import vectors
from corpusscore.model.kernels import attention, int16, loss, product, sparse


def results():
    rng = np.random.default_rng(0)
    states, weight, bias = (rng.standard_normal(shape, np.float32) for shape in ((37, 576), (256, 576), 256))
    dense, skipping = np.empty((2, 37, 256), np.float32)
    product.multiply(*map(product.Matrix.of, (states, weight)), bias, dense)
    strips = np.ascontiguousarray(weight.reshape(-1, sparse.STRIP, 576).transpose(0, 2, 1))
    assert sparse.rectified_product(states - 1, strips, bias, skipping)
    context, lengths = np.empty((37, 48), np.float32), np.array([3, 21, 13])
    mask = rng.standard_normal((1, 2, 21, 21), np.float32)
    attention.attend(states, states, lengths, lengths, mask, 2, 0.2, False, context)
    found = [dense, skipping, context, loss.token_losses(states, weight, bias, np.arange(37))]
    if vectors.HAS_AVX2:
        found.append(int16.multiply(states, *int16.laid_out(weight), bias))
    return np.concatenate(found, axis=None)


def test_the_width_of_a_vector_changes_no_bit(tmp_path):
    narrow = {"NUMBA_CPU_FEATURES": vectors._FEATURES.replace("+avx512", "-avx512")}
    code = f"from {__name__} import *; assert vectors.WIDE_LANES == 8; results().tofile(sys.argv[1])"
    environment = os.environ | narrow | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code, tmp_path / "narrow"], env=environment, check=True)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "narrow", np.float32), results())
