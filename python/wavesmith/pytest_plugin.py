"""Fixtures that run a test once for each chosen GPU. Installing wavesmith makes pytest load them."""

from collections.abc import Iterator

import pytest

from .errors import InputError
from .hardware import gpu
from .session import Session

DEFAULT_GPUS = ["gfx950", "gfx1250"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("wavesmith")
    group.addoption(
        "--amd-gpu",
        action="append",
        default=[],
        metavar="GPU[,GPU...]",
        help=f"the GPUs for amd_gpu and triton_gpu (default: {','.join(DEFAULT_GPUS)})",
    )
    group.addoption(
        "--amd-check", action="store_true", help="fail those tests on races, missing waits and the like"
    )
    parser.addini("amd_gpus", "the default for --amd-gpu", type="args", default=DEFAULT_GPUS)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "amd_gpus(*names): the only GPUs that this test suits")
    try:
        for name in chosen(config):
            gpu(name)
    except InputError as error:
        raise pytest.UsageError(f"--amd-gpu: {error}") from None


def chosen(config: pytest.Config) -> list[str]:
    lists = config.getoption("amd_gpu") or config.getini("amd_gpus")
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "amd_gpu" not in metafunc.fixturenames:
        return
    names = chosen(metafunc.config)
    if marker := metafunc.definition.get_closest_marker("amd_gpus"):
        suited = {gpu(name).target for name in marker.args}
        is_narrowed = bool(metafunc.config.getoption("amd_gpu"))
        names = [it for it in names if gpu(it).target in suited] if is_narrowed else list(marker.args)
    metafunc.parametrize("amd_gpu", names, indirect=True)


@pytest.fixture
def amd_gpu(request: pytest.FixtureRequest) -> Iterator[str]:
    """The name of each chosen GPU in turn."""
    if request.config.getoption("amd_check"):
        with Session(check=True):
            yield request.param
    else:
        yield request.param


@pytest.fixture
def triton_gpu(amd_gpu: str) -> Iterator[str]:
    """Likewise, and Triton's kernels are compiled for that GPU and run on it."""
    from .triton import use

    with use(amd_gpu):
        yield amd_gpu
