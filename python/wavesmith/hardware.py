"""The GPUs that can be emulated."""

import json
from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class Gpu:
    name: str
    product: str
    family: str
    target: str
    wave_size: int
    """The one that compilers use unless they are told otherwise."""
    compute_units: int
    waves_per_cu: int
    vgprs_per_cu: int
    lds_bytes: int
    vram_bytes: int
    clock_mhz: int
    has_fnuz: bool
    """Whether its 8-bit floats are the FNUZ kind, and not OCP's."""


def gpu(name: str) -> Gpu:
    """The GPU for a target (gfx942), a product (mi300x) or a family (cdna3)."""
    return Gpu(**json.loads(_native.gpu(name)))


def gpus() -> list[Gpu]:
    """Every product."""
    return [Gpu(**fields) for fields in json.loads(_native.gpus())]
