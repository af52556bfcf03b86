"""Every suite, with the GPUs and versions of ROCm that it runs on."""

from collections.abc import Iterator
from dataclasses import replace

from .programs import STACKS, Commands, LanguageModel, Pytest
from .rocm import REPOSITORY, ROCM_6_4, ROCM_7_2
from .suite import Build, Suite
from .vendors import BackendOps, BlasTest, GoogleTest


def on(suite: Suite, *other_gpus: str) -> Iterator[Suite]:
    return (replace(suite, gpu=gpu) for gpu in (suite.gpu, *other_gpus))


def preloading(library: str) -> list[str]:
    return ["sh", "-c", f'LD_PRELOAD=$LD_PRELOAD:./{library} exec "$0" "$@"']


WRONG_WAVE_SIZE = r"(?i:warp ?size)"

ROCRAND = GoogleTest(
    title="rocRAND",
    rocm=ROCM_7_2,
    gpu="gfx942",
    packages=["librocrand1-tests"],
    programs="librocrand1-tests/test_*",
    # The last four are for generators that have no dimensions, offset or seed.
    fair_skips="RUN_SLOW_TESTS|runs a custom implementation"
    "|rocrand_qrng_dims|rocrand_qrng_default_num_dimensions|rocrand_rng_offset|rocrand_prng_seed",
)
ROCPRIM = GoogleTest(
    title="rocPRIM",
    rocm=ROCM_7_2,
    gpu="gfx942",
    packages=["librocprim-tests"],
    programs="librocprim-tests/test_*",
    environment=["LD_LIBRARY_PATH=/usr/libexec/rocm/librocprim-tests"],
    fair_skips=f"{WRONG_WAVE_SIZE}|test_block_sort.hpp|texture cache API is not supported",
)
HIPCUB = GoogleTest(
    title="hipCUB",
    rocm=ROCM_7_2,
    gpu="gfx90a",
    packages=["libhipcub-tests"],
    programs="libhipcub-tests/test_*",
    # Its histograms with 16-bit float levels skip on every GPU.
    fair_skips=f"{WRONG_WAVE_SIZE}|test_hipcub_device_histogram.cpp",
)
ROCBLAS = BlasTest(
    title="rocBLAS",
    rocm=ROCM_7_2,
    gpu="gfx942",
    packages=["librocblas5-tests"],
    programs="librocblas5-tests/rocblas-test",
    records="/usr/share/librocblas5-tests/data/rocblas_gtest.data",
    signature=b"rocBLAS\0",
    environment=["GTEST_LISTENER=PASS_LINE_IN_LOG", "ROCBLAS_TEST_TIMEOUT=0", "OMP_NUM_THREADS=1"],
    fair_skips="/multi_gpu_",
    left_out="known_bug",
)
HIPBLASLT = BlasTest(
    title="hipBLASLt",
    rocm=ROCM_7_2,
    gpu="gfx90a",
    packages=["libhipblaslt1-tests"],
    programs="libhipblaslt1-tests/hipblaslt-test",
    records="/usr/share/hipblaslt/1.1.0/test/hipblaslt_gtest.data",
    signature=b"hipBLASLt\0",
    environment=[
        "GTEST_LISTENER=PASS_LINE_IN_LOG",
        "HIPBLASLT_TEST_TIMEOUT=0",
        "OMP_NUM_THREADS=1",
    ],
    left_out="known_bug",
)
ROCFFT = GoogleTest(
    title="rocFFT",
    rocm=ROCM_7_2,
    gpu="gfx942",
    packages=["librocfft0-tests"],
    programs="librocfft0-tests/rocfft-test",
    arguments=["--seed", "1", "--R", "4"],
    # Otherwise rocFFT compiles in helper processes, and spins while it waits for them.
    environment=["ROCFFT_RTC_PROCESS=0"],
    # The bitwise tests compare with a database of an earlier run.
    left_out="DISABLED_|bitwise_repro",
)
ROCFFT_IN_DISGUISE = replace(
    ROCFFT,
    gpu="gfx1250",
    build=Build("retarget.so", "gcc", STACKS / "compile_for_gfx1250.c", "-shared -fPIC"),
    wrapper=preloading("retarget.so"),
    # These call back into the test program, which has no code for gfx1250.
    left_out=f"{ROCFFT.left_out}|_CB",
)
ROCWMMA = GoogleTest(
    title="rocWMMA",
    rocm=ROCM_7_2,
    gpu="gfx1201",
    packages=["librocwmma-tests-validate"],
    programs="librocwmma-tests/*-validate",
)
ROCWMMA_WITHOUT_ROCBLAS = replace(
    ROCWMMA,
    gpu="gfx950",
    packages=[*ROCWMMA.packages, "librocblas-dev"],
    build=Build(
        "host_gemm.so",
        "g++",
        STACKS / "host_gemm.cpp",
        "-shared -fPIC -mavx2 -D__HIP_PLATFORM_AMD__ -lamdhip64",
    ),
    wrapper=preloading("host_gemm.so"),
)
BACKEND_OPS = BackendOps(
    title="test-backend-ops",
    rocm=ROCM_6_4,
    gpu="gfx90a",
    packages=["libggml0-backend-hip", "llama.cpp-tests"],
)

