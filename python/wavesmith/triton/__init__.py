"""Runs the machine code of Triton's and Gluon's kernels on arrays and CPU tensors, with no ROCm.

    with wavesmith.triton.use("gfx950"):
        add[grid](x, y, out, n, BLOCK=1024)
"""

from contextlib import AbstractContextManager, ExitStack

import triton

from ..hardware import gpu as find_gpu
from . import hooks
from .autotuning import Choice
from .driver import Driver
from .tensors import Tensor, reachable, tensor

__all__ = ["Tensor", "reachable", "tensor", "use"]

hooks.install()


def use(gpu: str, *, autotune: Choice = "first") -> AbstractContextManager[object]:
    """Has Triton compile for `gpu` and launch on the emulator, on all threads of this process.

    That lasts until the end of the `with` block, if there is one. Of an autotuned kernel's
    configurations, `autotune` takes the "first" that fits the GPU, runs "all" that do, or takes
    the one with that index.
    """
    drivers, undo = triton.runtime.driver, ExitStack()
    driver = Driver(find_gpu(gpu), autotune)
    # Asking for `active` would start the real GPU's driver, or fail for want of one.
    undo.callback(drivers.set_active, drivers._active)
    drivers.set_active(driver)
    return undo
