"""Generating GEMM kernels, and running them on arrays."""

import json
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._inputs import words
from .errors import InputError
from .hardware import gpu
from .kernels import Kernel, load

Scale = Literal["none", "single", "block"]
LoadPath = Literal["registers", "lds", "direct", "tensor"]

SCALE_BLOCK = 32
NUMPY_TYPES = {"f64": "float64", "f32": "float32", "f16": "float16", "int8": "int8", "int32": "int32"}
SMALL_TYPES = {
    "bf16": "bfloat16",
    "fp8": "float8_e4m3fn",
    "bf8": "float8_e5m2",
    "fp6": "float6_e2m3fn",
    "bf6": "float6_e3m2fn",
    "fp4": "float4_e2m1fn",
}
FNUZ_TYPES = {"fp8": "float8_e4m3fnuz", "bf8": "float8_e5m2fnuz"}
ARGUMENT_TYPES = {"u32": "u4", "u64": "u8", "i32": "i4", "f32": "f4", "f64": "f8"}


@dataclass(frozen=True)
class GemmConfig:
    """The options of `wavesmith gemm`. What is None is the generator's to choose."""

    gpu: str
    type: str
    type_b: str | None = None
    type_c: str | None = None
    type_d: str | None = None
    layout: Literal["NN", "NT", "TN", "TT"] | None = None
    scale: Scale | None = None
    scale_a: Scale | None = None
    scale_b: Scale | None = None
    name: str | None = None
    tile: tuple[int, int, int] | None = None
    instruction: tuple[int, int, int] | None = None
    workgroup: int | None = None
    waves: tuple[int, int] | None = None
    load: LoadPath | None = None
    load_a: LoadPath | None = None
    load_b: LoadPath | None = None
    pad_a: Literal["auto", "none"] | tuple[int, int] | None = None
    pad_b: Literal["auto", "none"] | tuple[int, int] | None = None
    swizzle: Literal["auto", "none"] | None = None
    prefetch: Literal[0, 1, 2] | None = None
    store: Literal["registers", "lds"] | None = None
    mapping: Literal["none"] | tuple[Literal["m", "n"], int] | None = None
    xccs: int | None = None
    stream_k: Literal["none", "standard", "two-tile", "two-tile-dp-first"] | None = None


def _lines(matrices: NDArray[Any], bits: int) -> tuple[NDArray[Any], int, int]:
    """The memory of matrices whose last axis is to be contiguous, their leading dimension and their
    stride. That is the array's own memory unless it lies otherwise, or has to be packed.
    """
    matrices = np.ascontiguousarray(matrices)
    _, lines, length = matrices.shape
    if bits < 8:
        # Lines start on whole bytes, and elements with their lowest bit.
        padded = np.pad(matrices.view(np.uint8), [(0, 0), (0, 0), (0, -length % 4)])
        length = padded.shape[2]
        spelt = np.unpackbits(padded[..., None], axis=3, count=bits, bitorder="little")
        matrices = np.packbits(spelt, bitorder="little")
    return matrices, max(length, 1), lines * length


def _code_of(name: str, scale: Any) -> int:
    given = np.asarray(scale)
    code = given.view(np.uint8) if given.dtype.name == "float8_e8m0fnu" else given
    if code.size != 1 or code.dtype.kind not in "iu" or not 0 <= code.item() <= 255:
        raise InputError(f"{name} must be a float8_e8m0fnu or its code, 0 to 255, not {scale!r}")
    return int(code.item())


