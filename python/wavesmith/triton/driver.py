"""The emulator, as the driver that Triton asks about the GPU and hands its code to."""

from typing import Any, NoReturn

from triton.backends.amd.driver import ty_to_cpp
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

from ..errors import Error
from ..hardware import Gpu
from ..kernels import Kernel, Module, load
from .autotuning import Autotuning, Choice
from .launcher import Launcher

MAX_WORKGROUP_SIZE = 1024


class Driver(DriverBase):  # type: ignore[misc]
    launcher_cls = Launcher

    def __init__(self, gpu: Gpu, autotune: Choice) -> None:
        self.gpu, self.autotuning = gpu, Autotuning(autotune)

    @property
    def utils(self) -> "Driver":
        return self

    @classmethod
    def is_active(cls) -> bool:
        return True

    def map_python_to_cpp_type(self, ty: str) -> Any:
        return ty_to_cpp(ty)

    def get_current_target(self) -> Any:
        return GPUTarget("hip", self.gpu.target, self.gpu.wave_size)

    def get_current_device(self) -> str:
        """Triton keeps compiled kernels apart by this."""
        return self.gpu.name

    def get_current_stream(self, _device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_benchmarker(self) -> NoReturn:
        raise Error("an emulator's times say nothing about a GPU's")

    get_device_interface = get_benchmarker

    def get_device_properties(self, _device: object) -> dict[str, Any]:
        gpu = self.gpu
        return {
            "arch": gpu.target,
            "warpSize": gpu.wave_size,
            "max_shared_mem": gpu.lds_bytes,
            "max_num_regs": gpu.vgprs_per_cu * gpu.wave_size,
            "multiprocessor_count": gpu.compute_units,
            "max_threads_per_sm": gpu.waves_per_cu * gpu.wave_size,
            "sm_clock_rate": gpu.clock_mhz * 1000,
            "cooperativeLaunch": True,
        }

    def load_binary(
        self, name: str, code: bytes, _lds: int, _device: object
    ) -> tuple[Module, Kernel, int, int, int]:
        """The module, the kernel, its registers, its dwords of scratch and its most work-items."""
        module = load(code, self.gpu.name)
        facts = module[name].info()
        return module, module[name], facts["vgprs"], facts["scratch_bytes"] // 4, MAX_WORKGROUP_SIZE
