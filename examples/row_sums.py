"""A Triton kernel, and a trial of it in one configuration on one GPU."""

import numpy as np
import triton
import triton.language as tl
import wavesmith
import wavesmith.triton


@triton.jit
def row_sums(x: tl.tensor, sums: tl.tensor, length: tl.int32, BLOCK: tl.constexpr) -> None:
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, length, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        total += tl.load(x + tl.program_id(0) * length + columns, columns < length, 0.0)
    tl.store(sums + tl.program_id(0), tl.sum(total))


def trial(gpu: str, block: int, waves: int) -> tuple[float, list[wavesmith.Finding]]:
    """The largest error, and the races and missing waits."""
    x = np.random.default_rng(0).standard_normal((16, 3000), np.float32)
    sums = np.empty(len(x), np.float32)
    findings = []
    with wavesmith.triton.use(gpu), wavesmith.Session(check=True, threads=1):
        try:
            row_sums[(len(x),)](x, sums, x.shape[1], BLOCK=block, num_warps=waves)
        except wavesmith.FindingsError as error:
            findings = error.findings
    return float(np.abs(sums - x.sum(1, np.float64)).max()), findings
