import subprocess
from pathlib import Path

import pytest
import wavesmith

pytest_plugins = ["pytester"]

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples"


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def saxpy():
    return wavesmith.load(EXAMPLES / "saxpy.s")["saxpy"]


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """The path of kernels.hip's code object."""
    path = tmp_path_factory.mktemp("compiled") / "kernels.hsaco"
    flags = "-x hip --offload-arch=gfx942 --cuda-device-only --no-gpu-bundle-output -nogpulib -nogpuinc"
    subprocess.run(["clang-22", *flags.split(), "-O2", "-g", HERE / "kernels.hip", "-o", path], check=True)
    return path


@pytest.fixture(scope="session")
def kernels(compiled):
    return wavesmith.load(compiled)
