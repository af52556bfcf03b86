"""Triton compiles for the GPU that HIP reports, and loads and launches with its own launcher."""

from typing import Any

import numpy
import triton
import triton.language as tl
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

from conformance.stacks.hip_ctypes import DeviceArray

RANDOM = numpy.random.default_rng(1)


class DriverWithoutTorch(HIPDriver):  # type: ignore[misc]
    """Triton's own asks PyTorch which device and stream are current."""

    def __init__(self) -> None:
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher
        self.get_current_device, self.get_current_stream = lambda: 0, lambda _: 0


triton.runtime.driver.set_active(DriverWithoutTorch())


def softmax(values, columns, width: tl.constexpr):  # type: ignore[no-untyped-def]
    column = tl.arange(0, width)
    places = values + tl.program_id(0) * columns + column
    row = tl.load(places, column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(places, powers / tl.sum(powers), column < columns)


def product(a, b, c, size, tile: tl.constexpr):  # type: ignore[no-untyped-def]
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None] * size
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, tile):
        k = start + tl.arange(0, tile)
        total = tl.dot(tl.load(a + rows + k), tl.load(b + k[:, None] * size + columns), total)
    tl.store(c + rows + columns, total)


def test_softmax() -> None:
    values: Any = RANDOM.standard_normal((37, 781), dtype=numpy.float32)
    device = DeviceArray(values)
    triton.jit(softmax)[(37,)](device, 781, width=1024)
    powers = numpy.exp(values)
    numpy.testing.assert_allclose(device.read(), powers / powers.sum(1, keepdims=True), rtol=1e-5)


def test_matrix_product() -> None:
    a, b = RANDOM.integers(-4, 5, (2, 128, 128)).astype(numpy.float16)
    c = DeviceArray(numpy.zeros((128, 128), numpy.float32))
    triton.jit(product)[(4, 4)](DeviceArray(a), DeviceArray(b), c, 128, tile=32)
    numpy.testing.assert_array_equal(c.read(), a @ b)