SMOLLM = LanguageModel(
    title="SmolLM2",
    rocm=ROCM_6_4,
    gpu="gfx90a",
    packages=["libggml0-backend-hip", "libllama-dev", "llama.cpp-tools"],
    build=Build("program", "g++", STACKS / "llama_logits.cpp", "-lllama -lggml -lggml-base"),
    # Twice the CPU back end's own error with AVX-512, and 0.0001 for the sums that the GPU's kernels
    # keep in f16. With AVX2 that error is up to ten times less, so the limits do not follow it.
    cases={
        kind: f'./program "$MODELS"/smollm2-135m-{kind}.gguf'
        f' "$MODELS"/smollm2-135m-{kind}-f32.gguf {limit}'
        for kind, limit in [("f16", 0.000144), ("q8_0", 0.042), ("q4_0", 0.056)]
    },
)
OPENCL = Commands(
    title="OpenCL and hipRTC",
    rocm=ROCM_7_2,
    gpu="gfx942",
    packages=["rocm-opencl-icd", "ocl-icd-opencl-dev"],
    build=Build(
        "program",
        "hipcc",
        REPOSITORY / "crates/wavesmith/tests/hip/run_time_compilation.hip",
        "--offload-arch={gpu} -lhiprtc -lOpenCL",
    ),
    cases={name: f"./program {name}" for name in ["opencl", "hiprtc"]},
)
# Nothing listens or connects beyond this machine.
LOCAL_ONLY = [
    "NCCL_SOCKET_IFNAME=lo",
    "NCCL_IB_DISABLE=1",
    "OMPI_MCA_pml=ob1",
    "OMPI_MCA_btl=self,sm",
    "PRTE_MCA_if_include=lo",
]
RCCL = Commands(
    title="RCCL",
    rocm=ROCM_7_2,
    gpu="gfx942",
    gpus=2,
    environment=LOCAL_ONLY,
    packages=["librccl-dev", "libopenmpi-dev", "openmpi-bin"],
    build=Build(
        "program", "mpicxx", STACKS / "all_reduce.cpp", "-D__HIP_PLATFORM_AMD__ -lrccl -lamdhip64"
    ),
    cases={
        "one-process": "./program",
        "two-ranks": "mpirun --allow-run-as-root --oversubscribe --bind-to none -n 2 ./program",
    },
)
TINYGRAD = Pytest(
    title="tinygrad",
    rocm=ROCM_7_2,
    gpu="gfx942",
    file=STACKS / "tinygrad_training.py",
    wheels=["tinygrad==0.14.0"],
    # Plain AMD would fall back to probing PCI and USB devices.
    environment=[
        "DEV=KFD+AMD:LLVM",
        "HCQDEV_WAIT_TIMEOUT_MS=3600000",
        "LLVM_PATH=/usr/lib/x86_64-linux-gnu/libLLVM-22.so",
    ],
)
TRITON = Pytest(
    title="Triton",
    rocm=ROCM_7_2,
    gpu="gfx942",
    file=STACKS / "triton_launch.py",
    wheels=["triton==3.9.0"],
    packages=["python3", "python3-dev"],
)
CUPY = Pytest(
    title="CuPy",
    rocm=ROCM_7_2,
    gpu="gfx942",
    file=STACKS / "cupy_arrays.py",
    wheels=["cupy-rocm-7-0==14.2.0"],
    # The last flag gives the symbols the version that CuPy asks for.
    build=Build(
        "libroctracer64.so.4",
        "gcc",
        STACKS / "no_roctracer.c",
        "-shared -Wl,--default-symver,-soname,ROCTRACER_4.0",
    ),
    environment=["ROCM_HOME=/usr", "LD_LIBRARY_PATH=."],
    packages=[
        "python3",
        "libhipblas3",
        "libhipfft0",
        "libhiprand1",
        "libhipsparse4",
        "librccl1",
        "librocthrust-dev",
        "libhipcub-dev",
    ],
)
AITER = Pytest(
    title="AITER",
    rocm=ROCM_7_2,
    gpu="gfx942",
    file=STACKS / "aiter_kernels.py",
    wheels=["amd-aiter==0.1.7.post2.dev18 --no-deps"],
    # The layer norms lack a barrier between their two rows.
    options=["--lockstep"],
)

ROCBLAS_6_4 = replace(
    ROCBLAS,
    rocm=ROCM_6_4,
    gpu="gfx1030",
    packages=["librocblas4-tests"],
    programs="librocblas4-tests/rocblas-test",
    records="/usr/share/librocblas4-tests/data/rocblas_gtest.data",
)

SUITES: list[Suite] = [
    *on(ROCRAND, "gfx1201"),
    replace(ROCRAND, rocm=ROCM_6_4, gpu="gfx90a"),
    *on(ROCPRIM, "gfx1100"),
    replace(ROCPRIM, rocm=ROCM_6_4, gpu="gfx90a"),
    *on(HIPCUB, "gfx1030"),
    replace(HIPCUB, rocm=ROCM_6_4, gpu="gfx1100"),
    *on(ROCBLAS, "gfx1201", "gfx908", "gfx1010", "gfx1151"),
    ROCBLAS_6_4,
    *on(HIPBLASLT, "gfx1100"),
    *on(ROCFFT, "gfx1100"),
    ROCFFT_IN_DISGUISE,
    replace(ROCFFT, rocm=ROCM_6_4, gpu="gfx90a"),
    ROCWMMA_WITHOUT_ROCBLAS,
    ROCWMMA,
    *on(BACKEND_OPS, "gfx1100"),
    *on(SMOLLM, "gfx1100"),
    OPENCL,
    replace(OPENCL, rocm=ROCM_6_4),
    *on(RCCL, "gfx1100"),
    *on(TINYGRAD, "gfx1100", "gfx1201"),
    *on(TRITON, "gfx950", "gfx1201"),
    replace(TRITON, rocm=ROCM_6_4),
    CUPY,
    AITER,
    replace(AITER, rocm=ROCM_6_4),
]
