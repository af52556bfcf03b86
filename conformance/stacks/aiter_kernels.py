"""AITER's hand-written gfx942 kernels, loaded through HIP, against NumPy."""

import math
import struct
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy
from ml_dtypes import bfloat16
from numpy import float16, float32, int8, int32
from numpy.testing import assert_allclose, assert_array_equal

from conformance.stacks.hip_ctypes import DeviceArray, launch

KERNELS = Path(str(distribution("amd-aiter").locate_file("aiter_meta/hsa/gfx942")))
RANDOM = numpy.random.default_rng(1)


def run(
    file: str,
    grid: tuple[int, int, int],
    arguments: Sequence[DeviceArray | float],
    kernel: str = "",
) -> None:
    """Each argument has 16 bytes. Most kernels are named after their files."""

    def slot(value: DeviceArray | float) -> bytes:
        if isinstance(value, DeviceArray):
            return struct.pack("Q8x", value.data_ptr())
        return struct.pack("I12x" if isinstance(value, int) else "f12x", value)

    path = KERNELS / f"{file}.co"
    kernel = kernel or f"_ZN5aiter{len(path.stem)}{path.stem}E"
    launch(path, kernel, grid, 256, b"".join(map(slot, arguments)))


def normal(dtype: Any, *shape: int) -> Any:
    return RANDOM.standard_normal(shape).astype(dtype)


