"""Launches of the kernels, with what NumPy says that each must give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import kernels
import ml_dtypes
import numpy as np

TARGETS = ["gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"]
SCALED_FORMATS = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
}
# Sums in f32 are this close to exact ones, as a part of the largest result.
F32_TOLERANCE = 2e-6


@dataclass
class Case:
    """The kernel takes the inputs, an output like `expected`, the integers and the constants."""

    kernel: Any
    inputs: list[np.ndarray]
    integers: list[int]
    constants: dict[str, Any]
    grid: tuple[int, ...]
    expected: np.ndarray
    tolerance: float
    # How many multiply-adds the kernel leaves to matrix instructions.
    products: int = 0
    output: Any = np.float32
    options: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Tiling:
    """A workgroup's part of the result, the bytes that it takes of K at a time, and its waves."""

    rows: int
    columns: int
    step_bytes: int
    waves: int


def element_type(name: str, target: str) -> Any:
    is_fnuz = target == "gfx942"
    return {
        "f32": np.float32,
        "f16": np.float16,
        "bf16": ml_dtypes.bfloat16,
        "fp8": ml_dtypes.float8_e4m3fnuz if is_fnuz else ml_dtypes.float8_e4m3fn,
        "bf8": ml_dtypes.float8_e5m2fnuz if is_fnuz else ml_dtypes.float8_e5m2,
        "int8": np.int8,
    }[name]


def normal(shape: tuple[int, ...], dtype: Any, seed: int, deviation: float = 1) -> np.ndarray:
    return (np.random.default_rng(seed).standard_normal(shape, np.float32) * deviation).astype(dtype)


def exact(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64)


def product(dtype: Any, size: int, depth: int) -> Case:
    """The data of a matrix product, for a kernel that is yet to be chosen."""
    is_integer = dtype == np.int8
    deviation, output = (30, np.int32) if is_integer else (1, np.float32)
    a, b = normal((size, depth), dtype, 1, deviation), normal((depth, size), dtype, 2, deviation)
    tolerance = 0 if is_integer else F32_TOLERANCE
    expected = exact(a) @ exact(b)
    return Case(None, [a, b], [size, depth], {}, (), expected, tolerance, size * size * depth, output)


def matmul(dtype: Any, size: int, depth: int, tiling: Tiling, b_by_column: bool) -> Case:
    case = product(dtype, size, depth)
    case.kernel, case.grid = kernels.matmul, (size // tiling.rows, size // tiling.columns)
    case.constants = {
        "ROWS": tiling.rows,
        "COLUMNS": tiling.columns,
        "STEP": tiling.step_bytes // np.dtype(dtype).itemsize,
        "B_BY_COLUMN": b_by_column,
    }
    case.options = {"num_warps": tiling.waves}
    if b_by_column:
        case.inputs[1] = case.inputs[1].T
    return case


def described_matmul(dtype: Any) -> Case:
    """No size is a multiple of the tile's, so the descriptors' bounds matter."""
    case = product(dtype, 240, 464)
    case.kernel, case.grid, case.constants = kernels.described_matmul, (4, 4), {"TILE": 64}
    case.products = 256 * 256 * 512
    return case


def scaled_matmul(formats: tuple[str, str], instruction_rows: int, packs_along_k: bool) -> Case:
    size, depth = 64, 256
    factors = [normal((size, depth), SCALED_FORMATS[it], seed, 2) for seed, it in enumerate(formats)]
    scales = np.random.default_rng(3).integers(124, 131, (2, size, depth // 32), np.uint8)
    a, b = (exact(it) * np.repeat(2.0 ** (exact(by) - 127), 32, 1) for it, by in zip(factors, scales))

    def stored(side: int) -> np.ndarray:
        codes = factors[side].view(np.uint8)
        codes = codes if packs_along_k else codes.T
        return codes[:, ::2] | codes[:, 1::2] << 4 if formats[side] == "e2m1" else codes

    inputs = [stored(0), stored(1).T if packs_along_k else stored(1), *scales]
    constants = {
        "SIZE": size,
        "DEPTH": depth,
        "A_FORMAT": formats[0],
        "B_FORMAT": formats[1],
        "PACKS_ALONG_K": packs_along_k,
    }
    case = Case(kernels.scaled_matmul, inputs, [], constants, (1,), a @ b.T, F32_TOLERANCE)
    case.products, case.options = size * size * depth, {"matrix_instr_nonkdim": instruction_rows}
    return case


def softmax() -> Case:
    x = normal((64, 781), np.float32, 1)
    powers = np.exp(exact(x))
    expected = powers / powers.sum(1, keepdims=True)
    return Case(kernels.softmax, [x], [781], {"ROOM": 1024}, (64,), expected, F32_TOLERANCE)


def layer_norm() -> Case:
    x, (gain, bias) = normal((64, 781), np.float16, 1), normal((2, 781), np.float32, 2)
    centred = exact(x) - exact(x).mean(1, keepdims=True)
    expected = centred / np.sqrt((centred**2).mean(1, keepdims=True) + 1e-5) * gain + bias
    case = Case(kernels.layer_norm, [x, gain, bias], [781], {"ROOM": 1024}, (64,), expected, 2**-8)
    case.output = ml_dtypes.bfloat16
    return case


def attention(length: int, is_described: bool) -> Case:
    width = 64
    q, k, v = normal((3, length, width), np.float16, 1)
    powers = np.tril(np.exp(exact(q) @ exact(k).T / width**0.5))
    expected = powers / powers.sum(1, keepdims=True) @ exact(v)
    constants = {"TILE": 64, "WIDTH": width, "DESCRIBED": is_described}
    # The kernel rounds its weights to f16.
    case = Case(kernels.attention, [q, k, v], [length], constants, (length // 64,), expected, 2**-11)
    case.products = 2 * length * length * width
    return case


def checks(target: str) -> Iterator[tuple[str, Callable[[], Case]]]:
    """Every case for a target, by name."""
    for name in ["f16", "bf16", "fp8", "bf8", "int8"]:
        dtype = element_type(name, target)
        for layout in ["nn", "nt"]:
            tiling = Tiling(64, 64, 128, 4)
            yield f"matmul-{name}-{layout}", partial(matmul, dtype, 256, 512, tiling, layout == "nt")
        if target == "gfx1250":
            yield f"described-matmul-{name}", partial(described_matmul, dtype)
    if target in ("gfx950", "gfx1250"):
        for formats in [("e4m3", "e4m3"), ("e2m1", "e2m1"), ("e5m2", "e2m1"), ("e2m1", "e4m3")]:
            rows = 32 if target == "gfx950" and formats[0] == "e2m1" else 16
            yield "scaled-{}-{}".format(*formats), partial(scaled_matmul, formats, rows, True)
        yield "scaled-e2m1-transposed", partial(scaled_matmul, ("e2m1", "e2m1"), 16, False)
    yield "softmax", softmax
    yield "layer-norm", layer_norm
    yield "attention", partial(attention, 512, False)
    if target == "gfx1250":
        yield "described-attention", partial(attention, 512, True)
