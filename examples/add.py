"""A Triton kernel's real machine code, run on NumPy arrays with no ROCm."""

import numpy as np
import triton
import triton.language as tl
import wavesmith.triton


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: tl.int32, BLOCK: tl.constexpr) -> None:
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    tl.store(out + places, tl.load(x + places, inside) + tl.load(y + places, inside), inside)


x, y = np.random.default_rng().random((2, 5000), np.float32)
for gpu in ["gfx950", "gfx1250"]:
    out = np.empty_like(x)
    with wavesmith.triton.use(gpu):
        add[(triton.cdiv(len(x), 1024),)](x, y, out, len(x), BLOCK=1024)
    assert np.array_equal(out, x + y)
    print(gpu, "is right")
