"""tinygrad, which drives /dev/kfd itself, against NumPy."""

import numpy
from tinygrad import Tensor

RANDOM = numpy.random.default_rng(1)


def test_half_matrix_product() -> None:
    a, b = RANDOM.integers(-4, 5, (2, 64, 64)).astype(numpy.float16)
    numpy.testing.assert_array_equal((Tensor(a) @ Tensor(b)).numpy(), a @ b)


def test_training_follows_the_same_path_as_on_the_cpu() -> None:
    """Gradient descent on a two-layer network that learns which quadrants a point is in."""
    rate, points = 1.0, RANDOM.standard_normal((128, 2), dtype=numpy.float32)
    labels = numpy.sign(points[:, :1] * points[:, 1:])
    inputs = numpy.hstack([points, numpy.ones_like(labels)])
    first = RANDOM.standard_normal((3, 16), dtype=numpy.float32)
    second = numpy.zeros((16, 1), numpy.float32)
    weights = [Tensor(first.copy()), Tensor(second.copy())]

    for _ in range(60):
        outputs = ((Tensor(inputs) @ weights[0]).tanh() @ weights[1]).tanh()
        slopes = ((outputs - Tensor(labels)).square().mean() / 2).gradient(*weights)
        weights = [(weight - rate * slope).realize() for weight, slope in zip(weights, slopes)]

        hidden = numpy.tanh(inputs @ first)
        guesses = numpy.tanh(hidden @ second)
        errors = (guesses - labels) * (1 - guesses**2) / len(labels)
        first -= rate * inputs.T @ (errors @ second.T * (1 - hidden**2))
        second -= rate * hidden.T @ errors

    for got, expected in zip(weights, [first, second]):
        numpy.testing.assert_allclose(got.numpy(), expected, atol=1e-3)
    assert (numpy.sign(guesses) == labels).mean() > 0.85
