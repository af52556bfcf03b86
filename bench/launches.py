"""Times launches from Python, and shows that many of them leave the process as it was.

usage: python bench/launches.py        with wavesmith and Triton installed
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import triton
import triton.language as tl
import wavesmith
import wavesmith.triton

SAXPY = wavesmith.load(Path(__file__).parent.parent / "examples/saxpy.s")["saxpy"]


@triton.jit
def triton_saxpy(y: tl.tensor, x: tl.tensor, a: tl.float32, BLOCK: tl.constexpr) -> None:
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + places, tl.load(y + places) + a * tl.load(x + places))


class Foreign:
    """A tensor that has only DLPack."""

    def __init__(self, array: np.ndarray) -> None:
        self.__dlpack__ = array.__dlpack__


def microseconds(launch: Callable[[], object], pause: float = 0) -> float:
    """The median of a call's time, after the kernel has been compiled."""
    times = []
    for _ in range(300 if pause else 3000):
        if pause:
            time.sleep(pause)
        start = time.perf_counter()
        launch()
        times.append(time.perf_counter() - start)
    return median(times) * 1e6


def overheads(groups: int) -> None:
    x, y = np.zeros((2, 256 * groups), np.float32)
    tensors = Foreign(y), Foreign(x)
    launches: dict[str, Callable[[], object]] = {
        "NumPy": lambda: SAXPY.launch(groups, 256, y, x, 1.5),
        "DLPack": lambda: SAXPY.launch(groups, 256, *tensors, 1.5),
        "Triton": lambda: triton_saxpy[(groups,)](y, x, 1.5, BLOCK=256),
    }
    for name, launch in launches.items():
        with wavesmith.Session(statistics=True) as session:
            whole = microseconds(launch)
        kernel = median(dispatch.run_seconds for dispatch in session.dispatches) * 1e6
        rested = microseconds(launch, pause=0.002)
        print(f"| {name} | {groups} | {whole:.1f} | {whole - kernel:.1f} | {rested:.1f} |")


def soak() -> None:
    for done in range(100_001):
        if done % 20_000 == 0:
            kib = int(Path("/proc/self/statm").read_text().split()[1]) * 4
            threads, descriptors = (len(os.listdir(f"/proc/self/{it}")) for it in ("task", "fd"))
            print(f"| {done} | {kib} | {threads} | {descriptors} |")
        groups = 1 + done % 64
        kernel = wavesmith.load(SAXPY.code)["saxpy"] if done % 10 == 0 else SAXPY
        kernel.launch(groups, 256, np.ones(256 * groups, np.float32), np.ones(256 * groups, np.float32), 1)


if __name__ == "__main__":
    print("| Arrays | Workgroups | Call, µs | Less the kernel | Call after a 2 ms rest |\n|---|--:|--:|--:|--:|")
    with wavesmith.triton.use("gfx950"):
        overheads(1)
        overheads(4096)
    print("\n| Launches | KiB | Threads | Descriptors |\n|--:|--:|--:|--:|")
    soak()
