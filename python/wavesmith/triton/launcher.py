"""From the arguments of a Triton kernel to those of its machine code."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from triton.backends.driver import decompose_descriptor

from ..kernels import Kernel
from .descriptors import tdm_descriptor
from .tensors import also_reachable, for_launch

SCALARS: dict[str, Callable[[Any], object]] = {
    "fp16": np.float16,
    # Triton's own launcher truncates.
    "bf16": lambda number: np.uint16(np.float32(number).view(np.uint32) >> 16),
    "fp32": np.float32,
    "f32": np.float32,
    "fp64": np.float64,
}


def leaves(types: Iterable[Any], arguments: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Each argument with its type, with tuples spelt out and without the constants."""
    for kind, argument in zip(types, arguments, strict=True):
        if isinstance(kind, tuple):
            yield from leaves(kind, argument)
        elif kind != "constexpr":
            yield kind, argument


def scratch(size: int, alignment: int) -> object:
    if not size:
        return None
    room = np.zeros(size + alignment, np.uint8)
    return room[-room.ctypes.data % alignment :][:size]


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.types, self.metadata = tuple(source.signature.values()), metadata
        self.sizes: list[int] = []

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        _stream: object,
        kernel: Kernel,
        _packed_metadata: object,
        launch_metadata: object,
        enter_hook: Callable[[object], None] | None,
        exit_hook: Callable[[object], None] | None,
        *arguments: Any,
    ) -> None:
        metadata, programs = self.metadata, x * y * z
        values, reachable = self.values(kernel, arguments)
        values += [
            scratch(programs * metadata.global_scratch_size, metadata.global_scratch_align),
            scratch(programs * metadata.profile_scratch_size, metadata.profile_scratch_align),
        ]
        if enter_hook:
            enter_hook(launch_metadata)
        if programs:
            grid, block = (x * metadata.num_ctas, y, z), metadata.num_warps * metadata.warp_size
            kernel.launch(grid, block, *values, lds=metadata.shared, reachable=reachable)
        if exit_hook:
            exit_hook(launch_metadata)

    def values(self, kernel: Kernel, arguments: Iterable[Any]) -> tuple[list[object], list[object]]:
        """The kernel's arguments, and the other arrays that it may use."""
        values, reachable = list[object](), list(also_reachable.get())
        layouts = iter(getattr(self.metadata, "tensordesc_meta", None) or ())
        for kind, argument in leaves(self.types, arguments):
            if kind[0] == "*":
                values.append(for_launch(argument))
            elif not kind.startswith("tensordesc"):
                values.append(SCALARS.get(kind, int)(argument))
            elif layout := next(layouts, None):
                self.sizes = self.sizes or [it["size"] for it in kernel.info()["arguments"]]
                # The kernel takes only the parts that its number of dimensions needs.
                descriptor = tdm_descriptor(argument, layout, self.metadata.num_warps)
                values.append(descriptor[: self.sizes[len(values)]])
                values += map(int, [*argument.shape, *argument.strides])
                reachable.append(for_launch(argument.base))
            else:
                base, *numbers = decompose_descriptor(argument)
                values += [for_launch(base), *map(int, numbers)]
        return values, reachable
