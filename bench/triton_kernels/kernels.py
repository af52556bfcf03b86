"""The Triton kernels. Parameters in capitals are constants."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    size: tl.int32,
    depth: tl.int32,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    B_BY_COLUMN: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    k = tl.arange(0, STEP)
    left = a + rows[:, None] * depth + k[None, :]
    if B_BY_COLUMN:
        right, advance = b + k[:, None] + columns[None, :] * depth, STEP
    else:
        right, advance = b + k[:, None] * size + columns[None, :], STEP * size
    total = tl.zeros((ROWS, COLUMNS), c.dtype.element_ty)
    for _ in range(0, depth, STEP):
        total = tl.dot(tl.load(left), tl.load(right), total, out_dtype=total.dtype)
        left += STEP
        right += advance
    tl.store(c + rows[:, None] * size + columns[None, :], total)


@triton.jit
def described_matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, size: tl.int32, depth: tl.int32, TILE: tl.constexpr
) -> None:
    left = tl.make_tensor_descriptor(a, [size, depth], [depth, 1], [TILE, TILE])
    right = tl.make_tensor_descriptor(b, [depth, size], [size, 1], [TILE, TILE])
    result = tl.make_tensor_descriptor(c, [size, size], [size, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for k in range(0, depth, TILE):
        total = tl.dot(left.load([row, k]), right.load([k, column]), total, out_dtype=total.dtype)
    result.store([row, column], total)


@triton.jit
def whole(matrix: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    return matrix + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def scaled_matmul(
    a: tl.tensor,
    b: tl.tensor,
    a_scales: tl.tensor,
    b_scales: tl.tensor,
    c: tl.tensor,
    SIZE: tl.constexpr,
    DEPTH: tl.constexpr,
    A_FORMAT: tl.constexpr,
    B_FORMAT: tl.constexpr,
    PACKS_ALONG_K: tl.constexpr,
) -> None:
    """One tile. A byte holds two elements of e2m1: neighbours along K, or else along M and N."""
    A_PACKS: tl.constexpr = 2 if A_FORMAT == "e2m1" else 1
    B_PACKS: tl.constexpr = 2 if B_FORMAT == "e2m1" else 1
    if PACKS_ALONG_K:
        left = tl.load(whole(a, SIZE, DEPTH // A_PACKS))
        right = tl.load(whole(b, DEPTH // B_PACKS, SIZE))
    else:
        left = tl.load(
            a + tl.arange(0, SIZE // A_PACKS)[:, None] + tl.arange(0, DEPTH)[None, :] * (SIZE // A_PACKS)
        )
        right = tl.load(whole(b, DEPTH, SIZE // B_PACKS))
    total = tl.dot_scaled(
        left,
        tl.load(whole(a_scales, SIZE, DEPTH // 32)),
        A_FORMAT,
        right,
        tl.load(whole(b_scales, SIZE, DEPTH // 32)),
        B_FORMAT,
        lhs_k_pack=PACKS_ALONG_K,
        rhs_k_pack=PACKS_ALONG_K,
    )
    tl.store(whole(c, SIZE, SIZE), total)


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, length: tl.int32, ROOM: tl.constexpr) -> None:
    inside = tl.arange(0, ROOM) < length
    row = tl.program_id(0) * length + tl.arange(0, ROOM)
    values = tl.load(x + row, inside, -float("inf"))
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(y + row, powers / tl.sum(powers, 0), inside)


@triton.jit
def layer_norm(
    x: tl.tensor, gain: tl.tensor, bias: tl.tensor, y: tl.tensor, length: tl.int32, ROOM: tl.constexpr
) -> None:
    column = tl.arange(0, ROOM)
    inside, row = column < length, tl.program_id(0) * length + column
    values = tl.load(x + row, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values, 0) / length, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred, 0) / length + 1e-5)
    result = normal * tl.load(gain + column, inside) + tl.load(bias + column, inside)
    tl.store(y + row, result.to(y.dtype.element_ty), inside)


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    output: tl.tensor,
    length: tl.int32,
    TILE: tl.constexpr,
    WIDTH: tl.constexpr,
    DESCRIBED: tl.constexpr,
) -> None:
    """Causal, for one head, with a running softmax."""
    first = tl.program_id(0) * TILE
    queries = tl.load(whole(q + first * WIDTH, TILE, WIDTH))
    if DESCRIBED:
        all_keys = tl.make_tensor_descriptor(k, [length, WIDTH], [WIDTH, 1], [TILE, WIDTH])
        all_values = tl.make_tensor_descriptor(v, [length, WIDTH], [WIDTH, 1], [TILE, WIDTH])
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    weight, total = tl.zeros((TILE,), tl.float32), tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, length, TILE):
        if DESCRIBED:
            keys, values = all_keys.load([start, 0]), all_values.load([start, 0])
        else:
            keys = tl.load(whole(k + start * WIDTH, TILE, WIDTH))
            values = tl.load(whole(v + start * WIDTH, TILE, WIDTH))
        is_past = first + tl.arange(0, TILE)[:, None] >= start + tl.arange(0, TILE)[None, :]
        scores = tl.where(is_past, tl.dot(queries, keys.T) * WIDTH**-0.5, -1e6)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        powers, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        peak, weight = new_peak, weight * decay + tl.sum(powers, 1)
        total = tl.dot(powers.to(tl.float16), values, total * decay[:, None])
    tl.store(whole(output + first * WIDTH, TILE, WIDTH), total / weight[:, None])
