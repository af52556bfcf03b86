"""Build, test and debug AMD GPU code with no GPU.

    kernel = wavesmith.load("saxpy.hsaco")["saxpy"]
    kernel.launch(grid, block, y, x, 1.5)

`wavesmith.triton` runs Triton's kernels in the same way.
"""

from ._native import VERSION as __version__
from ._native import Lds
from .errors import (
    AssemblyError,
    Error,
    Finding,
    FindingsError,
    GpuFault,
    InputError,
    Place,
    Timeout,
    VerificationError,
)
from .generator import Gemm, GemmConfig, gemm
from .hardware import Gpu, gpu, gpus
from .kernels import Kernel, Module, load
from .session import Dispatch, Profile, Session
from .tools import (
    Complaint,
    Optimised,
    Rewritten,
    assemble,
    check,
    disassemble,
    info,
    optimise,
    rewrite,
)

__all__ = [
    "AssemblyError",
    "Complaint",
    "Dispatch",
    "Error",
    "Finding",
    "FindingsError",
    "Gemm",
    "GemmConfig",
    "Gpu",
    "GpuFault",
    "InputError",
    "Kernel",
    "Lds",
    "Module",
    "Optimised",
    "Place",
    "Profile",
    "Rewritten",
    "Session",
    "Timeout",
    "VerificationError",
    "__version__",
    "assemble",
    "check",
    "disassemble",
    "gemm",
    "gpu",
    "gpus",
    "info",
    "load",
    "optimise",
    "rewrite",
]
