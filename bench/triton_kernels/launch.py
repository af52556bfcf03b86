"""Runs a case through `wavesmith.triton`."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import wavesmith
import wavesmith.triton
from cases import Case, exact


@dataclass
class Outcome:
    # The largest error, as a part of the largest result.
    error: float
    output: bytes
    dispatches: list[wavesmith.Dispatch]
    # At most how many matrix instructions a launch executes.
    matrix_instructions: int


def launch(case: Case, target: str, repeat: int = 1, **settings: Any) -> Outcome:
    """On one thread. `settings` are those of a session."""
    inputs = map(np.ascontiguousarray, case.inputs)
    arguments = [*inputs, output := np.zeros(case.expected.shape, case.output), *case.integers]
    with wavesmith.triton.use(target), wavesmith.Session(threads=1, statistics=True, **settings) as session:
        for _ in range(repeat):
            compiled = case.kernel[case.grid](*arguments, **case.constants, **case.options)
    shapes = re.findall(r"\bv_(?:mfma|wmma)_\w+?_(\d+)x(\d+)x(\d+)", compiled.asm["amdgcn"])
    sizes = [math.prod(map(int, shape)) for shape in shapes]
    error = float(np.abs(exact(output) - case.expected).max() / np.abs(case.expected).max())
    return Outcome(error, output.tobytes(), session.dispatches, case.products // min(sizes) if sizes else 0)
