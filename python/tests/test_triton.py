import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
import wavesmith
import wavesmith.triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.amd.gfx1250 import TensorDescriptor as GluonDescriptor
from triton.tools.tensor_descriptor import TensorDescriptor
from wavesmith.triton import tensor

RNG = np.random.default_rng(1)


@triton.jit
def scale(x, out, factor, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, tl.load(x + places, places < count) * factor, places < count)


@pytest.mark.amd_gpus("gfx90a", "gfx950", "gfx1100", "gfx1250")
def test_a_kernel_runs_its_targets_code(triton_gpu):
    x = RNG.standard_normal(1000).astype(ml_dtypes.bfloat16)
    out = np.zeros(1000, np.float32)
    compiled = scale[lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)](x, out, 2.0, count=1000, BLOCK=256)
    assert np.array_equal(out, 2 * x.astype(np.float32))
    assert triton_gpu in compiled.asm["amdgcn"]


def test_a_missing_mask_is_a_fault_at_its_line(triton_gpu):
    x = np.zeros(1000, np.float32)
    with pytest.raises(wavesmith.GpuFault) as caught:
        scale[(4,)](x, x, 2.0, 1024, BLOCK=256)
    with open(caught.value.place.file) as source:
        assert "tl.load" in source.readlines()[caught.value.place.line - 1]


@triton.jit
def described_product(a, b, c, depth, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, depth, TILE):
        total = tl.dot(a.load([row, k]), b.load([k, column]), total)
    c.store([row, column], total)


def test_descriptors_from_the_host(triton_gpu):
    a, b = (RNG.integers(-4, 5, shape).astype(np.float16) for shape in [(72, 88), (88, 40)])
    c = np.zeros((72, 40), np.float32)
    descriptors = [TensorDescriptor.from_tensor(tensor(it), [32, 32]) for it in (a, b, c)]
    with wavesmith.Session(check=True):
        compiled = described_product[(3, 2)](*descriptors, 88, TILE=32)
    assert np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert ("tensor_load_to_lds" in compiled.asm["amdgcn"]) == (triton_gpu == "gfx1250")


@triton.jit
def described_copy(source, target, corner):
    target.store(corner, source.load(corner) + 1)


@pytest.mark.parametrize("shape", [(48,), (5, 7, 24), (3, 4, 5, 6, 24)])
def test_descriptors_of_any_rank(triton_gpu, shape):
    x = RNG.standard_normal(shape, np.float32)
    out, block = np.zeros_like(x), [2] * (len(shape) - 1) + [16]
    corner = (2,) * (len(shape) - 1) + (16,)
    described_copy[(1,)](*(TensorDescriptor.from_tensor(tensor(it), block) for it in (x, out)), corner)
    expected, part = np.zeros_like(x), tuple(slice(at, at + size) for at, size in zip(corner, block))
    expected[part] = x[part] + 1
    assert np.array_equal(out, expected)


@triton.jit
def described_on_the_gpu(x, out, rows):
    source = tl.make_tensor_descriptor(x, [rows, 32], [32, 1], [16, 32])
    tl.store(out + tl.arange(0, 32), tl.sum(source.load([0, 0]), 0))


def test_descriptors_from_the_kernel(triton_gpu):
    x, out = RNG.integers(0, 9, (11, 32)).astype(np.float32), np.zeros(32, np.float32)
    described_on_the_gpu[(1,)](x, out, 11)
    assert np.array_equal(out, x.sum(0))


@gluon.jit
def gluon_double(x, out, LANES: gl.constexpr):
    places = gl.arange(0, 512, layout=gl.BlockedLayout([2], [LANES], [4], [0]))
    gl.store(out + places, 2 * gl.load(x + places))


def test_gluon(triton_gpu):
    x, out = np.arange(512, dtype=np.int32), np.zeros(512, np.int32)
    gluon_double[(1,)](x, out, wavesmith.gpu(triton_gpu).wave_size)
    assert np.array_equal(out, 2 * x)