def softmax(values: Any) -> Any:
    powers = numpy.exp(values - values.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def bf16_product(tile_rows: int, splits: int) -> None:
    m, n, k = 100, 128, 1024
    a, b, out = (
        normal(bfloat16, m, k),
        normal(bfloat16, n, k),
        DeviceArray(numpy.zeros((m, n), float32)),
    )
    strides = [4 * n] * 4 + [2 * k] * 4
    arguments: list[DeviceArray | float] = [
        out,
        0,
        DeviceArray(a),
        DeviceArray(b),
        1.0,
        0.0,
        *strides,
        m,
        n,
        k,
        splits,
    ]
    run(
        f"bf16gemm/bf16gemm_outf32_tn_{tile_rows}x64_pf3",
        (n // 64, math.ceil(m / tile_rows), splits),
        arguments,
    )
    assert_allclose(out.read(), a.astype(float) @ b.astype(float).T, atol=1e-3)


def test_bf16_product() -> None:
    bf16_product(96, splits=1)


def test_bf16_product_with_split_k() -> None:
    bf16_product(32, splits=4)


def int8_product(tile_rows: int) -> None:
    m, n, k = 200, 256, 512
    a, b = (RANDOM.integers(-127, 128, (rows, k), int8) for rows in (m, n))
    row_scales, column_scales, bias = (
        normal(float32, m, 1) / 128,
        normal(float32, n) / 128,
        normal(float32, n),
    )
    # B is stored in tiles of 32 rows by 16 bytes.
    tiled = b.reshape(n // 32, 32, k // 16, 16).swapaxes(1, 2)
    out = DeviceArray(numpy.zeros((m, n), bfloat16))
    inputs = map(DeviceArray, (a, tiled, row_scales, column_scales, bias))
    file = f"i8gemm/I8gemm_bf16_perTokenI8_BpreShuffle_{tile_rows}x128"
    run(file, (n // 128, math.ceil(m / tile_rows), 1), [out, *inputs, m, n, k, k, k, 2 * n, 1])
    expected = a.astype(float) @ b.astype(float).T * row_scales * column_scales + bias
    assert_allclose(out.read().astype(float), expected, rtol=2**-7, atol=1e-4)


def test_int8_product() -> None:
    int8_product(128)


def test_int8_product_with_tall_tiles() -> None:
    int8_product(192)


def choose_experts(tokens_at_once: int, experts: int, chosen: int) -> None:
    tokens = 24
    scores = normal(float32, tokens, experts)
    indices, weights = (
        DeviceArray(numpy.zeros((tokens, chosen), dtype)) for dtype in (int32, float32)
    )
    arguments: list[DeviceArray | float] = [
        indices,
        weights,
        DeviceArray(scores),
        tokens,
        experts,
        chosen,
        0,
        4 * chosen,
    ]
    run(
        f"topksoftmax/topksoftmax_{tokens_at_once}x{experts}x{chosen}",
        (tokens // tokens_at_once, 1, 1),
        arguments,
    )
    best = numpy.argsort(-scores)[:, :chosen]
    assert_array_equal(indices.read(), best)
    assert_allclose(weights.read(), numpy.take_along_axis(softmax(scores), best, 1), rtol=1e-5)


def test_top_8_of_128_experts() -> None:
    choose_experts(4, 128, 8)


def test_top_6_of_256_experts() -> None:
    choose_experts(12, 256, 6)


def layer_norm(quantised: bool) -> None:
    m, n, epsilon = 6, 8192, 1e-5
    values, residual, weight, bias = (
        normal(bfloat16, *shape) for shape in [(m, n), (m, n), (n,), (n,)]
    )
    column_scales = normal(float32, n)
    out, sums, row_scales = (
        DeviceArray(numpy.zeros(shape, dtype))
        for shape, dtype in [
            ((m, n), int8 if quantised else bfloat16),
            ((m, n), bfloat16),
            ((m, 1), float32),
        ]
    )
    arguments: list[DeviceArray | float] = [
        out,
        *map(DeviceArray, (values, weight, bias)),
        epsilon,
        m,
        n,
    ]
    arguments += [sums, DeviceArray(residual), row_scales, DeviceArray(column_scales)]
    file, kernel = (
        ("layer_norm_qnt", "layer_norm_qnt")
        if quantised
        else ("layer_norm", "layer_norm_kernel_func")
    )
    run(file, (m // 2, 1, 1), arguments, kernel)

    total = values.astype(float) + residual.astype(float)
    assert_allclose(sums.read().astype(float), total, rtol=2**-7)
    # Despite their names, the kernels do not subtract the mean.
    standard = total / numpy.sqrt(numpy.square(total).mean(1, keepdims=True) + epsilon)
    expected = standard * weight.astype(float) + bias.astype(float)
    if quantised:
        expected *= column_scales
        steps = abs(expected).max(1, keepdims=True) / 127
        assert_allclose(row_scales.read(), steps, rtol=2**-7)
        assert_allclose(out.read(), expected / steps, atol=1.5)
    else:
        assert_allclose(out.read().astype(float), expected, rtol=2**-7, atol=0.03)


def test_layer_norm() -> None:
    layer_norm(quantised=False)


def test_quantising_layer_norm() -> None:
    layer_norm(quantised=True)


def paged_attention(dtype: Any, name: str, group: int) -> None:
    """Each of two sequences has two heads of keys, and a group of queries for each."""
    lengths, heads, size, page, pages = [77, 300], 2, 128, 16, 32
    queries = normal(dtype, len(lengths), heads, group, size)
    keys, values = normal(dtype, 2, len(lengths) * pages, heads, page, size)
    table = RANDOM.permutation(len(keys)).astype(int32).reshape(-1, pages)
    stored_keys = keys.reshape(-1, heads, page, size // 8, 8).swapaxes(2, 3)
    stored_values = values.reshape(-1, heads, page // 8, 8, size).swapaxes(3, 4)
    out = DeviceArray(numpy.zeros_like(queries))
    inputs = map(
        DeviceArray, (queries, stored_keys, stored_values, table, numpy.array(lengths, int32))
    )
    strides = [queries.strides[0], *keys.strides[:2]]
    scale = math.log2(math.e) / math.sqrt(size)
    run(
        f"pa/pa_{name}_noquant_gqa{group}_1tg_4w",
        (heads, len(lengths), 1),
        [out, *inputs, 0, 0, scale, pages, heads, *strides, group, 0],
    )

    for got, query, places, length in zip(out.read(), queries, table, lengths):
        k, v = (
            cache[places].swapaxes(0, 1).reshape(heads, -1, size)[:, :length].astype(float)
            for cache in (keys, values)
        )
        expected = softmax(query.astype(float) @ k.swapaxes(1, 2) / math.sqrt(size)) @ v
        assert_allclose(got.astype(float), expected, atol=0.01)


def test_bf16_paged_attention() -> None:
    paged_attention(bfloat16, "bf16", 8)


def test_f16_paged_attention() -> None:
    paged_attention(float16, "fp16", 16)
