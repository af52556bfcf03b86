"""Just enough of HIP to hold arrays and launch a code object."""

import ctypes
import struct
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy

HIP = ctypes.CDLL("libamdhip64.so")
TO_DEVICE, TO_HOST = 1, 2


def call(function: str, *arguments: object) -> None:
    if error := getattr(HIP, function)(*arguments):
        raise RuntimeError(f"{function} failed with error {error}")


class DeviceArray:
    """A copy of a NumPy array on the GPU. Triton takes it for a tensor."""

    def __init__(self, values: Any) -> None:
        self.host = numpy.array(values, order="C")
        self.dtype = self.host.dtype
        self.pointer, self.size = c_void_p(), c_size_t(self.host.nbytes)
        call("hipMalloc", byref(self.pointer), self.size)
        call("hipMemcpy", self.pointer, c_void_p(self.host.ctypes.data), self.size, TO_DEVICE)

    def data_ptr(self) -> int:
        return self.pointer.value or 0

    def read(self) -> Any:
        call("hipMemcpy", c_void_p(self.host.ctypes.data), self.pointer, self.size, TO_HOST)
        return self.host


def launch(
    file: Path, kernel: str, grid: tuple[int, int, int], block: int, arguments: bytes
) -> None:
    module, function = c_void_p(), c_void_p()
    call("hipModuleLoad", byref(module), bytes(file))
    call("hipModuleGetFunction", byref(function), module, kernel.encode())
    buffer, size = ctypes.create_string_buffer(arguments), c_size_t(len(arguments))
    # HIP_LAUNCH_PARAM_BUFFER_POINTER, _BUFFER_SIZE and _END.
    extra = struct.pack("5Q", 1, ctypes.addressof(buffer), 2, ctypes.addressof(size), 3)
    call("hipModuleLaunchKernel", function, *grid, block, 1, 1, 0, None, None, extra)
    call("hipDeviceSynchronize")
