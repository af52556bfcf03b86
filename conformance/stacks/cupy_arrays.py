"""CuPy's array code against NumPy's. Most kernels are compiled by hipRTC as they are needed."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy

RANDOM = numpy.random.default_rng(1)
MATRIX = RANDOM.standard_normal((96, 96), dtype=numpy.float32)
INTEGERS = RANDOM.integers(0, 50, 5000)


def agrees(compute: Callable[[Any, Any], Any], values: Any) -> None:
    got = compute(cupy, cupy.asarray(values)).get()
    numpy.testing.assert_allclose(got, compute(numpy, values), rtol=1e-4, atol=1e-4)


def test_elementwise() -> None:
    agrees(lambda np, x: np.tanh(x) * np.exp(x), MATRIX)


def test_reduction() -> None:
    agrees(lambda _, x: x.sum(axis=0), MATRIX)


def test_indexing() -> None:
    agrees(lambda _, x: x[x > 25], INTEGERS)


def test_scan() -> None:
    agrees(lambda np, x: np.cumsum(x), INTEGERS)


def test_sort() -> None:
    agrees(lambda np, x: np.sort(x), INTEGERS)


def test_matrix_product() -> None:
    agrees(lambda _, x: x @ x.T, MATRIX)


def test_linear_system() -> None:
    agrees(lambda np, x: np.linalg.solve(x, x[0]), MATRIX.astype(numpy.float64))


def test_fourier_transform() -> None:
    agrees(lambda np, x: np.fft.fft(x), MATRIX)


def test_random_numbers() -> None:
    values = cupy.random.RandomState(1).standard_normal(100_000).get()
    assert abs(values.mean()) < 0.02 and abs(values.std() - 1) < 0.02