class Gemm:
    """A kernel for `D = alpha * A @ B + beta * C`. It pickles as its configuration."""

    def __init__(self, config: GemmConfig) -> None:
        self.config = config
        self._native = _native.Gemm(words(**vars(config)))
        self._signature = json.loads(self._native.signature())

    def __reduce__(self) -> tuple[Any, ...]:
        return Gemm, (self.config,)

    def __str__(self) -> str:
        return self._native.summary().rstrip()

    @cached_property
    def kernel(self) -> Kernel:
        return load(self._native.code, self.config.gpu)[self._signature["name"]]

    @cached_property
    def dtypes(self) -> tuple[np.dtype[Any], ...]:
        """Those of A, B, C and D. The small floats are ml_dtypes'."""
        small = SMALL_TYPES | (FNUZ_TYPES if gpu(self.config.gpu).has_fnuz else {})
        return tuple(
            np.dtype(NUMPY_TYPES.get(name) or getattr(import_module("ml_dtypes"), small[name]))
            for name, _ in self._signature["types"]
        )

    def assembly(self) -> str:
        return self._native.assembly()

    def lds_report(self) -> dict[str, Any]:
        """The addresses and bank conflicts of each LDS instruction."""
        report: dict[str, Any] = json.loads(self._native.lds_report())
        return report

    def verify(
        self,
        size: tuple[int, int, int] | None = None,
        *,
        batch: int | None = None,
        threads: int | None = None,
    ) -> None:
        """Checks its waits, its LDS addresses, and its result for made-up matrices of M, N and K."""
        self._native.verify(words(size=size and tuple(size), batch=batch), threads)

    def __call__(
        self,
        a: NDArray[Any],
        b: NDArray[Any],
        c: NDArray[Any] | None = None,
        *,
        alpha: float = 1,
        beta: float | None = None,
        scale_a: NDArray[Any] | int | None = None,
        scale_b: NDArray[Any] | int | None = None,
    ) -> NDArray[Any]:
        """Multiplies `a` (M by K) and `b` (K by N), or batches of them. `beta` is 1 if there is a `c`.

        A single scale is a float8_e8m0fnu, or its code. Block scales are arrays of codes: M by K/32, and N by K/32.
        """
        if a.ndim not in (2, 3) or b.ndim != a.ndim:
            raise InputError("a and b must both be matrices, or both be batches of them")
        if c is None and beta:
            raise InputError("beta needs a c")
        batch, (m, k), n = a.shape[:-2], a.shape[-2:], b.shape[-1]
        values: dict[str, Any] = {"m": m, "n": n, "k": k, "batch": batch[0] if batch else 1}
        values |= {"alpha": alpha, "beta": float(c is not None) if beta is None else beta}

        def add(name: str, given: Any, shape: tuple[int, int], dtype: Any, bits: int, by_rows: bool) -> None:
            if given.shape != batch + shape or given.dtype != dtype:
                raise InputError(
                    f"{name} must be {batch + shape} of {dtype}, not {given.shape} of {given.dtype}"
                )
            matrices = given if batch else given[None]
            names = [name, f"ld{'_' * (len(name) > 1)}{name}", f"stride_{name}"]
            values.update(zip(names, _lines(matrices if by_rows else matrices.swapaxes(1, 2), bits)))

        d = np.empty((*batch, n, m), self.dtypes[3]).swapaxes(-1, -2)
        a_by_rows, b_by_columns = self._signature["k_contiguous"]
        shapes, orders = [(m, k), (k, n), (m, n), (m, n)], [a_by_rows, not b_by_columns, False, False]
        values |= {"c": None, "ldc": max(m, 1), "stride_c": 0}
        for index, (name, given) in enumerate(zip("abcd", [a, b, c, d])):
            if given is not None:
                bits = self._signature["types"][index][1]
                add(name, given, shapes[index], self.dtypes[index], bits, orders[index])

        types = dict(self._signature["arguments"])
        for name, scale, lines in [("scale_a", scale_a, m), ("scale_b", scale_b, n)]:
            if (scale is None) == (name in types):
                raise InputError(f"this kernel takes {'a' if name in types else 'no'} {name}")
            if types.get(name) == "pointer":
                codes = np.asarray(scale).view(np.uint8)
                add(name, codes, (lines, -(-k // SCALE_BLOCK)), codes.dtype, 8, True)
            elif scale is not None:
                values[name] = _code_of(name, scale)
        if types["alpha"] == "i32" and (values["alpha"] % 1 or values["beta"] % 1):
            raise InputError("alpha and beta must be whole numbers for integer matrices")

        workgroups, work_items, workspace_bytes = self._native.geometry((m, n, k), values["batch"])
        values |= {"workgroups": workgroups, "workspace": np.zeros(workspace_bytes, np.uint8)}
        arguments = [
            values[name] if kind == "pointer" else np.dtype(ARGUMENT_TYPES[kind]).type(values[name])
            for name, kind in types.items()
        ]
        if workgroups:
            self.kernel.launch(workgroups, work_items, *arguments)
        return d


def gemm(config: GemmConfig) -> Gemm:
    """Generates a kernel. An impossible choice raises an InputError that names its limit."""
    return Gemm(config)
