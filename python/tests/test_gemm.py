import pickle

import ml_dtypes
import numpy as np
import pytest
import wavesmith
from wavesmith import GemmConfig

RNG = np.random.default_rng(1)


def whole_numbers(shape, dtype):
    return RNG.integers(-3, 4, shape).astype(np.float32).astype(dtype)


def exact(array):
    return array.astype(np.float64)


@pytest.mark.parametrize(
    "config",
    [
        GemmConfig("gfx90a", "f64", layout="NN"),
        GemmConfig("mi300x", "fp8", type_b="bf8", layout="TT"),
        GemmConfig("gfx950", "fp6", type_b="fp4", layout="NT"),
        GemmConfig("gfx1100", "int8", stream_k="standard"),
        GemmConfig("gfx1201", "bf16", type_d="f32", tile=(64, 64, 32), mapping=("n", 2)),
    ],
    ids=lambda config: f"{config.gpu}-{config.type}",
)
@pytest.mark.parametrize("batch", [(), (2,)])
def test_products_match_numpy(config, batch):
    gemm = pickle.loads(pickle.dumps(wavesmith.gemm(config)))
    shapes = [(37, 70), (70, 21), (37, 21)]
    a, b, c = (whole_numbers(batch + shape, dtype) for shape, dtype in zip(shapes, gemm.dtypes))
    assert np.array_equal(gemm(a, b), exact(a) @ exact(b))
    assert np.array_equal(gemm(a, b, c, alpha=2, beta=-1), 2 * exact(a) @ exact(b) - exact(c))


def test_scales():
    gemm = wavesmith.gemm(GemmConfig("gfx1250", "fp4", scale_a="block", scale_b="single", tile=(64, 64, 128)))
    a, b = whole_numbers((20, 96), gemm.dtypes[0]), whole_numbers((96, 30), gemm.dtypes[1])
    codes = RNG.integers(125, 130, (20, 3), np.uint8)
    expected = exact(a) * np.repeat(2 ** (exact(codes) - 127), 32, 1) @ exact(b) * 4
    assert np.array_equal(gemm(a, b, scale_a=codes, scale_b=129), expected)
    assert np.array_equal(gemm(a, b, scale_a=codes, scale_b=ml_dtypes.float8_e8m0fnu(4)), expected)
    for no_code in [0.5, 300]:
        with pytest.raises(wavesmith.InputError, match="scale_b must be"):
            gemm(a, b, scale_a=codes, scale_b=no_code)
    with pytest.raises(wavesmith.InputError, match="takes a scale_a"):
        gemm(a, b)


def test_verification_and_refusals():
    gemm = wavesmith.gemm(GemmConfig("gfx942", "f16", tile=(64, 64, 32)))
    gemm.verify((50, 60, 70))
    assert "v_mfma" in gemm.assembly() and "64,64,32" in str(gemm) and gemm.lds_report()["instructions"]
    with pytest.raises(wavesmith.InputError, match="b must be"):
        gemm(np.zeros((4, 4), np.float16), np.zeros((4, 4), np.float32))
    with pytest.raises(wavesmith.InputError, match="131072 bytes of LDS"):
        wavesmith.gemm(GemmConfig("gfx942", "f16", tile=(256, 256, 128)))