@gluon.jit
def gluon_tile(source, out):
    layout: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    tile = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
    gl.amd.gfx1250.tdm.async_load(source, [8, 0], tile)
    gl.amd.gfx1250.tdm.async_wait(0)
    rows = gl.arange(0, 16, layout=gl.SliceLayout(1, layout))
    columns = gl.arange(0, 64, layout=gl.SliceLayout(0, layout))
    gl.store(out + rows[:, None] * 64 + columns[None, :], tile.load(layout))


@pytest.mark.amd_gpus("gfx1250")
def test_gluon_with_a_padded_descriptor(triton_gpu):
    x, out = RNG.standard_normal((20, 64)).astype(np.float16), np.ones((16, 64), np.float16)
    layout = gl.PaddedSharedLayout.with_identity_for([[64, 8]], [16, 64], [1, 0])
    gluon_tile[(1,)](GluonDescriptor.from_tensor(tensor(x), [16, 64], layout), out)
    assert np.array_equal(out, np.pad(x[8:], [(0, 4), (0, 0)]))


@triton.jit
def gather(table, out):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.int32))))


def test_a_table_of_pointers(triton_gpu):
    number, out = np.array([7], np.int32), np.zeros(1, np.int32)
    with wavesmith.triton.reachable(number):
        gather[(1,)](np.array([tensor(number).data_ptr()]), out)
    assert out[0] == 7


@triton.autotune([triton.Config({"STEP": step}) for step in (0, 2, 3)], key=[], reset_to_zero=["total"])
@triton.jit
def tuned(total, runs, STEP: tl.constexpr):
    tl.static_assert(STEP > 0)
    tl.atomic_add(total, STEP)
    tl.atomic_add(runs + STEP, 1)


@pytest.mark.parametrize(
    ("choice", "step", "expected_runs"), [("first", 2, [0, 0, 1, 0]), ("all", 2, [0, 0, 2, 1]), (2, 3, [0, 0, 0, 1])]
)
def test_autotuning(choice, step, expected_runs):
    total, runs = np.zeros(1, np.int32), np.zeros(4, np.int32)
    with wavesmith.triton.use("gfx950", autotune=choice):
        tuned[(1,)](total, runs)
    assert (total[0], tuned.best_config.kwargs["STEP"], list(runs)) == (step, step, expected_runs)
    assert not tuned.cache


@triton.jit
def widen(narrow, wide):
    tl.store(wide + tl.arange(0, 4), tl.load(narrow + tl.arange(0, 4)).to(tl.float32))


def test_small_floats_of_one_size_are_told_apart():
    with wavesmith.triton.use("gfx942"):
        for name in ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e4m3fn", "float8_e5m2", "bfloat16"]:
            wide = np.zeros(4, np.float32)
            widen[(1,)](np.array([0.5, 1, -3, 24], getattr(ml_dtypes, name)), wide)
            assert list(wide) == [0.5, 1, -3, 24], name


def test_a_configuration_that_does_not_exist_is_refused_each_time():
    with wavesmith.triton.use("gfx950", autotune=9):
        for _ in range(2):
            with pytest.raises(wavesmith.InputError, match="autotune=9"):
                tuned[(1,)](np.zeros(1, np.int32), np.zeros(4, np.int32))


def test_the_fixture_follows_the_command_line(pytester):
    pytester.makepyfile("""
        import pytest
        def test_any(amd_gpu): pass
        @pytest.mark.amd_gpus("gfx942", "gfx1250")
        def test_some(amd_gpu): pass
    """)
    listing = pytester.runpytest("--collect-only", "-q", "--amd-gpu=mi300x,gfx1100").outlines
    names = [line.partition("::")[2] for line in listing if "::" in line]
    assert names == ["test_any[mi300x]", "test_any[gfx1100]", "test_some[mi300x]"]
    assert pytester.runpytest("--amd-gpu=gfx9000").ret == pytest.ExitCode.USAGE_ERROR


def test_the_sweep_on_a_local_dask_cluster(examples):
    lines = subprocess.check_output([sys.executable, examples / "sweep.py"], text=True).splitlines()
    assert len(lines) == 16 and all(line.endswith("ok") for line in lines)
