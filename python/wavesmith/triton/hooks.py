"""What Triton's driver interface leaves no room for. Under any other driver these change nothing."""

from typing import Any

import triton
from triton.compiler import CompiledKernel
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import KernelInterface

from ..kernels import Module
from .driver import Driver
from .tensors import for_triton


def emulator() -> Driver | None:
    active = triton.runtime.driver._active
    return active if isinstance(active, Driver) else None


def install() -> None:
    with_grid, tune, unload = KernelInterface.__getitem__, Autotuner.run, CompiledKernel.__del__

    def with_grid_taking_arrays(kernel: Any, grid: Any) -> Any:
        launch = with_grid(kernel, grid)

        def launch_on_arrays(*arguments: Any, **named: Any) -> Any:
            if emulator() is None:
                return launch(*arguments, **named)
            named = {name: for_triton(argument) for name, argument in named.items()}
            return launch(*map(for_triton, arguments), **named)

        return launch_on_arrays

    def tune_without_timing(original: Any, *arguments: Any, **named: Any) -> Any:
        driver = emulator()
        tuner = driver.autotuning.copy_of(original) if driver else original
        kernel = tune(tuner, *arguments, **named)
        original.best_config = tuner.best_config
        return kernel

    def unload_unless_ours(kernel: Any) -> None:
        """By then the driver may be another, or none."""
        if not isinstance(kernel.module, Module):
            unload(kernel)

    KernelInterface.__getitem__ = with_grid_taking_arrays
    Autotuner.run = tune_without_timing
    CompiledKernel.__del__ = unload_unless_ours
