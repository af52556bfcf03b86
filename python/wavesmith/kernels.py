"""Loading code, and launching its kernels on arrays."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, SupportsIndex

from . import _native, tools
from ._inputs import Code, code_source
from .errors import Finding, FindingsError, InputError
from .session import Profile, current

Size = SupportsIndex | Sequence[SupportsIndex]


@dataclass(frozen=True)
class _Image:
    """One code object for one GPU. Its kernels share its variables."""

    data: bytes = field(repr=False)
    gpu: str
    lines: str | None = field(repr=False)

    @cached_property
    def native(self) -> _native.Image:
        return _native.Image(self.data, self.gpu, self.lines)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Image, (self.data, self.gpu, self.lines)


@dataclass(frozen=True)
class Kernel:
    """A kernel for one GPU. It pickles with its code."""

    symbol: str
    _image: _Image

    @cached_property
    def _native(self) -> "_native.Kernel":
        return _native.Kernel(self._image.native, self.symbol)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.symbol, self._image)

    @property
    def gpu(self) -> str:
        return self._image.gpu

    @property
    def code(self) -> bytes:
        """The code object that holds it."""
        return self._image.data

    def info(self) -> dict[str, Any]:
        """Its arguments, resources and occupancy."""
        listed = tools.info(self.code, kernel=self.symbol)["objects"][0]["kernels"]
        return dict(next(kernel for kernel in listed if kernel["symbol"] == self.symbol))

    def launch(
        self,
        grid: Size,
        block: Size,
        *arguments: object,
        lds: int = 0,
        reachable: Sequence[object] = (),
    ) -> None:
        """Runs `grid` workgroups of `block` work-items to their end, with `lds` bytes of dynamic LDS.

        NumPy arrays and DLPack tensors are passed as pointers to their own memory. The kernel can
        reach nothing else, but for the arrays in `reachable`. None is a null pointer. A Python
        number takes the type of its parameter, and a NumPy scalar keeps its own. A tuple is a
        structure, and `bytes` any other value.
        """
        self._native.launch(current()._native, grid, block, lds, arguments, reachable)

    def check(
        self,
        grid: Size,
        block: Size,
        *arguments: object,
        lds: int = 0,
        reachable: Sequence[object] = (),
    ) -> list[Finding]:
        """Launches it in a new session that checks, and returns the findings."""
        with replace(current(), check=True) as session, suppress(FindingsError):
            self.launch(grid, block, *arguments, lds=lds, reachable=reachable)
        return session.findings

    def profile(
        self,
        grid: Size,
        block: Size,
        *arguments: object,
        lds: int = 0,
        reachable: Sequence[object] = (),
    ) -> Profile:
        """Launches it in a new session that counts what each instruction does."""
        with replace(current(), profile=True) as session:
            self.launch(grid, block, *arguments, lds=lds, reachable=reachable)
        return session.gather_profile()


class NoKernel(InputError, KeyError):
    __str__ = InputError.__str__


class Module(Mapping[str, Kernel]):
    """Kernels by their symbols. A name from the source finds one too, such as `pick<int>`."""

    def __init__(self, images: list[_Image], kernels: list[tuple[str, int]]) -> None:
        self._images, self._places, self._found = images, kernels, dict[str, Kernel]()

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._found:
            try:
                symbol, place = _native.find_kernel(self._places, name)
            except InputError as error:
                raise NoKernel(*error.args) from None
            self._found[name] = Kernel(symbol, self._images[place])
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return (symbol for symbol, _ in self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return f"<wavesmith.Module of {len(self)} kernels for {self._images[0].gpu}>"


def load(code: Code, gpu: str | None = None) -> Module:
    """Takes the code for `gpu`, or else for the first target that there is code for."""
    device, objects, kernels, lines = _native.open(code_source(code), gpu)
    lines = code.lines if isinstance(code, tools.Assembled) else lines
    return Module([_Image(data, device, lines) for data in objects], kernels)
