"""Builds the wheel: maturin's, with the commands added.

maturin packs either an extension or executables. The commands have to be real executables, since
`wavesmith run` preloads its own file into the program.
"""

import json
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin

# maturin looks for a folder named after the module, and puts its `scripts` beside `python`.
DATA = Path("wavesmith._native.data")

build_sdist = maturin.build_sdist
get_requires_for_build_sdist = maturin.get_requires_for_build_sdist
get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
get_requires_for_build_editable = maturin.get_requires_for_build_editable
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel
prepare_metadata_for_build_editable = maturin.prepare_metadata_for_build_editable


@contextmanager
def commands(settings: Mapping[str, Any] | None) -> Iterator[dict[str, Any]]:
    """Builds them, and gives maturin's settings. `--config-settings profile=dev` skips optimising."""
    profile = ["--profile", (settings or {}).get("profile", "release")]
    build = ["cargo", "build", "--locked", "--package=wavesmith", "--bins", *profile]
    messages = subprocess.check_output([*build, "--message-format=json-render-diagnostics"])
    scripts = DATA / "scripts"
    scripts.mkdir(parents=True, exist_ok=True)
    try:
        for message in messages.splitlines():
            if executable := json.loads(message).get("executable"):
                shutil.copy(executable, scripts)
        yield {"build-args": [*profile, "--compatibility=pypi", *maturin.get_maturin_pep517_args(settings)]}
    finally:
        shutil.rmtree(DATA)


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with commands(config_settings) as settings:
        return str(maturin.build_wheel(wheel_directory, settings, metadata_directory))


def build_editable(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with commands(config_settings) as settings:
        return str(maturin.build_editable(wheel_directory, settings, metadata_directory))
