"""NumPy arrays, with the methods of a tensor that Triton calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._native import address_of

also_reachable = ContextVar[tuple[object, ...]]("wavesmith.reachable", default=())


class Tensor(np.ndarray[Any, Any]):
    """A view of an array. A launch makes these by itself, but a tensor descriptor has to be given one."""

    def data_ptr(self) -> int:
        return address_of(self)

    def stride(self, axis: int | None = None) -> Any:
        """In elements."""
        strides = tuple(stride // self.itemsize for stride in self.strides)
        return strides if axis is None else strides[axis]

    def numel(self) -> int:
        return self.size

    def element_size(self) -> int:
        return self.itemsize

    def ptr_range(self) -> float:
        """Triton uses buffer instructions for what lies within 2 GiB after its pointer."""
        if self.flags.c_contiguous:
            return self.nbytes
        reaches = [(count - 1) * stride for count, stride in zip(self.shape, self.strides)]
        return sum(reaches) + self.itemsize if min(reaches) >= 0 else float("inf")

    def clone(self) -> Self:
        return self.copy()

    def zero_(self) -> None:
        self[...] = 0

    def copy_(self, other: NDArray[Any]) -> None:
        self[...] = other


@dataclass(frozen=True)
class NamedType:
    """Triton tells types apart by their hashes alone, and most of ml_dtypes' have the same one."""

    name: str
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return self.name

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dtype, name)


class SmallFloats(Tensor):
    @property
    def dtype(self) -> Any:
        return NamedType((dtype := np.asarray(self).dtype).type.__name__, dtype)


def tensor(array: NDArray[Any]) -> Tensor:
    """The same memory, as Triton takes it."""
    return array.view(SmallFloats if array.dtype.kind == "V" else Tensor)


def for_triton(argument: Any) -> Any:
    """Makes tensors of the arrays in an argument, and Python's numbers of NumPy's."""
    if isinstance(argument, np.ndarray):
        return tensor(argument)
    if isinstance(argument, tuple):
        items = map(for_triton, argument)
        return type(argument)(*items) if hasattr(argument, "_fields") else tuple(items)
    return argument.item() if isinstance(argument, np.generic) else argument


def for_launch(pointer: Any) -> Any:
    """What holds the memory of an argument that Triton takes for a pointer."""
    if isinstance(pointer, np.ndarray):
        return pointer
    # That of `triton.reinterpret`.
    pointer = getattr(pointer, "base", pointer)
    return pointer.detach() if getattr(pointer, "requires_grad", False) else pointer


@contextmanager
def reachable(*arrays: object) -> Iterator[None]:
    """Lets kernels reach arrays that they are not given, as through a table of `data_ptr()`s."""
    token = also_reachable.set((*also_reachable.get(), *map(for_launch, arrays)))
    try:
        yield
    finally:
        also_reachable.reset(token)
