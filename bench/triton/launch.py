# mypy: disable-error-code="import-not-found"
"""Compiles a case with Triton, and runs it with `wavesmith launch`."""

import json
import math
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import triton
from cases import Case, exact
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

TRITON_TYPES = {
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2": "fp8e5",
    "float8_e5m2fnuz": "fp8e5b16",
    "int32": "i32",
    "int8": "i8",
    "uint8": "u8",
}


@dataclass
class Outcome:
    # The largest error, as a part of the largest result.
    error: float
    output: bytes
    # What `--stats` says of each launch.
    dispatches: list[dict[str, Any]]


class Launch:
    """A compiled case, with its files in a folder."""

    def __init__(self, case: Case, target: str, folder: Path) -> None:
        self.case, self.folder = case, folder
        folder.mkdir(parents=True, exist_ok=True)
        lanes = 64 if target.startswith("gfx9") else 32
        compiled = triton.compile(self.source(), GPUTarget("hip", target, lanes), case.options)
        self.assembly: str = compiled.asm["amdgcn"]
        (folder / "kernel.hsaco").write_bytes(compiled.asm["hsaco"])
        for index, array in enumerate(case.inputs):
            (folder / f"{index}.bin").write_bytes(array.tobytes())
        self.arguments = [
            *("launch", "kernel.hsaco", compiled.metadata.name, "--grid", case.grid),
            *("--block", str(compiled.metadata.num_warps * lanes), "--lds", str(compiled.metadata.shared)),
            *(f"in:{index}.bin" for index in range(len(case.inputs))),
            f"out:output.bin:u8:{case.expected.size * np.dtype(case.output).itemsize}",
            *(f"i32:{integer}" for integer in case.integers),
            # Triton's own scratch and profile buffers.
            *("u64:0", "u64:0", "--threads", "1", "--stats", "stats.json"),
        ]
        (folder / "arguments").write_text(" ".join(self.arguments) + "\n")

    def source(self) -> ASTSource:
        """With the hints that Triton's own launcher would give for such arguments."""
        case = self.case
        buffers = [array.dtype for array in case.inputs] + [np.dtype(case.output)]
        types = [f"*{TRITON_TYPES[dtype.name]}" for dtype in buffers] + ["i32"] * len(case.integers)
        aligned = ["tt.divisibility", 16]
        hints = [[aligned, ["tt.pointer_range", 32]]] * len(buffers)
        hints += [[] if integer % 16 else [aligned] for integer in case.integers]
        signature = dict(zip(case.kernel.arg_names, types + ["constexpr"] * len(case.constants), strict=True))
        return ASTSource(case.kernel, signature, case.constants, {(at,): it for at, it in enumerate(hints)})

    def matrix_instructions(self) -> int:
        """At most how many the launch executes."""
        shapes = re.findall(r"\bv_(?:mfma|wmma)_\w+?_(\d+)x(\d+)x(\d+)", self.assembly)
        sizes = [math.prod(map(int, shape)) for shape in shapes]
        return self.case.products // min(sizes) if sizes else 0

    def run(self, wavesmith: Path, *options: str) -> Outcome:
        subprocess.run([wavesmith, *self.arguments, *options], cwd=self.folder, check=True)
        output, expected = (self.folder / "output.bin").read_bytes(), self.case.expected
        found = exact(np.frombuffer(output, self.case.output)).reshape(expected.shape)
        error = float(np.abs(found - expected).max() / np.abs(expected).max())
        return Outcome(error, output, json.loads((self.folder / "stats.json").read_text())["dispatches"])
